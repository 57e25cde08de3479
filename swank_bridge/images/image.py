"""One named image: its connection, its jobs, its person, and what is remembered when it dies."""

import contextlib
import secrets
from collections import deque
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

import trio

from swank_bridge.backends import events
from swank_bridge.backends.events import JobEvent
from swank_bridge.backends.interface import Backend
from swank_bridge.errors import BridgeError
from swank_bridge.images.access import stored_name
from swank_bridge.images.link import Link
from swank_bridge.jobs.context import Context
from swank_bridge.jobs.runner import Runner
from swank_bridge.launch.booted import NoSwank
from swank_bridge.launch.origin import Origin
from swank_bridge.launch.repl import ReplProcess
from swank_bridge.pairing.pairing import Pairing
from swank_bridge.profile import Capability, Profile, Transport, load_profile
from swank_bridge.protocol import operations
from swank_bridge.protocol.person import FromPerson, Mode, ToRuntime
from swank_bridge.protocol.records import Identity, Status
from swank_bridge.store import checkpoints
from swank_bridge.store.checkpoints import Checkpoint
from swank_bridge.store.journal import Entry, Journal, choices, latest
from swank_bridge.wire import Keyword


class Image:
    def __init__(
        self,
        name: str,
        profile: Profile,
        origin: Origin,
        context: Context,
        project: Path | None,
        known_as: str | None = None,
    ) -> None:
        """`known_as` is its name in its journal and checkpoints, for a later bridge to find."""
        self.name = name
        self.profile = profile
        self.origin = origin
        self.context = context
        self.project = project  # The bridge's, when the image was added.
        self.identity: Identity | None = None  # Of the Lisp that we last reached.
        self.link = Link(self)
        self.runner = Runner(name, context, self.link.wake, self.require)
        self.runner.package = profile.package or ""
        self.pairing = Pairing(self.runner, lambda: Capability.PAIRING in self.capabilities)
        self.runner.supervisor = self.pairing
        # A shared image's journal is named after its profile, as the first launched image's is.
        # The definitions can then be replayed in a launched image once the person has left.
        self.known_as = profile.name if origin.borrowed else known_as or name
        self.journal = Journal(
            project,
            stored_name(self.known_as, origin.confined),
            profile.name,
            on_disk=context.journal and not origin.disposable,
            warn=context.note,
        )
        self.unjournalled: deque[events.Defined] = deque(maxlen=1)  # From the bridge's own jobs.
        self.restarting = False  # Whether a fresh Lisp is expected, and so needs no note.
        self.gone = False  # Whether it was shared with us, and has ended or been withdrawn.
        self.closed = trio.Event()
        self.lives: set[str] = set()  # Of its Lisps, since the last restart without replay.
        self.began_afresh = False  # Whether there has been such a restart.
        self.saved_activity = (0, 0)  # Its `activity` when it began, or at its last checkpoint.
        self.saved_at = 0.0  # The time of that.
        self.on_favour: Callable[[FromPerson], None] = lambda _favour: None
        self._job_events = 0
        self._reverted: set[str] = set()  # The image's ids of changes that a person took back.

    @property
    def connected(self) -> bool:
        return self.runner.backend is not None

    @property
    def root(self) -> Path | None:
        """The folder whose files it follows: its project or, without one, its origin's."""
        return self.project or self.origin.project

    @property
    def life(self) -> str | None:
        return self.runner.backend.identity.life if self.runner.backend else None

    @property
    def activity(self) -> tuple[int, int]:
        """A value that changes whenever the agent may have changed the Lisp."""
        return self._job_events, self.journal.added

    def note_saved(self, activity: tuple[int, int]) -> None:
        self.saved_activity, self.saved_at = activity, trio.current_time()

    def checkpoints(self) -> list[Checkpoint]:
        """Return those that were taken of an image of this name, newest first."""
        own = self.journal.header.image, self.profile.name
        found = checkpoints.read_all(self.project)[0]
        return [one for one in found if (one.image, one.profile) == own]

    @property
    def capabilities(self) -> frozenset[Capability]:
        """Those that the profile allows and the Lisp reports. Before it connects, the profile's."""
        reported = self.identity.capabilities if self.identity else None
        allowed = self.profile.capabilities
        return allowed if reported is None else frozenset(c for c in allowed if c in reported)

    def require(self, capability: Capability) -> None:
        if capability not in self.capabilities:
            raise BridgeError(
                "unsupported",
                f"Image {self.name} has no {capability} capability. "
                f"lisp_help topic={self.profile.name} lists what it can do.",
            )

    async def status(self) -> Status:
        return await self.runner.ask(operations.STATUS())

    async def has_others(self) -> bool:
        """Whether a person or another agent is in the image, or a person has left it guarded."""
        if self.pairing.mode is not Mode.FREE:
            return True
        if self.connected:
            with trio.move_on_after(1), contextlib.suppress(BridgeError):
                status = await self.status()
                return status.people > 0 or status.agents > 1
        record = self.link.stored_record()
        return self.pairing.others > 0 or (record is not None and record.kind == "shared")

    # Hearing from the backend

    def hear(self, key: int, event: JobEvent) -> None:
        job = self.runner.jobs.get(key)
        self._job_events += bool(job and not (job.request.internal or job.request.read_only))
        match event:
            case events.Told(FromPerson.WITHDRAWN):
                self.origin.disown()  # Even if we launched it, the person now owns it.
                why = (
                    f"The person has stopped sharing image {self.name}, and your jobs in it ended. "
                    "The next call gets an image as at the start."
                )
                self.link.drop(BridgeError("connection-lost", why))
            case events.Told(FromPerson.REVERTED, fields):
                self._reverted.update(fields["changes"])
                self._drop_reverted()
            case events.Told(FromPerson.CHECKPOINT | FromPerson.COPY as favour):
                self.on_favour(favour)
            case events.Told(kind, fields):
                self.pairing.hear(kind, fields)
            case events.Adopted(thread):
                self.runner.adopt(key, thread)
            case events.Output(text=text) if job is None:
                self.link.background.add(text)
            case events.Defined() if job and not job.request.internal:
                self.record_definition(event)
            case events.Defined():
                self.unjournalled.append(event)
            case events.PackageChanged(name) if job and not job.request.internal:
                self.runner.package = name
            case _ if job:
                self.runner.hear(job, event)

    def record_definition(self, defined: events.Defined) -> None:
        assert self.identity is not None
        self.record(Entry(**asdict(defined), life=self.identity.life))

    def record(self, entry: Entry) -> None:
        if self.journal.header.agent != self.context.agent_name:
            self.journal.sign(agent=self.context.agent_name)
        if dropped := self.journal.add(entry):
            self.context.note(f"The journal is full: its {dropped} oldest entries were dropped.")

    def note_edit(self, entry: Entry) -> None:
        """Let the image keep a journalled edit, so that a person can take it back without us."""
        if entry.patches and entry.undo and (backend := self.runner.backend):
            renaming = entry.renaming
            edits = renaming.hunks if renaming else [(entry.file or "", entry.patches)]
            self.pairing.tell_runtime(
                ToRuntime.EDITED,
                id=entry.undo,
                label=entry.label,
                patches=[
                    [backend.paths.to_image(file), one.lead, one.old, one.new, one.trail]
                    for file, some in edits
                    for one in some
                ],
                renaming=[renaming.home, *map(list, renaming.names)] if renaming else None,
            )

    def new_edit_id(self) -> str | None:
        """Return a name for a change of which the image knows only through `note_edit`."""
        return f"edit/{secrets.token_hex(6)}" if self.connected else None

    def _drop_reverted(self) -> None:
        entries = self.journal.entries
        numbers = {e.number for e in entries if e.undo in self._reverted and e.life == self.life}
        if gone := [entry for entry in entries if entry.number in numbers]:
            self.journal.drop(gone, undone=True)
            what = ", ".join(f"{entry.number}, {entry.label}" for entry in gone)
            self.context.note(f"The person has reverted your change {what}.")

    def tell_of_earlier_work(self) -> None:
        if not self.journal.entries and (
            found := [one for one in self.journal.earlier() if one.defines]
        ):
            self.context.note(
                f"An earlier session left work that {self.name} lacks. {choices(found[:2])}"
            )
        if saved := self.checkpoints():
            self.context.note(
                f"An earlier session left {saved[0].describe()}. "
                f"lisp_image restore label={saved[0].label} starts from it."
            )

    # Hearing from the link

    def fall_back(self, error: BridgeError) -> bool:
        """Take a plain REPL in place of a Lisp that has no SWANK, if the profile names one."""
        name, origin = self.profile.fallback, self.origin
        if not name or origin.kept or not origin.falls_back or not isinstance(error, NoSwank):
            return False
        try:
            profile = load_profile(name)
        except BridgeError as broken:
            self.context.note(f"The fallback cannot be used: {broken.message}")
            return False
        if profile.transport is not Transport.STDIO or profile.launch is None:
            self.context.note(f"The fallback {name} cannot be used: it launches no REPL on stdio.")
            return False
        self.context.note(
            f"Image {self.name} fell back to profile {profile.name}, a plain REPL that can do "
            f"less (lisp_help topic={profile.name}). {error.message} Then start a new image."
        )
        self.profile, self.origin = profile, ReplProcess(profile, self.project)
        return True

    def link_up(self, backend: Backend) -> None:
        self.runner.backend = backend
        before, self.identity = self.identity, backend.identity
        if backend.identity.life not in self.lives:
            self.lives.add(backend.identity.life)
            self.note_saved(self.activity)
        if before is None and not self.origin.owned:
            self.journal.adopt(backend.identity.life)
            if self.context.serving:
                self.tell_of_earlier_work()
        elif before and before.life != backend.identity.life:
            self.runner.package = self.profile.package or ""
            if not self.restarting:
                fresh = f"This is a fresh image: {self.name} lost its state."
                self.context.note(fresh + self.replay_hint())
        self.restarting = False
        self._drop_reverted()
        if Capability.COMPILE in self.capabilities:
            # The runtime itself only reports while a person is there.
            mode = Keyword("apply" if self.origin.owned and self.context.sync else "report")
            self.runner.following = {"sync": mode, "root": str(self.root) if self.root else None}
        self.pairing.introduce()
        self.runner.start_waiting_jobs()

    def link_broke(self, reason: str) -> None:
        lost = (
            f"The connection to {self.name} broke ({reason}) and is restored. Definitions "
            "are intact; unfinished jobs, handles, * and printer settings are gone."
        )
        if not self.runner.end_all(BridgeError("connection-lost", lost), waiting_too=False):
            self.context.note(lost)

    def link_down(self, error: BridgeError) -> None:
        self.gone = self.origin.borrowed and not self.restarting
        if error.code == "image-died":
            way_on = "starts a fresh one" if self.origin.owned else "tries to connect again"
            way_on = "finds or starts another" if self.gone else way_on
            lead = f"Image {self.name} is gone; the next call {way_on}.{self.replay_hint()}"
            error = BridgeError(error.code, f"{lead}\n{error.message}")
        reported = self.runner.end_all(error, waiting_too=True)
        if error.code in ("image-died", "connection-lost") and not reported:
            self.runner.unreported_loss = error
        self.pairing.disconnected(others_remain=error.code == "connection-lost")

    def replay_hint(self) -> str:
        entries = self.journal.entries or (aside.entries if (aside := self.journal.aside) else [])
        saved = [one for one in self.checkpoints() if self.lives.intersection(one.lives)]
        if saved and not self.origin.disposable:
            newest = max(saved, key=lambda one: one.used)
            what = f"the data of {newest.describe()}, and your definitions since"
        elif count := sum(entry.life != self.life for entry in latest(entries) if entry.code):
            what = f"{count} definition{'s' * (count != 1)}"
        else:
            return ""
        return f" lisp_image restart with replay=true brings back {what}."

    # Leaving

    async def disconnect(self, *, stop: bool) -> None:
        """End our jobs and our connection. With `stop`, end the Lisp too, if it is ours."""
        self.link.drop(BridgeError("cancelled", f"Image {self.name} was stopped or left."))
        await self.link.dropped()
        self.runner.unreported_loss = None
        if stop and self.origin.owned:
            await self.origin.stop()
            self.link.remove_record()

    async def close(self) -> None:
        """Disconnect finally. A Lisp of ours ends, unless it is kept or somebody else is in it."""
        self.closed.set()
        stop = self.origin.owned and not (self.origin.kept and self.link.record)
        if stop and await self.has_others():
            stop = False
            self.link.leave_to_others()
        await self.disconnect(stop=stop)
        await self.origin.release()
        self.journal.close()
