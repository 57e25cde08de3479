import contextlib
from typing import Annotated, Literal

from swank_bridge.backends.events import Backtrace, Ended, Frame, Locals, Result, Stop
from swank_bridge.backends.interface import Operation
from swank_bridge.errors import BridgeError
from swank_bridge.images.job import Job, Renderer, Request, State
from swank_bridge.profile import Capability
from swank_bridge.tools.call import Call, debugger_reply
from swank_bridge.tools.declaration import InPackage, about, needed, tool
from swank_bridge.tools.persons_debugger import look_for_debuggers, peek, show_request, take_over
from swank_bridge.tools.reply import Reply
from swank_bridge.tools.results import code_fields, values_text
from swank_bridge.tools.stops import backtrace_text, frame_text, locals_text, stop_text
from swank_bridge.wire import Keyword, Sexp

_NEEDS = {
    "eval": Capability.FRAME_EVAL,
    "frame": Capability.FRAME_LOCALS,
    "return": Capability.FRAME_RETURN,
    "retry_frame": Capability.FRAME_RETRY,
    "step": Capability.STEPPING,
    "next": Capability.STEPPING,
    "out": Capability.STEPPING,
    "hand_over": Capability.PAIRING,
}
# What has become of a thread that is not the agent's, and so has no result to give.
_RELEASES = {
    "restart": "its thread took the restart",
    "return": "the frame has returned, and its thread goes on",
    "retry_frame": "its thread is running the frame again, and is no longer watched. "
    "If it fails again, lisp_job list shows a new job",
}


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
    frame: Annotated[int | None, about("Default 0; for backtrace, the first", ge=0)] = None
    restart: Annotated[str | None, about("Number or name")] = None
    code: Annotated[
        str | None,
        about(
            "For eval; the value for return or restart; new arguments, as a list, for retry_frame"
        ),
    ] = None


@tool()
async def lisp_debug(call: Call, arguments: DebugArguments) -> Reply:
    """Work in a stopped job, on its live stack. frame shows locals; eval runs code in a frame;
    restart takes a restart; abort ends the job. To repair in place, redefine the function with
    lisp_eval, then retry_frame: the original call goes on. show also repeats the last aborted
    error. hand_over opens it in the person's Emacs; take_over accepts theirs."""
    action = arguments.action
    try:
        job = await _find_job(call, arguments)
    except BridgeError:
        if action == "show" and (reply := _aborted_error(call, arguments.job)):
            return reply
        raise
    image = call.image_of(job)
    # Any REPL can evaluate at its debugger's prompt, if not in a frame.
    at_prompt = action == "eval" and arguments.frame is None and image.profile.transport == "stdio"
    if (capability := _NEEDS.get(action)) and not at_prompt:
        image.require(capability)
    if job.state is State.PERSON:
        if action == "take_over":
            return await take_over(call, job)
        return await peek(
            call, job, show_request(job) if action == "show" else _command(call, job, arguments)
        )
    match action:
        case "show":
            return debugger_reply(call.image_of(job), job, whole=True)
        case "take_over":
            call.require_idle(job)  # What was handed over is the person's to hand back.
            return debugger_reply(call.image_of(job), job)
        case "hand_over" if job.persons:
            return await call.cancel(job)
        case "hand_over":
            call.require_idle(job)
            call.image_of(job).company.hand_over(job)
            await call.watch(job)
            return call.report(job)
        case "abort" if not job.persons:
            reply = await call.cancel(job)
            if job.outcome == Ended("cancelled"):
                reply.body = f"; job {job.id} aborted"
            return reply
    reply = await call.command(job, _command(call, job, arguments))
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
    await look_for_debuggers(call)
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


def _command(call: Call, job: Job, arguments: DebugArguments) -> Request:
    operation, render = _operation(call, job, arguments)
    words = (arguments.action, arguments.restart, arguments.code)
    looking = arguments.action in ("backtrace", "frame")
    title = arguments.code if arguments.action == "eval" else " ".join(filter(None, words))
    return Request(operation, title or "", render, read_only=looking, kind="debug")


def _operation(call: Call, job: Job, arguments: DebugArguments) -> tuple[Operation, Renderer]:
    fields: dict[str, Sexp] = {"frame": arguments.frame}
    action = arguments.action
    if action in ("eval", "return", "restart", "retry_frame"):
        fields |= code_fields(call.image_of(job), arguments.code)
    match action:
        case "backtrace":
            return Operation("backtrace", fields), _backtrace_text
        case "frame":
            return Operation("frame", fields), _frame_text
        case "eval":
            needed(arguments.code, "code", action)
            return Operation("frame-eval", {**fields, "package": arguments.package}), values_text
        case "return":
            needed(arguments.code, "code", action)
            return Operation("return", fields), values_text
        case "restart" if job.stops:
            number = _restart_number(job.stops[-1], needed(arguments.restart, "restart", action))
            return Operation("restart", {**fields, "number": number}), values_text
        case "abort":
            return Operation("sldb/quit"), str
        case "retry_frame":
            return Operation("retry-frame", fields), values_text
    return Operation("step", {"how": Keyword(action)}), str


def _restart_number(stop: Stop, wanted: str) -> int:
    name = wanted.strip("[] ").rpartition(":")[2].replace("_", "-").upper()
    for number, restart in enumerate(stop.restarts):
        if name in (str(number), restart.name.replace("_", "-").upper()):
            return number
    offered = ", ".join(f"{number} {restart.name}" for number, restart in enumerate(stop.restarts))
    raise BridgeError("bad-argument", f"There is no restart {wanted}. Choose from: {offered}.")


def _backtrace_text(result: Result) -> str:
    return backtrace_text(Backtrace.model_validate(result))


def _frame_text(result: Result) -> str:
    frame = frame_text(Frame.model_validate(result["frame"]), width=1_000)
    variables = locals_text(Locals.model_validate(result))
    return "\n".join(
        [frame, *(variables or ["     ; no locals: it has none, or they were optimized away"])]
    )
