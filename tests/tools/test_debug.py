import os

import pytest

from tests.support.machine import eventually

NESTED = """(defun inner (x) (let ((y (* x 2))) (/ y (- x x))))
            (defun outer (x) (list :outer (inner x)))"""


def test_the_first_reply_is_enough(agent, tmp_path):
    file = tmp_path / "λ.lisp"
    file.write_text(
        ";; λλλ😀\n(defun in-file (n)\n  (declare (optimize debug))\n"
        '  (list #\\λ "é" (error "bad ~a" n)))\n'
    )
    agent.eval(f'(load (compile-file "{file}" :external-format :utf-8))')
    reply = agent.eval("(list (in-file 7))")
    assert reply.is_error and reply.startswith(f"[debugger job={reply.job} level=1] SIMPLE-ERROR")
    assert "bad 7" in reply and "[ABORT]" in reply
    assert f"0: (IN-FILE 7)\n     at {file}:4:17 " in reply and "N = 7" in reply
    assert "SWANK" not in reply and "EVAL" not in reply


def test_a_handler_is_found_by_name_in_a_file_that_has_changed(agent, tmp_path):
    file = tmp_path / "routes.lisp"
    file.write_text('(cl-user::define-route (index :uri "/")\n  (list (error "no page")))\n')
    agent.eval(
        f"""(defmacro define-route ((name &key uri) form) `(defun ,name () ,uri ,form))
            (load (compile-file "{file}"))"""
    )
    file.write_text(f";; Routes\n\n{file.read_text()}")
    os.utime(file, (1e9, 1e9))
    assert f"at {file}:3:1 (file changed since it was loaded)" in agent.eval("(index)")


def test_the_first_reply_is_short_whatever_the_error(agent):
    names = " ".join(f"v{n}" for n in range(30))
    restarts = " ".join(f'(r{n} () :report "{"r" * 300}")' for n in range(30))
    agent.eval(f'(defun wide ({names}) (restart-case (error "~a" v0) {restarts}))')
    reply = agent.eval(
        "(apply #'wide (loop repeat 30 collect (make-string 3000 :initial-element #\\x)))"
    )
    assert len(reply) < 2000
    assert "[R29]" in agent.debug("show")


def test_a_short_type_error_is_one_line(agent):
    reply = agent.eval("(error 'type-error :datum nil :expected-type 'number)")
    assert "\nThe value NIL is not of type NUMBER\n" in reply


def test_which_form_failed(agent):
    reply = agent.eval("(+ 1 1) (/ 1 0) (print :never)")
    assert "form 2 of 3" in reply and "NEVER" not in reply
    assert "NEVER" not in agent.debug("abort")


def test_continue(agent):
    reply = agent.eval('(progn (print :before) (cerror "Go on" "x") :after)')
    assert reply.startswith("[stdout]\n:BEFORE \n[debugger")
    assert agent.debug("restart", restart="continue") == "=> :AFTER"


def test_break(agent):
    agent.eval("(break) :on")
    assert agent.debug("restart", restart=0) == "=> :ON"


def test_use_value(agent):
    agent.eval("(1+ nope)")
    assert agent.debug("restart", restart="USE-VALUE", code="41") == "=> 42"


def test_a_restart_without_its_value_asks_for_it(agent):
    agent.eval("(1+ nope)")
    assert "[input" in agent.debug("restart", restart="use_value")
    assert agent.job("input", text="(* 2 3)").value == "7"


def test_a_circular_datum(agent):
    code = "(let ((x (list 1))) (setf (cdr x) x) (error 'type-error :datum x :expected-type 'atom))"
    assert "#1=(1 . #1#)" in agent.eval(code)


def test_frames_locals_and_evaluation(agent):
    agent.eval(f"{NESTED} (outer 4)")
    backtrace = agent.debug("backtrace")
    assert "0: (INNER 4)" in backtrace and "1: (OUTER 4)" in backtrace
    assert "Y = 8" in agent.debug("frame")
    assert agent.debug("eval", code="(list x y)").value == "(4 8)"
    assert agent.debug("eval", code="(print x)", frame="1") == "[stdout]\n4 \n=> 4"
    assert agent.debug("frame", frame=9).code == "bad-argument"
    assert agent.debug("eval", code="(x").code == "syntax"
    assert agent.debug("restart", restart="nope").code == "bad-argument"
    assert agent.debug("return", code=":given") == "=> (:OUTER :GIVEN)"


