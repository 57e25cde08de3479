"""After a restart, the newest version of each definition is the one that comes back."""

import os

import pytest


@pytest.fixture
def agent(start_agent, project):
    (project / "app.asd").write_text('(defsystem "app" :components ((:file "app")))')
    (project / "app.lisp").write_text("(defun f () 1)\n(defun g () 1)\n(defun h () 1)\n")
    os.utime(project / "app.lisp", (1e9, 1e9))
    agent = start_agent("--project", project)
    agent.call("lisp_system", action="load", system="app", timeout=300)
    return agent


def register(agent, code):
    agent.call("lisp_tool", action="register", name="mine", description="Mine.", code=code)


def test_a_file_that_has_moved_on_wins(agent, project):
    file = project / "app.lisp"
    agent.eval("(defun g () 2)")
    file.write_text(file.read_text().replace("g () 1", "g () 3"))
    agent.call("lisp_system", action="load", system="app")
    agent.eval("(defun h () 3)")
    agent.call("lisp_edit", file="app.lisp", action="replace", name="f", code="(defun f () 2)")
    register(agent, "(lambda () (list (f) (g) (h)))")
    file.write_text(file.read_text().replace("f () 2", "f () 3"))
    later = file.stat().st_mtime + 2
    os.utime(file, (later, later))
    assert "; 0 failed" in agent.image("restart", replay=True)
    assert agent.eval("(list (f) (g) (h))").value == "(3 3 3)"
    for _ in range(2):
        agent.image("restart")
        assert agent.call("mine").value == "(3 3 3)"


def test_restoring_a_tool_spares_newer_definitions(agent):
    register(agent, "(lambda () (list (f) (g)))")
    agent.image("restart")
    agent.eval("(defun f () 2)")
    assert agent.call("mine").value == "(2 1)"
    agent.image("restart", replay=True)
    assert agent.eval("(f)").value == "2"


def test_a_lost_file_that_a_tool_does_not_need_is_a_warning(agent, project):
    (project / "scratch.lisp").write_text("(defun scratch ())")
    agent.call("lisp_compile", file="scratch.lisp")
    register(agent, "#'f")
    (project / "scratch.lisp").unlink()
    agent.image("restart")
    reply = agent.call("mine")
    assert (reply.value, "scratch.lisp" in reply) == ("1", True)
