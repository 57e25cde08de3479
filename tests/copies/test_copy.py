"""A copy has the original's data, and nothing that is done in it reaches the original."""

import os
import signal
import socket

import pytest

from swank_bridge.processes import process_exists
from tests.support.machine import eventually, need, wait_for_exit
from tests.support.stock import stock_lisp

HOLD = """
(defun hold (name take)
  (let ((lock (sb-thread:make-mutex :name name)) (held (sb-thread:make-semaphore)))
    (values lock
            (prog1 (sb-thread:make-thread
                    (lambda ()
                      (funcall take lock
                               (lambda () (sb-thread:signal-semaphore held) (sleep 1000))))
                    :name (format nil "holder of ~a" name))
              (sb-thread:wait-on-semaphore held)))))"""


@pytest.fixture
def copy(agent):
    """Make the copy `try`, which is stopped after the test."""

    def make():
        reply = agent.image("copy", name="try")
        assert not reply.is_error, reply
        return reply

    yield make
    agent.image("stop", name="try")


def test_a_copy_has_the_data_and_leaves_the_original_alone(agent, copy):
    agent.eval("(defpackage :shop (:use :cl)) (in-package :shop)")
    agent.eval("(defvar *stock* (make-hash-table)) (setf (gethash 1 *stock*) :one)")
    agent.eval("(let ((count 0)) (defun next () (incf count))) (next) (list :last)")
    assert "Files and databases outside are still shared" in copy()
    assert agent.eval("(list * (next) (next) (gethash 1 *stock*))", image="try").value == (
        "((:LAST) 2 3 :ONE)"
    )
    agent.eval("(clrhash *stock*) (defun next () :changed) (sb-ext:gc :full t)", image="try")
    assert agent.eval("(list (next) (gethash 1 *stock*))").value == "(2 :ONE)"
    assert agent.image("list").startswith("sbcl (current)")
    pid = agent.pid(image="try")
    agent.image("stop", name="try")
    eventually(lambda: not os.path.exists(f"/proc/{pid}"))  # noqa: PTH110 (not even a zombie)
    agent.eval("(in-package :cl-user)")


def test_the_tools_work_in_a_copy_and_in_a_copy_of_that(agent, copy):
    agent.eval("(defun halve (n) (/ n 2))")
    copy()
    stopped = agent.eval("(halve :x)", image="try")
    assert "HALVE" in stopped
    assert agent.debug("eval", job=stopped.job, code="(+ 1 2)", frame=0).value == "3"
    agent.debug("abort", job=stopped.job)
    assert "handle=" in agent.inspect(code="(list 1 2)", image="try")
    assert "HALVE" in agent.describe("halve", image="try")
    assert "UNUSED" in agent.call("lisp_compile", code="(defun f (unused) 1)", image="try")
    spinning = agent.eval("(loop)", image="try", timeout=0.1)
    assert "[debugger" in agent.job("interrupt", job=spinning.job)
    background = '(sb-thread:join-thread (sb-thread:make-thread (lambda () (princ "aside") 7)))'
    assert agent.eval(background, image="try").value == "7"
    agent.image("copy", image="try", name="deeper")
    agent.image("stop", name="try")
    assert agent.eval("(list (f 0) (halve 4))", image="deeper").value == "(1 2)"
    agent.image("stop", name="deeper")


def test_a_copy_cannot_use_the_originals_files_timers_or_cleanups(agent, copy, tmp_path):
    agent.eval(f"""
      (defun touch (name) (close (open (format nil "{tmp_path}/~a" name) :direction :output)))
      (defparameter *file* (open "{tmp_path}/open" :direction :output))
      (write-string "once" *file*)
      (defparameter *owned* (list (sb-ext:finalize (list 1) (lambda () (touch "finalized")))))
      (defparameter *timer* (sb-ext:make-timer (lambda ()) :thread t))
      (sb-ext:schedule-timer *timer* 1000)
      (push (lambda () (touch "exited")) sb-ext:*exit-hooks*)""")
    copy()
    assert agent.eval("(sb-ext:list-all-timers)", image="try").value == "NIL"
    agent.eval(f'(defparameter *new* (open "{tmp_path}/new" :direction :output))', image="try")
    assert agent.eval("(finish-output *file*)", image="try", on_error="abort").code == "lisp-error"
    agent.eval(
        "(setf *owned* nil) (sb-ext:gc :full t) (sb-kernel:run-pending-finalizers)", image="try"
    )
    assert agent.eval("(sb-ext:exit)", image="try").code == "image-died"
    agent.eval("(close *file*) (pop sb-ext:*exit-hooks*) (sb-ext:unschedule-timer *timer*)")
    written = {file.name: file.read_text() for file in tmp_path.iterdir()}
    assert written == {"open": "once", "new": ""}


