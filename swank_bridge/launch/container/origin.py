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
from swank_bridge.launch.start_files import WAY_WITHOUT_CONTAINER
from swank_bridge.profile import Profile, Transport
from swank_bridge.protocol.records import Identity


class MayUseContainer(Origin):
    """A Lisp that is in `container` if that is set, and otherwise at `address`."""

    container: Container | None = None

    @property
    def port(self) -> int | None:
        where = self.container and self.container.address("swank")
        return where[1] if where else super().port

    async def exit_report(self, seconds: float) -> str | None:
        return await self.container.exit_report(seconds) if self.container else None

    def latest_line(self) -> str:
        return self.container.progress if self.container else ""

    async def release(self) -> None:
        if self.container:
            await self.container.release(self)

    async def stop(self) -> None:
        if self.container:
            await self.container.stop(self)


class ContainerOrigin(MayUseContainer):
    """A container that serves SWANK. It is started if need be, and SLIME can find it."""

    container: Container
    owned = True
    contained = True

    def __init__(self, container: Container) -> None:
        self.container = container

    @property
    def kept(self) -> bool:  # type: ignore[override]
        return self.container.kept

    def describe(self) -> str:
        return super().describe() if self.address else self.container.describe()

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


class ContainerRepl(ContainerOrigin):
    """The REPL that is a container's main process."""

    reconnects = False

    async def reach(self) -> SwankAddress | Pipes:
        await self.container.ensure(self)
        return await self.container.repl()


class ServiceOrContainer(ContainerOrigin):
    """A Lisp that already serves SWANK for this profile, or else a container."""

    async def reach(self) -> SwankAddress | Pipes:
        known, self.address = self.address, await self._existing()
        self.owned = self.address is None
        if self.address is None:
            try:
                return await super().reach()
            except BridgeError as error:
                if self.container.profile.dialect != "common-lisp" or self.container.started:
                    raise
                raise BridgeError(error.code, f"{error.message} {WAY_WITHOUT_CONTAINER}") from None
        if self.address != known:
            self.container.note(
                f"Using the Lisp that already serves at {self.address}. No container was "
                f"started, so these settings are ignored: {', '.join(self.container.ignored())}."
            )
        return self.address

    async def exit_report(self, seconds: float) -> str | None:
        if (service := self.address) is None:
            return await super().exit_report(seconds)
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
