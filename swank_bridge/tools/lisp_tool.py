import json
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from swank_bridge import limits
from swank_bridge.backends.events import Result
from swank_bridge.backends.interface import Operation
from swank_bridge.errors import BridgeError, suggest
from swank_bridge.images.image import Image
from swank_bridge.images.job import Job, Request
from swank_bridge.images.registry import Registered, names_in, needs_of
from swank_bridge.profile import Capability
from swank_bridge.tools.call import Call
from swank_bridge.tools.declaration import OR_AS_JSON, InPackage, about, needed, tool
from swank_bridge.tools.packing import pack
from swank_bridge.tools.reply import Reply, shorten
from swank_bridge.tools.results import code_fields, plain_text, values_text
from swank_bridge.tools.schemas import check_arguments, check_schema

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
    return await call_registered(call, tools[name], arguments.arguments or {}, arguments.image)


def _line(registered: Registered) -> str:
    names = ", ".join(registered.input_schema.get("properties", ()))
    return f"{registered.name}({names}): {shorten(registered.description, 200)}"


async def _register(call: Call, name: str, arguments: ToolArguments) -> Reply:
    from swank_bridge.tools.catalog import TOOLS  # It imports this module.

    if not re.fullmatch(r"[a-zA-Z0-9_-]{1,48}", name):
        raise BridgeError(
            "bad-argument", "A tool's name is up to 48 ASCII letters, digits, _ and -."
        )
    if name.lower() in {built_in.name for built_in in TOOLS}:
        raise BridgeError("bad-argument", f"{name} is a built-in tool. Choose another name.")
    registry = call.workspace.registry
    if name not in registry.tools() and len(registry.tools()) >= limits.REGISTERED_TOOLS:
        raise BridgeError("limit", f"{limits.REGISTERED_TOOLS} tools are registered. Remove one.")
    description = needed(arguments.description, "description", "register")
    code = needed(arguments.code, "code", "register")
    schema = check_schema(arguments.input_schema or {})
    image = call.workspace.image(arguments.image)
    image.require(Capability.DATA)
    fields = {**code_fields(image, code), "properties": list(schema["properties"])}

    async def work(job: Job) -> Result:
        job.step = Operation("tool/register", fields)
        result = await image.ask(job.step, arguments.package)
        registered = Registered(
            name=name,
            description=description,
            input_schema=schema,
            code=code,
            package=result["package"],
            profile=image.profile.name,
            needs=needs_of(code, image.journal.entries),
        )
        await registry.put(name, registered)
        return {"text": f"Registered {_line(registered)}"}

    return await call.follow(
        image.perform(Request(Operation(""), code, plain_text, kind="tool"), work)
    )


async def call_registered(
    call: Call, registered: Registered, given: Mapping[str, Any], image_name: str | None = None
) -> Reply:
    values = check_arguments(registered.name, registered.input_schema, given)
    image = call.workspace.image(image_name) if image_name else _image_for(call, registered)
    image.require(Capability.DATA)
    # The functions that it calls may have been redefined since it was stored.
    needs = needs_of(registered.code, image.journal.entries, registered.needs)
    if needs != registered.needs:
        await call.workspace.registry.put(
            registered.name, registered.model_copy(update={"needs": needs})
        )
    life = image.identity.life if image.identity and image.connected else None
    present = [entry for entry in image.journal.entries if entry.life == life]
    done = {entry.code for entry in present}
    wanted = [need for need in needs if need.code not in done]
    operation = Operation(
        "tool/call",
        {
            "code": registered.code,
            "package": registered.package,
            "needs": [(one.name, one.package, one.code, one.label, one.yields) for one in wanted],
            "newer": names_in(present) if any(one.name is None for one in wanted) else [],
            "properties": list(registered.input_schema.get("properties", ())),
            "bulk": pack(values),
        },
    )
    title = f"{registered.name} {json.dumps(values, ensure_ascii=False)[:500]}"
    return await call.run(image, Request(operation, title, values_text, kind="tool"))


def _image_for(call: Call, registered: Registered) -> Image:
    """Return the current image, unless only another has the profile that the tool was made in."""
    current = call.workspace.image()
    images = (current, *call.workspace.images.values())
    return next((one for one in images if one.profile.name == registered.profile), current)
