"""The source reader, in every dialect. An input is a text, then code and a name after NULs."""

import contextlib
from typing import get_args

from swank_bridge.errors import BridgeError
from swank_bridge.source import COMMON_LISP, Kind, find_problem, split_forms, syntax_of, tokenize
from swank_bridge.source.definitions import find
from swank_bridge.source.edits import Action, edit, readable_forms
from swank_bridge.source.files import DIALECTS
from swank_bridge.source.indent import reindent
from swank_bridge.source.repair import apply_fixes, diagnose, find_fixes, swallowed_definition
from swank_bridge.source.systems import add_dependency
from swank_bridge.source.tree import words
from tests.fuzz.target import Target, as_text, encoded

SYNTAXES = {
    name: syntax_of(name) for name in ("common-lisp", "emacs-lisp", "scheme", "racket", "clojure")
}
# Only files are formatted and edited.
EDITABLE = {name: syntax for name, syntax in SYNTAXES.items() if name in DIALECTS.values()}


def _forms(text, syntax):
    with contextlib.suppress(BridgeError):
        return None if find_problem(text, syntax) else readable_forms(text, syntax, "text")


def tokens_cover(text, syntax):
    covered = 0
    for kind, start, end in tokenize(text, syntax):
        assert covered <= start < end <= len(text)
        assert not text[covered:start].strip(" \t\n\r\f,")
        covered = len(text) if kind is Kind.UNFINISHED else end
    assert not text[covered:].strip(" \t\n\r\f,")


def forms_stand_alone(text, syntax):
    try:
        forms = [] if find_problem(text, syntax) else split_forms(text, syntax)
    except ValueError:
        return
    for form in forms:
        assert form in text and not find_problem(form, syntax)
        assert split_forms(form, syntax) == [form]


def repair_balances(text, syntax):
    problem, fixes = find_problem(text, syntax), find_fixes(text, syntax)
    assert bool(diagnose(text, syntax, "text")) == bool(problem)
    if fixes:
        assert problem and not find_problem(apply_fixes(text, fixes), syntax)


def every_form_can_be_named(text, syntax):
    if forms := _forms(text, syntax):
        swallowed_definition(text, syntax)
        for form in forms[:8]:
            assert form.top.start <= form.node.start <= form.node.body < form.node.end
            assert form.line == text.count("\n", 0, form.node.body) + 1
            with contextlib.suppress(BridgeError):
                find(forms, f"{form.label} @{form.line}", syntax)


def format_only_indents(text, syntax):
    if _forms(text, syntax) is None:
        return
    once = reindent(text, syntax)
    bare = [[line.lstrip(" \t") for line in one.split("\n")] for one in (text, once)]
    assert bare[0] == bare[1] and words(once, syntax) == words(text, syntax)
    assert reindent(once, syntax) == once


def edits_leave_the_rest(text, syntax, code, name):
    forms = _forms(text, syntax)
    for action in ["replace"] if forms is None else get_args(Action):
        try:
            done = edit(text, syntax, "text", action, name, code)
        except BridgeError:
            continue
        assert _forms(done.text, syntax) is not None, (action, done.text)
        if forms is not None:
            parts = done.text[: done.start], done.text[done.start : done.end], done.text[done.end :]
            before, new, after = (words(part, syntax) for part in parts)
            old = words(text, syntax)
            assert words(done.text, syntax) == before + new + after, (action, done.text)
            if action in ("replace", "delete"):
                assert before + after == old[: len(before)] + old[len(old) - len(after) :]
            else:
                assert before + after == old, (action, done.text)


def a_dependency_is_added_once(text):
    for number, form in enumerate(_forms(text, COMMON_LISP) or []):
        if form.operator == "defsystem" and form.name:
            try:
                added = add_dependency(form, "new").text
            except BridgeError:
                continue
            again = readable_forms(added, COMMON_LISP, "text")[number]
            assert add_dependency(again, "new").text == added


def check_reading(data):
    text = as_text(data)
    for syntax in SYNTAXES.values():
        tokens_cover(text, syntax)
        forms_stand_alone(text, syntax)
        every_form_can_be_named(text, syntax)
    repair_balances(text, list(SYNTAXES.values())[len(data) % len(SYNTAXES)])  # It is slow.


def check_editing(data):
    text, code, name, *_ = [*as_text(data).split("\0"), "(new)", "@1"]
    for syntax in EDITABLE.values():
        format_only_indents(text, syntax)
        edits_leave_the_rest(text, syntax, code, name)
    a_dependency_is_added_once(text)


TEXTS = [
    '(defun f (x)\n  "doc"\n  (if x\n\t#\\( \'|a b|))\n',
    ";; Note\n#+sbcl\n(eval-when (:load)\n  (defvar *a* `(,@b #(1) #|c|#)))\n",
    "(defmethod area :around ((s circle) &key)\r\n  (loop for a\r\n     do (b)))\r\n",
    "(defmacro m (a &body b) (declare (indent 1)))\n(m (flet ((g ()\n1))\n2)\n3)",
    '(defsystem "s"\n  :depends-on (#:a (:version "b" "1") ; c\n  ))',
    "(a ?( ?\\C-\" ?\\N{X} [1])\n(provide 'a)\n;; Local Variables:\n;; End:\n;;; a.el ends here\n",
    "(define [a #{b c}#] #;(d) #u8(1) #<<E\n)\nE\n)",
    '(defn ^{:a 1} f [x] #_y #{\\( @z} #"r" #?(:clj 1))',
    "(defun f (x)\n  (let ((a 1)\n    (g a)))\n\n(defun g ()))\n",
]
WORDS = [
    *"()[]{}\"\\|;'`,@#?^:. \t\n\r\f\xa0a1",
    *["#|", "|#", "#+", "#-", "#;", "#_", "#\\", "#'", "#1=", "#!", "#{", "}#", "#<<", "?\\N{"],
    *[
        "\r\n",
        "\n  ",
        ";; ",
        "(def",
        "(defun ",
        "(progn ",
        "(loop ",
        "(a)",
        "(setf ",
        "nil",
        "-def",
    ],
    *["(declare ", "&body ", ":depends-on ", "\ufeff", "?\\C-"],
]

READING = Target(check_reading, encoded(TEXTS), encoded(WORDS))
EDITING = Target(
    check_editing,
    encoded([*TEXTS, "a(defun f ())b ; c\0#+x y ; z\0f", TEXTS[2] + "\0x\0area :around (circle)"]),
    encoded([*WORDS, "\0"]),
)
