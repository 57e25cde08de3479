"""Replay brings back the image that was lost, or names what differs."""

import contextlib
import os
import re
import signal

import pytest

from swank_bridge.folders import RUNTIME
from tests.support.agent import open_agent
from tests.support.machine import wait_for_exit
from tests.support.stock import stock_lisp

COUNT_DOWN = "(defun down (n) (if (zerop n) :done (down (1- n))))"


def crash(agent):
    pid = agent.pid()
    os.kill(pid, signal.SIGKILL)
    wait_for_exit(pid)
    assert agent.eval("1").code == "image-died"


def replay(agent, **more):
    return agent.image("restart", replay=True, timeout=300, **more)


def test_an_earlier_journal_is_named_and_stays_within_reach(start_agent, home, project):
    with open_agent(home, cwd=project) as first:
        first.eval("(defun work () :kept)")
    with open_agent(home, cwd=project) as second:
        assert "An earlier session left work" in (reply := second.image("list"))
        assert "DEFUN WORK" in reply and "earlier" not in second.eval("(require :sb-md5)")
        crash(second)
        assert "Replayed 2 definitions" in replay(second)
    third = start_agent()
    third.eval("(defun newer () :too)")
    name = replay(third).find_one(r"journal (\w+), by")
    assert third.eval("(fboundp 'work)").value == "NIL"
    assert replay(third, label="none").code == "not-found"
    replay(third, label=name)
    assert third.eval("(list (work) (newer))").value == "(:KEPT :TOO)"
    assert len(list(home.glob("journals/*/*.jsonl"))) == 1


def test_a_system_comes_from_the_project_and_not_from_an_installed_copy(
    start_agent, project, tmp_path
):
    installed = tmp_path / "installed"
    installed.mkdir()
    for folder, answer in ((project, ":own"), (installed, ":installed")):
        (folder / "twin.asd").write_text('(defsystem "twin" :components ((:file "twin")))')
        (folder / "twin.lisp").write_text(f"(defun cl-user::which () {answer})")
    agent = start_agent(cwd=project, env={"CL_SOURCE_REGISTRY": f"{installed}/:"})
    agent.call("lisp_system", action="load", timeout=300)
    crash(agent)
    assert "Replayed 1 definition; 0 failed" in replay(agent)
    assert agent.eval("(which)").value == ":OWN"
    assert "REGISTRY" not in agent.image("changes")


def test_of_two_bridges_journals_none_is_guessed(start_agent, home, project):
    with contextlib.ExitStack() as stack:
        for name in ("one", "two"):
            stack.enter_context(open_agent(home, cwd=project)).eval(f"(defun {name} ())")
    agent = start_agent()
    pid, reply = agent.pid(), replay(agent)
    assert reply.code == "bad-argument" and agent.pid() == pid
    replay(agent, label=reply.find_one(r"journal (\w+), by [^(]*\(DEFUN ONE\)"))
    assert agent.eval("(mapcar #'not (mapcar #'fboundp '(one two)))").value == "(NIL T)"
    assert "DEFUN TWO" in replay(start_agent())


def test_a_restart_without_replay_starts_afresh(start_agent):
    agent = start_agent()
    agent.eval("(defvar *limit* 10) (defmethod g (x) 1) (defmethod g :around (x) 2)")
    assert "brings back 3 definitions" in agent.image("restart")
    agent.eval("(defvar *limit* 99)")
    crash(agent)
    replay(agent)
    assert agent.eval("(list *limit* (fboundp 'g))").value == "(99 NIL)"

    crash(agent)
    agent.eval("(defvar *limit* 7) (defvar *limit* 8)")
    for _ in range(2):
        replay(agent)
        assert agent.eval("*limit*").value == "7"


