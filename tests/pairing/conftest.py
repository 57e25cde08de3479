"""A real Emacs with SLIME beside a real MCP client."""

import contextlib
import itertools
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.agent import Agent, open_agent
from tests.support.person import IDES, Person, open_person


@pytest.fixture
def person(home, project):
    with open_person(home, project) as person:
        yield person


@dataclass
class Pair:
    person: Person
    agent: Agent
    home: Path
    project: Path
    ide: str


WAYS = ("M-x slime", "agent first", "lisply-bridge-start")


@contextlib.contextmanager
def open_pair(tmp_path_factory, ide, way):
    home, project = tmp_path_factory.mktemp("state"), tmp_path_factory.mktemp("project").resolve()
    with open_person(home, project, ide) as person, contextlib.ExitStack() as stack:
        if way == "M-x slime":
            person("(test-slime)")
        if way != "agent first":
            person("(test-share)")
        agent = stack.enter_context(open_agent(home, cwd=project))
        agent.eval("(defvar *from-agent* :here)", timeout=300)
        if way == "agent first":
            person("(test-share)")
        assert ":HERE" in person.repl("*from-agent*")
        agent.eval("1")  # Hears the notes.
        yield Pair(person, agent, home, project, ide)


def tidied(pair):
    yield pair
    pair.agent.tidy()
    assert pair.agent.eval("(+ 1 2)").value == "3"
    pair.person("(test-await (null (ide sldb-buffers)))")
    assert pair.person("puppet-faults") == "nil"


@pytest.fixture(scope="module", params=list(itertools.product(IDES, WAYS)), ids=", ".join)
def shared_pair(request, tmp_path_factory):
    """A person and an agent in one image, which came about in each of the three ways."""
    with open_pair(tmp_path_factory, *request.param) as pair:
        yield pair


@pytest.fixture
def pair(shared_pair):
    yield from tidied(shared_pair)


@pytest.fixture(
    scope="module",
    params=[("slime", "lisply-bridge-start"), ("sly", "agent first"), ("sly", "M-x slime")],
    ids=", ".join,
)
def shared_lead(request, tmp_path_factory):
    """The same, once for each mix of the person's server and the agent's."""
    with open_pair(tmp_path_factory, *request.param) as pair:
        yield pair


@pytest.fixture
def lead(shared_lead):
    yield from tidied(shared_lead)
