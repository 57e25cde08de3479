import json
import re
from collections.abc import Mapping
from functools import partial
from typing import Annotated, Any, Literal

from swank_bridge import limits
from swank_bridge.errors import BridgeError, suggest
from swank_bridge.images.image import Image
from swank_bridge.images.workspace import Workspace
from swank_bridge.jobs.job import Job, Request
from swank_bridge.protocol import operations
from swank_bridge.protocol.packing import pack
from swank_bridge.protocol.person import Activity
from swank_bridge.protocol.records import Text
from swank_bridge.store.tools import Registered
from swank_bridge.toolkit.call import Call
from swank_bridge.toolkit.declaration import OR_AS_JSON, InPackage, Tool, about, needed, tool
from swank_bridge.toolkit.reply import Reply, shorten
from swank_bridge.toolkit.results import code_fields, values_text
from swank_bridge.tools.lisp_tool.needs import names_in, needs_of
from swank_bridge.tools.lisp_tool.schemas import check_arguments, check_schema

_Object = Annotated[dict[str, Any] | None, OR_AS_JSON]


class ToolArguments(InPackage):
    action: Literal["register", "unregister", "list", "call"]
    name: str | None = None
    description: Annotated[str | None, about("", max_length=2_000)] = None
    input_schema: Annotated[_Object, about("JSON Schema of its arguments", alias="schema")] = None
    code: Annotated[str | None, about("Gives the function: (lambda (&key a b) ...) or #'name")] = (
        None
    )
    arguments: Annotated[_Object, about("For call")] = None


@tool()
async def lisp_tool(call: Call, arguments: ToolArguments) -> Reply:
    """Make a Lisp function a new MCP tool, kept for this project. Its arguments arrive by name,
    as lisp_data values. Use call if your client does not show it."""
    registry, action = call.workspace.registry, arguments.action
    tools = registry.tools()
    if action == "list":
        return Reply("\n".join(map(_line, tools.values())) or "; no tools are registered")
    name = needed(arguments.name, "name", action)
    if action == "register":
        return await _register(call, name, arguments)
    if name not in tools:
        raise BridgeError("bad-argument", f"No tool {name} is registered. {suggest(name, tools)}")
    if action == "unregister":
        await registry.put(name, None)
        return Reply(f"Unregistered {name}.")
    return await _call(tools[name], call, arguments.arguments or {}, arguments.image)


def _line(registered: Registered) -> str:
    names = ", ".join(registered.input_schema.get("properties", ()))
    return f"{registered.name}({names}): {shorten(registered.description, 200)}"


async def _register(call: Call, name: str, arguments: ToolArguments) -> Reply:
    if not re.fullmatch(r"[a-zA-Z0-9_-]{1,48}", name):
        raise BridgeError(
            "bad-argument", "A tool's name is up to 48 ASCII letters, digits, _ and -."
        )
    if name.lower() in call.built_in:
        raise BridgeError("bad-argument", f"{name} is a built-in tool. Choose another name.")
    registry = call.workspace.registry
    if name not in registry.tools() and len(registry.tools()) >= limits.REGISTERED_TOOLS:
        raise BridgeError("limit", f"{limits.REGISTERED_TOOLS} tools are registered. Remove one.")
    description = needed(arguments.description, "description", "register")
    code = needed(arguments.code, "code", "register")
    schema = check_schema(arguments.input_schema or {})
    image = call.workspace.image(arguments.image)
    registering = operations.REGISTER_TOOL(
        **code_fields(image, code), properties=list(schema["properties"])
    )

    async def work(job: Job) -> Text:
        result = await image.runner.ask(registering, arguments.package, job)
        registered = Registered(
            name=name,
            description=description,
            input_schema=schema,
            code=code,
            package=result.package,
            profile=image.profile.name,
            needs=needs_of(code, image.journal.entries),
        )
        await registry.put(name, registered)
        brief = "\nUnder --no-journal it lasts only as long as this server." * (
            not registry.on_disk
        )
        return Text(text=f"Registered {_line(registered)}{brief}")

    return await call.follow(image.runner.perform(Request(code, kind=Activity.TOOL), work))


class RegisteredTools:
    """The registered tools, as a source for the toolbox."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._reported = ""

    def tools(self) -> list[Tool]:
        try:
            found = self._workspace.registry.tools().values()
        except BridgeError as error:
            if error.message != self._reported:
                self._reported = error.message
                self._workspace.context.note(error.message)
            return []
        return [Tool(t.name, t.description, t.input_schema, run=partial(_call, t)) for t in found]

    async def settle(self) -> None:
        """They are on disk already."""


async def _call(
    registered: Registered, call: Call, given: Mapping[str, Any], image_name: str | None = None
) -> Reply:
    values = check_arguments(registered.name, registered.input_schema, given)
    image = call.workspace.image(image_name) if image_name else _image_for(call, registered)
    # The functions that it calls may have been redefined since it was stored.
    needs = needs_of(registered.code, image.journal.entries, registered.needs)
    if needs != registered.needs:
        await call.workspace.registry.put(
            registered.name, registered.model_copy(update={"needs": needs})
        )
    present = [entry for entry in image.journal.entries if entry.life == image.life]
    done = {entry.code for entry in present}
    wanted = [need for need in needs if need.code not in done]
    calling = operations.CALL_TOOL(
        code=registered.code,
        package=registered.package,
        needs=[(one.name, one.package, one.code, one.label, one.yields) for one in wanted],
        newer=names_in(present) if any(one.name is None for one in wanted) else [],
        properties=list(registered.input_schema.get("properties", ())),
        bulk=pack(values),
    )
    title = f"{registered.name} {json.dumps(values, ensure_ascii=False)[:500]}"
    return await call.run(image, calling, Request(title, values_text, kind=Activity.TOOL))


def _image_for(call: Call, registered: Registered) -> Image:
    """Return the current image, unless only another has the profile that the tool was made in."""
    current = call.workspace.image()
    images = (current, *call.workspace.images.values())
    return next((one for one in images if one.profile.name == registered.profile), current)
