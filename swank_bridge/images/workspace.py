"""All that one bridge has: its images, which of them is current, and its stored texts."""

import contextlib
import re
from collections.abc import AsyncIterator
from pathlib import Path

import trio

from swank_bridge import limits
from swank_bridge.errors import BridgeError, suggest
from swank_bridge.folders import state_home
from swank_bridge.images import places
from swank_bridge.images.commons import Commons
from swank_bridge.images.directory import Listing
from swank_bridge.images.image import Image
from swank_bridge.images.registry import Registry
from swank_bridge.images.settings import Settings
from swank_bridge.images.sharing import DirectoryWatch, Lent, for_project
from swank_bridge.images.texts import TextStore
from swank_bridge.launch.origin import Origin
from swank_bridge.profile import DEFAULT_PROFILE, Profile, load_profile
from swank_bridge.profile.catalog import names_a_file

_CONFINED = "This server was started with --sandbox"


class Workspace:
    def __init__(self, nursery: trio.Nursery, settings: Settings) -> None:
        self.settings = settings
        self.images: dict[str, Image] = {}
        self.current: Image | None = None
        self.texts = TextStore()
        self.registry = Registry(_tools_key(settings))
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

    @property
    def _chosen(self) -> bool:
        """Whether the user has said which Lisp they want, so that no other on offer will do."""
        settings = self.settings
        return bool(settings.profile or settings.connect or settings.ssh or settings.sandbox)

    def _first_image(self) -> Image:
        if self.settings.first_image:
            return self.settings.first_image(self)
        if self.settings.connect:
            return self.attach(None, self.settings.profile, self.settings.connect)
        if not self._chosen and (offers := for_project(self.settings.project)):
            return self._borrow(None, offers[0])
        for listing in for_project(self.settings.project, ("kept",)) if self.settings.keep else ():
            if listing.profile == self.settings.profile:
                return self._borrow(None, listing)
        return self.launch(None, self.settings.profile)

    def refresh(self) -> None:
        """Give up shared images that are gone, and notice one that has been shared since."""
        for image in [one for one in self.images.values() if one.gone and not one.untold]:
            self._discard(image)
        if self.settings.sandbox or not self._watch.changed() or not self.images:
            return
        ours = {image.origin.port for image in self.images.values()}
        for listing in for_project(self.settings.project, ("shared",)):
            if listing.port not in ours and (listing.pid, listing.port) not in self._offers_seen:
                self._offers_seen.add((listing.pid, listing.port))
                self._consider(listing)
                return

    def _consider(self, listing: Listing) -> None:
        first, *others = self.images.values()
        if others or first.used or first.origin.lent or self._chosen:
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

    def forbids_writes(self, image: Image | None = None) -> str | None:
        """Say why the bridge must write no file for this image's agent, if it must not."""
        if why := self._confinement(image):
            return f"{why}, so the project is read-only."
        return None

    def forbids_requests(self, image: Image | None = None) -> str | None:
        """Say why the bridge must make no network request for it, if it must not."""
        if why := self._confinement(image):
            return f"{why}, so there is no network."
        return None

    def forbids_reading(self, file: Path) -> str | None:
        """Say why the bridge must not read this file for the agent, if it must not."""
        project, real = self.settings.project, file.resolve()
        inside = project and real.is_relative_to(project)
        if self.settings.sandbox and (not inside or real.is_relative_to(state_home().resolve())):
            return f"{_CONFINED}, so only the project's files can be read."
        return None

    def _confinement(self, image: Image | None) -> str | None:
        if self.settings.sandbox:
            return _CONFINED
        return f"Image {image.name} is in a sandbox" if image and image.origin.confined else None

    def _refuse_if_confined(self, what: str) -> None:
        if self.settings.sandbox:
            raise BridgeError("unsupported", f"{_CONFINED}, so it cannot {what}.")

    def launch(self, name: str | None, profile_name: str | None, *, sandbox: bool = False) -> Image:
        if profile_name and profile_name != self.settings.profile and names_a_file(profile_name):
            self._refuse_if_confined("take a profile from a file. Give a profile's name")
        profile = load_profile(profile_name or self.settings.profile or DEFAULT_PROFILE)
        origin = places.to_launch(profile, self.settings, self.commons, sandbox=sandbox)
        return self.add(name, profile, origin)

    def attach(self, name: str | None, profile_name: str | None, where: str | None) -> Image:
        """Add the image at an address or, with none, the one on offer to this project."""
        self._refuse_if_confined("attach to an image. lisp_image start makes a confined one")
        if where is not None:
            profile = load_profile(profile_name or self.settings.profile or DEFAULT_PROFILE)
            return self.add(name, profile, places.to_attach(where, self.settings))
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
        if not origin.confined:  # Every image comes through here.
            self._refuse_if_confined("use an image outside the sandbox")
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


def project_of(workspace: Workspace, image: Image | None) -> Path | None:
    """Return the bridge's project, or else the one that the image was shared for."""
    listing = image.origin.listing if image and isinstance(image.origin, Lent) else None
    shared = Path(listing.project) if listing and listing.project else None
    return workspace.settings.project or shared


def _tools_key(settings: Settings) -> Path | None:
    """Keep a confined agent's tools apart, or an unconfined bridge would later run their code."""
    return (
        Path(f"{settings.project or 'no-project'} (sandbox)")
        if settings.sandbox
        else settings.project
    )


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
