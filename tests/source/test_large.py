"""What keeps a large text's cost in bounds, shown on small ones."""

import difflib
import re
import tracemalloc
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from swank_bridge import limits
from swank_bridge.errors import BridgeError
from swank_bridge.source import COMMON_LISP, Kind, cancelling, definitions, find_problem, tokenize
from swank_bridge.source.changes import Replacement, diff_lines, spliced
from swank_bridge.source.definitions import find, outline, shortlist
from swank_bridge.source.dialects import EMACS_LISP
from swank_bridge.source.edits import edit
from swank_bridge.source.files import decode
from swank_bridge.source.indent import new_margins
from swank_bridge.source.listing import listed, outline_text, tree_text
from swank_bridge.source.readings import Readings
from swank_bridge.source.repair import diagnose, swallowed_definition
from tests.source.test_definitions import PACKAGES
from tests.source.test_slots import STAIR

SHAPES = {
    "forms": lambda n: "(f\nx)\n" * n,
    "one form": lambda n: "(progn\n" + " (def a)\n" * n + ")",
    "one name": lambda n: "(defun (setf " + "ab " * n + "))",
    "escapes": lambda n: "\\a" * 3 * n,
    "features": lambda n: "#+a " * n + "b",
    "slots": lambda n: "(define-object a () :objects (" + "(b 1)" * n + "))",
    "lacks one": lambda n: "(" + "(a)" * n,
    "never closed": lambda n: "(\n" * n,
    "reader syntax": lambda n: "(a #?r/;/)\n" * (n // 2),
}


def peak_of_every_action(text):
    tracemalloc.start()
    try:
        if not diagnose(text, COMMON_LISP, "f"):
            swallowed_definition(text, COMMON_LISP)
            outline_text(text, COMMON_LISP)
            tree_text(text, COMMON_LISP)
            listed(diff_lines(text, new_margins(text, COMMON_LISP), "f"))
            last = find(shortlist(text, COMMON_LISP, "last"), "last", COMMON_LISP)
            Readings().note(decode(Path("a.lisp"), text.encode()), last.node)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("shape", SHAPES)
def test_no_object_is_kept_for_each_form(shape, monkeypatch):
    monkeypatch.setattr(limits, "LISTED_LINES", 10)
    monkeypatch.setattr(definitions, "_MAX_FORMS", 10)
    texts = [f"{SHAPES[shape](count)}\n(defun last ())" for count in (20, 500, 1_000)]
    _, small, large = map(peak_of_every_action, texts)  # The first compiles the patterns.
    assert large - small < 25 * (len(texts[2]) - len(texts[1]))


@pytest.mark.parametrize("syntax", [COMMON_LISP, EMACS_LISP], ids=["common", "emacs"])
@given(st.lists(st.sampled_from([*'(())[]"|;\\#?! \na', "#|", "|#", "\\C-", "\\N{", "}"])))
def test_a_simple_list_ends_where_its_tokens_say(syntax, pieces):
    text = f"({''.join(pieces)})"
    if end := syntax.simple_list_end(text, 0):
        steps = [
            (kind is Kind.OPEN) - (kind is Kind.CLOSE)
            for kind, start, _ in tokenize(text, syntax)
            if start < end
        ]
        assert [n for n in range(1, len(steps) + 1) if not sum(steps[:n])] == [len(steps)]
        assert (Kind.CLOSE, end - 1, end) in tokenize(text, syntax)


@given(st.lists(st.booleans(), max_size=30), st.sampled_from(["\n", "\r\n"]))
def test_the_diff_is_the_usual_one(changed, newline):
    lines = [f"{number:02}" for number in range(len(changed))]
    text, width = newline.join(lines), 2 + len(newline)
    changes = [Replacement(n * width, n * width, " ") for n, one in enumerate(changed) if one]
    after = spliced(text, changes).splitlines()
    usual = difflib.unified_diff(lines, after, "f", "f", n=2, lineterm="")
    assert list(diff_lines(text, changes, "f")) == list(usual)


def test_a_listing_says_where_it_stops(monkeypatch):
    monkeypatch.setattr(limits, "LISTED_LINES", 2)
    assert outline_text("(a) (b)", COMMON_LISP) == "1: a\n1: b"
    assert outline_text("(a) (b) (c)", COMMON_LISP).startswith("1: a\n1: b\n[only the first 2 ")
    changes = [Replacement(at, at, " ") for at in range(0, 200, 2)]
    monkeypatch.setattr(limits, "LISTED_LINES", 20)
    assert "[only the first 20 " in listed(diff_lines("a\n" * 100, changes, "f"))


@pytest.mark.parametrize(
    "name",
    ["h::show (leaf)", "(setf p1:size)", "|Odd|", "draw (node)", "@51", "twice @51", "density"],
)
def test_a_name_is_found_past_the_first_forms(name, monkeypatch):
    def found(forms):
        try:
            return find(forms, name, COMMON_LISP).node.start
        except BridgeError as error:
            return str(error)

    monkeypatch.setattr(definitions, "_MAX_FORMS", 10)
    text = "(a)\n" * 40 + PACKAGES + STAIR
    assert len(forms := shortlist(text, COMMON_LISP, name)) < 20
    assert found(forms) == found(outline(text, COMMON_LISP))
    with pytest.raises(BridgeError, match="Over 10 forms are like a"):
        shortlist(text, COMMON_LISP, "a")


def test_a_read_form_is_known_among_its_namesakes():
    def file(text):
        return decode(Path("a.lisp"), text.encode())

    text, readings = "(def a 1)\n(progn (def a 2))\n(def a 3)\n", Readings()
    readings.note(file(text), outline(text, COMMON_LISP)[1].node)
    changed = text.replace("1", "7").replace("2", "8")
    readings.check(file(changed), edit(changed, COMMON_LISP, "f", "delete", "a @1", ""), "a @1")
    with pytest.raises(BridgeError, match="changed on disk"):
        readings.check(file(changed), edit(changed, COMMON_LISP, "f", "delete", "a @2", ""), "a")


def test_a_match_is_found_across_two_stretches():
    assert any(cancelling.scan(re.compile("abc"), " " * (cancelling._STRETCH - 1) + "abc"))


def test_work_that_nobody_waits_for_ends():
    def give_up():
        raise TimeoutError

    setting = cancelling.CHECK.set(give_up)
    try:
        with pytest.raises(TimeoutError):
            find_problem("(a b) " * 5_000)
    finally:
        cancelling.CHECK.reset(setting)
