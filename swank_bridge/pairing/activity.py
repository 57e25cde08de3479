"""What the person's activity buffer is told of the agent's jobs."""

import logging
from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

from swank_bridge.backends import events
from swank_bridge.backends.events import JobEvent, Outcome
from swank_bridge.errors import BridgeError
from swank_bridge.jobs.job import Job, Request, State
from swank_bridge.protocol.person import ToPerson
from swank_bridge.protocol.records import Place, Stop, Values
from swank_bridge.wire import Keyword, Sexp

log = logging.getLogger(__name__)

_SHOWN_OUTPUT = 20_000  # Of one job. Emacs is slow to take a flood.
_SHOWN_RESULT = 2_000
_AMENDABLE = 500_000


class ActivityFeed:
    def __init__(self, tell: Callable[..., None]) -> None:
        self._tell = tell
        # The jobs that the person has been shown, and how much of their output.
        self._shown = WeakKeyDictionary[Job, int]()
        self._risks = WeakKeyDictionary[Job, str]()  # What a job has stopped to ask about.

    def show_request(self, job: Job, request: Request[Any], package: str) -> None:
        if not (request.internal or request.unseen):
            self._shown[job] = 0
            self._tell(
                ToPerson.JOB,
                id=job.id,
                kind=request.kind.value,
                code=request.title[:_SHOWN_OUTPUT],
                package=request.package or job.request.package or package,
                file=request.file,
                line=request.line,
                patch=request.patch if sum(map(len, request.patch or ())) < _AMENDABLE else None,
            )

    def show_state(self, job: Job) -> None:
        if job.state is State.STOPPED:
            self._stop(job, job.stops[-1])
        else:
            waiting = "input" if job.state is State.INPUT else job.waiting_on
            if not waiting:
                self._risks.pop(job, None)
            self._state(job, str(waiting or "running"), text=self._risks.get(job))

    def explain_wait(self, job: Job, risk: str, package: str) -> None:
        if job not in self._shown:  # It is a step of other work.
            self.show_request(job, Request(job.request.title, kind=job.request.kind), package)
        self._risks[job] = risk

    def show_event(self, job: Job, event: JobEvent) -> None:
        if job not in self._shown:
            return
        match event:
            case events.Output(text=text) if (room := _SHOWN_OUTPUT - self._shown[job]) > 0:
                self._shown[job] += len(text)
                ending = "\n[the rest is not shown]\n" if len(text) >= room else ""
                self._tell(ToPerson.OUTPUT, id=job.id, text=text[:room] + ending)
            case events.Stopped() | events.WantsInput():
                self.show_state(job)
            case events.Answered() if job.answer:
                self._outcome(job, "stopped", *job.answer)
            case events.Finished() if job.outcome:
                self._outcome(job, "finished", job.outcome, job.request.render)

    def _state(self, job: Job, state: str, **fields: Sexp) -> None:
        if job in self._shown:
            self._tell(ToPerson.STATE, id=job.id, state=Keyword(state), **fields)

    def _stop(self, job: Job, stop: Stop, state: str = "stopped") -> None:
        place = next((frame.place for frame in stop.frames if frame.place.line), Place())
        text = f"{stop.type}: {stop.message[:_SHOWN_RESULT]}"
        self._state(job, state, text=text, error=True, file=place.file, line=place.line)

    def _outcome(
        self, job: Job, state: str, outcome: Outcome, render: Callable[[Any], str]
    ) -> None:
        match outcome:
            case events.Unwound(stop):
                self._stop(job, stop, state)
            case events.Ended(how):
                words = "its thread has gone on" if how == "released" else how
                self._state(
                    job, state, text="; the agent is done with it" if job.persons else f"; {words}"
                )
            case BridgeError():
                self._state(job, state, text=str(outcome)[:_SHOWN_RESULT], error=True)
            case _:
                try:
                    text = render(outcome)
                except BridgeError as error:
                    text = str(error)
                except Exception:  # The agent's own call will report it.
                    log.exception("Job %d's result cannot be shown", job.id)
                    text = ""
                if job.request.patch:  # Its result begins with the diff that was its title.
                    text = text.removeprefix(job.request.title + "\n")
                text = text[:_SHOWN_RESULT] + "..." * (len(text) > _SHOWN_RESULT)
                kept = outcome.kept if isinstance(outcome, Values) else None
                self._state(job, state, text=text, value=kept)
