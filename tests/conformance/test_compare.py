import pytest

from tests.support.machine import need

THREE = ["sbcl", "ecl", "clisp"]


@pytest.fixture
def compare(agent):
    for program in THREE:
        need(program)
    return lambda code, images=THREE: agent.call(
        "lisp_compare", code=code, images=images, timeout=380
    )


def test_agreement(compare, agent):
    reply = compare("(+ 1 2)")
    assert reply.count("=> 3") == 3 and reply.endswith("agreement: true")
    assert agent.image("list").startswith("sbcl (current)")


def test_values_that_differ(compare):
    reply = compare("most-positive-fixnum", "sbcl, ecl, clisp")
    assert "agreement: false\nThey differ in: values." in reply and not reply.is_error


def test_errors_agree_by_their_standard_type(compare):
    reply = compare("(/ 1 0)")
    assert reply.count("DIVISION-BY-ZERO") >= 3 and reply.endswith("agreement: true")


def test_output_counts(compare):
    assert "They differ in: output." in compare("(princ (lisp-implementation-type)) 1")


def test_nothing_runs_if_one_is_unavailable(compare, agent, tmp_path):
    (tmp_path / "absent.yaml").write_text("extends: sbcl\nlaunch: {command: no-such-lisp}")
    reply = compare("(defvar *ran* t)", ["sbcl", str(tmp_path / "absent.yaml")])
    assert reply.code == "start-failed" and "absent is unavailable" in reply
    assert "nonesuch" in compare("(defvar *ran* t)", ["sbcl", "nonesuch"])
    assert compare("(defvar *ran* t)", ["sbcl", "SBCL"]).code == "bad-argument"
    assert agent.eval("(boundp '*ran*)").value == "NIL" and "absent" not in agent.image("list")
