"""format against Emacs with SLIME's indentation, on Debian's libraries. -s prints the figures."""

import subprocess
from pathlib import Path

import pytest

from swank_bridge.source import COMMON_LISP, disk
from swank_bridge.source.indent import reindent
from tests.support.machine import missing, need

ROOT = Path("/usr/share/common-lisp/source")
LIBRARIES = ["alexandria", "cl-interpol", "cl-ppcre", "esrap", "fiveam", "hunchentoot", "iterate"]


@pytest.fixture(scope="module")
def texts(tmp_path_factory):
    """Each file as its authors have it, and as SLIME indents it."""
    folder, originals = tmp_path_factory.mktemp("slime"), {}
    for library in LIBRARIES:
        for path in sorted((ROOT / library).rglob("*.lisp")) or missing(f"Debian's {library}"):
            copy = folder / f"{len(originals)}.lisp"
            originals[copy] = disk.read(path).text.replace("\r\n", "\n")
            copy.write_text(originals[copy], encoding="utf-8")
    subprocess.run(
        [need("emacs"), "--batch", "-l", Path(__file__).with_name("slime_indent.el")],
        input="".join(f"{copy}\n" for copy in originals),
        capture_output=True,
        text=True,
        check=True,
    )
    return [(text, copy.read_text(encoding="utf-8")) for copy, text in originals.items()]


def margins(text):
    lines = (line.expandtabs() for line in text.split("\n") if line.strip())
    return [len(line) - len(line.lstrip()) for line in lines]


def share_moved(pairs, what):
    """Return the share of the lines that SLIME leaves alone which format moves."""
    moved = [
        ours != before
        for text, by_slime in pairs
        for before, theirs, ours in zip(
            margins(text), margins(by_slime), margins(reindent(text, COMMON_LISP)), strict=True
        )
        if theirs == before
    ]
    print(f"{what}: {sum(moved)} of {len(moved)} lines, {sum(moved) / len(moved):.2%}")
    return sum(moved) / len(moved)


def test_format_leaves_what_slime_leaves(texts):
    assert any(text != by_slime for text, by_slime in texts)
    assert share_moved(texts, "as the authors have them") < 0.01


def test_format_leaves_what_slime_has_indented(texts):
    assert share_moved([(by_slime, by_slime) for _, by_slime in texts], "after SLIME") < 0.01