def test_locks_whose_threads_are_not_copied_are_freed(agent, copy):
    agent.eval(HOLD)
    agent.eval("""
      (defparameter *a* (multiple-value-list
                         (hold "a" (lambda (lock wait)
                                     (sb-thread:with-mutex (lock) (funcall wait))))))
      (defparameter *b* (sb-thread:make-mutex :name "b"))
      (defparameter *c* (multiple-value-list
                         (hold "c" (lambda (lock wait) lock (sb-thread:grab-mutex *b*)
                                     (sb-sys:scrub-control-stack) (funcall wait)))))""")
    reply = copy()
    assert "holder of a" in reply
    assert "a" in reply.find_one(r"half changed: (.*)\.$").split(", ")
    both = "(sb-thread:with-mutex ((first *a*)) (sb-thread:with-mutex (*b*) :taken))"
    assert agent.eval(both, image="try").value == ":TAKEN"
    joined = "(values (sb-thread:join-thread (second *a*) :default :gone))"
    assert agent.eval(joined, image="try").value == ":GONE"
    assert agent.eval("(sb-thread:grab-mutex (first *a*) :waitp nil)").value == "NIL"
    agent.eval(
        "(sb-thread:terminate-thread (second *a*)) (sb-thread:terminate-thread (second *c*))"
    )


def test_a_lock_of_sbcls_that_stays_held_is_an_error(agent):
    agent.image("copy", name="warm")  # The part is loaded, which needs that lock too.
    agent.image("stop", name="warm")
    holding = agent.eval("(sb-kernel:with-world-lock () (read-line))")
    reply = agent.image("copy", name="try")
    assert reply.code == "busy"
    assert 'thread "swank-bridge worker" held the lock' in reply
    assert "try" not in agent.image("list")
    agent.job("cancel", job=holding.job)


def test_a_copy_that_hangs_as_it_begins_is_made_again(agent, copy, tmp_path):
    agent.eval(f"""
      (sb-int:encapsulate 'sb-ext:list-all-timers :hang-once
        (lambda (original)
          (with-open-file (out "{tmp_path}/hung" :direction :output :if-exists nil)
            (when out
              (print (sb-unix:unix-getpid) out)
              (finish-output out)
              (sleep 1000)))
          (funcall original)))""")
    copy()
    agent.eval("(sb-int:unencapsulate 'sb-ext:list-all-timers :hang-once)")
    assert agent.eval("(+ 1 2)", image="try").value == "3"
    assert not process_exists(int((tmp_path / "hung").read_text()))


def test_a_copys_listener_wants_a_secret_of_its_own(agent, copy):
    copy()
    ask = "(list swank-bridge-listener::*port* swank-bridge-listener::*secret*)"
    (_, secret), (port, other) = (
        agent.eval(ask, image=name).value.strip("()").replace('"', "").split()
        for name in ("sbcl", "try")
    )
    assert secret != other
    assert len(other) == len(secret)
    with socket.create_connection(("127.0.0.1", int(port))) as client:
        client.sendall(f"{len(secret):06x}{secret}".encode())
        assert client.recv(1) == b""


def test_a_copy_that_died_or_is_restarted_is_copied_afresh(agent, copy):
    agent.eval("(defparameter *n* 1)")
    copy()
    agent.eval("(setf *n* 2)")
    assert (
        agent.eval("(sb-unix:unix-kill (sb-unix:unix-getpid) 9)", image="try").code == "image-died"
    )
    assert agent.eval("(incf *n* 10)", image="try").value == "12"
    agent.image("restart", name="try")
    assert agent.eval("*n*", image="try").value == "2"


def test_a_name_that_is_taken_is_refused(agent):
    assert agent.image("copy", name="sbcl").code == "bad-argument"
    assert agent.image("list").count("\n") == 0


def test_a_copy_outlives_its_original_but_not_its_bridge(start_agent):
    agent = start_agent()
    bridge = int(agent.eval("(defvar *kept* 5) (sb-posix:getppid)").value)
    agent.image("copy", name="try")
    pid = agent.pid(image="try")
    agent.image("stop", name="sbcl")
    assert agent.eval("*kept*", image="try").value == "5"
    os.kill(pid, signal.SIGSTOP)  # It can do nothing about its own end.
    os.kill(bridge, signal.SIGKILL)
    wait_for_exit(pid)


def test_an_image_that_we_did_not_start_can_be_copied(agent, tmp_path):
    with stock_lisp(tmp_path, before="(defvar *theirs* (list 1 2))") as lisp:
        agent.image("attach", name="theirs", address=lisp.address)
        assert "a copy of theirs" in agent.image("copy", name="try")
        assert agent.eval("(pop *theirs*)", image="try").value == "1"
        assert agent.eval("*theirs*").value == "(1 2)"
        agent.image("stop", name="try")
        agent.image("stop", name="theirs")


def test_another_lisp_is_unsupported(agent):
    need("clisp")
    agent.image("start", name="other", profile="clisp", timeout=300)
    assert agent.image("copy", name="try").code == "unsupported"
    agent.image("stop", name="other")


def test_a_sandboxed_lisp_is_unsupported(agent):
    need("bwrap")
    agent.image("start", name="other", sandbox=True, timeout=0.1)  # It need not be ready.
    assert agent.image("copy", image="other", name="try").code == "unsupported"
    agent.image("stop", name="other")
