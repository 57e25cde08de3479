"""Probes, on a project that was compiled from its files."""

import pytest

from tests.support.agent import open_agent, open_ready_agent
from tests.support.machine import eventually
from tests.support.person import open_person
from tests.support.stock import stock_lisp

SOURCE = """\
(defpackage :app (:use :cl))
(in-package :app)
(defvar *user* nil)
(defvar *loads* 0)
(defun rate (kind) (getf '(:gold 10) kind 0))
(defun price (n kind)
  (let ((base (* n 5)))
    (values (- base (rate kind)) *user*)))
(defun down (n) (if (zerop n) :done (down (1- n))))
(defun fast (n)
  (declare (optimize (speed 3) (debug 0)) (sb-ext:muffle-conditions sb-ext:compiler-note))
  (let ((less (- n 1)))
    (list (rate less) (/ 1 less))))
(defclass square () ((side :initarg :side :reader side)))
(defgeneric area (shape) (:method ((shape null)) (rate 0)))
(defmethod area ((shape square)) (let ((edge (side shape))) (/ 100 edge)))
(defmethod area :around ((shape square)) (list (call-next-method)))
(defun show (list stream) (princ list stream))
(defun on-stack ()
  (let ((list (list 1 2)))
    (declare (dynamic-extent list))
    (with-output-to-string (out) (show list out))))
(let ((n 0)) (defun counter () (incf n)))
(defmacro define-page (name &body body) `(progn (incf *loads*) (defun ,name (x) ,@body)))
(define-page page (let ((inner (rate x))) (/ 1 inner)))
"""
IN_THREAD = '(defparameter *thread* (sb-thread:make-thread (lambda () {}) :name "clerk"))'
JOIN = "(sb-thread:join-thread *thread*)"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project").resolve()
    (folder / "app.asd").write_text('(defsystem "app" :components ((:file "app")))')
    (folder / "app.lisp").write_text(SOURCE)
    return folder


@pytest.fixture(scope="module")
def shared_agent(tmp_path_factory, folder):
    with open_ready_agent(tmp_path_factory, "sbcl", "--project", folder) as agent:
        assert "Loaded app" in agent.call("lisp_system", action="load", system="app", timeout=300)
        agent.eval("(in-package :app)")
        yield agent


@pytest.fixture
def probe(agent):
    yield lambda action, **more: agent.call("lisp_probe", action=action, timeout=300, **more)
    agent.call("lisp_probe", action="remove")


def stopped_job(agent):
    return eventually(lambda: "stopped" in agent.job("list") and agent.debug("show"))


def test_calls_of_every_thread_are_kept_with_their_outcomes(agent, probe):
    assert probe("add", symbol="price") == "Watching PRICE."
    agent.eval(
        "(price 1 :a) (price 1 :a) (ignore-errors (price :x 1)) (catch :out (price 2 :gold))"
    )
    agent.eval(IN_THREAD.format("(price 9 :a)") + JOIN)
    lines = probe("show").splitlines()
    assert lines[0] == "PRICE: 5 calls" == probe("list")
    assert lines[1].startswith("hit=2 (PRICE 1 :A) => 5, NIL [and 1 like it before, handle=")
    assert lines[2].startswith("hit=3 (PRICE :X 1) signalled TYPE-ERROR: The value :X is not")
    assert lines[4].startswith("hit=5 (PRICE 9 :A) => 45, NIL [thread clerk, ")
    assert probe("remove") == "No longer watching PRICE."
    assert agent.eval("(eq #'price (fdefinition 'price))").value == "T"


def test_the_next_reply_gives_the_newest_call_once(agent, probe):
    probe("add", symbol="price")
    reply = agent.eval("(list (price 1 :a) (price 2 :a))")
    assert (
        reply == "=> (5 10)\n[note] Probe: hit=2 (PRICE 2 :A) => 10, NIL, the last of 2 new calls"
    )
    assert agent.eval("1") == "=> 1"


def test_what_is_kept_is_the_live_object(agent, probe):
    probe("add", symbol="area")
    agent.eval("(defparameter *shape* (make-instance 'square :side 2)) (area *shape*)")
    agent.eval("(setf (slot-value *shape* 'side) 50)")
    assert "SIDE = 50" in agent.inspect(handle=probe("show").handle, part="shape")


