"""Starting, restarting and stopping an image."""

from collections.abc import Awaitable, Callable

import trio

from swank_bridge.errors import BridgeError
from swank_bridge.images.image import Image
from swank_bridge.images.replay import Killed, replay
from swank_bridge.images.workspace import Workspace
from swank_bridge.jobs.job import Job, Request
from swank_bridge.protocol.person import Activity
from swank_bridge.protocol.records import Text
from swank_bridge.store.earlier import Earlier
from swank_bridge.store.files import require_room
from swank_bridge.store.journal import choices
from swank_bridge.toolkit.call import Call
from swank_bridge.toolkit.reply import Reply


def line(workspace: Workspace, image: Image) -> str:
    state = "not running" if image.origin.owned else "not reached"
    if image.link.starting:
        state = "starting"
    if image.connected and (identity := image.identity):
        state = identity.lisp + f", pid {identity.pid}" * bool(identity.pid)
        state += f", package {image.runner.package}" * bool(image.runner.package)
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
        require_room(f"{image.name} was left running")
    image.journal.sign(agent=image.context.agent_name)
    earlier = image.journal.to_replay(label) if replaying else None

    async def work(job: Job) -> Text:
        await _start_again(image)
        done = (
            "Restarted" if image.origin.owned else "Reconnected, since it is not ours to restart:"
        )
        lines = [f"{done} {line(call.workspace, image)}"]
        if replaying and image.origin.confined and trio.current_time() >= call.deadline:
            # The call has returned, so nothing would hold the replay to a deadline.
            lines.append("Nothing was replayed: the start used up the timeout. Give a larger one.")
        elif replaying:
            lines += await _replay(call, image, job, earlier)
        elif all(entry.life != image.life for entry in image.journal.entries):
            image.journal.set_aside()
        return Text(text="\n".join(lines) + image.replay_hint() * (not replaying))

    return await as_job(call, image, f"restart {image.name}", work)


async def _start_again(image: Image) -> None:
    image.restarting = True
    with trio.CancelScope(shield=True):
        await image.disconnect(stop=True)
    await image.status()


async def _replay(call: Call, image: Image, job: Job, earlier: Earlier | None) -> list[str]:
    journal = image.journal
    lines = [f"Took in {earlier.describe()}."] if earlier and journal.take(earlier) else []
    while True:
        try:
            replayed = await replay(image, job, call.workspace.access(image))
            break
        except Killed:  # Each time, one more entry is passed over.
            if not image.origin.owned:
                raise
            await _start_again(image)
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
