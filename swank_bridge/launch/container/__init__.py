"""A Lisp in a container, through the `docker` or `podman` command."""

from dataclasses import replace
from pathlib import Path

from swank_bridge.launch.container.container import Container
from swank_bridge.launch.container.options import SERVICES, ContainerOptions
from swank_bridge.launch.container.origin import ContainerOrigin, ContainerRepl, ServiceOrContainer
from swank_bridge.launch.origin import Origin
from swank_bridge.profile import Profile, Transport

__all__ = [
    "SERVICES",
    "Container",
    "ContainerOptions",
    "ContainerOrigin",
    "ContainerRepl",
    "ServiceOrContainer",
    "container_origin",
]


def container_origin(
    profile: Profile, options: ContainerOptions, project: Path | None, *, keep: bool
) -> Origin | None:
    """Return a container for this profile, or None if neither it nor the options name an image."""
    asked_for = options.profile == profile.name.lower()
    if options.profile and not asked_for:
        options = replace(options, image=None, base=None, branch=None, impl=None, name=None)
    if not (profile.container.image or (asked_for and (options.image or options.base))):
        return None
    if profile.transport is Transport.STDIO:
        return ContainerRepl(Container(profile, options, project, keep=False))
    return ServiceOrContainer(Container(profile, options, project, keep=keep))
