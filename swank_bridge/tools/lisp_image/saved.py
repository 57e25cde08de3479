"""Taking, listing, restoring and dropping checkpoints."""

import re

import trio

from swank_bridge.errors import BridgeError, suggest
from swank_bridge.images import restoring
from swank_bridge.images.checkpoints import take
from swank_bridge.images.copies import require_copying
from swank_bridge.images.image import Image
from swank_bridge.images.workspace import Workspace
from swank_bridge.jobs.job import Job
from swank_bridge.launch.windows import refuse_on_windows
from swank_bridge.protocol.records import Text
from swank_bridge.store import checkpoints
from swank_bridge.store.checkpoints import Checkpoint
from swank_bridge.toolkit.call import Call
from swank_bridge.toolkit.reply import Reply, plural
from swank_bridge.tools.lisp_image import losses
from swank_bridge.tools.lisp_image.lifecycle import as_job, line


def listing(workspace: Workspace) -> list[str]:
    found, unreadable = checkpoints.read_all(workspace.settings.project)
    return [*(one.describe() for one in found), *unreadable]


def _find(image: Image, label: str | None) -> Checkpoint:
    found, unreadable = checkpoints.read_all(image.project)
    fitting = [one for one in found if one.label == label.lower()] if label else image.checkpoints()
    if fitting:
        return fitting[0]
    lack = f"There is no checkpoint {label}." if label else f"{image.name} has no checkpoint."
    others = suggest(label or "", [one.label for one in found]) * bool(found)
    words = [lack, others, "lisp_image checkpoint takes one.", *unreadable]
    raise BridgeError("not-found", " ".join(filter(None, words)))


async def checkpoint(call: Call, image: Image, label: str | None) -> Reply:
    if label is not None and not re.fullmatch(r"[\w.+-]{1,40}", label := label.lower()):
        raise BridgeError("bad-argument", "A label is up to 40 letters, digits, dots and hyphens.")

    async def work(_job: Job) -> Text:
        await require_copying(image)
        saved, pause, dropped = await take(image, label)
        lines = [f"Saved {saved.describe()}. The image paused for {pause / 1000:.0f} ms."]
        lines += losses.freed_locks(saved.locks)
        lines += [f"Dropped the older {one.describe()}." for one in dropped]
        return Text(text="\n".join(lines))

    return await as_job(call, image, f"checkpoint {image.name}", work)


async def restore(call: Call, like: Image, name: str | None, label: str | None) -> Reply:
    """Restore in place of the image `like` or, with a `name`, as a new image beside it."""
    refuse_on_windows("A checkpoint", "Use lisp_image restart with replay=true")
    workspace = call.workspace
    if not restoring.can_restore(workspace, like):
        raise BridgeError(
            "unsupported",
            f"Image {like.name} cannot start from a checkpoint. That needs SBCL on this machine, "
            "and not in a container, in a sandbox or behind SSH. Nothing was done.",
        )
    saved = _find(like, label)

    async def work(_job: Job) -> Text:
        origin = await restoring.start_from(workspace, like, saved)
        try:
            image = like
            if name or not like.origin.owned or await like.has_others():
                image = workspace.add(name, like.profile, origin, like=like)
        except BaseException:
            with trio.CancelScope(shield=True):
                await origin.stop()
            raise
        await restoring.move_into(image, origin, saved)
        later = restoring.rewind_journal(workspace, image, saved)
        lines = []
        if image is not like:
            workspace.current = image
            lines.append(f"{like.name} is left as it is, and the checkpoint is beside it.")
        lines += [f"Restored {line(workspace, image)}", *losses.restored(saved)]
        if later and image.journal.aside:
            lines.append(
                f"Set aside: {plural(later, 'change')} that it lacks. lisp_image restart with "
                f"replay=true and label={image.journal.aside.name} adds them."
            )
        return Text(text="\n".join(lines))

    return await as_job(call, like, f"restore {saved.label}", work)


def forget_checkpoint(workspace: Workspace, image: Image, label: str) -> str:
    workspace.access().require_unconfined("drop a checkpoint")
    saved = _find(image, label)
    try:
        saved.remove()
    except OSError as error:
        raise BridgeError("storage", f"The checkpoint cannot be dropped: {error}") from error
    return f"Dropped {saved.describe()}."
