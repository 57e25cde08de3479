"""A verdict carries [drift] when the image differs from a fresh build, and only then."""

import pytest

from tests.sync.conftest import check, drift, is_green, is_red

WRONG, RIGHT = "(defun rate () 10)", "(defun rate () 20)"
WANTS_20 = check("(= 20 (rate))")


@pytest.mark.parametrize("mend", [RIGHT, "(setf (fdefinition 'rate) (lambda () 20))"])
def test_a_function_that_is_mended_only_in_the_image(make_system, mend):
    app = make_system(a=WRONG, tests=WANTS_20)
    assert is_red(reply := app.test()) and not drift(reply)
    app.eval(mend)
    assert is_green(reply := app.test()) and "Not as in the files: rate." in drift(reply)
    if mend == RIGHT:
        assert is_red(app.test(clean=True))
    app.sed("a", "10", "20")
    assert is_green(reply := app.test()) and not drift(reply)


def test_what_does_not_differ_is_no_drift(make_system):
    made = "(eval '(defun made () 0)) (defun user () (made) (also-made))"
    app = make_system(
        a=f"{RIGHT} (defvar *data* nil) {made}",
        tests=check("(and (eval '(defun also-made () 0)) (= 20 (rate)))"),
    ).load()
    app.eval("(defun rate () 5)")
    app.eval("(defun  RATE ()\n ;; As the file has it.\n 20) (push 1 *data*) (trace rate)")
    app.agent.eval("(defun scratch () 1)")
    for _ in range(2):
        assert is_green(reply := app.test()) and not drift(reply)


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("(defun extra () 1)", "In no file that a system lists: extra"),
        ("(defmethod print-object ((x pt) s) 1)", "print-object (pt t)"),
        ("(fmakunbound 'spare)", "Removed from the image: spare"),
        ("(defparameter *n* 2)", "Not as in the files: *n*"),
        ("(defclass pt () (x))", "Not as in the files: pt"),
        ("(5am:test it (5am:pass))", "Not as in the files: test it"),
    ],
)
def test_other_experiments_are_drift(make_system, code, words):
    app = make_system(
        a=f"{RIGHT} (defun spare ()) (defparameter *n* 1) (defclass pt () ())", tests=WANTS_20
    )
    app.test()
    app.eval(code)
    assert is_green(reply := app.test()) and words in drift(reply)


@pytest.mark.parametrize("way_back", ["undo", "setf", "file"])
def test_a_verdict_names_the_variables_that_the_agent_has_assigned(make_system, way_back):
    tests = "(5am:test it (5am:is (= 2 *rate*)))"
    app = make_system(a="(defparameter *rate* 1)", tests=tests).load()
    app.eval("(setf *rate* 2)")
    reply = app.test()
    assert is_green(reply) and not drift(reply) and "would lack: *rate*." in reply, reply
    if way_back == "undo":
        app.agent.image("undo")
    elif way_back == "setf":
        app.eval("(setf *rate* 1)")
    else:
        app.sed("a", "1", "2")
    assert "would lack" not in app.test()


def test_a_defvar_keeps_its_value(make_system):
    app = make_system(a="(defvar *limit* 5)", tests=check("(= 5 *limit*)"))
    app.test()
    for old, new in (("5", "50"), ("50", "60")):
        app.sed("a", f" {old})", f" {new})")
        assert is_green(reply := app.test()) and "*limit*" in drift(reply)
    assert is_red(app.test(clean=True)) and app.eval("*limit*").value == "5"
    app.sed("a", "60", "5")
    assert is_green(reply := app.test()) and not drift(reply)


def test_a_value_that_old_code_computed(make_system):
    app = make_system(
        a=RIGHT + "\n(defparameter *total* (* 2 (rate)))", tests=check("(= 40 *total*)")
    )
    app.test()
    app.sed("a", "20", "10")
    assert is_green(reply := app.test()) and "*total* at " in drift(reply)
    app.sed("a", "10", "20")
    assert not drift(app.test())


