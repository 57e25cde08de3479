"""Listing the agent's changes."""

import trio

from swank_bridge.images.drift import standings
from swank_bridge.images.image import Image
from swank_bridge.store.journal import Entry, choices, latest
from swank_bridge.toolkit.call import Call
from swank_bridge.toolkit.reply import plural
from swank_bridge.toolkit.threads import in_thread


async def changes(call: Call, image: Image) -> str:
    journal = image.journal
    earlier = journal.earlier()
    if journal.entries:
        text = await _entries_text(call, image, "You have made", journal.entries)
    elif earlier:
        lead = "Before the restart you made" if journal.aside else "An earlier session left"
        listed = await _entries_text(call, image, lead, earlier[0].entries)
        text = f"You have defined nothing in {image.name}. {listed}"
    else:
        text = f"; you have defined nothing in {image.name}"
    more = choices(earlier) if journal.entries or len(earlier) > 1 else ""
    return "\n".join(filter(None, [text, more, *journal.unreadable]))


async def _entries_text(call: Call, image: Image, lead: str, entries: list[Entry]) -> str:
    life, newest, access = image.life, latest(entries), call.workspace.access(image)
    filed: dict[Entry, str] = {}
    with trio.move_on_at(call.deadline) as comparing:
        filed = await in_thread(lambda: standings(newest, access, image.profile.dialect))
    versions: dict[tuple[str, str], list[Entry]] = {}
    for entry in entries:
        versions.setdefault(entry.subject, []).append(entry)
    lines = [f"{lead} {plural(len(newest), 'definition')}:"]
    for entry in newest:
        absent = "  [not in the image]" * (entry.life != life and not entry.patch)
        standing = f"  [{filed[entry]}]" if entry in filed else ""
        if entry.yields_to_file:
            absent, standing = "", "  [a sync has put the file's version in its place]"
        where = f", in {entry.package}" * bool(image.profile.package and entry.package)
        history = _history(versions[entry.subject])
        lines.append(f"  {entry.number}: {entry.label}{where}{absent}{standing}{history}")
    if comparing.cancelled_caught:
        lines.append("There was no time to compare them with the project's files.")
    if any(entry.life != life for entry in newest):
        lines.append("lisp_image restart with replay=true evaluates them again.")
    return "\n".join(lines)


def _history(versions: list[Entry]) -> str:
    """Say what the last of a definition's versions replaced, and what the first did."""
    first, *_ = versions
    older = [str(entry.number) for entry in versions[:-1] if not entry.only_loads]
    said = [f"replaced your {', '.join(older[:-6:-1])}{', ...' * (len(older) > 5)}"] * bool(older)
    if first.replaced:
        said.append(f"{f'{first.number} ' * bool(older)}replaced {first.replaced}")
    return f"  {'; '.join(said)}" * bool(said)
