"""One suite for every profile. A test runs where the profile declares what the test needs.

The code comes from dialects/DIALECT.yaml. A key there called `NAME@PROFILE` overrides `NAME`.
SWANK_BRIDGE_TEST_PROFILES names the profiles to test, instead of the usual ones.
"""

import os
from pathlib import Path

import pytest
import yaml

from swank_bridge.profile import load_profile
from tests.support.agent import open_ready_agent

USUAL = ["sbcl", "ecl", "clisp", "emacs", "sbcl-repl", "guile"]
CHOSEN = os.environ.get("SWANK_BRIDGE_TEST_PROFILES", "").replace(",", " ").split()


@pytest.fixture(scope="module", params=CHOSEN or USUAL)
def profile(request):
    return load_profile(request.param)


@pytest.fixture(scope="module")
def code(profile):
    file = Path(__file__).with_name("dialects") / f"{profile.dialect}.yaml"
    snippets = yaml.safe_load(file.read_text(encoding="utf-8"))
    return {name: snippets.get(f"{name}@{profile.name}", text) for name, text in snippets.items()}


@pytest.fixture(scope="module")
def running(profile, tmp_path_factory):
    with open_ready_agent(
        tmp_path_factory, profile.launch.command[0], "--profile", profile.name
    ) as agent:
        yield agent


@pytest.fixture
def lisp(running):
    yield running
    running.tidy()
    assert running.eval("(+ 1 2)").value == "3"


@pytest.fixture
def can(profile):
    """Whether the profile declares a capability."""
    return lambda capability: capability in profile.capabilities
