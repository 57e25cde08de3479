"""An edit waits for the person, and respects their buffers."""

from tests.support.agent import open_agent
from tests.support.machine import eventually


def test_editing_beside_a_person(person, home, project):
    (file := project / "a.lisp").write_text("(defun answer () 1)\n")
    buffer = f'(find-file-noselect "{file}")'
    person("(test-share)")

    def edit(agent, value, **more):
        code = f"(defun answer () {value})"
        return agent.call(
            "lisp_edit", file="a.lisp", action="replace", name="answer", code=code, **more
        )

    with open_agent(home, cwd=project) as agent:
        person(f'(with-current-buffer {buffer} (insert ";"))')
        assert "unsaved changes" in edit(agent, 2, timeout=300)
        assert file.read_text() == "(defun answer () 1)\n"

        person(f"(with-current-buffer {buffer} (revert-buffer t t))")
        assert "Compiled and loaded" in edit(agent, 3)
        assert "(defun answer () 3)" in person(f'(test-text (get-file-buffer "{file}"))')
        person("(lisply-bridge-toggle-approval) (test-settle)")
        eventually(lambda: "approval" in agent.call("ping_lisp"))

    # The edit is this bridge's first call, and its project is the one that the person shares.
    with open_agent(home, cwd="/") as agent:
        waiting = agent.begin("lisp_edit", file="a.lisp", action="append", code="(defun no ())")
        person.sees("+(defun no ())")
        person('(lisply-bridge-decline "no")')
        assert waiting.result().code == "declined"

        job = edit(agent, 4, timeout=0).job
        person.sees("+(defun answer () 4)")
        assert file.read_text() == "(defun answer () 3)\n"
        person('(test-await (test-said-p "awaits approval.*edit of a.lisp: (defun answer () 4)"))')
        person("(lisply-bridge-approve)")
        assert "Compiled and loaded" in agent.job("wait", job=job)
        assert "4" in person.repl("(answer)")


def test_a_bridge_without_a_project_works_on_the_shared_one(person, start_agent, project):
    (project / "shop.asd").write_text('(defsystem "shop" :components ((:file "a")))\n')
    (project / "a.lisp").write_text("(defun answer () 1)\n")
    person("(test-share)")
    agent = start_agent(cwd="/")
    assert "No tests found (shop)" in agent.call("lisp_test", timeout=300)
    assert "Loaded shop" in agent.call("lisp_system", action="load")
    assert "Compiled and loaded" in agent.call("lisp_compile", file="a.lisp")
