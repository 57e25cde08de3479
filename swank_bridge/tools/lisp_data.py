import json
from typing import Annotated, Literal

from pydantic import BeforeValidator

from swank_bridge import limits
from swank_bridge.backends.events import Result
from swank_bridge.backends.interface import Operation
from swank_bridge.errors import BridgeError
from swank_bridge.images.job import Request
from swank_bridge.profile import Capability
from swank_bridge.surrogates import scrub
from swank_bridge.tools.call import Call
from swank_bridge.tools.declaration import InPackage, about, needed, tool
from swank_bridge.tools.packing import pack, parse_json, unpack, write_json
from swank_bridge.tools.reply import Reply
from swank_bridge.tools.results import code_fields, plain_text


def _as_text(given: object) -> object:
    return given if isinstance(given, str) else json.dumps(given)


class DataArguments(InPackage):
    action: Literal["get", "set"]
    code: Annotated[str | None, about("For get")] = None
    name: Annotated[str | None, about("For set: the variable", max_length=1_000)] = None
    text: Annotated[str | None, BeforeValidator(_as_text), about("For set", alias="json")] = None


@tool()
async def lisp_data(call: Call, arguments: DataArguments) -> Reply:
    """Move JSON out of (get) or into (set) the image, exactly. Objects are hash tables, arrays
    vectors; true, false, null are T, NIL, :NULL. A dense array is {shape, element_type, data}."""
    image = call.workspace.image(arguments.image)
    image.require(Capability.DATA)
    if arguments.action == "get":
        code = needed(arguments.code, "code", "get")
        operation = Operation("data/get", code_fields(image, code))
        return await call.run(image, Request(operation, code, _json_text, arguments.package))
    name, text = needed(arguments.name, "name", "set"), needed(arguments.text, "json", "set")
    if len(text) > limits.DATA_CHARACTERS:
        raise BridgeError(
            "limit", f"json is limited to {limits.DATA_CHARACTERS:,} characters. Use a file."
        )
    operation = Operation("data/set", {"name": name, "bulk": pack(parse_json(text, "json"))})
    title = f"set {name} to {text[:200]}"
    return await call.run(
        image, Request(operation, title, plain_text, arguments.package, kind="data")
    )


def _json_text(result: Result) -> str:
    return scrub(write_json(unpack(result["bulk"])))
