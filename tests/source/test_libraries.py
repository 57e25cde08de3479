"""The reader against the Lisps' own, on installed libraries, and seeded mutations of those.

SWANK_BRIDGE_ALL_SOURCES=1 adds the sources of SBCL and Emacs themselves, which takes minutes.
"""

import gzip
import os
import random
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from swank_bridge.errors import BridgeError
from swank_bridge.source import COMMON_LISP, Kind, disk, files, find_problem, position, tokenize
from swank_bridge.source.definitions import find, outline
from swank_bridge.source.edits import edit, readable_forms
from swank_bridge.source.indent import reindent
from swank_bridge.source.repair import apply_fixes, find_fixes
from swank_bridge.source.tree import parse, words
from tests.support.machine import missing, need

HERE = Path(__file__).parent
ROOTS = ["/usr/share/common-lisp/source", "/usr/share/emacs/site-lisp"]
if EVERYTHING := os.environ.get("SWANK_BRIDGE_ALL_SOURCES"):
    ROOTS = ["/usr/share"]
READERS = {
    ".lisp": ("sbcl", "--script", HERE / "form_ends.lisp"),
    ".el": ("emacs", "-Q", "--script", HERE / "form_ends.el"),
}


def installed(suffix):
    found = {path.resolve() for root in ROOTS for path in Path(root).rglob(f"*{suffix}")}
    return sorted(filter(Path.is_file, found))


@pytest.fixture(scope="module", params=READERS)
def library(request):
    paths = installed(request.param) or missing(f"Debian's {request.param} libraries")
    return [disk.read(path) for path in paths]


def small(library, seed, count):
    fit = [one for one in library if 500 < len(one.text) < 15_000]
    fit = [one for one in fit if not find_problem(one.text, one.syntax)]
    return random.Random(seed).choices(fit, k=count)


def test_forms_end_where_the_lisp_ends_them(library):
    suffix = library[0].path.suffix
    packed = [
        files.decode(path.with_suffix(""), gzip.decompress(path.read_bytes()))
        for path in installed(f"{suffix}.gz")
    ]
    paths = [one.path for one in library] + installed(f"{suffix}.gz")
    program, *arguments = READERS[suffix]
    lines = subprocess.run(
        [need(program), *arguments],
        input="".join(f"{path}\n" for path in paths),
        capture_output=True,
        text=True,
        check=True,
    ).stdout.splitlines()
    wrong = []
    for file, line in zip(library + packed, lines, strict=True):
        if line == "-1":  # It needs reader macros of its own.
            continue
        ends, size, last = [], len(file.mark), 0
        for form in [] if find_problem(file.text, file.syntax) else parse(file.text, file.syntax):
            size, last = size + len(file.text[last : form.end].encode(file.encoding)), form.end
            ends.append(str(size))
        if ends != line.split():
            wrong.append(file.path)
    assert not wrong
    assert lines.count("-1") < len(lines) / 20


def test_each_label_finds_its_form(library):
    for file in small(library, 1, 40):
        forms = outline(file.text, file.syntax)
        for form in forms:
            if sum(other.label == form.label for other in forms) == 1 and form.defines:
                assert find(forms, form.label, file.syntax) is form
            if form.defines:
                assert find(forms, f"{form.label} @{form.line}", file.syntax).line == form.line


@pytest.mark.parametrize(
    "name", ["alexandria", "cl-interpol", "cl-ppcre", "esrap", "hunchentoot", "iterate"]
)
def test_a_definition_replaced_by_its_own_text_changes_nothing(name):
    """It tries every definition only with SWANK_BRIDGE_ALL_SOURCES, as each edit reads the file."""
    paths = sorted(Path("/usr/share/common-lisp/source", name).rglob("*.lisp"))
    choose = random.Random(6).sample
    for path in paths or missing(f"Debian's {name}"):
        file = disk.read(path)
        forms = readable_forms(file.text, file.syntax, path.name)
        labels = Counter(form.label for form in forms)
        named = {
            form.label + f" @{form.line}" * (labels[form.label] > 1): form
            for form in forms
            if form.defines
        }
        assert all(find(forms, label, file.syntax) is form for label, form in named.items())
        for label in named if EVERYTHING else choose(list(named), min(len(named), 2)):
            node = named[label].node
            for code in {node.text, file.text[node.start : node.end]}:
                done = edit(file.text, file.syntax, path.name, "replace", label, code)
                assert file.encode(done.text) == path.read_bytes(), (path, label)


