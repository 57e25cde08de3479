"""Texts with reader syntax of their own."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from swank_bridge.errors import BridgeError
from swank_bridge.source import COMMON_LISP, find_problem
from swank_bridge.source.edits import edit, readable_forms
from swank_bridge.source.foreign import mask
from swank_bridge.source.indent import reindent
from swank_bridge.source.repair import apply_fixes, cannot_tell, diagnose, find_fixes

HEAD = "(set-macro-character #\\$ #'read-raw)\n\n"
LITERALS = [
    "#?r/a;b/",
    "#?r/a(b/",
    "#?r/a)b/",
    '#?r/a"b/',
    "#?r/a|b/",
    "#?rx{a\\}(}",
    "#?(a;b)",
    '#?"${(f ")")}"',
    "#/[(]+/",
    '#"say "hi" ("#',
    '#"one " quote"#',
    "#>EOF\n   a ) ;\n(defun fake ()\nEOF",
    "#>END>a (END",
    "#<<END\n(\nEND",
    "[a ; b]",
    "{a ( b}",
    "$a;b$",
    "#!to the end ( of the line\n",
    "#%a)b",
    '#%a"b',
    "#L(+ !1 1)",
    "(#_foo #$BAR)",
    "(#/init (#/alloc x))",
    "[a {b c}]",
]


def text_with(*literals):
    forms = [f"(defun f{n} (x)\n  (list x {one}))" for n, one in enumerate(literals)]
    return HEAD + "\n\n;; Note (1)\n".join([*forms, '(defun last ()\n  "a")\n']), forms


def definitions(text):
    return [form.node.text for form in readable_forms(text, COMMON_LISP, "f") if form.defines]


@pytest.mark.parametrize("literal", LITERALS)
def test_every_form_is_read_and_edited(literal):
    text, forms = text_with(literal, "1", literal)
    assert definitions(text)[:-1] == forms
    assert not find_fixes(text, COMMON_LISP)
    for number, form in enumerate(forms):
        new = form.replace("(x)", "(y)")
        done = edit(text, COMMON_LISP, "f", "replace", f"f{number}", new)
        assert done.text == text.replace(form, new)
        assert edit(text, COMMON_LISP, "f", "delete", f"f{number}", "").text.split() == (
            text.replace(form, "").split()
        )


@given(st.lists(st.sampled_from(LITERALS), max_size=5), st.sampled_from(["\n", "\r\n"]))
def test_kinds_of_syntax_do_not_confuse_each_other(literals, newline):
    text, forms = text_with(*literals)
    found = definitions(text.replace("\n", newline))
    assert found[:-1] == [form.replace("\n", newline) for form in forms]


@pytest.mark.parametrize("literal", LITERALS)
@pytest.mark.parametrize("broken", ["(list x 1)", "(list x 1)))"])
@pytest.mark.parametrize("order", [1, -1])
def test_a_fault_in_another_form_is_still_repaired(literal, broken, order):
    text, _ = text_with(*[literal, "1"][::order])
    faulty = text.replace("(list x 1))", broken)
    assert "By the indentation" in diagnose(faulty, COMMON_LISP, "f")
    assert apply_fixes(faulty, find_fixes(faulty, COMMON_LISP)) == text


@pytest.mark.parametrize("form", ["#L(f !1)", "#_foo", "#$BAR", '#?"a ${b}"', "[a b]"])
def test_syntax_that_reads_ordinary_forms_excuses_nothing(form):
    assert find_problem(f"(defun f ()\n  (g {form})\n\n(defun h ())\n")


@pytest.mark.parametrize("margin", ["", "  "])
def test_a_literal_in_a_wrapper(margin):
    forms = ["(defun a () #?r/;/)", "(defun b ())", "(defun c () #?r/(/)"]
    text = "(eval-always\n" + "\n".join(margin + form for form in forms) + ")\n(defun d ())\n"
    assert definitions(text) == [*forms, "(defun d ())"]


@pytest.mark.parametrize("literal", ["#>EOF\n      a\nb\nEOF", "#?/a\n b/", "#%a)\n      b"])
def test_format_leaves_a_literal_alone(literal):
    text = f"(defun f ()\n  (g {literal}))\n(defun h ()\n1)\n"
    assert reindent(text, COMMON_LISP) == text.replace("\n1", "\n  1")


def test_only_forms_that_the_standard_syntax_cannot_balance_are_in_doubt():
    assert cannot_tell("(a #?r/b/ #L(c) [d])", COMMON_LISP) is None
    doubts = cannot_tell("(a)\n(b #?r/;/)\n(c (d #?r/e/)\n(f)\n", COMMON_LISP).splitlines()
    assert doubts[1:-1] == [
        "  line 3, with #?, and probably unbalanced: (c (d #?r/e/)",
        "  line 2, with #?: (b #?r/;/)",
    ]


def test_new_code_needs_a_file_with_such_syntax_and_must_seem_balanced():
    def append(text, code):
        return edit(text, COMMON_LISP, "f", "append", "", code).text

    assert append("(cl-interpol:enable-interpol-syntax)", "(f #?r/;/)").endswith("(f #?r/;/)\n")
    with pytest.raises(BridgeError, match="by this file's syntax"):
        append("(a)", "(f #?r/;/)")
    with pytest.raises(BridgeError, match="seems unbalanced"):
        append("(a #?r/;/)", "(defun f ()\n  (g #?r/a/)")


@pytest.mark.parametrize(
    "unit", ["(a #?/", "#>A\n", '(#" ', "[ ", "(a #%b\n", "\n(x #L(", "(#!a)\n "]
)
def test_guessing_takes_linear_time(unit):
    assert len(mask(unit * 30_000, COMMON_LISP).text) == len(unit) * 30_000


@given(st.lists(st.sampled_from([*'()[]"|;/$ a\n', "#?", "#>", "#%", '#"', "\n(def", "\\", HEAD])))
def test_noise_keeps_its_offsets_and_is_read_or_refused(pieces):
    text = "".join(pieces)
    assert list(map(len, mask(text, COMMON_LISP).text.split("\n"))) == list(
        map(len, text.split("\n"))
    )
    try:
        assert not find_problem(edit(text, COMMON_LISP, "f", "append", "", "(new)").text)
    except BridgeError as error:
        assert error.code == "syntax"
