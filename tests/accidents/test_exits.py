"""An exit in the agent's code ends only an image that is the agent's alone."""

import os
import signal

import pytest

from swank_bridge.processes import process_exists
from tests.support.agent import open_agent
from tests.support.machine import eventually, need, wait_for_exit
from tests.support.person import open_person
from tests.support.stock import stock_lisp

STOPPED = "level=1] ATTEMPTED-EXIT"


@pytest.fixture(scope="module")
def shared_agent(tmp_path_factory):
    home = tmp_path_factory.mktemp("state")
    with (
        stock_lisp(home, before="(require :asdf)") as lisp,
        open_agent(home, "--connect", lisp.address) as agent,
    ):
        agent.pid(timeout=300)
        yield agent


@pytest.mark.parametrize(
    "code",
    [
        "(sb-ext:exit)",
        "(sb-ext:exit :abort t)",
        "(sb-ext:quit)",
        "(uiop:quit 3)",
        '(uiop:die 1 "no")',
        "(swank:quit-lisp)",
        "(sb-sys:os-exit 0)",
        "(handler-case (sb-ext:exit) (condition () :swallowed))",
        "#.(sb-ext:exit)",
        '(sb-ext:disable-debugger) (error "fatal")',
    ],
)
def test_an_exit_in_an_attached_image_stops(agent, code):
    reply = agent.eval(code)
    assert STOPPED in reply and "0: [EXIT]" in reply


def test_every_way_to_run_code_is_guarded(agent):
    unwound = agent.eval("(sb-ext:exit)", on_error="abort")
    assert unwound.code == "lisp-error" and "still running" in unwound
    assert STOPPED in agent.call("lisp_compile", code="(sb-ext:exit)")
    assert "level=2] ATTEMPTED-EXIT" in agent.debug("eval", code="(sb-ext:exit)")


def test_a_thread_of_the_agents_is_guarded(agent):
    agent.eval("(sb-thread:make-thread (lambda (n) (sb-ext:exit :code n)) :arguments '(3))")
    eventually(lambda: "stopped at level 1 (ATTEMPTED-EXIT)" in agent.job("list"))


def test_the_restart_really_exits(start_agent, tmp_path):
    with stock_lisp(tmp_path) as lisp:
        agent = start_agent("--connect", lisp.address)
        stopped = agent.eval("(defun leave (n) (sb-ext:exit :code n :timeout 1)) (leave 7)")
        assert "0: (LEAVE 7)" in stopped
        agent.debug("restart", restart="exit")
        assert lisp.process.wait() == 7


def test_a_signal_still_ends_the_image_through_a_jobs_thread(start_agent):
    agent = start_agent("--keep")
    pid = agent.pid(timeout=300)
    assert STOPPED in agent.eval("(sb-ext:exit)")
    agent.eval('(alien-funcall (extern-alien "raise" (function int int)) 15) (sleep 600)')
    wait_for_exit(pid)


def test_a_person_protects_the_image_and_can_still_quit(start_agent, home, project):
    agent = start_agent()
    pid = agent.pid(timeout=300)
    with open_person(home, project) as person:
        person("(test-share)")
        assert STOPPED in agent.eval("(sb-ext:exit)")
        assert "42" in person.repl("(* 6 7)")
        person.type("(sb-ext:exit :abort t)")
        wait_for_exit(pid)


@pytest.mark.parametrize(
    ("profile", "code"),
    [("ecl", "(ext:quit 0)"), ("clisp", "(ext:exit)"), ("emacs", "(kill-emacs)")],
)
def test_other_lisps(start_agent, profile, code):
    need(profile)
    agent = start_agent("--profile", profile, "--keep")
    pid = agent.pid(timeout=300)
    try:
        assert STOPPED.lower() in agent.eval(code).lower()
        assert agent.eval("(+ 1 2)").value == "3"
        agent.debug("restart", restart="exit")
        wait_for_exit(pid)
    finally:
        if process_exists(pid):
            os.kill(pid, signal.SIGKILL)


def test_a_restart_does_not_wait_for_a_lisp_that_hangs_in_its_exit(start_agent, tmp_path):
    """The hang comes of a race. SWANK_BRIDGE_TEST_RESTARTS=75 is all but sure to show it."""
    agent = start_agent("--log-file", tmp_path / "log")
    for _ in range(int(os.environ.get("SWANK_BRIDGE_TEST_RESTARTS", "3"))):
        assert "Restarted" in agent.image("restart", timeout=300)
    assert "did not end on SIGTERM" not in (tmp_path / "log").read_text()
