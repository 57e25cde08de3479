"""Guards and annotations stay with their form."""

import pytest

from swank_bridge.errors import BridgeError
from swank_bridge.source import COMMON_LISP
from swank_bridge.source.definitions import outline
from swank_bridge.source.edits import edit

F, NEW, DECLAIM = "(defun f ())", "(defun f () 2)", "(declaim (inline f))"


def edited(text, action, code=""):
    return edit(text, COMMON_LISP, "a.lisp", action, "defun f", code).text


@pytest.mark.parametrize(
    ("marks", "code", "after"),
    [
        ("#-a ", f"{DECLAIM}\n{NEW}", f"#-a {DECLAIM}\n#-a {NEW}"),
        ("#+(or a b)\n", f"{DECLAIM}\n{NEW}", f"#+(or a b)\n{DECLAIM}\n#+(or a b)\n{NEW}"),
        ("#-a ; Why.\n", f"{NEW}\n(g)", f"#-a ; Why.\n{NEW}\n#-a\n(g)"),
        ("#-a ", f";; Note.\n{NEW}", f";; Note.\n#-a {NEW}"),
        ("#-a ", f"#+b {NEW}", f"#+b {NEW}"),
        ("#-a ", f"#+b {DECLAIM} {NEW}", f"#+b {DECLAIM} #-a {NEW}"),
        ("#+a #-b ", NEW, f"#+a #-b {NEW}"),
        ("#+a #-b ", f"(g) {NEW}", f"#+(and a (not b)) (g) #+(and a (not b)) {NEW}"),
        ("@export\n", NEW, f"@export\n{NEW}"),
        ("@export\n", f"@export\n{NEW}", f"@export\n{NEW}"),
        ("@annot:export\n", f"@EXPORT {NEW}", f"@EXPORT {NEW}"),
        ("@export\n", f"(defun g ())\n{NEW}", f"(defun g ())\n@export\n{NEW}"),
        ("@export\n", f"{DECLAIM}\n(defun g ())", f"{DECLAIM}\n@export\n(defun g ())"),
        ('@export\n@doc "a"\n', f'@doc "b"\n{NEW}', f'@export\n@doc "b"\n{NEW}'),
        ("#+a\n@export\n", f"{DECLAIM}\n{NEW}", f"#+a\n{DECLAIM}\n#+a\n@export\n{NEW}"),
        ("#+a\n@export\n", f"@export\n{NEW}", f"#+a\n@export\n{NEW}"),
        ("#+a\n@export\n", f"#+b\n{NEW}", f"#+b\n@export\n{NEW}"),
    ],
)
def test_replace(marks, code, after):
    assert edited(f"(a)\n{marks}{F}\n(z)\n", "replace", code) == f"(a)\n{after}\n(z)\n"


@pytest.mark.parametrize(
    "marks",
    [
        "#-a ",
        "#+a\n#-b\n",
        "@export\n",
        "@export ",
        "@export\n\n",
        "#+a @export\n@inline\n",
        '@route GET "/"\n',
        "@cache ((x y))\n",
        '@doc\n"a"\n',
        "#@export\n",
        "!",
    ],
)
@pytest.mark.parametrize("around", ["{}", "(eval-always\n{})"])
def test_marks_go_with_their_form(marks, around):
    text = around.format(f"(a)\n\n{marks}{F}\n\n(z)")
    assert edited(text, "delete") == around.format("(a)\n\n(z)")
    assert edited(text, "insert_before", "(b)") == text.replace("(a)", "(a)\n\n(b)")
    assert edited(text, "insert_after", "(y)") == text.replace("(z)", "(y)\n\n(z)")
    assert edited(text, "replace", marks + F) == edited(text, "replace", F) == text


@pytest.mark.parametrize("before", ["@export 'g\n", "@export\n(defun g ())\n", "@export (g)\n\n"])
def test_an_annotation_of_something_else_stays(before):
    assert edited(f"{before}{F}", "delete").strip() == before.strip()


def test_an_annotation_is_no_guard():
    [form] = outline(f"#+a\n@export\n{F}", COMMON_LISP)
    assert (form.node.guard, form.line) == ("#+a", 3)


@pytest.mark.parametrize("action", ["delete", "insert_after", "replace"])
def test_a_guard_of_two_forms_is_not_shifted(action):
    with pytest.raises(BridgeError, match="also guards"):
        edited(f"#+a #+a {F} (g)", action, "(b) (c)")
