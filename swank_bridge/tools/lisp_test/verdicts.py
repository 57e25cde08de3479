"""A run of tests, and a list of them, in words."""

from collections import Counter
from itertools import groupby

from swank_bridge.errors import BridgeError
from swank_bridge.protocol.records import Case, Cases, Failure, Returned, Run, Selection, Verdict
from swank_bridge.toolkit.reply import plural, shorten

_NAMES_CHARACTERS = 600
_OTHER_MESSAGES = 2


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


def run_text(run: Run, *, rerun: bool = False) -> str:
    lines = [_verdict_text(run)]
    failed = {one.name for one in run.verdicts}
    helped = tuple(name for name in run.debugged if name not in failed)
    lines += _names("Passed with help from the debugger, so run again to be sure", helped)
    if rerun and run.ran:
        lines.append("Only the last failures were run.")
    return "\n".join(lines) + f"\n[drift] {run.drift}" * bool(run.drift)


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
    lines += _failed_lines([one for one in run.verdicts if one.status in ("failed", "error")])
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


def _failed_lines(verdicts: list[Verdict]) -> list[str]:
    """Tests whose only failure is the same error are told together, and its frames once."""
    groups: dict[object, list[Verdict]] = {}
    for number, one in enumerate(verdicts):
        only = one.failures[0] if len(one.failures) == 1 and not one.omitted else Failure()
        groups.setdefault(only.site or only.condition or ("alone", number), []).append(one)
    lines: list[str] = []
    sites: set[int | None] = set()
    for first, *others in groups.values():
        count = f"in {len(others) + 1:,} tests, such as " * bool(others)
        lines.append(f"{first.status.upper()} {count}{_located(first)}")
        for failure in first.failures:
            lines += _failure_lines(failure, frames=failure.site not in sites)
            sites.add(failure.site)
        if first.omitted:
            lines.append(f"  {plural(first.omitted, 'failure')} not shown")
        if others:
            lines += _others_lines(first, others)
    return lines


def _failure_lines(failure: Failure, *, frames: bool) -> list[str]:
    texts = [(key, text) for key, text in failure if text and isinstance(text, str)]
    lines = [f"  {key}: " + text.replace("\n", "\n    ") for key, text in texts]
    for frame in failure.frames if frames else ():
        where = f" at {frame.place}" if frame.place.file else ""
        again = f", and {plural(frame.folded, 'more frame')} of it" * bool(frame.folded)
        lines.append(f"  in {frame.call}{where}{again}")
    return lines


def _others_lines(first: Verdict, others: list[Verdict]) -> list[str]:
    messages = list(dict.fromkeys(one.failures[0].condition for one in (first, *others)))[1:]
    lines = _names("  the others", tuple(one.name for one in others))
    lines += [f"  or: {shorten(one, 200)}" for one in messages[:_OTHER_MESSAGES]]
    if more := len(messages[_OTHER_MESSAGES:]):
        lines.append(f"  and {plural(more, 'more message')} from that place")
    return lines


def _located(case: Case) -> str:
    return f"{case.name} at {case.place}" if case.place else case.name


def _names(lead: str, names: tuple[str, ...]) -> list[str]:
    return [f"{lead}: {shorten(', '.join(names), _NAMES_CHARACTERS)}"] if names else []


def list_text(found: Cases) -> str:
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
