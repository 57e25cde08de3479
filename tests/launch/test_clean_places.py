"""A clean build runs in the same kind of place as the working image."""

import pytest

from tests.support.machine import eventually, wait_for_exit

BUILD = {"action": "load", "clean": True, "timeout": 300}


def write_system(folder, code):
    folder.mkdir(exist_ok=True)
    (folder / "placed.asd").write_text('(defsystem "placed" :components ((:file "placed")))')
    (folder / "placed.lisp").write_text(code)


@pytest.mark.usefixtures("bubblewrap")
def test_in_a_sandbox(start_agent, project):
    write_system(project, "(defun f () (nope)) (print (machine-instance))")
    agent = start_agent()
    agent.image("start", name="boxed", sandbox=True, timeout=300)
    pid = agent.pid(image="boxed", timeout=300)
    reply = agent.call("lisp_system", image="boxed", **BUILD)
    assert '"sandbox"' in reply and "undefined function" in reply and "Built placed" in reply

    agent.eval("(defvar *kept* 1)", image="boxed")
    write_system(project, "(sb-sys:without-interrupts (loop (sleep 1)))")
    assert agent.call("lisp_system", image="boxed", **{**BUILD, "timeout": 3}).code == "timeout"
    assert agent.pid(image="boxed") == pid and agent.eval("*kept*", image="boxed").value == "1"


def test_through_ssh(sshd, start_agent, project, tmp_path):
    there = (tmp_path / "it's $(there)").resolve()
    write_system(project, "")
    write_system(
        there,
        """(defun f () (nope))
           (format t "pid ~d ~a" (sb-posix:getpid) (stringp (sb-posix:getenv "SSH_CONNECTION")))""",
    )
    agent = start_agent("--ssh", "there", "--ssh-path", f".={there}", env=sshd.env)
    reply = agent.call("lisp_system", **BUILD)
    assert "undefined function" in reply and "Built placed: 1 file compiled" in reply
    wait_for_exit(int(reply.find_one(r"pid (\d+) T")))
    agent.image("stop")
    eventually(lambda: not sshd.leftovers)
