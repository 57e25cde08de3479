"""Taking the agent's changes back, or only dropping them from the journal."""

import itertools
import re
from pathlib import Path

from swank_bridge.errors import BridgeError
from swank_bridge.images.image import Image
from swank_bridge.jobs.job import Job, Request
from swank_bridge.profile import Capability
from swank_bridge.protocol import operations
from swank_bridge.protocol.person import Activity
from swank_bridge.protocol.records import Text
from swank_bridge.source.edits import Edit
from swank_bridge.source.files import SourceFile
from swank_bridge.store.entries import Entry, Patch
from swank_bridge.toolkit import patches
from swank_bridge.toolkit.call import Call
from swank_bridge.toolkit.editing import Change
from swank_bridge.toolkit.reply import Reply, plural, shorten

_NEVER = "Changes inside objects, what called functions assigned, and I/O are never taken back."


def _chosen(image: Image, which: str | None) -> list[list[Entry]]:
    """Return the entries of each change that `which` names, newest first."""
    runs = itertools.groupby(image.journal.entries, lambda entry: entry.number)
    made = [list(run) for _, run in runs][::-1]
    which = (which or "").strip().lstrip("#").lower()
    if not made:
        raise BridgeError("not-found", f"You have made no change in {image.name}.")
    if which == "all":
        return made
    if not which:  # A test run loads its system, and that is not what the agent means.
        return [one for one in made if not (_is_plain_load(one) or one[0].yields_to_file)][
            :1
        ] or made[:1]
    if numbered := [one for one in made if str(one[0].number) == which]:
        return numbered
    raise BridgeError(
        "not-found" if which.isdigit() else "bad-argument",
        f"There is no change {which}. Give a number that lisp_image changes lists, or all.",
    )


def _is_plain_load(change: list[Entry]) -> bool:
    return all(entry.only_loads and not entry.undo for entry in change)


def _title(change: list[Entry]) -> str:
    return f"{change[0].number}, {shorten(', '.join(entry.label for entry in change), 100)}"


def forget(image: Image, which: str | None) -> str:
    journal = image.journal
    if not journal.entries and (earlier := journal.to_replay()):
        journal.take(earlier)
    chosen = _chosen(image, which)
    journal.drop(itertools.chain(*chosen))
    what = f"change {_title(chosen[0])}" if len(chosen) == 1 else plural(len(chosen), "change")
    return f"Dropped {what} from the journal. The image and the files are as they were."


async def undo(call: Call, image: Image, which: str | None) -> Reply:
    chosen = _chosen(image, which)

    async def work(job: Job) -> Text:
        lines, undone = [], 0
        for change in chosen:
            try:
                done = await _undo(call, image, job, change)
                gap = "\n" if "\n" in done else " "
                lines.append(f"Undid {_title(change)}.{gap}{done}")
                undone += 1
            except BridgeError as error:
                lines.append(f"Not undone: {_title(change)}. {error.message}")
                if len(chosen) == 1 or error.code in ("declined", "image-died", "connection-lost"):
                    raise BridgeError(error.code, "\n".join(lines)) from None
        return Text(text="\n".join(lines + [_NEVER] * bool(undone)))

    title = "undo " + "; ".join(map(_title, chosen[:20]))
    return await call.follow(image.runner.perform(Request(title, kind=Activity.IMAGE), work))


async def _undo(call: Call, image: Image, job: Job, change: list[Entry]) -> str:
    if not any(entry.id == change[0].id for entry in image.journal.entries):
        raise BridgeError("not-found", "Another call has undone or forgotten it.")
    await image.status()
    ids = [one.undo for one in reversed(change) if one.undo and one.life == image.life]
    said, reversal = [], None
    if edited := next((entry for entry in change if entry.patch), None):
        assert edited.file and edited.patch
        text, reversal = await _edit_back(call, image, job, edited.file, edited.patch)
        said.append(text)
    elif change[0].life != image.life:
        said.append("It was not in the image, and will not be replayed.")
    elif _is_plain_load(change):
        raise BridgeError("unsupported", "What it loaded stays until the image is restarted.")
    else:
        image.require(Capability.UNDO)
    for one in dict.fromkeys(ids) if Capability.UNDO in image.capabilities else ():
        job.retract_drift()
        taking_back = operations.UNDO(id=one, edited=bool(edited), reversal=reversal)
        result = await image.runner.ask(taking_back, within=job)
        if not (result.kept or edited):
            raise BridgeError(
                "limit", "The image no longer keeps what it replaced. lisp_image forget drops it."
            )
        said = [*(_less_resets(text, result.text) for text in said), result.text]
    image.journal.drop(change, undone=not edited)
    return "\n".join(filter(None, said)) or "It had changed nothing that can be put back."


def _less_resets(text: str, undone: str) -> str:
    """Compiling an edit's old text resets its variables. Leave out those that were put back."""
    listed = re.match(r"Put back (.+?)\.(?: |$)", undone)
    back = {name.rpartition(":")[2] for name in listed[1].split(", ")} if listed else set()

    def rest(found: re.Match[str]) -> str:
        names = [name for name in found[2].split(", ") if name not in back]
        return f"{found[1]}Reset {', '.join(names)}." if names else ""

    compiled = text.rfind("\nCompiled and loaded")  # What comes before is the file's own text.
    return text[:compiled] + re.sub(r"(\s)Reset (.+?)\.(?=\s|$)", rest, text[compiled:])


async def _edit_back(
    call: Call, image: Image, job: Job, file: str, patch: Patch
) -> tuple[str, str | None]:
    """Return what was done, and the id of the change that compiling the old text made."""
    project = call.workspace.access(image).project
    name = (
        str(Path(file).relative_to(project))
        if project and Path(file).is_relative_to(project)
        else file
    )

    def make(now: SourceFile) -> Edit:
        if edit := patches.reversal(patch, now.text):
            return edit
        raise BridgeError(
            "not-found",
            f"That form has changed in {name} since, so the file and the image are left alone.",
        )

    return await Change(call, image, name, make).take_back(job)
