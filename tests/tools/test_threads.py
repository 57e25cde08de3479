"""What threads are doing, who waits for whom, and stopping them."""

import pytest

from tests.support.machine import eventually

PRELUDE = """
(defparameter *a* (sb-thread:make-mutex :name "accounts"))
(defparameter *b* (sb-thread:make-mutex :name "audit"))
(defparameter *go* (sb-thread:make-semaphore))
(defun start (name function) (sb-thread:make-thread function :name name))
(defun take () (sb-thread:with-mutex (*a*) :taken))
(defun boss () (sb-thread:with-mutex (*a*) (sb-thread:join-thread (start "clerk" 'take))))
(defun idle () (sb-thread:wait-on-semaphore *go*) :woken)
(defun cross (first second)
  (sb-thread:with-mutex (first)
    (loop until (sb-thread:mutex-owner second))
    (sb-thread:with-mutex (second) :crossed)))
"""
CONFLICT = """(defpackage :p1 (:export #:x)) (defpackage :p2 (:export #:x))
              (defpackage :c (:use :p1 :p2))"""


@pytest.fixture(autouse=True)
def prelude(agent):
    agent.eval(PRELUDE)


def threads_with(agent, words):
    return eventually(lambda: words in (reply := agent.image("threads")) and reply)


def test_each_thread_has_its_state_and_top_frame(agent, tmp_path):
    (tmp_path / "nap.lisp").write_text(
        "(defun nap ()\n  (loop (sleep 100)))\n(defun tail () (sb-thread:with-mutex (*b*) 1))"
    )
    agent.call("lisp_compile", file=str(tmp_path / "nap.lisp"), timeout=300)
    agent.eval('(defparameter *all* (list (start "idler" \'idle) (start "napper" \'nap)))')
    threads_with(agent, "idler, waiting on a semaphore, in IDLE")
    reply = threads_with(agent, f"napper, sleeping, in NAP at {tmp_path}/nap.lisp:")
    assert "Deadlock" not in reply and "swank-bridge ticker" in reply.splitlines()[-1]
    agent.eval('(sb-thread:with-mutex (*b*) (start "late" \'tail) (break))')
    assert f"in TAIL at {tmp_path}/nap.lisp:3:" in threads_with(agent, "late, waits")
    agent.eval("(mapc 'sb-thread:terminate-thread *all*)")


def test_a_deadlock_through_a_join_is_named_and_can_be_broken(agent):
    agent.eval('(start "boss" \'boss)')
    reply = threads_with(agent, "Deadlock")
    boss, clerk = (reply.find_one(rf"^(\d+): {name},") for name in ("boss", "clerk"))
    assert f"boss, waits for thread {clerk} to end, in BOSS" in reply
    assert f'clerk, waits for the lock "accounts" held by thread {boss}, in TAKE' in reply
    waiting = agent.eval("(take)", timeout=300)
    assert 'Blocked in a deadlock: it waits for the lock "accounts", held by thread' in waiting
    assert "INTERRUPT, in thread boss" in agent.job("interrupt", thread=boss)
    agent.debug("restart", restart="abort")
    assert agent.job("wait", job=waiting.job).value == ":TAKEN"


def test_a_deadlock_that_sbcl_has_caught_is_named(agent):
    agent.eval('(start "x" (lambda () (cross *a* *b*))) (start "y" (lambda () (cross *b* *a*)))')
    reply = threads_with(agent, "stopped in the debugger; waits for the lock")
    assert reply.startswith("Deadlock: thread ")
    waiting = agent.eval("(take)", timeout=300)
    assert f"held by stopped job {reply.find_one(r'[(]job=([0-9]+)')}." in waiting


def test_an_interrupted_thread_goes_on_unless_it_is_told_to_abort(agent):
    agent.eval('(defparameter *idler* (start "idler" \'idle))')
    threads_with(agent, "idler, waiting")
    reply = agent.job("interrupt", thread="IDLER")
    assert "0: (IDLE)" in reply and agent.job("interrupt", thread="idler").job == reply.job
    assert agent.debug("step").code == "unsupported"
    assert "its thread goes on" in agent.job("cancel", job=reply.job)
    agent.job("interrupt", thread="idler")
    agent.debug("restart", restart="continue")
    woken = agent.eval("(sb-thread:signal-semaphore *go*) (sb-thread:join-thread *idler*)")
    assert woken.value == ":WOKEN"


def test_threads_that_cannot_be_stopped(agent):
    assert agent.job("interrupt", thread="nobody").code == "not-found"
    assert agent.job("interrupt", thread="swank-bridge dispatcher").code == "bad-argument"
    assert agent.job("cancel", thread="1").code == "bad-argument"
    agent.eval('(start "deaf" (lambda () (sb-sys:without-interrupts (idle))))')
    threads_with(agent, "deaf, not answering")
    assert agent.job("interrupt", thread="deaf").code == "busy"
    agent.eval("(sb-thread:signal-semaphore *go*)")
    eventually(lambda: "deaf" not in agent.image("threads"))
    assert "stopped" not in agent.job("list")


def test_a_job_names_a_holder_that_is_running(agent):
    agent.eval('(start "holder" (lambda () (sb-thread:with-mutex (*a*) (idle))))')
    threads_with(agent, "holder, waiting")
    job = agent.eval("(take)", timeout=0).job
    words = 'Waiting for the lock "accounts", held by thread'
    eventually(lambda: words in agent.job("wait", job=job, timeout=0.1))
    assert words in agent.job("list")
    agent.eval("(sb-thread:signal-semaphore *go*)")
    assert agent.job("wait", job=job).value == ":TAKEN"


def test_the_package_lock_of_a_stopped_job(agent):
    holder = agent.eval(CONFLICT).job
    waiting = agent.eval("'brand-new", timeout=300)
    assert f'waits for the lock "Package Graph Lock", held by stopped job {holder}.' in waiting
    assert "Package Graph Lock" in agent.image("threads")
    # Its message has keywords that the image has never read. The lock is lent for reading it, and
    # the jobs may get a turn too. Either way, the image still hears the abort.
    measured = agent.call("lisp_measure", kind="alloc", code="1", timeout=300)
    assert "Blocked" in measured or "=> 1" in measured
    assert "aborted" in agent.debug("abort", job=holder)
    assert agent.job("wait", job=waiting.job).value == "BRAND-NEW"
