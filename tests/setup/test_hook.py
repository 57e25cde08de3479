"""`swank-bridge hook`, given events as Claude Code sends them."""

import io
import json
import subprocess
import sys
from pathlib import Path

import pytest

from swank_bridge.cli import hook
from swank_bridge.errors import BridgeError

ROOT = Path(__file__).parents[2]
GOOD = '(defun a (λ)\n  (list #\\( ")" λ)) ; (\n\n(defun b ()\n  2)\n'
BAD = GOOD.replace("λ))", "λ)")


@pytest.fixture
def told(tmp_path, monkeypatch, capsys):
    """Write a file, and return what the agent then hears."""

    def write(name, data):
        if data is not None:
            (tmp_path / name).write_bytes(data)
        event = {"cwd": str(tmp_path), "tool_input": {"file_path": name}}
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(json.dumps(event).encode())))
        assert hook.run(None) == 0
        out = capsys.readouterr().out
        return out and json.loads(out)["hookSpecificOutput"]["additionalContext"]

    return write


@pytest.mark.parametrize("name", ["a.lisp", "A.LISP", "é b.asd", "a.cl"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_it_names_the_line_however_the_file_is_saved(told, name, encoding, newline):
    assert told(name, GOOD.replace("\n", newline).encode(encoding)) == ""
    said = told(name, BAD.replace("\n", newline).encode(encoding))
    assert f"{name}:1:1: this ( is never closed" in said and "line 2 lacks 1 )" in said
    assert "\r" not in said


def test_it_sees_a_parenthesis_added_in_the_wrong_place(told):
    assert "a.lisp:4:1: this definition is inside" in told("a.lisp", f"{BAD})".encode())


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.py", b"("),
        ("a.el", b"(list ?( [1])"),
        ("a.lisp", b""),
        ("a.lisp", b"(named-readtables:in-readtable :interpol-syntax)\n(list #?/\\(a(/)\n"),
        ("gone.lisp", None),
        ("kernel.cl", b"kernel void f() { for (int i = 0; i < 2; i++) {} }"),
    ],
)
def test_it_is_silent_when_it_knows_of_nothing_wrong(told, name, data):
    assert told(name, data) == ""


@pytest.mark.parametrize("event", [b"", b"[]", b"\xff", b'{"tool_input": {"file_path": 3}}'])
def test_it_refuses_what_is_not_an_event(monkeypatch, event):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(event)))
    with pytest.raises(BridgeError, match="PostToolUse event"):
        hook.run(None)


def test_it_runs_with_no_packages_installed(tmp_path):
    (tmp_path / "a.lisp").write_text("())")
    event = json.dumps({"tool_input": {"file_path": str(tmp_path / "a.lisp")}})
    command = [sys.executable, "-S", "-m", "swank_bridge", "hook"]
    assert "closes nothing" in subprocess.check_output(command, input=event, text=True, cwd=ROOT)
