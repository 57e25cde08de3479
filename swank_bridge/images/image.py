"""One named image: the jobs in it, and what is remembered when it dies.

A job may be submitted at any time. If there is no connection, it waits for one.
"""

import logging
from collections.abc import Awaitable, Callable
from functools import partial

import trio

from swank_bridge import limits
from swank_bridge.backends import events
from swank_bridge.backends.events import Answered, Finished, JobEvent, Outcome, Record, Result
from swank_bridge.backends.interface import Backend, Identity, Operation
from swank_bridge.errors import BridgeError
from swank_bridge.images.commons import Commons
from swank_bridge.images.company import Company
from swank_bridge.images.fallback import fallback_profile
from swank_bridge.images.job import Job, Request, State
from swank_bridge.images.journal import Entry, Journal, latest
from swank_bridge.images.link import Link
from swank_bridge.images.pairing import Pairing
from swank_bridge.launch.origin import Origin
from swank_bridge.launch.repl import ReplProcess
from swank_bridge.profile import Capability, Profile

log = logging.getLogger(__name__)


class Status(Record):
    package: str = ""
    people: int = 0
    agents: int = 1


class Image:
    def __init__(self, name: str, profile: Profile, origin: Origin, commons: Commons) -> None:
        self.name = name
        self.profile = profile
        self.origin = origin
        self.commons = commons
        self.package = profile.package or ""
        self.identity: Identity | None = None  # Of the Lisp that we last reached.
        self.link = Link(commons.nursery, self, profile, origin, commons.project)
        self.pairing = Pairing()
        self.company = Company(self)
        # A person's image goes by its profile, so that one of ours can take up its journal.
        known_as = profile.name if origin.lent else name
        # What was defined in a sandbox must not be replayed outside one, nor the other way round.
        known_as += " (sandbox)" * origin.confined
        self.journal = Journal(commons.project, known_as, profile.name)
        self.jobs: dict[int, Job] = {}  # By key: those that the backend has, or is about to.
        self.used = False  # Whether the agent has run code in it.
        self.restarting = False  # Whether a fresh Lisp is expected, and so needs no note.
        self.untold: BridgeError | None = None  # A loss that no call has reported.
        self.gone = False  # Whether it is a person's, and is no longer to be had.
        self._waiting: list[Job] = []

    @property
    def connected(self) -> bool:
        return self.link.backend is not None

    def require(self, capability: Capability) -> None:
        if capability not in self.profile.capabilities:
            raise BridgeError(
                "unsupported",
                f"Image {self.name} has no {capability} capability. "
                f"lisp_help topic={self.profile.name} lists what it can do.",
            )

    # Starting jobs

    def submit(self, request: Request) -> Job:
        if loss := self.untold:
            self.untold = None
            raise BridgeError(loss.code, f"Nothing was evaluated. {loss.message}")
        job = self.commons.jobs.create(self.name, request)
        self.used |= not (request.internal or request.read_only)
        if self.connected:
            self._begin(job)
        else:
            self._waiting.append(job)
            self.link.wake()
        return job

    def _begin(self, job: Job) -> None:
        def start(backend: Backend) -> None:
            backend.start(
                job.key,
                job.request.operation,
                package=job.request.package,
                current_package=self.package,
                abort_on_error=job.request.abort_on_error,
            )

        self.jobs[job.key] = job
        self._admit(job, job.request, partial(self._send, start), partial(self.finish, job))

    def _admit(
        self,
        job: Job,
        request: Request,
        proceed: Callable[[], None],
        refuse: Callable[[BridgeError], None],
    ) -> None:
        self.pairing.show_request(job, request, self.package)
        if request.internal or request.read_only:
            proceed()
        else:
            self.pairing.admit(job, proceed, refuse)

    async def await_consent(self, job: Job, request: Request) -> None:
        """Show the person the next step of a job that we perform, and wait until it may run."""
        decided, refusals = trio.Event(), list[BridgeError]()

        def refuse(error: BridgeError) -> None:
            refusals.append(error)
            decided.set()

        self._admit(job, request, decided.set, refuse)
        await decided.wait()
        if refusals:
            raise refusals[0]

    def _send(self, send: Callable[[Backend], None]) -> None:
        if self.link.backend:  # If not, the job is about to hear why.
            send(self.link.backend)

    def perform(self, request: Request, work: Callable[[Job], Awaitable[Result]]) -> Job:
        """Make a job of `work`, which the bridge itself carries out."""
        job = self.commons.jobs.create(self.name, request)
        job.task = scope = trio.CancelScope()
        self.used |= not request.read_only

        async def run() -> None:
            outcome: Outcome = events.Ended("cancelled")
            job.begun = True
            try:
                with scope:
                    outcome = await work(job)
            except BridgeError as error:
                outcome = error
            except Exception as error:
                log.exception("Job %d failed", job.id)
                outcome = BridgeError("internal", f"{error!r}. The log has the details.")
            self.finish(job, outcome)

        begin = partial(self.commons.nursery.start_soon, run)
        self._admit(job, request, begin, partial(self.finish, job))
        return job

    async def errand(self, operation: Operation, package: str | None = None) -> Job:
        """Run an operation for the bridge's own purposes."""
        request = Request(operation, package=package, abort_on_error=True, internal=True)
        return await self.see_through(self.submit(request))

    async def see_through(self, job: Job) -> Job:
        """Wait for the end of a job that no call will steer. It gets no input."""
        job.watchers += 1
        try:
            await job.settled()
            while job.state is State.INPUT:
                self.send_input(job, "")
                await job.settled()
        finally:
            self.cancel(job)
            self.commons.jobs.forget(job)
        return job

    async def ask(self, operation: Operation, package: str | None = None) -> Result:
        match (await self.errand(operation, package)).outcome:
            case dict() as result:
                return result
            case BridgeError() as error:
                raise error
            case events.Unwound(stop):
                raise BridgeError("lisp-error", f"{stop.type}: {stop.message}")
        raise BridgeError("cancelled", f"The image did not finish {operation.name}.")

    async def status(self) -> Status:
        return Status.model_validate(await self.ask(Operation("status")))

    # Steering jobs

    def command(self, job: Job, request: Request) -> None:
        """Have a stopped job do something on top of its stack."""
        job.render_answer = request.render
        job.resume()
        self._admit(
            job,
            request,
            partial(self._send, lambda backend: backend.command(job.key, request.operation)),
            lambda error: self.apply(job, Answered(error)),
        )

    def offer_input(self, job: Job, text: str) -> None:
        """Send the agent's input once the person allows it: the job may well evaluate it."""

        def refuse(error: BridgeError) -> None:
            self.apply(job, events.WantsInput())
            job.answer = error

        job.resume()
        request = Request(Operation(""), text.rstrip() if text else "; end of file", kind="input")
        self._admit(job, request, partial(self.send_input, job, text), refuse)

    def send_input(self, job: Job, text: str) -> None:
        job.resume()
        self._send(lambda backend: backend.send_input(job.key, text))

    def interrupt(self, job: Job) -> None:
        if job.key not in self.jobs or job.waiting_on:
            raise BridgeError("busy", f"Job {job.id} is not running code. Wait, or cancel it.")
        job.resume()
        self._send(lambda backend: backend.interrupt(job.key))

    def cancel(self, job: Job, level: int | None = None) -> None:
        """End a job or, if it is still stopped at `level`, only what it is doing there."""
        if job.state is State.DONE:
            return
        never_began = self.pairing.release(job.id) and not job.begun
        if never_began or job in self._waiting:
            self._waiting = [other for other in self._waiting if other is not job]
            self.finish(job, events.Ended("cancelled"))
        elif job.task:
            job.task.cancel()
        else:
            job.resume()
            self._send(lambda backend: backend.cancel(job.key, level))

    # Hearing of jobs

    def apply(self, job: Job, event: JobEvent) -> None:
        job.apply(event)
        self.pairing.show_event(job, event)

    def finish(self, job: Job, outcome: Outcome) -> None:
        self.jobs.pop(job.key, None)
        self.pairing.release(job.id)
        self.apply(job, Finished(outcome))
        self.commons.jobs.note_finished(job)

    def hear(self, key: int, event: JobEvent) -> None:
        if job := self.jobs.get(key):
            job.begun = True
        match event:
            case events.FromPerson():
                self.company.hear(event)
            case events.Adopted(thread):
                request = Request(Operation(""), f"an error in thread {thread}", kind="thread")
                job = self.jobs[key] = self.commons.jobs.create(
                    self.name, request, key, limited=False
                )
                job.known = True
            case events.Output(text=text) if job is None:
                self.link.background.add(text)
            case _ if job is None:
                pass
            case Finished(outcome):
                self.finish(job, outcome)
            case events.Defined() | events.PackageChanged() if job.request.internal:
                pass
            case events.Defined():
                self._record(event)
            case events.PackageChanged(name):
                self.package = name
            case events.Stopped():
                if job.waiting_on == "handed-over":
                    self.commons.note(f"The person has handed job {job.id} back.")
                self.apply(job, event)
                if follow_up := job.on_stop:
                    job.on_stop = None
                    follow_up()
                self._limit_stops()
            case _:
                self.apply(job, event)

    def _record(self, definition: events.Defined) -> None:
        assert self.identity is not None
        entry = Entry(definition.label, definition.code, definition.package, self.identity.life)
        try:
            if dropped := self.journal.add(entry):
                self.commons.note(
                    f"The journal is full: its {dropped} oldest entries were dropped."
                )
        except OSError as error:
            self.commons.note(f"Definitions are not being saved to disk, only in memory: {error}")

    def _limit_stops(self) -> None:
        stopped = [job for job in self.jobs.values() if job.state is State.STOPPED]
        for job in stopped[: -limits.STOPPED_JOBS]:
            self.commons.note(
                f"Job {job.id} ({job.stops[0].type}) was aborted: "
                f"at most {limits.STOPPED_JOBS} jobs stay stopped."
            )
            self.cancel(job)

    # Hearing of the link

    def fall_back(self, error: BridgeError) -> tuple[Profile, Origin] | None:
        profile = fallback_profile(self.profile, self.origin, error, self.commons)
        if profile is None:
            return None
        self.commons.note(
            f"Image {self.name} fell back to profile {profile.name}, a plain REPL that can do "
            f"less (lisp_help topic={profile.name}). {error.message} Then start a new image."
        )
        self.profile, self.origin = profile, ReplProcess(profile, self.commons.project)
        return self.profile, self.origin

    def link_up(self, backend: Backend) -> None:
        before, self.identity = self.identity, backend.identity
        if before is None and not self.origin.owned:
            self.journal.adopt(backend.identity.life)
        elif before and before.life != backend.identity.life:
            self.package = self.profile.package or ""
            if not self.restarting:
                fresh = f"This is a fresh image: {self.name} lost its state."
                self.commons.note(fresh + self.replay_hint())
        self.restarting = False
        self.pairing.backend = backend
        self.company.introduce()
        waiting, self._waiting = self._waiting, []
        for job in waiting:
            self._begin(job)

    def link_broke(self, reason: str) -> None:
        lost = (
            f"The connection to {self.name} broke ({reason}) and is restored. Definitions "
            "are intact; unfinished jobs, handles, * and printer settings are gone."
        )
        if not any(job.watchers for job in self.jobs.values()):
            self.commons.note(lost)
        for job in list(self.jobs.values()):
            self.finish(job, BridgeError("connection-lost", lost))

    def link_down(self, error: BridgeError) -> None:
        self.gone = self.origin.lent and not self.restarting
        if error.code == "image-died":
            way_on = "starts a fresh one" if self.origin.owned else "tries to connect again"
            way_on = "finds or starts another" if self.gone else way_on
            lead = f"Image {self.name} is gone; the next call {way_on}.{self.replay_hint()}"
            error = BridgeError(error.code, f"{lead}\n{error.message}")
        jobs, self._waiting = [*self.jobs.values(), *self._waiting], []
        if error.code in ("image-died", "connection-lost") and not any(j.watchers for j in jobs):
            self.untold = error
        self.pairing.backend = None
        for job in jobs:
            self.finish(job, error)
        self.pairing.update(0, "free")
        self.company.forget(still_there=error.code == "connection-lost")

    def replay_hint(self) -> str:
        life = self.identity.life if self.identity and self.connected else None
        count = sum(entry.life != life for entry in latest(self.journal.entries))
        noun = "definition" if count == 1 else "definitions"
        return f" lisp_image restart with replay=true brings back {count} {noun}." if count else ""

    # Leaving

    async def disconnect(self, *, stop: bool) -> None:
        """End our jobs and our connection. With `stop`, end the Lisp too, if it is ours."""
        self.link.drop(BridgeError("cancelled", f"Image {self.name} was stopped or left."))
        await self.link.dropped()
        self.untold = None
        if stop and self.origin.owned:
            await self.origin.stop()
            self.link.unlist()

    async def close(self) -> None:
        """Leave for good. A Lisp of ours ends, unless it is kept or somebody else is in it."""
        stop = self.origin.owned and not (self.origin.kept and self.link.listing)
        if stop and await self.company.is_there():
            stop = False
            self.link.leave_to_others()
        await self.disconnect(stop=stop)
        await self.origin.release()
        self.journal.close()
