"""The connection to one image: making it, restoring it, and finding out why it ended."""

import logging
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Protocol

import trio

from swank_bridge import backends
from swank_bridge.backends.events import JobEvent
from swank_bridge.backends.interface import LOOPBACK, Backend, Endpoint, Identity, SwankAddress
from swank_bridge.errors import BridgeError
from swank_bridge.images.commons import Commons
from swank_bridge.images.directory import Listing, read_listing
from swank_bridge.images.sharing import for_profile
from swank_bridge.images.texts import Transcript
from swank_bridge.launch.container import Container, ContainerOrigin, ServiceOrContainer
from swank_bridge.launch.origin import Origin
from swank_bridge.profile import Profile, Transport

log = logging.getLogger(__name__)


def joinable(profile: Profile, identity: Identity) -> bool:
    """Whether SLIME can work in this Lisp beside us. One that must be signalled has no threads."""
    swank = profile.transport is Transport.SWANK and profile.dialect == "common-lisp"
    return swank and not identity.signal


class Owner(Protocol):
    commons: Commons

    def hear(self, key: int, event: JobEvent) -> None: ...

    def fall_back(self, error: BridgeError) -> tuple[Profile, Origin] | None:
        """Return what to start instead of a Lisp that would not, if there is anything."""

    def link_up(self, backend: Backend) -> None:
        """A connection is ready: the first, or one that replaces a broken one."""

    def link_broke(self, reason: str) -> None:
        """The connection broke, and is about to be replaced by another to the same Lisp."""

    def link_down(self, error: BridgeError) -> None:
        """There is no connection, and will be none until the next `wake`."""


class Link:
    def __init__(
        self,
        nursery: trio.Nursery,
        owner: Owner,
        profile: Profile,
        origin: Origin,
        project: Path | None,
    ) -> None:
        self.backend: Backend | None = None
        self.listing: Listing | None = None  # Of a Lisp that we launched.
        self.background = Transcript(head=0)
        self.background_told = 0  # How much of it the agent has been told about.
        self._nursery = nursery
        self._owner = owner
        self._profile = profile
        self._origin = origin
        self._project = project
        self._task: trio.CancelScope | None = None
        self._task_ended = trio.Event()
        self._farewell = BridgeError("cancelled", "The image was stopped.")
        if isinstance(origin, ServiceOrContainer) and profile.launch is None:
            origin.on_offer = partial(for_profile, profile)

    @property
    def _container(self) -> Container | None:
        return self._origin.container if isinstance(self._origin, ContainerOrigin) else None

    @property
    def starting(self) -> bool:
        return self._task is not None and self.backend is None

    def wake(self) -> None:
        """Start connecting, and launching if need be, unless that is under way or done."""
        if self._task is None:
            self._task, self._task_ended = trio.CancelScope(), trio.Event()
            self._nursery.start_soon(self._live, self._task)

    def drop(self, why: BridgeError) -> None:
        if self._task and not self._task.cancel_called:
            self._farewell = why
            self._task.cancel()

    async def dropped(self) -> None:
        if self._task:
            await self._task_ended.wait()

    def read_background(self) -> None:
        if text := self._origin.read_output():
            self.background.add(text)

    def stored_listing(self) -> Listing | None:
        """Return our listing as it is now: Emacs marks it when a person joins."""
        return read_listing(self.listing.path) if self.listing else None

    def leave_to_others(self) -> None:
        """Let later bridges find an image that we launched and must leave running."""
        if (listing := self.stored_listing()) and listing.kind == "private":
            replace(listing, kind="shared").save()

    def unlist(self) -> None:
        if self.listing:
            self.listing.remove()
            self.listing = None

    async def _live(self, scope: trio.CancelScope) -> None:
        error = None
        try:
            with scope:
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(self._follow_background)
                    error = await self._serve(nursery)
                    nursery.cancel_scope.cancel()
        except Exception as fault:
            log.exception("The link failed")
            error = BridgeError("internal", f"{fault!r}. The log has the details.")
        finally:
            self.backend = self._task = None
            self._task_ended.set()
            self._owner.link_down(error or self._farewell)

    async def _serve(self, nursery: trio.Nursery) -> BridgeError:
        """Connect, and reconnect while the same Lisp is there. Return why that came to an end."""
        try:
            backend = await self._connect(nursery)
        except BridgeError as error:
            log.warning("%s", error)
            if not self._origin.reconnects:
                await self._origin.stop()
            if instead := self._owner.fall_back(error):
                self._profile, self._origin = instead
                return await self._serve(nursery)
            return error
        except OSError as error:
            return BridgeError("storage", f"{error}. Mend that, or set SWANK_BRIDGE_HOME.")
        while True:
            self.backend = backend
            self._owner.link_up(backend)
            reason = await backend.wait_closed()
            self.backend = None
            log.info("Disconnected: %s", reason)
            if not self._origin.reconnects:
                how = await self._origin.obituary(1) or "The Lisp was ended."
                await self._origin.stop()
                return self._death(f"{how} {reason}".strip())
            if obituary := await self._origin.obituary(0.5):
                return self._death(obituary)
            try:
                again = await self._connect(nursery)
            except BridgeError:
                if obituary := await self._origin.obituary(3):
                    return self._death(obituary)
                await self._origin.release()  # It lives, and we cannot tell who is in it.
                return self._death(f"It no longer answers: {reason}.")
            if again.identity.life != backend.identity.life:
                return self._death("Another Lisp has taken its address.")
            backend = again
            self._owner.link_broke(reason)

    async def _connect(self, nursery: trio.Nursery) -> Backend:
        endpoint = await self._origin.reach()
        for text in self._container.take_notes() if self._container else ():
            self._owner.commons.note(text)
        backend = await backends.connect(nursery, self._profile, endpoint, self._owner.hear)
        if self._origin.owned:
            self._list(endpoint, backend.identity)
        return backend

    def _list(self, endpoint: Endpoint, identity: Identity) -> None:
        if not isinstance(endpoint, SwankAddress) or endpoint.host not in LOOPBACK:
            return
        container = self._container
        if pid := container.keeper if container else endpoint.secret and identity.pid:
            self.listing = Listing(
                kind="kept" if self._origin.kept else "private",
                project=str(self._project) if self._project else None,
                profile=self._profile.name,
                host=endpoint.host,
                port=endpoint.port,
                secret=endpoint.secret or "",
                pid=pid,
                lisp=identity.lisp,
                joinable=joinable(self._profile, identity),
                container=container.name if container else None,
                paths=endpoint.paths.pairs,
            )
            if not self.listing.path.exists():
                self.listing.save()

    def _death(self, obituary: str) -> BridgeError:
        self.unlist()
        self.read_background()
        self.background_told = self.background.length  # The obituary has the end of it.
        return BridgeError("image-died", obituary)

    async def _follow_background(self) -> None:
        while True:
            await trio.sleep(0.25)
            self.read_background()
