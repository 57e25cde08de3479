"""Starting, restarting and stopping an image."""

from collections.abc import Awaitable, Callable

import trio

from swank_bridge.errors import BridgeError
from swank_bridge.images import restoring
from swank_bridge.images.image import Image
from swank_bridge.images.replay import Killed, replay
from swank_bridge.images.workspace import Workspace
from swank_bridge.jobs.job import Job, Request
from swank_bridge.protocol.person import Activity
from swank_bridge.protocol.records import Text
from swank_bridge.store import checkpoints
from swank_bridge.store.checkpoints import Checkpoint
from swank_bridge.store.faults import require_room
from swank_bridge.store.journal import choices
from swank_bridge.toolkit.call import Call
from swank_bridge.toolkit.reply import Reply
from swank_bridge.tools.lisp_image import losses


def line(workspace: Workspace, image: Image) -> str:
    state = "not running" if image.origin.owned else "not reached"
    if image.link.starting:
        state = "starting"
    if image.connected and (identity := image.identity):
        state = identity.lisp + f", pid {identity.pid}" * bool(identity.pid)
        state += f", package {image.runner.package}" * bool(image.runner.package)
    if image.project != workspace.settings.project:
        state += f", for {image.project or 'no project'}"
    current = " (current)" if image is workspace.current else ""
    return (
        f"{image.name}{current}: {state}; profile {image.profile.name}, {image.origin.describe()}"
    )


async def as_job(
    call: Call, image: Image, title: str, work: Callable[[Job], Awaitable[Text]]
) -> Reply:
    return await call.follow(image.runner.perform(Request(title, kind=Activity.IMAGE), work))


async def bring_up(call: Call, image: Image) -> Reply:
    workspace = call.workspace

    async def work(_job: Job) -> Text:
        try:
            await image.status()
        except BaseException:
            await workspace.remove(image)
            raise
        workspace.current = image
        return Text(text=f"{line(workspace, image)}\n{image.profile.notes}")

    return await as_job(call, image, f"start {image.name}", work)


async def restart(call: Call, image: Image, replaying: bool, label: str | None = None) -> Reply:
    if image.origin.owned and await image.has_others():
        raise BridgeError(
            "busy",
            f"A person or another agent is in {image.name}, and would lose their work. "
            "Ask them to leave first, or start another image.",
        )
    if image.origin.owned and image.connected:
        try:
            require_room("images")
        except BridgeError as error:
            why = f"{image.name} is left running, since no other Lisp could start. {error.message}"
            raise BridgeError(error.code, why) from None
    workspace, journal = call.workspace, image.journal
    journal.sign(agent=image.context.agent_name)
    named = [one for one in _restorable(workspace, image) if one.label == (label or "").lower()]
    earlier = journal.to_replay(label) if replaying and not named else None

    async def work(job: Job) -> Text:
        taken = [f"Took in {earlier.describe()}."] if earlier and journal.take(earlier) else []
        saved = named or (restoring.for_replay(image) if _restorable(workspace, image) else [])
        checkpoint, lines = await _start_again(workspace, image, saved if replaying else [])
        lines = taken + lines
        if replaying and image.origin.confined and trio.current_time() >= call.deadline:
            # The call has returned, so nothing would hold the replay to a deadline.
            lines.append("Nothing was replayed: the start used up the timeout. Give a larger one.")
        elif replaying:
            lines += await _replay(workspace, image, job, checkpoint)
        elif all(entry.life != image.life for entry in journal.entries):
            journal.set_aside()
            image.began_afresh = True
            image.lives &= {image.life}
        done = (
            "Restarted" if image.origin.owned else "Reconnected, since it is not ours to restart:"
        )
        text = "\n".join([f"{done} {line(workspace, image)}", *lines])
        return Text(text=text + image.replay_hint() * (not replaying))

    return await as_job(call, image, f"restart {image.name}", work)


def _restorable(workspace: Workspace, image: Image) -> list[Checkpoint]:
    """Return the project's checkpoints, if a restart of this image could use one."""
    launched = image.origin.owned and not image.origin.disposable
    if launched and restoring.can_restore(workspace, image):
        return checkpoints.read_all(image.project)[0]
    return []


async def _start_again(
    workspace: Workspace, image: Image, saved: list[Checkpoint]
) -> tuple[Checkpoint | None, list[str]]:
    """Start from the first of `saved` that works, or else afresh. Say which, and tell of it."""
    lines = []
    for checkpoint in saved:
        try:
            origin = await restoring.start_from(workspace, image, checkpoint)
        except BridgeError as error:
            lines.append(error.message)
        else:
            await restoring.move_into(image, origin, checkpoint)
            return checkpoint, lines + losses.restored(checkpoint)
    image.restarting = True
    with trio.CancelScope(shield=True):
        await image.disconnect(stop=True)
    await image.status()
    return None, lines


async def _replay(
    workspace: Workspace, image: Image, job: Job, checkpoint: Checkpoint | None
) -> list[str]:
    journal, lines = image.journal, list[str]()
    while True:
        try:
            since = checkpoint.mark if checkpoint else None
            replayed = await replay(image, job, workspace.access(image), since)
            break
        except Killed:  # Each time, one more entry is passed over.
            if not image.origin.owned:
                raise
            again, told = await _start_again(workspace, image, [checkpoint] if checkpoint else [])
            lines += told * (again is None)
            checkpoint = again
    others = choices([one for one in journal.earlier() if one.defines][:2])
    return [*lines, *replayed.lines(), *filter(None, [others]), *journal.unreadable]


async def stop(workspace: Workspace, image: Image) -> str:
    if not image.origin.owned:
        done = f"Left {image.name}, and ended our jobs in it. It is not ours, so it keeps running."
    elif await image.has_others():
        done = f"Left {image.name}. It keeps running, because somebody else is in it."
    else:
        await image.disconnect(stop=True)
        done = f"Stopped {image.name}."
    await workspace.remove(image)
    if not workspace.images:
        return f"{done} The next call gets an image as at the start."
    return f"{done} The current image is {workspace.image().name}."
