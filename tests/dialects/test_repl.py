"""What is special to a REPL. tests/conformance has what it shares with the other backends."""

import contextlib
import os
import signal
import subprocess
from pathlib import Path

import pytest

from tests.support.agent import PROGRAM, environment, open_ready_agent
from tests.support.machine import need, wait_for_exit

# SBCL as it comes: no setup, no marks. docs/reference/profiles.md has the same one.
PLAIN = r"""
transport: stdio
launch:
  command: sbcl --noinform --no-userinit
capabilities: [debugger, interrupt]
patterns:
  prompt: '^\* '
  debugger: '^\d+(\]|\[(?P<level>\d+)\]) '
  error: '^debugger invoked on a (?P<type>\S+).*\n'
  noise: '^(#<THREAD|Type HELP|restarts \().*'
  restart: '^ +(?P<number>\d+): (\[(?P<name>\S+) *\])?(?P<description>.*)'
  frame: '^\d+: (?P<call>.*)'
repl:
  abort: abort
  restart: '{number}'
  backtrace: backtrace
"""


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with open_ready_agent(tmp_path_factory, "sbcl", "--profile", "sbcl-repl") as agent:
        yield agent


@pytest.fixture
def repl(running):
    yield running
    running.tidy()
    assert running.eval("bridge-repl::*level*").value == "0"


def test_output_that_looks_like_a_prompt(repl):
    reply = repl.eval('(format t "~%* ") (progn (format t "~%0] ") (finish-output) (sleep 0.3) 5)')
    assert reply.value == "5" and "*" in reply and "0]" in reply


def test_values_history_and_packages(repl):
    assert repl.eval("(floor 7 2)") == "=> 3\n=> 1"
    assert repl.eval("#+nil 1 (1+ *) ; done").value == "4"
    assert repl.eval("(values)") == repl.eval("; nothing") == "; no values"
    assert repl.eval("1", package="nowhere").code == "unknown-package"
    repl.eval("(defpackage :bare (:use)) (in-package :bare)")
    assert "package BARE" in repl.call("ping_lisp")
    repl.eval("(cl:in-package :cl-user)")


def test_a_restart_goes_on_to_the_next_form(repl):
    assert "form 1 of 3" in repl.eval('(print missing) (cerror "Go on." "two") \'three')
    second = repl.debug("restart", restart="use-value", code="(+ 20 22)")
    assert "42" in second and "level=1] SIMPLE-ERROR, in form 2 of 3" in second
    assert repl.debug("restart", restart="continue").value == "THREE"


def test_a_restart_may_ask_or_fail_again(repl):
    repl.eval("(1+ (symbol-value 'missing))")
    assert "level=1] UNBOUND-VARIABLE" in repl.debug("restart", restart="continue")
    assert "[input" in repl.debug("restart", restart="use-value")
    assert repl.job("input", text="1").value == "2"


def test_leaving_an_inner_level(repl):
    repl.eval('(error "outer")')
    assert "level=2" in repl.debug("eval", code='(progn (cerror "Go on." "inner") 8)')
    assert repl.debug("restart", restart="continue").value == "8"
    repl.debug("eval", code='(error "inner")')
    assert "level=1] SIMPLE-ERROR\nouter" in repl.debug("restart", restart=0)


def test_stopped_jobs_share_one_stack(repl):
    first = repl.eval('(unwind-protect (error "first") (defparameter *unwound* t))').job
    second = repl.eval('(progn (cerror "Go on." "second") 2)')
    assert "level=1" in second and second.count("[ABORT]") == 1
    assert repl.debug("backtrace", job=first).code == "busy"
    assert "aborted" in repl.debug("abort", job=first)
    assert repl.debug("restart", restart="continue").value == "2"
    assert repl.eval("*unwound*").value == "T"


def test_calls_queue(repl, gate):
    first, second, third = (repl.eval(code, timeout=0).job for code in (gate, "2", "(exit)"))
    assert repl.call("ping_lisp").startswith("pong")
    assert "cancelled" in repl.job("cancel", job=third)
    gate.open()
    assert repl.job("wait", job=second).value == "2"
    assert repl.job("wait", job=first).value == '"go"'


def test_unread_input_is_never_evaluated(repl):
    repl.eval("(read)")
    assert repl.job("input", text="1 (exit)").value == "1"
    repl.eval("(values (read-line *standard-input* nil :end))")
    assert repl.job("input").value == ":END"


