"""What must hold however the two came to be in one image."""

import pytest

from tests.support.agent import open_agent
from tests.support.machine import eventually

REPL = "(buffer-name (test-repl))"


# The person is never disturbed


def test_their_repl_stays_theirs(pair):
    person, agent = pair.person, pair.agent
    person.repl("(list :persons)")
    reply = agent.eval(
        """(defpackage :agents (:use :cl)) (in-package :agents) (setf *print-base* 16)
           (print :from-the-agent) (print :from-the-agent *error-output*)
           (warn "FROM-THE-AGENT") 255"""
    )
    assert reply.value == "FF"
    shown = person.repl('(list * 255 (package-name *package*) (princ "typed"))')
    assert '((:PERSONS) 255 "COMMON-LISP-USER" "typed")' in shown
    assert "FROM-THE-AGENT" not in person(f"(test-text {REPL})")
    assert agent.eval("(list * (setf *print-base* 10) (in-package :cl-user))").startswith(
        "=> (255 "
    )


def test_their_inspector_and_presentations_stay_theirs(pair):
    person, agent = pair.person, pair.agent
    host = "swank" if pair.ide == "slime" else "slynk"
    person(f"""(ide slime-eval '({host}:init-inspector "(list :persons-part)") "CL-USER")""")
    count = '(test-lisp "swank::*presentation-counter*")'  # SLY has no presentations.
    before = pair.ide == "slime" and person(count)
    agent.inspect(handle=agent.inspect(code="(list (list :agents-part))").handle, part=0)
    agent.eval("(make-hash-table)")
    assert person(f"(ide slime-eval '({host}:inspector-nth-part 1))") == ":persons-part"
    assert before == (pair.ide == "slime" and person(count))


def test_their_background_errors_open_in_their_debugger(pair):
    pair.person.repl('(sb-thread:make-thread (lambda () (error "in the background")))')
    assert "in the background" in pair.person.sldb()
    assert pair.agent.eval("1") == "=> 1"
    pair.person("(with-current-buffer (test-debugger) (ide sldb-abort))")


def test_a_thread_that_they_leave_in_their_debugger_becomes_a_job(pair):
    person, agent = pair.person, pair.agent
    agent.eval(
        """(defun handler (n) (error "stranded ~a" n))
           (defun server () ; like Hunchentoot, it calls the debugger itself
             (handler-bind ((error (lambda (e) (list (invoke-debugger e))))) (list (handler 4))))"""
    )
    person.repl("(defparameter *left* (sb-thread:make-thread 'server))")
    assert "stranded 4" in person.sldb()
    person("(test-walk-away)")
    eventually(lambda: "stopped at level 1" in agent.job("list"))
    shown = agent.debug("show")
    assert "0: (HANDLER 4)" in shown and "sldb level" not in shown
    agent.eval("(defun handler (n) (* n 2))")
    agent.debug("retry_frame")
    assert agent.eval("(sb-thread:join-thread *left*)").value == "(8)"
    person("(test-share)")


def test_the_agents_errors_open_no_buffer(pair):
    assert "[debugger" in pair.agent.eval("(/ 1 0)")
    assert pair.person('(test-lisp "1") (ide sldb-buffers)') == "nil"


def test_the_agents_macros_indent_and_its_features_show(pair):
    pair.agent.eval(
        "(defmacro with-agent ((a) b &body body) (list* a b body)) (push :agents *features*)"
    )
    pair.person("(test-await (memq :agents (ide slime-lisp-features)))")
    pair.person(
        """(test-await (or (get 'with-agent 'common-lisp-indent-function)
                           (gethash 'with-agent (or (bound-and-true-p common-lisp-system-indentation)
                                                    sly-common-lisp-system-indentation))))"""
    )


def test_two_agents_and_a_person_at_once(pair, gate):
    with open_agent(pair.home, cwd=pair.project) as other:
        waiting = other.begin("lisp_eval", code=f'(princ "other") {gate} :other')
        pair.agent.eval("(break) :first")
        assert "3" in pair.person.repl("(+ 1 2)")
        assert "2 agents" in other.call("ping_lisp")
        gate.open()
        assert waiting.result().startswith("[stdout]\nother\n=> :OTHER")
        assert pair.agent.debug("restart", restart="continue") == "=> :FIRST"
    assert "3" in pair.person.repl("(+ 1 2)")


def test_the_person_can_leave_and_return(pair):
    pair.person.disconnect()
    eventually(lambda: "a person" not in pair.agent.call("ping_lisp"))
    printer = "(sb-thread:join-thread (sb-thread:make-thread (lambda () (print 1))))"
    assert pair.agent.eval(printer).value == "1"
    pair.person("(test-share)")
    assert ":HERE" in pair.person.repl("*from-agent*")
    assert "a person is attached" in pair.agent.call("ping_lisp")


