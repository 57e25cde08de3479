"""The Gendl page's tutorial, in an SBCL started from the core at SWANK_BRIDGE_TEST_GENDL_CORE."""

import os
import re
import shlex
from pathlib import Path

import pytest

from tests.support.agent import open_agent

PAGE = Path(__file__).parents[2] / "docs/using/gendl.md"


def test_the_staircase(tmp_path):
    if not (core := os.environ.get("SWANK_BRIDGE_TEST_GENDL_CORE")):
        pytest.skip("needs Gendl: set SWANK_BRIDGE_TEST_GENDL_CORE to an SBCL core that has it")
    tutorial = PAGE.read_text().partition("## A staircase")[2].partition("\n## ")[0]
    (project := tmp_path / "project").mkdir()
    (project / "stair.lisp").write_text(source := re.search(r"(?s)```lisp\n(.*?)```", tutorial)[1])
    calls = re.findall(r"(?m)^(lisp_.*)\n((?:    .*\n)*)", tutorial)
    with open_agent(tmp_path, "--profile", "gendl", "--core", core, cwd=project) as agent:
        for call, excerpts in calls:
            tool, *arguments = shlex.split(call)
            reply = agent.call(tool, **dict(word.split("=", 1) for word in arguments), timeout=300)
            assert not reply.is_error, reply
            assert [line for line in excerpts.splitlines() if line.strip() not in reply] == [], (
                reply
            )
    assert "ENTITIES" in (project / "drawings/stair.dxf").read_text()
    assert (project / "stair.lisp").read_text() == source
