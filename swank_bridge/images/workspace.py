"""All that one bridge has: its images, which of them is current, and its stored texts."""

import contextlib
import re
from collections.abc import AsyncIterator
from dataclasses import replace

import trio

from swank_bridge import limits
from swank_bridge.backends.interface import SwankAddress
from swank_bridge.errors import BridgeError, suggest
from swank_bridge.images.directory import LOOPBACK, Listing, listings
from swank_bridge.images.image import Commons, Image
from swank_bridge.images.registry import Registry
from swank_bridge.images.settings import Settings
from swank_bridge.images.sharing import DirectoryWatch, Expected, Lent, for_project
from swank_bridge.images.texts import TextStore
from swank_bridge.launch.container import container_origin
from swank_bridge.launch.origin import Attached, Origin, parse_address
from swank_bridge.launch.process import LocalProcess
from swank_bridge.launch.repl import ReplProcess
from swank_bridge.profile import DEFAULT_PROFILE, Profile, Transport, load_profile


class Workspace:
    def __init__(self, nursery: trio.Nursery, settings: Settings) -> None:
        self.settings = settings
        self.images: dict[str, Image] = {}
        self.current: Image | None = None
        self.texts = TextStore()
        self.registry = Registry(settings.project)
        self.commons = Commons(nursery, settings.project)
        self.jobs = self.commons.jobs
        self.notes = self.commons.notes
        self._watch = DirectoryWatch()
        self._offers_seen: set[tuple[int, int]] = set()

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
            self.image().link.wake()

    def _first_image(self) -> Image:
        if self.settings.first_image:
            return self.settings.first_image(self)
        if self.settings.connect:
            return self.attach(None, self.settings.profile, self.settings.connect)
        if not self.settings.profile and (offers := for_project(self.settings.project)):
            return self._borrow(None, offers[0])
        return self.launch(None, self.settings.profile)

    def refresh(self) -> None:
        """Give up shared images that are gone, and notice one that has been shared since."""
        for image in [one for one in self.images.values() if one.gone and not one.untold]:
            self._discard(image)
        if not self._watch.changed() or not self.images:
            return
        ours = {image.origin.port for image in self.images.values()}
        for listing in for_project(self.settings.project, ("shared",)):
            if listing.port not in ours and (listing.pid, listing.port) not in self._offers_seen:
                self._offers_seen.add((listing.pid, listing.port))
                self._consider(listing)
                return

    def _consider(self, listing: Listing) -> None:
        first, *others = self.images.values()
        if (
            others
            or first.used
            or first.origin.lent
            or self.settings.profile
            or self.settings.connect
        ):
            self.commons.note(
                f"A person has shared an image ({listing.lisp or listing.profile}). "
                "To work in it: lisp_image attach, with no address."
            )
        else:
            self._discard(first)
            self.current = self._borrow(None, listing)

    def _borrow(self, name: str | None, listing: Listing) -> Image:
        try:
            profile = load_profile(listing.profile)
        except BridgeError:  # It was a file, or is one that we lack.
            profile = load_profile(DEFAULT_PROFILE)
        image = self.add(name, profile, Lent(listing))
        self._offers_seen.add((listing.pid, listing.port))
        self.commons.note(f"You are in image {image.name}, {image.origin.describe()}.")
        return image

    def _discard(self, image: Image) -> None:
        self._forget(image)
        self.commons.nursery.start_soon(self._leave, image)

    def name_agent(self, name: str) -> None:
        if name != self.commons.agent_name:
            self.commons.agent_name = name
            for image in self.images.values():
                image.pairing.tell("hello", name=name)

    def launch(self, name: str | None, profile_name: str | None) -> Image:
        profile = load_profile(profile_name or self.settings.profile or DEFAULT_PROFILE)
        settings = self.settings
        if boxed := container_origin(
            profile, settings.container, settings.project, keep=settings.keep
        ):
            return self.add(name, profile, boxed)
        if profile.launch is None:
            return self.add(name, profile, Expected(profile))
        if profile.transport is Transport.STDIO:
            if settings.keep:
                self.commons.note(f"Profile {profile.name} is a plain REPL, and cannot be kept.")
            return self.add(name, profile, ReplProcess(profile, settings.project))
        origin = LocalProcess(profile, settings.project, swank=settings.swank, keep=settings.keep)
        return self.add(name, profile, origin)

    def attach(self, name: str | None, profile_name: str | None, where: str | None) -> Image:
        """Add the image at an address or, with none, the one on offer to this project."""
        if where is not None:
            profile = load_profile(profile_name or self.settings.profile or DEFAULT_PROFILE)
            return self.add(name, profile, Attached(_with_secret(parse_address(where))))
        ours = {image.origin.port for image in self.images.values()}
        for listing in for_project(self.settings.project):
            if listing.port not in ours:
                return self._borrow(name, listing)
        raise BridgeError(
            "bad-argument",
            "The action attach needs the argument address: no other image is shared for this "
            "project. A person can share one with M-x lisply-bridge-start.",
        )

    def add(self, name: str | None, profile: Profile, origin: Origin) -> Image:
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
        image = self.images[name] = Image(name, profile, origin, self.commons)
        return image

    def _free_name(self, stem: str) -> str:
        names = (stem, *(f"{stem}-{number}" for number in range(2, limits.IMAGES + 2)))
        return next(name for name in names if name not in self.images)

    async def remove(self, image: Image) -> None:
        self._forget(image)
        await self._leave(image)

    def _forget(self, image: Image) -> None:
        if self.images.get(image.name) is image:
            del self.images[image.name]
        if self.current is image:
            self.current = None

    async def _leave(self, image: Image) -> None:
        with trio.move_on_after(10, shield=True):
            await image.close()


def _with_secret(address: SwankAddress) -> SwankAddress:
    """Add the secret, if `address` is that of a listener of ours."""
    for listing in listings() if address.host in LOOPBACK else ():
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
