from typing import Annotated, Literal

import trio

from swank_bridge import limits
from swank_bridge.errors import BridgeError
from swank_bridge.jobs.job import Job, State
from swank_bridge.profile import Capability
from swank_bridge.toolkit.call import Call
from swank_bridge.toolkit.declaration import InImage, about, tool
from swank_bridge.toolkit.reply import ALL_JOBS, Reply, shorten


class JobArguments(InImage):
    action: Literal["list", "wait", "input", "interrupt", "cancel"]
    job: Annotated[int | None, about("Default: the newest that fits")] = None
    text: Annotated[str | None, about("A line of input; leave out for end of file")] = None


@tool()
async def lisp_job(call: Call, arguments: JobArguments) -> Reply:
    """Manage evaluations that are running, stopped or waiting for input. wait collects output and
    the result; interrupt stops one in the debugger; cancel unwinds it."""
    image = arguments.image and call.workspace.image(arguments.image).name

    def find(*states: State) -> Job:
        return call.workspace.jobs.find(arguments.job, *states, image=image)

    match arguments.action:
        case "list":
            await call.workspace.find_debuggers(call.deadline)
            jobs = [job for job in call.workspace.jobs if image in (None, job.image)]
            return Reply("\n".join(_line(call, job) for job in jobs) or "; no jobs", job=ALL_JOBS)
        case "wait":
            job = find(*State) if arguments.job is not None else _awaited(call, image)
            await call.watch(job)
            return call.report(job)
        case "input":
            job = find(State.INPUT)
            call.image_of(job).runner.offer_input(job, _as_input(arguments.text))
            return await call.follow(job)
        case "interrupt":
            job = find(State.RUNNING, State.INPUT)
            call.image_of(job).require(Capability.INTERRUPT)
            call.image_of(job).runner.interrupt(job)
            await call.watch(job)
            return call.report(job)
        case "cancel":
            return await call.cancel(find(State.RUNNING, State.STOPPED, State.INPUT))


def _awaited(call: Call, image: str | None) -> Job:
    """Return the newest job that is running or has an uncollected result, or else the newest."""
    jobs = [job for job in call.workspace.jobs if image in (None, job.image)]
    pending = [job for job in jobs if job.state is State.RUNNING or job.uncollected]
    if not jobs:
        raise BridgeError("stale-job", "There is no job to wait for.")
    return ([job for job in pending if not job.unasked] or pending or jobs)[-1]


def _as_input(text: str | None) -> str:
    if text is None:
        return ""
    if len(text) > limits.CODE_CHARACTERS:
        raise BridgeError(
            "limit", f"Input is limited to {limits.CODE_CHARACTERS:,} characters a call. Split it."
        )
    return text if text.endswith("\n") else f"{text}\n"


def _line(call: Call, job: Job) -> str:
    state = job.standing
    if job.state is State.STOPPED:
        state = f"stopped at level {len(job.stops)} ({job.stops[-1].type})"
    elif job.waiting_on:
        state = f"waiting on the person ({job.waiting_on})"
    elif job.state is State.RUNNING:
        state = f"running for {trio.current_time() - job.started:.0f} s"
    elif job.uncollected and not job.cancelled:
        state = "finished, result not collected"
    where = f" in {job.image}" if len(call.workspace.images) > 1 else ""
    return f"job={job.id}{where} {state}: {shorten(job.request.title, 70)}"
