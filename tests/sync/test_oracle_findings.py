"""Small cases of the faults that the oracle has found."""

import pytest

from tests.sync.conftest import check, drift, is_green

LATE = "A fresh build may need it before it has it: "
USER = "(defpackage :APP-user (:use :cl :APP))\n(in-package :APP-user)\n"


def synced(app):
    reply = app.system("sync")
    assert not reply.is_error and "[debugger" not in reply, reply
    return reply


def test_a_recompiled_definition_does_not_replace_a_later_one(make_system):
    app = make_system(
        a="(defmacro k () 1)\n(defmethod size ((x t)) (k))", b="(defmethod size ((x t)) :later)"
    ).load()
    app.sed("a", "() 1", "() 2")
    assert app.eval("(size 0)").value == ":LATER"


def test_a_function_that_one_file_defines_twice_fails_a_build(make_system):
    app = make_system(a="(defun f () 1)").load()
    app.sed("a", "1)", "1)\n(defun f () 2)")
    assert "Defined twice in one file, which fails a build: f" in drift(synced(app))


@pytest.mark.parametrize(
    ("definition", "use", "name"),
    [
        ("(defun f () 1)", "(defun g () (f))\n(defvar *v* (g))", "f"),
        ("(defun f () 1)", "(defun g () (f))\n(let ((n (g))) (defun h () n))", "f"),
        ("(defun f () 1)", "(defmacro m () '(f))\n(defvar *v* (m))", "f"),
        ("(defmacro j () 1)", "(defmacro k () '(j))\n(defun f () (k))", "j"),
        ("(define-symbol-macro s 1)", "(defun f () s)", "s"),
        ("(defvar *v* 1)", "(defun f () (let ((*v* 2)) (symbol-value '*v*)))", "*v*"),
        ("(defclass c () ())", "(defmethod size ((x c)) 1)", "c"),
        ("(defstruct p)", "(defstruct (q (:include p)))", "p"),
    ],
)
def test_files_in_an_order_that_a_build_cannot_follow(make_system, definition, use, name):
    app = make_system(a=definition, b=use).load()
    right, wrong = '(:file "a") (:file "b")', '(:file "b") (:file "a")'
    app.sed(f"{app.name}.asd", right, wrong)
    assert f"{LATE}{name} at" in drift(synced(app))
    app.sed(f"{app.name}.asd", wrong, right)
    assert not drift(synced(app))


def test_an_order_that_a_build_has_got_through_is_trusted(make_system):
    app = make_system(
        a="(defun f (x) (if x (g) 1))\n(defvar *v* (f nil))", b="(defun g () 2)\n(defun h () 3)"
    ).load()
    app.sed("b", "2)", "4)")
    assert not drift(synced(app))
    app.sed("a", "(g) 1", "(g) (h)")
    assert f"{LATE}h at" in drift(synced(app))


def test_what_only_looks_like_an_early_use_is_no_drift(make_system):
    app = make_system(a="", b="(defclass shape () ())\n(defun f () 1)").load()
    forms = "(defmacro m (shape) `(list ,shape (load-time-value (f))))\n(defun g (shape) shape)"
    app.sed("a", ")\n", f")\n{forms}\n(defvar *v* (g 1))\n(defun h () (load-time-value (g 2)))")
    assert not drift(synced(app))


def test_a_user_that_comes_first_does_not_keep_the_old_copy(make_system):
    app = make_system(a="(defun user () (k))", b="(declaim (inline k))\n(defun k () 1)").load()
    app.sed("b", "() 1", "() 2")
    assert app.eval("(user)").value == "2"


def test_a_constant_follows_a_function_that_a_macro_calls_for_it(make_system):
    app = make_system(a="(defun f () 1)\n(defmacro m () '(f))", b="(defconstant +c+ (m))").load()
    app.sed("a", "() 1", "() 2")
    assert app.eval("+c+").value == "2"


@pytest.mark.parametrize(
    ("definition", "use"),
    [
        ("(defun f () 1)", "(let ((n (f))) (defun v () n))"),
        ("(defclass c () ((a :initform 1)))", "(defvar v (make-instance 'c))"),
        ("(let ((n 1)) (defun f () n))", "(defvar v (f))"),
        ("(flet ((n () 1)) (defun f () (n)))", "(defvar v (f))"),
        ("(let (n) (setf n 1) (defun f () n))", "(defvar v (f))"),
        ("(deftype k () '(eql 1))", "(defvar v (typep 2 'k))"),
    ],
)
def test_a_value_that_old_code_computed_is_drift(make_system, definition, use):
    app = make_system(a=definition, b=use).load()
    app.sed("a", " 1)", " 2)")
    assert "code that it uses has changed: v at" in drift(synced(app))


