import contextlib
from collections.abc import Callable
from dataclasses import replace
from typing import Annotated, Any, Literal

from swank_bridge.backends.events import Ended
from swank_bridge.errors import BridgeError
from swank_bridge.images.image import Image
from swank_bridge.jobs.job import Job, Request, State
from swank_bridge.profile import Capability, Transport
from swank_bridge.protocol import operations
from swank_bridge.protocol.invocation import Invocation
from swank_bridge.protocol.person import Activity
from swank_bridge.protocol.records import FrameAndLocals, Record, Stop
from swank_bridge.toolkit.call import Call, debugger_reply
from swank_bridge.toolkit.declaration import InPackage, about, needed, tool
from swank_bridge.toolkit.reply import Reply
from swank_bridge.toolkit.results import code_fields, values_text
from swank_bridge.toolkit.stops import backtrace_text, frame_text, locals_text, stop_text
from swank_bridge.tools.lisp_debug.persons_debugger import peek, showing, take_over
from swank_bridge.wire import Keyword

# What has become of a thread that is not the agent's, and so has no result to give.
_RELEASES = {
    "restart": "its thread took the restart",
    "return": "the frame has returned, and its thread goes on",
    "retry_frame": "its thread is running the frame again, and is no longer watched. "
    "If it fails again, lisp_job list shows a new job",
}

_RAN_TO_END = (
    "[note] It ran to its end, meeting no stepping point. Only code that is compiled for debugging "
    "has them: see debug in lisp_probe."
)


class DebugArguments(InPackage):
    action: Literal[
        "show",
        "backtrace",
        "frame",
        "eval",
        "restart",
        "abort",
        "return",
        "retry_frame",
        "step",
        "next",
        "out",
        "hand_over",
        "take_over",
    ]
    job: Annotated[int | None, about("Default: the newest stopped")] = None
    frame: Annotated[int | None, about("Default 0", ge=0)] = None
    restart: Annotated[str | None, about("Number or name")] = None
    code: Annotated[
        str | None, about("For eval; a value for return or restart; retry_frame's argument list")
    ] = None


@tool()
async def lisp_debug(call: Call, arguments: DebugArguments) -> Reply:
    """Work on a stopped job's live stack. frame shows locals; eval runs code in a frame; abort
    ends the job. To repair in place, redefine the function, then retry_frame. show also repeats the
    last aborted error. hand_over opens it in the person's Emacs; take_over accepts theirs."""
    action = arguments.action
    try:
        job = await _find_job(call, arguments)
    except BridgeError:
        if action == "show" and (reply := _aborted_error(call, arguments.job)):
            return reply
        raise
    image = call.image_of(job)
    if job.state is State.PERSON:
        if action == "take_over":
            return await take_over(call, job)
        return await peek(
            call, job, *(showing(job) if action == "show" else _command(image, job, arguments))
        )
    match action:
        case "show":
            return debugger_reply(image, job, whole=True)
        case "take_over":
            call.require_idle(job)  # What was handed over is the person's to hand back.
            return debugger_reply(image, job)
        case "hand_over" if job.persons:
            return await call.cancel(job)
        case "hand_over":
            image.require(Capability.PAIRING)
            call.require_idle(job)
            image.pairing.hand_over(job)
            await call.watch(job)
            return call.report(job)
        case "abort" if not job.persons:
            reply = await call.cancel(job)
            if job.outcome == Ended("cancelled"):
                reply.body = f"; job {job.id} aborted"
            return reply
    stepping = bool(job.stops) and "STEP" in job.stops[-1].type
    reply = await call.command(job, *_command(image, job, arguments))
    if action in ("step", "next", "out") and not stepping and job.has_result:
        reply.remarks.append(_RAN_TO_END)
    # SWANK ends the person's own threads when they leave, which looks the same from here.
    if job.outcome == Ended("released") and (image.pairing.present or not job.persons):
        reply.body = f"; job {job.id} is over: {_RELEASES.get(action, _RELEASES['restart'])}"
    return reply


