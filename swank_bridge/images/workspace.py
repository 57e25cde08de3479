"""All that one bridge has: its images, which of them is current, and its stored texts."""

import contextlib
import re
from collections.abc import AsyncIterator, Container
from dataclasses import replace
from pathlib import Path
from typing import Protocol

import trio

from swank_bridge import limits
from swank_bridge.backends.interface import SwankAddress
from swank_bridge.errors import BridgeError, suggest
from swank_bridge.images.access import Access, stored_name
from swank_bridge.images.checkpoints import take_when_idle
from swank_bridge.images.favours import grant
from swank_bridge.images.image import Image
from swank_bridge.images.settings import Settings
from swank_bridge.jobs.context import Context
from swank_bridge.jobs.texts import TextStore
from swank_bridge.launch.choice import to_attach, to_launch
from swank_bridge.launch.origin import Origin, parse_address
from swank_bridge.launch.recorded import Borrowed, RecordWatch, for_project
from swank_bridge.profile import DEFAULT_PROFILE, Capability, Profile, load_profile
from swank_bridge.profile.catalog import names_a_file
from swank_bridge.store.images import ImageRecord
from swank_bridge.store.tools import Registry


class Plugin(Protocol):
    """A way to reach Lisps that the workspace knows nothing of."""

    def first_image(self) -> Image | None:
        """Add the first image, in place of the usual choice."""

    def origin(self, profile: Profile, address: SwankAddress | None) -> Origin | None:
        """Return the origin to launch from, or to attach by, if the profile is the plug-in's."""

    def image_added(self, image: Image) -> None: ...