def test_a_call_is_made_again_on_the_mended_function_with_its_bindings(agent, probe):
    probe("add", symbol="price")
    agent.eval(IN_THREAD.format('(let ((*user* "bo")) (price 3 :gold))') + JOIN)
    assert '*USER* = "bo"' in probe("show", hit=1)
    agent.eval("(defun price (n kind) (list n kind *user*))")
    assert probe("call") == '=> (3 :GOLD "bo")\n; before: hit=1 (PRICE 3 :GOLD) => 5, "bo"'
    assert probe("list") == "PRICE: 1 call"
    agent.image("undo")


def test_it_survives_redefinition_and_is_no_change(agent, probe, folder):
    def standing():
        return agent.image("changes"), agent.call("lisp_system", action="sync")

    before = standing()
    probe("add", symbol="rate", debug=True)
    probe("add", symbol="area", debug=True)
    assert standing() == before
    agent.eval("(fmakunbound 'rate) (defun rate (kind) kind) (rate 1)")
    assert "Undid" in agent.image("undo") and "Put back rate" in agent.image("undo")
    agent.eval("(rate 2)")
    (folder / "app.lisp").write_text(SOURCE.replace(":gold 10", ":gold 11"))
    assert agent.eval("(rate :gold)").value == "11"
    assert probe("show", symbol="rate").startswith("RATE, recompiled for debugging: 3 calls\n")
    (folder / "app.lisp").write_text(SOURCE)
    assert "Not as in the files" not in agent.call("lisp_system", action="sync")


@pytest.mark.parametrize(
    ("when", "summary"),
    [
        ("(> (first args) 1)", "3 calls, 2 matched"),
        ("(= result 10)", "3 calls, 1 matched"),
        ("(let ((result (first args))) (= result 1))", "3 calls, 1 matched"),
        ('(progn (warn "no") (price 1 1) (error "Bad"))', "0 matched\n  when failed 3 times: Bad"),
        ("(break)", "0 matched\n  when failed 3 times"),
        ("(loop)", "0 matched\n  when failed 1 time: it ran for 2 s"),
    ],
)
def test_when_filters_and_cannot_harm(agent, probe, when, summary):
    probe("add", symbol="price", when=when)
    calls = "(handler-case (mapcar 'price '(1 2 3) '(a b c)) (condition () :disturbed))"
    assert agent.eval(calls).value == "(5 10 15)"
    assert summary in probe("list")


def test_it_is_bounded_and_leaves_tail_calls_alone(agent, probe):
    probe("add", symbol="down")
    assert agent.eval("(down 100000)").value == ":DONE"
    lines = probe("show").splitlines()
    assert lines[0] == "DOWN: 100,001 calls" and len(lines) == 21
    assert lines[1].startswith("hit=1 (DOWN 100000) => :DONE")
    assert probe("show", hit=500).code == "not-found"


def test_objects_on_the_stack_are_not_kept(agent, probe):
    probe("add", symbol="show")
    assert agent.eval("(on-stack)").value == '"(1 2)"'
    assert "(SHOW (1 2) #<a STRING-OUTPUT-STREAM that was on the stack>) => (1 2)" in probe("show")
    assert probe("call").code == "bad-argument"


def test_stop_has_the_arguments_as_locals(agent, probe):
    probe("add", symbol="price", stop=True)
    reply = agent.eval("(list (price 4 :a))")
    assert "PROBE-STOP\nCall 1 is about to begin: (PRICE 4 :A)" in reply and "N = 4" in reply
    assert "PRICE has no stepping points" in agent.debug("step")
    agent.debug("eval", code="(setf n 10)")
    assert agent.debug("restart", restart="continue").value == "(50)"
    probe("add", symbol="price", stop=True, when="(> result 10)")
    assert "RESULT = 20" in agent.eval("(list (price 1 :a) (price 4 :a))")
    assert agent.debug("restart", restart="continue").value == "(5 20)"


def test_one_thread_stops_and_goes_on_however_its_job_ends(agent, probe):
    probe("add", symbol="price", stop=True, debug=True)
    agent.eval(IN_THREAD.format("(price 7 :a)"))
    assert "PROBE-STOP, in thread clerk" in stopped_job(agent)
    assert agent.eval("(price 1 :a)").value == "5"
    assert "(* N 5)" in agent.debug("step")
    assert "its thread goes on" in agent.debug("abort")
    assert agent.eval(JOIN).value == "35"


