"""Real Gendl, at the HOST:PORT in SWANK_BRIDGE_TEST_GENDL. Nothing packages it, so CI has none."""

import base64
import os
import struct

import pytest

from tests.support.agent import open_agent

MODEL = """
(in-package :gdl-user)

(define-object bridge-table (base-object)
  :documentation (:description "A top on legs.")
  :input-slots (owner ("Number. Length of a side." side 10 :settable))
  :computed-slots ((timber (+ (the top volume) (* 4 (the (legs 0) volume))))
                   (broken (error "No such luck.")))
  :objects ((top :type 'box :length (the side) :width (the side) :height 1)
            (legs :type 'box :sequence (:size 4) :length 1 :width 1 :height 6
                  :center (make-point (if (evenp (the-child index)) -4 4)
                                      (if (< (the-child index) 2) -4 4)
                                      -3.5))))

(define-object bridge-sheet (base-drawing)
  :input-slots ((page-width 200) (page-length 100))
  :objects ((main :type 'base-view :objects (list (make-object 'sphere :radius 1)))))

(define-object bridge-ledger ())
"""


@pytest.fixture(scope="module")
def connected(tmp_path_factory):
    if not (address := os.environ.get("SWANK_BRIDGE_TEST_GENDL")):
        pytest.skip("needs Gendl: set SWANK_BRIDGE_TEST_GENDL to its SWANK's HOST:PORT")
    flags = ("--profile", "gendl", "--connect", address)
    with open_agent(tmp_path_factory.mktemp("state"), *flags) as agent:
        # The image writes the file, since it may be in a container.
        text = MODEL.replace('"', '\\"')
        loaded = agent.eval(
            f"""(let ((file (merge-pathnames "bridge-model.lisp" (uiop:temporary-directory))))
                  (with-open-file (out file :direction :output :if-exists :supersede)
                    (write-string "{text}" out))
                  (load (compile-file file)))""",
            timeout=300,
        )
        assert not loaded.is_error, loaded
        yield agent


@pytest.fixture
def gendl(connected):
    assert connected.eval("(defparameter *table* (make-object 'bridge-table))").value
    yield connected
    connected.tidy()


def drawn(gendl, code="*table*", **arguments):
    reply = gendl.call("lisp_view", code=code, **arguments)
    assert not reply.is_error, reply
    (picture,) = reply.pictures
    assert picture.mime_type == "image/png"
    return base64.b64decode(picture.data)


def size(png):
    return struct.unpack(">II", png[16:24])


def test_a_box_follows_its_height(gendl):
    gendl.eval("(defparameter *box* (make-object 'box :length 10 :width 3 :height 5))")
    assert gendl.eval("(theo *box* volume)").value == "150"
    assert "volume = 150" in gendl.inspect(code="*box*")
    gendl.eval("(theo *box* (set-slot! :height 8))")
    seen = gendl.inspect(code="*box*")
    assert "height = 8" in seen and "volume = <not computed>" in seen
    assert gendl.eval("(theo *box* volume)").value == "240"


def test_looking_computes_nothing(gendl):
    first = gendl.inspect(code="*table*")
    assert "a Gendl BRIDGE-TABLE, the root of its tree" in first
    assert "Inputs: 0-5. Computed slots: 6-7. Children: 8-9." in first
    assert "bounding-box = <not computed>" in gendl.inspect(handle=first.handle, part="built-in")
    for slot in ("side", "timber", "top", "legs"):
        assert gendl.eval(f"(theo *table* (slot-status :{slot}))").value == ":UNBOUND"


def test_walking_an_assembly(gendl):
    table = gendl.inspect(code="*table*").handle
    legs = gendl.inspect(handle=table, part="legs")
    leg = gendl.inspect(handle=legs.handle, part="2")
    assert "a Gendl BOX, at (the (legs 2)) in a BRIDGE-TABLE" in leg
    assert "] 6\n" in gendl.inspect(handle=leg.handle, part="volume")
    assert gendl.inspect(handle=leg.handle, part="parent").handle == table


