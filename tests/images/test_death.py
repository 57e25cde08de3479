import json
import os
import re
import signal

import pytest

from swank_bridge import limits
from tests.support.machine import wait_for_exit
from tests.support.raw import RawClient

DEFINITIONS = """(defpackage :app (:use :cl)) (in-package :app)
                 (defmacro double (x) `(* 2 ,x))
                 (defun answer () (double 21))
                 (let ((n 0)) (defun tick () (incf n)))
                 (print :no-definition)"""


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ('(princ "bye") (sb-ext:exit :code 3)', ["status 3", "bye"]),
        ('(princ "bye" sb-sys:*stdout*) (sb-posix:kill (sb-posix:getpid) 9)', ["SIGKILL", "bye"]),
        ("(let (all) (loop (push (make-list 1000) all)))", ["Heap exhausted"]),
    ],
)
def test_a_death_is_reported_and_the_definitions_come_back(start_agent, code, words):
    agent = start_agent()
    agent.eval(DEFINITIONS)
    death = agent.eval(code, timeout=300)
    assert death.code == "image-died" and all(word in death for word in words), death

    fresh = agent.eval("(+ 1 2)")
    assert fresh.value == "3" and "fresh image" in fresh and "replay=true" in fresh
    assert "DEFUN ANSWER, in APP  [not in the image]" in agent.image("changes")
    assert "Replayed 4 definitions; 0 failed" in agent.image("restart", replay=True)
    assert agent.eval("(list (app::answer) (app::tick))") == "=> (42 1)"
    assert "not in the image" not in agent.image("changes")


def test_jobs_still_answer_after_an_exit_that_was_called_off(start_agent):
    agent = start_agent()
    reply = agent.eval(
        """(let ((stayed (sb-thread:make-semaphore)))
             (sb-thread:make-thread (lambda ()
                                      (block nil (unwind-protect (sb-ext:exit) (return)))
                                      (sb-thread:signal-semaphore stayed)
                                      (sleep 600)))
             (sb-thread:wait-on-semaphore stayed)
             :alive)"""
    )
    assert reply.value == ":ALIVE"
    assert agent.eval("(+ 1 2)").value == "3"


def test_code_for_an_image_that_died_unseen_is_not_run_in_another(start_agent):
    agent = start_agent()
    pid = agent.pid()
    os.kill(pid, signal.SIGKILL)
    wait_for_exit(pid)
    assert agent.eval("(defun ran ())").code == "image-died"
    assert agent.eval("(fboundp 'ran)").value == "NIL"


def test_a_compacted_journal_still_makes_a_package_before_its_functions(start_agent):
    agent = start_agent()
    agent.eval("(defpackage :shop (:use :cl)) (defun shop::price () 8)")
    agent.eval("(defpackage :shop (:use :cl) (:export :price))")
    agent.eval("(export ()) (export nil)" * (limits.JOURNAL_GROWTH // 2), timeout=300)
    assert re.search(r"Replayed \d definitions; 0 failed", agent.image("restart", replay=True))
    assert agent.eval("(shop:price)").value == "8"


def test_a_failed_replay_is_reported_and_stays_journalled(start_agent):
    agent = start_agent()
    agent.eval("(setf (get 'k 'v) 1) (defvar *needs* (1+ (get 'k 'v))) (defun fine () 1)")
    reply = agent.image("restart", replay=True)
    assert "Replayed 1 definition; 1 failed" in reply and "DEFVAR *NEEDS*: " in reply
    assert "DEFVAR *NEEDS*, in COMMON-LISP-USER  [not in the image]" in agent.image("changes")


def test_replay_keeps_the_order_of_redefinitions(start_agent):
    agent = start_agent()
    agent.eval("(defun v () 1) (defparameter *old* (v)) (defun v () 2)")
    agent.image("restart", replay="true")
    assert agent.eval("(list *old* (v))").value == "(1 2)"


def test_definitions_outlive_a_killed_bridge_and_a_torn_line(start_agent, home, project):
    with RawClient(home, cwd=project) as first:
        first.call("lisp_eval", code='(defun saved () "λ")')
        first.process.kill()
    (journal,) = home.glob("journals/*/*.jsonl")
    assert json.loads(journal.read_text().splitlines()[0])["format"] == 1
    assert journal.stat().st_mode & 0o077 == 0
    with journal.open("a") as file:
        file.write('{"label": "DEFUN TO')

    agent = start_agent()
    assert "An earlier session left 1 definition" in agent.image("changes")
    agent.image("restart", replay=True)
    assert agent.eval("(saved)").value == '"λ"'


def test_a_broken_connection_is_restored_with_the_definitions(start_agent):
    agent = start_agent()
    pid = agent.pid()
    agent.eval("(defpackage :here (:use :cl)) (in-package :here) (defun kept () 1)")
    cut = "(swank::close-connection (first (swank-bridge-listener:clients)) nil nil) (sleep 1000)"
    assert agent.eval(cut).code == "connection-lost"
    assert agent.eval("(kept)").value == "1" and agent.pid() == pid


def test_exhausted_stacks_do_not_poison_later_threads(start_agent):
    agent = start_agent()
    agent.eval("(defun down (n) (1+ (down n)))")
    for _ in range(3):
        assert "STACK-EXHAUSTED" in agent.eval(
            "(defparameter *worker* sb-thread:*current-thread*) (down 0)"
        )
        agent.eval(
            "(sb-thread:terminate-thread *worker*) (sb-thread:join-thread *worker* :default 1)"
        )
    assert agent.eval("(+ 1 2)").value == "3"


def test_definitions_are_journalled_however_they_are_made(start_agent):
    agent = start_agent()
    agent.eval(
        """(defmacro make-getter (name) `(defun ,name () :got))
           (make-getter got)
           (sb-ext:without-package-locks (defun wrapped () :wrapped))
           (setf *read-default-float-format* 'double-float)
           (defun float-type () (type-of 0.1))
           (progn (defun buggy () :old) (print :once) (error "x"))"""
    )
    agent.debug("eval", code="(defun buggy () :fixed)")
    reply = agent.image("restart", replay=True)
    assert "0 failed" in reply and "ONCE" not in reply
    found = agent.eval("(list (got) (wrapped) (float-type) (buggy))")
    assert found.value == "(:GOT :WRAPPED DOUBLE-FLOAT :FIXED)"
