"""The modes between free and paused, and the person's commands on the image itself."""

import os
import socket
import subprocess

import pytest

from tests.support.agent import PROGRAM, environment, open_agent
from tests.support.machine import eventually

THEIRS = """(progn (defun theirs () 1) (defvar *theirs* (make-hash-table)) (defclass theirs () ())
  (defmethod shape ((one theirs)) 1) (defpackage :theirs)
  (defmacro define-it (n) `(defun ,n ())))"""


@pytest.fixture
def careful(lead):
    lead.person.repl(" ".join(THEIRS.split()))
    lead.person("(lisply-bridge-toggle-careful) (test-settle)")
    eventually(lambda: "careful" in lead.agent.call("ping_lisp"))
    yield lead
    lead.person("(lisply-bridge-toggle-careful) (test-settle)")


def asked(pair, call):
    """Decline what `call` comes to ask, and return its reply."""
    pair.person('(test-await (lisply-bridge--entries :approval)) (lisply-bridge-decline "no")')
    assert call.result().code == "declined"
    pair.person("(test-await (not (lisply-bridge--entries :approval)))")
    return call.result()


ASKS = {
    "(defun theirs () 2)": "replace theirs (the person's",
    "(progn (let () (define-it theirs)))": "replace theirs",
    "(setf (fdefinition 'theirs) #'car)": "replace theirs",
    "(fmakunbound 'theirs)": "remove theirs",
    "(mapc #'fmakunbound '(theirs))": "known only as it runs",
    "(defmethod shape ((other theirs)) 2)": "replace shape (theirs)",
    "(defclass theirs () (slot))": "replace theirs",
    "(defpackage :theirs (:export :a))": "replace package theirs",
    "(defparameter *theirs* nil)": "reset *theirs*",
    "(when t (setq *theirs* 1))": "reset *theirs*",
    "(clrhash *theirs*)": "reset *theirs*",
    '(load "any.lisp")': 'load "any.lisp"',
    "(multiple-value-setq (*theirs*) 1)": "reset *theirs*",
    "(define-modify-macro theirs () 1+)": "replace theirs",
    "(defstruct (their (:conc-name their)) s)": "replace theirs",
}


def test_the_careful_mode_asks_before_what_is_theirs_is_touched(careful):
    for code, words in ASKS.items():
        assert words in asked(careful, careful.agent.begin("lisp_eval", code=code)), code
    asked(careful, careful.agent.begin("lisp_measure", kind="time", code="(setf *theirs* 1)"))
    asked(careful, careful.agent.begin("lisp_data", action="set", name="*theirs*", json="1"))
    asked(careful, careful.agent.begin("lisp_compile", code="(defun theirs () 2)"))
    assert "(1 T)" in careful.person.repl("(list (theirs) (hash-table-p *theirs*))")


def test_the_careful_mode_lets_all_else_run(careful):
    reply = careful.agent.eval(
        """(defun own () (setf *theirs* 1)) (defun own () 2) (defparameter *own* 1) (setf *own* 2)
           (defvar *theirs* 3) (defmethod shape ((n number)) n)
           (let ((*theirs* 1)) (setf *theirs* 2))
           (mapcar (lambda (set) (case set (load 1))) '(1)) (defmethod shape ((n (eql 2))) n)
           (defparameter *hook* (lambda () (setf *theirs* 0))) (loop for n below 2 sum n)
           (macroexpand-1 '(defun theirs ())) (setf *print-length* nil) (list (theirs) (own))"""
    )
    assert reply.value == "(1 2)"


def test_one_approval_makes_a_definition_the_agents(careful):
    person, agent = careful.person, careful.agent
    call = agent.begin("lisp_eval", code="(princ :before) (defun theirs () 2) (theirs)")
    person.sees("It would replace theirs")
    person("(test-await (lisply-bridge--entries :approval)) (lisply-bridge-approve)")
    assert call.result().value == "2" and "BEFORE" in call.result()
    assert agent.eval("(defun theirs () 3) (theirs)").value == "3"


def test_an_exit_and_a_reload_are_asked_about(careful):
    agent = careful.agent
    assert "[debugger" in agent.eval("(sb-ext:exit)")
    call = agent.begin("lisp_debug", action="restart", restart="exit")
    assert "end the Lisp" in asked(careful, call)
    (file := careful.project / "followed.lisp").write_text("(defun followed () 1)\n")
    call = agent.begin("lisp_compile", file=file.name)
    careful.person("(test-await (lisply-bridge--entries :approval)) (lisply-bridge-approve)")
    assert "Compiled" in call.result()
    careful.person.repl(f'(load "{file}")')
    file.write_text("(defun followed () 22)\n")
    assert "replace followed" in asked(careful, agent.begin("lisp_system", action="sync"))
    file.write_text("(defun followed () 1)\n")


def test_an_edit_is_amended_in_ediff_before_it_lands(careful):
    person, agent = careful.person, careful.agent
    (file := careful.project / "amended.lisp").write_bytes(b"(defun tax () 1)\r\n")
    assert "Compiled" in agent.call(
        "lisp_edit", file=file.name, action="append", code="(defun untaxed () 0)"
    )
    edit = {"file": file.name, "action": "replace", "name": "tax", "code": "(defun tax () 2)"}
    call = agent.begin("lisp_edit", **edit)
    person.sees("e amends")
    person.press("e")
    person("""(with-current-buffer "*amended.lisp, amended*"
                (goto-char 1) (search-forward "2") (replace-match "(+ 40 2)"))
              (cl-letf (((symbol-function 'y-or-n-p) #'always))
                (with-current-buffer "*Ediff Control Panel*" (ediff-quit nil)))""")
    assert "+(defun tax () (+ 40 2))" in call.result() and "amended your edit" in call.result()
    assert file.read_bytes().startswith(b"(defun tax () (+ 40 2))\r\n")
    assert agent.eval("(tax)").value == "42"


