"""A rename is one request to the person, and needs each of its files saved."""

from tests.support.agent import open_agent
from tests.support.machine import eventually


def test_renaming_beside_a_person(person, home, project):
    (project / "s.asd").write_text(
        '(defsystem "s" :serial t :components ((:file "a") (:file "b")))'
    )
    (first := project / "a.lisp").write_text("(defun answer () 1)\n")
    (second := project / "b.lisp").write_text("(defun ask () (answer))\n")
    buffer = f'(find-file-noselect "{second}")'
    person("(test-share)")
    with open_agent(home, cwd=project) as agent:
        agent.call("lisp_system", action="load", timeout=300)

        def begin():
            return agent.begin("lisp_edit", action="rename", name="answer", to="reply", timeout=300)

        person(f'(with-current-buffer {buffer} (insert ";"))')
        assert "unsaved changes to b.lisp" in begin().result()
        person(f"(with-current-buffer {buffer} (revert-buffer t t))")
        person("(lisply-bridge-toggle-approval) (test-settle)")
        eventually(lambda: "approval" in agent.call("ping_lisp"))
        for answer in '(lisply-bridge-decline "no")', "(lisply-bridge-approve)":
            waiting = begin()
            eventually(lambda: "approval" in agent.job("list"))
            person.sees("+(defun ask () (reply))")
            assert first.read_text() == "(defun answer () 1)\n"
            person(f"(test-settle) {answer}")
            assert waiting.result().is_error == ("decline" in answer)
        assert "(reply)" in person(f'(test-text (get-file-buffer "{second}"))')
        assert "1" in person.repl("(reply)")
