"""The jobs that stand for the debuggers that the person is in."""

from swank_bridge.errors import BridgeError
from swank_bridge.jobs.job import Job, Request
from swank_bridge.jobs.runner import Runner
from swank_bridge.protocol import operations
from swank_bridge.protocol.person import Activity
from swank_bridge.protocol.records import Debugger, Record


class PersonsDebuggers:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._jobs: dict[int, Job] = {}  # By thread.

    def thread_of(self, job: Job) -> int:
        for thread, other in self._jobs.items():
            if other is job:
                return thread
        raise BridgeError("stale-job", "The person has left that debugger.")

    async def refresh(self) -> None:
        found = (await self._runner.ask(operations.PEOPLE_STOPPED())).debuggers
        self.keep_only({debugger.thread for debugger in found})
        for debugger in found:
            self._job_for(debugger)

    def keep_only(self, threads: set[int]) -> None:
        for thread in self._jobs.keys() - threads:
            self._runner.context.jobs.forget(self._jobs.pop(thread))

    def announce_offer(self, debugger: Debugger) -> None:
        way = _how_to_take(self._job_for(debugger))
        self._runner.context.note(f"The person offers you their debugger ({debugger.type}): {way}")

    def _job_for(self, debugger: Debugger) -> Job:
        if debugger.thread not in self._jobs:
            request = Request[Record](kind=Activity.DEBUG)
            table, image = self._runner.context.jobs, self._runner.name
            self._jobs[debugger.thread] = table.adopt(image, request, persons=True)
        job = self._jobs[debugger.thread]
        title = debugger.type + ", offered to you" * debugger.offered
        job.retitle(title + f", in thread {debugger.name}" * bool(debugger.name))
        return job

    async def take_over(self, job: Job) -> None:
        """Make the person's debugger a stopped job like any other."""
        runner, thread = self._runner, self.thread_of(job)
        runner.jobs[job.key] = self._jobs.pop(thread)
        job.resume()
        try:
            await runner.ask(operations.TAKE_OVER(thread=thread, key=job.key))
        except BridgeError:
            if runner.jobs.pop(job.key, None):
                job.leave_to_person()
                self._jobs[thread] = job
            raise
        notes = runner.context.notes
        notes[:] = [note for note in notes if not note.endswith(_how_to_take(job))]
        job.retitle("the person's debugger")


def _how_to_take(job: Job) -> str:
    return f"lisp_debug take_over job={job.id}."
