"""Bringing journalled definitions back into an image."""

from swank_bridge.backends.events import Output
from swank_bridge.errors import BridgeError
from swank_bridge.images.access import Access
from swank_bridge.images.image import Image
from swank_bridge.jobs.job import Job, Request
from swank_bridge.jobs.runner import failure_of
from swank_bridge.protocol import operations
from swank_bridge.protocol.person import Activity
from swank_bridge.protocol.records import Record
from swank_bridge.source.edits import readable_forms
from swank_bridge.store.journal import Entry, latest


async def replay(image: Image, job: Job, access: Access) -> tuple[int, list[tuple[Entry, str]]]:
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
            code = _as_filed(entry, access) if id(entry) in newest else entry.code
            shown = Request[Record](code, package=entry.package, kind=Activity.REPLAY)
            await image.runner.await_consent(job, shown)
            step = await image.runner.run_internal(operations.EVAL(code=code), entry.package, job)
            if isinstance(step.outcome, Record):
                revived.append(entry)
                image.runner.apply(job, Output("stdout", step.take_output().get("stdout", "")))
            elif (error := failure_of(step.outcome)).code in ("image-died", "connection-lost"):
                raise BridgeError(error.code, f"While replaying {entry.label}: {error.message}")
            else:
                failures.append((entry, error.message))
    finally:
        if revived:
            image.journal.revive(revived, life)
    return len(revived), failures


def _as_filed(entry: Entry, access: Access) -> str:
    """Return what an edit defined as its file has it now, if there is no doubt which form it is."""
    if entry.file is None:
        return entry.code
    try:
        file = access.read(entry.file)
        labels = {one.label for one in readable_forms(entry.code, file.syntax, "") if one.defines}
        forms = readable_forms(file.text, file.syntax, "")
    except BridgeError:
        return entry.code
    texts = {form.top.text for form in forms if form.label in labels}
    return texts.pop() if len(texts) == 1 else entry.code
