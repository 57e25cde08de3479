"""A Lisp without threads, where jobs share one stack."""

import os
import signal

import pytest

from tests.support.agent import open_ready_agent
from tests.support.machine import need, wait_for_exit


@pytest.fixture(scope="module")
def shared_agent(tmp_path_factory):
    with open_ready_agent(tmp_path_factory, "clisp", "--profile", "clisp") as agent:
        yield agent


def test_a_buried_job_waits_for_the_one_above(agent):
    lower = agent.eval('(progn (cerror "Go on." "lower") :resumed)').job
    upper = agent.eval('(error "upper")').job
    reply = agent.debug("restart", restart="continue", job=lower)
    assert reply.code == "busy" and f"job {upper}" in reply
    agent.debug("abort", job=upper)
    assert agent.debug("restart", restart="continue", job=lower).value == ":RESUMED"


def test_aborting_a_buried_job_unwinds_both(agent):
    agent.eval("(defparameter *left* '())")
    lower = agent.eval('(unwind-protect (error "lower") (push :lower *left*))').job
    upper = agent.eval('(unwind-protect (error "upper") (push :upper *left*))').job
    assert "aborted" in agent.debug("abort", job=lower)
    assert "cancelled" in agent.job("wait", job=upper)
    assert agent.eval("*left*").value == "(:LOWER :UPPER)"


def test_a_stopped_jobs_handlers_do_not_catch_the_next_ones_error(agent):
    agent.eval("(handler-case (progn (break) :resumed) (error () :caught))")
    assert agent.eval('(error "boom")', on_error="abort").code == "lisp-error"
    assert agent.debug("restart", restart="continue").value == ":RESUMED"


def test_a_job_that_has_not_begun_can_be_cancelled(agent):
    busy = agent.eval("(loop)", timeout=0.2).job
    waiting = agent.eval("(defvar *begun* t)", timeout=0).job
    assert "cancelled" in agent.job("cancel", job=waiting)
    assert "cancelled" in agent.job("cancel", job=busy)
    assert agent.eval("(boundp '*begun*)").value == "NIL"


def test_an_interrupted_job_goes_on(agent):
    agent.eval("(defvar *go* nil) (loop until *go*) :done", timeout=0.2)
    assert "INTERRUPT" in agent.job("interrupt")
    agent.eval("(setf *go* t)")
    assert agent.debug("restart", restart="continue").value == ":DONE"


def test_a_flood_can_be_cancelled(agent):
    job = agent.eval('(loop (write-line "again"))', timeout=0.3).job
    assert "cancelled" in agent.job("cancel", job=job)


def test_a_stray_signal_does_nothing(agent):
    pid = agent.pid()
    os.kill(pid, signal.SIGINT)
    assert agent.pid() == pid


def test_stack_overflow_ends_only_the_job(agent):
    agent.eval("(break) :resumed")
    assert "exhausted" in agent.eval("(defun deep (n) (1+ (deep n))) (deep 1)")
    assert agent.debug("restart", restart="continue").value == ":RESUMED"


def test_a_busy_image_ends_with_its_bridge(start_agent):
    need("clisp")
    agent = start_agent("--profile", "clisp")
    pid = agent.pid(timeout=300)
    bridge = int(agent.eval("(values (posix:getppid))").value)
    agent.eval("(loop)", timeout=0.2)
    os.kill(bridge, signal.SIGKILL)
    wait_for_exit(pid)
