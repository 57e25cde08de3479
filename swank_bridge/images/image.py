"""One named image: its connection, the jobs in it, and what happens when it dies.

A job may be submitted at any time. If there is no connection it waits, and one task, `_live`,
makes the connection, holds it, and finds out afterwards what went wrong.
"""

import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from pathlib import Path

import trio

from swank_bridge import backends, limits
from swank_bridge.backends import events
from swank_bridge.backends.events import Finished, JobEvent, Outcome, Record, Result
from swank_bridge.backends.interface import Backend, Identity, Operation
from swank_bridge.errors import BridgeError
from swank_bridge.images.directory import Listing, read_listing
from swank_bridge.images.job import Job, Renderer, Request, State
from swank_bridge.images.jobs import JobTable
from swank_bridge.images.journal import Entry, Journal, latest
from swank_bridge.images.texts import Transcript
from swank_bridge.launch.origin import Origin
from swank_bridge.profile import Capability, Profile

log = logging.getLogger(__name__)


@dataclass
class Commons:
    """What all the images of one bridge share."""

    nursery: trio.Nursery
    project: Path | None
    jobs: JobTable = field(default_factory=JobTable)
    notes: list[str] = field(default_factory=list)  # For the next reply to carry.


class Status(Record):
    package: str = ""
    people: int = 0
    agents: int = 1


