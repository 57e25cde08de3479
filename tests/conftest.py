"""Tests use real Lisps on loopback, and wait for events rather than for time to pass."""

import contextlib
import os

import pytest
from hypothesis import HealthCheck, settings

from tests.support.agent import open_agent, open_ready_agent
from tests.support.machine import need

# Every property test tries the same examples on every run, however slow the machine is.
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=100,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture
def home(tmp_path):
    """The state folder of this test's bridges."""
    return tmp_path / "state"


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "project"
    folder.mkdir()
    return folder.resolve()


@pytest.fixture
def start_agent(home, project):
    """Start a bridge of the test's own, with any flags."""
    need("sbcl")
    with contextlib.ExitStack() as stack:

        def start(*flags, **options):
            return stack.enter_context(open_agent(home, *flags, **{"cwd": project, **options}))

        yield start


@pytest.fixture(scope="module")
def shared_agent(tmp_path_factory):
    with open_ready_agent(tmp_path_factory, "sbcl") as agent:
        yield agent


@pytest.fixture
def agent(shared_agent):
    """A bridge and an SBCL for the whole module. Every test must leave them able to add."""
    yield shared_agent
    shared_agent.tidy()
    assert shared_agent.eval("(+ 1 2)", package="CL-USER").value == "3"


@pytest.fixture
def gate(tmp_path):
    """A form that blocks until the test calls `gate.open()`."""

    class Gate(str):
        def open(self):
            path.write_text("go\n")

    path = tmp_path / "gate"
    os.mkfifo(path)
    return Gate(f'(with-open-file (in "{path}") (read-line in))')
