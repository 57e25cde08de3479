"""The person's list of the agents' changes."""

import re

import pytest

from tests.support.agent import open_agent
from tests.support.machine import eventually

CHANGES = '"*lisply-bridge changes*"'
SOURCE = """(in-package :cl-user) ; Café

(defun rate ()
  ;; In per cent, é.
  10)

(defun fee () 1)
"""


def listing(person):
    person("(lisply-bridge-changes) (test-settle)")
    return person(f"(test-text {CHANGES})")


def press(person, key, at=None):
    listing(person)
    person.press(key, CHANGES, at)
    person("(test-settle)")
    return person(f"(test-text {CHANGES})")


@pytest.fixture
def file(lead, request):
    lead.agent.image("undo", change="all")
    file = lead.project / f"{re.sub(r'[^a-z]', '', request.node.name)[-30:]}.lisp"
    file.write_text(SOURCE, "latin-1", newline=getattr(request, "param", "\n"))
    lead.person.repl(f'(load "{file}" :external-format :latin-1)')
    yield file
    lead.person(f"(with-current-buffer {CHANGES} (lisply-bridge--revert lisply-bridge--changes))")
    lead.person("(test-settle)")


def test_an_evaluation_is_listed_written_and_reverted(lead, file):
    person, agent = lead.person, lead.agent
    agent.eval("(defun rate ()\n  ;; In per cent, é.\n  20)")
    text = listing(person)
    assert f"mcp defun rate [differs from {file.name}:3]\nreplaced rate (from {file.name})" in text
    assert "   ;; In per cent, é.\n-  10)\n+  20)\n" in text
    press(person, "v", "defun rate")
    assert person("(set-buffer (window-buffer)) (list (buffer-name) (line-number-at-pos))") == (
        f'("{file.name}" 3)'
    )
    assert f"[in {file.name}]" in press(person, "w", "defun rate")
    assert file.read_text("latin-1") == SOURCE.replace("10", "20")
    assert "no changes" in press(person, "r", "defun rate")
    assert file.read_text("latin-1") == SOURCE
    reply = agent.eval("(rate)")
    assert reply.value == "10" and "The person has reverted your change" in reply
    assert "RATE" not in agent.image("changes")


@pytest.mark.parametrize("file", ["\n", "\r\n"], ids=["lf", "crlf"], indirect=True)
def test_edits_are_reverted_after_the_agent_has_left(lead, file):
    person, before = lead.person, file.read_bytes()
    with open_agent(lead.home, cwd=lead.project) as agent:
        edit = {"file": file.name, "action": "replace"}
        agent.call("lisp_edit", **edit, name="fee", code="(defun fee () 2)")
        agent.call("lisp_edit", **edit, name="rate", code="(defun rate () 30)", compile=False)
        agent.call("lisp_edit", file=file.name, action="append", code="(defun extra () 3)")
    person.sees("has left 3 changes (", "(messages-buffer)")
    text = listing(person)
    assert "-(defun fee () 1)\n+(defun fee () 2)\n" in text and "+(defun extra () 3)" in text
    assert text.count(f"[in {file.name}]") == 3
    person("(cl-letf (((symbol-function 'y-or-n-p) #'always))"
           f" (with-current-buffer {CHANGES} (lisply-bridge-revert-all)))")  # fmt: skip
    person.sees("no changes", CHANGES)
    assert file.read_bytes() == before
    assert "(10 1 NIL)" in person.repl("(list (rate) (fee) (fboundp 'extra))")
    with open_agent(lead.home, cwd=lead.project) as agent:
        agent.eval("1")
        assert "FEE" not in agent.image("changes").partition("earlier")[0]


def test_a_rename_is_one_change_to_revert(lead, file):
    person, agent = lead.person, lead.agent
    (folder := lead.project / "till").mkdir()
    files = {
        "till.asd": '(defsystem "till" :serial t :components ((:file "a") (:file "b")))\n',
        "a.lisp": "(defpackage :till (:use :cl))\n(in-package :till)\n(defun net () 5)\n",
        "b.lisp": "(in-package :till)\n(defun gross () (* 2 (net)))\n",
    }
    for name, text in files.items():
        (folder / name).write_text(text)
    agent.call("lisp_system", action="load", system="till", timeout=300)
    agent.call("lisp_edit", action="rename", name="till::net", to="base", timeout=300)
    assert "rename net to base [in till/b.lisp; in till/a.lisp]" in listing(person)
    assert "rename net" not in press(person, "r", "rename net")
    assert {name: (folder / name).read_text() for name in files} == files
    reply = agent.eval('(list (till::gross) (till::net) (fboundp (intern "BASE" :till)))')
    assert reply.value == "(10 5 NIL)" and "[drift]" not in reply


def test_newer_work_of_the_persons_is_never_reverted(lead, file):
    person, agent = lead.person, lead.agent
    agent.call("lisp_edit", file=file.name, action="replace", name="fee", code="(defun fee () 2)")
    file.write_text(theirs := SOURCE.replace("() 1", "() 7"), "latin-1")
    assert f"[changed since in {file.name}]" in press(person, "r", "defun fee")
    person.sees("Not reverted. That form has changed")
    assert file.read_text("latin-1") == theirs
    for code, why in (
        ('(defun rate () "λ")', "which has no λ"),
        ("(defun fee () 3)", "newer version"),
    ):
        agent.eval(code)
        person.repl("(defun fee () 4)")
        with pytest.raises(AssertionError, match=why):
            press(person, "w", f"+{code}")
        assert file.read_text("latin-1") == theirs
    assert "changed since" not in press(person, "k", "changed since")


def test_what_was_done_while_they_were_away_is_listed_and_undone(lead, file):
    person, agent = lead.person, lead.agent
    person.repl("(defparameter *orders* (list :mine)) (defun typed (x) (list x :typed))")
    person.disconnect()
    agent.eval("""(defparameter *orders* nil) (defun typed (x) x) (defun brand-new () 1)
                  (declaim (optimize (safety 0))) (trace fee)
                  (set-macro-character #\\! (lambda (&rest r) r nil))""")
    person("(test-share)")
    person.sees("Agents have made 6 changes", "(messages-buffer)")
    text = listing(person)
    for words in ("*orders* (was (:MINE)", ":typed", "trace of fee", "safety", "set-macro-char"):
        assert words in text
    assert "defun brand-new [in no open or loaded file]" in text
    person(f'(set-buffer {CHANGES}) (search-forward "brand-new")'
           f'(lisply-bridge-write-change "{file}") (test-settle)')  # fmt: skip
    assert file.read_text("latin-1") == SOURCE + "\n(defun brand-new () 1)\n"
    person(f"(with-current-buffer {CHANGES} (lisply-bridge--revert lisply-bridge--changes))")
    eventually(lambda: "no changes" in person(f"(test-text {CHANGES})"))
    state = "(list *orders* (typed 1) (trace) (get-macro-character #\\!) (fboundp 'brand-new))"
    assert "((:MINE) (1 :TYPED) NIL NIL NIL)" in person.repl(state)
    assert file.read_text("latin-1") == SOURCE
