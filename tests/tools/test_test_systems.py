"""From a system to its tests, and what is said when there are none to be seen."""

import os

import pytest

from tests.support.agent import open_ready_agent
from tests.support.machine import missing


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("project").resolve()


@pytest.fixture(scope="module")
def shared_agent(tmp_path_factory, folder):
    with open_ready_agent(tmp_path_factory, "sbcl", "--project", folder) as agent:
        if agent.call("lisp_system", action="load", system="fiveam", timeout=300).is_error:
            missing("cl-fiveam")
        yield agent


def write_system(folder, name, tests, options=""):
    (folder / f"{name}.asd").write_text(
        f'(defsystem "{name}" :components ((:file "{name}")))\n'
        f'(defsystem "{name}/tests" :depends-on ("{name}" "fiveam")\n'
        f'  :components ((:file "{name}-tests")) {options})'
    )
    (folder / f"{name}.lisp").write_text(
        f"(defpackage :{name} (:use :cl) (:export :add))\n(in-package :{name})\n"
        "(defun add (a b) (- a b))\n"
    )
    (folder / f"{name}-tests.lisp").write_text(
        f"(defpackage :{name}/tests (:use :cl :{name} :fiveam))\n(in-package :{name}/tests)\n"
        + tests
    )


def replace(file, old, new):
    file.write_text(file.read_text().replace(old, new))


def test_from_red_to_green_in_the_projects_only_system(start_agent, project):
    agent = start_agent("--project", project)
    assert "has no ASDF system" in agent.call("lisp_test", timeout=300)
    write_system(project, "sums", "(test adds (is (= 3 (add 1 2))))")
    reply = agent.call("lisp_test", timeout=300)
    assert "0 passed, 1 failed (sums/tests, FiveAM)\nFAILED adds at " in reply
    replace(project / "sums.lisp", "(- a b)", "(+ a b)")
    assert agent.call("lisp_test").startswith("1 passed, 0 failed (sums/tests, FiveAM)\n")
    write_system(project, "second", "")
    assert "Give one as system: second, sums." in agent.call("lisp_test")


def test_generated_tests_are_run_and_deleted_ones_are_not(agent, folder):
    tests = "(macrolet ((make () '(test made (pass)))) (make))\n(test old (fail))"
    write_system(folder, "renamed", tests)
    assert agent.call("lisp_test", system="renamed").startswith("1 passed, 1 failed")
    replace(folder / "renamed-tests.lisp", "old (fail)", "new (pass)")
    reply = agent.call("lisp_test", system="renamed")
    assert reply.startswith("2 passed, 0 failed")
    assert "Removed test old" in reply


def test_a_namesake_in_another_system_is_not_run(agent, folder):
    write_system(folder, "one", "(test length (fail))")
    write_system(folder, "other", "#|\n(test length)\n|#\n  (test length (fail))")
    agent.call("lisp_test", system="one")
    reply = agent.call("lisp_test", system="other")
    assert reply.startswith("0 passed, 1 failed")
    assert "other-tests.lisp:6:3" in reply


def test_the_suite_that_test_op_names_is_the_one_to_run(agent, folder):
    tests = "(def-suite :main) (test specimen (fail))\n(test (sound :suite :main) (pass))"
    write_system(folder, "named", tests, ":perform (test-op (o c) (symbol-call :5am :run! :main))")
    reply = agent.call("lisp_test", system="named")
    assert reply.startswith("1 passed, 0 failed")
    assert reply.endswith("outside the suite that test-op runs: specimen")
    assert agent.call("lisp_test", system="named", name="spec*").startswith("0 passed, 1 failed")
    reply = agent.call("lisp_test", system="named", name="suond")
    assert (reply.code, "Did you mean sound?" in reply) == ("not-found", True)


def test_package_inferred_systems(agent, folder):
    (folder / "inferred/tests").mkdir(parents=True)
    (folder / "inferred/inferred.asd").write_text(
        '(defsystem "inferred" :class :package-inferred-system\n'
        '  :in-order-to ((test-op (test-op "inferred/all"))))\n'
        '(defsystem "inferred/all" :depends-on ("inferred/tests/a"))'
    )
    (folder / "inferred/tests/a.lisp").write_text(
        "(defpackage :inferred/tests/a (:use :cl :fiveam))\n"
        "(in-package :inferred/tests/a)\n(test deep (pass))"
    )
    assert agent.call("lisp_test", system="inferred").startswith("1 passed, 0 failed")


def test_no_tests_is_not_success(agent, folder):
    write_system(folder, "bare", "")
    for action in ("run", "list"):
        reply = agent.call("lisp_test", system="bare", action=action)
        assert reply.startswith("[error not-found] No tests found")


