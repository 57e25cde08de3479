"""The one-step installs. docs/using/installing.md names the variables for the longer checks."""

import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import jsonschema
import pytest

from scripts.installs import ROOT, generated, registry_name, write_bundle
from swank_bridge import __version__
from swank_bridge.server.bridge import built_in_tools
from tests.support.agent import open_agent
from tests.support.machine import PATIENCE, need

PLUGIN, BUNDLE, ENTRY = (
    json.loads((ROOT / name).read_text())
    for name in (".claude-plugin/plugin.json", "packaging/manifest.json", "packaging/server.json")
)
SCHEMAS = os.environ.get("SWANK_BRIDGE_TEST_SCHEMAS")
with_uv = pytest.mark.skipif(
    not os.environ.get("SWANK_BRIDGE_TEST_INSTALLS"), reason="needs SWANK_BRIDGE_TEST_INSTALLS"
)


def filled(words, values):
    return [re.sub(r"\$\{(.*?)\}", lambda match: str(values[match[1]]), word) for word in words]


def bundle_command(folder, project):
    config = BUNDLE["server"]["mcp_config"]
    values = {"__dirname": folder, "user_config.project": project}
    values["user_config.profile"] = BUNDLE["user_config"]["profile"]["default"]
    return filled([config["command"], *config["args"]], values)


def build_wheel(source, folder):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder]
    subprocess.run(build, cwd=source, check=True, timeout=PATIENCE)
    return next(folder.glob("*.whl"))


def reads_the_project(home, project, program, *words, cwd):
    (project / "a.lisp").write_text("(defun a ())\n")
    with open_agent(home, *words, program=program, cwd=cwd) as agent:
        assert "Balanced" in agent.call("lisp_source", action="check", file="a.lisp")
        assert agent.eval("(+ 1 2)", timeout=380).value == "3"


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bundle")
    with zipfile.ZipFile(write_bundle(folder)) as bundle:
        bundle.extractall(folder / "with space")
    return folder / "with space"


def test_the_manifests_are_current_and_of_this_version():
    for file, text in generated().items():
        assert file.read_text("utf-8") == text, "run scripts/generate"
    assert PLUGIN["version"] == BUNDLE["version"] == ENTRY["version"] == __version__
    assert len(ENTRY["description"]) <= 100, "the registry takes no more"


def test_the_registry_name_follows_the_address():
    assert registry_name("https://github.com/Ann/bridge") == "io.github.Ann/swank-bridge"
    assert registry_name("https://www.example.org/x") == "org.example/swank-bridge"


def test_the_skill_names_only_tools_that_exist():
    (skill,) = (ROOT / PLUGIN["skills"]).glob("*/SKILL.md")
    named = set(re.findall(r"lisp_\w+", skill.read_text()))
    assert named and named <= {tool.name for tool in built_in_tools()}


def test_the_bundle_builds_the_same_program_as_the_checkout(unpacked, tmp_path):
    assert (unpacked / BUNDLE["server"]["entry_point"]).is_file()
    ours, theirs = build_wheel(ROOT, tmp_path / "a"), build_wheel(unpacked, tmp_path / "b")
    with zipfile.ZipFile(ours) as one, zipfile.ZipFile(theirs) as other:
        assert sorted(one.namelist()) == sorted(other.namelist())


def test_the_bundles_flags_give_the_server_its_project(unpacked, home, project):
    words = bundle_command(unpacked, project)
    flags = words[words.index("swank-bridge") + 1 :]
    (project / "a.lisp").write_text("(defun a ())\n")
    with open_agent(home, "-m", "swank_bridge", *flags, program=sys.executable, cwd=unpacked) as it:
        assert "Balanced" in it.call("lisp_source", action="check", file="a.lisp")


@pytest.mark.skipif(not SCHEMAS, reason="needs SWANK_BRIDGE_TEST_SCHEMAS")
@pytest.mark.parametrize(
    ("manifest", "schema"),
    [(BUNDLE, "mcpb-manifest-v0.4.schema.json"), (ENTRY, "server.schema.json")],
)
def test_a_manifest_fits_its_published_schema(manifest, schema):
    rules = json.loads(Path(SCHEMAS, schema).read_text())
    jsonschema.validate(manifest, rules)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({}, rules)


@with_uv
def test_uv_starts_the_bundle(unpacked, home, project, tmp_path):
    folder = shutil.copytree(unpacked, tmp_path / "extension")
    reads_the_project(home, project, *bundle_command(folder, project), cwd=folder)


@with_uv
def test_uv_starts_the_plugins_server_and_hook(unpacked, home, project):
    root = {"CLAUDE_PLUGIN_ROOT": str(unpacked)}
    server = PLUGIN["mcpServers"]["lisp"]
    reads_the_project(home, project, server["command"], *filled(server["args"], root), cwd=project)

    (project / "a.lisp").write_text("(defun a ()\n")
    event = json.dumps({"tool_input": {"file_path": str(project / "a.lisp")}})
    command = PLUGIN["hooks"]["PostToolUse"][0]["hooks"][0]["command"]
    said = subprocess.check_output(
        command, shell=True, input=event, text=True, cwd=project, env=os.environ | root
    )
    assert "never closed" in said


@with_uv
def test_uv_starts_the_registry_entry_from_our_wheel(home, project, tmp_path):
    (package,) = ENTRY["packages"]
    words = [need(package["runtimeHint"]), "--from", build_wheel(ROOT, tmp_path / "dist")]
    flags = [f"{one['name']}={one.get('default', project)}" for one in package["packageArguments"]]
    reads_the_project(home, project, *words, package["identifier"], *flags, cwd=tmp_path)