# The person sees, and stays in charge


def test_activity_is_live(pair, gate):
    call = pair.agent.begin("lisp_eval", code=f'(princ (reverse "evil")) {gate} (* 111 3)')
    pair.person.sees("live")
    gate.open()
    call.result()
    pair.person.sees("=> 333")


def test_pause_and_resume(pair):
    pair.person("(lisply-bridge-pause) (test-settle)")
    eventually(lambda: "paused" in pair.agent.call("ping_lisp"))
    assert "paused you" in pair.agent.eval("(defparameter *ran* t)", timeout=0)
    assert "CAR" in pair.agent.describe("car")
    assert "NIL" in pair.person.repl("(boundp '*ran*)")
    pair.person("(lisply-bridge-resume)")
    assert pair.agent.job("wait").value == "*RAN*"


def test_approval(pair):
    person, agent = pair.person, pair.agent
    person("(lisply-bridge-toggle-approval) (test-settle)")
    eventually(lambda: "approval" in agent.call("ping_lisp"))
    try:
        assert "person's approval" in agent.eval("(break) :approved", timeout=0)
        person.sees(":approved")
        person("(lisply-bridge-approve)")
        assert "[debugger" in agent.job("wait")
        assert "approval" in agent.debug("eval", code=":not-this", timeout=0)
        person.sees(":not-this")
        person('(lisply-bridge-decline "too risky")')
        declined = agent.job("wait")
        assert declined.code == "declined" and "too risky" in declined
        agent.eval(":withdrawn", timeout=0)
        assert "cancelled" in agent.job("cancel")
    finally:
        person("(lisply-bridge-toggle-approval) (test-settle)")


def test_input_needs_approval(pair):
    person, agent = pair.person, pair.agent
    agent.eval("(defvar *unwound* nil) (unwind-protect (eval (read)) (setf *unwound* t))")
    first, second = agent.job("wait").job, agent.eval("(eval (read))").job
    person("(lisply-bridge-toggle-approval) (test-settle)")
    eventually(lambda: "approval" in agent.call("ping_lisp"))
    try:
        assert "person's approval" in agent.job("input", job=second, text=":refused", timeout=0)
        person.sees(":refused")
        person('(lisply-bridge-decline "no")')
        assert agent.job("wait", job=second).code == "declined"
        agent.job("input", job=second, text="(* 6 7 100)", timeout=0)
        person.sees("(* 6 7 100)")
        person("(lisply-bridge-approve)")
        assert agent.job("wait", job=second).value == "4200"
        agent.job("input", job=first, text="1", timeout=0)
        assert "cancelled" in agent.job("cancel", job=first)
        assert "T" in person.repl("*unwound*").split()
    finally:
        person("(lisply-bridge-toggle-approval) (test-settle)")


@pytest.mark.parametrize("command", ["interrupt", "debug"])
def test_the_person_breaks_in(pair, command):
    call = pair.agent.begin("lisp_eval", code=f'(princ (reverse "{command}")) (loop)')
    pair.person.sees(command[::-1])
    pair.person(
        f'(set-buffer "*lisply-bridge activity*") (goto-char (point-max)) (lisply-bridge-{command})'
    )
    if command == "debug":
        assert "Interrupted" in pair.person.sldb()
        pair.person("(with-current-buffer (test-debugger) (ide sldb-quit))")
    assert ("aborted" if command == "debug" else "[debugger") in call.result()
    assert "The person interrupted" in call.result()


def test_the_editor(pair):
    person, agent = pair.person, pair.agent

    def editor(action, **arguments):
        return agent.call("lisp_editor", action=action, **arguments)

    (pair.project / "a.lisp").write_text("(in-package :cl-user)\n\n(defun at-point ())\n")
    person(
        f'(find-file "{pair.project}/a.lisp") (goto-char (point-max)) (insert ";") (goto-char 27)'
    )
    context = editor("context")
    assert "a.lisp:3:" in context and "(defun at-point ())" in context
    person.repl("(* 6 7)")
    assert "(* 6 7)\n42" in editor("history")
    assert not editor("show", file="a.lisp", line=1).is_error
    assert editor("show", file="../../etc/passwd").code == "bad-argument"
    editor("message", text="100% %s done")
    person.sees("100% %s done", "(messages-buffer)")
    assert "person's answer" in editor("ask", text="Tabs or spaces?", timeout=0)
    person.sees("Tabs or spaces?")
    person('(lisply-bridge-answer "spaces, λ")')
    assert "spaces, λ" in agent.job("wait")


# Debuggers pass both ways

STOPS = '(defun halt (n) (cerror "Go on" "halt ~a" n) (princ "went on") n) (list (halt 5))'


