import sys
from typing import Annotated

import trio

from swank_bridge import limits
from swank_bridge.errors import BridgeError
from swank_bridge.surrogates import scrub
from swank_bridge.toolkit.call import Call
from swank_bridge.toolkit.declaration import InImage, about, tool
from swank_bridge.toolkit.reply import Reply
from swank_bridge.tools.lisp_output import search

_PAGE = limits.REPLY_CHARACTERS - 2_000  # The rest is for notes, so that a page is never cut.
_MOST_MATCHES = 200


class OutputArguments(InImage):
    handle: Annotated[str, about('From a [cut] line, or "background"')]
    offset: Annotated[int, about("In characters; negative counts from the end")] = 0
    pattern: Annotated[str | None, about("Regex: only the matching lines")] = None


@tool(read_only=True)
async def lisp_output(call: Call, arguments: OutputArguments) -> Reply:
    """Read or search text that was cut from a reply, or what the image printed outside any
    evaluation (other threads, child processes)."""
    if arguments.handle.lower() == "background":
        image = call.workspace.image(arguments.image)
        image.link.take_background()
        text = image.link.background.text()
        if not text:
            unseen = " Its process's own output is not ours to see." * (not image.origin.owned)
            return Reply(f"; {image.name} has printed nothing outside a job.{unseen}")
    else:
        text = call.workspace.texts.get(arguments.handle)
    start = arguments.offset if arguments.offset >= 0 else max(len(text) + arguments.offset, 0)
    if start > len(text):
        raise BridgeError(
            "bad-argument", f"The offset is past the end: the text has {len(text):,} characters."
        )
    if arguments.pattern:
        return Reply(await _search(call, text, start, arguments.pattern))
    end = min(start + _PAGE, len(text))
    further = f"go on with offset={end}" if end < len(text) else "the end"
    return Reply(
        f"{text[start:end]}\n[characters {start:,} to {end:,} of {len(text):,}; {further}]"
    )


async def _search(call: Call, text: str, start: int, pattern: str) -> str:
    numbers = map(str, (start, _MOST_MATCHES + 1, len(pattern)))
    with trio.move_on_at(call.deadline):
        found = await trio.run_process(
            [sys.executable, "-I", "-S", search.__file__, *numbers],
            stdin=scrub(pattern + text).encode(),
            capture_stdout=True,
        )
        lines = found.stdout.decode().split("\n")[:-1]
        size = 0
        for count, line in enumerate(lines):
            size += len(line) + 1
            if size > _PAGE or count == _MOST_MATCHES:
                lines[count:] = [f"[more matches: go on with offset={line.partition(':')[0]}]"]
                break
        return "\n".join(lines) or "; no line matches"
    raise BridgeError("timeout", f"The search took over {call.timeout:g} s. Simplify the pattern.")
