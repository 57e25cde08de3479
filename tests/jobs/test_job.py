"""A job's states, as a table: what happens to it, and where that leaves it."""

import ast
import dataclasses
from pathlib import Path

import pytest

from swank_bridge.backends import events
from swank_bridge.backends.events import Answered, Ended, Finished, Resumed, WantsInput
from swank_bridge.errors import BridgeError
from swank_bridge.jobs.job import Job, Known, Request, State
from swank_bridge.protocol import operations
from swank_bridge.protocol.person import Wait
from swank_bridge.protocol.records import Inspection, Stop, Values

PACKAGE = Path(__file__).parents[2] / "swank_bridge"


def stopped(level):
    return events.Stopped(Stop(level=level, type="E"))


def job_after(*steps):
    job = Job(1, "sbcl", Request(), 1, operations.EVAL(code="1"))
    for step in steps:
        step(job) if callable(step) else job.apply(step)
    return job


def command(operation):
    return lambda job: job.command(operation(), Request(render=lambda _: operation.name))


@pytest.mark.parametrize(
    ("steps", "state", "levels"),
    [
        ([], State.RUNNING, 0),
        ([events.Output("stdout", "a"), events.Doing("b")], State.RUNNING, 0),
        ([WantsInput()], State.INPUT, 0),
        ([WantsInput(), Job.resume], State.RUNNING, 0),
        ([stopped(1)], State.STOPPED, 1),
        ([stopped(1), stopped(1)], State.STOPPED, 1),
        ([stopped(1), events.Output("stdout", "a")], State.STOPPED, 1),
        ([stopped(1), command(operations.FRAME_EVAL)], State.RUNNING, 1),
        ([stopped(1), command(operations.FRAME_EVAL), Answered({})], State.STOPPED, 1),
        ([stopped(1), command(operations.FRAME_EVAL), WantsInput()], State.INPUT, 1),
        ([stopped(1), command(operations.FRAME_EVAL), stopped(2)], State.STOPPED, 2),
        ([stopped(1), stopped(2), Resumed(2)], State.RUNNING, 1),
        ([stopped(1), stopped(2), Resumed(1)], State.RUNNING, 0),
        ([stopped(1), Finished(Ended("aborted"))], State.DONE, 0),
        ([Finished({}), Job.resume], State.DONE, 0),
        ([Finished({}), stopped(1)], State.DONE, 0),
        ([Job.leave_to_person], State.PERSON, 0),
        ([Job.leave_to_person, Job.resume, stopped(1)], State.STOPPED, 1),
    ],
)
async def test_states(steps, state, levels):
    job = job_after(*steps)
    assert (job.state, len(job.stops)) == (state, levels)


@pytest.mark.parametrize(
    ("event", "still"), [(events.Doing("a"), True), (stopped(1), False), (Finished({}), False)]
)
async def test_a_wait_for_the_person_ends_when_the_state_moves(event, still):
    assert bool(job_after(lambda job: job.wait_on(Wait.HANDED_OVER), event).waiting_on) is still


async def test_an_answer_belongs_to_the_command_of_its_level():
    inspect_fails = [stopped(1), command(operations.INSPECT), stopped(2)]
    use_value = [command(operations.RESTART), Resumed(2)]
    job = job_after(*inspect_fails, *use_value, Answered({"handle": "i1", "printed": "3"}))
    outcome, render = job.take_answer()
    assert isinstance(outcome, Inspection) and render(outcome) == "inspector/inspect"
    assert job.take_answer() is None


async def test_a_result_is_checked_against_its_operation():
    assert job_after(Finished({"values": []})).outcome == Values()
    assert isinstance(job_after(Finished({"valeus": []})).outcome, BridgeError)


async def test_the_last_error_outlasts_the_stack():
    assert job_after(stopped(1), Finished(Ended("aborted"))).last_stop.type == "E"


async def test_the_agent_never_unlearns():
    job = job_after(lambda job: job.make_known(Known.OUTCOME))
    job.make_known(Known.NUMBER)
    assert job.known is Known.OUTCOME


def test_no_other_module_assigns_to_a_job():
    names = {field.name for field in dataclasses.fields(Job)}
    for path in set(PACKAGE.rglob("*.py")) - {PACKAGE / "jobs/job.py"}:
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Attribute) and not isinstance(node.ctx, ast.Load):
                is_job = node.attr in names and "job" in ast.unparse(node.value).lower()
                assert not is_job, f"{path}:{node.lineno}"
