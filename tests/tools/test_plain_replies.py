"""Replies that once were noisy or puzzling."""

import pytest


@pytest.mark.parametrize(
    ("code", "printed"),
    [
        ('(let ((s "a")) (list s s))', '("a" "a")'),
        ('(let ((l (list "a"))) (list l (make-node :next l)))', '(("a") #S(NODE :NEXT ("a")))'),
        ("(let ((k (make-instance 'kin))) (list k k))", "(#<KIN> #<KIN>)"),
        ("(let ((l (list 1))) (setf (cdr l) l))", "#1=(1 . #1#)"),
        ("(let ((n (make-node))) (setf (node-next n) n))", "#1=#S(NODE :NEXT #1#)"),
        ("(let ((v (vector 0))) (setf (aref v 0) (list v)))", "#1=(#(#1#))"),
        ("(let ((k (make-instance 'kin))) (setf (slot-value k 'shown) k))", "#1=#<KIN #1#>"),
    ],
)
def test_labels_are_only_for_cycles(agent, code, printed):
    agent.eval("""(defstruct node next)
                  (defclass kin () ((shown :initform nil) self))
                  (defmethod initialize-instance :after ((k kin) &key)
                    (setf (slot-value k 'self) k))
                  (defmethod print-object ((k kin) out)
                    (format out "#<KIN~@[ ~s~]>" (slot-value k 'shown)))""")
    assert agent.eval(code).value == printed


def test_labels_in_an_errors_message(agent):
    assert "\nleg and leg\n" in agent.eval('(let ((s "leg")) (error "~a and ~a" s s))')
    assert "\n#1=(1 . #1#)\n" in agent.eval('(let ((l (list 1))) (error "~a" (setf (cdr l) l)))')


def test_a_declaim_is_not_taken_for_a_declare(agent):
    assert "[warnings]" not in agent.eval("(declaim (inline foo))")


def test_equal_warnings_are_counted(agent):
    reply = agent.eval('(dotimes (i 200) (warn "same") (when (= i 5) (warn "other")))')
    assert reply == "[warnings]\nsame (200 times)\nother\n=> NIL"


def test_step_says_why_it_cannot(agent):
    code = "(defun plain (x) (print x)) (defun breaks (x) (break) (plain x))"
    agent.call("lisp_compile", code=code, timeout=300)
    agent.eval("(breaks 1)")
    assert "BREAKS has no stepping points" in agent.debug("step")
    assert agent.debug("restart", restart="continue").value == "1"
    agent.eval("(step (plain 1))")
    assert "stepped over. PLAIN has no stepping points" in agent.debug("step")
    agent.eval("(progn (break) (plain 1))")
    assert "meeting no stepping point" in agent.debug("step")


def test_abort_in_a_frame_says_what_it_did(agent):
    agent.eval("(break)")
    assert "The job is still stopped" in agent.debug("eval", code="(abort)")
    agent.debug("eval", code='(error "Deeper")')
    assert "level=1" in agent.debug("restart", restart="abort")
