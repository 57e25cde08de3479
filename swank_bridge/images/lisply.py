"""The images of a Lisply service, and the HTTP side of any image."""

import contextlib

from swank_bridge.backends.interface import HttpAddress
from swank_bridge.backends.lisply import LisplyBackend, LisplyClient, read_secret
from swank_bridge.errors import BridgeError
from swank_bridge.images.image import Image
from swank_bridge.images.sharing import Expected
from swank_bridge.images.workspace import Workspace
from swank_bridge.launch.container import ContainerOrigin
from swank_bridge.launch.lisply import Plan, RawRepl, Service
from swank_bridge.profile import Profile, Transport


def add_service(plan: Plan, workspace: Workspace) -> Image:
    settings = workspace.settings
    note = workspace.commons.note
    service = Service(plan, settings.container, settings.project, note, keep=settings.keep)
    return workspace.add(plan.name, plan.profile, service)


def repl_image(workspace: Workspace, service: Service, profile: Profile) -> Image:
    """Return the sibling image that stands for the REPL of the service's container."""
    for image in workspace.images.values():
        if isinstance(image.origin, RawRepl) and image.origin.service is service:
            return image
    name = f"{service.plan.name}-stdio"
    return workspace.add(name, profile, RawRepl(service))


async def drop_orphans(workspace: Workspace) -> None:
    """Remove the REPL of a service that has been stopped."""
    images = list(workspace.images.values())
    for image in images:
        if isinstance(repl := image.origin, RawRepl) and not any(
            other.origin is repl.service for other in images
        ):
            await workspace.remove(image)


def is_lisply(image: Image) -> bool:
    return isinstance(image.origin, Service) or image.profile.transport is Transport.HTTP


async def wait_for_tools(workspace: Workspace) -> None:
    """Wait until each backend that is being looked for has listed its tools, or is not there."""
    for image in list(filter(is_lisply, workspace.images.values())):
        if isinstance(image.origin, Service):
            await image.origin.looked.wait()
        elif image.link.starting:
            with contextlib.suppress(BridgeError):
                await image.status()


def tell_of_ignored(workspace: Workspace) -> None:
    for image in workspace.images.values():
        if image.connected and isinstance(image.origin, Service):
            image.origin.tell_of_ignored()


def known_client(image: Image) -> LisplyClient | None:
    """Return the client of a Lisply backend that has answered, if the image has one."""
    if isinstance(image.link.backend, LisplyBackend):
        return image.link.backend.client
    origin = image.origin.service if isinstance(image.origin, RawRepl) else image.origin
    return origin.client if isinstance(origin, Service) else None


def http_client(image: Image) -> LisplyClient | None:
    """Return a client for the web server in the same Lisp, if we know where that is."""
    if client := known_client(image):
        return client
    profile, where = image.profile, None
    if isinstance(image.origin, ContainerOrigin) and image.origin.owned:
        where = image.origin.container.address("http")
    elif isinstance(image.origin, Expected | ContainerOrigin) and (
        port := profile.ports.http_host or profile.ports.http
    ):
        where = profile.host, port
    return LisplyClient(HttpAddress(*where, secret=read_secret())) if where else None
