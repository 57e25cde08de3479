"""Who else is in an image: acting on what the person says, and passing debuggers to and fro."""

import contextlib
from typing import TYPE_CHECKING

import trio

from swank_bridge.backends.events import FromPerson, Record
from swank_bridge.backends.interface import Operation
from swank_bridge.errors import BridgeError
from swank_bridge.images.job import Job, Request, State
from swank_bridge.profile import Capability

if TYPE_CHECKING:
    from swank_bridge.images.image import Image


class _Debugger(Record):
    thread: int
    type: str
    offered: bool = False
    name: str = ""  # The thread's.


class _Debuggers(Record):
    debuggers: tuple[_Debugger, ...] = ()


class Company:
    def __init__(self, image: "Image") -> None:
        self._image = image
        self._debuggers: dict[int, Job] = {}  # The person's, by thread.
        self._others = 0  # As the image last told us.

    async def is_there(self) -> bool:
        """Whether a person or another agent is in the image."""
        image = self._image
        if image.connected:
            with trio.move_on_after(1), contextlib.suppress(BridgeError):
                status = await image.status()
                return status.people > 0 or status.agents > 1
        listing = image.link.stored_listing()
        return self._others > 0 or (listing is not None and listing.kind == "shared")

    def forget(self, *, still_there: bool) -> None:
        """The link is down. If it only broke, the others are `still_there` for all we know."""
        self._others = self._others if still_there else 0
        self._keep_debuggers(set())

    def introduce(self) -> None:
        """Tell Emacs who we are and what we are doing."""
        image = self._image
        image.pairing.tell("hello", name=image.commons.agent_name)
        for job in image.jobs.values():
            image.pairing.show_request(job, job.request, image.package)
            image.pairing.show_standing(job)

    def hear(self, event: FromPerson) -> None:
        image, fields = self._image, event.fields
        job = next((job for job in image.commons.jobs if job.id == fields.get("id")), None)
        match event.kind:
            case "company":
                self._others = fields["count"]
            case "partners":
                self._partners(fields.get("count", 0), fields["mode"])
            case "withdrawn":
                self._withdraw()
            case "offer" if Capability.PAIRING not in image.profile.capabilities:
                why = f"a debugger cannot be passed on in an image of profile {image.profile.name}"
                image.commons.note(f"The person wants help with a {fields['type']}, but {why}.")
                image.pairing.tell("request", id=0, operation="message", text=f"Sorry, {why}.")
            case "offer":
                offer = self._note_debugger(_Debugger(**fields, offered=True))
                image.commons.note(
                    f"The person offers you their debugger ({fields['type']}): {_to_take(offer)}"
                )
            case "reply":
                image.pairing.hear_reply(fields)
            case "approve" | "decline" if job:
                image.pairing.decide(job.id, event.kind == "approve", fields.get("reason", ""))
            case "cancel" if job and job.state is not State.DONE:
                image.commons.note(f"The person cancelled job {job.id}.")
                image.cancel(job)
            case "interrupt" | "debug" if job and job.key in image.jobs and not job.waiting_on:
                self._break_in(job, event.kind == "debug")

    def _partners(self, count: int, mode: str) -> None:
        image, pairing = self._image, self._image.pairing
        joined, changed = count > pairing.count, count and mode != pairing.mode
        if bool(count) != pairing.present:
            image.commons.note(
                f"A person is in image {image.name} with you; lisp_editor reaches them."
                if count
                else f"The person has left image {image.name}."
            )
        if changed:
            image.commons.note(f"The person {_MODES[mode]}.")
        pairing.update(count, mode)
        if joined:
            self.introduce()

    def _withdraw(self) -> None:
        image = self._image
        image.origin.disown()  # If we launched it, it is theirs now.
        image.link.drop(
            BridgeError(
                "connection-lost",
                f"The person has stopped sharing image {image.name}, and your jobs in it ended. "
                "The next call gets an image as at the start.",
            )
        )

    def _break_in(self, job: Job, open_debugger: bool) -> None:
        if job.state in (State.RUNNING, State.INPUT):
            self._image.commons.note(f"The person interrupted job {job.id}.")
            self._image.interrupt(job)
            if open_debugger:
                # Ahead of the agent's own call, which should go on waiting.
                job.on_stop = lambda: self.hand_over(job)
        elif open_debugger and job.state is State.STOPPED:
            self._image.commons.note(f"The person has opened job {job.id}'s debugger.")
            self.hand_over(job)

    # Debuggers

    def hand_over(self, job: Job) -> None:
        """Open a stopped job in SLDB."""
        self._image.command(job, Request(Operation("sldb/hand-over"), internal=True))
        job.waiting_on = "handed-over"
        self._image.pairing.show_standing(job)

    async def find_debuggers(self) -> None:
        """Bring the jobs that stand for the person's debuggers up to date."""
        image = self._image
        if not image.connected or Capability.PAIRING not in image.profile.capabilities:
            return
        found = _Debuggers.model_validate(await image.ask(Operation("people-stopped"))).debuggers
        self._keep_debuggers({debugger.thread for debugger in found})
        for debugger in found:
            self._note_debugger(debugger)

    def _note_debugger(self, debugger: _Debugger) -> Job:
        image = self._image
        title = debugger.type + ", offered to you" * debugger.offered
        title += f", in thread {debugger.name}" if debugger.name else ""
        request = Request(Operation("", {"thread": debugger.thread}), title)
        if debugger.thread not in self._debuggers:
            job = image.commons.jobs.create(image.name, request, limited=False)
            job.state, job.known, job.persons = State.PERSON, True, True
            self._debuggers[debugger.thread] = job
        self._debuggers[debugger.thread].request = request
        return self._debuggers[debugger.thread]

    def _keep_debuggers(self, threads: set[int]) -> None:
        for thread in self._debuggers.keys() - threads:
            self._image.commons.jobs.forget(self._debuggers.pop(thread))

    async def take_over(self, job: Job) -> None:
        """Make the person's debugger a stopped job like any other."""
        image, thread = self._image, job.request.operation.arguments["thread"]
        assert isinstance(thread, int)
        self._debuggers.pop(thread, None)
        image.jobs[job.key] = job
        job.resume()
        try:
            await image.ask(Operation("sldb/take-over", {"thread": thread, "key": job.key}))
        except BridgeError:
            if image.jobs.pop(job.key, None):
                job.state, self._debuggers[thread] = State.PERSON, job
            raise
        notes = image.commons.notes
        notes[:] = [note for note in notes if not note.endswith(_to_take(job))]
        job.request = Request(Operation(""), "the person's debugger", kind="debug")
        image.pairing.show_request(job, job.request, image.package)
        image.pairing.show_standing(job)


def _to_take(job: Job) -> str:
    return f"lisp_debug take_over job={job.id}."


_MODES = {
    "free": "lets you run code freely again",
    "paused": "has paused you: code that you send will wait",
    "approval": "now approves each evaluation before it runs",
}