def test_hand_over_and_the_person_picks_a_restart(pair):
    pair.agent.eval(STOPS)
    assert "The person has its debugger" in pair.agent.debug("hand_over", timeout=0)
    assert "halt 5" in pair.person.sldb() and "0: (HALT 5)" in pair.person.sldb()
    assert pair.agent.debug("backtrace").code == "busy"
    pair.person('(puppet-restart "CONTINUE")')
    assert pair.agent.job("wait") == "[stdout]\nwent on\n=> (5)"


def test_a_restart_that_the_person_picks_asks_them_for_its_value(pair):
    pair.agent.eval("(1+ (symbol-value 'no-such-variable))")
    pair.agent.debug("hand_over", timeout=0)
    pair.person("""(defun sly-read-from-minibuffer (&rest _) "41") (puppet-restart "USE-VALUE")""")
    if pair.ide == "slime":  # SLY asks in the minibuffer.
        pair.person.sees("Enter a form", REPL)
        pair.person("(test-await-reading)")
        pair.person.type("41")
    assert pair.agent.job("wait") == "=> 42"


@pytest.mark.parametrize(
    ("action", "words"),
    [
        ("(with-current-buffer (test-debugger) (ide sldb-abort))", "handed job"),
        ("(with-current-buffer (test-debugger) (ide sldb-quit))", "aborted"),
        (
            "(test-debugger) (test-walk-away)",
            "[debugger",
        ),
    ],
    ids=["hands it back", "quits", "leaves"],
)
def test_hand_over_and_the_person(pair, action, words):
    pair.agent.eval(STOPS)
    call = pair.agent.begin("lisp_debug", action="hand_over")
    pair.person(action)
    assert words in call.result()
    if words != "aborted":
        assert pair.agent.debug("eval", code="n").value == "5"
    pair.person("(test-share)")


def test_a_person_whose_connection_breaks_in_the_middle_of_a_message_can_return(pair):
    host = "swank" if pair.ide == "slime" else "slynk"
    socket = "swank::connection.socket-io" if pair.ide == "slime" else "slynk::connection-socket-io"
    pair.agent.eval(
        f"""(let ((stream ({socket} (first {host}::*connections*))))
              (alien-funcall (extern-alien "shutdown" (function int int int))
                             (sb-sys:fd-stream-fd stream) 1)
              (write-byte 48 stream))"""
    )
    pair.person("(test-await (null (ide-value slime-net-processes)))")
    if pair.ide == "sly":  # It says goodbye on the dead connection, and ignores the error.
        pair.person("(setq puppet-faults nil)")
    eventually(lambda: pair.agent.eval(f"{host}::*connections*").value == "NIL")
    pair.person("(test-share)")
    assert "3" in pair.person.repl("(+ 1 2)")


def test_cancelling_what_was_handed_over_closes_the_buffer(pair):
    pair.agent.eval(STOPS)
    pair.agent.debug("hand_over", timeout=0)
    pair.person.sldb()
    assert "cancelled" in pair.agent.job("cancel")


def test_reading_the_persons_debugger_and_taking_it_over(pair):
    person, agent = pair.person, pair.agent
    agent.eval('(defun theirs (n) (error "theirs ~a" n))')
    person.type("(list :result (theirs 9))")
    before = person.sldb()
    job = agent.job("list").find_one(r"job=(\d+) in the person's debugger: SIMPLE-ERROR, in .*repl")
    assert "theirs 9" in agent.debug("show")
    assert "0: (THEIRS 9)" in agent.debug("backtrace", job=job)
    assert "N = 9" in agent.debug("frame", job=job)
    assert agent.debug("eval", job=job, code="1").code == "declined"
    assert agent.debug("take_over").code == "declined"
    assert person.sldb() == before

    def offer():
        person("(with-current-buffer (test-debugger) (lisply-bridge-offer))")
        eventually(lambda: "offers you their debugger" in agent.eval("1"))
        assert "theirs 9" in agent.debug("take_over")
        person("(test-await (null (ide sldb-buffers)))")

    offer()
    assert "the person's again" in agent.debug("hand_over")
    assert "theirs 9" in person.sldb()
    offer()
    agent.eval("(defun theirs (n) (* n 2))")
    assert "running the frame again" in agent.debug("retry_frame")
    person.sees("(:RESULT 18)", REPL)


def test_an_offer_that_is_taken_is_not_announced_behind_it(pair):
    pair.person.type('(error "offered")')
    pair.person(
        "(test-forget-messages) (with-current-buffer (test-debugger) (lisply-bridge-offer))"
    )
    pair.person('(test-await (test-said-p "Offered"))')
    reply = pair.agent.debug("take_over")
    assert "[debugger" in reply and "offers you" not in reply
    assert "its thread took the restart" in pair.agent.debug("abort")
