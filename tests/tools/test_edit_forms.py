"""lisp_edit and lisp_source on forms with their own syntax, marks, wrappers and packages."""

import pytest

from tests.support.agent import open_agent

INTERPOL = """\
(cl-interpol:enable-interpol-syntax)

(defun pattern ()
  #?r/a;b/)

(defun plain ()
  1)
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return tmp_path_factory.mktemp("project").resolve()


@pytest.fixture(scope="module")
def shared_agent(tmp_path_factory, project):
    with open_agent(tmp_path_factory.mktemp("state"), cwd=project) as agent:
        yield agent


@pytest.fixture
def holding(shared_agent, project):
    """Write a file, and return the means to look at it and to edit its text."""

    class File:
        path = project / "a.lisp"

        def __init__(self, text):
            self.path.write_text(text)

        @property
        def text(self):
            return self.path.read_text()

        def source(self, action, **more):
            return shared_agent.call("lisp_source", action=action, file="a.lisp", **more)

        def edit(self, action, name, code=None):
            return shared_agent.call(
                "lisp_edit", file="a.lisp", action=action, name=name, code=code, compile=False
            )

    return File


def test_a_file_with_reader_syntax_of_its_own(holding):
    file = holding(INTERPOL)
    assert file.source("outline").splitlines()[1:] == ["3: defun pattern", "6: defun plain"]
    assert file.source("read", name="pattern").endswith("#?r/a;b/)")
    assert "+++" not in file.source("repair") and not file.source("check").is_error
    assert not file.edit("replace", "plain", "(defun plain ()\n  #?r/(/)").is_error
    assert file.text == INTERPOL.replace("1)", "#?r/(/)")


def test_check_says_which_form_it_cannot_tell_about(holding):
    reply = holding(INTERPOL).source("check")
    assert "Cannot tell" in reply and "line 3, with #?" in reply


def test_a_real_fault_beside_such_syntax_is_reported(holding):
    file = holding(INTERPOL.replace("1)", "1"))
    assert "line 7 lacks 1 )" in file.source("check")
    assert file.edit("delete", "pattern").code == "syntax"


def test_each_new_form_is_guarded(holding):
    file = holding("#-sbcl (defun slow () 1)\n")
    file.edit("replace", "slow", "(declaim (inline slow))\n(defun slow () 2)")
    assert file.text == "#-sbcl (declaim (inline slow))\n#-sbcl (defun slow () 2)\n"


@pytest.mark.parametrize("wrapper", ["eval-always", "with-upgradability ()", "coalton-toplevel"])
@pytest.mark.parametrize("name", ["two", "@3"])
def test_a_definition_in_an_unknown_wrapper(holding, wrapper, name):
    file = holding(text := f"({wrapper}\n  (defun one () 1)\n  (defun two () 2))\n")
    assert file.source("outline").splitlines()[1:] == ["2:   defun one", "3:   defun two"]
    assert file.source("read", name=name) == "a.lisp:3:3\n(defun two () 2)"
    file.edit("replace", name, "(defun two () 22)")
    assert file.text == text.replace("2", "22")


def test_an_annotation_belongs_to_its_form(holding):
    file = holding("@export\n(defun a ())\n\n(defun private ())\n")
    file.edit("replace", "a", "(defun a () 1)")
    file.edit("insert_before", "a", "(defun first ())")
    assert file.text == "(defun first ())\n\n@export\n(defun a () 1)\n\n(defun private ())\n"
    file.edit("delete", "a")
    assert file.text == "(defun first ())\n\n(defun private ())\n"


def test_a_method_on_another_packages_class_is_not_overwritten(holding):
    file = holding(text := "(defmethod show ((n p1::node)) 1)\n")
    reply = file.edit("replace", "show (p2::node)", "(defmethod show ((n p2::node)) 2)")
    assert reply.code == "not-found" and "defmethod show (p1::node) @1" in reply
    assert file.text == text


def test_format_indents_a_value_form_as_slime_does(holding, shared_agent):
    text = "(multiple-value-bind (a b)\n    (floor 7 2)\n  (list a b))"
    assert holding(text).source("format") == "It is indented already."
    flat = "\n".join(line.lstrip() for line in text.splitlines())
    assert shared_agent.call("lisp_source", action="format", code=flat) == text