def test_test_op_tells_only_of_errors(agent, folder):
    write_system(folder, "quiet", "", ':perform (test-op (o c) (princ "Fine"))')
    assert agent.call("lisp_test", system="quiet").startswith("[stdout]\nFine\nOutcome unknown")
    assert agent.call("lisp_test", system="quiet", name="x").code == "unsupported"
    write_system(folder, "loud", "", ':perform (test-op (o c) (error "Two failed"))')
    reply = agent.call("lisp_test", system="loud")
    assert reply.startswith("0 passed, 1 failed (1 error)")
    assert "SIMPLE-ERROR: Two failed" in reply


@pytest.mark.parametrize(("value", "hint"), [("NIL", "a failure"), ("T", "success")])
def test_what_test_op_returned_is_a_hint_and_no_verdict(agent, folder, value, hint):
    name = f"own-runner-{value.lower()}"
    write_system(folder, name, "", f":perform (test-op (o c) {value})")
    count = "(length (sb-mop:generic-function-methods #'asdf/action:perform-with-restarts))"
    before = agent.eval(count)
    lead, returned = agent.call("lisp_test", system=name).splitlines()
    assert lead.startswith("Outcome unknown")
    assert returned.startswith(f"The test-op of {name}/tests returned {value},")
    assert hint in returned and agent.eval(count) == before


def test_an_error_in_loading_is_a_live_debugger(agent, folder):
    write_system(folder, "unloadable", '(cerror "Go on" "Not yet")\n(test fine (pass))')
    assert "[debugger job=" in agent.call("lisp_test", system="unloadable")
    assert "1 passed, 0 failed" in agent.debug("restart", restart=0)


def test_a_long_run_is_a_job_that_names_its_test(agent, folder, gate):
    write_system(folder, "slow", f"(test waits (is-true {gate}))")
    agent.call("lisp_test", system="slow", action="list")
    reply = agent.call("lisp_test", system="slow", timeout=0.2)
    while "Testing waits" not in reply:
        assert reply.startswith("[running job=")
        reply = agent.job("wait", timeout=0.2)
    gate.open()
    assert agent.job("wait").startswith("1 passed, 0 failed")


def test_many_failures_are_all_counted(agent, folder):
    write_system(folder, "many", "(test often (dotimes (n 500) (is (= -1 n))))")
    assert agent.call("lisp_test", system="many").endswith("490 failures not shown")


def test_alexandria(agent):
    reply = agent.call("lisp_test", system="alexandria", timeout=300)
    assert int(reply.find_one(r"(\d+) passed, \d+ failed \(alexandria-tests, sb-rt\)")) > 200


def test_no_other_test_system_is_passed_over_in_silence(agent, folder):
    write_system(folder, "split", "(test fine (pass))")
    replace(folder / "split.asd", '"fiveam")', '"fiveam" "split/unit")')
    with (folder / "split.asd").open("a") as file:
        for part in ("unit", "rare-tests"):
            file.write(
                f'(defsystem "split/{part}" :depends-on ("fiveam") :components ((:file "{part}")))'
            )
            (folder / f"{part}.lisp").write_text(
                f"(defpackage :{part} (:use :cl :5am))\n(in-package :{part})\n(test bad (fail))"
            )
    reply = agent.call("lisp_test", system="split")
    assert reply.startswith("1 passed, 1 failed")
    assert reply.endswith("not run unless given as system: split/rare-tests")


def test_a_file_put_back_with_an_old_date_is_loaded(agent, folder):
    write_system(folder, "dated", "(test subtracts (is (= 1 (add 2 1))))")
    assert agent.call("lisp_test", system="dated").startswith("1 passed")
    replace(folder / "dated.lisp", "(- a b)", "(+ a b)")
    os.utime(folder / "dated.lisp", (1e9, 1e9))
    assert agent.call("lisp_test", system="dated").startswith("0 passed, 1 failed")


def test_a_project_whose_path_looks_wild(start_agent, project):
    odd = project / "a [b] c*d"
    (odd / "sub").mkdir(parents=True)
    write_system(odd / "sub", "odd", "(test adds (is (= 3 (add 1 2))))")
    agent = start_agent("--project", odd)
    assert "0 passed, 1 failed" in agent.call("lisp_test", timeout=300)
    code = "(defun add (a b) (let (unused) (+ a b)))"
    reply = agent.call("lisp_edit", file="sub/odd.lisp", action="replace", name="add", code=code)
    assert "Compiled and loaded" in reply
    assert "1 passed, 0 failed" in agent.call("lisp_test")
    assert "; 0 failed" in agent.image("restart", replay=True)
