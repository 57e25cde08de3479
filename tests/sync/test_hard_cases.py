"""Ways in which an image could differ from a fresh build with nothing said, or lose data."""

import time

import pytest

from tests.support.machine import eventually
from tests.sync.conftest import check, drift, is_green, is_red

TABLE = """(defparameter *t* (make-hash-table)) (defparameter *n* 1)
(defmacro defcommand (n) `(setf (gethash ',n *t*) (lambda () *n*)))"""
INSTANCE = """(defclass c () (x)) (defclass d (c) ())
(defmethod initialize-instance :after ((c c) &key) (setf (slot-value c 'x) 1))
(defvar *d* (make-instance 'd))"""
RULE = "(defvar *r* nil)\n(defmacro defrule (n v) `(progn (push ',n *r*) (defun ,n () ,v)))"


def synced(app):
    reply = app.system("sync")
    assert not reply.is_error, reply
    return reply


@pytest.mark.parametrize(
    ("files", "edit", "words"),
    [
        ({"a": "(defun f () 1)"}, ("1", "(alexandria:iota 2)"), "alexandria, which its system"),
        (
            {"a": "(defun f () 1)", "b": "(defpackage :APP-late (:use))"},
            ("1", "'APP-late::x"),
            "which comes later",
        ),
        ({"a": "(defun f () 1)"}, ("1)", '1) (defconstant +s+ "a")'), "would fail on the warning"),
        ({"a": RULE + "(defrule one 1)"}, ("one 1", "one 2"), "is there twice: one"),
        ({"a": RULE + "(defrule one 1)"}, ("(defrule one 1)", ""), "kept in the image: one"),
        ({"a": "(defun f () 1)"}, ("1", "'alexandria:array-index"), "alexandria, which its"),
        ({"a": "(defpackage :APP-b (:use :cl))"}, (":cl", ":cl :5am"), "fiveam, which its"),
        (
            {"a": "(defpackage :APP-b (:use :cl))"},
            (":cl", ":cl) (:local-nicknames (:a :alexandria)"),
            "alexandria, which its",
        ),
        (
            {"a": "(defun f ())", "b": "(defpackage :APP-b (:import-from :APP #:f))"},
            ("(defun f ())", ""),
            "imports f, which is gone",
        ),
        ({"a": TABLE, "b": "(defcommand one)"}, ("table)", "table :size 9)"), "changed: one at"),
        ({"a": INSTANCE}, ("'x) 1", "'x) 2"), "changed: *d* at"),
    ],
    ids=[
        *("library", "package", "constant", "added twice", "still listed", "library's type"),
        *("used package", "local nickname", "import", "emptied table", "initialization"),
    ],
)
def test_it_is_drift(make_system, files, edit, words):
    app = make_system(**files, tests=check("(list t)"))
    assert not drift(app.test())
    app.sed("a", *edit)
    assert is_green(reply := app.test()) and words in drift(reply)


@pytest.mark.parametrize(
    ("text", "edit", "probe", "value"),
    [
        (
            "(defconstant +k+ 1) (defmethod g (x) 0) (defmethod g ((x (eql +k+))) :k)",
            ("+ 1", "+ 2"),
            "(list (g 1) (g 2))",
            "(0 :K)",
        ),
        (
            "(defstruct p x)",
            ("(defstruct p x)", "(defclass p () ())"),
            "(type-of (make-instance 'p))",
            "P",
        ),
        ("(define-condition c (error) ())", ("error", "warning"), "(subtypep 'c 'warning)", "T"),
        (
            "(defmacro m () 1) (defun note () (setf (get 'm :indent) 0)) (note)",
            ("() 1", "() 2"),
            "(m)",
            "2",
        ),
        (
            "(define-condition a () ((x :initform 1 :reader x))) (define-condition b (a) ())"
            "(define-condition c (b) ())",
            ("initform 1", "initform 2"),
            "(x (make-condition 'c))",
            "2",
        ),
        (TABLE + "(defcommand one)", ("*n* 1", "*n* 2"), "(funcall (gethash 'one *t*))", "2"),
        ("(defvar k 1)", ("defvar", "defconstant"), "(constantp 'k)", "T"),
    ],
    ids=[
        *("eql", "structure to class", "condition", "quoted macro", "parent condition"),
        *("setting", "variable to constant"),
    ],
)
def test_it_is_followed_without_drift(make_system, text, edit, probe, value):
    app = make_system(a=text).load()
    app.sed("a", *edit)
    assert not drift(synced(app)) and app.eval(probe).value == value


