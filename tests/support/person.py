"""A real Emacs with SLIME or SLY, which does what a test says."""

import contextlib
import json
import os
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from swank_bridge.processes import process_exists
from tests.support.agent import PROGRAM, environment
from tests.support.machine import PATIENCE, eventually, need

HERE = Path(__file__).parent
ROOT = HERE.parents[1]


IDES = ("slime", "sly")


def emacs_command():
    """Emacs in batch, with the SLIME that belongs to the SWANK under test."""
    swank = os.environ.get("SWANK_BRIDGE_SWANK")
    slime = ["-L", swank] if swank and Path(swank, "slime.el").exists() else []
    return [need("emacs"), "--batch", "-f", "package-initialize", *slime]


def emacs_variables(ide):
    variables = {"TEST_PROGRAM": PROGRAM, "LC_ALL": "C.UTF-8"}
    if ide == "sly":
        if not (folder := os.environ.get("SWANK_BRIDGE_TEST_SLY")):
            pytest.skip("needs SWANK_BRIDGE_TEST_SLY, the folder that holds sly.el")
        variables["TEST_SLY"] = folder
    return variables


class Person:
    def __init__(self, channel):
        self._channel = channel

    def __call__(self, code):
        """Evaluate Emacs Lisp. A value that is no string comes back printed."""
        self._channel.write(json.dumps(f"(progn {code})") + "\n")
        self._channel.flush()
        answer = json.loads(self._channel.readline())
        assert "error" not in answer, answer["error"] + self("(test-text (messages-buffer))")
        return answer["value"]

    def repl(self, code):
        return self(f"(puppet-repl {json.dumps(code)})")

    def type(self, code):
        """Enter code at the REPL without waiting for it to end."""
        self(f"(test-repl-type {json.dumps(code)})")

    def press(self, key, buffer='"*lisply-bridge activity*"', at=None):
        """Press a key in a buffer: on the last line that has the text `at`, or else at the end."""
        seek = f"(search-backward {json.dumps(at)})" if at else ""
        self(f"""(set-buffer {buffer}) (goto-char (point-max)) {seek}
                 (call-interactively (key-binding "{key}"))""")

    def sldb(self):
        return self("(test-text (test-debugger))")

    def sees(self, text, buffer='"*lisply-bridge activity*"'):
        eventually(lambda: text in self(f"(test-text (get-buffer-create {buffer}))"))

    def disconnect(self):
        self("(ide slime-disconnect-all) (test-await (null (ide-value slime-net-processes)))")


@contextlib.contextmanager
def open_person(home, project, ide="slime"):
    command = [*emacs_command(), "-L", ROOT / "elisp"]
    command += ["-l", HERE.parent / "elisp/support.el", "-l", HERE / "puppet.el"]
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(PATIENCE)
        serve = f'(progn (setq test-project "{project}") (puppet-serve {server.getsockname()[1]}))'
        with subprocess.Popen(
            [*command, "--eval", serve],
            env=environment(home, **emacs_variables(ide)),
            cwd=project,
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        ) as emacs:
            try:
                with server.accept()[0] as link, link.makefile("rw", encoding="utf-8") as channel:
                    link.settimeout(3 * PATIENCE)  # One line may wait more than once.
                    person = Person(channel)
                    yield person
                    faults = person("puppet-faults")
                    assert faults == "nil", faults
            finally:
                pids = [json.loads(path.read_text())["pid"] for path in home.glob("images/*.json")]
                emacs.terminate()
                for pid in filter(process_exists, pids):
                    os.kill(pid, signal.SIGKILL)
