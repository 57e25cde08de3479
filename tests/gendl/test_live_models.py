"""Live models follow their definitions, in the real Gendl at SWANK_BRIDGE_TEST_GENDL.

That image must be on this machine, since it loads the tests' files.
"""

import contextlib
import os
import socket
import uuid

import pytest

from swank_bridge.wire import Symbol, dumps
from tests.support.agent import open_agent
from tests.sync.conftest import System, drift

MODEL = """
(defparameter *rate* 10)
(defparameter *waste* 1)
(defun waste () *waste*)

(define-object tread (box)
  :input-slots ((thickness 4 :settable))
  :computed-slots ((height (the thickness))))

(define-object stair (base-object)
  :input-slots ((steps 3 :settable)
                (span 100 :settable)
                (density 2))
  :computed-slots ((notes (make-hash-table))
                   (timber (+ (sum-elements (the treads) (the-element volume))
                              (the stringer volume)))
                   (mass (* (waste) (the density) (the timber))))
  :objects ((treads :type 'tread :sequence (:size (the steps)) :length (the span) :width 10)
            (stringer :type 'tread :length 100 :width 1)
            (posts :type 'tread :sequence (:indices '(:top)) :length 1 :width 1))
  :methods ((scaled ((by number)) (* by (the mass)))))

(define-object wide-stair (stair)
  :input-slots ((span 200 :settable)))

(define-object house (base-object)
  :computed-slots ((mass (the flight mass)))
  :objects ((flight :type 'stair :steps 1)))

(define-object estimate ()
  :input-slots (subject)
  :computed-slots ((price (* *rate* (the subject mass)))))

(defparameter *stair* (make-object 'stair))
"""
WORK = """
(defparameter *wide* (make-object 'wide-stair :steps 2))
(defparameter *house* (make-object 'house))
(defparameter *bids* (list (make-object 'estimate :subject *stair*)))
(defparameter *other* (make-object 'box :length 1 :width 1 :height 1))
(defparameter *tread* (theo *stair* (treads 2)))
(theo *tread* (set-slot! :thickness 5 :remember? nil))
(theo *stair* (set-slot! :span 10))
(setf (gethash 1 (theo *stair* notes)) :mine)
"""
MASSES = """(list (theo *stair* mass) (theo *wide* mass) (theo *house* mass)
                  (theo (first *bids*) price))"""
AT_FIRST, DOUBLED = "(3400 32800 8800 34000)", "(6800 65600 17600 68000)"
UPDATED = "Updated the live models: *house*, *stair* (keeping span, (treads 2) thickness), *wide*"
THINNER = """(define-object tread (box)
  :input-slots ((thickness 1 :settable)) :computed-slots ((height (the thickness))))"""


@pytest.fixture(scope="module")
def address():
    if not (address := os.environ.get("SWANK_BRIDGE_TEST_GENDL")):
        pytest.skip("needs Gendl: set SWANK_BRIDGE_TEST_GENDL to its SWANK's HOST:PORT")
    return address


@pytest.fixture(scope="module")
def bridge(address, tmp_path_factory):
    project = tmp_path_factory.mktemp("project").resolve()
    flags = ("--profile", "gendl", "--connect", address)
    with open_agent(tmp_path_factory.mktemp("state"), *flags, cwd=project) as agent:
        yield agent, project


@pytest.fixture
def app(bridge):
    app = System(*bridge, stair=MODEL)
    (app.folder / f"{app.name}.asd").unlink()
    old, app.name = app.name, f"stairs-{uuid.uuid4().hex[:8]}"  # The image outlives the run.
    app.sed("stair", old, "APP")
    app.write("package.lisp", "(gendl:define-package :APP)\n")
    app.write(
        f"{app.name}.asd",
        '(defsystem "APP" :serial t :components ((:file "package") (:file "stair")))',
    )
    assert "Updated" not in (reply := app.system("load")) and not reply.is_error, reply
    app.eval(WORK)
    assert masses(app) == AT_FIRST
    yield app
    app.discard()


def masses(app):
    return app.eval(MASSES).value


def undo(app):
    return app.agent.image("undo", timeout=300)


def is_in_step(app):
    return app.system("sync") == "No file has changed."


@contextlib.contextmanager
def person_who_evaluates(address, code, package):
    """Somebody on a plain SWANK connection, who stays after evaluating `code`."""
    host, _, port = address.rpartition(":")
    call = [Symbol("swank:interactive-eval"), code]
    request = dumps([Symbol(":emacs-rex"), call, package, Symbol("t"), 1]).encode()
    with socket.create_connection((host, int(port)), timeout=120) as link:
        link.sendall(b"%06x" % len(request) + request)
        with link.makefile("rb") as replies:
            while not replies.read(int(replies.read(6), 16)).startswith(b"(:return"):
                pass
        yield


def test_an_edit_and_its_undo(app):
    reply = app.edit("stair", "stair density", "(density 4)")
    assert UPDATED in reply and "the estimate in *bids*" in reply and "*other*" not in reply
    assert masses(app) == DOUBLED
    kept = app.eval(
        "(list (eq *tread* (theo *stair* (treads 2))) (gethash 1 (theo *stair* notes)))"
    )
    assert kept.value == "(T :MINE)"
    assert UPDATED in undo(app) and masses(app) == AT_FIRST and is_in_step(app)
    app.eval("(theo *tread* (set-slot! :thickness 4))")
    assert app.eval("(theo *stair* mass)").value == "3200"
    app.eval("(theo *stair* (set-slot! :steps 1))")
    assert app.eval("(theo *stair* mass)").value == "1600"


