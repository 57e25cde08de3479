"""A real container engine, and an image for it that is made from this machine's SBCL.

Import the fixtures `lisp_image` and `containers`. Every image is named under a closed port on
loopback, so that no pull leaves the machine.
"""

import fcntl
import hashlib
import re
import shutil
import socket
import subprocess
import tarfile
import tempfile
from pathlib import Path

import pytest

from swank_bridge.launch.find_swank import find_swank
from tests.support.machine import PATIENCE, missing, need

SOURCES = Path(__file__).parents[1] / "containers" / "image"
REGISTRY = "127.0.0.1:1"


def docker(*words, check=True):
    done = subprocess.run(
        ["docker", *map(str, words)], capture_output=True, text=True, timeout=PATIENCE, check=False
    )
    assert not (check and done.returncode), done.stderr
    return done.stdout.strip()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def _programs():
    """Return the image's programs, and the libraries that they need."""
    programs = [need("sbcl"), "/bin/sh", "/bin/cat"]
    linked = subprocess.check_output(["ldd", *programs], text=True)
    return sorted({*programs, *re.findall(r"(/\S+) \(0x", linked)})


def _build(name, swank, programs):
    ask = ["sbcl", "--noinform", "--no-userinit", "--non-interactive", "--eval"]
    home = subprocess.check_output(
        [*ask, "(princ (native-namestring (truename (sb-int:sbcl-homedir-pathname))))"], text=True
    )
    with tempfile.TemporaryDirectory() as scratch:
        core, archive = Path(scratch, "lisp.core"), Path(scratch, "root.tar")
        build = ["sbcl", "--script", SOURCES / "build.lisp", swank, core]
        done = subprocess.run(build, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stdout + done.stderr
        with tarfile.open(archive, "w", dereference=True) as root:
            for path in (*programs, Path(home, "contrib"), swank):
                root.add(path)
            root.add(core, "lisp.core")
            tmp = tarfile.TarInfo("tmp")
            tmp.type, tmp.mode = tarfile.DIRTYPE, 0o1777
            root.addfile(tmp)
        changes = (
            f'CMD ["{need("sbcl")}", "--core", "/lisp.core", "--noinform"]',
            f"ENV LANG=C.UTF-8 PATH=/usr/bin:/bin SBCL_HOME={home}",
        )
        docker("import", *(f"--change={change}" for change in changes), archive, name)


@pytest.fixture(scope="session")
def lisp_image():
    """The name, BASE:master-sbcl, of an image with SWANK, Lisply over HTTP and SBCL's own REPL.

    It is left in the engine for the next run. BASE has a hash of what went into it.
    """
    if not shutil.which("docker"):
        pytest.skip("needs a container engine with the docker command")
    if not docker("version", "-f", "{{.Server.Os}}", check=False):
        missing("a daemon that answers the docker command")
    need("ldd")
    swank, programs = find_swank(None) or missing("SWANK"), _programs()
    digest = hashlib.sha256()
    for path in (*programs, *sorted(SOURCES.glob("*.lisp")), swank / "swank.lisp"):
        digest.update(Path(path).read_bytes())
    name = f"{REGISTRY}/swank-bridge-test-{digest.hexdigest()[:12]}:master-sbcl"
    with (SOURCES / "build.lisp").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Several workers may want it at once.
        if not docker("images", "--quiet", name):
            _build(name, swank, programs)
    return name


@pytest.fixture
def containers(lisp_image, home):
    """A function that lists the containers of this test's bridges. Any left over are removed."""

    def ours():
        owner = home / "containers" / "owner"
        if not owner.exists():
            return []
        label = f"label=swank-bridge.owner={owner.read_text().strip()}"
        return docker("ps", "--all", "--quiet", "--filter", label).split()

    yield ours
    for container in ours():
        docker("rm", "--force", container, check=False)