def test_what_a_reset_has_wiped_out_does_not_come_back_with_the_old_text(make_system):
    app = make_system(a="(defparameter *list* (list 1))", b="(push 0 *list*)").load()
    for old, new in (("1)", "2)"), ("2)", "1)")):
        app.sed("a", old, new)
        assert "(push 0 *list*)" in drift(synced(app))


def test_a_new_assignment_outdates_the_values_that_come_after_it(make_system):
    app = make_system(a="(defvar *n* 1)\n(defvar *early* *n*)", b="(defvar *late* *n*)").load()
    app.sed("a", "(defvar *early* *n*)", "(defvar *early* *n*)\n(setf *n* 2)")
    assert "*late*" in (said := drift(synced(app))) and "*early*" not in said


def test_a_function_may_become_generic_and_go_back(make_system):
    plain, generic = "(defun f () 1)", "(defgeneric f () (:method () 2))"
    app = make_system(a=plain, b="(defvar *v* (f))").load()
    app.sed("a", plain, generic)
    assert "Removed" not in (reply := synced(app)) and "*v*" in drift(reply)
    app.sed("a", generic, plain)
    assert not drift(synced(app))


@pytest.mark.parametrize("old", ["(defconstant k 1)", "(define-symbol-macro k 1)"])
def test_a_constant_or_symbol_macro_leaves_the_image(make_system, old):
    app = make_system(a=old).load()
    app.sed("a", old, "")
    assert synced(app) == "Removed k."
    assert app.eval("(list (boundp 'k) (macroexpand 'k) (let ((k 2)) k))") == "=> (NIL K 2)"


def test_a_structure_that_another_includes_may_change(make_system):
    app = make_system(
        a="(defstruct p x)\n(defstruct (q (:include p)) y)", b="(defstruct (r (:include q)))"
    ).load()
    app.sed("a", "p x", "p w x")
    assert "warning" not in synced(app)
    assert app.eval("(loop for f in '(p-x q-x r-x) sum (funcall f (make-r :x 1)))") == "=> 3"


def test_a_structure_whose_slots_change_places_can_be_made(make_system):
    app = make_system(a="(defmacro k () 1)\n(defstruct p (x 1) (y 2))").load()
    app.sed("a", "(x 1) (y 2)", "(y 2) (x (k))")
    assert app.eval("(funcall 'make-p)").value == "#S(P :Y 2 :X 1)"


def test_an_accessor_that_is_dropped_leaves_the_image(make_system):
    app = make_system(a="(defclass c () ((x :accessor x)))", b="(defun f (c) (x c))").load()
    app.sed("a", " :accessor x", "")
    assert "Now broken: f at" in synced(app)
    assert app.eval("(list (fboundp 'x) (fboundp '(setf x)))") == "=> (NIL NIL)"


def test_an_export_that_was_forgotten_joins_a_method_to_its_function(make_system):
    app = make_system(a="(defgeneric size (x))", b=USER + "(defmethod size ((x t)) 1)").load()
    app.sed("package", "(:export ", "(:export #:size")
    assert not drift(synced(app)) and app.eval("(size 0)") == "=> 1"


def test_a_name_may_be_exported_as_its_namesake_is_deleted(make_system):
    app = make_system(a="", b=USER + "(defun f () 1)").load()
    app.sed("package", "(:export ", "(:export #:f")
    app.sed("b", "(defun f () 1)", "")
    assert not drift(synced(app))


def test_an_import_that_is_dropped_leaves_the_package(make_system):
    user = "(defpackage :APP-user (:use :cl) (:import-from :APP #:f))\n(in-package :APP-user)\n"
    app = make_system(a="(defun f () 1)", b=user + "(defun g () (f))").load()
    app.sed("b", " #:f", "")
    assert "Removed the import of f" in synced(app)
    assert app.eval(f"(ignore-errors ({app.name}-user::g))").value == "NIL"


def test_what_was_loaded_to_read_a_broken_file_is_put_back(make_system):
    app = make_system(a="(eval-when (:compile-toplevel :load-toplevel) (defun f () 1))").load()
    app.sed("a", "1))", "2)) (nowhere:f)")
    assert "NOWHERE" in drift(app.eval("1"))
    app.sed("a", "2)) (nowhere:f)", "1))")
    assert app.eval("(f)").value == "1"


