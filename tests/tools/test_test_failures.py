"""Errors in tests: their frames, their groups, the debugger, reruns and coverage."""

import os

import pytest

from tests.support.agent import open_ready_agent

LIBRARIES = os.environ.get("SWANK_BRIDGE_TEST_LIBRARIES")
TEST_FORMS = {
    "fiveam": "(test {} (is (= {} {})))",
    "fiasco": "(deftest {} () (is (= {} {})))",
    "rt": "(deftest {} (= {} {}) t)",
    "parachute": "(define-test {} (is = {} {}))",
    "rove": "(deftest {} (ok (= {} {})))",
}
SOURCE = """\
(defpackage :{0} (:use :cl) (:export #:total))
(in-package :{0})
(defun rate (n)
  (+ n (gethash :rate (make-hash-table))))
(defun total (n)
  (if (> n 100)
      (error "Too much: ~a" n)
      (1+ (rate (if (minusp n) 0 n)))))
#+nonesuch (defun absent ()) (declaim (inline one)) (defun one () (list 1)) (defun two () (one))
(defun unused (x)
  (print x)
  (print x))
(defparameter *loaded* (list (two) (two)))
"""
CHECKS = [(f"t{n}", n + 1, f"(total {n})") for n in range(21)]
CHECKS += [("big", 1, "(total 101)"), ("huge", 1, "(total 102)"), ("wrong", 1, '(length "ab")')]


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
    def write(name, framework="fiveam", checks=CHECKS):
        if framework in ("parachute", "rove") and not LIBRARIES:
            pytest.skip(f"needs {framework} in the folder SWANK_BRIDGE_TEST_LIBRARIES")
        (folder / f"{name}.asd").write_text(
            f'(defsystem "{name}" :components ((:file "{name}")))\n'
            f'(defsystem "{name}/tests" :depends-on ("{name}" "{framework}")\n'
            f'  :components ((:file "{name}-tests")))'
        )
        (folder / f"{name}.lisp").write_text(SOURCE.format(name))
        tests = "\n".join(TEST_FORMS[framework].format(*check) for check in checks)
        (folder / f"{name}-tests.lisp").write_text(
            f"(defpackage :{name}-tests (:use :cl :{name} :{framework}))\n"
            f"(in-package :{name}-tests)\n{tests}"
        )
        return lambda **more: agent.call("lisp_test", system=name, timeout=300, **more)

    return write


def mend(folder, name):
    file = folder / f"{name}.lisp"
    file.write_text(file.read_text().replace("(gethash :rate (make-hash-table))", "(length nil)"))


@pytest.mark.parametrize("framework", TEST_FORMS)
def test_errors_are_grouped_then_debugged_then_run_again(agent, define, folder, framework):
    name = f"in-{framework}"
    run = define(name, framework)
    reply = run()
    assert "0 passed, 24 failed (23 errors)" in reply and reply.count("TYPE-ERROR") == 1
    assert f"ERROR in 21 tests, such as t0 at {folder}/{name}-tests.lisp:3:1\n" in reply
    assert f"RATE 0) at {folder}/{name}.lisp:4:3\n  in (TOTAL 0) at " in reply
    assert "  the others: huge\n  or: SIMPLE-ERROR: Too much: 102\n" in reply

    reply = run(name="t3", on_error="debug")
    assert "TYPE-ERROR, in test t3" in reply and f"0: ({name.upper()}::RATE 3)" in reply
    mend(folder, name)
    reply = agent.debug("retry_frame")
    assert reply.startswith("1 passed, 0 failed") and "run again to be sure: t3" in reply
    assert "[drift]" not in reply

    assert agent.call("lisp_test", action="rerun").startswith("20 passed, 3 failed (2 errors)")
    assert "FAILED-CHECK, in test wrong" in run(action="rerun", name="wrong", on_error="debug")
    assert agent.debug("restart", restart="continue").startswith("0 passed, 1 failed")
    assert "in test big" in run(action="rerun", on_error="debug")
    assert agent.debug("restart", restart="finish-run").startswith("0 passed, 3 failed")


def test_a_fix_in_the_debugger_alone_is_drift(agent, define):
    run = define("patched")
    run(name="t1", on_error="debug")
    agent.eval("(defun patched::rate (n) n)")
    assert "[drift] Not as in the files: rate." in agent.debug("retry_frame")
    agent.image("undo")


def test_more_errors_than_are_detailed_are_still_one_group(define):
    reply = define("many", "rt", [(f"t{n}", 1, "(total 1)") for n in range(150)])()
    assert "ERROR in 150 tests" in reply and "not shown" not in reply


def test_coverage_names_what_did_not_run_and_instruments_nothing_here(agent, define, folder):
    run = define("covered", checks=CHECKS[:3])
    mend(folder, "covered")
    with (folder / "covered-tests.lisp").open("a") as file:
        file.write("(sb-ext:gc :full t)")  # It would take the marks of what ran on loading.
    reply = run(coverage=True)
    assert "3 passed, 0 failed" in reply and "covered-tests.lisp" not in reply
    assert reply.splitlines()[-4:-1] == [
        '  covered.lisp:7 (error "Too much: ~a" n)',
        "  covered.lisp:8 (minusp n) ; never true",
        "  covered.lisp:10 (defun unused (x) (print x) (print x)) ; never called",
    ]
    assert "3 passed" in run()
    assert agent.eval("(require :sb-cover) (sb-cover:save-coverage)").value == "NIL"
    assert run(action="rerun").code == "not-found"


@pytest.mark.parametrize(
    "given",
    [
        {"action": "list", "coverage": True},
        {"clean": True, "on_error": "debug"},
        {"coverage": True, "on_error": "debug"},
    ],
)
def test_arguments_that_do_not_go_together(agent, given):
    assert agent.call("lisp_test", **given).code == "bad-argument"
