"""Lisply, plugged into a bridge. It takes no part in a call until some image may speak HTTP."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from swank_bridge.backends.interface import SwankAddress
from swank_bridge.images.image import Image
from swank_bridge.launch.origin import Origin
from swank_bridge.launch.recorded import profile_web_address
from swank_bridge.lisply import offer
from swank_bridge.lisply.address import HttpAddress
from swank_bridge.lisply.modes import evaluate_in_mode
from swank_bridge.lisply.origins import HttpOrigin, Origins, Service
from swank_bridge.lisply.plan import Plan, profile_plan
from swank_bridge.lisply.tools import WebTools
from swank_bridge.profile import Capability, Profile, Transport
from swank_bridge.toolkit.call import Call
from swank_bridge.toolkit.declaration import Tool, tool
from swank_bridge.toolkit.reply import Reply
from swank_bridge.toolkit.toolbox import Toolbox
from swank_bridge.tools.lisp_eval import EvalArguments, lisp_eval
from swank_bridge.tools.lisp_help import HelpArguments, lisp_help

_NAME_CHARACTERS = 64  # The most that some clients accept.


class Lisply:
    _toolbox: Toolbox

    def __init__(self, plan: Plan | None = None) -> None:
        self._plan = plan
        self._origins = Origins()
        self.web = WebTools(self._origins)

    def plug_into(self, toolbox: Toolbox) -> None:
        self._toolbox = toolbox
        toolbox.workspace.plugins.append(self)
        if self._plan:
            toolbox.instructions = f"{offer.INSTRUCTIONS}\n{toolbox.instructions}"
            self._activate()

    def _activate(self) -> None:
        toolbox = self._toolbox
        if self not in toolbox.sources:
            toolbox.sources.insert(0, self)
            toolbox.listing = self._listing
            for own in (tool(like=lisp_eval)(self._evaluate), tool(like=lisp_help)(self._help)):
                if plain := toolbox.offered.get(own.name):
                    toolbox.offered[own.name] = replace(plain, run=own.run)

    async def _evaluate(self, call: Call, arguments: EvalArguments) -> Reply:
        return await evaluate_in_mode(self._origins, call, arguments)

    async def _help(self, call: Call, arguments: HelpArguments) -> Reply:
        """The guide and a profile's page tell of what SWANK can do, so say where it is missing."""
        reply = await lisp_help.run(call, arguments.model_dump())
        topic = arguments.topic.strip().lower()
        for image, origin in self._images():
            if origin.why_no_swank and topic in ("guide", image.profile.name.lower()):
                reply.body = (
                    f"Image {image.name} is reached only by Lisply HTTP, which just evaluates. "
                    f"What follows needs SWANK. {origin.why_no_swank}\n\n{reply.body}"
                )
        return reply

    # For the workspace

    def first_image(self) -> Image | None:
        if (plan := self._plan) is None:
            return None
        workspace = self._toolbox.workspace
        return workspace.add(workspace.free_name(plan.name), plan.profile, self._service(plan))

    def origin(self, profile: Profile, address: SwankAddress | None) -> Origin | None:
        if profile.transport is not Transport.HTTP:
            return None
        if address:
            return self._origins.add(HttpOrigin(HttpAddress(address.host, address.port)))
        return self._service(profile_plan(profile))

    def _service(self, plan: Plan) -> Origin:
        workspace = self._toolbox.workspace
        return self._origins.add(Service(plan, workspace.settings, workspace.context.note))

    def image_added(self, image: Image) -> None:
        if self._origins.of(image) or profile_web_address(image.profile):
            self._activate()

    # For the toolbox

    def _images(self) -> list[tuple[Image, HttpOrigin]]:
        images = self._toolbox.workspace.images.values()
        return [(image, origin) for image in images if (origin := self._origins.of(image))]

    def _listing(self, plain: Tool) -> Tool | None:
        """Describe lisp_eval's modes, and leave out a tool that every image would refuse."""
        if not (images := self._images()):
            return plain
        if plain.name != lisp_eval.name:
            return plain if offer.is_of_use(plain, self._capabilities()) else None
        modes = {mode for image, origin in images for mode in origin.modes(image)}
        if Transport.HTTP not in modes:
            return plain
        is_certain = all(image.connected for image, _ in images)
        everyone = self._toolbox.workspace.images.values()
        has_others = sum(not image.origin.parent for image in everyone) > len(images)
        return offer.describe_eval(plain, modes, is_certain=is_certain, has_others=has_others)

    def _capabilities(self) -> set[Capability]:
        found: set[Capability] = set()
        for image in (workspace := self._toolbox.workspace).images.values():
            origin = self._origins.of(image)
            modes = origin.modes(image) if origin else {Transport.SWANK}
            if Transport.SWANK in modes:
                found |= image.capabilities
            if Transport.STDIO in modes:
                found.add(Capability.DEBUGGER)
            if image.profile.dialect == "emacs-lisp" and workspace.access(image).project:
                found.add(Capability.XREF)  # Its uses are found in the source alone.
        return found

    def tools(self) -> Iterator[Tool]:
        """A backend's own tools may do anything, so they are offered only along with lisp_eval."""
        images, toolbox = self._images(), self._toolbox
        docs = {one.name: one for one in self.web.docs_tools if images or self._plan}
        yield from docs.values()
        for image, origin in reversed(images) if lisp_eval.name in toolbox.offered else ():
            for name, extra in origin.client.tools.items() if origin.client else ():
                if name.lower() not in docs and len(toolbox.prefix + name) <= _NAME_CHARACTERS:
                    forward = partial(self.web.forward, image, name)
                    yield Tool(name, extra.description, extra.schema, run=forward)

    async def settle(self) -> None:
        for _, origin in self._images():
            await origin.looked.wait()
