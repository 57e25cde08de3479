"""An sshd of the tests' own, on loopback, and a check that this kernel allows a sandbox."""

import contextlib
import os
import shlex
import shutil
import signal
import socket
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.machine import eventually, missing, need


@pytest.fixture(scope="session")
def bubblewrap():
    need("sbcl")
    trial = [need("bwrap"), "--unshare-all", "--unshare-user", "--ro-bind", "/", "/"]
    tried = subprocess.run(
        [*trial, "--proc", "/proc", "true"], capture_output=True, text=True, check=False
    )
    if tried.returncode:
        pytest.skip(f"this kernel forbids the sandbox: {tried.stderr.strip()}")


@dataclass
class Sshd:
    """Only the `ssh` in `env` knows it: as `there`, and as `stranger` and `unwelcome`."""

    folder: Path

    @property
    def env(self):
        return {"PATH": f"{self.folder / 'bin'}{os.pathsep}{os.environ['PATH']}"}

    @property
    def leftovers(self):
        return list((self.folder / "tmp").glob("swank-bridge.*"))

    @contextlib.contextmanager
    def outage(self, bridge):
        """End a bridge's connections, and have new ones fail. Yields the list of failures."""
        down = self.folder / "down"
        down.touch()
        for line in (self.folder / "clients").read_text().splitlines():
            pid, parent = map(int, line.split())
            if parent == bridge and _parent(pid) == bridge:
                os.kill(pid, signal.SIGKILL)
        try:
            yield lambda: down.read_text().split()
        finally:
            down.unlink()

    def latest_bridge(self):
        return int((self.folder / "clients").read_text().split()[-1])


def _parent(pid):
    listed = subprocess.run(["ps", "-o", "ppid=", "-p", str(pid)], capture_output=True, check=False)
    return int(listed.stdout or 0)


def _configure(folder, port):
    for key in ("host", "user", "other"):
        subprocess.run(
            [need("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True
        )
    (folder / "known").write_text(f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}")
    (folder / "tmp").mkdir()
    (folder / "sshd_config").write_text(f"""
ListenAddress 127.0.0.1:{port}
HostKey {folder}/host
AuthorizedKeysFile {folder}/user.pub
PidFile none
StrictModes no
PasswordAuthentication no
KbdInteractiveAuthentication no
PermitUserRC no
SetEnv TMPDIR={folder}/tmp
""")
    (folder / "ssh_config").write_text(f"""
Host stranger
  UserKnownHostsFile {folder}/none
Host unwelcome
  IdentityFile {folder}/other
Host there stranger
  IdentityFile {folder}/user
Host *
  HostName 127.0.0.1
  Port {port}
  IdentitiesOnly yes
  IdentityAgent none
  UpdateHostKeys no
  UserKnownHostsFile {folder}/known
  GlobalKnownHostsFile /dev/null
""")
    (folder / "bin").mkdir()
    (folder / "bin/ssh").write_text(f"""#!/bin/sh
cd {shlex.quote(str(folder))}
[ ! -e down ] || {{ echo failed >>down; exit 255; }}
echo $$ $PPID >>clients
exec {need("ssh")} -F ssh_config "$@"
""")
    (folder / "bin/ssh").chmod(0o755)


@pytest.fixture(scope="session")
def sshd(tmp_path_factory):
    program = shutil.which("sshd") or shutil.which("sshd", path="/usr/sbin") or missing("sshd")
    folder = tmp_path_factory.mktemp("sshd")
    with socket.create_server(("127.0.0.1", 0)) as free:
        _configure(folder, free.getsockname()[1])
    if os.getuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)  # Debian leaves that to its service.
    log = folder / "log"
    log.touch()
    with subprocess.Popen([program, "-D", "-f", folder / "sshd_config", "-E", log]) as server:
        try:
            eventually(lambda: "listening" in log.read_text() or server.poll() is not None)
            assert server.poll() is None, log.read_text()
            yield Sshd(folder)
        finally:
            server.terminate()
