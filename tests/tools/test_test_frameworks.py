"""The same small suite in each framework, all in one image, so that none may run another's."""

import os

import pytest

from tests.support.agent import open_ready_agent
from tests.support.machine import missing

LIBRARIES = os.environ.get("SWANK_BRIDGE_TEST_LIBRARIES")

RT = """\
(deftest adds (progn (princ "own output") (add 1 1)) 2)
(deftest wrong (add 1 2) 4)
(deftest breaks (error "Boom") 1)
"""
SUITES = {
    "fiveam": """\
(test adds (princ "own output") (is (= 2 (add 1 1))))
(test wrong (is (= 2 2)) (is (= 4 (add 1 2))))
(test breaks (error "Boom"))
(test later (skip "Not yet"))
""",
    "rt": RT,
    "sb-rt": RT,
    "fiasco": """\
(deftest adds () (princ "own output") (is (= 2 (add 1 1))))
(deftest wrong () (is (= 2 2)) (is (= (add 1 2) 4)))
(deftest breaks () (error "Boom"))
(deftest later () (skip))
(deftest helper (x) (is x))
""",
    "parachute": """\
(define-test adds (princ "own output") (is = 2 (add 1 1)))
(define-test wrong (true t) (is = 4 (add 1 2)))
(define-test breaks (error "Boom"))
(define-test later (skip "Not yet" (true nil)))
""",
    "rove": """\
(deftest adds (princ "own output") (ok (= 2 (add 1 1))))
(deftest wrong (testing "sums" (ok t) (ok (= (add 1 2) 4))))
(deftest breaks (error "Boom"))
(deftest later (skip "Not yet"))
""",
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("project").resolve()


@pytest.fixture(scope="module")
def shared_agent(tmp_path_factory, folder):
    env = {"CL_SOURCE_REGISTRY": f"{LIBRARIES}//:"} if LIBRARIES else {}
    with open_ready_agent(tmp_path_factory, "sbcl", "--project", folder, env=env) as agent:
        yield agent


@pytest.fixture
def define(agent, folder):
    """Write a system whose tests start on line 4, and return a function that runs them."""

    def write(system, framework, tests):
        if framework in ("parachute", "rove") and not LIBRARIES:
            pytest.skip(f"needs {framework} in the folder SWANK_BRIDGE_TEST_LIBRARIES")
        if agent.call("lisp_system", action="describe", system=framework).is_error:
            missing(f"cl-{framework}")
        (folder / f"{system}.asd").write_text(
            f'(defsystem "{system}" :depends-on ("{framework}") :components ((:file "{system}")))'
        )
        (folder / f"{system}.lisp").write_text(
            f"(defpackage :{system} (:use :cl :{framework}))\n(in-package :{system})\n"
            f"(defun add (a b) (+ a b))\n{tests}"
        )
        return lambda **more: agent.call("lisp_test", system=system, timeout=300, **more)

    return write


@pytest.mark.parametrize("framework", SUITES)
def test_counts_then_failures(define, folder, framework):
    run = define(f"with-{framework}", framework, SUITES[framework])
    file, skips = folder / f"with-{framework}.lisp", "later" in SUITES[framework]
    assert "  wrong line 5\n" in run(action="list")
    reply = run()
    counts = "1 passed, 2 failed (1 error)" + ", 1 skipped" * skips
    assert reply.startswith(f"[stdout]\nown output\n{counts} (with-{framework}, ")
    assert reply.find_one(rf"FAILED wrong at {file}:5:1\n  form: (.*)").count("(ADD 1 2)") == 1
    assert "  expected: 4\n  actual: 3\n" in reply
    assert f"ERROR breaks at {file}:6:1\n" in reply
    assert "  condition: SIMPLE-ERROR: Boom" in reply
    assert "1 passed, 0 failed (" in run(name="ADDS")


def test_fiveam_suites_dependencies_and_reasons(define):
    run = define(
        "nested",
        "fiveam",
        """(def-suite outer) (def-suite inner :in outer)
        (test (needy :suite outer :depends-on base) (pass))
        (test (base :suite inner) (is (< 5 (add 1 2))) (is (evenp 3)) (is (= 1 2) "Mine"))
        (test (apart :suite outer) (signals error (add 1 2)))
        (test idle)""",
    )
    assert "Suite outer > inner in " in run(action="list")
    reply = run(name="inner")
    assert reply.startswith("0 passed, 1 failed (")
    assert all(text in reply for text in ("actual: (< 5 3)", "actual: (EVENP 3)", "message: Mine"))
    reply = run()
    assert reply.startswith("1 passed, 2 failed, 1 skipped")
    assert "Skipped: needy (Dependencies not satisfied)" in reply
    assert "Passed without making a check: idle" in reply


@pytest.mark.parametrize(
    ("framework", "settings", "memory"),
    [
        ("fiveam", "5am:*on-error* :debug 5am:*on-failure* :debug", "5am::*!* 5am:*on-error*"),
        ("fiasco", "fiasco::*debug-on-unexpected-error* t", "fiasco::*last-test-result*"),
        ("rt", "rt::*catch-errors* nil", "rt:*test* (rt:pending-tests)"),
        ("rove", "rove:*debug-on-error* t", "rove:*debug-on-error* rove/core/stats:*stats*"),
    ],
)
def test_the_persons_settings_neither_matter_nor_change(agent, define, framework, settings, memory):
    run = define(f"set-{framework}", framework, SUITES[framework])
    run(action="list")
    agent.eval(f"(setf {settings}) (defparameter *before* (list {memory}))")
    assert "1 passed, 2 failed" in run()
    assert agent.eval(f"(equal *before* (list {memory}))").value == "T"


def test_rt_values_and_expected_failures(define):
    tests = "(deftest two (floor 7 2) 3 0)\n(deftest known 1 2)\n"
    reply = define("known", "sb-rt", tests + "(push 'known sb-rt::*expected-failures*)")()
    assert reply.startswith("0 passed, 1 failed, 1 expected failure")
    assert "expected: (VALUES 3 0)\n  actual: (VALUES 3 1)" in reply


def test_parachute_suites_keep_their_fixtures_and_skips(agent, define):
    run = define(
        "fixed",
        "parachute",
        """(defvar *x* 1)
        (define-test all :fix (*x*) :skip (never))
        (define-test (all sets) (setf *x* 2) (is-values (floor 7 2) (= 3) (= 0)))
        (define-test never :parent all (true nil))
        (define-test "in words" :parent all (group (part) (finish (error "Inner"))))""",
    )
    reply = run(name="all")
    assert "0 passed, 2 failed (1 error), 1 skipped" in reply
    assert "fixed.lisp:6:9" in reply
    assert "ERROR in words at " in reply
    assert agent.eval("fixed::*x*").value == "1"


def test_rove_hooks_run_and_a_failed_teardown_is_a_failure(define):
    run = define(
        "hooked",
        "rove",
        """(setup (princ "up ")) (teardown (error "Stuck"))
        (defhook :before (princ "before "))
        (deftest one (ok t))
        (deftest two (ok t))""",
    )
    run(action="list")
    reply = run()
    assert reply.startswith("[stdout]\nup before before \n1 passed, 1 failed (1 error)")
    assert "Stuck" in reply
