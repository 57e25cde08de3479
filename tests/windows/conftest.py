"""The installed wheel in Windows's Python, under Wine. scripts/wine sets that up and runs these.

No Windows SBCL is at hand, so the Lisp is this machine's.
"""

import contextlib
import json
import os
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.support.agent import open_agent
from tests.support.machine import PATIENCE
from tests.support.stock import stock_lisp

BRIDGE, PYTHON = r"C:\Python\Scripts\swank-bridge.exe", r"C:\Python\python.exe"
_VARIABLES = {"SWANK_BRIDGE_HOME": "", "XDG_CONFIG_HOME": "", "LC_ALL": "C.UTF-8"}
_CALL = "sys.exit(subprocess.call(sys.argv[2:]))"
_UNTIL_EOF = (
    "import psutil; subprocess.Popen(sys.argv[2:], stdin=subprocess.PIPE); sys.stdin.read();"
    "[child.kill() for child in psutil.Process().children(recursive=True)[::-1]]"
)
_PIPED = 'wine "$@" 2> >(cat >&2)'  # Python starts only if its error output is a pipe too.


class Windows:
    """A user whose home and project have spaces and Greek in their names."""

    def __init__(self, drive, home):
        self.drive, self.home = drive, home
        self.state, self.project = home / ".swank-bridge", home / "my λ project"
        self.project.mkdir()

    def name(self, path):
        """Return Windows's name for a file."""
        return "\\".join(("C:", *path.relative_to(self.drive).parts))

    def _command(self, words, script=_CALL):
        # Wine sets USERPROFILE itself, so only a program inside it can give another.
        code = f"import os, subprocess, sys; os.environ['USERPROFILE'] = sys.argv[1]; {script}"
        return ["bash", "-c", _PIPED, "bash", PYTHON, "-c", code, self.name(self.home), *words]

    def run(self, *words, given=""):
        done = subprocess.run(
            self._command(words),
            input=given,
            cwd=self.project,
            env={**os.environ, **_VARIABLES},
            capture_output=True,
            encoding="utf-8",
            timeout=PATIENCE,
            check=False,
        )
        assert "Traceback" not in done.stderr and "[error internal]" not in done.stdout, done
        return done

    def bridge(self, *words, given=""):
        return self.run(BRIDGE, *words, given=given)

    def agent(self, *flags):
        program, *words = self._command([BRIDGE, *flags])
        return open_agent(self.state, *words, cwd=self.project, env=_VARIABLES, program=program)

    @contextlib.contextmanager
    def process(self, code="pass"):
        """Yield the PID of a Windows process that has run `code` and lives for the block."""
        code += "; import os, sys; print(os.getpid(), flush=True); sys.stdin.read()"
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with subprocess.Popen(["wine", PYTHON, "-c", code], **pipes) as process:
            yield int(process.stdout.readline())

    @contextlib.contextmanager
    def shared(self, port, kind="shared"):
        """Record a Lisp as Emacs would, with the names that it has for Windows's files."""
        project = self.name(self.project)
        record = {
            **{"format": 1, "kind": kind, "profile": "sbcl", "host": "127.0.0.1"},
            **{"port": port, "secret": "", "paths": [["C:\\", str(self.drive)]]},
            "project": "c:" + project[2:].replace("\\", "/"),
        }
        (self.state / "images").mkdir(parents=True, exist_ok=True)
        with self.process() as pid:
            path = self.state / "images" / f"{pid}-{port}.json"
            path.write_text(json.dumps(record | {"pid": pid}))
            yield path

    def lives(self, pid):
        ask = f"import psutil; print({pid} in psutil.pids())"
        return {"True\n": True, "False\n": False}[self.run(PYTHON, "-c", ask).stdout]

    @contextlib.contextmanager
    def started(self, *words):
        """Yield a command that does not end by itself."""
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        place = {"cwd": self.project, "env": os.environ | _VARIABLES, "encoding": "utf-8"}
        with subprocess.Popen(self._command(words, _UNTIL_EOF), **pipes, **place) as process:
            yield process


@pytest.fixture
def windows():
    if not (prefix := os.environ.get("SWANK_BRIDGE_TEST_WINE")):
        pytest.skip("runs on request, by scripts/wine")
    drive = Path(prefix, "drive_c").resolve()
    with tempfile.TemporaryDirectory(prefix="A User ", dir=drive / "users") as home:
        yield Windows(drive, Path(home))


@pytest.fixture
def lisp(windows):
    with stock_lisp(windows.home) as stock:
        yield stock