def test_a_removed_variable_is_kept_and_named(make_system):
    app = make_system(a="(defvar *n* 1)", tests=check("(boundp '*n*)"))
    app.test()
    app.edit("a", "*n*")
    assert is_green(reply := app.test()) and "kept in the image: *n*" in drift(reply)
    app.eval("(makunbound '*n*)")
    assert is_red(reply := app.test()) and not drift(reply)


def test_a_file_that_no_system_lists(make_system):
    app = make_system(a="", tests=WANTS_20).load()
    reply = app.edit("loose", None, f"(in-package :{app.name})\n{RIGHT}", "append")
    assert "No loaded system lists" in drift(reply)
    assert is_green(reply := app.test()) and "In no file that a system lists: rate" in drift(reply)
    app.sed(f"{app.name}.asd", '(:file "a")', '(:file "a") (:file "loose")')
    assert is_green(reply := app.test()) and not drift(reply)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("(defmacro k () 20) (defun rate () (k))", "(defun rate () (k)) (defmacro k () 20)"),
        (RIGHT, "(defun h () 20) (defmacro k () (h)) (defun rate () (k))"),
    ],
)
def test_an_order_that_a_build_cannot_follow(make_system, before, after):
    app = make_system(a=before, tests=WANTS_20)
    app.test()
    app.sed("a", before, after)
    reply = app.test()
    assert reply.is_error or "A fresh build may need it before" in drift(reply)


def test_a_warning_that_would_fail_a_build(make_system):
    app = make_system(a=RIGHT + "\n(defun other () (+ 1 2))", tests=WANTS_20)
    app.test()
    app.sed("a", "(+ 1 2)", '(+ 1 "2")')
    assert is_green(reply := app.test()) and "warning in other" in drift(reply)


def test_a_changed_test_stays_in_its_suite(make_system):
    suite = "(5am:def-suite* all)\n(5am:test one (5am:pass))\n(5am:test two (5am:fail))"
    app = make_system(a="", tests=suite)
    app.test()
    app.eval("(5am:def-suite* other)")
    app.sed("tests", "(5am:fail)", "(5am:pass)")
    assert app.test(name="all").startswith("2 passed, 0 failed")


@pytest.mark.parametrize("way", ["load", "eval"])
def test_experiments_never_reach_the_fasl_cache(make_system, way):
    app = make_system(a="(defmacro k () 1)", b="(defun user () (k))").load()
    app.eval("(defmacro k () 99)")
    (app.folder / "b.lisp").touch()
    if way == "load":
        app.system("load")
    else:
        component = f'(asdf:find-component "{app.name}" "b")'
        app.eval(
            f"(asdf:perform 'asdf:compile-op {component}) (asdf:perform 'asdf:load-op {component})"
        )
        assert app.eval("(user)").value == "99"
    app.agent.image("restart", timeout=300)
    assert app.load().eval("(user)") == "=> 1"


def test_a_system_that_is_loaded_later_is_not_taken_from_an_older_build(make_system):
    app = make_system(a="(defmacro k () 10)", tests="(defun rate () (k))" + WANTS_20)
    assert is_red(app.test())
    app.agent.image("restart", timeout=300)
    app.load().sed("a", "10", "20")
    assert is_green(reply := app.test()) and not drift(reply)


@pytest.mark.parametrize("delegating", [False, True])
def test_a_test_op_does_not_load_synced_files_again(make_system, delegating):
    app = make_system(a="(defun rate () 10)", b="(defparameter *db* (list 1))")
    perform = ":perform (test-op (o c) (symbol-call :APP :rate))"
    app.write(
        f"{app.name}.asd",
        '(defsystem "APP" :serial t :components ((:file "package") (:file "a") (:file "b"))\n'
        + ':in-order-to ((test-op (test-op "APP/tests"))))\n'
        '(defsystem "APP/tests" :depends-on ("APP")\n' * delegating + f"{perform})\n",
    )
    assert "returned 10" in app.test()
    app.eval("(push 2 *db*)")
    app.sed("a", "10", "20")
    assert "returned 20" in (reply := app.test()) and "[warnings]" not in reply
    assert app.eval("*db*").value == "(2 1)"
