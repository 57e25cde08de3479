"""Checkpoints: what comes back after a crash, what is said not to, and what damage costs."""

import json
import os
import shutil
import signal
import stat

import pytest

from tests.support.agent import open_agent
from tests.support.machine import eventually, need, only_listing, wait_for_exit

WORK = """
(require :asdf)
(asdf:load-system "cl-ppcre")
(defpackage :shop (:use :cl))
(in-package :shop)
(defvar *stock* (make-hash-table))
(dotimes (n 1000000) (setf (gethash n *stock*) (* n n)))
(let ((count 0)) (defun next () (incf count)))
(next)
(defvar *log* (open "log.txt" :direction :output :if-exists :supersede))
(defvar *socket* (make-instance 'sb-bsd-sockets:inet-socket :type :stream :protocol :tcp))
(defvar *lock* (sb-thread:make-mutex))
(let ((held (sb-thread:make-semaphore)))
  (sb-thread:make-thread
   (lambda () (sb-thread:grab-mutex *lock*) (sb-thread:signal-semaphore held) (sleep 1000))
   :name "web server")
  (sb-thread:wait-on-semaphore held))"""


def crash(agent):
    pid = agent.pid()
    os.kill(pid, signal.SIGKILL)
    wait_for_exit(pid)


def stored(home, label):
    """Return the path of a checkpoint's record."""
    records = home.glob("checkpoints/*/*.json")
    return next(path for path in records if json.loads(path.read_text())["label"] == label)


def test_one_call_brings_back_a_killed_image(start_agent, home):
    agent = start_agent()
    assert not agent.eval(WORK, timeout=300).is_error
    secret = only_listing(home)["secret"]
    assert "Saved checkpoint saved-1 (sbcl" in agent.image("checkpoint", timeout=300)
    agent.eval("(defun later () :later) (remhash 3 *stock*)")
    crash(agent)

    reply = agent.image("restart", replay=True)
    assert "It has the data of checkpoint saved-1" in reply
    assert "Not restored: threads (web server)" in reply
    assert "Replayed 1 definition; 0 failed" in reply
    everything = """(list (hash-table-count *stock*) (gethash 3 *stock*) (next) (later)
                          (ppcre:scan-to-strings "b+" "abbc"))"""
    assert agent.eval(everything).value == '(1000000 9 2 :LATER "bb")'
    assert "not in the image" not in agent.image("changes")

    # What was left behind fails cleanly, and cannot reach the new connection.
    assert agent.eval("(print 1 *log*)", on_error="abort").code == "lisp-error"
    agent.eval("(close *log*) (sb-bsd-sockets:socket-close *socket*)", on_error="abort")
    assert agent.eval("(sb-thread:with-mutex (*lock*) (require :sb-md5) 1)").value == "1"
    assert "[debugger" in agent.eval("(break)")

    core = stored(home, "saved-1").with_suffix(".core")
    assert stat.S_IMODE(core.stat().st_mode) == 0o600
    assert only_listing(home)["secret"] != secret
    content = core.read_bytes()
    assert secret.encode() not in content
    assert secret.encode("utf-32-le") not in content
    assert "a person" not in agent.call("ping_lisp")


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """A state folder and a project in which an ended session took two checkpoints."""
    need("sbcl")
    home, project = tmp_path_factory.mktemp("state"), tmp_path_factory.mktemp("project")
    with open_agent(home, cwd=project) as agent:
        agent.eval(
            "(defvar *n* 0) (defun bump () (incf *n*)) (defun first-one () 1) (bump)", timeout=300
        )
        agent.image("checkpoint", label="Old", timeout=300)
        agent.eval("(defun second-one () 2) (bump)")
        agent.image("checkpoint", label="new", timeout=300)
        agent.eval("(defun third-one () 3) (bump)")
    return home, project


@pytest.fixture
def successor(saved, home):
    """A new bridge, with its own copy of what that session left."""
    shutil.copytree(saved[0], home)
    with open_agent(home, cwd=saved[1]) as agent:
        yield agent


STATE = "(cons (symbol-value '*n*) (mapcar (lambda (f) (and (fboundp f) (funcall f))) \
'(first-one second-one third-one)))"


def test_a_new_bridge_hears_of_them_and_replays_from_the_newest(successor):
    assert "An earlier session left checkpoint new" in successor.eval("1", timeout=300)
    assert "checkpoint old (sbcl" in successor.image("list")
    assert "checkpoint new" in successor.image("restart", replay=True)
    assert successor.eval(STATE).value == "(2 1 2 3)"
    crash(successor)
    assert "brings back the data of checkpoint new" in successor.eval("1")

    # Once the agent has chosen to start afresh, a crash does not bring the old image back.
    successor.image("restart", replay=True)
    assert "THIRD-ONE" in successor.image("undo") and "SECOND-ONE" in successor.image("undo")
    successor.image("restart")
    successor.eval("(defvar *n* 99)")
    assert "checkpoint" not in successor.image("restart", replay=True)
    assert successor.eval(STATE).value == "(99 NIL NIL NIL)"


