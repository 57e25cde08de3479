"""In a person's image nothing happens unasked, and a whole reload needs their consent."""

import os

import pytest

from tests.support.person import open_person
from tests.sync.conftest import System, check, drift, is_green, is_red

FILES = {
    "a": "(defun rate () 10)\n(defun gone () 0)\n(defparameter *table* (list 1))",
    "b": "(defun theirs () :file)",
    "tests": check("(= 20 (rate))"),
}


@pytest.fixture
def person(home, project):
    with open_person(home, project) as person:
        person("(test-slime)")
        yield person


@pytest.fixture
def app(person, project):
    """A system that the person has loaded and worked in. No agent has come yet."""
    app = System(None, project, **FILES)
    person.repl("(require :asdf)")
    person.repl(
        f'(progn (asdf:load-asd "{app.folder}/{app.name}.asd") (asdf:load-system "{app.name}"))'
    )
    person.repl(f"(progn (push 0 {app.name}::*table*) (defun {app.name}::theirs () :person))")
    person("(test-share)")
    return app


def test_changes_wait_to_be_asked_for(app, start_agent):
    app.agent = start_agent()
    app.agent.pid(timeout=300)
    assert app.eval("(rate)").value == "10"
    app.sed("a", "10", "20")
    reply = app.eval("(rate)")
    assert reply.value == "10" and "Newer in the files: rate" in drift(reply)
    assert is_green(reply := app.test()) and drift(reply) == "[drift] Not as in the files: theirs."
    assert app.eval("(list *table* (theirs))") == "=> ((0 1) :PERSON)"


def test_a_file_that_changed_before_we_came(app, person, start_agent):
    app.sed("a", "10)\n(defun gone () 0)", "20)")
    later = (app.folder / "a.lisp").stat().st_mtime + 1
    os.utime(app.folder / "a.lisp", (later, later))
    app.agent = start_agent()
    app.agent.pid(timeout=300)
    assert "is not known" in drift(app.eval("(rate)"))
    assert is_green(reply := app.test()) and "resets *table*" in drift(reply)
    assert app.eval("(list *table* (fboundp 'gone))") == "=> ((0 1) NIL)"

    file = str(app.folder / "a.lisp")
    for answer, table in (
        ('(lisply-bridge-decline "no")', "(0 1)"),
        ("(lisply-bridge-approve)", "(1)"),
    ):
        held = app.agent.begin("lisp_compile", file=file, timeout=300)
        person("(test-await (lisply-bridge--entries :approval))")
        person.sees("This resets *table*")
        person(answer)
        held.result()
        assert app.eval("*table*").value == table
    assert "is not known" not in app.test()


def test_the_persons_own_reload_is_noticed(app, person, start_agent):
    app.agent = start_agent()
    app.sed("a", "(list 1)", "(list 2)")
    later = (app.folder / "a.lisp").stat().st_mtime + 1
    os.utime(app.folder / "a.lisp", (later - 1, later - 1))
    person.repl(f'(asdf:load-system "{app.name}" :force t)')
    person.repl(f"(push 0 {app.name}::*table*)")
    app.system("sync")
    assert app.eval("*table*") == "=> (0 2)"


def test_a_library_outside_the_project_that_the_person_loaded(
    person, project, tmp_path, start_agent
):
    table = "(defparameter *table* (list 1))"
    library = System(None, tmp_path, a=f"(defmacro k () 10)\n{table}\n(defun theirs () :file)")
    app = System(
        None,
        project,
        options=f':depends-on ("{library.name}")',
        a=f"(defun rate () ({library.name}::k))",
        tests=check("(= 20 (rate))"),
    )
    person.repl("(require :asdf)")
    for each in (library, app):
        person.repl(f'(asdf:load-asd "{each.folder}/{each.name}.asd")')
    person.repl(f'(asdf:load-system "{app.name}")')
    person.repl(f"(push 0 {library.name}::*table*) (defun {library.name}::theirs () :person)")
    person("(test-share)")
    app.agent = library.agent = start_agent()
    assert is_red(app.test())

    library.sed("a", " 10)", " 20)")
    later = (library.folder / "a.lisp").stat().st_mtime + 1
    os.utime(library.folder / "a.lisp", (later, later))
    assert is_green(reply := app.test()) and "Not as in the files: theirs" in drift(reply)
    assert library.eval("(list *table* (theirs))").value == "((0 1) :PERSON)"


def test_what_the_person_has_loaded_by_hand_is_not_run_again(app, person, start_agent):
    app.agent, file = start_agent(), app.folder / "a.lisp"
    app.sed("a", "(list 1))", "(list 2))\n(push :once *table*)")
    later = file.stat().st_mtime + 5
    os.utime(file, (later, later))
    person.repl(f'(load (compile-file "{file}"))')
    app.system("sync")
    assert app.eval("*table*").value == "(:ONCE 2)"

    app.sed("a", "(list 2)", "(list 3)")
    person.repl(f"(progn (defparameter {app.name}::*table* (list 3)) (push 0 {app.name}::*table*))")
    assert "Reset" not in app.system("sync") and app.eval("*table*").value == "(0 3)"
