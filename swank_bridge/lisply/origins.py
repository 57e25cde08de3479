"""The origins of Lisply images: an address, or a service that is found or else started."""

import contextlib
from collections.abc import Callable
from dataclasses import replace
from weakref import WeakSet

import trio

from swank_bridge.backends.interface import Backend, Listener, Pipes
from swank_bridge.backends.swank import SwankBackend
from swank_bridge.errors import BridgeError
from swank_bridge.images.image import Image
from swank_bridge.images.workspace import Workspace
from swank_bridge.launch.choice import LaunchOptions
from swank_bridge.launch.container.leases import Leases
from swank_bridge.launch.container.origin import MayUseContainer, container_for
from swank_bridge.launch.origin import Origin
from swank_bridge.lisply.address import HttpAddress
from swank_bridge.lisply.backend import LisplyBackend
from swank_bridge.lisply.client import LisplyClient
from swank_bridge.lisply.plan import Plan
from swank_bridge.lisply.response import NotListening
from swank_bridge.profile import Profile, Transport
from swank_bridge.protocol.person import Mode
from swank_bridge.tools.lisp_eval import require_own_mode

_ROUTES_SECONDS = 15  # A new server may listen before it has its endpoints.
_SWANK_UNKNOWN = "No SWANK port was named (--swank-host-port, or ports.swank in a profile)."


class HttpOrigin(Origin):
    """A Lisply backend at an address."""

    def __init__(self, *addresses: HttpAddress) -> None:
        self.client: LisplyClient | None = None  # If HTTP answered.
        self.why_no_http = ""
        self.why_no_swank = ""  # Set while the connection is by HTTP.
        self.looked = trio.Event()  # Set once the backend has been looked for.
        self._addresses = addresses

    def describe(self) -> str:
        return f"attached at {self._addresses[0].host_and_port}"

    async def connect(self, nursery: trio.Nursery, profile: Profile, listener: Listener) -> Backend:
        try:
            return await self._connect(nursery, profile, listener)
        finally:
            self.looked.set()

    async def _connect(
        self, nursery: trio.Nursery, profile: Profile, listener: Listener
    ) -> Backend:
        if failure := await self._find_http(self._addresses):
            raise failure
        return self._by_http(nursery, profile, listener, "Its profile's transport is http.")

    def modes(self, image: Image) -> set[Transport]:
        """Return the ways to evaluate that lead to the Lisp or, until it is reached, that may."""
        return {Transport.HTTP}

    def way_to_debugger(self) -> str:
        if self.why_no_swank:
            return f"HTTP has no debugger, and SWANK is not connected. {self.why_no_swank}"
        return (
            "HTTP has no debugger. on_error=debug runs the code again by SWANK, and stops in one."
        )

    def _by_http(
        self, nursery: trio.Nursery, profile: Profile, listener: Listener, why: str
    ) -> Backend:
        assert self.client is not None
        self.why_no_swank = why
        return LisplyBackend(nursery, profile, self.client, listener, why, self.way_to_debugger())

    async def _find_http(self, addresses: tuple[HttpAddress, ...]) -> BridgeError | None:
        """Set `client`, or return the most telling reason for there being none."""
        self.client, failures = None, []
        for address in addresses:
            try:
                client = LisplyClient(address)
                await client.greet()
                self.client = client
                break
            except BridgeError as error:
                failures.append(error)
        if self.client:
            return None
        off = NotListening("connect-failed", "Its HTTP service is turned off.")
        failure = min(failures, key=lambda error: isinstance(error, NotListening), default=off)
        self.why_no_http = failure.message
        return failure

    def route(
        self, workspace: Workspace, image: Image, wanted: str | None
    ) -> tuple[Image, Transport]:
        """Return the image to evaluate in, and the way to it."""
        require_own_mode(image, wanted)
        return image, Transport.HTTP


