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
