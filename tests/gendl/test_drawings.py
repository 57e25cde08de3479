"""Sheets, marks and files from real Gendl, at the HOST:PORT in SWANK_BRIDGE_TEST_GENDL."""

import os

import pytest

from tests.support.agent import open_agent

MODEL = """
(define-object drawn-stair (base-object)
  :input-slots ((steps 8 :settable))
  :objects ((treads :type 'box :sequence (:size (the steps)) :width 900 :length 250 :height 40
                    :center (make-point 0 (* 250 (the-child index)) (* 180 (the-child index))))
            (post :type 'cylinder :radius 60 :length 1000 :center (make-point 600 0 480)
                  :orientation (alignment :rear (make-vector 0 0 1))))
  :hidden-objects ((jig :type 'box :width 1 :length 1 :height 1)))

(define-object drawn-sheet (base-drawing)
  :objects ((main :type 'base-view :objects (list (make-object 'circle :radius 1)))))
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("project")


@pytest.fixture(scope="module")
def connected(tmp_path_factory, folder):
    if not (address := os.environ.get("SWANK_BRIDGE_TEST_GENDL")):
        pytest.skip("needs Gendl: set SWANK_BRIDGE_TEST_GENDL to its SWANK's HOST:PORT")
    flags = ("--profile", "gendl", "--connect", address, "--project", folder)
    with open_agent(tmp_path_factory.mktemp("state"), *flags) as agent:
        assert not agent.eval(MODEL, timeout=300).is_error
        yield agent


@pytest.fixture
def view(connected):
    connected.eval("(defparameter *drawn* (make-object 'drawn-stair))")
    return lambda code="*drawn*", **more: connected.call(
        "lisp_view", code=code, timeout=120, **more
    )


def picture(reply):
    assert not reply.is_error, reply
    return reply.pictures[0].data


def test_a_sheet_follows_its_model(view, connected):
    reply = view(view="sheet")
    assert "top, trimetric, front, right views, overall 1110 x 2000 x 1300" in reply
    assert picture(reply) == picture(view(view="Top, trimetric, :front, right"))
    assert picture(reply) != picture(view(view="sheet", sizes=False))
    assert "no room for 4 views" in view(view="sheet", width=100)
    connected.eval("(theo *drawn* (set-slot! :steps 10))")
    assert "overall 1110 x 2500 x 1660" in view(view="sheet")


def test_a_mark_is_named_in_any_way_and_does_not_stay(view):
    plain, marked = picture(view()), view(mark="(the (treads 2))")
    assert "in red, 900 x 250 x 40" in marked and picture(marked) != plain
    for mark in ("(treads 2)", "(theo *drawn* (treads 2))", "(list (the (treads 2)))"):
        assert picture(view(mark=mark)) == picture(marked)
    assert "in red" in view("(theo *drawn* treads)", mark="(the (treads 2))")
    assert picture(view()) == plain


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"mark": "tread"}, "Choose from: post, treads, jig."),
        ({"mark": "jig"}, "not in the picture"),
        ({"mark": "(the steps)"}, "mark yields 8"),
        ({"mark": "(the post"}, "mark, line 1"),
        ({"code": "(list *drawn* (list 3))"}, "3 is among the objects"),
        ({"code": "(theo (make-object 'drawn-stair :steps 0) treads)"}, "nothing to draw"),
    ],
)
def test_mistakes(view, arguments, words):
    reply = view(**arguments)
    assert reply.is_error and words in reply


@pytest.mark.parametrize(
    "code",
    [
        "(list (list (theo *drawn* post)) nil (vector (list (theo *drawn* treads))))",
        "(let ((circle (list *drawn*))) (setf (cdr circle) circle))",
        "(let ((deep *drawn*)) (dotimes (i 100000 deep) (setf deep (list deep))))",
    ],
)
def test_any_nesting(view, code):
    assert "overall 1110 x 2000 x 1300" in view(code)


@pytest.mark.parametrize("code", ["*drawn*", "(make-object 'drawn-sheet)"])
@pytest.mark.parametrize(
    ("name", "sign"),
    [("a.png", b"PNG"), ("a.JPG", b"JFIF"), ("a.Pdf", b"%PDF"), ("a.DXF", b"SECTION")],
)
def test_each_format(view, folder, code, name, sign):
    reply = view(code, file=name)
    assert picture(reply) and f"Saved {name}" in reply and "[warnings]" not in reply
    assert sign in (folder / name).read_bytes()[:20]


def test_a_dxf_is_full_size_and_needs_no_ghostscript(view, connected, folder):
    path = connected.eval('(shiftf gdl:*gs-path* "/no/such/gs")').value
    try:
        reply = view(view="top", mark="post", file="top.dxf")
    finally:
        connected.eval(f"(setf gdl:*gs-path* {path})")
    assert "There is no picture" in reply and not reply.pictures and not reply.is_error
    words = " ".join((folder / "top.dxf").read_text().split())
    assert words.count("ARC 8 MARKED 62 1 10 600.00000000 20 0.00000000 40 60.00000000") == 4
