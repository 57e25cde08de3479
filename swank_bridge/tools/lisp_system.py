from functools import partial
from typing import Annotated, Literal

from swank_bridge.backends.events import Record, Result
from swank_bridge.backends.interface import Operation
from swank_bridge.images.job import Renderer, Request
from swank_bridge.images.workspace import project_of
from swank_bridge.profile import Capability
from swank_bridge.tools.add_dependency import add_dependency
from swank_bridge.tools.call import Call
from swank_bridge.tools.declaration import InImage, about, needed, tool
from swank_bridge.tools.dependencies import graph_text, why_text
from swank_bridge.tools.lisp_compile import Compilation
from swank_bridge.tools.reply import Reply, plural, shorten
from swank_bridge.tools.results import plain_text


class SystemArguments(InImage):
    action: Literal[
        "load", "list", "describe", "graph", "why", "search", "quickload", "add_dependency"
    ]
    system: Annotated[str | None, about("Default: the project's")] = None
    dependency: Annotated[str | None, about("For why and add_dependency")] = None


class System(Record):
    name: str
    version: str = ""
    description: str = ""
    license: str = ""
    file: str = ""
    loaded: bool = False
    needs: tuple[str, ...] = ()
    files: tuple[str, ...] = ()

    def headline(self) -> str:
        words = (self.name, self.version, "(loaded)" if self.loaded else "", self.file)
        return " ".join(filter(None, words))


class Systems(Record):
    systems: tuple[System, ...] = ()
    broken: tuple[str, ...] = ()
    loaded: tuple[str, ...] = ()
    findable: tuple[str, ...] = ()


@tool()
async def lisp_system(call: Call, arguments: SystemArguments) -> Reply:
    """Work with ASDF systems; the project's are found by themselves. graph names cycles; why
    tells how system needs dependency; search and quickload use Quicklisp."""
    image, action = call.workspace.image(arguments.image), arguments.action
    image.require(Capability.SYSTEMS)
    system = None if action == "list" else arguments.system
    if action in ("search", "quickload", "add_dependency"):
        needed(system, "system", action)
    project = project_of(call.workspace, image)
    if action == "add_dependency":
        dependency = needed(arguments.dependency, "dependency", action)
        return await add_dependency(call, image, system or "", dependency)
    render: Renderer = _RENDERERS.get(action, plain_text)
    if action == "why":
        render = partial(why_text, needed(arguments.dependency, "dependency", action))
    fields = {"system": system, "project": str(project) if project and action != "search" else None}
    request = Request(
        Operation(f"system/{'graph' if action == 'why' else action}", fields),
        f"{action} {system or ''}".strip(),
        render,
        kind="system",
    )
    return await call.run(image, request)


def _load_text(result: Result) -> str:
    done = Compilation.model_validate(result)
    return f"Loaded {result['name']}: {plural(done.files, 'file')} compiled, {done.tally()}."


def _list_text(result: Result) -> str:
    found = Systems.model_validate(result)
    lines = [f"The project has {plural(len(found.systems), 'system')}."]
    lines += [f"  {one.headline()}" for one in found.systems]
    lines += [f"Cannot be read: {problem}" for problem in found.broken]
    own = {one.name for one in found.systems}
    for lead, names in (("Also loaded", found.loaded), ("Also installed", found.findable)):
        if others := [name for name in names if name not in own]:
            lines.append(f"{lead} ({len(others)}): {shorten(', '.join(others), 1_500)}")
    return "\n".join(lines)


def _describe_text(result: Result) -> str:
    system = System.model_validate(result)
    lines = [system.headline(), system.description]
    lines.append(system.license and f"License: {system.license}")
    lines.append(f"Depends on: {', '.join(system.needs) or 'nothing'}")
    lines.append(f"Files, as listed: {', '.join(system.files) or 'none'}")
    return "\n".join(filter(None, lines))


_RENDERERS: dict[str, Renderer] = {
    "load": _load_text,
    "quickload": _load_text,
    "list": _list_text,
    "describe": _describe_text,
    "graph": graph_text,
}
