"""A container as the origin of an image."""

import contextlib
from collections.abc import Callable

from swank_bridge.backends.interface import LOOPBACK, Endpoint, SwankAddress
from swank_bridge.errors import BridgeError
from swank_bridge.launch.container.container import Container
from swank_bridge.launch.container.plan import services
from swank_bridge.launch.container.sockets import is_taken
from swank_bridge.launch.origin import Origin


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

    async def reach(self) -> Endpoint:
        await self.container.ensure(self)
        return self.container.swank_address()

    async def obituary(self, patience: float) -> str | None:
        return await self.container.obituary(patience)

    def latest_line(self) -> str:
        return self.container.latest_line()

    async def release(self) -> None:
        await self.container.release(self)

    async def stop(self) -> None:
        await self.container.stop(self)


class ContainerRepl(ContainerOrigin):
    """The REPL that is a container's main process."""

    reconnects = False

    async def reach(self) -> Endpoint:
        await self.container.ensure(self)
        return await self.container.repl()


class ServiceOrContainer(ContainerOrigin):
    """A Lisp that already serves SWANK for this profile, or else a container."""

    def __init__(self, container: Container) -> None:
        super().__init__(container)
        self.on_offer: Callable[[], SwankAddress | None] = lambda: None  # In the directory.
        self._service: SwankAddress | None = None

    @property
    def port(self) -> int | None:
        return self._service.port if self._service else super().port

    def describe(self) -> str:
        return f"attached at {self._service}" if self._service else super().describe()

    async def reach(self) -> Endpoint:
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

    async def obituary(self, patience: float) -> str | None:
        if (service := self._service) is None:
            return await super().obituary(patience)
        if service.host in LOOPBACK and not is_taken(service.port):
            return f"Nothing listens at {service} any more."
        return None

    async def _existing(self) -> SwankAddress | None:
        if self.container.name:
            return None
        if not self.container.options.image and (offer := self.on_offer()):
            return offer
        profile = self.container.profile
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
