from collections import Counter
from itertools import groupby
from typing import Annotated, Any, Literal

from swank_bridge.errors import BridgeError
from swank_bridge.jobs.job import Request
from swank_bridge.protocol import operations
from swank_bridge.protocol.person import Activity
from swank_bridge.protocol.records import Case, Cases, Returned, Run, Selection, Verdict
from swank_bridge.toolkit.call import Call
from swank_bridge.toolkit.clean import Clean, refuse_clean_unless, run_clean
from swank_bridge.toolkit.declaration import InImage, about, tool
from swank_bridge.toolkit.reply import Reply, plural, shorten

_NAMES_CHARACTERS = 600


class RunArguments(InImage):
    action: Literal["run", "list"] = "run"
    system: str | None = None
    name: Annotated[str | None, about("Test, suite or prefix*")] = None
    clean: Clean = False


@tool()
async def lisp_test(call: Call, arguments: RunArguments) -> Reply:
    """Apply changed files and run a system's tests (default: the project's). Failures show
    expected, actual and location; [drift], how the files differ."""
    refuse_clean_unless("run", arguments.action, arguments.clean)
    image = call.workspace.image(arguments.image)
    project = call.workspace.access(image).project
    operation = operations.RUN_TESTS if arguments.action == "run" else operations.LIST_TESTS
    invocation = operation(
        system=arguments.system, name=arguments.name, project=str(project) if project else None
    )
    request = Request[Any](
        " ".join(filter(None, (arguments.action, "tests", arguments.system, arguments.name))),
        _run_text if arguments.action == "run" else _list_text,
        kind=Activity.TEST,
    )
    if arguments.clean:
        return await run_clean(call, image, invocation, request)
    return await call.run(image, invocation, request)


def _origin(chosen: Selection) -> str:
    names = ", ".join((*chosen.systems, *chosen.frameworks))
    return f" ({names})" if names else ""


def _left_out(chosen: Selection) -> list[str]:
    return [
        *_names("Left out, being no longer in their files", chosen.removed),
        *_names("Left out, being outside the suite that test-op runs", chosen.outside),
        *_names("Other test systems, not run unless given as system", chosen.unreached),
    ]


def _returned_text(one: Returned) -> str:
    hint = {"NIL": "a failure", "T": "success"}.get(one.value)
    meaning = f", which is how many test runners report {hint}" if hint else ""
    return f"The test-op of {one.system} returned {one.value}{meaning}."


def _run_text(run: Run) -> str:
    return _verdict_text(run) + f"\n[drift] {run.drift}" * bool(run.drift)


def _verdict_text(run: Run) -> str:
    if run.opaque and not run.verdicts:
        lead = (
            f"Outcome unknown{_origin(run)}: no tests of a known framework were found, and "
            "test-op signalled no error. Judge by the output."
        )
        return "\n".join([lead, *map(_returned_text, run.returned)])
    if not run.passed and not run.verdicts:
        raise BridgeError("not-found", f"No tests found{_origin(run)}. Nothing was run.")
    lines = [_counts(run) + _origin(run)]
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
    return "\n".join(lines + _left_out(run))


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
        lines += [f"  {key}: " + text.replace("\n", "\n    ") for key, text in failure if text]
    if verdict.omitted:
        lines.append(f"  {plural(verdict.omitted, 'failure')} not shown")
    return lines


def _located(case: Case) -> str:
    return f"{case.name} at {case.place}" if case.place else case.name


def _names(lead: str, names: tuple[str, ...]) -> list[str]:
    return [f"{lead}: {shorten(', '.join(names), _NAMES_CHARACTERS)}"] if names else []


def _list_text(found: Cases) -> str:
    if found.opaque:
        return f"The tests cannot be listed, only run as a whole{_origin(found)}."
    if not found.tests:
        raise BridgeError("not-found", f"No tests found{_origin(found)}.")
    lines = [plural(len(found.tests) + found.omitted, "test") + _origin(found)]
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
    return "\n".join(lines + _left_out(found))


def _group(case: Case) -> tuple[str, str | None]:
    return case.suite, case.place.file if case.place else None
