"""What the person sends. It stays in the image until an agent is about to read it."""

from collections.abc import Callable

import trio

from swank_bridge.jobs.runner import Runner
from swank_bridge.pairing.debuggers import PersonsDebuggers
from swank_bridge.protocol.person import Sent, ToRuntime


class PersonsRequests:
    def __init__(
        self, runner: Runner, debuggers: PersonsDebuggers, can_pass: Callable[[], bool]
    ) -> None:
        self.waiting = 0  # In the image.
        self._runner, self._debuggers, self._can_pass = runner, debuggers, can_pass
        self._taken = trio.Event()

    async def take(self) -> None:
        """Move them into the context, for the next reply. That goes on if this is cancelled."""
        if self.waiting and self._runner.backend:
            self.waiting, self._taken = 0, trio.Event()
            self._runner.backend.tell_person(ToRuntime.TAKE, {})
            await self._taken.wait()

    def hear(self, requests: list[Sent]) -> None:
        for sent in requests:
            handle = f"lisp_inspect handle={sent.handle} opens the object." * bool(sent.handle)
            lines = [f"[request] {sent.text}", sent.context, handle, self._way_on(sent)]
            self._runner.context.requests.append("\n".join(filter(None, lines)))
        self._taken.set()

    def _way_on(self, sent: Sent) -> str:
        if sent.job and (job := self._runner.jobs.get(sent.job)):
            return f"That debugger is your job {job.id}, which they have handed back."
        if not sent.had_debugger:
            return ""
        if not self._can_pass():
            return "A debugger cannot be passed on in this Lisp."
        if sent.debugger is None:
            return "They have left that debugger since."
        job = self._debuggers.job_for(sent.debugger)
        return (
            f"Their thread is waiting: lisp_debug take_over job={job.id}, mend the code, "
            "then retry_frame or restart."
        )