def test_a_frame_lends_the_names_of_its_package(agent):
    agent.eval(
        """(defpackage :till (:use :cl)) (defvar till::*rate* 3)
           (defun till::levy (n) (* n till::*rate*)) (defun till::both () :theirs)
           (defun till::ring (till::n) (error "~a" till::n)) (defun both () :mine) (till::ring 2)"""
    )
    reply = agent.debug("eval", code="(list (levy n) *rate* (both) 'levy (mapcar #'levy '(1)))")
    assert reply == "=> (6 3 :MINE LEVY (3))"
    assert agent.debug("eval", code="(defun levy () :mine)").value == "LEVY"
    assert agent.debug("return", code="(till::levy 1)").value == "3"


def test_repair_in_place(agent):
    agent.eval(f"{NESTED} (outer 4)")
    assert "Stopped in the debugger" in agent.eval("(defun inner (x) (* x 10))")
    assert agent.debug("retry_frame") == "=> (:OUTER 40)"


def test_repairing_a_method_runs_no_other_method_twice(agent):
    agent.eval(
        """(defmethod size :around (x) (list :around (call-next-method)))
           (defmethod size ((x number)) (* x 2))
           (defmethod size ((x integer)) (/ x 0))
           (size 3)"""
    )
    agent.eval("(defmethod size ((x integer)) (1+ (call-next-method)))")
    assert agent.debug("retry_frame") == "=> (:AROUND 7)"


def test_levels(agent):
    job = agent.eval(f"{NESTED} (handler-case (outer 4) (simple-error () :stolen))").job
    assert f"[debugger job={job} level=2]" in agent.debug("eval", code='(error "again")')
    assert f"[debugger job={job} level=1]" in agent.debug("restart", restart="abort")
    replies = [agent.debug("eval", code='(error "deeper")') for _ in range(8)]
    assert "level=8" in replies[-2] and replies[-1].code == "limit"
    assert agent.debug("abort") == f"; job {job} aborted"


def test_stepping(agent):
    agent.eval(
        "(defun leaf (z) (+ z 1))"
        "(defun walk (x) (break) (list (leaf x) (leaf 9) (leaf 0))) (walk 1)"
    )
    assert "(LEAF X)" in agent.debug("step")
    assert "0: (LEAF 1)" in agent.debug("step")
    assert "0: (WALK 1)" in agent.debug("out")
    assert "0: (WALK 1)" in agent.debug("next")
    assert agent.debug("restart", restart="step-continue") == "=> (2 10 1)"
    assert agent.eval("(leaf 1)") == "=> 2"


def test_near_matches(agent):
    agent.eval("(defpackage :far (:use :cl)) (defun far::frobnicate ()) (defvar *width* 1)")
    assert "Did you mean FAR::FROBNICATE?" in agent.eval("(frobnicate)")
    assert "FAR::FROBNICATE" in agent.eval("(frobincate)")
    assert "Did you mean *WIDTH*" in agent.eval("width")


@pytest.mark.parametrize("on_error", ["debug", "abort"])
def test_the_last_aborted_error_can_be_shown(agent, on_error):
    reply = agent.eval(f"{NESTED} (outer 5)", on_error=on_error)
    if on_error == "abort":
        assert reply.code == "lisp-error" and "Y = 10" in reply
    else:
        agent.debug("abort")
    shown = agent.debug("show")
    assert "DIVISION-BY-ZERO" in shown and "(INNER 5)" in shown and "is over" in shown
    assert agent.debug("backtrace").code == "stale-job"


