from typing import Annotated, Literal

import trio

from swank_bridge import limits
from swank_bridge.errors import BridgeError
from swank_bridge.images.image import Image
from swank_bridge.jobs.job import Job, Request, State
from swank_bridge.profile import Capability
from swank_bridge.protocol import operations
from swank_bridge.protocol.person import Activity
from swank_bridge.protocol.records import StoppedThread
from swank_bridge.toolkit.call import Call
from swank_bridge.toolkit.declaration import InImage, about, tool
from swank_bridge.toolkit.reply import ALL_JOBS, Reply, shorten


class JobArguments(InImage):
    action: Literal["list", "wait", "input", "interrupt", "cancel"]
    job: Annotated[int | None, about("Default: the newest")] = None
    text: Annotated[str | None, about("A line of input; none for end of file")] = None
    thread: Annotated[str | None, about("Number or name")] = None


@tool()
async def lisp_job(call: Call, arguments: JobArguments) -> Reply:
    """Manage unfinished evaluations. wait collects output and result; interrupt stops one, or
    any thread, in the debugger; cancel unwinds it."""
    if arguments.thread is not None:
        if arguments.action != "interrupt" or arguments.job is not None:
            raise BridgeError("bad-argument", "thread goes only with interrupt, in place of job.")
        return await _stop_thread(call, call.workspace.image(arguments.image), arguments.thread)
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
            return await _interrupt(call, find(State.RUNNING, State.INPUT))
        case "cancel":
            return await call.cancel(find(State.RUNNING, State.STOPPED, State.INPUT))


async def _interrupt(call: Call, job: Job) -> Reply:
    call.image_of(job).require(Capability.INTERRUPT)
    call.image_of(job).runner.interrupt(job)
    await call.watch(job, patient=True)
    return call.report(job)


async def _stop_thread(call: Call, image: Image, thread: str) -> Reply:
    """One job asks the thread to stop, and the thread becomes another."""
    request = Request[StoppedThread](
        f"interrupt thread {thread}", lambda _: "; the thread is a job now", kind=Activity.THREAD
    )
    asking = image.runner.submit(operations.STOP_THREAD(thread=thread.strip()), request)
    reply = await call.follow(asking)
    found = asking.outcome
    if not isinstance(found, StoppedThread) or not (job := image.runner.jobs.get(found.job)):
        return reply
    if found.existing and job.state is not State.STOPPED:
        return await _interrupt(call, job)
    await call.watch(job)
    return call.report(job)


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
        if doing := call.doing(job):
            state += f" ({shorten(doing, 200)})"
    elif job.uncollected and not job.cancelled:
        state = "finished, result not collected"
    where = f" in {job.image}" if len(call.workspace.images) > 1 else ""
    return f"job={job.id}{where} {state}: {shorten(job.request.title, 70)}"