def test_it_is_the_image_that_was_lost(start_agent, project):
    agent = start_agent()
    agent.eval("(defstruct p x) (defconstant +c+ 1)")
    for code in ("(defstruct p y x)", "(defconstant +c+ 2)"):
        assert agent.eval(code).job
        agent.debug("restart", restart="CONTINUE")
    agent.call("lisp_compile", code=COUNT_DOWN, timeout=300)
    agent.call("lisp_edit", file="f.lisp", action="append", code=COUNT_DOWN.replace("down", "fall"))
    agent.eval(
        """(defmethod g (x) :any) (defmethod g ((x integer)) :integer)
           (remove-method #'g (find-method #'g () (list (find-class 'integer))))
           (defun a ()) (defun b ()) (mapc #'fmakunbound '(a b))
           (defun f () 1) (compile 'f '(lambda () 2))
           (list 1 "two") (defparameter *saved* *)
           (defvar *n* 1) (setf *n* (+ *n* (progn (print :once) 1/2)))
           (ignore-errors (require :sb-md5))
           (defun undone ()) (macroexpand-1 '(defun never () 2))"""
    )
    agent.image("undo")
    assert "NEVER" not in agent.image("changes")
    probe = """(list (p-y (make-p :y 1)) +c+ (down 1000000) (fall 1000000) (g 1) (fboundp 'a) (f)
                     *saved* *n* (null (find-package :sb-md5)) (fboundp 'undone))"""
    state = agent.eval(probe).value
    crash(agent)
    assert "; 0 failed" in (reply := replay(agent)) and "ONCE" not in reply
    assert agent.eval(probe).value == state and "f.lisp:1" in agent.xref("fall")

    agent.image("undo", change=agent.image("changes").find_one(r"(\d+): SETF \*N\*"))
    assert agent.eval("*n*").value == "1"


def test_what_cannot_come_back_is_named(start_agent):
    agent = start_agent()
    agent.eval("(defun make (name) (setf (fdefinition name) #'list)) (make 'made)")
    assert "Not restored: what running code had defined" in replay(agent)
    agent.eval(
        """(make-hash-table) (defparameter *saved* *) (defvar *hook* nil) (setf *hook* #'car)
           (defvar *count* 0) (defun bump () (incf *count*)) (bump)"""
    )
    named = " ".join(re.findall(r"^Not restored.*", replay(agent), re.M))
    assert all(name in named for name in ("*SAVED*", "SETF *HOOK*", "*COUNT*"))


def test_an_entry_that_kills_the_lisp_is_skipped(start_agent, project):
    agent = start_agent()
    agent.eval(
        """(defun before () 1)
           (defvar *bomb* (when (probe-file "armed") (sb-posix:kill (sb-posix:getpid) 9)))
           (defun after () 2)"""
    )
    (project / "armed").touch()
    for _ in range(2):
        number = replay(agent).find_one(r"Skipped change (\d+), DEFVAR \*BOMB\*")
        assert agent.eval("(+ (before) (after))").value == "3"
    assert "Dropped change" in agent.image("forget", change=number)
    assert "BOMB" not in replay(agent)


def test_without_a_journal_none_of_the_code_is_on_disk(start_agent, home):
    agent = start_agent("--no-journal")
    agent.eval("(defun confidential () 1)")
    agent.call("lisp_tool", action="register", name="t", description="T.", code="#'confidential")
    agent.image("restart")
    assert "Replayed 1 definition" in replay(agent) and agent.call("t").value == "1"
    stored = [path.read_bytes().lower() for path in home.rglob("*") if path.is_file()]
    assert stored and not any(b"confidential" in text for text in stored)


@pytest.mark.parametrize("replaying", [False, True])
def test_a_lisp_that_cannot_be_replaced_is_kept(start_agent, home, replaying):
    agent = start_agent()
    pid = agent.pid()
    (home / "images").rename(home / "moved")
    (home / "images").touch()
    assert agent.image("restart", replay=replaying).code == "storage"
    assert agent.pid() == pid


@pytest.mark.parametrize("shared", [False, True])
def test_an_image_from_a_core_that_a_bridge_was_in_is_a_new_one(start_agent, tmp_path, shared):
    core, profile = tmp_path / "visited.core", tmp_path / "visited.yaml"
    with (
        stock_lisp(tmp_path) as lisp,
        open_agent(tmp_path / "visitor", "--connect", lisp.address) as visitor,
    ):
        visitor.pid(timeout=300)
        if shared:
            visitor.eval(f'(load "{RUNTIME}/listener.lisp")', timeout=300)
            assert '"old"' in visitor.eval('(swank-bridge-listener::start "old")').value
        lisp.process.stdin.write(
            f"""(loop for thread = (find-if-not #'sb-thread:main-thread-p (swank::all-threads))
                      while thread do (ignore-errors (sb-thread:terminate-thread thread))
                                      (sb-thread:join-thread thread :default nil))
                (sb-ext:save-lisp-and-die "{core}")\n"""
        )
        lisp.process.stdin.close()
        assert lisp.process.wait(120) == 0 and core.exists()
    command = f'[sbcl, --core, "{core}", --disable-debugger, --load, "{{boot}}"]'
    profile.write_text(f"extends: sbcl\nlaunch:\n  command: {command}\n")
    agent = start_agent("--profile", profile)
    agent.eval("(defun work () :back)", timeout=300)
    assert "Replayed 1 definition" in replay(agent) and agent.eval("(work)").value == ":BACK"