def test_a_slot_that_fails_stops_in_the_debugger(gendl):
    stopped = gendl.inspect(code="*table*", part="broken")
    assert "[debugger" in stopped and "No such luck." in stopped


def test_describing_types_and_messages(gendl):
    table = gendl.describe("bridge-table")
    for words in ("A top on legs.", "owner [required]", "side [settable] 10", "legs [sequence]"):
        assert words in table
    for name in ("timber", ":timber"):
        assert "BRIDGE-TABLE (+ (THE TOP VOLUME)" in gendl.describe(name)
    both = gendl.describe("length")
    assert "COMMON-LISP:LENGTH" in both and "LENGTH is a Gendl message" in both
    assert "Gendl" not in gendl.describe("cl:length")
    assert gendl.describe("no-such-message").code == "not-found"


def test_cross_references(gendl):
    assert "(define-object bridge-table" in gendl.xref("bridge-table")
    assert "bridge-model.lisp:7:21 timber, among the computed slots" in gendl.xref("timber")
    assert ":length (the side)" in gendl.xref("side", "callers")
    assert "BRIDGE-TABLE, for top, legs" in gendl.xref("box", "callers")
    assert "BRIDGE-SHEET, as a mixin" in gendl.xref("base-drawing", "callers")


def test_views_and_sizes(gendl):
    assert size(drawn(gendl)) == (640, 480)
    assert size(drawn(gendl, width=300, height=200)) == (300, 200)
    assert len({drawn(gendl, view=view) for view in ("top", ":Front", "tri_l")}) == 3
    assert "trimetric" in gendl.call("lisp_view", code="*table*", view="oblique")


def test_what_can_be_drawn(gendl):
    assert drawn(gendl, "(theo *table* legs)") != drawn(gendl, "(theo *table* top)")
    assert drawn(gendl, "(theo *table* children)") == drawn(gendl)
    assert size(drawn(gendl, "(make-object 'bridge-sheet)")) == (200, 100)
    assert "no geometry" in gendl.call("lisp_view", code="(make-object 'bridge-ledger)")


def test_a_drawn_model_still_follows_its_inputs(gendl):
    before = drawn(gendl)
    gendl.eval("(theo *table* (set-slot! :side 20))")
    assert drawn(gendl) != before
    assert gendl.eval("(theo *table* timber)").value == "424"


def test_no_files_are_left(gendl):
    count = '(length (directory (merge-pathnames "swank-bridge-*/" (uiop:temporary-directory))))'
    before = gendl.eval(count).value
    drawn(gendl)
    stopped = gendl.call("lisp_view", code="(make-object 'bridge-table :side :wide)")
    gendl.debug("abort", job=stopped.job)
    assert gendl.eval(count).value == before


def test_missing_ghostscript_is_named_with_the_remedy(gendl):
    path = gendl.eval('(shiftf gdl:*gs-path* "/no/such/gs")').value
    try:
        reply = gendl.call("lisp_view", code="*table*")
    finally:
        gendl.eval(f"(setf gdl:*gs-path* {path})")
    assert reply.code == "unsupported" and "apt install ghostscript" in reply


def test_an_unfamiliar_gendl_is_treated_as_any_lisp(start_agent):
    agent = start_agent()
    agent.eval("(defpackage :gendl (:use))", timeout=300)
    assert "a ratio" in agent.inspect(code="1/2")
    agent.eval("(defclass gendl::gdl-basis () ((size :initform 3)))")
    assert "SIZE = 3" in agent.inspect(code="(make-instance 'gendl::gdl-basis)")
    assert "GDL-BASIS" in agent.describe("gendl::gdl-basis")
    assert "definitions: 1" in agent.xref("gendl::gdl-basis")
    assert agent.call("lisp_view", code="(make-instance 'gendl::gdl-basis)").code == "bad-argument"