def test_a_dependency_that_is_dropped_and_put_back(make_system):
    listed = ':depends-on ("alexandria") '
    app = make_system(options=listed, a="(defun f () (alexandria:iota 2))").load()
    app.sed(f"{app.name}.asd", listed, ":version nil ")
    assert "f at" in drift(synced(app))
    app.sed(f"{app.name}.asd", ":version nil ", listed)
    assert not drift(synced(app))
    (app.folder / f"{app.name}.asd").unlink()
    assert "is missing" in app.system("sync")


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('(:file "a")', '(:file "a" :depends-on ("nope"))', '"nope" not found'),
        ('(:file "package")', '(:file "package" :depends-on ("a"))', "depend on each other"),
        (":serial t", ':serial t :depends-on ((:version "fiveam" "99"))', "version 99"),
        ('"package") (:file "a"', '"a") (:file "package"', "which comes later"),
    ],
)
def test_a_system_definition_that_cannot_be_built(make_system, old, new, words):
    app = make_system(a="(defun f () 1)", tests=check("(f)"))
    assert is_green(app.test())
    app.sed(f"{app.name}.asd", old, new)
    assert words in drift(app.test())
    app.sed(f"{app.name}.asd", new, old)
    assert is_green(reply := app.test()) and not drift(reply)


def test_a_suite_leaves_the_image(make_system):
    app = make_system(tests=f"(5am:def-suite old) (5am:in-suite old) {check('(+ 1)')}")
    assert is_green(app.test())
    app.sed("tests", "def-suite old", "def-suite new")
    assert "Unknown suite" in (reply := app.test()) and not is_green(reply)
    app.agent.tidy()
    app.sed("tests", "in-suite old", "in-suite new")
    assert is_green(reply := app.test()) and not drift(reply)


def test_methods_must_take_a_new_keyword_of_their_function(make_system):
    app = make_system(a="(defgeneric g (x &key a)) (defmethod g (x &key a) a)").load()
    app.sed("a", "a))", "a b))")
    assert "does not accept each of the &KEY" in app.system("sync")


def test_a_constant_of_alexandrias_may_change(make_system):
    constant = """(alexandria:define-constant +k+ "old" :test 'equal) (defun f () +k+)"""
    app = make_system(options=':depends-on ("alexandria")', a=constant).load()
    app.sed("a", "old", "new")
    assert not drift(synced(app)) and app.eval("(f)").value == '"new"'


def test_a_system_of_the_project_that_is_not_listed(make_system):
    other = make_system(a="(defun g () 1)").load()
    app = make_system(a="(defun f () 0)").load()
    app.sed("a", "() 0", f"() ({other.name}::g)")
    assert f"uses {other.name}, which its system does not" in drift(synced(app))


def test_a_library_that_a_build_has_found_unlisted_is_trusted(make_system):
    make_system(options=':depends-on ("alexandria")').load()
    app = make_system(a="(defpackage :APP-b (:use :alexandria))", b="(defun f () 'alexandria:iota)")
    app.load().sed("a", "(:use", "(:export #:g) (:use")
    assert not drift(synced(app))