class Image:
    def __init__(self, name: str, profile: Profile, origin: Origin, commons: Commons) -> None:
        self.name = name
        self.profile = profile
        self.origin = origin
        self.package = profile.package or ""
        self.identity: Identity | None = None  # Of the Lisp that we last reached.
        self.journal = Journal(commons.project, name, profile.name)
        self.background = Transcript(head=0)
        self.background_told = 0  # How much of it the agent has been told about.
        self.listing: Listing | None = None
        self.used = False
        self.restarting = False  # Whether a fresh Lisp is expected, and so needs no note.
        self._commons = commons
        self._backend: Backend | None = None
        self._jobs: dict[int, Job] = {}  # By key: those that the backend has.
        self._waiting: list[Job] = []
        self._task: trio.CancelScope | None = None
        self._task_ended = trio.Event()
        self._untold: BridgeError | None = None  # A death that no call has reported.

    @property
    def connected(self) -> bool:
        return self._backend is not None

    @property
    def starting(self) -> bool:
        return self._task is not None and self._backend is None

    def require(self, capability: Capability) -> None:
        if capability not in self.profile.capabilities:
            raise BridgeError(
                "unsupported",
                f"Image {self.name} has no {capability} capability. "
                f"lisp_help topic={self.profile.name} lists what it can do.",
            )

    # Jobs

    def submit(self, request: Request) -> Job:
        if death := self._untold:
            self._untold = None
            raise BridgeError(death.code, f"Nothing was evaluated. {death.message}")
        job = self._commons.jobs.create(self.name, request)
        self.used |= not request.internal
        if self._backend:
            self._begin(self._backend, job)
        else:
            self._waiting.append(job)
            self.wake()
        return job

    def perform(self, request: Request, work: Callable[[Job], Awaitable[Result]]) -> Job:
        """Make a job of `work`, which the bridge itself carries out."""
        job = self._commons.jobs.create(self.name, request)
        job.task = scope = trio.CancelScope()

        async def run() -> None:
            outcome: Outcome = events.Ended("cancelled")
            try:
                with scope:
                    outcome = await work(job)
            except BridgeError as error:
                outcome = error
            except Exception as error:
                log.exception("Job %d failed", job.id)
                outcome = BridgeError("internal", f"{error!r}. The log has the details.")
            self._finish(job, outcome)

        self._commons.nursery.start_soon(run)
        return job

    async def errand(self, operation: Operation, package: str | None = None) -> Job:
        """Run an operation for the bridge's own purposes, to its end. It gets no input."""
        job = self.submit(Request(operation, package=package, abort_on_error=True, internal=True))
        job.watchers += 1
        try:
            await job.settled()
            while job.state is State.INPUT:
                self.send_input(job, "")
                await job.settled()
        finally:
            self.cancel(job)
        return job

    async def ask(self, operation: Operation) -> Result:
        match (await self.errand(operation)).outcome:
            case dict() as result:
                return result
            case BridgeError() as error:
                raise error
            case events.Unwound(stop):
                raise BridgeError("lisp-error", f"{stop.type}: {stop.message}")
        raise BridgeError("cancelled", f"The image did not finish {operation.name}.")

    async def status(self) -> Status:
        return Status.model_validate(await self.ask(Operation("status")))

    def command(self, job: Job, operation: Operation, render: Renderer) -> None:
        job.render_answer = render
        self._prod(job, lambda backend: backend.command(job.key, operation))

    def send_input(self, job: Job, text: str) -> None:
        self._prod(job, lambda backend: backend.send_input(job.key, text))

    def interrupt(self, job: Job) -> None:
        if job.key not in self._jobs:
            raise BridgeError("busy", f"Job {job.id} has no stack to show. Wait, or cancel it.")
        self._prod(job, lambda backend: backend.interrupt(job.key))

    def cancel(self, job: Job, level: int | None = None) -> None:
        if job.task:
            job.task.cancel()
        elif job in self._waiting:
            self._waiting.remove(job)
            self._finish(job, events.Ended("cancelled"))
        else:
            self._prod(job, lambda backend: backend.cancel(job.key, level))

    def _prod(self, job: Job, send: Callable[[Backend], None]) -> None:
        if job.state is not State.DONE:
            job.resume()
            if self._backend:  # If not, the job is about to hear why.
                send(self._backend)

    def _begin(self, backend: Backend, job: Job) -> None:
        self._jobs[job.key] = job
        backend.start(
            job.key,
            job.request.operation,
            package=job.request.package,
            current_package=self.package,
            abort_on_error=job.request.abort_on_error,
        )

    def _finish(self, job: Job, outcome: Outcome) -> None:
        self._jobs.pop(job.key, None)
        job.apply(Finished(outcome))
        self._commons.jobs.note_finished(job)

    def _hear(self, key: int, event: JobEvent) -> None:
        job = self._jobs.get(key)
        match event:
            case events.Adopted(thread):
                request = Request(Operation(""), f"an error in thread {thread}")
                job = self._jobs[key] = self._commons.jobs.create(self.name, request, key)
                job.known = True
            case events.Output(text=text) if job is None:
                self.background.add(text)
            case _ if job is None:
                pass
            case Finished(outcome):
                self._finish(job, outcome)
            case events.Defined() | events.PackageChanged() if job.request.internal:
                pass
            case events.Defined():
                self._record(event)
            case events.PackageChanged(name):
                self.package = name
            case events.Stopped():
                job.apply(event)
                self._limit_stops()
            case _:
                job.apply(event)

    def _record(self, definition: events.Defined) -> None:
        assert self.identity is not None
        entry = Entry(definition.label, definition.code, definition.package, self.identity.life)
        try:
            if dropped := self.journal.add(entry):
                self._note(f"The journal is full: its {dropped} oldest definitions were dropped.")
        except OSError as error:
            self._note(f"Definitions are not being saved to disk, only in memory: {error}")

    def _limit_stops(self) -> None:
        stopped = [job for job in self._jobs.values() if job.state is State.STOPPED]
        for job in stopped[: -limits.STOPPED_JOBS]:
            self._note(
                f"Job {job.id} ({job.stops[0].type}) was aborted: "
                f"at most {limits.STOPPED_JOBS} jobs stay stopped."
            )
            self.cancel(job)

    def _note(self, text: str) -> None:
        if text not in self._commons.notes:
            self._commons.notes.append(text)

    # The connection

    def wake(self) -> None:
        """Start connecting, and launching if need be, unless that is under way or done."""
        if self._task is None:
            self._task, self._task_ended = trio.CancelScope(), trio.Event()
            self._commons.nursery.start_soon(self._live, self._task, name=f"image {self.name}")

    def read_background(self) -> None:
        if text := self.origin.read_output():
            self.background.add(text)

    async def _live(self, scope: trio.CancelScope) -> None:
        error = BridgeError("cancelled", f"Image {self.name} was stopped.")
        try:
            with scope:
                async with trio.open_nursery() as nursery:
                    error = await self._serve(nursery)
                    nursery.cancel_scope.cancel()
        except Exception as fault:
            log.exception("Image %s failed", self.name)
            error = BridgeError("internal", f"{fault!r}. The log has the details.")
        finally:
            jobs = [*self._jobs.values(), *self._waiting]
            self._backend, self._task, self._waiting = None, None, []
            if error.code == "image-died" and not any(job.watchers for job in jobs):
                self._untold = error
            for job in jobs:
                self._finish(job, error)
            self._task_ended.set()

    async def _serve(self, nursery: trio.Nursery) -> BridgeError:
        """Connect, and reconnect while the same Lisp is there. Return why that came to an end."""
        try:
            backend = await self._connect(nursery)
        except BridgeError as error:
            log.warning("Image %s: %s", self.name, error)
            return error
        except OSError as error:
            return BridgeError("storage", f"{error}. Mend that, or set SWANK_BRIDGE_HOME.")
        nursery.start_soon(self._follow_background)
        while True:
            self._take_up(backend)
            reason = await backend.wait_closed()
            self._backend = None
            log.info("Image %s: %s", self.name, reason)
            if obituary := await self.origin.obituary(0.5):
                return self._death(obituary)
            try:
                again = await self._connect(nursery)
            except BridgeError:
                obituary = await self.origin.obituary(3)
                return self._death(obituary or f"It no longer answers: {reason}.")
            if again.identity.life != backend.identity.life:
                await again.aclose()
                return self._death("Another Lisp has taken its address.")
            backend = again
            self._lose_jobs(reason)

    async def _connect(self, nursery: trio.Nursery) -> Backend:
        endpoint = await self.origin.reach()
        backend = await backends.connect(nursery, self.profile, endpoint, self._hear)
        if self.origin.owned and endpoint.secret and backend.identity.pid:
            listing = Listing(
                "kept" if self.origin.kept else "private",
                str(self._commons.project) if self._commons.project else None,
                self.profile.name,
                endpoint.host,
                endpoint.port,
                endpoint.secret,
                backend.identity.pid,
                backend.identity.lisp,
            )
            if not listing.path.exists():
                listing.save()
            self.listing = listing
        return backend

    def _take_up(self, backend: Backend) -> None:
        before, self.identity, self._backend = self.identity, backend.identity, backend
        if before is None and not self.origin.owned:
            self.journal.adopt(backend.identity.life)
        elif before and before.life != backend.identity.life:
            self.package = self.profile.package or ""
            if not self.restarting:
                self._note(
                    f"This is a fresh image: {self.name} lost its state.{self.replay_hint()}"
                )
        self.restarting = False
        waiting, self._waiting = self._waiting, []
        for job in waiting:
            self._begin(backend, job)

    def _lose_jobs(self, reason: str) -> None:
        lost = (
            f"The connection to {self.name} broke ({reason}) and is restored. Definitions "
            "are intact; unfinished jobs, handles, * and printer settings are gone."
        )
        if not any(job.watchers for job in self._jobs.values()):
            self._note(lost)
        for job in list(self._jobs.values()):
            self._finish(job, BridgeError("connection-lost", lost))

    def _death(self, obituary: str) -> BridgeError:
        self._unlist()
        self.read_background()
        self.background_told = self.background.length  # The obituary has the end of it.
        way_on = "starts a fresh one" if self.origin.owned else "tries to connect again"
        return BridgeError(
            "image-died",
            f"Image {self.name} is gone; the next call {way_on}.{self.replay_hint()}\n{obituary}",
        )

    def replay_hint(self) -> str:
        life = self.identity.life if self.identity and self.connected else None
        count = sum(entry.life != life for entry in latest(self.journal.entries))
        noun = "definition" if count == 1 else "definitions"
        return f" lisp_image restart with replay=true brings back {count} {noun}." if count else ""

    async def _follow_background(self) -> None:
        while True:
            await trio.sleep(0.25)
            self.read_background()

    # Leaving

    async def has_company(self) -> bool:
        """Whether a person or another agent is in the image."""
        if self._backend:
            with trio.move_on_after(1):
                try:
                    status = await self.status()
                except BridgeError:
                    return False
                return status.people > 0 or status.agents > 1
        # It is too busy to say, but Emacs marks the record of an image that a person joins.
        listing = self.listing and read_listing(self.listing.path)
        return listing is not None and listing.kind == "shared"

    async def disconnect(self, *, stop: bool) -> None:
        """End our jobs and our connection. With `stop`, end the Lisp too, if it is ours."""
        self._untold = None
        if self._task:
            self._task.cancel()
            await self._task_ended.wait()
        if stop and self.origin.owned:
            await self.origin.stop()
            self._unlist()

    async def close(self) -> None:
        """Leave for good. A Lisp of ours ends, unless it is kept or somebody else is in it."""
        ours_alone = self.origin.owned and not (self.origin.kept and self.listing)
        await self.disconnect(stop=ours_alone and not await self.has_company())
        await self.origin.release()
        self.journal.close()

    def _unlist(self) -> None:
        if self.listing:
            self.listing.remove()
            self.listing = None