@pytest.mark.parametrize(
    ("symbol", "call", "local", "line"),
    [
        ("fast", "(fast 1)", "LESS = 0", 13),
        ("area", "(area (make-instance 'square :side 0))", "EDGE = 0", 16),
        ("page", "(page 1)", "INNER = 0", 25),
    ],
)
def test_debug_gives_locals_and_runs_nothing_else(agent, probe, symbol, call, local, line):
    assert "recompiled for debugging" in probe("add", symbol=symbol, debug=True)
    reply = agent.eval(call)
    assert local in reply and f"app.lisp:{line}:" in reply
    methods = "(length (sb-mop:specializer-direct-methods (find-class 'square)))"
    assert agent.eval(f"(list *loads* (area nil) {methods})").value == "(1 0 3)"


def test_debug_lets_a_method_be_stepped(agent, probe):
    probe("add", symbol="area", debug=True, stop=True)
    assert "PROBE-STOP" in agent.eval("(area (make-instance 'square :side 2))")
    assert "STEP-FORM-CONDITION" in agent.debug("step")


def test_debug_of_a_library(agent, probe):
    agent.call("lisp_system", action="load", system="cl-ppcre", timeout=300)
    probe("add", symbol="cl-ppcre:quote-meta-chars")
    assert "is a closure" in probe("add", symbol="cl-ppcre:quote-meta-chars", debug=True)
    probe("add", symbol="cl-ppcre:parse-string", debug=True, stop=True)
    assert "PROBE-STOP" in agent.eval('(cl-ppcre:parse-string "a+")')
    assert "cl-ppcre/parser.lisp:" in agent.debug("step")
    assert "GREEDY-REPETITION" in agent.debug("restart", restart="step-continue")


@pytest.mark.parametrize(
    ("action", "given", "code", "words"),
    [
        ("add", {}, "bad-argument", "needs the argument symbol"),
        ("add", {"symbol": "prise"}, "not-found", "Did you mean PRICE"),
        ("add", {"symbol": "car"}, "bad-argument", "part of the Lisp"),
        ("add", {"symbol": "define-page"}, "bad-argument", "macro"),
        ("add", {"symbol": "price", "when": "(> kind 3)"}, "bad-argument", "It sees args"),
        ("add", {"symbol": "price", "when": "(> 1"}, "syntax", "never closed"),
        ("add", {"symbol": "counter", "debug": True}, "unsupported", "is a closure"),
        ("show", {"stop": True}, "bad-argument", "stop goes with add"),
        ("call", {}, "not-found", "There is no probe"),
    ],
)
def test_bad_requests_add_nothing(probe, action, given, code, words):
    reply = probe(action, **given)
    assert reply.code == code and words in reply
    assert probe("list") == "; no probes"


def test_it_goes_when_the_agent_leaves_and_frees_its_thread(start_agent, tmp_path, home):
    with stock_lisp(tmp_path) as lisp:
        with open_agent(home, "--connect", lisp.address) as first:
            first.eval("(defun work (x) x)", timeout=300)
            first.call("lisp_probe", action="add", symbol="work", stop=True, timeout=300)
            first.eval(IN_THREAD.format("(work 7)"))
            stopped_job(first)
        second = start_agent("--connect", lisp.address)
        assert second.eval(JOIN).value == "7"
        eventually(lambda: second.eval("(eq #'work (fdefinition 'work))").value == "T")


def test_the_person_sees_it_and_is_not_stopped(start_agent, home, project):
    with open_person(home, project) as person:
        person("(test-slime) (test-share)")
        person.repl("(defun work (x) (* x 6))")
        agent = start_agent()
        agent.call("lisp_probe", action="add", symbol="work", stop=True, timeout=300)
        person.sees("Watching WORK, stopping.")
        assert "42" in person.repl("(work 7)")
        assert "(WORK 7) => 42 [thread " in agent.call("lisp_probe", action="show")


@pytest.mark.parametrize("lisp", ["ecl", "clisp"])
def test_other_lisps(tmp_path_factory, lisp):
    with open_ready_agent(tmp_path_factory, lisp, "--profile", lisp) as agent:
        agent.eval("(defun work (x) (* x 6)) (defgeneric shape (x))")
        agent.call("lisp_probe", action="add", symbol="work", timeout=300)
        agent.eval("(work 7) (defun work (x) x) (work 8)")
        assert "Put back work" in agent.image("undo")
        assert agent.call("lisp_probe", action="call").startswith("=> 48\n; before: hit=2 (WORK 8)")
        assert agent.call("lisp_probe", action="add", symbol="shape").code == "unsupported"
