"""Faults that odd input brought out in the source reader. The large inputs need linear time."""

import pytest

from swank_bridge.errors import BridgeError
from swank_bridge.source import COMMON_LISP, find_problem, split_forms, syntax_of
from swank_bridge.source.definitions import find, outline
from swank_bridge.source.edits import edit
from swank_bridge.source.indent import reindent
from swank_bridge.source.systems import add_dependency

EMACS_LISP = syntax_of("emacs-lisp")


@pytest.mark.parametrize(
    ("dialect", "unit"),
    [("emacs-lisp", "?\\N{"), ("scheme", "#{"), ("racket", "#<<"), ("racket", "#<<a\n")],
)
def test_a_literal_that_never_ends_is_not_searched_for_again(dialect, unit):
    assert find_problem(f"{unit}{' ' * 50}" * 30_000 + '"', syntax_of(dialect))


@pytest.mark.parametrize(
    ("dialect", "text", "message"),
    [
        ("emacs-lisp", "a ?", "this ? has no character after it"),
        ("emacs-lisp", "a ?\\", "this ? has no character after it"),
        ("racket", "a #<<END\nb", "this #<< is never closed"),
    ],
)
def test_a_literal_that_is_cut_short(dialect, text, message):
    assert find_problem(text, syntax_of(dialect)).message == message


def test_a_gensym_of_chez_is_not_the_start_of_a_symbol_of_guile():
    assert split_forms("(#{a b}) #{c}#", syntax_of("scheme")) == ["(#{a b})", "#{c}#"]


def test_lines_are_counted_once():
    forms = outline(("(a)" + "\n" * 400) * 20_000, COMMON_LISP)
    assert find(forms, "@7999601", COMMON_LISP) is forms[-1]


@pytest.mark.parametrize(
    "text",
    [
        "(" + "a" * 4_000_000 + " b\t" * 20_000 + ")",
        "(" + "a" * 4_000_000 + " ()" * 5_000 + ")",
        "(defmacro m () '(" + ("(declare " + "a" * 400 + ")") * 10_000 + "))",
    ],
    ids=["tabs", "operator", "declarations"],
)
def test_a_long_line_is_indented(text):
    assert reindent(text, COMMON_LISP) == text


def test_indenting_has_a_limit():
    with pytest.raises(BridgeError, match="would add over"):
        reindent("(\n" * 10_000 + ")" * 10_000, COMMON_LISP)


@pytest.mark.parametrize(
    ("before", "footer"),
    [
        ("(a)\n", "(provide 'a)\n\n;; Local Variables:\n\n;; End:\n;;; a.el ends here\n"),
        ("(provide 'a)\n;; Note\n", ";; Local Variables:\n;; End:\n;;; a.el ends here"),
        ("", ";;; a.el ends here\n"),
        (";; Local Variables:\n;; End:\n" + "\n" * 60 + "(a)\n\n", ""),
        ('"\n;;; a" ends here\n\n', ""),
    ],
    ids=["whole", "no provide", "alone", "blank lines", "in a string"],
)
def test_appending_finds_the_closing_lines(before, footer):
    after = edit(before + footer, EMACS_LISP, "a.el", "append", "", "(new)").text
    assert after == f"{before}(new)\n" + (footer and f"\n{footer}")


@pytest.mark.parametrize(
    ("action", "after"),
    [("replace", "a x b"), ("insert_before", "a x\n\n (defun f)b"), ("delete", "a b")],
)
def test_an_edit_does_not_join_two_atoms(action, after):
    assert edit("a(defun f)b", COMMON_LISP, "a.lisp", action, "f", "x").text == after


def test_code_may_be_a_name_that_python_takes_for_a_blank():
    assert edit("(a)", COMMON_LISP, "a.lisp", "replace", "a", "\xa0").text == "\xa0"


@pytest.mark.parametrize("needs", ["(a #+b)", "(')"])
def test_a_dependency_is_not_put_behind_a_prefix(needs):
    [system] = outline(f"(defsystem s :depends-on {needs})", COMMON_LISP)
    with pytest.raises(BridgeError, match="Use lisp_edit"):
        add_dependency(system, "new")


def test_a_new_option_does_not_join_the_systems_name():
    [system] = outline('(defsystem s"doc")', COMMON_LISP)
    assert add_dependency(system, "new").text == '(defsystem s :depends-on ("new") "doc")'
