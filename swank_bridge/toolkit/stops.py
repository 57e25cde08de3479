"""The debugger, in words."""

from swank_bridge import limits
from swank_bridge.protocol.records import Backtrace, Frame, Locals, Stop
from swank_bridge.toolkit.reply import plural, shorten

# Ever shorter ways to show a stop: message characters, restarts, frames, locals, line width.
_WHOLE = (4_100, 100, 5, 8, 400)
_FIRST_REPLY = ((700, 10, 5, 8, 160), (500, 8, 4, 6, 110), (400, 6, 3, 4, 80), (300, 4, 1, 3, 60))


def frame_text(frame: Frame, width: int = 400) -> str:
    lines = [f"  {frame.number}: {shorten(frame.call, width)}"]
    place = frame.place
    if place.file or place.source:
        where = f"at {place}" if place.file else "at"
        lines.append(f"     {where} {shorten(place.source, width)}".rstrip())
    if frame.folded:
        lines.append(f"     ... and {plural(frame.folded, 'more frame')} of the same function")
    return "\n".join(lines)


def locals_text(found: Locals, count: int = 1_000, width: int = 1_000) -> list[str]:
    lines = [f"       {one.name} = {shorten(one.value, width)}" for one in found.locals[:count]]
    if more := found.more_locals + len(found.locals[count:]):
        lines.append(f"       ... {more} more: lisp_debug frame")
    return lines


def _further_frames(shown: tuple[Frame, ...], depth: int) -> list[str]:
    following = shown[-1].number + shown[-1].folded + 1 if shown else 0
    if following >= depth:
        return []
    return [f"  ... {depth - following:,} more: lisp_debug backtrace frame={following}"]


def backtrace_text(backtrace: Backtrace) -> str:
    lines = [
        *map(frame_text, backtrace.frames),
        *_further_frames(backtrace.frames, backtrace.depth),
    ]
    return "\n".join(lines) or "; the stack holds no frames of yours"


def stop_text(stop: Stop, *, live: bool, whole: bool = False) -> str:
    """Describe a stop, from its type on. Unless `whole`, keep it short enough for a first reply."""
    text = ""
    for sizes in (_WHOLE,) if whole else _FIRST_REPLY:
        text = _stop_text(stop, live, *sizes)
        if len(text) <= limits.FIRST_ERROR_CHARACTERS:
            break
    return text


def _stop_text(
    stop: Stop, live: bool, characters: int, restarts: int, frames: int, variables: int, width: int
) -> str:
    message = stop.message
    if len(message) > characters:
        message = f"{message[:characters]}... (lisp_debug show has more)"
    lines = [f"{stop.type}, in {stop.progress}" if stop.progress else stop.type, message]
    if stop.near:
        lines.append(f"Did you mean {', '.join(stop.near)}?")
    if live:
        lines.append("Restarts:")
        for number, restart in enumerate(stop.restarts[:restarts]):
            lines.append(f"  {number}: [{restart.name}] {shorten(restart.description, width)}")
        if more := len(stop.restarts[restarts:]):
            lines.append(f"  ... {more} more: lisp_debug show")
    if shown := stop.frames[:frames]:
        lines.append(f"Frames, below {shorten(stop.callee, width)}:" if stop.callee else "Frames:")
        lines.append(frame_text(shown[0], width))
        lines += locals_text(stop, variables, width)
        lines += [frame_text(frame, width) for frame in shown[1:]]
        lines += _further_frames(shown, stop.depth) if live else []
    return "\n".join(line for line in lines if line)
