"""Stored files stay bounded, however long a session is and however it ends."""

import pytest

from swank_bridge import limits
from swank_bridge.folders import replace_file
from swank_bridge.store.journal import Entry, Journal


def entry(label, code):
    return Entry(label=label, code=code, package="CL-USER", life="life")


@pytest.fixture
def journal(home, project, monkeypatch):
    monkeypatch.setenv("SWANK_BRIDGE_HOME", str(home))
    monkeypatch.setattr(limits, "JOURNAL_GROWTH", 10)
    journal = Journal(project, "sbcl", "sbcl")
    yield journal
    journal.close()


def test_endless_redefinition_does_not_grow_a_journal(journal):
    for number in range(100):
        assert journal.add(entry("DEFUN F", f"(defun f () {number})")) == 0
    assert len(journal.path.read_text().splitlines()) <= 13
    assert journal.entries[-1].code == "(defun f () 99)"


def test_old_versions_stay_where_a_later_definition_may_need_them(journal):
    early = ["package 1", "macro 1", "macro 2", "macro 3", "user 1", "macro 4", "macro 5"]
    for code in [*early, "package 2", "package 3", "package 4"]:
        journal.add(entry(code.split()[0], code))
    assert [one.code for one in journal.entries] == [
        *("package 1", "macro 1", "macro 3", "user 1", "macro 5", "package 4")
    ]


def test_distinct_definitions_all_stay(journal):
    for number in range(100):
        journal.add(entry(f"DEFUN F{number}", f"(defun f{number} ())"))
    assert len(journal.path.read_text().splitlines()) == 101


def test_the_scratch_files_of_killed_writers_do_not_pile_up(tmp_path):
    for number in range(40):
        (tmp_path / f".{number}.tmp").touch()
    replace_file(tmp_path / "kept.json", "{}")
    assert len(list(tmp_path.iterdir())) == 17


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('"format": 1', '"format": 99', "a newer swank-bridge"),
        ('"code"', "code", "is damaged"),
        ('"(defun f ())"', "null", "is damaged (code: "),
    ],
)
def test_the_agent_hears_of_a_journal_that_is_passed_over(
    journal, start_agent, project, old, new, words
):
    journal.add(entry("DEFUN F", "(defun f ())"))
    journal.close()
    text = journal.path.read_text().replace(old, new)
    journal.path.write_text(text)
    agent = start_agent("--project", project)
    for reply in agent.image("changes"), agent.image("restart", replay=True):
        assert words in reply and journal.path.name in reply
    assert journal.path.read_text() == text
