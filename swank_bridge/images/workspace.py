"""All that one bridge has: its images, which of them is current, and its stored texts."""

import contextlib
import re
from collections.abc import AsyncIterator
from dataclasses import dataclass, replace
from pathlib import Path

import trio

from swank_bridge import limits
from swank_bridge.backends.interface import SwankAddress
from swank_bridge.errors import BridgeError, suggest
from swank_bridge.images.directory import listings
from swank_bridge.images.image import Commons, Image
from swank_bridge.images.texts import TextStore
from swank_bridge.launch.origin import Attached, Origin, parse_address
from swank_bridge.launch.process import LocalProcess
from swank_bridge.profile import DEFAULT_PROFILE, Profile, load_profile

_LOOPBACK = ("127.0.0.1", "localhost")


@dataclass(frozen=True)
class Settings:
    """What the command line asked for."""

    profile: str | None = None
    connect: str | None = None
    project: Path | None = None
    swank: Path | None = None
    keep: bool = False


class Workspace:
    def __init__(self, nursery: trio.Nursery, settings: Settings) -> None:
        self.settings = settings
        self.images: dict[str, Image] = {}
        self.current: Image | None = None
        self.texts = TextStore()
        self._commons = Commons(nursery, settings.project)
        self.jobs = self._commons.jobs
        self.notes = self._commons.notes

    def image(self, name: str | None = None) -> Image:
        """Return the image of this name, or the current one, making the first if there is none."""
        if name is None:
            if self.current is None:
                self.current = next(iter(self.images.values()), None) or self._first_image()
            return self.current
        if image := self.images.get(name.lower()):
            return image
        raise BridgeError(
            "unknown-image",
            f"There is no image {name}. {suggest(name, self.images)} lisp_image start makes one.",
        )

    def warm_up(self) -> None:
        """Start the first image now. If that fails, the first call will find out why."""
        with contextlib.suppress(BridgeError):
            self.image().wake()

    def _first_image(self) -> Image:
        if self.settings.connect:
            return self.attach(None, self.settings.profile, self.settings.connect)
        return self.launch(None, self.settings.profile)

    def launch(self, name: str | None, profile_name: str | None) -> Image:
        profile = load_profile(profile_name or self.settings.profile or DEFAULT_PROFILE)
        settings = self.settings
        origin = LocalProcess(profile, settings.project, swank=settings.swank, keep=settings.keep)
        return self._add(name, profile, origin)

    def attach(self, name: str | None, profile_name: str | None, where: str) -> Image:
        profile = load_profile(profile_name or self.settings.profile or DEFAULT_PROFILE)
        return self._add(name, profile, Attached(_with_secret(parse_address(where))))

    def _add(self, name: str | None, profile: Profile, origin: Origin) -> Image:
        if name is None:
            name = self._free_name(profile.name.lower())
        elif not re.fullmatch(r"[\w.+-]{1,40}", name := name.lower()):
            raise BridgeError(
                "bad-argument", "An image's name is up to 40 letters, digits, dots and hyphens."
            )
        elif name in self.images:
            raise BridgeError(
                "bad-argument", f"There is an image {name} already. Use it, or choose another name."
            )
        if len(self.images) >= limits.IMAGES:
            raise BridgeError("limit", f"There are {limits.IMAGES} images already. Stop one first.")
        image = self.images[name] = Image(name, profile, origin, self._commons)
        return image

    def _free_name(self, stem: str) -> str:
        names = (stem, *(f"{stem}-{number}" for number in range(2, limits.IMAGES + 2)))
        return next(name for name in names if name not in self.images)

    async def remove(self, image: Image) -> None:
        self.images.pop(image.name, None)
        if self.current is image:
            self.current = None
        with trio.move_on_after(10, shield=True):
            await image.close()


def _with_secret(address: SwankAddress) -> SwankAddress:
    """Add the secret, if `address` is that of a listener of ours."""
    for listing in listings() if address.host in _LOOPBACK else ():
        if listing.port == address.port:
            return replace(address, host=listing.host, secret=listing.secret)
    return address


@contextlib.asynccontextmanager
async def open_workspace(settings: Settings) -> AsyncIterator[Workspace]:
    """Yield a workspace, and leave each of its images properly however the block ends."""
    async with trio.open_nursery() as nursery:
        # The connections must outlast a cancellation, so that we can still take our leave.
        shelter = await nursery.start(_sheltered_nursery)
        assert isinstance(shelter, trio.Nursery)
        workspace = Workspace(shelter, settings)
        try:
            yield workspace
        finally:
            with trio.CancelScope(shield=True):
                async with trio.open_nursery() as leaving:
                    for image in list(workspace.images.values()):
                        leaving.start_soon(workspace.remove, image)
            shelter.cancel_scope.cancel()


async def _sheltered_nursery(task_status: trio.TaskStatus[trio.Nursery]) -> None:
    async with trio.open_nursery() as nursery:
        nursery.cancel_scope.shield = True
        task_status.started(nursery)
        await trio.sleep_forever()