def test_approving_an_edit_or_reverting_it_loads_nothing_else(careful):
    person, agent = careful.person, careful.agent
    text = "(defparameter *db* (list 1))\n(defun gone () 1)\n(defun toll () 1)\n"
    (file := careful.project / "half-done.lisp").write_text(text)
    person.repl(f'(progn (load "{file}") (push :live *db*))')
    for value in 2, 3:
        call = agent.begin(
            "lisp_edit",
            file=file.name,
            action="replace",
            name="toll",
            code=f"(defun toll () {value})",
        )
        if value == 2:  # The second replaces the agent's own version.
            person("(test-await (lisply-bridge--entries :approval)) (lisply-bridge-approve)")
        assert "Compiled" in call.result() and "Reset" not in call.result()
        file.write_text(file.read_text().replace("(list 1))\n(defun gone () 1)", "(list 2))"))
        agent.call("lisp_source", action="read", file=file.name, name="toll")
    person("(lisply-bridge-changes) (test-settle)")
    person.press("r", '"*lisply-bridge changes*"', at="+(defun toll () 3)")
    person.sees("defun toll: Reverted.")
    assert "((:LIVE 1) 1 2)" in person.repl("(list *db* (gone) (toll))")


@pytest.mark.parametrize("command", ["pause", "toggle-approval"])
def test_the_mode_holds_while_they_are_away(lead, command):
    person, agent = lead.person, lead.agent
    person(f"(lisply-bridge-{command}) (test-settle)")
    person.disconnect()
    eventually(lambda: "a person" not in agent.call("ping_lisp"))
    held = agent.eval(":held", timeout=0)
    assert "The person is away" in held
    with open_agent(lead.home, cwd=lead.project) as other:
        assert "[running" in other.eval(":too", timeout=0)
        eventually(lambda: "person" in other.job("wait", timeout=0).partition("\n")[0])
    person("(test-share) (test-await (lisply-bridge--entries :paused :approval))")
    person(f"(lisply-bridge-{'resume' if command == 'pause' else command})")
    assert agent.job("wait", job=held.job).value == ":HELD"


def test_a_checkpoint_and_a_move_into_a_copy(lead):
    person = lead.person
    person.repl("(defparameter *table* (list :live))")
    with open_agent(lead.home, cwd=lead.project) as agent:
        agent.eval("1")
        person("(test-forget-messages) (lisply-bridge-checkpoint) (lisply-bridge-move-to-copy)")
        person("""(test-await (and (test-said-p "Saved checkpoint") (test-said-p "in a copy")))""")
        eventually(lambda: "copy (current)" in agent.image("list"))
        assert agent.eval("(pop *table*)").value == ":LIVE"
        assert "(:LIVE)" in person.repl("*table*")
        assert "Restored" in agent.image("restore", name="again", label="saved-1")
        assert agent.eval("*table*").value == "(:LIVE)"
    eventually(lambda: "copy (current)" in lead.agent.image("list"))
    lead.agent.image("stop", name="copy")


def test_an_image_that_is_lost_during_the_persons_checkpoint_is_reported(
    person, start_agent, tmp_path
):
    person("(test-share)")
    agent, saving = start_agent(), tmp_path / "saving"
    hook = f'(lambda () (close (open "{saving}" :direction :output)) (sleep 120))'
    assert not agent.eval(f"(push {hook} sb-ext:*save-hooks*)", timeout=300).is_error
    person("(lisply-bridge-checkpoint)")
    eventually(saving.exists)
    person("(lisply-bridge-stop) (test-settle)")
    eventually(lambda: "has stopped sharing" in agent.eval("1", timeout=300))


def test_a_kept_image_can_be_joined_saved_and_stopped_after_sharing_stops(person, home, project):
    def run(*words):
        options = {"env": environment(home), "cwd": project, "text": True}
        return subprocess.check_output([PROGRAM, *words], **options)

    run("start")
    person("(setq lisply-bridge-initial-mode 'careful) (test-share)")
    assert "careful" in person("lisply-bridge--mode-line")
    person("(lisply-bridge-checkpoint)")
    person.sees("Saved checkpoint", "(messages-buffer)")
    person.repl("(defvar *kept* :kept)")
    person("(lisply-bridge-stop) (test-settle)")
    person.disconnect()
    with open_agent(home, cwd=project) as agent:
        assert agent.eval("(boundp '*kept*)", timeout=300).value == "NIL"
    person("(test-share)")
    assert ":KEPT" in person.repl("*kept*")
    person("(lisply-bridge-stop) (test-settle)")
    person.disconnect()
    assert "sent the agents out" in run("start")
    assert "Stopped" in run("stop", "--force")


@pytest.mark.parametrize("holder", ["alive", "elsewhere", "dead"])
def test_a_file_that_any_emacs_has_locked_is_not_edited(start_agent, project, holder):
    (file := project / "a.lisp").write_text("(defun one () 1)\n")
    with subprocess.Popen(["true"]) as dead:
        host = "other.example" if holder == "elsewhere" else socket.gethostname()
    pid = os.getpid() if holder == "alive" else dead.pid
    (project / ".#a.lisp").symlink_to(f"someone@{host}.{pid}:1700000000")
    reply = start_agent(cwd=project).call(
        "lisp_edit", file="a.lisp", action="append", code="(defun two () 2)", compile=False
    )
    assert ("two" in file.read_text()) == (holder == "dead")
    assert holder == "dead" or (reply.code == "declined" and ".#a.lisp" in reply)
