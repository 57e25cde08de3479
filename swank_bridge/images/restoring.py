"""Choosing a checkpoint, and starting an image from it."""

import contextlib
import time
from dataclasses import replace

import trio

from swank_bridge.errors import BridgeError
from swank_bridge.images.image import Image
from swank_bridge.images.workspace import Workspace
from swank_bridge.launch.choice import can_resume, to_resume
from swank_bridge.launch.origin import Origin
from swank_bridge.profile import Capability
from swank_bridge.store import earlier
from swank_bridge.store.checkpoints import Checkpoint
from swank_bridge.store.journal import Entry

_LIVES = 20


def can_restore(workspace: Workspace, image: Image) -> bool:
    """Whether an image like this one may start from a core on this machine."""
    return (
        Capability.COPY in image.profile.capabilities
        and not (image.origin.confined or image.origin.contained)
        and can_resume(image.profile, workspace.settings)
    )


def for_replay(image: Image) -> list[Checkpoint]:
    """Return the checkpoints of the Lisp that the image's journal describes, best first.

    One of another session, or from before the agent chose to start afresh, holds another image.
    """
    journal = image.journal
    ids = {entry.id for entry in journal.entries} | set(journal.header.undone)
    lives = {entry.life for entry in journal.entries} | image.lives
    own = image.checkpoints()
    related = [one for one in own if ids & one.mark.entries.keys() or lives & set(one.lives)]
    if not related and not journal.entries and not image.began_afresh:
        related = own
    return sorted(related, key=lambda one: one.used, reverse=True)


async def start_from(workspace: Workspace, like: Image, checkpoint: Checkpoint) -> Origin:
    """Return the origin of a running Lisp that no image has yet."""
    why = await trio.to_thread.run_sync(checkpoint.fault, abandon_on_cancel=True)
    if why is None:
        options = replace(workspace.settings, project=like.root)
        origin = to_resume(checkpoint, like.profile, options)
        try:
            await origin.reach()
            return origin
        except BridgeError as error:
            why = f"it did not start. {error.message}"
        except OSError as error:
            why = str(error)
    raise BridgeError("start-failed", f"The {checkpoint.describe()} cannot be used: {why}")


async def move_into(image: Image, origin: Origin, checkpoint: Checkpoint) -> None:
    """End the image's Lisp, if it has one, and go on in the one that `start_from` gave."""
    image.restarting = True
    with trio.CancelScope(shield=True):
        if image.origin is not origin:
            await image.disconnect(stop=True)
            image.origin = origin
    await image.status()
    assert image.identity is not None
    image.runner.package = checkpoint.package
    first, *later = (*checkpoint.lives, image.identity.life)
    update = {"used": time.time(), "lives": (first, *later[-_LIVES:])}
    with contextlib.suppress(OSError):  # It only guides the choice after another crash.
        if checkpoint.file.exists():
            checkpoint.model_copy(update=update).save()


def _entries_held(workspace: Workspace, image: Image, checkpoint: Checkpoint) -> list[Entry]:
    """Find the journal entries that a checkpoint holds, in whichever journal has the most."""
    journals = [one.journal.entries for one in workspace.images.values()]
    journals += [one.entries for one in earlier.read_all(image.project)[0]]
    marked = checkpoint.mark.entries
    return max(([one for one in each if one.id in marked] for each in journals), key=len)


def rewind_journal(workspace: Workspace, image: Image, checkpoint: Checkpoint) -> int:
    """Make the journal say what the restored image has. Count the changes that it sets aside."""
    journal, marked = image.journal, checkpoint.mark.entries
    held = _entries_held(workspace, image, checkpoint)
    later = {entry.number for entry in journal.entries if entry.id not in marked}
    if [entry.id for entry in journal.entries] == [entry.id for entry in held]:
        journal.sign(undone=())
        journal.amend({one.id: {"life": image.life, "undo": marked[one.id]} for one in held})
        return 0
    journal.set_aside()
    for entry in held:
        journal.add(entry.model_copy(update={"life": image.life, "undo": marked[entry.id]}))
    image.note_saved(image.activity)
    return len(later)
