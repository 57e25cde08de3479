from collections.abc import Awaitable, Callable
from typing import Annotated, Literal

import trio

from swank_bridge.errors import BridgeError
from swank_bridge.images.drift import standings
from swank_bridge.images.image import Image
from swank_bridge.images.replay import replay
from swank_bridge.images.workspace import Workspace
from swank_bridge.jobs.job import Job, Request
from swank_bridge.protocol import operations
from swank_bridge.protocol.person import Activity
from swank_bridge.protocol.records import Text, Threads
from swank_bridge.store.journal import Entry, latest
from swank_bridge.toolkit.call import Call
from swank_bridge.toolkit.declaration import InImage, about, needed, tool
from swank_bridge.toolkit.reply import Reply, plural, shorten


class ImageArguments(InImage):
    action: Literal["list", "start", "attach", "use", "restart", "stop", "changes", "threads"]
    name: Annotated[str | None, about("The image; default: the current one")] = None
    profile: Annotated[str | None, about("For start and attach")] = None
    address: Annotated[str | None, about("HOST:PORT, for attach; default: the shared image")] = None
    sandbox: Annotated[bool, about("Start it confined")] = False
    replay: Annotated[bool, about("On restart, evaluate your definitions again")] = False


@tool()
async def lisp_image(call: Call, arguments: ImageArguments) -> Reply:
    """Manage Lisp images. start and attach add one and make it current; use switches. changes
    lists the definitions you have made; restart with replay brings them back after a crash.
    An attached image is only ever left, never stopped."""
    workspace, name = call.workspace, arguments.name or arguments.image
    if arguments.sandbox and (
        arguments.action == "attach"
        or (arguments.action == "restart" and not workspace.image(name).origin.confined)
    ):
        raise BridgeError("bad-argument", "Only start can confine an image. Nothing was done.")
    match arguments.action:
        case "list":
            lines = [_line(workspace, image) for image in workspace.images.values()]
            return Reply("\n".join(lines) or "; no image yet: the first call starts one")
        case "start":
            image = workspace.launch(name, arguments.profile, sandbox=arguments.sandbox)
            return await _bring_up(call, image)
        case "attach":
            return await _bring_up(
                call, workspace.attach(name, arguments.profile, arguments.address)
            )
        case "use":
            workspace.current = workspace.image(needed(name, "name", "use"))
            return Reply(_line(workspace, workspace.current))
        case "restart":
            return await _restart(call, workspace.image(name), arguments.replay)
        case "stop":
            return Reply(await _stop(workspace, workspace.image(name)))
        case "changes":
            return Reply(await _changes(call, workspace.image(name)))
        case "threads":
            return await _threads(call, workspace.image(name))


def _line(workspace: Workspace, image: Image) -> str:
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


async def _as_job(
    call: Call, image: Image, title: str, work: Callable[[Job], Awaitable[Text]]
) -> Reply:
    return await call.follow(image.runner.perform(Request(title, kind=Activity.IMAGE), work))


async def _bring_up(call: Call, image: Image) -> Reply:
    workspace = call.workspace

    async def work(_job: Job) -> Text:
        try:
            await image.status()
        except BaseException:
            await workspace.remove(image)
            raise
        workspace.current = image
        return Text(text=f"{_line(workspace, image)}\n{image.profile.notes}")

    return await _as_job(call, image, f"start {image.name}", work)


async def _restart(call: Call, image: Image, replaying: bool) -> Reply:
    if image.origin.owned and await image.has_others():
        raise BridgeError(
            "busy",
            f"A person or another agent is in {image.name}, and would lose their work. "
            "Ask them to leave first, or start another image.",
        )

    async def work(job: Job) -> Text:
        image.restarting = True
        with trio.CancelScope(shield=True):
            await image.disconnect(stop=True)
        await image.status()
        done = (
            "Restarted" if image.origin.owned else "Reconnected, since it is not ours to restart:"
        )
        lines = [f"{done} {_line(call.workspace, image)}"]
        if replaying and image.origin.confined and trio.current_time() >= call.deadline:
            # The call has returned, so nothing would hold the replay to a deadline.
            lines.append("Nothing was replayed: the start used up the timeout. Give a larger one.")
        elif replaying:
            count, failures = await replay(image, job, call.workspace.access(image))
            lines.append(f"Replayed {plural(count, 'definition')}; {len(failures)} failed.")
            lines += [f"  {entry.label}: {shorten(why, 300)}" for entry, why in failures]
            lines += image.journal.unreadable
        return Text(text="\n".join(lines) + image.replay_hint() * (not replaying))

    return await _as_job(call, image, f"restart {image.name}", work)


async def _stop(workspace: Workspace, image: Image) -> str:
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


async def _changes(call: Call, image: Image) -> str:
    journal = image.journal
    if journal.entries:
        return await _entries_text(call, image, "You have made", journal.entries)
    if earlier := journal.earlier():
        listed = await _entries_text(call, image, "An earlier session left", earlier[1])
        text = f"You have defined nothing in {image.name}. {listed}"
    else:
        text = f"; you have defined nothing in {image.name}"
    return "\n".join([text, *journal.unreadable])


async def _entries_text(call: Call, image: Image, lead: str, entries: list[Entry]) -> str:
    life, newest, access = image.life, latest(entries), call.workspace.access(image)
    filed: dict[Entry, str] = {}
    with trio.move_on_at(call.deadline) as comparing:
        filed = await trio.to_thread.run_sync(
            standings, newest, access, image.profile.dialect, abandon_on_cancel=True
        )
    lines = [f"{lead} {plural(len(newest), 'definition')}:"]
    for entry in newest:
        absent = "  [not in the image]" * (entry.life != life)
        standing = f"  [{filed[entry]}]" if entry in filed else ""
        where = f", in {entry.package}" * bool(image.profile.package)
        lines.append(f"  {entry.label}{where}{absent}{standing}")
    if comparing.cancelled_caught:
        lines.append("There was no time to compare them with the project's files.")
    if any(entry.life != life for entry in newest):
        lines.append("lisp_image restart with replay=true evaluates them again.")
    return "\n".join(lines)


async def _threads(call: Call, image: Image) -> Reply:
    def render(result: Threads) -> str:
        numbers = {job.key: job.id for job in call.workspace.jobs if job.image == image.name}
        return "\n".join(
            f"{one.id}: {one.name}" + (f" (job={numbers[one.job]})" if one.job in numbers else "")
            for one in result.threads
        )

    request = Request("list the threads", render, read_only=True, unseen=True)
    return await call.run(image, operations.THREADS(), request)