def test_a_change_on_disk(app):
    app.sed("stair", "(density 2)", "(density 4)")
    assert "Newer in the files: stair." in drift(app.eval("1"))
    reply = app.system("sync")
    assert "Compiled stair." in reply and UPDATED in reply and not drift(reply)
    assert masses(app) == DOUBLED


def test_an_evaluation_and_its_undo(app):
    reply = app.eval(THINNER + MASSES)
    assert reply.value == "(1600 8200 2200 16000)" and UPDATED in reply
    assert "[warnings]" not in reply
    assert drift(app.system("sync")) == "[drift] Not as in the files: tread."
    assert UPDATED in undo(app) and masses(app) == AT_FIRST and is_in_step(app)


def test_the_code_that_a_formula_uses(app):
    assert UPDATED in app.eval("(defun waste () 2)") and masses(app) == DOUBLED
    assert UPDATED in undo(app) and masses(app) == AT_FIRST
    assert UPDATED in app.edit("stair", "*waste*", "(defparameter *waste* 2)")
    assert masses(app) == DOUBLED
    assert UPDATED in undo(app) and masses(app) == AT_FIRST
    reply = app.eval("(setf *rate* 1)")
    assert "models: the estimate in *bids*" in reply and masses(app).endswith(" 3400)")


def test_a_set_value_outlasts_its_slot(app):
    assert "span = 10 in *stair*" in app.edit("stair", "stair span")
    assert UPDATED in undo(app) and masses(app) == AT_FIRST
    assert "(treads 2) thickness = 5 in" in app.edit("stair", "steps", "(steps 2 :settable)")
    assert app.eval("(theo *stair* mass)").value == "2400"
    assert UPDATED in undo(app) and masses(app) == AT_FIRST


def test_a_set_value_outlasts_its_child(app):
    app.eval("(theo *stair* stringer (set-slot! :thickness 9))")
    assert "stringer thickness = 9 in *stair*" in app.edit("stair", "stringer")
    undo(app)
    assert app.eval("(theo *stair* stringer volume)").value == "900"


def test_what_leaves_the_file_leaves_the_image(app):
    for name, use in ("stair density", "density"), ("stair scaled", "(scaled 2)"):
        app.edit("stair", name)
        assert app.eval(f"(ignore-errors (theo *stair* {use}))").value.startswith("NIL")
        undo(app)
    assert app.eval("(theo *stair* (scaled 2))").value == "6800"


@pytest.mark.parametrize("name", ["tread", "define-object stair"])
def test_a_type_that_leaves_and_comes_back(app, name):
    reply = app.edit("stair", name)
    assert "Now broken: " in reply and "defined again: *house*, *stair*, *wide*" in reply
    assert app.eval(f"(find-class '{name.split()[-1]} nil)").value == "NIL"
    assert app.eval("(values (ignore-errors (theo *wide* mass)))").value == "NIL"
    assert UPDATED in undo(app) and masses(app) == AT_FIRST and is_in_step(app)


def test_children_change_their_type(app):
    app.eval("(theo *stair* posts (insert! :foot)) (theo *stair* (posts :foot) volume)")
    app.edit("stair", "tread", "(define-object plank (tread))", action="insert_after")
    for child in "treads", "stringer", "posts":
        app.edit("stair", child, "'plank", action="patch", old="'tread")
    types = """(list (theo *tread* type) (theo *stair* stringer type)
                     (theo *stair* (posts :foot) type))"""
    assert app.eval(types).value == "(PLANK PLANK PLANK)" and masses(app) == AT_FIRST


def test_an_amendment_outlasts_an_edit_of_its_type(app):
    amendment = "(define-object-amendment house () :computed-slots ((weight (* 10 (the mass)))))"
    app.edit("stair", None, amendment, action="append")
    app.edit("stair", "house flight", "(flight :type 'stair :steps 2)")
    assert app.eval("(theo *house* weight)").value == "168000"
    app.edit("stair", "define-object-amendment house")
    assert app.eval("(values (ignore-errors (theo *house* weight)))").value == "NIL"
    assert is_in_step(app)


@pytest.mark.parametrize(
    ("name", "code"),
    [("density", "(density 4) (density 5)"), ("tread", THINNER.replace("box", "bx"))],
)
def test_an_edit_that_does_not_compile_changes_no_model(app, name, code):
    reply = app.edit("stair", name, code)
    assert reply.code == "compile-failed" and "Updated" not in reply
    assert masses(app) == AT_FIRST
    undo(app)
    assert masses(app) == AT_FIRST and is_in_step(app)


def test_a_persons_change_is_named_and_waits(app, address):
    with person_who_evaluates(address, THINNER, app.name):
        for _ in range(2):
            reply = app.eval(MASSES)
            assert reply.value == AT_FIRST
            assert "may have old values" in drift(reply) and "*stair*" in drift(reply)
        assert UPDATED in app.system("sync")
        reply = app.eval(MASSES)
        assert reply.value == "(1600 8200 2200 16000)" and not drift(reply)
        assert app.eval("(gethash 1 (theo *stair* notes))").value.startswith(":MINE")
