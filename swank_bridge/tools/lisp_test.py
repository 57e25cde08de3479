"""The records here are the same for every framework, and for every Lisp that has `tests`."""

from collections import Counter
from itertools import groupby
from typing import Annotated, Literal

from swank_bridge.backends.events import Place, Record, Result
from swank_bridge.backends.interface import Operation
from swank_bridge.errors import BridgeError
from swank_bridge.images.job import Request
from swank_bridge.images.workspace import project_of
from swank_bridge.profile import Capability
from swank_bridge.tools.call import Call
from swank_bridge.tools.declaration import InImage, about, tool
from swank_bridge.tools.reply import Reply, plural, shorten

_NAMES_CHARACTERS = 600


class RunArguments(InImage):
    action: Literal["run", "list"] = "run"
    system: str | None = None
    name: Annotated[str | None, about("Test, suite or prefix*")] = None


class Failure(Record):
    """A check that failed, or an error. Each field is printed text, and any may be absent."""

    form: str = ""
    expected: str = ""
    actual: str = ""
    condition: str = ""  # Its type and its report.
    message: str = ""

    def lines(self) -> list[str]:
        return [
            f"  {label}: " + text.replace("\n", "\n    ")
            for label, text in self.model_dump().items()
            if text
        ]


class Case(Record):
    name: str
    suite: str = ""
    place: Place | None = None


class Verdict(Case):
    status: Literal["failed", "error", "skipped", "expected-failure"]
    failures: tuple[Failure, ...] = ()
    omitted: int = 0  # Failures that were not sent.
    reason: str = ""  # Why it was skipped.


class Selection(Record):
    systems: tuple[str, ...] = ()
    frameworks: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()  # Tests that are still in the image, but no longer in a file.
    outside: tuple[str, ...] = ()  # Tests of the system that are not in the suite that it runs.
    unreached: tuple[str, ...] = ()  # Other test systems of the same .asd file.
    opaque: bool = False  # The tests can only be run as a whole, and give no verdict.

    def origin(self) -> str:
        names = ", ".join((*self.systems, *self.frameworks))
        return f" ({names})" if names else ""

    def left_out(self) -> list[str]:
        return [
            *_names("Left out, being no longer in their files", self.removed),
            *_names("Left out, being outside the suite that test-op runs", self.outside),
            *_names("Other test systems, not run unless given as system", self.unreached),
        ]


class Listing(Selection):
    """The result of test/list."""

    tests: tuple[Case, ...] = ()
    omitted: int = 0


class Returned(Record):
    """What a system's own method for test-op returned, printed."""

    system: str
    value: str

    def line(self) -> str:
        hint = {
            "NIL": ", which is how many test runners report a failure",
            "T": ", which is how many test runners report success",
        }
        return f"The test-op of {self.system} returned {self.value}{hint.get(self.value, '')}."


class Run(Selection):
    """The result of test/run. It counts tests, not checks."""

    passed: int = 0
    verdicts: tuple[Verdict, ...] = ()  # One for each test that did not pass.
    unchecked: tuple[str, ...] = ()  # Those that passed without making a check.
    returned: tuple[Returned, ...] = ()  # Of an opaque run.


@tool()
async def lisp_test(call: Call, arguments: RunArguments) -> Reply:
    """Load changed files and run a system's tests (default: the project's). Failures show
    expected, actual and location."""
    image = call.workspace.image(arguments.image)
    project = project_of(call.workspace, image)
    image.require(Capability.TESTS)
    fields = {
        "system": arguments.system,
        "name": arguments.name,
        "project": str(project) if project else None,
    }
    request = Request(
        Operation(f"test/{arguments.action}", fields),
        " ".join(filter(None, (arguments.action, "tests", arguments.system, arguments.name))),
        _run_text if arguments.action == "run" else _list_text,
        kind="test",
    )
    return await call.run(image, request)


def _run_text(result: Result) -> str:
    run = Run.model_validate(result)
    if run.opaque and not run.verdicts:
        lead = (
            f"Outcome unknown{run.origin()}: no tests of a known framework were found, and "
            "test-op signalled no error. Judge by the output."
        )
        return "\n".join([lead, *(one.line() for one in run.returned)])
    if not run.passed and not run.verdicts:
        raise BridgeError("not-found", f"No tests found{run.origin()}. Nothing was run.")
    lines = [_counts(run) + run.origin()]
    for verdict in run.verdicts:
        if verdict.status in ("failed", "error"):
            lines += _verdict_lines(verdict)
    skipped = [
        f"{one.name} ({one.reason})" if one.reason else one.name
        for one in run.verdicts
        if one.status == "skipped"
    ]
    lines += _names("Skipped", tuple(skipped))
    lines += _names("Passed without making a check", run.unchecked)
    return "\n".join(lines + run.left_out())


def _counts(run: Run) -> str:
    """An error is a failure, so that `0 failed` can be trusted."""
    count = Counter(verdict.status for verdict in run.verdicts)
    text = f"{run.passed} passed, {count['failed'] + count['error']} failed"
    if count["error"]:
        text += f" ({plural(count['error'], 'error')})"
    if count["skipped"]:
        text += f", {count['skipped']} skipped"
    if count["expected-failure"]:
        text += f", {plural(count['expected-failure'], 'expected failure')}"
    return text


def _verdict_lines(verdict: Verdict) -> list[str]:
    lines = [f"{verdict.status.upper()} {_located(verdict)}"]
    for failure in verdict.failures:
        lines += failure.lines()
    if verdict.omitted:
        lines.append(f"  {plural(verdict.omitted, 'failure')} not shown")
    return lines


def _located(case: Case) -> str:
    return f"{case.name} at {case.place}" if case.place else case.name


def _names(lead: str, names: tuple[str, ...]) -> list[str]:
    return [f"{lead}: {shorten(', '.join(names), _NAMES_CHARACTERS)}"] if names else []


def _list_text(result: Result) -> str:
    found = Listing.model_validate(result)
    if found.opaque:
        return f"The tests cannot be listed, only run as a whole{found.origin()}."
    if not found.tests:
        raise BridgeError("not-found", f"No tests found{found.origin()}.")
    lines = [plural(len(found.tests) + found.omitted, "test") + found.origin()]
    for (suite, file), cases in groupby(found.tests, _group):
        if suite or file:
            lines.append(" in ".join(filter(None, (suite and f"Suite {suite}", file))))
        lines += [
            f"  {case.name}"
            + (f" line {case.place.line}" if case.place and case.place.line else "")
            for case in cases
        ]
    if found.omitted:
        lines.append(f"And {found.omitted:,} more. Narrow the list with name.")
    return "\n".join(lines + found.left_out())


def _group(case: Case) -> tuple[str, str | None]:
    return case.suite, case.place.file if case.place else None