class Service(HttpOrigin, MayUseContainer):
    """Its connection is SWANK if the Lisp serves that, and else HTTP."""

    def __init__(self, plan: Plan, options: LaunchOptions, note: Callable[[str], None]) -> None:
        super().__init__(*plan.http)
        self.plan, self.address = plan, plan.swank
        # This becomes `container` once no existing service has been found.
        self._candidate = container_for(
            plan.profile, options.container, options.project, note, keep=options.keep
        )
        self._note = note
        self._ignored = plan.container_settings

    def describe(self) -> str:
        if self.container:
            return self.container.describe()
        return f"an existing service at {self.client.address if self.client else self.plan.swank}"

    def other_routes(self) -> list[str]:
        return [f"Lisply at {self.client.address}"] if self.client and not self.why_no_swank else []

    def modes(self, image: Image) -> set[Transport]:
        possible = {
            Transport.HTTP: self.client or not image.connected,
            Transport.SWANK: not self.why_no_swank,
            Transport.STDIO: not self._why_no_repl(),
        }
        return {mode for mode, is_possible in possible.items() if is_possible}

    def way_to_debugger(self) -> str:
        if self.why_no_swank and not self._why_no_repl():
            return (
                "HTTP has no debugger. mode=stdio runs the code again at the REPL, which has one."
            )
        return super().way_to_debugger()

    async def _connect(
        self, nursery: trio.Nursery, profile: Profile, listener: Listener
    ) -> Backend:
        """Try SWANK with the real connection: a probe would use up a one-client listener."""
        self.why_no_swank = ""
        if self.container or await self._rejoin():
            return await self._connect_to_container(nursery, listener)
        no_http, no_swank = await self._find_http(self.plan.http), _SWANK_UNKNOWN
        backend: Backend | None = None
        try:
            if self.plan.swank:
                backend = await SwankBackend.connect(nursery, self.plan.swank, listener)
        except BridgeError as error:
            no_swank = error.message + " Then lisp_image restart connects." * bool(self.client)
        if backend or no_http is None:
            self._tell_of_ignored()
            return backend or self._by_http(nursery, profile, listener, no_swank)
        if not isinstance(no_http, NotListening):
            raise no_http  # Something is there, so the port is not free.
        if reason := self._why_no_start():
            raise BridgeError(
                "connect-failed",
                f"{no_http.message} {no_swank} No container was started: {reason}.",
            )
        return await self._connect_to_container(nursery, listener)

    def _why_no_start(self) -> str:
        if not self.plan.is_local:
            return "the host is not this machine"
        if self._candidate is None:
            return "no image is named"
        return "" if self._candidate.options.auto_start else "auto-start is off"

    def _tell_of_ignored(self) -> None:
        if self._ignored:
            self._note(
                f"Using {self.describe()}. No container was started, so these were ignored: "
                f"{', '.join(self._ignored)}."
            )
        self._ignored = ()

    async def _rejoin(self) -> bool:
        """Take a share in another bridge's container, which would otherwise end with that one."""
        with contextlib.suppress(BridgeError):  # An existing service needs no engine.
            if self._candidate and self.plan.is_local and any(Leases.all()):
                return await self._candidate.rejoin(self)
        return False

    async def _connect_to_container(self, nursery: trio.Nursery, listener: Listener) -> Backend:
        assert self._candidate is not None
        self.container = container = self._candidate
        self.address = None
        self.owned, self.kept = True, container.kept
        await container.ensure(self)
        addresses = tuple(
            replace(wanted, host=found[0], port=found[1])
            for wanted in self.plan.http
            if (found := container.address(wanted.scheme))
        )
        deadline = trio.current_time() + _ROUTES_SECONDS * bool(container.started and addresses)
        while await self._find_http(addresses) and trio.current_time() < deadline:
            if ending := await container.exit_report(0.25):
                raise BridgeError("start-failed", ending)
        no_swank = BridgeError("start-failed", f"The container serves no SWANK. {self.why_no_http}")
        why = "START_SWANK is off."
        if container.address("swank"):
            try:
                return await SwankBackend.connect(nursery, container.swank_address(), listener)
            except BridgeError as error:
                no_swank, why = error, error.message
        if self.client is None:
            raise no_swank
        return self._by_http(nursery, self.plan.profile, listener, why)

    def route(
        self, workspace: Workspace, image: Image, wanted: str | None
    ) -> tuple[Image, Transport]:
        """Fall back to the first mode that works, and tell the agent if it wanted another."""
        obstacles = {
            Transport.HTTP: "" if self.client else self.why_no_http,
            Transport.SWANK: self.why_no_swank and f"SWANK is not connected. {self.why_no_swank}",
            Transport.STDIO: self._why_no_repl() or _why_repl_is_held(image),
        }
        first = Transport(wanted or Transport.HTTP)
        mode = next(way for way in (first, *obstacles) if not obstacles[way])
        if mode is not first and (wanted or not image.runner.used):
            self._note(f"Mode {first} fell back to {mode}. {obstacles[first]}")
        if mode is Transport.STDIO and self.plan.repl:
            repls = [one for one in workspace.images.values() if one.origin.parent is self]
            name = f"{self.plan.name}-stdio"
            image = repls[0] if repls else workspace.add(name, self.plan.repl, RawRepl(self))
        return image, mode

    def _why_no_repl(self) -> str:
        if self.plan.repl is None:
            return "--no-use-stdio bans it."
        if not (self.container and self.container.started):
            return "Only a container that this bridge started has a REPL that it can reach."
        return ""


def _why_repl_is_held(image: Image) -> str:
    if image.pairing.mode is Mode.FREE:
        return ""
    return "The person is holding your work back, and would not see the REPL."


class RawRepl(Origin):
    """The foreground REPL of a service's container, which lives and ends with the service."""

    def __init__(self, service: Service) -> None:
        self.parent = self._service = service

    def describe(self) -> str:
        return f"the REPL of {self._service.plan.name}"

    async def reach(self) -> Pipes:
        assert self._service.container is not None
        return await self._service.container.repl()

    async def exit_report(self, seconds: float) -> str | None:
        return await self._service.exit_report(seconds) or "The REPL's streams were closed."


class Origins:
    """The origins that Lisply has made for one bridge."""

    def __init__(self) -> None:
        self._made = WeakSet[HttpOrigin]()  # An origin is forgotten with its image.

    def add(self, origin: HttpOrigin) -> HttpOrigin:
        self._made.add(origin)
        return origin

    def of(self, image: Image) -> HttpOrigin | None:
        return self._find(image.origin)

    def _find(self, origin: Origin | None) -> HttpOrigin | None:
        return next((one for one in self._made if one is origin), None)

    def client_of(self, image: Image) -> LisplyClient | None:
        """Return a client for the web server in an image's Lisp, if we know where that is."""
        if origin := self.of(image) or self._find(image.origin.parent):
            return origin.client
        where = image.origin.web_address()
        return LisplyClient(HttpAddress(*where)) if where else None
