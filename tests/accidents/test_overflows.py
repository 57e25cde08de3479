"""Code that is too deep for a stack, and data that is too much for a heap."""

import json

import pytest

from tests.support.agent import open_ready_agent

QUOTES = "'" * 20_000 + "x"
RECURSE = r"(set-macro-character #\! (lambda (s c) (unread-char c s) (list (read s t nil t))))"


def test_a_reader_that_overflows_stops(agent):
    pid = agent.pid()
    agent.eval(f"(setf *readtable* (copy-readtable nil)) {RECURSE}")
    for code in ("!", QUOTES, f"1 2 {QUOTES}"):
        assert "level=1] SB-KERNEL::CONTROL-STACK-EXHAUSTED" in agent.eval(code)
    assert "in form 3\n" in agent.debug("show")
    assert agent.debug("eval", code=QUOTES).code == "unsupported"
    assert "UNBOUND-VARIABLE" in agent.debug("eval", code="!")
    assert "level=1] SIMPLE-ERROR" in agent.eval('(error "first") !')
    assert agent.eval("(list !").code == "syntax"
    assert "[debugger" in agent.call("lisp_compile", code=QUOTES)
    agent.eval("(setf *readtable* (copy-readtable nil))")
    assert agent.pid() == pid


def test_too_many_special_bindings(agent):
    reply = agent.eval(f"(defvar *v*) (defun bind () (let* ({'(*v* 1)' * 12}) (bind))) (bind)")
    assert reply.code == "lisp-error" and "special bindings" in reply


@pytest.mark.parametrize("profile", ["ecl", "clisp"])
def test_a_reader_that_overflows_in_other_lisps(tmp_path_factory, profile):
    with open_ready_agent(tmp_path_factory, profile, "--profile", profile) as agent:
        agent.eval(RECURSE)
        assert "The reader exhausted the stack" in agent.eval("!")
        assert "level=2" in agent.debug("eval", code="!")
        assert "fresh image" not in agent.eval(f"(progn {QUOTES} 1)")
        assert agent.eval("(+ 1 2)").value == "3"


def test_emacs_refuses_what_would_crash_its_reader(tmp_path_factory):
    with open_ready_agent(tmp_path_factory, "emacs", "--profile", "emacs") as agent:
        assert agent.call("lisp_macroexpand", code=QUOTES).code == "limit"
        assert agent.eval(f'(length "{QUOTES}")').value == "20001"


def test_data_that_cannot_fit_is_refused(agent):
    many = "[" + ",".join(['{"a":1}'] * 1_500_000) + "]"
    reply = agent.call("lisp_data", action="set", name="*many*", json=many, timeout=300)
    assert reply.code == "limit" and "--dynamic-space-size" in reply
    assert agent.eval("(boundp '*many*)").value == "NIL"


def test_braces_in_a_string_are_not_counted_as_objects(agent):
    agent.call("lisp_data", action="set", name="*text*", json=json.dumps('"' + "{" * 1_500_000))
    assert agent.eval("(length *text*)").value == "1500001"


def test_large_data_is_a_job_both_ways(agent):
    rows = json.dumps([{"a": number} for number in range(20_000)], separators=(",", ":"))
    setting = agent.call("lisp_data", action="set", name="*rows*", json=rows, timeout=0)
    assert agent.job("wait", job=setting.job, timeout=300).startswith("*ROWS* = ")
    getting = agent.call("lisp_data", action="get", code="*rows*", timeout=0)
    assert agent.job("wait", job=getting.job, timeout=300).startswith(rows[:500])


def test_a_crowded_heap_refuses_both_ways(agent):
    agent.eval("(defparameter *ballast* (make-array 640000000 :element-type '(unsigned-byte 8))) 1")
    numbers = "(make-array 1000000 :element-type 'bit)"
    assert agent.call("lisp_data", action="get", code=numbers).code == "limit"
    assert (
        agent.call("lisp_data", action="set", name="*n*", json=str([1] * 500_000)).code == "limit"
    )
    agent.eval("(setf *ballast* nil)")
