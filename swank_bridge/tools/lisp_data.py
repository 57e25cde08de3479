import json
from typing import Annotated, Literal

import trio
from pydantic import BeforeValidator

from swank_bridge import limits
from swank_bridge.errors import BridgeError
from swank_bridge.jobs.job import Job, Request
from swank_bridge.profile import Capability
from swank_bridge.protocol import operations
from swank_bridge.protocol.packing import pack, parse_json, unpack, write_json
from swank_bridge.protocol.person import Activity
from swank_bridge.protocol.records import Bulk, Text
from swank_bridge.surrogates import scrub
from swank_bridge.toolkit.call import Call
from swank_bridge.toolkit.declaration import InPackage, about, needed, tool
from swank_bridge.toolkit.reply import Reply
from swank_bridge.toolkit.results import code_fields

_SURELY_FITS = 20_000  # Characters of JSON.
_SLICE = 200_000  # No one step may be long, or it would hold up the event loop from its thread.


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
    if arguments.action == "get":
        code = needed(arguments.code, "code", "get")
        getting = operations.GET_DATA(**code_fields(image, code))
        request = Request[Bulk](code, package=arguments.package, digest=_json_text)
        return await call.run(image, getting, request)
    name, text = needed(arguments.name, "name", "set"), needed(arguments.text, "json", "set")
    if len(text) > limits.DATA_CHARACTERS:
        raise BridgeError(
            "limit", f"json is limited to {limits.DATA_CHARACTERS:,} characters. Use a file."
        )
    image.require(Capability.DATA)

    async def work(job: Job) -> Text:
        if len(text) > _SURELY_FITS:  # Ask first: the packed text alone could fill the heap.
            counts = await trio.to_thread.run_sync(_census, text, abandon_on_cancel=True)
            await image.runner.ask(operations.SET_DATA(bulk=pack(counts)), within=job)
        bulk = await trio.to_thread.run_sync(_packed, text, abandon_on_cancel=True)
        setting = operations.SET_DATA(name=name, bulk=bulk)
        image.unjournalled.clear()
        done = await image.runner.ask(setting, arguments.package, job)
        if image.unjournalled:
            image.record_definition(image.unjournalled.pop())
        return done

    title = f"set {name} to {text[:200]}"
    shown = Request[Text](title, package=arguments.package, kind=Activity.DATA)
    return await call.follow(image.runner.perform(shown, work))


def _census(text: str) -> list[int]:
    """Count the objects, the items and the characters in strings, without building the data."""
    plain = text.replace("\\\\", "__").replace('\\"', "__")  # Every quote left is a delimiter.
    objects = items = characters = quotes = 0
    for start in range(0, len(plain), _SLICE):
        piece = plain[start : start + _SLICE]
        bare = "".join(piece.split('"')[quotes % 2 :: 2])
        quotes += piece.count('"')
        objects += bare.count("{")
        items += sum(map(bare.count, ",:[{"))
        characters += len(piece) - len(bare)
    return [objects, items, characters]


def _packed(text: str) -> str:
    return pack(parse_json(text, "json"))


def _json_text(result: Bulk) -> str:
    return scrub(write_json(unpack(result.bulk)))