def test_a_first_call_that_replays_is_not_told_to(successor):
    reply = successor.image("restart", replay=True, timeout=300)
    assert "checkpoint new" in reply and "An earlier session" not in reply


def test_restoring_goes_back_and_a_later_crash_stays_there(successor):
    successor.image("restart", replay=True, timeout=300)
    reply = successor.image("restore", label="old")
    assert successor.eval(STATE).value == "(1 1 NIL NIL)"
    assert "not in the image" not in successor.image("changes")
    crash(successor)
    assert "checkpoint old" in successor.image("restart", replay=True)
    assert successor.eval(STATE).value == "(1 1 NIL NIL)"
    journal = reply.find_one(r"Set aside: 2 changes.* label=(\w+)")
    successor.image("restart", replay=True, label=journal)
    assert successor.eval(STATE).value == "(1 1 2 3)"
    assert successor.image("changes").count("FIRST-ONE") == 1

    assert "beside it" in successor.image("restore", name="other", label="new")
    assert successor.eval(STATE).value == "(2 1 2 NIL)"
    assert successor.eval(STATE, image="sbcl").value == "(1 1 2 3)"
    successor.image("restart")
    assert successor.eval("(boundp '*n*)").value == "NIL"


def test_damage_loses_nothing_else(successor, home):
    successor.eval("(defparameter cl-user::*live* (list 1))", timeout=300)
    with stored(home, "new").with_suffix(".core").open("r+b") as core:
        core.seek(5_000_000)
        core.write(b"damage")
    reply = successor.image("restore")
    assert (reply.code, "is damaged" in reply) == ("start-failed", True)
    assert successor.eval("*live*").value == "(1)"

    successor.image("forget", change="all")
    reply = successor.image("restart", replay=True)
    assert "is damaged" in reply
    assert "It has the data of checkpoint old" in reply
    assert successor.eval(STATE).value == "(1 1 2 3)"

    record = stored(home, "old")
    record.write_text(json.dumps(json.loads(record.read_text()) | {"program": need("sh")}))
    assert "is another program now" in successor.image("restore", label="old")
    assert "Dropped checkpoint new" in successor.image("forget", label="new")
    record.write_text("{")
    reply = successor.image("restore", label="old")
    assert (reply.code, "it is damaged" in reply) == ("not-found", True)
    assert successor.image("checkpoint", label="../x").code == "bad-argument"
    assert len(list(home.glob("checkpoints/*/*.core"))) == 1


def test_a_save_that_fails_leaves_the_image_and_the_older_checkpoint(successor, home):
    before = sorted(home.glob("checkpoints/*/*"))
    # As on a full disk, the copy can write only the start of its core.
    fill = """
      (push (lambda ()
              (sb-alien:with-alien ((limit (array sb-alien:long 2)))
                (setf (sb-alien:deref limit 0) 100000 (sb-alien:deref limit 1) 100000)
                (sb-sys:enable-interrupt 25 :ignore) ; SIGXFSZ
                (sb-alien:alien-funcall
                 (sb-alien:extern-alien "setrlimit" (function sb-alien:int sb-alien:int (* t)))
                 1 (sb-alien:alien-sap limit))))
            sb-ext:*save-hooks*)"""
    assert not successor.eval(fill, timeout=300).is_error
    assert successor.image("checkpoint", label="new", timeout=300).code == "storage"
    successor.eval('(push (lambda () (error "No saving.")) sb-ext:*save-hooks*)')
    assert "No saving." in successor.image("checkpoint")
    assert successor.eval("(length sb-ext:*save-hooks*)").value >= "2"
    assert sorted(home.glob("checkpoints/*/*")) == before


def test_an_idle_image_that_has_changed_takes_one_by_itself(start_agent, home):
    agent = start_agent("--checkpoint-every", "0.002")
    work = "(defvar *n* 0) (loop repeat 3 do (sleep 0.2) (incf *n*))"  # It is not idle meanwhile.
    assert not agent.eval(work, timeout=300).is_error
    eventually(lambda: list(home.glob("checkpoints/*/*.json")))
    crash(agent)
    assert "checkpoint auto-1" in agent.image("restart", replay=True)
    assert agent.eval("*n*").value == "3"
