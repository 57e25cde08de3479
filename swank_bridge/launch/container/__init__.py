"""A Lisp in a container, through the `docker` or `podman` command."""

from pathlib import Path

from swank_bridge.launch.container.container import Container
from swank_bridge.launch.container.options import SERVICES, ContainerOptions
from swank_bridge.launch.container.origin import ContainerOrigin
from swank_bridge.launch.origin import Origin
from swank_bridge.profile import Profile

__all__ = ["SERVICES", "Container", "ContainerOptions", "ContainerOrigin", "container_origin"]


def container_origin(
    profile: Profile, options: ContainerOptions, project: Path | None, *, keep: bool
) -> Origin | None:
    """Return a container for this profile, or None if neither it nor the options name an image."""
    return None
