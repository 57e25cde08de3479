"""A container as the origin of an image."""

import contextlib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from swank_bridge.backends.interface import LOOPBACK, Pipes, SwankAddress
from swank_bridge.errors import BridgeError
from swank_bridge.launch.container.container import Container
from swank_bridge.launch.container.options import ContainerOptions
from swank_bridge.launch.container.plan import services
from swank_bridge.launch.container.sockets import is_taken
from swank_bridge.launch.origin import Listening, Origin
from swank_bridge.launch.recorded import for_profile, profile_web_address
from swank_bridge.profile import Profile, Transport
from swank_bridge.protocol.records import Identity


class ContainerOrigin(Origin):
    """SWANK in a container, which it ensures, lists for SLIME, and releases."""

    owned = True

    def __init__(self, container: Container) -> None:
        self.container = container

    @property
    def kept(self) -> bool:  # type: ignore[override]
        return self.container.kept

    @property
    def port(self) -> int | None:
        where = self.container.address("swank")
        return where[1] if where else None

    def describe(self) -> str:
        return self.container.describe()

    async def reach(self) -> SwankAddress | Pipes:
        await self.container.ensure(self)
        return self.container.swank_address()

    def listening(self, identity: Identity) -> Listening | None:
        container = self.container
        if self.reconnects and container.keeper and container.swank_address().host in LOOPBACK:
            return Listening(container.swank_address(), container.keeper, container.name)
        return None

    def web_address(self) -> tuple[str, int] | None:
        if self.owned:
            return self.container.address("http")
        return profile_web_address(self.container.profile)

    async def exit_report(self, patience: float) -> str | None:
        return await self.container.exit_report(patience)

    def latest_line(self) -> str:
        return self.container.latest_line()

    async def release(self) -> None:
        await self.container.release(self)

    async def stop(self) -> None:
        await self.container.stop(self)


class ContainerRepl(ContainerOrigin):
    """The REPL that is a container's main process."""

    reconnects = False

    async def reach(self) -> SwankAddress | Pipes:
        await self.container.ensure(self)
        return await self.container.repl()


class ServiceOrContainer(ContainerOrigin):
    """A Lisp that already serves SWANK for this profile, or else a container."""

    def __init__(self, container: Container) -> None:
        super().__init__(container)
        self._service: SwankAddress | None = None

    @property
    def port(self) -> int | None:
        return self._service.port if self._service else super().port

    def describe(self) -> str:
        return f"attached at {self._service}" if self._service else super().describe()

    async def reach(self) -> SwankAddress | Pipes:
        known, self._service = self._service, await self._existing()
        self.owned = self._service is None
        if self._service is None:
            return await super().reach()
        if self._service != known:
            self.container.note(
                f"Using the Lisp that already serves at {self._service}. No container was "
                f"started, so these settings are ignored: {', '.join(self.container.ignored())}."
            )
        return self._service

    async def exit_report(self, patience: float) -> str | None:
        if (service := self._service) is None:
            return await super().exit_report(patience)
        if service.host in LOOPBACK and not is_taken(service.port):
            return f"Nothing listens at {service} any more."
        return None

    async def _existing(self) -> SwankAddress | None:
        if self.container.name:
            return None
        profile = self.container.profile
        if not (self.container.options.image or profile.launch) and (offer := for_profile(profile)):
            return offer
        if (swank := services(profile, self.container.options).get("swank")) is None:
            return None
        if profile.host not in LOOPBACK:  # No container of ours would be there.
            return SwankAddress(profile.host, swank.host_port or swank.port)
        if not (swank.host_port and is_taken(swank.host_port)):
            return None
        with contextlib.suppress(BridgeError):  # A service needs no engine.
            if await self.container.rejoin(self):
                return None
        # Looking has cleared away any container of ours that nobody needed.
        return SwankAddress(profile.host, swank.host_port) if is_taken(swank.host_port) else None


def container_for(
    profile: Profile,
    options: ContainerOptions,
    project: Path | None,
    note: Callable[[str], None],
    *,
    keep: bool,
) -> Container | None:
    """Return a container for this profile, or None if neither it nor the options name an image."""
    asked_for = options.profile == profile.name.lower()
    if options.profile and not asked_for:
        options = replace(options, image=None, base=None, branch=None, impl=None, name=None)
    if not (profile.container.image or (asked_for and (options.image or options.base))):
        return None
    return Container(
        profile, options, project, note, keep=keep and profile.transport is not Transport.STDIO
    )
