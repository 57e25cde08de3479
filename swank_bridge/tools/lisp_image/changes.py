"""What the agent has changed in an image."""

import trio

from swank_bridge.images.drift import standings
from swank_bridge.images.image import Image
from swank_bridge.store.journal import Entry, latest
from swank_bridge.toolkit.call import Call
from swank_bridge.toolkit.reply import plural


async def changes(call: Call, image: Image) -> str:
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
