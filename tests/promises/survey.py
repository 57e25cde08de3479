"""What a version offers, as its users find it: a line for each thing that they may rely on.

A later version keeps its promises if its lines include the earlier one's. What a caller must give
is the other way round, so those lines have their own form: `THING requires ARGUMENT`.
"""

import os
import re
import socket
import sys
from pathlib import Path

import yaml

from tests.promises.release import output_of
from tests.support.agent import open_agent
from tests.support.machine import need

HERE = Path(__file__).parent


def tools(agent):
    for tool in agent.portal.call(agent.client.list_tools).tools:
        yield from _schema(tool.name, tool.input_schema)
        if tool.annotations and tool.annotations.read_only_hint:
            yield f"{tool.name} is read-only"


def lisply_tools(version, home):
    """Return what `swank-bridge lisply` adds to those: the prefixed names, and its own tools."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        port = closed.getsockname()[1]
        flags = ["--no-auto-start", "--server-name", "shop", "--log-file", home / "log"]
        flags += ["--http-host-port", port, "--swank-host-port", port]
        with open_agent(home, "lisply", *flags, program=version.program) as agent:
            return [line for line in tools(agent) if line.isidentifier() or "get_docs" in line]


def _schema(name, schema):
    yield name
    for one in (schema, *schema.get("anyOf", ())):
        types = one.get("type", [])
        yield from (f"{name} takes {kind}" for kind in ([types] if type(types) is str else types))
        yield from (f"{name} may be {value}" for value in one.get("enum", ()))
        yield from (f"{name} requires {key}" for key in one.get("required", ()))
        for key, inner in one.get("properties", {}).items():
            yield from _schema(f"{name}.{key}", inner)
        if "items" in one:
            yield from _schema(f"{name}[]", one["items"])


def resources_and_prompts(agent):
    ask, client = agent.portal.call, agent.client
    for resource in ask(client.list_resources).resources:
        assert ask(client.read_resource, resource.uri).contents[0].text
        yield resource.uri
    yield from (one.uri_template for one in ask(client.list_resource_templates).resource_templates)
    for prompt in ask(client.list_prompts).prompts:
        yield prompt.name
        for argument in prompt.arguments or ():
            yield f"{prompt.name}.{argument.name}"
            if argument.required:
                yield f"{prompt.name} requires {argument.name}"


def commands(version, home):
    text = version.run(home, "--help")
    yield from _flags("swank-bridge", text)
    for command in re.findall(r"^    (\w[\w-]*)", text, re.MULTILINE):
        yield from _flags(command, version.run(home, command, "--help"))


def _flags(command, text):
    yield command
    for entry in re.findall(r"^  ([-{].*?)(?:  |$)", text, re.MULTILINE):
        if entry.startswith("{"):
            yield from (f"{command} {choice}" for choice in entry.strip("{}").split(","))
            continue
        spellings = [spelling.split() for spelling in entry.split(", ")]
        value = spellings[-1][1:2]
        for flag, *_ in spellings:
            if value:
                yield f"{command} {flag} VALUE"
            if not value or value[0].startswith("["):
                yield f"{command} {flag}"


def shipped_profiles(version, home):
    for name in re.findall(r"^\S+", version.run(home, "profiles"), re.MULTILINE):
        profile = yaml.safe_load(version.run(home, "profiles", name))
        yield name
        yield f"{name} speaks {profile['dialect']}"
        yield from (f"{name} can do {word}" for word in profile.get("capabilities", ()))


def emacs(version):
    command = [need("emacs"), "--batch", "-f", "package-initialize", "-L", version.root / "elisp"]
    return output_of([*command, "-l", HERE / "survey.el"]).splitlines()


def library(version):
    variables = {**os.environ, "PYTHONPATH": str(version.root)}
    return output_of([sys.executable, "-P", HERE / "survey_library.py"], env=variables).splitlines()
