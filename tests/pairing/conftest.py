"""A real Emacs with SLIME beside a real MCP client."""

import contextlib
import json
import os
import signal
import socket
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

from swank_bridge.images.directory import process_exists
from tests.support.agent import PROGRAM, Agent, environment, open_agent
from tests.support.machine import PATIENCE, eventually, need

HERE = Path(__file__).parent
ROOT = HERE.parents[1]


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
        self(
            f"(set-buffer (slime-output-buffer)) (goto-char (point-max))"
            f"(insert {json.dumps(code)}) (slime-repl-return)"
        )

    def sldb(self):
        return self("(test-text (puppet-sldb))")

    def sees(self, text, buffer='"*lisply-bridge activity*"'):
        eventually(lambda: text in self(f"(test-text (get-buffer-create {buffer}))"))

    def disconnect(self):
        self("(slime-disconnect-all) (test-await (null slime-net-processes))")


@contextlib.contextmanager
def open_person(home, project):
    swank = os.environ.get("SWANK_BRIDGE_SWANK")
    slime = ["-L", swank] if swank and Path(swank, "slime.el").exists() else []
    command = [need("emacs"), "--batch", "-f", "package-initialize", *slime, "-L", ROOT / "elisp"]
    command += ["-l", ROOT / "tests/elisp/support.el", "-l", HERE / "puppet.el"]
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(PATIENCE)
        serve = f'(progn (setq test-project "{project}") (puppet-serve {server.getsockname()[1]}))'
        with subprocess.Popen(
            [*command, "--eval", serve],
            env=environment(home, TEST_PROGRAM=PROGRAM, LC_ALL="C.UTF-8"),
            cwd=project,
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        ) as emacs:
            try:
                with server.accept()[0] as link, link.makefile("rw", encoding="utf-8") as channel:
                    person = Person(channel)
                    yield person
                    assert person("puppet-faults") == "nil"
            finally:
                pids = [json.loads(path.read_text())["pid"] for path in home.glob("images/*.json")]
                emacs.terminate()
                for pid in filter(process_exists, pids):
                    os.kill(pid, signal.SIGKILL)


@pytest.fixture
def person(home, project):
    with open_person(home, project) as person:
        yield person


@dataclass
class Pair:
    person: Person
    agent: Agent
    home: Path
    project: Path


@pytest.fixture(scope="module", params=["M-x slime", "agent first", "lisply-bridge-start"])
def shared_pair(request, tmp_path_factory):
    """A person and an agent in one image, which came about in each of the three ways."""
    home, project = tmp_path_factory.mktemp("state"), tmp_path_factory.mktemp("project").resolve()
    with open_person(home, project) as person, contextlib.ExitStack() as stack:
        if request.param == "M-x slime":
            person("(test-slime)")
        if request.param != "agent first":
            person("(test-share)")
        agent = stack.enter_context(open_agent(home, cwd=project))
        agent.eval("(defvar *from-agent* :here)", timeout=300)
        if request.param == "agent first":
            person("(test-share)")
        assert ":HERE" in person.repl("*from-agent*")
        agent.eval("1")  # Hears the notes.
        yield Pair(person, agent, home, project)


@pytest.fixture
def pair(shared_pair):
    yield shared_pair
    shared_pair.agent.tidy()
    assert shared_pair.agent.eval("(+ 1 2)").value == "3"
    shared_pair.person("(test-await (null (sldb-buffers)))")
    assert shared_pair.person("puppet-faults") == "nil"
