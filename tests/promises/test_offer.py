"""All that the release offered is still offered. More may be."""

import json

import pytest
import yaml

from tests.promises import survey
from tests.promises.release import CURRENT, RECORDED

OFFER = json.loads((RECORDED / "offer.json").read_text())


def broken_promises(released, current):
    released, current = set(released), set(current)
    lost = [f"lost: {line}" for line in released - current if " requires " not in line]
    demanded = [
        f"new: {line}"
        for line in current - released
        if " requires " in line and line.partition(" requires ")[0] in released
    ]
    return sorted(lost + demanded)


@pytest.mark.parametrize(
    ("current", "broken"),
    [
        (["f", "f.x", "f requires x", "f.y", "g", "g requires z"], []),
        (["f", "f.x"], []),
        (["f", "f requires x"], ["lost: f.x"]),
        (["f", "f.x", "f.y", "f requires y"], ["new: f requires y"]),
    ],
    ids=["more", "less required", "less", "more required"],
)
def test_what_counts_as_a_broken_promise(current, broken):
    assert broken_promises(["f", "f.x", "f requires x"], current) == broken


def test_tools(agent):
    assert broken_promises(OFFER["tools"], survey.tools(agent)) == []


def test_core_tools(start_agent):
    assert set(OFFER["core tools"]) <= set(survey.tools(start_agent("--tools", "core")))


def test_lisply_tools(home):
    assert broken_promises(OFFER["lisply tools"], survey.lisply_tools(CURRENT, home)) == []


def test_error_codes(agent):
    for code in OFFER["error codes"]:
        assert agent.call("lisp_help", topic=code).startswith(f"{code}: ")


def test_resources_and_prompts(agent):
    current = survey.resources_and_prompts(agent)
    assert broken_promises(OFFER["resources and prompts"], current) == []


def test_commands_and_flags(home):
    assert broken_promises(OFFER["commands"], survey.commands(CURRENT, home)) == []


def test_shipped_profiles(home):
    assert broken_promises(OFFER["shipped profiles"], survey.shipped_profiles(CURRENT, home)) == []


def settings_in(name, value):
    if isinstance(value, dict):
        return [line for key in value for line in settings_in(f"{name}.{key}", value[key])]
    return [f"{name}: {one!r}" for one in (value if isinstance(value, list) else [value])]


def test_profile_keys_and_capabilities(home):
    path = RECORDED / "every-key.yaml"
    released, current = path.read_text(), CURRENT.run(home, "profiles", path)
    lines = (settings_in("profile", yaml.safe_load(text)) for text in (released, current))
    assert broken_promises(*lines) == []


def test_emacs_commands_options_and_keys():
    assert broken_promises(OFFER["emacs"], survey.emacs(CURRENT)) == []


def test_library_names():
    assert broken_promises(OFFER["library"], survey.library(CURRENT)) == []
