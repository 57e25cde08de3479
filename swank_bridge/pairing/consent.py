"""What the person allows, and the requests that wait for them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

from swank_bridge.errors import BridgeError
from swank_bridge.jobs.job import Job, Request
from swank_bridge.protocol.person import Approval, Mode, Wait


@dataclass(frozen=True)
class Step:
    """A request, and the two ways on from it."""

    request: Request[Any]
    proceed: Callable[[], None]
    refuse: Callable[[BridgeError], None]


class Consent:
    def __init__(self, show_state: Callable[[Job], None]) -> None:
        self.mode = Mode.FREE  # It belongs to the image, so it holds while the person is away.
        self.present = False
        self.held: dict[Job, Step] = {}
        self.approvals = WeakKeyDictionary[Job, Approval]()  # Each job's latest.
        self._show_state = show_state

    def admit(self, job: Job, step: Step) -> None:
        self.approvals.pop(job, None)
        if wait := self._wait_for(step.request):
            self.held[job] = step
            job.wait_on(wait)
        self._show_state(job)
        if not wait:
            step.proceed()

    def _wait_for(self, request: Request[Any]) -> Wait | None:
        if self.mode is Mode.PAUSED:
            return Wait.PAUSED
        reserved = self.mode is Mode.CAREFUL and (request.risky or request.destructive)
        asks = self.mode is Mode.APPROVAL or reserved or (request.destructive and self.present)
        return Wait.APPROVAL if asks else None

    def release(self, job: Job) -> Step | None:
        if held := self.held.pop(job, None):
            job.wait_on(None)
        return held

    def approve(self, job: Job, approval: Approval) -> None:
        if held := self.release(job):
            self.approvals[job] = approval
            self._show_state(job)
            held.proceed()

    def decline(self, job: Job, reason: str) -> None:
        if held := self.release(job):
            why = f": {reason}" if reason else "."
            held.refuse(BridgeError("declined", f"The person declined to run this{why}"))

    def update(self, mode: Mode, *, present: bool) -> None:
        self.mode, self.present = mode, present
        for job in list(self.held):
            if (held := self.release(job)) and (present or mode is not Mode.FREE):
                self.admit(job, held)
            elif held:
                held.refuse(BridgeError("declined", "The person left before allowing this to run."))
