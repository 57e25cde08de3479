"""patch, export, add_file, parse, and naming a form without its file."""

from pathlib import PurePosixPath

import pytest

from swank_bridge.errors import BridgeError
from swank_bridge.source import COMMON_LISP
from swank_bridge.source.components import add_file
from swank_bridge.source.listing import tree_text
from swank_bridge.source.outlines import outline
from swank_bridge.source.packages import add_export
from swank_bridge.source.patching import patch
from tests.sync.conftest import check, drift, is_green

FORMS = "(defun f (x)\r\n  (max x\r\n       (g 10 1)))\r\n(defun g (a b) (+ a b 1))\r\n"


@pytest.mark.parametrize(
    ("name", "old", "new", "expected"),
    [
        ("f", "1", "2", "(g 10 2)"),
        ("f", "(max x (g", "(min x\n  (g", "(min x\r\n  (g 10 1)"),
        ("g", "B 1", "b", "(+ a b))"),
        ("g", "1", " ", "(+ a b))"),
        (None, "10", "(* 2 5)", "(g (* 2 5) 1)"),
    ],
)
def test_patch(name, old, new, expected):
    assert expected in patch(FORMS, COMMON_LISP, "a.lisp", name, old, new).text


@pytest.mark.parametrize(
    ("name", "old", "new", "said"),
    [
        ("f", "x", "y", "2 times, at lines 1, 2"),
        (None, "1", "2", "2 times, at lines 3, 4"),
        ("f", "ma", "y", "does not have"),
        ("f", "10", "(10", "unbalance"),
        ("f", "10", "; 10", "unbalance"),
        ("g", "(a b)", "(a b)) (progn", "split"),
    ],
)
def test_a_patch_that_is_refused(name, old, new, said):
    with pytest.raises(BridgeError, match=said):
        patch(FORMS, COMMON_LISP, "a.lisp", name, old, new)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("(:export #:z #:a)", "(:export #:z #:a #:new)"),
        ("(:export :a\n\t :b ; b\n)", "(:export :a\n\t :b ; b\n\t :new\n)"),
        ('(:export "A" "M" "Z")', '(:export "A" "M" "NEW" "Z")'),
        ("(:export #:A) (:export #:B #+x #:new)", "(:export #:A) (:export #:B #+x #:new #:NEW)"),
        ("(:use :cl)", "(:use :cl) (:export :new)"),
        ("(:export)", "(:export :new)"),
        ("(:export new)", "(:export new)"),
    ],
)
def test_an_export_is_in_the_style_of_the_others(before, after):
    (form,) = outline(f"(defpackage :p {before})", COMMON_LISP)
    assert add_export(form, "NEW").text == f"(defpackage :p {after})"


MODULES = (
    ':components ((:module "s" :pathname "src" :serial t :components ((:file "a"){}))\n(:file "z"))'
)


@pytest.mark.parametrize(
    ("before", "file", "after_file", "after"),
    [
        (
            MODULES.format(' (:file "b")'),
            "src/n.lisp",
            "a",
            MODULES.format(' (:file "n") (:file "b")'),
        ),
        (
            MODULES.format(' (:file "b")'),
            "src/x/n.lisp",
            None,
            MODULES.format(' (:file "b") (:file "x/n")'),
        ),
        (MODULES.format(""), "src/a.lisp", None, MODULES.format("")),
        (
            ':components\n((:file "a")\n (:file "b" :depends-on ("a"))\n (:static-file "c"))',
            "n.cl",
            None,
            ':components\n((:file "a")\n (:file "b" :depends-on ("a"))\n'
            ' (:file "n" :type "cl" :depends-on ("b"))\n (:static-file "c"))',
        ),
        (':pathname "src/"', "src/n.lisp", None, ':pathname "src/" :components ((:file "n"))'),
    ],
)
def test_a_file_joins_its_neighbours(before, file, after_file, after):
    (form,) = outline(f'(defsystem "s" {before})', COMMON_LISP)
    assert add_file(form, PurePosixPath(file), after_file).text == f'(defsystem "s" {after})'


@pytest.mark.parametrize("options", [":class :package-inferred-system", ":components #.(files)"])
def test_a_system_that_lists_no_files(options):
    (form,) = outline(f'(defsystem "s" {options})', COMMON_LISP)
    with pytest.raises(BridgeError, match=r"package-inferred|computed"):
        add_file(form, PurePosixPath("n.lisp"), None)


def test_parse():
    assert tree_text('(a \'(1) ; c\r\n "x\ny")', COMMON_LISP).splitlines() == [
        "1:1-3:3 list",
        "  1:2 atom a",
        "  1:4 prefix '",
        "  1:5-1:7 list",
        "    1:6 atom 1",
        "  1:9 comment ; c",
        '  2:2-3:2 string "x\\ny"',
    ]


def test_a_feature_with_no_file_named(make_system):
    app = make_system(
        a="(defclass item () ((size :initform 1)))\n(defmethod twice ((x t)))",
        b="(defmethod twice ((x string)))",
        tests=check("(= 2 (APP:weight (make-instance 'item)) (APP:helper))"),
    ).load()

    def call(tool, action, **arguments):
        reply = app.agent.call(f"lisp_{tool}", action=action, **arguments)
        assert not reply.is_error, reply
        return reply

    assert call("source", "read", name="item").startswith(f"{app.name}/a.lisp:2:1\n(defclass")
    assert "2:2 atom defmethod" in call("source", "parse", name="twice (string)")
    assert "2 forms match" in app.agent.call("lisp_edit", action="delete", name="twice")
    assert "Did you mean item?" in app.agent.call("lisp_source", action="read", name="itme")
    assert app.agent.call("lisp_edit", action="delete", name="@2").code == "bad-argument"
    call("edit", "patch", name="item", old="1)", code="1) (w :initform 2 :reader weight)")
    new = f"{app.name}/c.lisp"
    assert "does not exist yet" in call("system", "add_file", system=app.name, file=new)
    call("edit", "append", file=new, code=f"(in-package :{app.name})\n(defun helper () 2)")
    assert "(:export :weight :helper" in call("edit", "export", name="weight helper")
    assert is_green(reply := app.test()) and not drift(reply), reply
    call("image", "undo")
    assert app.eval('(nth-value 1 (find-symbol "HELPER"))').value == ":INTERNAL"
    assert app.agent.call("lisp_edit", action="export", name="wieght").code == "not-found"


def test_a_sandbox_writes_nothing(start_agent, project):
    (project / "a.lisp").write_text("(defpackage :p)\n(in-package :p)\n(defun f ())")
    agent = start_agent("--sandbox")
    for action in "rename", "export", "patch":
        reply = agent.call("lisp_edit", action=action, name="f", to="g", old="f", code="g")
        assert reply.code == "unsupported" and "read-only" in reply
