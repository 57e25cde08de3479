from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, Literal

from swank_bridge.images.access import NO_PROJECT_NOTE
from swank_bridge.jobs.job import Request, plain_text
from swank_bridge.profile import Capability
from swank_bridge.protocol import operations
from swank_bridge.protocol.invocation import Operation
from swank_bridge.protocol.person import Activity
from swank_bridge.protocol.records import Compilation, Record, System, Systems
from swank_bridge.toolkit.call import Call
from swank_bridge.toolkit.clean import Clean, refuse_clean_unless, run_clean
from swank_bridge.toolkit.declaration import InImage, about, needed, tool
from swank_bridge.toolkit.reply import Reply, plural, shorten
from swank_bridge.toolkit.results import tally_text
from swank_bridge.tools.lisp_system.dependencies import graph_text, unused_text, why_text
from swank_bridge.tools.lisp_system.editing import add_dependency, add_file


class SystemArguments(InImage):
    action: Literal[
        "load",
        "sync",
        "list",
        "describe",
        "graph",
        "why",
        "search",
        "quickload",
        "add_dependency",
        "add_file",
        "unused",
    ]
    system: Annotated[str | None, about("Default: the project's")] = None
    dependency: Annotated[str | None, about("For add_file, a file to follow")] = None
    file: str | None = None
    clean: Clean = False


@tool()
async def lisp_system(call: Call, arguments: SystemArguments) -> Reply:
    """Work with ASDF systems. sync applies changed files to the image; why tells how system needs
    dependency; unused names needless ones; search and quickload use Quicklisp."""
    refuse_clean_unless("load", arguments.action, arguments.clean)
    image, action = call.workspace.image(arguments.image), arguments.action
    system = None if action == "list" else arguments.system
    if action in ("search", "quickload", "add_dependency"):
        needed(system, "system", action)
    if action == "add_dependency":
        image.require(Capability.SYSTEMS)
        dependency = needed(arguments.dependency, "dependency", action)
        return await add_dependency(call, image, system or "", dependency)
    if action == "add_file":
        image.require(Capability.SYSTEMS)
        file = needed(arguments.file, "file", action)
        return await add_file(call, image, system, file, arguments.dependency)
    operation, render = _OPERATIONS[action]
    if action == "why":
        render = partial(why_text, needed(arguments.dependency, "dependency", action))
    project = call.workspace.access(image).project
    if action == "list" and project is None:
        call.workspace.context.note(NO_PROJECT_NOTE)
    known = {"system": system, "project": str(project) if project else None}
    invocation = operation(**{name: known[name] for name in operation.arguments.split()})
    request = Request(f"{action} {system or ''}".strip(), render, kind=Activity.SYSTEM)
    if arguments.clean:
        return await run_clean(call, image, invocation, replace(request, render=_built_text))
    return await call.run(image, invocation, request)


def _headline(system: System) -> str:
    words = (system.name, system.version, "(loaded)" if system.loaded else "", system.file)
    return " ".join(filter(None, words))


def _load_text(done: Compilation) -> str:
    """Only the compiler sees most warnings, so nothing is claimed for files that it did not see."""
    if done.files:
        those = "it" if done.files == 1 else "them"
        tally = tally_text(done).replace("no warnings", f"no warnings in {those}")
        text = f"Loaded {done.name}: {plural(done.files, 'file')} compiled, {tally}."
    elif done.synced:
        text = f"{done.name} was loaded already. Its changed forms gave {tally_text(done)}."
    else:
        seen = f" Loading gave {tally_text(done)}." * bool(done.notes)
        text = (
            f"Loaded {done.name} from compiled files, or it was loaded already.{seen} No file was "
            "compiled, so the compiler's warnings were not seen: load with clean=true shows them."
        )
    return "\n".join(filter(None, (text, done.synced)))


def _built_text(done: Compilation) -> str:
    return f"Built {done.name}: {plural(done.files, 'file')} compiled, {tally_text(done)}."


def _list_text(found: Systems) -> str:
    lines = [f"The project has {plural(len(found.systems), 'system')}."]
    lines += [f"  {_headline(one)}" for one in found.systems]
    lines += [f"Cannot be read: {problem}" for problem in found.broken]
    own = {one.name for one in found.systems}
    for lead, names in (("Also loaded", found.loaded), ("Also installed", found.findable)):
        if others := [name for name in names if name not in own]:
            lines.append(f"{lead} ({len(others)}): {shorten(', '.join(others), 1_500)}")
    return "\n".join(lines)


def _describe_text(system: System) -> str:
    lines = [_headline(system), system.description]
    lines.append(system.license and f"License: {system.license}")
    lines.append(f"Depends on: {', '.join(system.needs) or 'nothing'}")
    lines.append(f"Files, as listed: {', '.join(system.files) or 'none'}")
    return "\n".join(filter(None, lines))


_OPERATIONS: dict[str, tuple[Operation[Record], Callable[[Any], str]]] = {
    "load": (operations.LOAD_SYSTEM, _load_text),
    "sync": (operations.SYNC, plain_text),
    "quickload": (operations.QUICKLOAD, _load_text),
    "list": (operations.LIST_SYSTEMS, _list_text),
    "describe": (operations.DESCRIBE_SYSTEM, _describe_text),
    "graph": (operations.GRAPH_SYSTEM, graph_text),
    "why": (operations.GRAPH_SYSTEM, graph_text),
    "unused": (operations.UNUSED, unused_text),
    "search": (operations.SEARCH_SYSTEMS, plain_text),
}