def test_an_accessor_leaves_though_its_class_was_defined_again_first(make_system):
    definition = "(defclass c () ((x :accessor x)))"
    app = make_system(exports="#:c", a=definition, b=USER + "(defun f () 1)").load()
    app.sed("a", definition, "")
    app.sed("b", "(defun f", f"{definition}\n(defun f")
    app.edit("b", "f", "(defun f () 2)")
    assert app.eval("(list (fboundp 'x) (fboundp '(setf x)))").value == "(NIL NIL)"


@pytest.mark.parametrize(
    ("version", "use"),
    [
        ("(defmacro k () N)", "(k)"),
        ("(declaim (inline k))\n(defun k () N)", "(k)"),
        ("(define-compiler-macro k () N)", "(k)"),
        ("(define-symbol-macro k N)", "k"),
        (
            "(eval-when (:compile-toplevel :load-toplevel) (defun k () N))",
            "(macrolet ((m () (k))) (m))",
        ),
    ],
)
def test_a_user_between_two_versions_gets_the_first(make_system, version, use):
    first, second = (version.replace("N", number) for number in "12")
    app = make_system(a=first, b=f"(defun f () (list 0 {use}))", c=f"{second}\n(defun g () {use})")
    app.load().sed("b", "list 0", "list 9")
    assert app.eval(f"(list (f) (g) (funcall (compile nil '(lambda () {use}))))").value == (
        "((9 1) 2 2)"
    )


def test_an_edit_of_a_file_that_is_not_loaded_brings_the_macros_that_it_needs(make_system):
    app = make_system(a="").load()
    definer = "(defmacro define-k (name n) `(defun ,name () ,n))"
    app.write("loose.lisp", f"(in-package :APP)\n{definer}\n(defun other ())\n(define-k f 1)\n")
    assert "Compiled define-k" in app.edit("loose", "f", "(define-k f 2)")
    assert app.eval("(list (f) (fboundp 'other))").value == "(2 NIL)"


def test_an_error_in_a_file_that_no_system_lists_does_not_stop_a_test(make_system):
    app = make_system(a="", tests=check("(= 1 1)")).load()
    app.edit("loose", None, f'(in-package :{app.name})\n(defvar *v* (error "No"))', "append")
    app.agent.tidy()
    assert is_green(reply := app.test()) and "loose.lisp did not load" in drift(reply)


def test_a_proclamation_outlasts_its_function(make_system):
    app = make_system(a="(declaim (inline f))\n(defun f () 1)").load()
    app.sed("a", "(defun f () 1)", "")
    assert app.eval("(sb-int:info :function :inlinep 'f)").value == "INLINE"


def test_a_variable_follows_only_the_bindings_that_it_uses(make_system):
    app = make_system(a="(let ((n 1)) (defparameter *n* n) (defparameter *db* (list 0)))").load()
    app.eval("(push :kept *db*)")
    app.sed("a", "n 1", "n 2")
    assert app.eval("(list *n* *db*)").value == "(2 (:KEPT 0))"


@pytest.mark.parametrize(
    ("old", "new"),
    [("g () (f)", "g () 0"), ("*v* (g)", "*v* 0"), ("(defvar *v* (g))", "'gone")],
)
def test_a_value_is_outdated_while_it_seems_not_to_use_a_function(make_system, old, new):
    app = make_system(a="(defun f () 1)", b="(defun g () (f))\n(defvar *v* (g))").load()
    for file, before, after in (("b", old, new), ("a", "1", "2"), ("b", new, old)):
        app.sed(file, before, after)
        assert "*v*" in drift(synced(app))
    app.sed("a", "2", "1")
    assert not drift(synced(app))


def test_a_function_that_has_been_away_still_outdates_a_value(make_system):
    app = make_system(a="(defun old () 1)\n(defun g () (old))\n(defvar *v* (g))").load()
    for names in (("old", "new"), ("new", "old")):
        app.sed("a", *names)
        reply = synced(app)
    assert not drift(reply)
    app.sed("a", "1", "2")
    assert "*v*" in drift(synced(app))


def test_two_versions_may_change_places(make_system):
    one, two = "(defmethod k (x) 1)\n", "(defmethod k (x) 2)\n"
    app = make_system(a=one + two).load()
    for old, new, value in ((one + two, two + one, "1"), (two + one, one + two, "2")):
        app.sed("a", old, new)
        assert app.eval("(k 0)").value == value
