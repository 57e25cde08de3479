import contextlib
from collections.abc import Callable
from itertools import groupby
from typing import Annotated, Any, Literal
from weakref import WeakSet

import trio

from swank_bridge.errors import BridgeError
from swank_bridge.images.image import Image
from swank_bridge.jobs.job import Request
from swank_bridge.protocol import operations
from swank_bridge.protocol.invocation import Invocation
from swank_bridge.protocol.person import Activity
from swank_bridge.protocol.records import Hit, Hits, Probe, Probes, Record, Repeated
from swank_bridge.toolkit.call import Call
from swank_bridge.toolkit.declaration import InPackage, about, needed, tool
from swank_bridge.toolkit.reply import Reply, plural, shorten
from swank_bridge.toolkit.results import code_fields, values_text

_ARGUMENTS = {
    "add": {"symbol", "when", "stop", "debug"},
    "list": set(),
    "show": {"symbol", "hit"},
    "call": {"symbol", "hit"},
    "remove": {"symbol"},
}
_PROBED = WeakSet[Image]()  # Those that have had a probe.
_NEWS_SECONDS = 1


class ProbeArguments(InPackage):
    action: Literal["add", "list", "show", "call", "remove"]
    symbol: str | None = None
    when: Annotated[str | None, about("A form over args and result")] = None
    stop: bool = False
    debug: bool = False
    hit: int | None = None


@tool()
async def lisp_probe(call: Call, arguments: ProbeArguments) -> Reply:
    """Record a function's calls in all threads, as live objects. call repeats call number hit;
    stop opens a debugger there; debug recompiles it for locals and stepping."""
    action = arguments.action
    for name in sorted(set().union(*_ARGUMENTS.values()) - _ARGUMENTS[action]):
        if getattr(arguments, name):
            fitting = " and ".join(one for one, names in _ARGUMENTS.items() if name in names)
            raise BridgeError("bad-argument", f"{name} goes with {fitting}, not with {action}.")
    image = call.workspace.image(arguments.image)
    if action == "add":
        _PROBED.add(image)
    invocation, render = _operation(image, arguments)
    request = Request[Any](
        _title(arguments),
        render,
        arguments.package,
        read_only=action in ("list", "show", "remove"),
        kind=Activity.PROBE,
    )
    return await call.run(image, invocation, request)


async def note_new_calls(image: Image) -> None:
    """After work outside the Lisp, tell what the probes have seen. A job of the Lisp's does so."""
    if image in _PROBED and image.connected:
        with trio.move_on_after(_NEWS_SECONDS), contextlib.suppress(BridgeError):
            if news := (await image.runner.ask(operations.PROBE_NEWS())).text:
                image.context.note(news)


def _title(arguments: ProbeArguments) -> str:
    words = (
        arguments.action,
        arguments.symbol,
        arguments.hit and f"hit {arguments.hit}",
        arguments.when and f"when {arguments.when}",
        arguments.stop and "stop",
        arguments.debug and "debug",
    )
    return " ".join(word for word in words if word)


def _operation(
    image: Image, arguments: ProbeArguments
) -> tuple[Invocation[Record], Callable[[Any], str]]:
    symbol = arguments.symbol
    match arguments.action:
        case "add":
            adding = operations.ADD_PROBE(
                symbol=needed(symbol, "symbol", "add"),
                stop=arguments.stop or None,
                debug=arguments.debug or None,
                **code_fields(image, arguments.when),
            )
            return adding, _added_text
        case "show":
            return operations.SHOW_PROBE(symbol=symbol, hit=arguments.hit), _hits_text
        case "call":
            return operations.CALL_PROBED(symbol=symbol, hit=arguments.hit), _repeated_text
        case "remove":
            return operations.REMOVE_PROBE(symbol=symbol), _removed_text
    return operations.LIST_PROBES(), _list_text


def _settings(probe: Probe) -> str:
    parts = (
        probe.filter and f" when {shorten(probe.filter, 80)}",
        probe.stop and ", stopping",
        probe.debuggable and ", recompiled for debugging",
    )
    return probe.name + "".join(part for part in parts if part)


def _cautions(probe: Probe) -> list[str]:
    lines = (
        probe.undefined and "It is not a function now. The probe waits for its definition.",
        probe.inlined and "Where the compiler has inlined a call, it is not seen.",
        probe.faults and f"when failed {plural(probe.faults, 'time')}: {probe.fault}",
        probe.debug_problem and f"Its new definition is not recompiled: {probe.debug_problem}",
    )
    return [line for line in lines if line]


def _summary(probe: Probe) -> str:
    matched = f", {probe.matched:,} matched" if probe.filter else ""
    line = f"{_settings(probe)}: {plural(probe.calls, 'call')}{matched}"
    return "\n  ".join([line, *_cautions(probe)])


def _added_text(found: Probes) -> str:
    (probe,) = found.probes
    return " ".join([f"Watching {_settings(probe)}.", *_cautions(probe)])


def _list_text(found: Probes) -> str:
    return "\n".join(map(_summary, found.probes)) or "; no probes"


def _removed_text(found: Probes) -> str:
    names = ", ".join(probe.name for probe in found.probes)
    return f"No longer watching {names}." if names else "; no probes"


def _outcome(hit: Hit) -> str:
    match hit.state:
        case "returned":
            return f"=> {', '.join(hit.values)}" if hit.values else "returned no values"
        case "unwound":
            return f"signalled {hit.condition}" if hit.condition else "was unwound"
        case "deep":
            return "is too deep in a recursion for its outcome to be kept"
    return "has not returned" + f", after {hit.condition}" * bool(hit.condition)


def _hits_text(found: Hits) -> str:
    lines = [_summary(found.probe)]
    if not found.probe.calls:
        lines.append("Code that took the function as an object before the probe is not seen.")
    for _, run in groupby(found.hits, lambda hit: (hit.call, _outcome(hit))):
        *earlier, hit = run
        facts = (
            earlier and f"and {len(earlier)} like it before",
            hit.thread and f"thread {shorten(hit.thread, 50)}",
            hit.age > 60 and f"{hit.age // 60:,} min ago",
            f"handle={hit.handle}",
        )
        said = ", ".join(fact for fact in facts if fact)
        lines.append(f"hit={hit.number} {hit.call} {_outcome(hit)} [{said}]")
    lines += [f"  {part.number}: {part.label} = {part.value}" for part in found.parts]
    return "\n".join(lines)


def _repeated_text(found: Repeated) -> str:
    before = found.before
    return f"{values_text(found)}\n; before: hit={before.number} {before.call} {_outcome(before)}"
