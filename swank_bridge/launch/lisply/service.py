"""Finding a Lisply service, or starting one in a container."""

import contextlib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import trio

from swank_bridge.backends.interface import Attempt, Endpoint, HttpAddress
from swank_bridge.backends.lisply import Absent, LisplyClient
from swank_bridge.errors import BridgeError
from swank_bridge.launch.container import (
    Container,
    ContainerOptions,
    ContainerOrigin,
    container_origin,
)
from swank_bridge.launch.container.tenancy import Tenancy
from swank_bridge.launch.lisply.plan import Plan
from swank_bridge.launch.origin import Origin

_ROUTES_SECONDS = 15  # A new server may listen before it has its endpoints.
_SWANK_UNKNOWN = "No SWANK port was named (--swank-host-port, or ports.swank in a profile)."


class Service(Origin):
    """Its link is SWANK if the Lisp serves that, and else HTTP."""

    def __init__(
        self,
        plan: Plan,
        options: ContainerOptions,
        project: Path | None,
        note: Callable[[str], None],
        *,
        keep: bool,
    ) -> None:
        self.plan = plan
        self.client: LisplyClient | None = None  # If HTTP answered.
        self.why_no_http = ""
        self.looked = trio.Event()  # Set once an existing HTTP service has been looked for.
        offered = container_origin(plan.profile, options, project, keep=keep)
        # A plain origin: looking for an existing service is our job.
        self._spare = (
            ContainerOrigin(offered.container) if isinstance(offered, ContainerOrigin) else None
        )
        self._boxed: ContainerOrigin | None = None  # Once it has come to a container.
        self._note = note
        self._told_of_ignored = False

    @property
    def container(self) -> Container | None:
        return self._boxed.container if self._boxed else None

    @property
    def port(self) -> int | None:
        source = self._boxed or self.plan.swank
        return source.port if source else None

    def describe(self) -> str:
        if self._boxed:
            return self._boxed.describe()
        return f"an existing service at {self.client.address if self.client else self.plan.swank}"

    async def reach(self) -> Endpoint:
        try:
            if boxed := self._boxed or await self._rejoin():
                return await self._start(boxed)
            failure = await self._find_http(self.plan.http)
        finally:
            self.looked.set()

        async def without_swank(why: BridgeError | None) -> Endpoint:
            if self.client:
                retry = f"{why and why.message} Then lisp_image restart connects."
                return replace(self.client.address, why_no_swank=retry if why else _SWANK_UNKNOWN)
            assert failure is not None
            if not isinstance(failure, Absent):
                raise failure  # Something is there, so the port is not free.
            if reason := self._why_no_start():
                raise BridgeError(
                    "connect-failed",
                    f"{failure.message} {why.message if why else _SWANK_UNKNOWN} No "
                    f"container was started: {reason}.",
                )
            assert self._spare is not None
            return await self._start(self._spare)

        if self.plan.swank:
            return Attempt(self.plan.swank, without_swank)
        return await without_swank(None)

    def _why_no_start(self) -> str:
        if not self.plan.is_local:
            return "the host is not this machine"
        if self._spare is None:
            return "no image is named"
        return "" if self._spare.container.options.auto_start else "auto-start is off"

    async def _rejoin(self) -> ContainerOrigin | None:
        """Take a share in another bridge's container, which would otherwise end with that one."""
        with contextlib.suppress(BridgeError):  # An existing service needs no engine.
            spare = self._spare if self.plan.is_local else None
            if spare and any(Tenancy.all()) and await spare.container.rejoin(spare):
                return spare
        return None

    async def _find_http(self, addresses: tuple[HttpAddress, ...]) -> BridgeError | None:
        """Set `client`, or return the most telling reason for there being none."""
        self.client, failures = None, []
        for address in addresses:
            try:
                client = LisplyClient(address)
                await client.greet()
            except BridgeError as error:
                failures.append(error)
            else:
                self.client = client
                return None
        off = Absent("connect-failed", "Its HTTP service is turned off.")
        failure = min(failures, key=lambda error: isinstance(error, Absent), default=off)
        self.why_no_http = failure.message
        return failure

    async def _start(self, boxed: ContainerOrigin) -> Endpoint:
        self._boxed, self.owned, self.kept = boxed, True, boxed.kept
        container = boxed.container
        try:
            await container.ensure(boxed)
        finally:
            for text in container.take_notes():
                self._note(text)
        addresses = tuple(
            replace(wanted, host=found[0], port=found[1])
            for wanted in self.plan.http
            if (found := container.address(wanted.scheme))
        )
        patience = trio.current_time() + _ROUTES_SECONDS * bool(container.started and addresses)
        while await self._find_http(addresses) and trio.current_time() < patience:
            if obituary := await container.obituary(0.25):
                raise BridgeError("start-failed", obituary)

        async def without_swank(why: BridgeError) -> Endpoint:
            if self.client is None:
                raise why
            return replace(self.client.address, why_no_swank=why.message)

        if container.address("swank"):
            return Attempt(container.swank_address(), without_swank)
        if self.client:
            return replace(self.client.address, why_no_swank="START_SWANK is off.")
        raise BridgeError("start-failed", f"The container serves no SWANK. {self.why_no_http}")

    def tell_of_ignored(self) -> None:
        """Say, once, which settings had no effect because the service was already there."""
        if self.plan.container_settings and not (self._boxed or self._told_of_ignored):
            self._told_of_ignored = True
            self._note(
                f"Using {self.describe()}. No container was started, so these were ignored: "
                f"{', '.join(self.plan.container_settings)}."
            )

    async def obituary(self, patience: float) -> str | None:
        return await self._boxed.obituary(patience) if self._boxed else None

    def read_output(self) -> str:
        return self._boxed.read_output() if self._boxed else ""

    def latest_line(self) -> str:
        return self._boxed.latest_line() if self._boxed else ""

    async def release(self) -> None:
        if self._boxed:
            await self._boxed.release()

    async def stop(self) -> None:
        if self._boxed:
            await self._boxed.stop()


class RawRepl(Origin):
    """The foreground REPL of a service's container, which lives and ends with the service."""

    def __init__(self, service: Service) -> None:
        self.service = service

    def describe(self) -> str:
        return f"the REPL of {self.service.plan.name}"

    async def reach(self) -> Endpoint:
        assert self.service.container is not None
        return await self.service.container.repl()

    async def obituary(self, patience: float) -> str | None:
        return await self.service.obituary(patience) or "The REPL's streams were closed."
