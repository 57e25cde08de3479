"""People upgrade their bridges and their Emacs packages at different times."""

import os
import signal
import subprocess

import pytest

from tests.promises.release import CURRENT
from tests.support.agent import environment
from tests.support.machine import eventually, need, only_listing
from tests.support.person import open_person

HALT = '(defun {0} (n) (declare (optimize debug)) (cerror "Go on." "halt ~a" n) n) (list ({0} {1}))'


@pytest.fixture(params=["released", "current"])
def versions(request, release):
    """The version that comes first, and the one that joins it."""
    return (release, CURRENT) if request.param == "released" else (CURRENT, release)


@pytest.fixture
def kept(versions, home, project):
    """The process of an image that the first version has started."""
    need("sbcl")
    versions[0].run(home, "start", cwd=project)
    pid = only_listing(home)["pid"]
    yield pid
    os.kill(pid, signal.SIGKILL)


def test_two_bridges_share_an_image(versions, kept, start_agent):
    agents = {}
    for name, version in zip(("first", "second"), versions, strict=True):
        agents[name] = start_agent(program=version.program)
        assert agents[name].pid(timeout=300) == kept
    for number, (name, agent) in enumerate(agents.items()):
        eventually(lambda agent=agent: "2 agents" in agent.call("ping_lisp"))
        assert f"halt {number}" in agent.eval(HALT.format(f"halt-{name}", number))
    for number, (name, agent) in enumerate(agents.items()):
        assert f"(HALT-{name.upper()} {number})" in agent.debug("backtrace")
        assert agent.debug("eval", code="(+ n 10)").value == str(number + 10)
        assert agent.debug("restart", restart="continue").value == f"({number})"
        assert agent.eval("(every #'fboundp '(halt-first halt-second))").value == "T"
        assert "HALT-SECOND" in agent.describe("halt-second")


def test_one_bridge_outlasts_the_other(versions, kept, start_agent, home, project):
    first, second = versions
    staying = start_agent(program=second.program)
    assert "halt 1" in staying.eval(HALT.format("halt", 1), timeout=300)
    assert "=> *LEFT*" in first.run(home, "eval", "(defvar *left* :behind)", cwd=project)
    eventually(lambda: "2 agents" not in staying.call("ping_lisp"))
    assert staying.debug("eval", code="*left*").value == ":BEHIND"
    assert staying.debug("restart", restart="continue").value == "(1)"


def test_a_bridge_works_in_an_emacs_of_the_other_version(versions, start_agent, home, project):
    emacs, bridge = versions
    (project / "one.el").write_text(";;; -*- lexical-binding: t -*-\n(defun one (unused) 1)\n")
    command = [need("emacs"), "-Q", "--batch", "-L", emacs.root / "elisp", "-l", "lisply-swank"]
    command += ["-f", "lisply-swank-start", "--eval", "(while t (accept-process-output nil 1))"]
    with subprocess.Popen(command, env=environment(home), cwd=project) as process:
        try:
            eventually(lambda: list(home.glob("images/*.json")))
            agent = start_agent("--profile", "skewed-emacs", program=bridge.program)
            assert agent.pid(timeout=300) == process.pid
            assert agent.eval('(princ "hi") (+ 1 2)').endswith("[stdout]\nhi\n=> 3")
            assert "[debugger" in agent.eval("(defun halt (n) (debug) n) (list (halt 5))")
            assert "(halt 5)" in agent.debug("backtrace")
            assert agent.debug("restart", restart="continue").value == "(5)"
            assert "tea" in agent.inspect(code="(vector 'tea)")
            assert "Return the car" in agent.describe("car")
            assert "(if a" in agent.call("lisp_macroexpand", code="(when a b)")
            assert "Unused lexical argument" in agent.call("lisp_compile", file="one.el")
            assert "one.el:2" in agent.xref("one")
            agent.eval("(require 'ert) (ert-deftest shop-adds () (should (= (one 0) 1)))")
            assert "1 passed" in agent.call("lisp_test", name="shop-adds")
        finally:
            process.kill()


@pytest.mark.parametrize("first", ["person", "agent"])
def test_a_bridge_pairs_with_a_package_of_the_other_version(
    versions, first, start_agent, home, project, monkeypatch
):
    emacs, bridge = versions
    monkeypatch.setattr("tests.support.person.ROOT", emacs.root)
    with open_person(home, project) as person:
        assert person("(symbol-file 'lisply-bridge-start)").startswith(str(emacs.root))
        if first == "person":
            person("(test-slime) (test-share)")
        agent = start_agent(program=bridge.program)
        agent.eval("(defvar *from-agent* :here)", timeout=300)
        if first == "agent":
            person("(test-share)")
        assert ":HERE" in person.repl("*from-agent*")
        eventually(lambda: "a person is attached" in agent.call("ping_lisp"))

        agent.eval("(* 111 3)")
        person.sees("=> 333")
        assert ":HERE" in agent.call("lisp_editor", action="history")

        agent.eval(HALT.format("halt", 5))
        agent.debug("hand_over", timeout=0)
        assert "halt 5" in person.sldb()
        person('(puppet-restart "CONTINUE")')
        assert agent.job("wait").value == "(5)"

        person("(test-await (null (ide sldb-buffers)))")
        person.type("(list :theirs (halt 6))")
        person('(with-current-buffer (test-debugger) (call-interactively (key-binding "O")))')
        eventually(lambda: "offers you their debugger" in agent.eval("1"))
        assert "halt 6" in agent.debug("take_over")
        agent.debug("restart", restart="continue")
        person.sees("(:THEIRS 6)", "(buffer-name (test-repl))")

        person("(lisply-bridge-toggle-approval) (test-settle)")
        eventually(lambda: "approval" in agent.call("ping_lisp"))
        assert "approval" in agent.eval(":approved", timeout=0)
        person.sees(":approved")
        person("(lisply-bridge-approve)")
        assert agent.job("wait").value == ":APPROVED"
