"""What the runtime does for ECL and CLISP beyond the conformance suite."""

import pytest

from tests.support.agent import open_ready_agent
from tests.support.machine import wait_for_exit


@pytest.fixture(scope="module", params=["ecl", "clisp"])
def shared_agent(request, tmp_path_factory):
    with open_ready_agent(tmp_path_factory, request.param, "--profile", request.param) as agent:
        yield agent


def test_frames_are_the_users_own(agent):
    reply = agent.eval("(defun inner (x) (let ((y (* x 2))) (/ y 0))) (list (inner 3))")
    assert "0: (INNER " in reply and "Y = 6" in reply and "SWANK" not in reply


def test_a_top_level_form_has_locals(agent):
    agent.eval("(let ((q 20)) (break) q)")
    assert agent.debug("eval", code="(1+ q)").value == "21"


def test_a_missing_package_is_a_syntax_error(agent):
    reply = agent.eval("(no-such-package:thing)")
    assert reply.code == "syntax" and "STREAM" not in reply


def test_values_that_are_hard_to_print(agent):
    assert agent.eval("(let ((x (list 1))) (setf (cdr x) x))").value == "#1=(1 . #1#)"
    agent.eval('(defclass shy () ()) (defmethod print-object ((x shy) s) (error "no"))')
    assert "printing it signalled" in agent.eval("(make-instance 'shy)").value


def test_what_it_cannot_find_is_unsupported(agent):
    for kind in ("callers", "callees", "references"):
        assert agent.xref("car", kind).code == "unsupported"
    assert agent.describe("malloc", "foreign").code == "unsupported"


def test_classes(agent):
    agent.eval("(defclass point () ((x :initarg :x))) (defmethod norm ((p point)) 1)")
    assert "Slot X :initarg :X" in agent.describe("point", "class")
    assert "1 method" in agent.describe("norm", "methods")
    assert "X: 4" in agent.inspect(code="(make-instance 'point :x 4)").replace(" =", ":")


def test_a_definition_from_no_file(agent):
    agent.eval("(progn (let ((n 1)) (defun fileless () n)))")
    reply = agent.xref("fileless")
    assert "definitions: 1" in reply and "boot.lisp" not in reply


def test_describing_a_standard_name_stays_offline(agent):
    reply = agent.describe("car")
    assert "CAR" in reply and "http" not in reply


def test_quitting(agent):
    pid = agent.pid()
    agent.eval("(ext:quit)")
    wait_for_exit(pid)
    agent.eval("1")
    assert agent.pid() != pid


def test_a_surrogate_has_a_stand_in(agent):
    assert "\ufffd" in agent.eval("(princ (string (code-char #xD800)))").value
