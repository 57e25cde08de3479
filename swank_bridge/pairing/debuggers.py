"""The jobs that stand for the debuggers that the person is in."""

from weakref import WeakKeyDictionary

from swank_bridge.errors import BridgeError
from swank_bridge.jobs.job import Job, Request, State
from swank_bridge.jobs.runner import Runner
from swank_bridge.protocol import operations
from swank_bridge.protocol.person import Activity
from swank_bridge.protocol.records import Debugger, Record


class PersonsDebuggers:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._jobs: dict[int, Job] = {}  # By thread.
        self._latest = WeakKeyDictionary[Job, Debugger]()
        self._told = WeakKeyDictionary[Job, Debugger | None]()  # As a wait or a request had it.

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
        self._runner.context.note(_offer(self._job_for(debugger), debugger))

    def job_for(self, debugger: Debugger) -> Job:
        """Return the job of a debugger that the agent is about to be told of."""
        job = self._job_for(debugger)
        self._told[job] = debugger
        return job

    def take_news(self) -> list[str]:
        """Name each debugger that has been offered, and each thread that has stopped, once."""
        lines = []
        for job in self._jobs.values():
            now, told = self._latest[job], self._told.get(job)
            if now.offered and not (told and told.offered):
                lines.append(_offer(job, now))
                self._drop_note(job)
            elif now.unasked and not told:
                lines.append(
                    f"Thread {now.name} has stopped in the person's debugger ({now.type}): "
                    f"lisp_debug show job={job.id} reads it."
                )
            else:
                continue
            self._told[job] = now
        for job in self._runner.jobs.values():
            if job.unasked and job.state is State.STOPPED and job not in self._told:
                self._told[job] = None
                lines.append(f"A thread has stopped: lisp_debug show job={job.id}.")
        return lines

    def _drop_note(self, job: Job) -> None:
        notes = self._runner.context.notes
        notes[:] = [note for note in notes if not note.endswith(_how_to_take(job))]

    def _job_for(self, debugger: Debugger) -> Job:
        if debugger.thread not in self._jobs:
            request = Request[Record](kind=Activity.DEBUG)
            table, image = self._runner.context.jobs, self._runner.name
            self._jobs[debugger.thread] = table.adopt(image, request, persons=True)
        job = self._jobs[debugger.thread]
        self._latest[job] = debugger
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
        self._drop_note(job)
        job.retitle("the person's debugger")


def _offer(job: Job, debugger: Debugger) -> str:
    return f"The person offers you their debugger ({debugger.type}): {_how_to_take(job)}"


def _how_to_take(job: Job) -> str:
    return f"lisp_debug take_over job={job.id}."
