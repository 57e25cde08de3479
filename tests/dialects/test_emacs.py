"""A private Emacs: what the conformance suite does not ask, and the package's style."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from tests.support.agent import open_agent, open_ready_agent
from tests.support.machine import eventually, missing, need, only_listing, wait_for_exit

SOURCES = sorted((Path(__file__).parents[2] / "elisp").glob("lisply-swank*.el"))


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with open_ready_agent(tmp_path_factory, "emacs", "--profile", "emacs") as agent:
        yield agent


@pytest.fixture
def lisp(running):
    yield running
    running.tidy()
    assert running.eval("(+ 1 2)").value == "3"


@pytest.mark.parametrize(
    ("code", "value"),
    [
        ("(funcall (let ((n 4)) (lambda () n)))", "4"),
        ("1 2 (list * ** (* 2 3))", "(2 1 6)"),
        ("(let ((ring (list 1))) (setcdr ring ring))", "#1=(1 . #1#)"),
        ("(condition-case nil (/ 1 0) (arith-error :handled))", ":handled"),
        ("(with-timeout (0.01 :late) (sleep-for 100))", ":late"),
        ("(length (string #xD800 #x3FFF80)) ; no newline", "2"),
    ],
)
def test_values(lisp, code, value):
    assert lisp.eval(code).value == value


def test_messages_and_warnings_are_output(lisp):
    reply = lisp.eval('(message "a %d" 1) (display-warning :mine "b") nil')
    assert reply == "[stderr]\na 1\n[warnings]\n:mine: b\n=> nil"


@pytest.mark.parametrize("code", ["(make-string 17000000 ?a)", "(make-list 100000 1)"])
def test_a_huge_value_has_a_handle(lisp, code):
    assert "not printed in full" in lisp.eval(code)


def test_nothing_runs_if_some_cannot_be_read(lisp):
    reply = lisp.eval("(defvar ran t)\n#<buffer x>")
    assert reply.code == "syntax" and "line 2" in reply
    assert lisp.eval("(boundp 'ran)").value == "nil"


def test_stopped_jobs_go_on_in_any_order_with_changed_locals(lisp):
    jobs = [lisp.eval(f"(let ((n {n})) (debug) n)").job for n in (1, 2, 3)]
    lisp.debug("eval", job=jobs[0], code="(setq n 10)")
    values = [lisp.debug("restart", job=job, restart="continue").value for job in jobs]
    assert values == ["10", "2", "3"]


def test_each_frame_has_its_own_locals_and_retry_sees_a_fix(lisp):
    reply = lisp.eval("""(defun inner (x) (let ((y (* 2 x))) (/ y 0)))
                         (defun outer (z) (list (inner (1+ z))))
                         (outer 3)""")
    assert "arith-error, in form 3 of 3" in reply and "0: (inner 4)" in reply and "y = 8" in reply
    assert lisp.debug("eval", code="z", frame=1).value == "3"
    assert "y = 8" in lisp.inspect(frame=0)
    assert "level=2" in lisp.debug("eval", code="z")
    assert "level=1" in lisp.debug("restart", restart="0")
    lisp.eval("(defun inner (x) x)")
    assert lisp.debug("restart", restart="retry").value == "(4)"


def test_compiled_frames_show_their_arguments(lisp):
    lisp.eval('(defun packed (a &rest more) (error "no")) (byte-compile \'packed) (packed 1 2 3)')
    assert lisp.debug("eval", code="(cons a more)").value == "(1 2 3)"


def test_propagate_reaches_a_handler(lisp):
    lisp.eval("(condition-case-unless-debug nil (/ 1 0) (error :handled))")
    assert lisp.debug("restart", restart="propagate").value == ":handled"


def test_endless_recursion(lisp):
    for _ in range(3):
        assert "more frames of the same" in lisp.eval("(defun deep (n) (1+ (deep n))) (deep 1)")
        assert lisp.debug("eval", code="n").value == "1"


@pytest.mark.parametrize(
    "work", ["", "(sleep-for 0.01)", "(make-list 99999 1)", "(prin1 '((a) b))"]
)
def test_an_interrupted_loop_goes_on(lisp, tmp_path, work):
    begun = tmp_path / "begun"
    spin = f'(let ((go t)) (make-directory-internal "{begun}") (while go {work}) :out)'
    lisp.eval(spin, timeout=0)
    eventually(begun.exists)
    assert "INTERRUPT" in lisp.job("interrupt")
    lisp.debug("eval", code="(setq go nil)")
    assert lisp.debug("restart", restart="continue").value == ":out"


def test_cancel_runs_cleanups_and_passes_handlers(lisp, tmp_path):
    begun = tmp_path / "begun"
    body = f'(progn (make-directory-internal "{begun}") (while t))'
    spin = f"(while t (condition-case nil {body} (t nil)))"
    job = lisp.eval(f'(unwind-protect {spin} (princ "tidied"))', timeout=0).job
    eventually(begun.exists)
    reply = lisp.job("cancel") + lisp.job("wait", job=job)
    assert "tidied" in reply and "cancelled" in reply


def test_timers_outlive_their_job_and_can_be_cancelled(lisp):
    lisp.eval("(defvar ticks 0) (defvar ticker (run-at-time 0.1 0.01 (lambda () (cl-incf ticks))))")
    lisp.eval("(while (zerop ticks) (sleep-for 0.01)) (cancel-timer ticker) (setq ticks 0)")
    assert lisp.eval("(sleep-for 0.3) ticks").value == "0"


def test_types(lisp):
    lisp.eval("""(cl-defstruct spot x y) (cl-defmethod shift ((s spot)) s)
                 (require 'eieio) (defclass crate () ((size :initarg :size) (lid)))""")
    handle = lisp.inspect(code="(make-spot :x '(7 . 8))").handle
    assert "tail = 8" in lisp.inspect(handle=handle, part="x")
    assert "lid = <unbound>" in lisp.inspect(code="(crate :size 2)")
    looped = "(let ((one (make-spot))) (setf (spot-x one) (vector 1 one)) one)"
    assert "    1: <cycle: 2 levels up>" in lisp.inspect(code=looped, view="tree")
    assert lisp.inspect(handle=handle, part="x", view="why").code == "unsupported"
    assert "Slot y" in lisp.describe("spot", "class")
    assert "(cl-defmethod shift (spot))" in lisp.describe("spot", "methods")


def test_emacs_own_names(lisp):
    assert "(mapcar FUNCTION SEQUENCE)" in lisp.describe("mapcar")
    assert "Did you mean mapcar" in lisp.describe("mapcarr")
    assert "with-current-buffer" in lisp.describe("w-c-b", "complete")
    assert "string-trim\n" in lisp.xref("string-trim-left", "callers") + "\n"
    assert lisp.xref("car", "callers").code == "unsupported"


def test_a_busy_emacs_ends_with_its_bridge(home):
    need("emacs")
    with open_agent(home, "--profile", "emacs") as agent:
        pid = agent.pid(timeout=300)
        bridge = int(agent.eval("(alist-get 'ppid (process-attributes (emacs-pid)))").value)
        agent.eval("(while t)", timeout=0.2)
        os.kill(bridge, signal.SIGKILL)
        wait_for_exit(pid)


def batch(*arguments):
    command = [need("emacs"), "--batch", "-f", "package-initialize", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


def test_it_compiles_cleanly(tmp_path):
    copies = [shutil.copy(source, tmp_path) for source in SOURCES]
    assert "Warning" not in batch("-L", tmp_path, "-f", "batch-byte-compile", *copies)


def test_checkdoc_finds_nothing():
    checks = " ".join(f'(checkdoc-file "{source}")' for source in SOURCES)
    assert "lisply-swank" not in batch("--eval", f"(progn {checks})")


def test_package_lint_finds_nothing():
    if batch("--eval", '(princ (locate-library "package-lint"))').startswith("nil"):
        missing("package-lint")
    lint = f"""(let ((package-lint-main-file "{SOURCES[0].with_name("lisply-swank.el")}"))
                 (dolist (finding (package-lint-buffer))
                   (princ (format "finding: %s %S\\n" (buffer-name) finding))))"""
    said = batch("-l", "package-lint", *(word for s in SOURCES for word in (s, "--eval", lint)))
    findings = [line for line in said.splitlines() if line.startswith("finding:")]
    # Debian's package-lint is older than Emacs 28, and takes that for unreleased.
    assert [each for each in findings if "in all released Emacs versions" not in each] == []


def test_the_same_flags_go_back_to_a_kept_emacs(home, project):
    need("emacs")
    pids = set()
    try:
        for count in "12":
            with open_agent(home, "--profile", "emacs", "--keep", cwd=project) as agent:
                pids.add(agent.pid())
                assert agent.eval("(defvar visits 0) (setq visits (1+ visits))").value == count
    finally:
        for pid in pids:
            os.kill(pid, signal.SIGKILL)


def test_another_agent_is_not_overlooked_while_emacs_is_silent(start_agent, home):
    need("emacs")
    agent = start_agent("--profile", "emacs")
    pid = agent.pid()
    other = start_agent("--profile", "emacs", "--connect", only_listing(home)["port"])
    assert other.pid() == agent.pid()
    os.kill(pid, signal.SIGSTOP)
    try:
        assert agent.image("restart").code == "busy"
    finally:
        os.kill(pid, signal.SIGCONT)
    other.image("stop")
    eventually(lambda: "agents" not in agent.call("ping_lisp"))
    os.kill(pid, signal.SIGSTOP)
    assert agent.image("restart").startswith("Restarted")


def test_no_reply_names_a_package(lisp):
    lisp.eval("(defvar placeless 1)")
    assert lisp.image("changes").find_one(r"^  \d+: defvar placeless  \[(.*)\]$") == "in no file"
    assert "package" not in lisp.call("ping_lisp")
