"""A Lisp in a container, through the `docker` or `podman` command."""

from dataclasses import dataclass
from pathlib import Path

from swank_bridge.launch.origin import Origin
from swank_bridge.profile import Profile


@dataclass(frozen=True)
class ContainerOptions:
    image: str | None = None


def container_origin(
    profile: Profile, options: ContainerOptions, project: Path | None, *, keep: bool
) -> Origin | None:
    """Return a container for this profile, or None if neither it nor the options name an image."""
    return None