def test_endless_recursion_five_times(agent):
    agent.eval("(defun down (n) (1+ (down (1+ n))))")
    for _ in range(5):
        reply = agent.eval("(down 0)")
        assert "STACK-EXHAUSTED" in reply and "more frames of the same" in reply
        assert len(reply) < 2000
        agent.debug("abort")


def test_beyond_eight_stopped_jobs_the_oldest_is_aborted(agent):
    replies = [agent.eval(f'(error "number {n}")') for n in range(9)]
    assert f"Job {replies[0].job} (SIMPLE-ERROR) was aborted" in replies[-1]
    agent.job("wait", job=replies[0].job)
    assert agent.job("list").count("stopped") == 8


def test_concurrent_commands_each_get_their_own_answer(agent):
    agent.eval("(break)")
    calls = [agent.begin("lisp_debug", action="eval", code=str(n)) for n in range(10)]
    assert [call.result().value for call in calls] == [str(n) for n in range(10)]


def test_an_error_in_another_thread_becomes_a_job(agent):
    agent.eval(
        """(defvar *thread* (sb-thread:make-thread
                             (lambda () (restart-case (error "bg") (use-value (v) v)))
                             :name "mine"))"""
    )
    eventually(lambda: "an error in thread mine" in agent.eval("1"))
    assert "SIMPLE-ERROR, in thread mine\nbg" in agent.debug("show")
    assert "its thread took the restart" in agent.debug("restart", restart="use-value", code="5")
    assert agent.eval("(sb-thread:join-thread *thread*)").value == "5"


def test_retrying_a_frame_of_another_thread(agent):
    agent.eval(
        """(defun serve (n) (error "unmended ~a" n))
           (defparameter *thread* (sb-thread:make-thread (lambda () (list (serve 1)))))"""
    )
    eventually(lambda: "stopped" in agent.job("list"))
    assert "running the frame again" in agent.debug("retry_frame")
    eventually(lambda: "stopped" in agent.job("list"))
    assert "the frame has returned" in agent.debug("return", code="2")
    assert agent.eval("(sb-thread:join-thread *thread*)").value == "(2)"


def test_the_locals_of_a_top_level_form(agent):
    assert "V = (" in agent.eval('(let ((v (list (random 5)))) (dolist (i v) (error "~a ~a" i v)))')
    assert agent.debug("eval", code="(length v)").value == "1"


def test_locals_with_one_name(agent):
    agent.eval('(defun twins (x) (let ((x (1+ x))) (error "~a" x))) (twins 1)')
    assert agent.debug("eval", code="(sort (list x x#1) '<)").value == "(1 2)"


def test_no_code_runs_on_an_exhausted_stack(agent):
    agent.eval("(defun sink (n) (1+ (sink n))) (sink 7)")
    assert agent.debug("eval", code="(sink 1)").code == "unsupported"
    assert agent.debug("eval", code="n").value == "7"
    assert "N = 7" in agent.inspect(frame=0)


def test_a_retry_never_makes_up_an_argument(agent):
    agent.eval('(defun half-done (a b) (error "~a" a)) (list (half-done 1 2))')
    agent.eval("(defun half-done (a b) (+ a b))")
    assert "did not keep all the arguments" in agent.debug("retry_frame")
    assert agent.debug("retry_frame", code="(list a 2)") == "=> (3)"


@pytest.mark.parametrize("qualifier", [":around", ":before"])
def test_retrying_a_qualified_method(agent, qualifier):
    name = f"qualified-{qualifier[1:]}"
    method = f"(defmethod {name} {qualifier} ((x integer))"
    agent.eval(f"(defmethod {name} (x) x) {method} (/ x 0)) ({name} 3)")
    agent.eval(f"{method} (princ :new) {'(call-next-method)' * (qualifier == ':around')})")
    assert agent.debug("retry_frame") == "[stdout]\nNEW\n=> 3"


def test_a_timer_that_fails_in_an_idle_worker(agent):
    agent.eval('(sb-ext:schedule-timer (sb-ext:make-timer (lambda () (error "timer"))) 0.3)')
    eventually(lambda: "stopped" in agent.job("list") or "[debugger" in agent.debug("show"))
    assert agent.eval("1").value == "1"
