"""Runs many jobs on one REPL: queues their commands, and tracks which owns each debugger level.

A REPL has one stack. A job that starts while another is stopped runs on top of it, and only the
topmost stopped job takes commands. A cancelled job lower down is unwound once it is on top again.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from swank_bridge.backends import events
from swank_bridge.backends.events import Answered, Ended, Finished, JobEvent, Outcome
from swank_bridge.backends.interface import JobOptions
from swank_bridge.backends.repl.report import Report, read_frames
from swank_bridge.backends.repl.scanner import SECTIONS, Piece, Sign
from swank_bridge.backends.repl.script import Script, quoted
from swank_bridge.backends.repl.tasks import Task, debugger_task, job_task, unsupported
from swank_bridge.errors import CODES, BridgeError
from swank_bridge.protocol import operations
from swank_bridge.protocol.invocation import Invocation
from swank_bridge.protocol.records import Backtrace, Record, Status, Stop, Values

_NO_JOB = 0
_ABORT_TRIES = 20
_BACKTRACE_CHARACTERS = 200_000
_FRAMES = 30
_MAX_LEVELS = 1_000  # Output can imitate a prompt of any level, and each level costs memory.
_CANCELLED = Ended("cancelled")


class StuckError(Exception):
    """The REPL is in a state that its profile knows no way out of."""


@dataclass(eq=False)
class _Level:
    task: Task  # Its current form is what stopped.
    stop: Stop
    restarts: list[str]
    unwind_as: Outcome | None = None  # If set, unwind this level and give its task this outcome.
    tries: int = 0


class Driver:
    """Does no I/O itself: it sends text through `write`, and queues job events in `events`."""

    def __init__(self, script: Script, write: Callable[[str], None]) -> None:
        self.events = deque[tuple[int, JobEvent]]()
        self._script = script
        self._write = write
        self._queue = deque[Task]()
        self._levels: list[_Level] = []
        self._live: set[int] = set()
        self._active: Task | None = None
        self._report = Report(script)
        self._wants_input = False
        self._interrupting = False
        self._cancelling = False

    @property
    def needs_interrupt(self) -> bool:
        """Whether an interrupt was asked for, and has yet to show any effect."""
        return self._interrupting and not (self._report.error or self._report.done)

    # What the bridge asks for

    def start(self, key: int, invocation: Invocation[Record], options: JobOptions) -> None:
        self._live.add(key)
        current = options.current_package
        try:
            if invocation.operation is operations.STATUS:
                return self._emit(key, Finished(Status(package=current)))
            task = job_task(self._script, key, invocation, options.package or current)
            if task.package != current and "{package}" not in task.command:
                raise unsupported(self._script, "choosing a package")
        except BridgeError as error:
            return self._emit(key, Finished(error))
        task.abort_on_error = options.abort_on_error
        self._queue.append(task)
        return self._advance()

    def command(self, key: int, invocation: Invocation[Record]) -> None:
        if not (levels := self._levels_of(key)):
            return
        top = levels[-1]
        try:
            self._queue.append(
                debugger_task(
                    self._script, key, invocation, top.task.package, top.stop, top.restarts
                )
            )
        except BridgeError as error:
            self._emit(key, Answered(error))
        self._advance()

    def send_input(self, key: int, text: str) -> None:
        if not (self._wants_input and self._active and self._active.key == key):
            return
        command = self._script.commands.input
        if command or text:
            self._wants_input = False
            self._write(self._script.fill(command, text=quoted(text)) if command else text)
        else:
            self._emit(key, events.Output("warnings", "This REPL cannot be sent an end of file.\n"))
            self._emit(key, events.WantsInput())

    def interrupt(self, key: int) -> None:
        if self._active and self._active.key == key:
            self._interrupting = True
        for task in self._withdraw(key):
            reason = "It had not begun: a REPL does one thing at a time. See lisp_job list."
            self._conclude(task, BridgeError("cancelled", reason))

    def cancel(self, key: int, level: int | None) -> None:
        levels, active = self._levels_of(key), self._active
        whole = level is None or level > len(levels)
        for one in levels[0 if whole else level :]:
            one.unwind_as = _CANCELLED
        self._withdraw(key)
        if active and active.key == key:
            self._interrupting = self._cancelling = True
        elif whole and (active or not levels or not self._can_unwind(levels[0])):
            self._emit(key, Finished(_CANCELLED))
        elif not whole and len(levels) == level:
            self._emit(key, Answered(_CANCELLED))
        self._advance()

    # What the REPL says

    def hear(self, piece: Piece) -> None:
        task = self._active
        if isinstance(piece, str):
            if self._report.has_begun:
                self._report.add(piece)
            elif task and task.kind == "backtrace":
                task.captured = (task.captured + piece)[:_BACKTRACE_CHARACTERS]
            else:
                self._emit(task.key if task else _NO_JOB, events.Output("stdout", piece))
        elif piece.name in SECTIONS:
            self._report.begin(piece)
        elif piece.name == "input":
            self._wants_input = True
            if task and not self._interrupting:
                self._emit(task.key, events.WantsInput())
        else:
            self._prompted(self._depth(piece))
            self._advance()

    def _depth(self, prompt: Sign) -> int:
        if prompt.name == "prompt":
            return 0
        level = prompt.groups.get("level", "")
        if not level.isdecimal():
            return 1
        return min(max(1, int(level) - self._script.commands.first_level + 1), _MAX_LEVELS)

    def _prompted(self, depth: int) -> None:
        task, report, cancelled = self._active, self._report, self._cancelling
        self._active, self._report = None, Report(self._script)
        self._wants_input = self._interrupting = self._cancelling = False
        task = task or Task(_NO_JOB, "eval", "")
        if depth > len(self._levels):
            self._stop(task, report, depth, cancelled)
        elif task.kind == "restart" and report.error and depth:  # It resumed and failed again.
            self._stop(self._unwind(depth - 1, task).task, report, depth, cancelled)
        elif depth < len(self._levels):
            returned = not task.aborts if report.has_returned is None else report.has_returned
            level = self._unwind(depth, task)
            if level.unwind_as is None and (returned or report.error):
                self._returned(level.task, report, cancelled)
            else:
                self._abandoned(level)
        elif task.kind != "abort":
            self._returned(task, report, cancelled)

    def _stop(self, task: Task, report: Report, depth: int, cancelled: bool) -> None:
        stop, restarts = report.stop(len(self._levels_of(task.key)) + 1, task.progress)
        level = _Level(task, stop, restarts)
        if cancelled or task.key not in self._live or task.kind == "abort":
            level.unwind_as = _CANCELLED
        elif task.abort_on_error:
            level.unwind_as = events.Unwound(stop)
        else:
            self._emit(task.key, events.Stopped(stop))
        while len(self._levels) < depth - 1:  # Levels that we never saw a prompt of.
            self._levels.append(_Level(Task(_NO_JOB, "eval", ""), stop, [], _CANCELLED))
        self._levels.append(level)

    def _unwind(self, depth: int, cause: Task) -> _Level:
        """Forget the levels above `depth`. Return the lowest of them, whose task now resumes."""
        lowest, *others = self._levels[depth:]
        del self._levels[depth:]
        for key in {cause.key, *(level.task.key for level in others)} - {lowest.task.key}:
            self._emit(key, Finished(Ended("aborted")))
        self._emit(lowest.task.key, events.Resumed(lowest.stop.level))
        return lowest

    def _abandoned(self, level: _Level) -> None:
        task = level.task
        if not (below := self._levels_of(task.key)):
            self._emit(task.key, Finished(level.unwind_as or Ended("aborted")))
        elif below[-1].unwind_as is None:
            self._emit(task.key, events.Stopped(below[-1].stop))

    def _returned(self, task: Task, report: Report, cancelled: bool) -> None:
        if report.error:
            stop = report.stop(1, task.progress)[0]
            code = report.error.sign.groups.get("code", "")
            failure = BridgeError(code, stop.message) if code in CODES else events.Unwound(stop)
            self._conclude(task, _CANCELLED if cancelled else failure)
        elif task.kind == "backtrace":
            frames = read_frames(self._script.find_all("frame", task.captured))
            shown = frames[int(task.fields["frame"]) :][:_FRAMES]
            self._conclude(task, Backtrace(frames=tuple(shown), depth=len(frames)))
        elif task.kind == "restart":
            self._conclude(task, BridgeError("lisp-error", "The restart did not leave the level."))
        elif report.has_returned is False:
            self._conclude(task, _CANCELLED if cancelled else Ended("aborted"))
        else:
            self._note_effects(task, report)
            task.position += 1
            if cancelled or task.position == len(task.forms):
                self._conclude(task, _CANCELLED if cancelled else report.values())
            else:
                self._type(task)

    def _note_effects(self, task: Task, report: Report) -> None:
        if label := self._script.definition(task.form):
            self._emit(task.key, events.Defined(label, task.form, task.package))
        package = report.done.groups.get("package", "") if report.done else ""
        if package and package.lower() != task.package.lower():
            task.package = package
            self._emit(task.key, events.PackageChanged(package))

    # Taking turns

    def _advance(self) -> None:
        while self._active is None:
            if self._levels and (top := self._levels[-1]).unwind_as is not None:
                top.tries += 1
                if top.tries > _ABORT_TRIES or not self._script.commands.abort:
                    raise StuckError("The profile's repl.abort does not leave the debugger.")
                self._type(Task(top.task.key, "abort", self._script.commands.abort))
            elif not self._queue:
                return
            elif (task := self._queue.popleft()).in_debugger and self._top_job() != task.key:
                reason = "A newer job is stopped on top of this one. Finish or abort that first."
                self._conclude(task, BridgeError("busy", reason))
            elif task.forms:
                self._type(task)
            else:
                self._conclude(task, Values())

    def _type(self, task: Task) -> None:
        self._active, self._report = task, Report(self._script)
        self._write(task.line(self._script))

    def _withdraw(self, key: int) -> list[Task]:
        withdrawn = [task for task in self._queue if task.key == key]
        self._queue = deque(task for task in self._queue if task.key != key)
        return withdrawn

    def _levels_of(self, key: int) -> list[_Level]:
        return [level for level in self._levels if level.task.key == key]

    def _can_unwind(self, level: _Level) -> bool:
        return all(one.unwind_as is not None for one in self._levels[self._levels.index(level) :])

    def _top_job(self) -> int | None:
        return next((one.task.key for one in reversed(self._levels) if one.unwind_as is None), None)

    def _conclude(self, task: Task, outcome: Outcome) -> None:
        if not task.in_debugger:
            self._emit(task.key, Finished(outcome))
        elif any(level.unwind_as is None for level in self._levels_of(task.key)):
            self._emit(task.key, Answered(outcome))

    def _emit(self, key: int, event: JobEvent) -> None:
        if key in self._live or isinstance(event, events.Output):
            self.events.append((key, event))
        if isinstance(event, Finished):
            self._live.discard(key)
