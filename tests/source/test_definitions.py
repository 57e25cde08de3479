"""What the outline lists, and which form a name finds."""

import pytest

from swank_bridge.errors import BridgeError
from swank_bridge.source import COMMON_LISP
from swank_bridge.source.definitions import find, outline

PACKAGES = """\
(defpackage :home (:nicknames :h))
(in-package :home)
(defmethod show ((n p1::node)))
(defmethod show ((n leaf) (m (eql 'p1:x))))
(defmethod draw ((n p1::node)))
(defmethod draw ((n p2::node)))
(defmethod draw ((n node)))
(defun (setf p1::size) ())
(defmethod print-object ((n leaf) stream))
(defun p1::|Odd| ())
(defun twice ())
(in-package :away)
(defun twice ())
"""


def labels(text):
    return [form.label for form in outline(text, COMMON_LISP)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("(eval-always (defun a ()) (defun b ()))", ["eval-always", "defun a", "defun b"]),
        ("(with-upgradability () (mine (defvar a)))", ["with-upgradability", "defvar a"]),
        ("(coalton-toplevel (declare f t) (define (f x) x))", ["coalton-toplevel", "define f"]),
        ("(section io (defun a ()))", ["section io", "defun a"]),
        ("(cond (x (defun a ())) ((y) (defun b ())))", ["cond", "defun a", "defun b"]),
        ("(with-lock (defun a ()))", ["with-lock", "defun a"]),
    ],
)
def test_definitions_in_any_wrapper(text, expected):
    assert labels(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "(defun a () (defun b ()))",
        "(defmacro a () `(progn (defun b ())))",
        "(mine '(defun b ()) `(defun c ()) (quote (defun d ())) #((defun e ())))",
        "(macrolet ((define-it (x) (defun b ()))))",
        "(mine (lambda () (defun b ())))",
        "(let ((test a) (def b)))",
        "(dolist (def all) (print (default-value def)) (definedp-p def))",
        "(with-open-file (test path))",
        "(test a (defun b ()))",
    ],
)
def test_what_is_no_definition(text):
    assert len(labels(text)) == 1


def test_a_line_between_definitions_does_not_name_the_wrapper():
    forms = outline("(mine\n  (defun a ())\n  (print 1))", COMMON_LISP)
    assert [find(forms, name, COMMON_LISP) for name in ("@1", "@2")] == forms
    with pytest.raises(BridgeError, match="none of its definitions"):
        find(forms, "@3", COMMON_LISP)


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("show (p1::node)", 3),
        ("show (P1:NODE)", 3),
        ("show (node)", 3),
        ("h::show (home::leaf (eql 'p1::x))", 4),
        ("draw ((n p2::node))", 6),
        ("draw (node)", 7),
        ("draw (home::node)", 7),
        ("(setf p1:size)", 8),
        ("cl:print-object", 9),
        ("|Odd|", 10),
        ("home::twice", 11),
        ("defun away::twice", 13),
    ],
)
def test_a_prefix_chooses(name, line):
    assert find(outline(PACKAGES, COMMON_LISP), name, COMMON_LISP).line == line


@pytest.mark.parametrize(
    "name",
    [
        "show (p2::node)",
        "show ((n p2::node))",
        "show (home::node)",
        "show (p2::leaf (eql 'p1:x))",
        "show (leaf (eql 'p2:x))",
        "p2::show (node)",
        "(setf p2::size)",
        "p2::|Odd|",
        "p2::twice @11",
    ],
)
def test_another_packages_symbol_is_not_found(name):
    with pytest.raises(BridgeError) as refusal:
        find(outline(PACKAGES, COMMON_LISP), name, COMMON_LISP)
    assert refusal.value.code == "not-found"


def test_labels_have_prefixes_where_they_need_them():
    assert labels(PACKAGES)[2:7] == [
        "defmethod show (node)",
        "defmethod show (leaf (eql 'x))",
        "defmethod draw (p1::node)",
        "defmethod draw (p2::node)",
        "defmethod draw (node)",
    ]
