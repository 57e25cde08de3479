"""Bringing journalled changes back into an image, and saying what did not come back."""

import itertools
from dataclasses import dataclass, field
from typing import Any

from swank_bridge.backends.events import Output
from swank_bridge.errors import BridgeError
from swank_bridge.images.access import Access
from swank_bridge.images.image import Image
from swank_bridge.jobs.job import Job, Request
from swank_bridge.jobs.runner import failure_of
from swank_bridge.profile import Capability
from swank_bridge.protocol import operations
from swank_bridge.protocol.invocation import Invocation
from swank_bridge.protocol.person import Activity
from swank_bridge.protocol.records import Compilation, Record
from swank_bridge.source.edits import readable_forms
from swank_bridge.store.journal import Entry, Mark, latest

_VARIABLES = ("DEFVAR", "DEFPARAMETER")


class Killed(BridgeError):
    """An entry has killed the Lisp. It is marked, so that another replay will pass it over."""


@dataclass
class Replayed:
    revived: list[Entry] = field(default_factory=list)
    failed: list[tuple[Entry, str]] = field(default_factory=list)
    passed_over: list[Entry] = field(default_factory=list)
    from_checkpoint: bool = False  # What that lacks is said along with it.

    def lines(self) -> list[str]:
        count = sum(bool(entry.code) for entry in self.revived)
        lines = [f"Replayed {count} definition{'s' * (count != 1)}; {len(self.failed)} failed."]
        lines += [f"  {entry.label}: {' '.join(why.split())[:300]}" for entry, why in self.failed]
        lines += [
            f"Skipped change {entry.number}, {entry.label}, which killed the Lisp. "
            f"lisp_image forget change={entry.number} drops it."
            for entry in self.passed_over
            if entry.fatal
        ]
        if lost := [entry.label for entry in self.passed_over if not entry.fatal]:
            lines.append(f"Not restored, since no code can make it again: {_some(lost)}.")
        parts = [entry.label.partition(" ") for entry in latest(self.revived)]
        if names := [name for operator, _, name in parts if operator.upper() in _VARIABLES]:
            lines.append(
                f"Not restored: what running code had assigned to, or put inside, {_some(names)}."
            )
        if not self.from_checkpoint:
            lines.append("Not restored: what running code had defined, or changed inside objects.")
        return lines


def _some(names: list[str]) -> str:
    return ", ".join(names[-20:]) + f" and {len(names) - 20} more" * (len(names) > 20)


async def replay(image: Image, job: Job, access: Access, since: Mark | None = None) -> Replayed:
    """Make again, in their first order, the changes that the image lacks.

    Earlier versions of a definition are evaluated too, since what came between may have used
    them. `since` says what the image has from a checkpoint. Failed entries stay journalled.
    """
    assert image.identity is not None
    life, journal = image.identity.life, image.journal
    result = Replayed(from_checkpoint=since is not None)
    # As a bridge's first call, this is the answer to what it was about to say.
    notes = image.context.notes
    for note in [one for one in notes if one.startswith("An earlier session left")]:
        notes.remove(note)
    for undone in journal.resume(since, life) if since else ():
        await image.runner.run_internal(operations.UNDO(id=undone), within=job)
    entries = journal.entries
    newest = {entry.id for entry in latest(entries)}
    # What was defined afresh since the crash is newer than its old versions, and must win.
    present = {entry.subject: at for at, entry in enumerate(entries) if entry.life == life}
    present |= {one.subject: len(entries) for one in latest(entries) if one.yields_to_file}
    lacking = [one for at, one in enumerate(entries) if at > present.get(one.subject, -1)]
    amended: dict[str, dict[str, Any]] = {}
    try:
        for step in _steps(lacking):
            first = step[0]
            if first.fatal or first.how == "lost":
                result.passed_over += [one for one in step if one.id in newest or one.fatal]
                continue
            bound = first.subject in present or any(
                one.subject == first.subject for one in result.revived
            )
            image.unjournalled.clear()
            why = await _run(image, job, step, _invocation(image, step, access, bound=bound))
            if why is None:
                heard = image.unjournalled[-1] if image.unjournalled and not first.file else None
                fields = {"life": life, "undo": heard.undo if heard else None}
                amended |= {entry.id: fields for entry in step}
                result.revived += step
            elif why.code in ("image-died", "connection-lost"):
                fatal = why.code == "image-died"
                amended |= {entry.id: {"fatal": fatal} for entry in step}
                kind = Killed if fatal else BridgeError
                raise kind(why.code, f"While replaying {first.label}: {why.message}")
            else:
                result.failed += [(entry, why.message) for entry in step]
    finally:
        journal.amend(amended)
    return result


def _steps(entries: list[Entry]) -> list[list[Entry]]:
    """Forms that were compiled together are compiled together again. Others go one by one."""
    runs = itertools.groupby(
        entries, lambda one: (one.number, one.package) if one.how == "compiled" else one.id
    )
    return [list(run) for _, run in runs]


async def _run(
    image: Image, job: Job, step: list[Entry], invocation: Invocation[Record] | None
) -> BridgeError | None:
    if invocation is None:
        return None
    package, code = step[0].package, "\n".join(entry.code for entry in step)
    await image.runner.await_consent(job, Request(code, package=package, kind=Activity.REPLAY))
    done = await image.runner.run_internal(invocation, package, job)
    if not isinstance(done.outcome, Record):
        return failure_of(done.outcome)
    if isinstance(done.outcome, Compilation) and done.outcome.failed:
        return BridgeError("compile-failed", "Its file does not compile.")
    image.runner.apply(job, Output("stdout", done.take_output().get("stdout", "")))
    return None


def _invocation(
    image: Image, step: list[Entry], access: Access, *, bound: bool
) -> Invocation[Record] | None:
    """Return how to make a step again. `bound`: an older version of it is in the image."""
    first, code = step[0], "\n".join(entry.code for entry in step)
    if not first.code:
        return None
    if first.file and Capability.COMPILE in image.capabilities:
        match _regions(first, access):
            case []:  # The file has moved on.
                return None
            case [region]:
                return region
    if Capability.UNDO not in image.capabilities:
        return operations.EVAL(code=code)
    # A DEFVAR that made no change has no id for undo, and must again make none.
    return operations.REPLAY(code=code, compiled=bool(first.how), anew=bound and bool(first.undo))


def _regions(entry: Entry, access: Access) -> list[Invocation[Compilation]] | None:
    """Return how to compile each form that an edit's file now has for it, or None if in doubt."""
    assert entry.file is not None
    try:
        file = access.read(entry.file)
        labels = {one.label for one in readable_forms(entry.code, file.syntax, "") if one.defines}
        forms = readable_forms(file.text, file.syntax, "")
    except BridgeError:
        return None
    if not labels:
        return None
    return [
        operations.COMPILE_REGION(
            file=str(file.path),
            text=file.text[:end],
            start=start,
            rest=file.text[end:],
            before=file.text,
            project=str(access.project) if access.project else None,
        )
        for start, end in {(one.top.start, one.top.end) for one in forms if one.label in labels}
    ]
