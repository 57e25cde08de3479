"""Files that have changed since they were read, and a state folder that takes no more."""

import subprocess

import pytest

from tests.support.agent import PROGRAM, open_agent
from tests.support.machine import need

TEXT = "(defun rate () 10)\n\n(progn (defun low () 1) (defun high () 9))\n"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("project").resolve()


@pytest.fixture(scope="module")
def shared_agent(tmp_path_factory, folder):
    need("sbcl")
    with open_agent(tmp_path_factory.mktemp("state"), cwd=folder) as agent:
        yield agent


@pytest.fixture
def file(agent, folder, tmp_path):
    class File:
        path = folder / f"{tmp_path.name}.lisp"

        def source(self, action, name=None):
            return agent.call("lisp_source", action=action, file=self.path.name, name=name)

        def edit(self, name, code=None, action="replace"):
            given = {"action": action, "name": name, "code": code, "compile": False}
            return agent.call("lisp_edit", file=self.path.name, **given)

        def change(self, old, new):
            self.path.write_text(self.path.read_text().replace(old, new))

    File.path.write_text(TEXT)
    return File()


@pytest.mark.parametrize("action", ["replace", "delete"])
def test_a_form_that_changed_since_it_was_read_is_not_overwritten(file, action):
    file.source("read", "rate")
    file.change("10", "20")
    refused = file.edit("rate", "(defun rate () 11)", action)
    assert refused.code == "busy" and "(defun rate () 20)" in refused
    assert "(defun rate () 20)" in file.path.read_text()
    assert "-(defun rate () 20)" in file.edit("rate", "(defun rate () 21)", action)


def test_a_form_that_changed_since_the_agent_wrote_it(file):
    assert not file.edit("rate", "(defun rate () 11)").is_error
    assert not file.edit("rate", "(defun rate () 12)").is_error
    file.change("12", "20")
    assert not file.edit("low", "(defun low () 2)").is_error
    assert "(defun rate () 20)" in file.edit("rate", "(defun rate () 13)")
    assert "20" in file.path.read_text()


def test_other_changes_are_no_obstacle(file):
    file.source("read", "rate")
    file.source("read", "progn")
    assert not file.edit("low", "(defun low () 2)").is_error
    file.change("(defun rate", "(defun new ())\n(defun rate")
    assert not file.edit("rate", "(defun rate () 11)").is_error
    assert not file.edit("progn", "(defun low () 3)").is_error
    file.change("11", "20")
    file.source("read", "rate")
    assert not file.edit("rate", "(defun rate () 21)").is_error


def test_a_change_inside_a_wrapper(file):
    file.source("read", "high")
    file.change("9", "8")
    assert file.edit("progn", "(defun low () 3)").code == "busy"


def test_a_line_that_now_holds_another_form(file):
    file.source("outline")
    file.change("(defun rate", "(defun theirs ())\n(defun rate")
    refused = file.edit("@1", "(defun rate () 11)")
    assert "@1 was defun rate" in refused and "(defun theirs ())" in file.path.read_text()


@pytest.mark.parametrize(
    ("mount", "cause"),
    [
        (["--size", "4096", "--tmpfs", "{}"], "No space left on device"),
        (["--ro-bind", "{}", "{}"], "Read-only file system"),
    ],
)
def test_a_state_folder_that_cannot_be_written(home, project, mount, cause):
    home.mkdir()
    wrapper = ["--dev-bind", "/", "/", *(word.format(home) for word in mount)]
    if subprocess.run([need("bwrap"), *wrapper, "true"], check=False).returncode:
        pytest.skip("this kernel forbids a private mount")
    with open_agent(home, *wrapper, PROGRAM, program=need("bwrap"), cwd=project) as agent:
        for reply in (agent.eval("1"), agent.image("restart"), agent.image("start", name="b")):
            assert reply.code == "storage" and cause in reply and str(home) in reply
        edited = agent.call("lisp_edit", action="append", file="a.lisp", code="(defun a ())")
        assert edited.code == "storage" and cause in edited
