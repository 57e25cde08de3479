"""Faults that odd input brought out in REPLs' patterns. The large inputs need linear time."""

import pytest

from swank_bridge.backends.events import Stopped
from tests.fuzz.repl import drive, scan, scripts


@pytest.mark.parametrize("name", ["chez", "clojure", "guile", "mit-scheme", "racket"])
def test_a_definitions_pattern_does_not_backtrack(name):
    operator = "require" if name == "clojure" else "load"
    assert scripts()[name].definition(f"({operator}{' ' * 900_000}\na\n)") is None
    scripts()[name].definition("(def " + "^{aaaaaaa " * 90_000)


def test_an_errors_pattern_does_not_backtrack():
    text = "debugger invoked on a " + "x" * 1_000_000
    assert "".join(scan(scripts()["raw-sbcl"], text)) == text


def test_a_prompt_with_an_absurd_level():
    script = scripts()["raw-sbcl"]
    [(_, event), *_] = drive(script, scan(script, "0[99999999999] "))
    assert isinstance(event, Stopped)
