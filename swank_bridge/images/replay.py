"""Bringing journalled definitions back into an image."""

from pathlib import Path

from swank_bridge.backends.events import Output, Unwound
from swank_bridge.backends.interface import Operation
from swank_bridge.errors import BridgeError
from swank_bridge.images.image import Image
from swank_bridge.images.job import Job, Request
from swank_bridge.images.journal import Entry, latest
from swank_bridge.source import files
from swank_bridge.source.edits import readable_forms


async def replay(image: Image, job: Job) -> tuple[int, list[tuple[Entry, str]]]:
    """Evaluate, in their first order, the definitions that the image lacks.

    Earlier versions of a definition are evaluated too, since what came between may have used
    them. Return how many succeeded, and those that failed with the reason. They stay journalled.
    """
    assert image.identity is not None
    life = image.identity.life
    image.journal.adopt()
    entries = list(image.journal.entries)
    # What was defined afresh since the crash is newer than its old versions, and must win.
    present = {(entry.package, entry.label) for entry in entries if entry.life == life}
    newest = {id(entry) for entry in latest(entries)}
    revived: list[Entry] = []
    failures: list[tuple[Entry, str]] = []
    try:
        for entry in entries:
            if (entry.package, entry.label) in present:
                continue
            # A confined Lisp names the file, so that file is not to be read for it.
            refresh = id(entry) in newest and not image.origin.confined
            code = _as_filed(entry) if refresh else entry.code
            operation = job.step = Operation("eval", {"code": code})
            step = Request(operation, code, package=entry.package, kind="replay")
            await image.await_consent(job, step)
            errand = await image.errand(operation, entry.package)
            match errand.outcome:
                case dict():
                    revived.append(entry)
                    image.apply(job, Output("stdout", errand.take_output().get("stdout", "")))
                case BridgeError(code="image-died" | "connection-lost") as error:
                    raise BridgeError(error.code, f"While replaying {entry.label}: {error.message}")
                case BridgeError(message=message):
                    failures.append((entry, message))
                case Unwound(stop):
                    failures.append((entry, f"{stop.type}: {stop.message}"))
                case _:
                    failures.append((entry, "it was aborted"))
    finally:
        if revived:
            image.journal.revive(revived, life)
    return len(revived), failures


def _as_filed(entry: Entry) -> str:
    """Return what an edit defined as its file has it now, if there is no doubt which form it is."""
    if entry.file is None:
        return entry.code
    try:
        file = files.read(Path(entry.file))
        labels = {one.label for one in readable_forms(entry.code, file.syntax, "") if one.defines}
        forms = readable_forms(file.text, file.syntax, "")
    except BridgeError:
        return entry.code
    texts = {form.top.text for form in forms if form.label in labels}
    return texts.pop() if len(texts) == 1 else entry.code
