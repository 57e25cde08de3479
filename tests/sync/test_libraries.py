"""Debian's libraries, copied into a project. Their definitions go back through lisp_edit.

SWANK_BRIDGE_ALL_SOURCES=1 takes every definition of more libraries, which takes many minutes.
"""

import os
import random
import re
import shutil
from pathlib import Path

import pytest

from swank_bridge.source import disk
from swank_bridge.source.edits import readable_forms
from tests.support.machine import missing

EVERYTHING = os.environ.get("SWANK_BRIDGE_ALL_SOURCES")
LIBRARIES = ["iterate", "alexandria"]
if EVERYTHING:
    LIBRARIES += ["esrap", "cl-ppcre", "cl-interpol", "named-readtables", "split-sequence"]
SAMPLE = 4
# A form that is put back changes nothing, so none of these can be true.
NEEDLESS = re.compile(r"^\[(drift|debugger|error)|Now broken|^Reset|Removed|no longer work", re.M)
LOADED_FILES = """(dolist (name (asdf:already-loaded-systems))
  (dolist (file (asdf/component:sub-components (asdf:find-system name) :type 'asdf:cl-source-file))
    (let ((path (asdf:component-pathname file)))
      (when (uiop:subpathp path #p"PROJECT/")
        (write-line (uiop:native-namestring path))))))"""


@pytest.fixture
def library(request, start_agent, project, tmp_path):
    """The name of a system, and an agent whose project is a copy of it."""
    found = list(Path("/usr/share/common-lisp/source").glob(f"*/{request.param}.asd"))
    source = (found or missing(f"Debian's {request.param}"))[0].parent
    shutil.copytree(source, project, dirs_exist_ok=True)
    fasls = f'(:output-translations ("{project}/" "{tmp_path}/fasls/") :inherit-configuration)'
    return request.param, start_agent(env={"ASDF_OUTPUT_TRANSLATIONS": fasls})


def definitions(agent, project):
    listed = agent.eval(LOADED_FILES.replace("PROJECT", str(project)), timeout=300)
    for name in sorted(set(re.findall(r"^/.*\.lisp$", listed, re.M))) or pytest.fail(listed):
        file = disk.read(Path(name))
        forms = readable_forms(file.text, file.syntax, name)
        yield from ((file, form) for form in forms if form.defines)


def sample(found):
    with_own_syntax = [one for one in found if "#L(" in one[1].node.text]
    return random.Random(11).sample(found, SAMPLE) + with_own_syntax[:1]


def verdict(agent, system):
    """Each test's outcome, without the values that differ from run to run."""
    reply = agent.call("lisp_test", system=system, timeout=380)
    assert not reply.is_error and "[drift]" not in reply, reply
    outcomes = r"^(?:\d+ passed|FAILED|ERROR|Skipped|Outcome unknown|The test-op of).*"
    return re.findall(outcomes, reply, re.M) or pytest.fail(reply)


@pytest.mark.parametrize("library", LIBRARIES, indirect=True)
def test_definitions_that_are_put_back_change_nothing(library, project):
    system, agent = library
    before = verdict(agent, system)
    found = list(definitions(agent, project))
    assert len(found) > 40
    chosen = found if EVERYTHING else sample(found)
    assert system != "iterate" or any("#L(" in form.node.text for _, form in chosen)
    wrong = []
    for file, form in chosen:
        name, path = f"{form.label} @{form.line}", str(file.path)
        reply = agent.call(
            "lisp_edit", file=path, action="replace", name=name, code=form.node.text, timeout=300
        )
        assert disk.read(file.path) == file
        if NEEDLESS.search(reply) or "Compiled and loaded" not in reply:
            wrong.append(f"{file.path.name}, {name}: {reply}")
            agent.tidy()
    print(f"{system}: {len(chosen)} definitions; {before[0]}")
    assert not wrong, "\n\n".join(wrong)
    assert verdict(agent, system) == before
