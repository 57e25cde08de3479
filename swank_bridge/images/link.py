"""The connection to one image: making it, restoring it, and finding out why it ended."""

import logging
from pathlib import Path
from typing import Protocol

import trio

from swank_bridge.backends.events import JobEvent
from swank_bridge.backends.interface import Backend
from swank_bridge.errors import BridgeError
from swank_bridge.jobs.context import Context
from swank_bridge.jobs.runner import Runner
from swank_bridge.jobs.texts import Transcript
from swank_bridge.launch.origin import Listening, Origin
from swank_bridge.profile import Profile, Transport
from swank_bridge.protocol.records import Identity
from swank_bridge.store.images import ImageRecord, read_record

log = logging.getLogger(__name__)


def joinable(profile: Profile, identity: Identity) -> bool:
    """Whether SLIME can work in this Lisp beside us. It needs threads, so no `signal`."""
    swank = profile.transport is Transport.SWANK and profile.dialect == "common-lisp"
    return swank and not identity.signal


class Owner(Protocol):
    profile: Profile
    origin: Origin
    project: Path | None
    context: Context
    runner: Runner

    def hear(self, key: int, event: JobEvent) -> None: ...

    def fall_back(self, error: BridgeError) -> bool:
        """Take another profile and origin for a Lisp that would not start, if there are any."""

    def link_up(self, backend: Backend) -> None:
        """A connection is ready: the first, or one that replaces a broken one."""

    def link_broke(self, reason: str) -> None:
        """The connection broke, and is about to be replaced by another to the same Lisp."""

    def link_down(self, error: BridgeError) -> None:
        """There is no connection, and will be none until the next `wake`."""


class Link:
    def __init__(self, owner: Owner) -> None:
        self.record: ImageRecord | None = None  # Of a Lisp that we launched.
        self.background = Transcript(head=0)
        self._background_told = 0  # How much of it the agent has been told about.
        self._owner = owner
        self._task: trio.CancelScope | None = None
        self._task_ended = trio.Event()
        self._why_dropped = BridgeError("cancelled", "The image was stopped.")

    @property
    def _origin(self) -> Origin:
        return self._owner.origin

    @property
    def starting(self) -> bool:
        return self._task is not None and self._owner.runner.backend is None

    def wake(self) -> None:
        """Start connecting, and launching if need be, unless that is under way or done."""
        if self._task is None:
            self._task, self._task_ended = trio.CancelScope(), trio.Event()
            self._owner.context.nursery.start_soon(self._run, self._task)

    def drop(self, why: BridgeError) -> None:
        if self._task and not self._task.cancel_called:
            self._why_dropped = why
            self._task.cancel()

    async def dropped(self) -> None:
        if self._task:
            await self._task_ended.wait()

    def take_background(self) -> int:
        """Return how many characters `background` has gained since this was last asked."""
        self._read_background()
        told, self._background_told = self._background_told, self.background.length
        return self._background_told - told

    def _read_background(self) -> None:
        if text := self._origin.read_output():
            self.background.add(text)

    def stored_record(self) -> ImageRecord | None:
        """Return our record as it is now: Emacs marks it when a person joins."""
        return read_record(self.record.path) if self.record else None

    def leave_to_others(self) -> None:
        """Let later bridges find an image that we launched and must leave running."""
        if (record := self.stored_record()) and record.kind == "private":
            record.model_copy(update={"kind": "shared"}).save()

    def remove_record(self) -> None:
        if self.record:
            self.record.remove()
            self.record = None

    async def _run(self, scope: trio.CancelScope) -> None:
        error = None
        try:
            with scope:
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(self._follow_background)
                    error = await self._serve(nursery)
                    nursery.cancel_scope.cancel()
        except Exception as fault:
            log.exception("The link failed")
            error = BridgeError("internal", f"{fault!r}. The log has the details.")
        finally:
            self._owner.runner.backend = self._task = None
            self._task_ended.set()
            self._owner.link_down(error or self._why_dropped)

    async def _serve(self, nursery: trio.Nursery) -> BridgeError:
        """Connect, and reconnect while the same Lisp is there. Return why that came to an end."""
        try:
            backend = await self._connect(nursery)
        except BridgeError as error:
            log.warning("%s", error)
            if not self._origin.reconnects:
                await self._origin.stop()
            if self._owner.fall_back(error):
                return await self._serve(nursery)
            return error
        except OSError as error:
            return BridgeError("storage", f"{error}. Mend that, or set SWANK_BRIDGE_HOME.")
        while True:
            self._owner.link_up(backend)
            reason = await backend.wait_closed()
            self._owner.runner.backend = None
            log.info("Disconnected: %s", reason)
            if not self._origin.reconnects:
                how = await self._origin.exit_report(1) or "The Lisp was ended."
                await self._origin.stop()
                return self._died(f"{how} {reason}".strip())
            if ending := await self._origin.exit_report(0.5):
                return self._died(ending)
            try:
                again = await self._connect(nursery)
            except BridgeError:
                if ending := await self._origin.exit_report(3):
                    return self._died(ending)
                await self._origin.release()  # Not `stop`: somebody may still be using it.
                return self._died(f"It no longer answers: {reason}.")
            if again.identity.life != backend.identity.life:
                return self._died("Another Lisp has taken its address.")
            backend = again
            self._owner.link_broke(reason)

    async def _connect(self, nursery: trio.Nursery) -> Backend:
        backend = await self._origin.connect(nursery, self._owner.profile, self._owner.hear)
        if self._origin.owned and (listening := self._origin.listening(backend.identity)):
            self._save_record(listening, backend.identity)
        return backend

    def _save_record(self, listening: Listening, identity: Identity) -> None:
        address, project = listening.address, self._owner.project
        self.record = ImageRecord(
            kind="kept" if self._origin.kept else "private",
            project=str(project) if project else None,
            profile=self._owner.profile.name,
            host=address.host,
            port=address.port,
            secret=address.secret or "",
            pid=listening.pid,
            lisp=identity.lisp,
            joinable=joinable(self._owner.profile, identity),
            container=listening.container,
            paths=address.paths.pairs,
        )
        if not self.record.path.exists():
            self.record.save()

    def _died(self, ending: str) -> BridgeError:
        self.remove_record()
        self.take_background()  # `ending` quotes the last output.
        return BridgeError("image-died", ending)

    async def _follow_background(self) -> None:
        while True:
            await trio.sleep(0.25)
            self._read_background()
