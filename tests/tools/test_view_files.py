"""Saving what lisp_view shows, in a Lisp without Gendl."""

import os

import pytest

from tests.support.agent import open_agent
from tests.support.machine import need
from tests.tools.test_view import JPEG, png, shown, vector


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    (project := tmp_path_factory.mktemp("saving").resolve() / "project").mkdir()
    return project


@pytest.fixture(scope="module")
def shared_agent(tmp_path_factory, folder):
    need("sbcl")
    with open_agent(tmp_path_factory.mktemp("state"), "--project", folder, cwd=folder) as agent:
        agent.eval("1", timeout=120)
        yield agent


def save(agent, file, data=None, before="", **arguments):
    return agent.call("lisp_view", code=f"{before} {vector(data or png())}", file=file, **arguments)


@pytest.mark.parametrize(
    ("name", "data"),
    [("a.png", png()), ("new/folder/λ b.PnG", png()), ("c.JPG", JPEG), ("d.jpeg", JPEG)],
    ids=["png", "nested", "jpg", "jpeg"],
)
def test_a_picture_is_shown_and_saved(agent, folder, name, data):
    reply = save(agent, name, data)
    assert shown(reply)[1] == data == (folder / name).read_bytes()
    assert f"Saved {name} (" in reply and "replacing" not in reply


def test_a_replaced_file_is_mentioned_and_keeps_its_mode(agent, folder):
    (file := folder / "old.png").write_text("old")
    file.chmod(0o640)
    os.link(file, twin := folder.parent / "twin.png")
    assert "replacing the file that was there" in save(agent, str(file))
    assert (file.read_bytes(), file.stat().st_mode & 0o777) == (png(), 0o640)
    assert twin.read_text() == "old" and not list(folder.glob(".*.tmp"))


@pytest.mark.parametrize("name", ["kept.pdf", "kept.dxf", "kept.jpg"])
def test_a_picture_is_not_saved_as_what_it_is_not(agent, folder, name):
    (folder / name).write_text("old")
    reply = save(agent, name)
    assert reply.code == "bad-argument" and "name in .png" in reply
    assert (folder / name).read_text() == "old"


@pytest.fixture(scope="module")
def obstacles(folder):
    (folder / "up").symlink_to(folder.parent)
    (folder / "away.png").symlink_to(folder.parent / "out.png")
    (folder / "notes.txt").write_text("notes")
    (folder / "notes.png").symlink_to("notes.txt")
    (folder / "loop.png").symlink_to("loop.png")
    (folder / "folder.png").mkdir()
    (folder / "locked.png").touch(0o444)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("../out.png", "outside the project"),
        ("absent/../../out.png", "outside the project"),
        ("up/out.png", "outside the project"),
        ("away.png", "outside the project"),
        ("notes.png", "is a link to"),
        ("loop.png", "cannot name a file"),
        ("notes.txt/a.png", "cannot name a file"),
        ("a\0.png", "cannot name a file"),
        ("folder.png", "not a regular file"),
        ("locked.png", "read-only"),
        ("a.svg", "extension chooses"),
        ("a", "extension chooses"),
    ],
)
def test_a_bad_name_is_refused_before_any_code_runs(agent, folder, obstacles, name, words):
    reply = save(agent, name, before='(error "It ran.")')
    assert reply.code == "bad-argument" and words in reply
    assert not (folder.parent / "out.png").exists()


def test_a_late_picture_is_saved_when_it_is_ready(agent, folder, gate):
    job = save(agent, "late.png", before=gate, timeout=0).job
    assert not (folder / "late.png").exists()
    gate.open()
    assert shown(agent.job("wait", job=job))[1] == (folder / "late.png").read_bytes()


def test_a_link_that_appears_meanwhile_is_not_followed_out(agent, folder):
    job = save(agent, "later/out.png", before='(cerror "Go on." "Wait.")').job
    (folder / "later").symlink_to(folder.parent)
    assert "outside the project" in agent.debug("restart", job=job, restart="continue")
    assert not (folder.parent / "out.png").exists()


def test_a_sandbox_saves_nothing(start_agent, project):
    reply = save(start_agent("--sandbox", "--project", project), "a.png")
    assert reply.code == "unsupported" and "--sandbox" in reply
    assert not (project / "a.png").exists()


def test_what_applies_only_to_drawings_is_mentioned(agent):
    reply = agent.call(
        "lisp_view", code=vector(png()), view=["top", "front"], mark="a", sizes=False
    )
    assert "view, sizes, mark: only for objects that are drawn" in reply
