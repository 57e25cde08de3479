"""Which tools, resources and prompts the server offers."""

import json
import subprocess

import pytest
from mcp import MCPError

from tests.support.agent import PROGRAM, environment
from tests.support.raw import RawClient


@pytest.mark.parametrize(("tools", "budget"), [("all", 16_000), ("core", 8_500)])
def test_the_tool_list_stays_inside_its_budget(home, tools, budget):
    with RawClient(home, "--tools", tools) as client:
        client.send("tools/list", {})
        line = client.process.stdout.readline()
    assert len(line) < budget
    assert (len(json.loads(line)["result"]["tools"]) == 12) == (tools == "core")


def test_named_tools(start_agent, home):
    agent = start_agent("--tools", "eval, LISP_JOB")
    assert [t.name for t in agent.portal.call(agent.client.list_tools).tools] == [
        "lisp_eval",
        "lisp_job",
    ]
    assert agent.describe("car").code == "unsupported"
    done = subprocess.run(
        [PROGRAM, "--tools", "evl"],
        env=environment(home),
        capture_output=True,
        stdin=subprocess.PIPE,
    )
    assert done.returncode == 1 and b"lisp_eval" in done.stderr


def test_read_only_runs_none_of_the_callers_code(start_agent, tmp_path):
    agent = start_agent("--read-only")
    tools = agent.portal.call(agent.client.list_tools).tools
    assert all(tool.annotations.read_only_hint for tool in tools)
    assert agent.eval("1").code == agent.inspect(code="1").code == "unsupported"
    trap = f'#.(open "{tmp_path}/sprung" :direction :output)'
    for tool in tools:
        properties = tool.input_schema["properties"]
        texts = {
            name: trap
            for name in ("symbol", "code", "handle", "topic", "name")
            if name in properties
        }
        chooser = next((name for name in ("kind", "action") if name in properties), None)
        for choice in properties[chooser]["enum"] if chooser else [None]:
            agent.call(tool.name, **texts, **({chooser: choice} if chooser else {}))
    assert "(LIST)" in agent.describe("car") and not (tmp_path / "sprung").exists()


def test_resources_and_prompts(agent):
    def ask(method, *arguments):
        return agent.portal.call(getattr(agent.client, method), *arguments)

    uris = [str(one.uri) for one in ask("list_resources").resources]
    assert "swank-bridge://profiles/sbcl" in uris
    assert all(ask("read_resource", uri).contents[0].text for uri in uris)
    with pytest.raises(MCPError, match="No text is stored"):
        ask("read_resource", "swank-bridge://output/o99")
    assert [one.name for one in ask("list_prompts").prompts] == ["debug", "fix_test"]
    assert "(f {x})" in ask("get_prompt", "debug", {"code": "(f {x})"}).messages[0].content.text
    with pytest.raises(MCPError, match="needs the argument system"):
        ask("get_prompt", "fix_test")
