"""lisp_source, on a bridge that has no Lisp to ask."""

import json

import pytest

from swank_bridge.server.bridge import built_in_tools
from tests.support.agent import open_agent

SHAPES = """\
(in-package :shapes) ; (defun in-comment ()
#| (defun in-block ( |#
(defstruct (point (:conc-name p-)) x)
(defgeneric area (shape unit))
(defmethod area ((s circle) unit) #\\( 1)
(defmethod area :around ((s circle) unit) ")" 2)
(defmethod area ((s geo::square) (unit (eql :cm))) 3)
(defun (setf area) (new s) 4)
#+sbcl (defun native () 5)
#-sbcl
(defun native () #.(error "evaluated") 6)
(eval-when (:compile-toplevel)
  (cl:DEFUN Helper () 7))
(test helper-works 8)
"""


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    home = tmp_path_factory.mktemp("state")
    with open_agent(home, "--read-only", env={"PATH": ""}) as agent:
        yield lambda action, **more: agent.call("lisp_source", action=action, **more)


def test_outline(source):
    assert source("outline", code=SHAPES).splitlines() == [
        "1: in-package shapes",
        "3: defstruct point",
        "4: defgeneric area",
        "5: defmethod area (circle t)",
        "6: defmethod area :around (circle t)",
        "7: defmethod area (square (eql :cm))",
        "8: defun (setf area)",
        "9: defun native    #+sbcl",
        "11: defun native    #-sbcl",
        "12: eval-when",
        "13:   defun helper",
        "14: test helper-works",
    ]


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("POINT", 3),
        ("defgeneric area", 4),
        ("(defgeneric area)", 4),
        ("area (circle)", 5),
        ("area :around", 6),
        ("defmethod area :around ((s circle) unit)", 6),
        ("(:METHOD AREA :AROUND (CIRCLE T))", 6),
        ("area (square (eql :cm))", 7),
        ("(setf area)", 8),
        ("native @11", 10),
        ("shapes::helper", 13),
        ("@14", 14),
        ("in-package", 1),
    ],
)
def test_read_by_name(source, name, line):
    assert source("read", code=SHAPES, name=name).startswith(f"code:{line}:")


def test_a_name_that_fits_many_or_none(source):
    many = source("read", code=SHAPES, name="area")
    assert many.code == "bad-argument" and "defmethod area :around (circle t) @6" in many
    assert "Did you mean helper" in source("read", code=SHAPES, name="helpr")
    assert source("read", code=SHAPES, name="area (triangle)").code == "not-found"


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("(defun f (x)\n  (let ((y 1)\n    (+ x y)))\n(defun g ())", "line 2 lacks 1 )"),
        ("(defun f (x)\n  (print x))\n  (+ x 1))", "line 2 has 1 ) too many"),
        ("(progn\n(defun f ()\n  (g\n  1)\n(defun h ())\n)", "line 3 lacks 1 )"),
        ('(defun f ()\n  "Doc.\n  1)\n(defun g ()\n  "More.")', "starts on line 2"),
        ("(defun f ()\n  (g)\n(defun g ()\n  1))", "code:3:1 is inside"),
        ("(a) '", "a form should follow"),
    ],
)
def test_check(source, code, words):
    assert words in source("check", code=code)


def test_repair_and_format_write_nothing(source, project):
    file = project / "a.el"
    file.write_text(text := "(defun f ()\n  (list ?\\( [1 2\n        ?)))\n")
    assert "+  (list ?\\( [1 2]" in source("repair", file=str(file))
    assert file.read_text() == text
    file.write_text(text := "(if a\nb\nc)\n")
    assert "+    b\n+  c)" in source("format", file=str(file))
    assert file.read_text() == text


def test_format(source):
    tidy = """\
(defun f (a
          b)
  "Two
lines."
  ;; Why.
  (flet ((g (x)
           (* x 2)))
    (handler-case (if a
                      (g a)
                      #+sbcl
                      (g b))
      (error (e)
        (let ((x 1)
              (y 2))
          (list x
                y))))))"""
    flat = "\n".join(line.lstrip() for line in tidy.splitlines())
    assert source("format", code=flat) == tidy


def test_what_is_no_source_file(source, project):
    (project / "folder.lisp").mkdir()
    (project / "mac.lisp").write_bytes(b"; old\r(defun f ())\r")
    for name in ("folder.lisp", "mac.lisp", "missing.lisp", "notes.txt", "nul\0.lisp"):
        assert source("check", file=str(project / name)).code == "bad-argument"
    assert source("check").code == "bad-argument"


def test_the_listings_are_short():
    for tool in built_in_tools():
        if tool.name in ("lisp_source", "lisp_edit"):
            listing = {"name": tool.name, "description": tool.description}
            listing |= {"inputSchema": tool.schema, "annotations": {"readOnlyHint": True}}
            assert len(json.dumps(listing, separators=(",", ":"))) < 750
