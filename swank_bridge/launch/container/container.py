"""One container, which several origins may share."""

from pathlib import Path

from swank_bridge.backends.interface import Pipes, SwankAddress
from swank_bridge.launch.container.options import ContainerOptions
from swank_bridge.profile import Profile


class Container:
    started = False  # Whether this bridge started it, rather than found it running.

    def __init__(
        self, profile: Profile, options: ContainerOptions, project: Path | None, *, keep: bool
    ) -> None:
        self.kept = keep

    async def ensure(self, user: object = None) -> None:
        """Reuse or start the container, hold it for `user`, and wait until its services listen.

        It does not look for other services: a port that is taken is an error.
        """
        raise NotImplementedError

    def describe(self) -> str:
        raise NotImplementedError

    def latest_line(self) -> str:
        raise NotImplementedError

    def take_notes(self) -> list[str]:
        """Return what the agent has yet to be told, such as which image was used."""
        raise NotImplementedError

    def ignored(self) -> list[str]:
        """Name the settings that have no effect if an existing service is used instead."""
        raise NotImplementedError

    def address(self, service: str) -> tuple[str, int] | None:
        """Return the host and port of a service such as `http`, or None if it is not started."""
        raise NotImplementedError

    def swank_address(self) -> SwankAddress:
        raise NotImplementedError

    async def repl(self) -> Pipes:
        """Attach to the foreground REPL of a container that this bridge started."""
        raise NotImplementedError

    async def obituary(self, patience: float) -> str | None:
        raise NotImplementedError

    async def release(self, user: object = None) -> None:
        """Let go for `user`. The container is removed soon after nobody needs it."""

    async def stop(self, user: object = None) -> None:
        """Remove the container now, unless another bridge or a SWANK client is in it."""