def test_a_flood_can_be_cancelled(repl):
    flood = "(loop (princ (make-string 9999 :initial-element #\\x)))"
    reply = repl.eval(flood, timeout=0.5, on_timeout="cancel")
    assert reply.code == "timeout" and len(reply) <= 10_000


def test_an_exhausted_stack_is_an_error(repl):
    assert "[debugger" in repl.eval("(labels ((deep (n) (1+ (deep n)))) (deep 1))")


def test_death_has_last_words_though_a_child_holds_the_pipe(start_agent):
    agent = start_agent("--profile", "sbcl-repl")
    start = '(process-pid (run-program "sleep" (list "600") :search t :wait nil :output t))'
    child = int(agent.eval(start, timeout=300).value)
    try:
        reply = agent.eval("(progn (print :farewell) (exit :code 3))")
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.kill(child, signal.SIGKILL)
    assert reply.code == "image-died" and "status 3. Its last output:\n:FAREWELL" in reply
    assert "fresh image" in agent.eval("1")


def test_a_busy_lisp_ends_with_a_killed_bridge(start_agent):
    agent = start_agent("--profile", "sbcl-repl")
    getppid = '(alien-funcall (extern-alien "getppid" (function int)))'
    lisp, bridge = agent.pid(), int(agent.eval(getppid).value)
    agent.eval("(loop)", timeout=0.1)
    os.kill(bridge, signal.SIGKILL)
    wait_for_exit(lisp)


def test_sbcl_without_swank_falls_back(start_agent, home):
    profiles = home / "config/swank-bridge/profiles"
    profiles.mkdir(parents=True)
    (profiles / "sbcl.yaml").write_text(
        "extends: sbcl\nlaunch:\n  command: [echo, 'swank-bridge: SWANK was not found']"
    )
    (profiles / "big.yaml").write_text("extends: sbcl")
    agent = start_agent()
    reply = agent.eval("(+ 1 2)")
    assert reply.value == "3" and "fell back to profile sbcl-repl" in reply
    assert agent.eval("4", mode="stdio").value == "4"
    assert agent.image("start", profile="big").code == "start-failed"


def test_a_repl_as_it_comes_in_an_unknown_dialect(start_agent, tmp_path):
    (tmp_path / "plain.yaml").write_text(f"{PLAIN}dialect: newlisp")
    agent = start_agent("--profile", tmp_path / "plain.yaml")
    assert agent.eval("(+ 1 2)") == "[stdout]\n3\n; done: any values are in the output"
    stop = agent.eval('(progn (cerror "Go on." "boom") 5)')
    assert "SIMPLE-ERROR\nboom\nRestarts:\n  0: [CONTINUE] Go on." in stop
    assert "EVAL" in agent.debug("backtrace")
    assert "level=2" in agent.debug("eval", code='(error "again")')
    assert "level=1" in agent.debug("restart", restart=0)
    assert "5\n; done" in agent.debug("restart", restart="continue")
    assert agent.eval("1", package="keyword").code == "unsupported"


def check(home, profile):
    need("sbcl")
    command = [PROGRAM, "profiles", "--check", profile]
    return subprocess.run(command, env=environment(home), capture_output=True, text=True)


def test_the_documented_profile_passes_its_check(home, tmp_path):
    assert PLAIN in (Path(__file__).parents[2] / "docs/reference/profiles.md").read_text(
        encoding="utf-8"
    )
    (tmp_path / "plain.yaml").write_text(PLAIN)
    done = check(home, tmp_path / "plain.yaml")
    assert done.returncode == 0 and "ok      repl.abort" in done.stdout, done


@pytest.mark.parametrize(
    ("change", "key", "text"),
    [
        ("patterns: {value: '=> '}", "FAILED  patterns.value", "value 3"),
        ("patterns: {restart: '^R(.*)'}", "FAILED  patterns.restart", "ABORT"),
        ("launch: {command: echo hello}", "patterns.prompt", "hello"),
    ],
)
def test_a_check_names_the_pattern_and_the_text(home, tmp_path, change, key, text):
    (tmp_path / "wrong.yaml").write_text(f"extends: sbcl-repl\n{change}")
    done = check(home, tmp_path / "wrong.yaml")
    assert done.returncode == 1 and key in (said := done.stdout + done.stderr) and text in said
