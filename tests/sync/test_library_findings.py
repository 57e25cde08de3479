"""Small forms of what editing Debian's libraries has shown."""

from tests.sync.conftest import check, drift, is_green, is_red


def test_a_locked_package_follows_its_files(make_system, start_agent):
    app = make_system(
        agent=start_agent(),
        exports="#:f #:g) (:lock t",
        a="(defun f () 1)\n(defun g () 2)",
        tests=check("(eql 1 (f))"),
    )
    status = '(nth-value 1 (find-symbol "G"))'
    assert is_green(app.test())
    app.sed("a", "(defun f () 1)", "")
    app.sed("package", "#:g", "")
    assert is_red(reply := app.test()) and not drift(reply), reply
    assert app.eval(status).value == ":INTERNAL"
    app.sed("package", "#:f", "#:f #:g")
    assert app.eval(status).value == ":EXTERNAL"


def test_a_change_reaches_no_further_than_it_must(make_system):
    app = make_system(
        a="""(defmacro m () 1)
        (defun hint () (setf (get 'm :indent) 1))
        (hint)
        (declaim (inline one two))
        (defun one () :old)
        (defun two () 2)
        (defun user () (two))"""
    ).load()
    app.sed("a", "m () 1", "m () 2")
    app.sed("a", ":old", ":new")
    assert app.system("sync") == "Compiled m, one."


def test_an_error_that_old_instances_may_have_caused_says_so(make_system):
    app = make_system(
        a="(defstruct pt x)\n(defvar *pt* (make-pt :x 1))",
        b="(defun f () 1)",
    ).load()
    app.sed("a", "pt x", "pt z x")
    app.sed("b", "(defun f () 1)", "(defparameter *x* (pt-x *pt*))")
    assert "lisp_image restart makes them anew" in app.system("sync")
