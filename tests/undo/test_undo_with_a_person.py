"""What the agent replaced of the person's is named, and comes back as it was."""

from tests.support.person import open_person


def test_the_persons_definitions_and_data_come_back(start_agent, home, project):
    with open_person(home, project) as person:
        person("(test-slime) (test-share)")
        person.repl("(progn (let ((n 0)) (defun tick () (incf n))) (defparameter *db* (list 1)))")
        person.repl("(push (tick) *db*)")
        agent = start_agent()
        agent.eval("(defun tick () :agent) (defparameter *db* nil) (defun more () 1)", timeout=300)
        assert "replaced tick (the person's" in agent.image("changes")
        person.repl("(defun more () :theirs)")
        assert "more has been defined again since" in agent.image("undo", change="all")
        assert "(2 (1 1) :THEIRS)" in person.repl("(list (tick) *db* (more))")
