"""Undo in a project: an edit goes from the file too, and the verdicts stay honest."""

import pytest

from tests.sync.conftest import check, drift, is_green

A = """(defmacro k () 1)

(defun rate () (* 10 (k)))

(defparameter *db* (list 1))

(defmethod size ((x integer)) 1)"""
PROBE = "(list (rate) *db* (ignore-errors (size 0)) (fboundp 'new) (boundp '*new*))"


@pytest.fixture
def app(make_system):
    app = make_system(a=A, tests=check("(= 10 (rate))")).load()
    app.text = lambda: (app.folder / "a.lisp").read_text()
    app.eval("(nconc *db* (list 2))")
    return app


def test_each_kind_of_edit_is_taken_back(app):
    text, state = app.text(), app.eval(PROBE).value
    for edit in [
        ("rate", "(defun rate () 20)"),
        ("rate", "(defun new () 20)"),
        ("k", "(defmacro k () 2)"),
        ("*db*", "(defparameter *db* nil)"),
        ("size",),
        ("rate", "(defvar *new* 1)\n\n(defun new ())", "insert_after"),
        ("rate", "(defun rate () (let ((1 2))))"),
    ]:
        app.edit("a", *edit)
        app.test()
        assert app.text() != text
        assert (reply := app.agent.image("undo")).startswith("Undid"), reply
        assert "Reset" not in reply
        assert (app.text(), app.eval(PROBE).value) == (text, state), (edit, reply)
        assert is_green(reply := app.test()) and not drift(reply), edit


def test_other_changes_to_the_file_stay(app):
    app.edit("a", "rate", "(defun rate () 20)")
    assert "replaced rate (from a.lisp)" in app.agent.image("changes")
    app.sed("a", "integer)) 1", "integer)) 2")
    app.sed("a", "(defmacro k", ";; Mine.\n(defmacro k")
    app.agent.image("undo")
    assert app.eval("(list (rate) (size 0))").value == "(10 2)" and ";; Mine." in app.text()

    app.edit("a", "rate", "(defun rate () 20)")
    app.sed("a", "20", "30")
    assert "has changed in" in (reply := app.agent.image("undo")) and reply.is_error
    assert app.eval("(rate)").value == "30"


def test_an_experiment_is_taken_back_with_what_the_files_compiled_against_it(app):
    app.eval("(defmacro k () 9)")
    app.sed("a", "(* 10 (k))", "(* (k) 10)")
    assert app.eval("(rate)").value == "90"
    assert "Recompiled rate" in app.agent.image("undo")
    assert is_green(reply := app.test()) and not drift(reply)

    app.eval("(5am:test it (5am:fail)) (5am:test more (5am:fail)) (defparameter *db* nil)")
    for _ in range(3):
        app.agent.image("undo")
    assert is_green(reply := app.test()) and not drift(reply)
    assert app.eval("*db*").value == "(1 2)"


def test_a_reload_gives_back_the_data_that_it_reset(app):
    app.agent.call("lisp_compile", file=str(app.folder / "a.lisp"))
    assert app.eval("*db*").value == "(1)"
    app.agent.image("undo")
    assert app.eval("*db*").value == "(1 2)"
    assert is_green(reply := app.test()) and not drift(reply)


def test_an_edit_is_taken_back_after_a_replay(make_system, start_agent):
    app = make_system(agent=start_agent(), a=A).load()
    text = (file := app.folder / "a.lisp").read_text()
    app.edit("a", "rate", "(defun rate () 20)")
    assert "; 0 failed" in app.agent.image("restart", replay=True, timeout=300)
    app.agent.image("undo")
    assert file.read_text() == text and app.eval("(rate)").value == "10"


def test_a_newer_definition_outlasts_the_undoing_of_an_edit(app):
    app.edit("a", "rate", "(defun rate () 20)")
    number = app.agent.image("changes").find_one(rf"(\d+): DEFUN RATE, in {app.name.upper()}")
    app.eval("(defun rate () 30)")
    assert "stays so in the image" in app.agent.image("undo", change=number)
    assert app.eval("(rate)").value == "30" and "(* 10 (k))" in app.text()
    app.agent.image("undo")
    assert is_green(reply := app.test()) and not drift(reply)


def test_what_comes_back_has_no_old_macro_in_it(app):
    app.eval("(defun rate () 0)")
    app.sed("a", "k () 1", "k () 2")
    assert app.eval("(rate)").value == "0"
    app.agent.image("undo")
    assert app.eval("(rate)").value == "20"


def test_a_macros_users_follow_the_undoing_of_its_helper(make_system):
    app = make_system(a="(defun h () 1)", b="(defmacro m () (h))\n(defun f () (m))").load()
    app.eval("(defun h () 2)")
    app.sed("b", "f () (m)", "f () (+ (m))")
    assert app.eval("(f)").value == "2"
    app.agent.image("undo")
    assert app.eval("(f)").value == "1"


def test_a_value_that_the_file_has_defined_since_stays(app):
    app.eval("(setf *db* :mine)")
    app.sed("a", "(list 1)", "(list 5)")
    assert app.eval("*db*").value == "(5)"
    assert "defined again since" in app.agent.image("undo") and app.eval("*db*").value == "(5)"