@pytest.mark.parametrize("form", ["(import 'alexandria:lastcar)", "(use-package :alexandria)"])
@pytest.mark.parametrize("end", ["undo", "file"])
def test_names_that_only_the_image_has_taken_in(make_system, form, end):
    listed = ':depends-on ("alexandria")'
    app = make_system(options=listed, a="(defun f () 1)", tests=check("(= 1 (f))")).load()
    app.test()
    app.eval(form)
    app.sed("a", "() 1", "() (lastcar '(1))")
    assert is_green(reply := app.test()) and "In no file that a system lists: the" in drift(reply)
    if end == "undo":
        app.agent.image("undo")
    else:
        app.sed("a", "(defun", f"(eval-when (:compile-toplevel :load-toplevel) {form}) (defun")
    assert is_green(reply := app.test()) == (end == "file") and not drift(reply), reply


def test_a_class_that_undo_has_put_back_is_no_drift(make_system):
    app = make_system(a="(defclass c () (x))").load()
    app.eval("(defclass c () (x y))")
    app.agent.image("undo")
    assert not drift(synced(app))


def test_a_link_is_followed_wherever_it_leads(make_system):
    app = make_system(a="(defun f () 1)")
    link, text = app.folder / "a.lisp", (app.folder / "a.lisp").read_text()
    link.rename(app.folder / "one.lisp")
    (app.folder / "two.lisp").write_text(text.replace("() 1", "() 2"))
    link.symlink_to("one.lisp")
    app.load()
    link.unlink()
    link.symlink_to("two.lisp")
    assert app.eval("(f)").value == "2"
    link.unlink()
    link.write_text(text.replace("() 1", "() 3"))
    assert app.eval("(f)").value == "3" and not drift(synced(app))


def test_a_renamed_file_keeps_its_variables(make_system):
    app = make_system(a="(defparameter *t* (list 1))").load()
    app.eval("(push 0 *t*)")
    (app.folder / "a.lisp").rename(app.folder / "c.lisp")
    app.sed(f"{app.name}.asd", '"a"', '"c"')
    assert not drift(synced(app)) and app.eval("*t*").value == "(0 1)"


def test_a_nickname_and_a_locked_packages_function_leave_the_image(make_system):
    app = make_system(a="(defun f () 1)\n(defun g ())")
    app.sed("package", "(:use :cl)", "(:use :cl) (:lock t) (:nicknames :APP-nick)")
    app.load().sed("package", f"(:nicknames :{app.name}-nick)", "")
    app.sed("a", "(defun g ())", "")
    assert app.eval(f"(list (find-package :{app.name}-nick) (fboundp 'g))").value == "(NIL NIL)"
    app.eval("(sb-ext:unlock-package *package*)")


@pytest.mark.parametrize("form", ['(asdf:load-system "APP" :force t)', '(load "APP/a.lisp")'])
def test_what_an_evaluated_reload_resets_is_said(make_system, form):
    app = make_system(a="(defparameter *t* (list 1)) (defvar *kept* (list 1))").load()
    loaded = int(time.time())
    eventually(lambda: time.time() > loaded + 1.1)  # ASDF dates a load in whole seconds.
    app.sed("a", "(defvar", "(defun f ()) (defvar")
    assert "which reset *t*. " in app.eval(form.replace("APP", app.name))
    assert "loaded again" not in app.system("load")
    reply = app.agent.call("lisp_compile", file=str(app.folder / "a.lisp"))
    assert reply.count("*t*") == 1, reply


@pytest.mark.parametrize(
    "expansion",
    [
        "(let ((n 0)) (defun f () 1 (incf n)))",
        "(progn (defvar n) (setf n (list 0)) (defun f () 1))",
    ],
)
def test_what_a_macro_resets_as_it_is_recompiled_is_said(make_system, expansion):
    app = make_system(a=f"(defmacro make () '{expansion}) (make)").load()
    app.sed("a", "() 1", "() 2")
    assert "Reset n." in synced(app)


@pytest.mark.parametrize("edit", [("(x)", "(x &key)"), ("(defgeneric g (x))", "")])
def test_methods_that_go_with_their_generic_function_are_named(make_system, edit):
    app = make_system(a="(defgeneric g (x)) (defmethod g (x) x)").load()
    app.eval("(defmethod g ((x string)) 2)")
    app.sed("a", *edit)
    assert "not in the files: g (string)." in app.eval("(g 1)")


