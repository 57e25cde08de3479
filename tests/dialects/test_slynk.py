"""An image that SLY's server runs in. SWANK_BRIDGE_TEST_SLYNK names its slynk folder."""

import os
import re
import socket

import pytest

from tests.support.agent import open_agent
from tests.support.machine import eventually
from tests.support.stock import stock_lisp

SECRET = "known to SLY"


@pytest.fixture(scope="module")
def user_home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("user")
    (folder / ".sly-secret").write_text(f"{SECRET}\n")
    return folder


@pytest.fixture(scope="module")
def port(user_home):
    if not (folder := os.environ.get("SWANK_BRIDGE_TEST_SLYNK")):
        pytest.skip("needs SWANK_BRIDGE_TEST_SLYNK, the folder that holds slynk-loader.lisp")
    with stock_lisp(user_home, slynk=folder) as lisp:
        yield lisp.port


class Sly:
    """The person's connection. It remembers all that it is sent."""

    def __init__(self, stream):
        self.stream = stream
        self.heard = []
        self.send(SECRET)

    def send(self, text):
        self.stream.write(b"%06x%s" % (len(text.encode()), text.encode()))
        self.stream.flush()

    def wait_for(self, start):
        while True:
            self.heard.append(self.stream.read(int(self.stream.read(6), 16)).decode())
            if self.heard[-1].startswith(start):
                return self.heard[-1]

    def ask(self, form):
        self.send(f'(:emacs-rex {form} "CL-USER" t 1)')
        return self.wait_for("(:return")


@pytest.fixture
def sly(port):
    with socket.create_connection(("127.0.0.1", port), 120) as link, link.makefile("rwb") as stream:
        person = Sly(stream)
        person.ask("(slynk:connection-info)")
        yield person


@pytest.fixture(scope="module")
def agent(port, user_home):
    flags = "--connect", f"127.0.0.1:{port}"
    with open_agent(user_home / "state", *flags, env={"HOME": str(user_home)}) as agent:
        yield agent


def test_it_is_recognised(agent):
    assert "Slynk" in agent.call("ping_lisp", timeout=120)
    assert agent.eval('(princ "λ") (+ 1 2)') == "[stdout]\nλ\n=> 3"


def test_the_debugger(agent):
    reply = agent.eval('(defun half (n) (cerror "Go on." "odd") (/ n 2)) (half 7)')
    assert "0: (HALF 7)" in reply and "SLYNK" not in reply
    assert agent.debug("eval", code="(* n 2)").value == "14"
    assert agent.debug("restart", restart="continue").value == "7/2"


def test_cancel(agent):
    agent.eval("(loop)", timeout=0)
    assert "cancelled" in agent.job("cancel")


def test_xref(agent, tmp_path):
    source = tmp_path / "pair.lisp"
    source.write_text(";; λ\n(defun low () (random 2))\n(defun high () (list (low)))\n")
    agent.eval(f'(load (compile-file "{source}"))')
    assert "pair.lisp:2:1" in agent.xref("low")
    assert "pair.lisp:3:" in agent.xref("low", "callers")


def test_the_person_is_undisturbed(agent, sly):
    sly.ask('(slynk:init-inspector "(list :theirs)")')
    assert "1: 20" in agent.inspect(code="(list 10 20)")
    agent.eval('(print :agents-output) (error "boom")')
    agent.debug("abort")
    assert "theirs" in sly.ask("(slynk:inspector-reinspect)").lower()
    assert not [event for event in sly.heard if re.match(r"\(:(debug|write|channel)", event)]


def test_background_errors_stay_the_persons(agent, sly):
    agent.eval('(sb-thread:make-thread (lambda () (error "far away")))')
    assert "far away" in sly.wait_for("(:debug ")


def test_an_agent_that_leaves_is_forgotten(agent, start_agent, port, user_home):
    agent.pid(timeout=120)
    other = start_agent("--connect", f"127.0.0.1:{port}", env={"HOME": str(user_home)})
    assert "2 agents" in other.call("ping_lisp")
    other.image("stop")
    eventually(lambda: "agents" not in agent.call("ping_lisp"))
