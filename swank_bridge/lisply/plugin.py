"""Lisply, plugged into a bridge. It takes no part in a call until some image may speak HTTP."""

from collections.abc import Iterator
from functools import partial

from swank_bridge.backends.interface import SwankAddress
from swank_bridge.images.image import Image
from swank_bridge.launch.origin import Origin
from swank_bridge.launch.recorded import profile_web_address
from swank_bridge.lisply.address import HttpAddress
from swank_bridge.lisply.modes import evaluate_in_mode
from swank_bridge.lisply.origins import HttpOrigin, Origins, Service
from swank_bridge.lisply.plan import Plan, profile_plan
from swank_bridge.lisply.tools import WebTools
from swank_bridge.profile import Profile, Transport
from swank_bridge.toolkit.call import Call
from swank_bridge.toolkit.declaration import Tool, tool
from swank_bridge.toolkit.reply import Reply
from swank_bridge.toolkit.toolbox import Toolbox
from swank_bridge.tools.lisp_eval import EvalArguments, lisp_eval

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
            self._activate()

    def _activate(self) -> None:
        toolbox = self._toolbox
        if self not in toolbox.sources:
            toolbox.sources.insert(0, self)
            if lisp_eval.name in toolbox.offered:
                toolbox.offered[lisp_eval.name] = tool(like=lisp_eval)(self._evaluate)

    async def _evaluate(self, call: Call, arguments: EvalArguments) -> Reply:
        return await evaluate_in_mode(self._origins, call, arguments)

    # For the workspace

    def first_image(self) -> Image | None:
        if (plan := self._plan) is None:
            return None
        return self._toolbox.workspace.add(plan.name, plan.profile, self._service(plan))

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
