"""Renaming a seeded sample of the definitions in copies of Debian's libraries.

It builds each library twice, so it runs only with SWANK_BRIDGE_ALL_SOURCES=1.
RENAME_SEED chooses another sample.
"""

import os
import random
import re

import pytest

from swank_bridge.source.symbols import designated_name
from tests.sync.test_libraries import EVERYTHING, definitions, library

__all__ = ["library"]

pytestmark = pytest.mark.skipif(not EVERYTHING, reason="SWANK_BRIDGE_ALL_SOURCES is not set")
OPERATORS = ("defun", "defmacro", "defgeneric", "defclass", "defvar", "defparameter", "defconstant")
SAMPLE = 15


def verdict(agent, system, **more):
    reply = agent.call("lisp_test", system=system, timeout=380, **more)
    assert not reply.is_error and "[drift]" not in reply, reply
    outcomes = r"^(?:\d+ passed.*|FAILED \S+|ERROR \S+)"
    return re.findall(outcomes, reply, re.M) or pytest.fail(reply)


def contents(project):
    return {path: path.read_bytes() for path in project.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "library", ["alexandria", "esrap", "iterate", "split-sequence"], indirect=True
)
def test_a_library_passes_its_tests_under_other_names(library, project):
    system, agent = library
    before, files = verdict(agent, system), contents(project)
    names = {
        (form.package, designated_name(form.node.items[1]))
        for _, form in definitions(agent, project)
        if form.operator in OPERATORS and form.package and not form.node.guard
    }
    names = sorted(f"{package}::{name.lower()}" for package, name in names if name)
    done = 0
    for name in random.Random(os.environ.get("RENAME_SEED", "1")).sample(names, SAMPLE):
        to = re.sub(r"[*+]?$", r"-renamed\g<0>", name.partition("::")[2], count=1)
        reply = agent.call("lisp_edit", action="rename", name=name, to=to, timeout=380)
        print(f"{name}: {reply}")
        assert not reply.is_error or reply.code != "internal"
        done += not reply.is_error
    print(f"{system}: {done} of {SAMPLE} renamed; {before[0]}")
    assert done and verdict(agent, system) == verdict(agent, system, clean=True) == before
    agent.image("undo", change="all", timeout=380)
    assert contents(project) == files and verdict(agent, system) == before