@pytest.mark.parametrize("definer", ["defun", "defmethod"])
def test_a_probe_follows_a_rename_and_its_undoing(make_system, definer):
    app = make_system(a=f"({definer} old (x) x)").load()
    app.agent.call("lisp_probe", action="add", symbol=f"{app.name}::old")
    app.agent.call("lisp_edit", action="rename", name=f"{app.name}::old", to="new")
    app.eval("(new 1)")
    assert "NEW: 1 call" in app.agent.call("lisp_probe", action="list")
    app.agent.image("undo")
    app.eval("(old 2)")
    assert "OLD: 2 calls" in app.agent.call("lisp_probe", action="list")
    app.agent.call("lisp_probe", action="remove", symbol=f"{app.name}::old")


def test_the_reset_of_a_closure_is_said(make_system):
    app = make_system(a="(let ((n 0)) (defun next () (incf n)) (defun peek () n))").load()
    app.sed("a", "() n)", "() (- n))")
    assert "Reset n." in synced(app)


def test_what_ran_before_an_error_is_not_run_again(make_system):
    app = make_system(a="(defvar *r* nil)").load()
    app.sed("a", "nil)", 'nil)\n(push 1 *r*)\n(defparameter *v* (error "no"))')
    assert app.system("sync").job
    app.agent.debug("abort")
    app.sed("a", '(error "no")', "0")
    assert not drift(synced(app)) and app.eval("*r*").value == "(1)"


def test_a_test_follows_its_fixture(make_system):
    fixture = "(5am:def-fixture fx () (let ((v 1)) (&body)))"
    app = make_system(
        a="", tests=f"{fixture}(5am:test it (5am:with-fixture fx () (5am:is (= v 1))))"
    )
    assert is_green(app.test())
    app.sed("tests", "((v 1))", "((v 2))")
    assert is_red(app.test())


def test_a_stub_and_a_pushed_feature_are_drift(make_system):
    app = make_system(a="(defun f () #+hurry 0 1) (defun g () 2)").load()
    app.eval("(setf (fdefinition 'f) #'g) (push :hurry *features*)")
    assert "Not as in the files: f." in (line := drift(synced(app))) and ":HURRY" in line
    app.agent.image("undo")
    app.agent.image("undo")
    assert not drift(synced(app))


@pytest.mark.parametrize(
    ("text", "dropped", "probe", "value"),
    [
        ("(declaim (special x))", "(declaim (special x))", "(let ((x 1)) x (boundp 'x))", "NIL"),
        (
            "(declaim (special x))\n(defvar x)",
            "(declaim (special x))",
            "(let ((x 1)) (boundp 'x))",
            "T",
        ),
        ("(defstruct (p (:print-object list)))", "(:print-object list)", "(make-p)", "#S(P)"),
    ],
)
def test_what_a_form_no_longer_says_is_taken_back(make_system, text, dropped, probe, value):
    app = make_system(a=text).load()
    app.sed("a", dropped, "")
    assert not drift(app.system("sync")) and app.eval(probe).value == value


@pytest.mark.parametrize(
    ("text", "old", "new"),
    [
        ("(unless (fboundp 'k) (defun k () 1))", "1", "2"),
        ("(unless (boundp 'k) (defconstant k 1))", "1", "2"),
        ("(when (plusp 1) (defun k ()))", "1", "0"),
    ],
)
def test_a_definition_that_its_condition_passes_over_is_drift(make_system, text, old, new):
    app = make_system(a=f"{text}\n(when t (defun other () :old))").load()
    app.sed("a", old, new)
    app.sed("a", ":old", ":new")
    assert drift(app.system("sync")).endswith("the image has the old version: k.")


def test_an_export_that_differs_only_in_its_number_is_a_change(make_system):
    app = make_system(a="(defpackage #:numbered (:export #:run2))").load()
    app.sed("a", "run2", "run3")
    app.system("sync")
    assert app.eval('(nth-value 1 (find-symbol "RUN3" :numbered))').value == ":EXTERNAL"