class Workspace:
    def __init__(self, nursery: trio.Nursery, settings: Settings) -> None:
        self.images: dict[str, Image] = {}
        self.current: Image | None = None
        self.texts = TextStore()
        self.plugins: list[Plugin] = []
        self.context = Context(nursery, settings.sync, settings.journal)
        self.jobs = self.context.jobs
        self._watch = RecordWatch()
        self._offers_seen: set[tuple[int, int]] = set()
        self.settle(settings)

    def settle(self, settings: Settings) -> None:
        """Take on these settings, with their project. The images that there are keep their own."""
        self.settings = settings
        self.registry = Registry(_tools_key(settings), on_disk=settings.journal)

    def image(self, name: str | None = None) -> Image:
        """Return the image of this name, or the current one, making the first if there is none."""
        if name is None:
            if self.current is None:
                self.current = next(iter(self.images.values()), None) or self.first_image()
            return self.current
        if image := self.images.get(name.lower()):
            return image
        raise BridgeError(
            "unknown-image",
            f"There is no image {name}. {suggest(name, self.images)} lisp_image start makes one.",
        )

    def warm_up(self) -> None:
        """Start the first image now. If that fails, the first call will find out why."""
        self.context.serving = True
        with contextlib.suppress(BridgeError):
            (image := self.image()).link.wake()
            if image.origin.owned:  # Another's image may still have it all, and connecting tells.
                image.tell_of_earlier_work()

    @property
    def _chosen(self) -> bool:
        """Whether the flags say which Lisp to use, so that a shared image must not replace it."""
        return bool(self.settings.profile) or self.settings.names_a_location

    def first_image(self) -> Image:
        """Add the image that the flags and the project call for."""
        for plugin in self.plugins:
            if image := plugin.first_image():
                return image
        if self.settings.connect:
            return self.attach(None, self.settings.profile, self.settings.connect)
        if not self._chosen and (offers := for_project(self.settings.project)):
            return self.borrow(None, offers[0])
        for record in for_project(self.settings.project, ("kept",)) if self.settings.keep else ():
            if record.profile == self.settings.profile:
                return self.borrow(None, record)
        return self.launch(None, self.settings.profile)

    def refresh(self) -> bool:
        """Give up shared images that are gone, and notice one that has been shared since.

        Return whether the agent must choose to go there.
        """
        for image in list(self.images.values()):
            if image.gone and not image.runner.unreported_loss:
                self._discard(image)
        if self.settings.sandbox or not self._watch.changed() or not self.images:
            return False
        ours = {image.origin.port for image in self.images.values()}
        for record in for_project(self.settings.project, ("shared",)):
            if record.port not in ours and (record.pid, record.port) not in self._offers_seen:
                self._offers_seen.add((record.pid, record.port))
                return not self._move_to(record)
        return False

    def _move_to(self, record: ImageRecord) -> bool:
        first, *others = self.images.values()
        has_work = first.runner.used and (first.connected or first.link.starting)
        if others or has_work or first.origin.borrowed or self._chosen:
            self.context.note(
                f"A person has shared an image ({record.lisp or record.profile}). "
                "To work in it: lisp_image attach, with no address."
            )
            return False
        if first.runner.used:  # As when the person has restarted it.
            self.context.note(f"Image {first.name} has ended, with all its state.")
        self._discard(first)
        self.current = self.borrow(None, record)
        return True

    def borrow(self, name: str | None, record: ImageRecord) -> Image:
        try:
            profile = load_profile(record.profile)
        except BridgeError:  # The profile was given as a file, or is not installed here.
            profile = load_profile(DEFAULT_PROFILE)
        image = self.add(name, profile, Borrowed(record))
        self._offers_seen.add((record.pid, record.port))
        self.context.note(f"You are in image {image.name}, {image.origin.describe()}.")
        return image

    def _discard(self, image: Image) -> None:
        for gone in self._forget(image):
            self.context.nursery.start_soon(self._leave, gone)

    async def find_debuggers(self, deadline: float) -> None:
        """Refresh the jobs for the person's debuggers, without waiting for a busy image."""
        with trio.move_on_at(min(deadline, trio.current_time() + 2)):
            for image in [one for one in self.images.values() if one.connected]:
                with contextlib.suppress(BridgeError):
                    await image.pairing.debuggers.refresh()

    async def take_requests(self) -> None:
        """Fetch what people have sent, without waiting long for an image that does not answer."""
        for image in list(self.images.values()):
            if image.pairing.requests.waiting:
                with trio.move_on_after(1):
                    await image.pairing.requests.take()

    def name_agent(self, name: str) -> None:
        if name != self.context.agent_name:
            self.context.agent_name = name
            for image in self.images.values():
                image.pairing.give_name()

    def access(self, image: Image | None = None) -> Access:
        """Return what may be done for an image's agent, in the project that the image is for."""
        project = image.root if image else self.settings.project
        confined = image.name if image and image.origin.confined else None
        return Access(project, self.settings.sandbox, confined)

    def _plugged_in(self, profile: Profile, address: SwankAddress | None = None) -> Origin | None:
        return next(filter(None, (one.origin(profile, address) for one in self.plugins)), None)

    def launch(self, name: str | None, profile_name: str | None, *, sandbox: bool = False) -> Image:
        if profile_name and profile_name != self.settings.profile and names_a_file(profile_name):
            self.access().require_unconfined("take a profile from a file. Give a profile's name")
        profile = load_profile(profile_name or self.settings.profile or DEFAULT_PROFILE)
        profile = self.settings.applied_to(profile)
        options = replace(self.settings, sandbox=sandbox or self.settings.sandbox)
        origin = None if options.sandbox or options.ssh else self._plugged_in(profile)
        origin = origin or to_launch(profile, options, self.context.nursery, self.context.note)
        return self.add(name, profile, origin)

    def attach(self, name: str | None, profile_name: str | None, where: str | None) -> Image:
        """Add the image at an address or, with none, the one on offer to this project."""
        self.access().require_unconfined(
            "attach to an image. lisp_image start makes a confined one"
        )
        if where is not None:
            profile = load_profile(profile_name or self.settings.profile or DEFAULT_PROFILE)
            address = parse_address(where)
            origin = self._plugged_in(profile, address) or to_attach(address, self.settings)
            return self.add(name, profile, origin)
        ours = {image.origin.port for image in self.images.values()}
        for record in for_project(self.settings.project):
            if record.port not in ours:
                return self.borrow(name, record)
        raise BridgeError(
            "bad-argument",
            "The action attach needs the argument address: no other image is shared for this "
            "project. A person can share one with M-x lisply-bridge-start.",
        )

    def add(
        self, name: str | None, profile: Profile, origin: Origin, *, like: Image | None = None
    ) -> Image:
        """`like` is the image that this one is made from, and whose project it has."""
        if not origin.confined:  # Every image comes through here.
            self.access().require_unconfined("use an image outside the sandbox")
        project, known_as = like.project if like else self.settings.project, None
        if name is None:
            name = self.free_name(stem := profile.name.lower())
            # On disk only its own project's images count, as in a bridge that starts there.
            same = [one for one in self.images.values() if one.project == project]
            known_as = _first_free(stem, [one.known_as for one in same])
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
        image = self.images[name] = Image(name, profile, origin, self.context, project, known_as)
        image.on_favour = lambda favour: self.context.nursery.start_soon(grant, self, image, favour)
        # A core holds the agent's code, which --no-journal keeps off the disk.
        if self.settings.journal and Capability.COPY in profile.capabilities:
            self.context.nursery.start_soon(take_when_idle, image, self.settings.checkpoint_every)
        for plugin in self.plugins:
            plugin.image_added(image)
        return image

    def free_name(self, stem: str) -> str:
        return _first_free(stem, self.images)

    async def remove(self, image: Image) -> None:
        for gone in self._forget(image):
            await self._leave(gone)

    def _forget(self, image: Image) -> list[Image]:
        """Take an image off the list, with those that end with it, and return them all."""
        gone = [image, *(one for one in self.images.values() if one.origin.parent is image.origin)]
        self.images = {name: one for name, one in self.images.items() if one not in gone}
        if self.current in gone:
            self.current = None
        return gone

    async def _leave(self, image: Image) -> None:
        with trio.move_on_after(10, shield=True):
            await image.close()


def _first_free(stem: str, taken: Container[str]) -> str:
    names = (stem, *(f"{stem}-{number}" for number in range(2, limits.IMAGES + 2)))
    return next(name for name in names if name not in taken)


def _tools_key(settings: Settings) -> Path | None:
    if settings.sandbox:
        return Path(stored_name(str(settings.project or "no-project"), confined=True))
    return settings.project


@contextlib.asynccontextmanager
async def open_workspace(settings: Settings) -> AsyncIterator[Workspace]:
    """Yield a workspace, and leave each of its images properly however the block ends."""
    async with trio.open_nursery() as nursery:
        # The connections must outlast a cancellation, so that we can still say that we are leaving.
        shielded = await nursery.start(_shielded_nursery)
        assert isinstance(shielded, trio.Nursery)
        workspace = Workspace(shielded, settings)
        try:
            yield workspace
        finally:
            with trio.CancelScope(shield=True):
                async with trio.open_nursery() as leaving:
                    for image in list(workspace.images.values()):
                        leaving.start_soon(workspace.remove, image)
            shielded.cancel_scope.cancel()


async def _shielded_nursery(task_status: trio.TaskStatus[trio.Nursery]) -> None:
    async with trio.open_nursery() as nursery:
        nursery.cancel_scope.shield = True
        task_status.started(nursery)
        await trio.sleep_forever()
