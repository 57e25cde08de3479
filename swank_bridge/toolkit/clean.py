"""Clean builds: loading or testing the project from its files, in a throwaway Lisp."""

import contextlib
from collections import Counter
from dataclasses import replace
from typing import Annotated, TypeVar

import trio

from swank_bridge.backends.events import Doing, Remark, Unwound
from swank_bridge.errors import BridgeError
from swank_bridge.images.image import Image
from swank_bridge.images.throwaway import Throwaway, open_throwaway, throwaway_origin
from swank_bridge.jobs.job import Job, Request, State
from swank_bridge.jobs.runner import result_of
from swank_bridge.profile import Capability
from swank_bridge.protocol import operations
from swank_bridge.protocol.invocation import Invocation
from swank_bridge.protocol.records import Compilation, Libraries, Prepared, Record, Tally
from swank_bridge.toolkit.call import Call
from swank_bridge.toolkit.declaration import about
from swank_bridge.toolkit.reply import Reply
from swank_bridge.toolkit.stops import stop_text

Clean = Annotated[bool, about("Build from the files in a throwaway Lisp")]

_R = TypeVar("_R", bound=Record)
_ASKING_SECONDS = 10


def refuse_clean_unless(wanted: str, action: str, clean: bool) -> None:
    if clean and action != wanted:
        raise BridgeError(
            "bad-argument", f"clean goes only with the action {wanted}, not with {action}."
        )


async def run_clean(
    call: Call, image: Image, invocation: Invocation[_R], request: Request[_R]
) -> Reply:
    """Run `invocation` in a throwaway Lisp, as a job of `image`."""
    if invocation.capability:
        image.require(invocation.capability)
    origin = throwaway_origin(call.workspace, image)
    request = replace(request, title=f"{request.title}, in a clean build")
    admitted = image.connected  # Until then it is not known whether a person is there.

    async def build(job: Job) -> _R:
        image.runner.apply(job, Doing("Starting a throwaway Lisp"))
        libraries = await _libraries_of(image)
        if not admitted and image.pairing.present:
            await image.runner.await_consent(job, request)
        remarks = [f"This was a clean build in a throwaway Lisp. Image {image.name} is unchanged."]
        try:
            async with open_throwaway(image, job, origin) as lisp:
                if Capability.SYSTEMS not in image.capabilities:
                    return await _step(lisp, invocation)
                if libraries is None:
                    remarks.append(
                        f"Image {image.name} could not be asked where its libraries are, so only "
                        "those that a fresh Lisp finds were at hand."
                    )
                prepared = await _prepare(lisp, invocation, libraries or Libraries())
                if prepared.present:
                    remarks.append(
                        f"The Lisp starts with {', '.join(prepared.present)} loaded, by its init "
                        "file or its core, so old definitions may have hidden a fault."
                    )
                lisp.tell(Doing("Building"))
                return _including(prepared, await _step(lisp, invocation))
        except trio.Cancelled:
            remarks.clear()
            raise
        finally:
            for remark in remarks:
                image.runner.apply(job, Remark(remark))

    async def work(job: Job) -> _R:
        async def cancel_with_image() -> None:
            await image.closed.wait()  # No call could cancel the job after that.
            image.runner.cancel(job)

        async with trio.open_nursery() as nursery:
            nursery.start_soon(cancel_with_image)
            outcome: _R | BridgeError
            try:
                outcome = await build(job)
            except BridgeError as error:  # The nursery would wrap it in a group.
                outcome = error
            nursery.cancel_scope.cancel()
        if isinstance(outcome, BridgeError):
            raise outcome
        return outcome

    return await call.follow(image.runner.perform(request, work))


async def _libraries_of(image: Image) -> Libraries | None:
    """Ask where the image finds libraries, without starting a Lisp. None if it cannot say."""
    runner = image.runner
    if runner.unreported_loss:
        return None
    if image.origin.owned and not image.connected:
        return None if image.identity else Libraries()
    one_thread = image.identity and image.identity.signal
    if one_thread and any(job.state is State.RUNNING for job in runner.jobs.values()):
        return None
    with trio.move_on_after(_ASKING_SECONDS), contextlib.suppress(BridgeError):
        if Capability.SYSTEMS in image.capabilities:
            return await runner.ask(operations.FIND_LIBRARIES())
        if not image.connected:
            await image.status()
    return None


async def _prepare(lisp: Throwaway, build: Invocation[Record], libraries: Libraries) -> Prepared:
    await _step(lisp, operations.STATUS())  # Only a Lisp that has started has a folder.
    return await _step(
        lisp,
        operations.PREPARE_CLEAN(
            system=build.arguments.get("system"),
            project=build.arguments.get("project"),
            scratch=lisp.origin.scratch,
            folders=list(libraries.folders),
            registered=[[one.name, one.file] for one in libraries.registered],
            installed=[[one.name, one.file] for one in libraries.installed],
            quicklisp=libraries.quicklisp or None,
            local=list(libraries.local),
        ),
    )


async def _step(lisp: Throwaway, invocation: Invocation[_R]) -> _R:
    outcome = await lisp.run(invocation)
    if not isinstance(outcome, Unwound):
        return result_of(invocation, outcome)
    stop = outcome.stop
    if stop.type.endswith("COMPILE-FILE-ERROR"):  # Its frames are all ASDF's.
        raise BridgeError("compile-failed", f"{stop.message}\nThe build stopped at that file.")
    raise BridgeError("lisp-error", stop_text(stop, live=False, whole=True))


def _including(prepared: Prepared, result: _R) -> _R:
    """Count also what was compiled to read the .asd files, as :defsystem-depends-on asks."""
    if not isinstance(result, Compilation):
        return result
    counts = Counter[str]()
    for tally in (*prepared.compiled.notes, *result.notes):
        counts[tally.severity] += tally.count
    return result.model_copy(
        update={
            "files": result.files + prepared.compiled.files,
            "foreign": result.foreign + prepared.compiled.foreign,
            "notes": tuple(Tally(severity=name, count=count) for name, count in counts.items()),
        }
    )
