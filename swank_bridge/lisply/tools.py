"""The tools that ask an image's web server: any request, its documents, and those that it lists."""

import json
from collections.abc import Awaitable, Callable, Mapping
from typing import Annotated, Any

import trio
from pydantic import BeforeValidator, Field

from swank_bridge.errors import BridgeError
from swank_bridge.images.image import Image
from swank_bridge.jobs.job import Request, State
from swank_bridge.lisply.address import HttpAddress
from swank_bridge.lisply.client import LisplyClient
from swank_bridge.lisply.origins import Origins
from swank_bridge.lisply.own_servers import choose_server, loopback_url, own_servers, server_named
from swank_bridge.lisply.requests import perform, reach
from swank_bridge.lisply.results import body_result, raw_result, tool_result
from swank_bridge.protocol.records import Text
from swank_bridge.toolkit.call import Call
from swank_bridge.toolkit.declaration import OR_AS_JSON, InImage, about, tool
from swank_bridge.toolkit.reply import Reply
from swank_bridge.tools.lisp_probe import note_new_calls

_ASKING_SECONDS = 1  # At least, however short the timeout.
_CONFIGURED = "`swank-bridge lisply`, or a profile with ports.http"
_START_ONE = (
    "Start one in it: on Linux, a local image's loopback servers are found. "
    f"Any other needs {_CONFIGURED}."
)


def _new_stops(image: Image) -> Callable[[], str]:
    """Return a function that names a thread that has stopped since now, as a handler's might."""
    before = set(image.runner.jobs)

    def obstacle() -> str:
        for key, job in image.runner.jobs.items():
            if key < 0 and key not in before and job.state is State.STOPPED:
                return f"No response yet, and a thread has stopped as job {job.id}"
        return ""

    return obstacle


def _as_text(given: object) -> object:
    return json.dumps(given, ensure_ascii=False) if isinstance(given, dict | list) else given


class HttpArguments(InImage):
    path: str
    method: str = "GET"
    body: Annotated[str | None, BeforeValidator(_as_text)] = None
    content: Annotated[str | None, BeforeValidator(_as_text)] = None  # Another name for the body.
    headers: Annotated[dict[str, str] | None, OR_AS_JSON] = None
    raw: Annotated[bool, Field(alias="rawResponse")] = False


class DocsArguments(InImage):
    doc_id: Annotated[str, about("An id from get_docs_list")]


class WebTools:
    def __init__(self, origins: Origins) -> None:
        self._origins = origins
        self.request_tool = tool()(self.http_request)
        self.docs_tools = (
            tool(read_only=True)(self.get_docs_list),
            tool(read_only=True)(self.get_docs),
        )

    async def http_request(self, call: Call, arguments: HttpArguments) -> Reply:
        """Request a path from the Lisp's own web server. rawResponse adds status and headers."""
        method = arguments.method.strip().upper()
        image = call.workspace.image(arguments.image)
        client, path = await self._server_for(call, image, arguments.path.strip())

        async def ask() -> Text:
            body = arguments.content or arguments.body
            response = await client.fetch(method, path, arguments.headers, body)
            await note_new_calls(image)
            return raw_result(response) if arguments.raw else body_result(response)

        call.obstacle = _new_stops(image)
        request = Request[Text](f"{method} {arguments.path}", lambda result: result.text)
        return await perform(call, image, request, ask)

    async def _server_for(self, call: Call, image: Image, path: str) -> tuple[LisplyClient, str]:
        """The profile's server comes first. A whole URL may name another that the image has."""
        known = await self._known_server(call, image)
        named = loopback_url(path)
        if known and (named is None or named.address.port == known.address.port):
            return known, path
        servers: list[HttpAddress] = []
        with trio.move_on_at(max(call.deadline, trio.current_time() + _ASKING_SECONDS)) as asking:
            servers = await own_servers(image)
        if asking.cancelled_caught:
            raise BridgeError("busy", f"Image {image.name} does not answer. Nothing was sent.")
        if known and not (named and server_named(servers, named)):
            return known, path
        if not servers:
            raise self._no_server(image)
        target = choose_server(image, servers, path)
        return LisplyClient(target.address), target.path

    async def _known_server(self, call: Call, image: Image) -> LisplyClient | None:
        call.workspace.access(image).require_network()
        await reach(call, image)
        return self._origins.client_of(image)

    def _no_server(self, image: Image, remedy: str = _START_ONE) -> BridgeError:
        origin = self._origins.of(image)
        return BridgeError(
            "unsupported",
            f"Image {image.name} has no HTTP service that we know of. "
            f"{origin.why_no_http if origin else remedy}",
        )

    async def get_docs_list(self, call: Call, arguments: InImage) -> Reply:
        """List the documents that the backend offers."""
        return await self.get_docs(call, DocsArguments(image=arguments.image, doc_id="list"))

    async def get_docs(self, call: Call, arguments: DocsArguments) -> Reply:
        """Read one of the backend's documents."""

        async def ask(client: LisplyClient) -> Text:
            return body_result(await client.docs(arguments.doc_id))

        image = call.workspace.image(arguments.image)
        return await self._ask(call, image, f"docs {arguments.doc_id}", ask, read_only=True)

    async def forward(self, image: Image, name: str, call: Call, given: Mapping[str, Any]) -> Reply:
        async def ask(client: LisplyClient) -> Text:
            return tool_result(await client.call_tool(name, given))

        return await self._ask(call, image, name, ask)

    async def _ask(
        self,
        call: Call,
        image: Image,
        title: str,
        ask: Callable[[LisplyClient], Awaitable[Text]],
        *,
        read_only: bool = False,
    ) -> Reply:
        if (client := await self._known_server(call, image)) is None:
            raise self._no_server(image, f"It needs {_CONFIGURED}.")
        request = Request[Text](title, lambda result: result.text, read_only=read_only)
        return await perform(call, image, request, lambda: ask(client))