def test_edits_leave_the_rest_alone(library):
    choose = random.Random(2).choice
    for file in small(library, 2, 60):
        text = choose([file.text, file.text.replace("\n", "\r\n")])
        syntax, forms = file.syntax, outline(text, file.syntax)
        if not (named := [form for form in forms if form.defines]):
            continue
        form = choose(named)
        name, node = f"{form.label} @{form.line}", form.node
        assert edit(text, syntax, "f", "replace", name, node.text).text == text
        action = choose(["insert_before", "insert_after", "append"])
        grown = edit(text, syntax, "f", action, name, "(defun brand-new ()\n  1)").text
        assert ("\r\n" in text) == (grown.count("\n") == grown.count("\r\n"))
        shrunk = edit(grown, syntax, "f", "delete", "brand-new", "").text
        assert shrunk.split() == text.split() or words(shrunk, syntax) == words(text, syntax)
        deleted = edit(text, syntax, "f", "delete", name, "").text
        assert deleted.split() == (text[: node.start] + text[node.end :]).split()


def test_format_changes_only_indentation_and_settles(library):
    same = lines = 0
    for file in small(library, 3, 40):
        indented = reindent(file.text, file.syntax)
        assert words(indented, file.syntax) == words(file.text, file.syntax)
        assert reindent(indented, file.syntax) == indented, file.path
        for old, new in zip(file.text.split("\n"), indented.split("\n"), strict=True):
            assert old.lstrip(" \t") == new.lstrip(" \t")
            same, lines = same + (old == new), lines + 1
    print(f"{same} of {lines} lines stay as their authors have them")
    assert same > lines * 0.85


@pytest.mark.parametrize("extra", [False, True])
def test_a_stray_paren_is_traced_to_its_line(library, extra):
    choose, right, trials = random.Random(4).choice, 0, 0
    for file in small(library, 4, 100):
        text, syntax = file.text, file.syntax
        tokens = tokenize(text, syntax)
        if closers := [at for kind, at, _ in tokens if kind is Kind.CLOSE and text[at] == ")"]:
            at = choose(closers)
            broken = text[:at] + ")" * (2 * extra) + text[at + 1 :]
            if fixes := find_fixes(broken, syntax):
                assert not find_problem(apply_fixes(broken, fixes), syntax)
                right += position(broken, fixes[0].offset)[0] == position(text, at)[0]
            trials += 1
    print(f"the right line in {right} of {trials}")
    assert right > trials * 0.85


def test_noise_is_read_or_refused():
    pieces = [*"()()[]\"'`,;|\\? \n\t", "\r\n", "#|", "|#", "#+", "#'", "#\\", "a", "(defmethod "]
    rng = random.Random(5)
    for _ in range(3_000):
        text = "".join(rng.choices(pieces, k=rng.randrange(14)))
        syntax = rng.choice([COMMON_LISP, files.EMACS_LISP])
        if fixes := find_fixes(text, syntax):
            assert not find_problem(apply_fixes(text, fixes), syntax)
        try:
            readable_forms(text, syntax, "f")
            assert words(reindent(text, syntax), syntax) == words(text, syntax)
            grown = edit(text, syntax, "f", "append", "", "(defun new ())").text
            assert outline(grown, syntax)[-1].label == "defun new"
            edit(grown, syntax, "f", "replace", text, text)
        except BridgeError as error:
            assert error.code in ("syntax", "not-found", "bad-argument")