async def _find_job(call: Call, arguments: DebugArguments) -> Job:
    """Return the agent's stopped job if one fits, or else the person's debugger."""
    jobs = call.workspace.jobs
    image = arguments.image and call.workspace.image(arguments.image).name
    theirs_first = arguments.action == "take_over" and arguments.job is None
    if not theirs_first:
        with contextlib.suppress(BridgeError):
            return jobs.find_stopped(arguments.job, image)
    await call.workspace.find_debuggers(call.deadline)
    with contextlib.suppress(BridgeError):
        return jobs.find(arguments.job, State.PERSON, image=image)
    if theirs_first:
        call.workspace.image(arguments.image).require(Capability.PAIRING)
        raise BridgeError("stale-job", "The person is in no debugger that you could take over.")
    return jobs.find_stopped(arguments.job, image)


def _aborted_error(call: Call, number: int | None) -> Reply | None:
    jobs = call.workspace.jobs
    stops = {job.id: job.last_stop for job in jobs if job.state is State.DONE}
    if jobs.last_aborted:
        newest, stops[newest] = jobs.last_aborted
        number = number or newest
    if stop := stops.get(number or 0):
        text = stop_text(stop, live=False, whole=True)
        return Reply(f"; job {number} is over and its stack is gone. Its last error was:\n{text}")
    return None


def _command(
    image: Image, job: Job, arguments: DebugArguments
) -> tuple[Invocation[Record], Request[Any]]:
    action = arguments.action
    title = " ".join(filter(None, (action, arguments.restart, arguments.code)))
    looking: dict[str, Callable[[Any], str]] = {"backtrace": backtrace_text, "frame": _frame_text}
    request = Request[Any](
        arguments.code or "" if action == "eval" else title,
        looking.get(action, values_text),
        read_only=action in looking,
        kind=Activity.DEBUG,
    )
    return _invocation(image, job, arguments), request


def _invocation(image: Image, job: Job, arguments: DebugArguments) -> Invocation[Record]:
    action, frame = arguments.action, arguments.frame
    if action in ("eval", "return"):
        needed(arguments.code, "code", action)
    code = code_fields(image, arguments.code)
    match action:
        case "backtrace":
            return operations.BACKTRACE(frame=frame)
        case "frame":
            return operations.FRAME(frame=frame)
        case "eval":
            evaluating = operations.FRAME_EVAL(frame=frame, package=arguments.package, **code)
            # Any REPL can evaluate at its debugger's prompt, if not in a frame.
            at_prompt = frame is None and image.profile.transport is Transport.STDIO
            return replace(evaluating, capability=None) if at_prompt else evaluating
        case "return":
            return operations.RETURN(frame=frame, **code)
        case "restart" if job.stops:
            number = _restart_number(job.stops[-1], needed(arguments.restart, "restart", action))
            return operations.RESTART(frame=frame, number=number, **code)
        case "abort":
            return operations.QUIT()
        case "retry_frame":
            return operations.RETRY_FRAME(frame=frame, **code)
    return operations.STEP(how=Keyword(action))


def _restart_number(stop: Stop, wanted: str) -> int:
    name = wanted.strip("[] ").rpartition(":")[2].replace("_", "-").upper()
    for number, restart in enumerate(stop.restarts):
        if name in (str(number), restart.name.replace("_", "-").upper()):
            return number
    offered = ", ".join(f"{number} {restart.name}" for number, restart in enumerate(stop.restarts))
    raise BridgeError("bad-argument", f"There is no restart {wanted}. Choose from: {offered}.")


def _frame_text(result: FrameAndLocals) -> str:
    frame = frame_text(result.frame, width=1_000)
    variables = locals_text(result)
    return "\n".join(
        [frame, *(variables or ["     ; no locals: it has none, or they were optimized away"])]
    )
