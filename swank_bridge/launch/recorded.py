"""Finding the image that a person has shared, or that was kept, for a project."""

from pathlib import Path

from swank_bridge.backends.interface import SwankAddress
from swank_bridge.errors import BridgeError
from swank_bridge.folders import state_home
from swank_bridge.launch.origin import Attached, Origin
from swank_bridge.profile import Profile
from swank_bridge.store.images import ImageRecord, running_images


class Borrowed(Attached):
    """An image that we found by its record."""

    borrowed = True

    def __init__(self, record: ImageRecord) -> None:
        super().__init__(record.address)
        self.project = Path(record.project) if record.project else None
        self.contained = bool(record.container)
        self.kept = record.kind == "kept"
        self._kind = record.kind

    def describe(self) -> str:
        return "shared by a person" if self._kind == "shared" else "kept from earlier"


class Expected(Origin):
    """The Lisp of a profile that launches none: one that has a record, or at the profile's port."""

    def __init__(self, profile: Profile) -> None:
        self._profile = profile

    def web_address(self) -> tuple[str, int] | None:
        return profile_web_address(self._profile)

    async def reach(self) -> SwankAddress:
        profile = self._profile
        if address := for_profile(profile) or profile_swank_address(profile):
            self.address = address
            return address
        raise BridgeError(
            "connect-failed",
            f"No Lisp of profile {profile.name} is serving, and it has no launch command or port. "
            f"Have it started and try again, or give lisp_image attach an address."
            + f" The profile is for: {profile.description}."
            * bool(profile.description),
        )


def profile_swank_address(profile: Profile) -> SwankAddress | None:
    port = profile.ports.swank_host or profile.ports.swank
    return SwankAddress(profile.host, port) if port else None


def profile_web_address(profile: Profile) -> tuple[str, int] | None:
    port = profile.ports.http_host or profile.ports.http
    return (profile.host, port) if port else None


def for_profile(profile: Profile) -> SwankAddress | None:
    """Return the Lisp that a person has put on offer for a profile."""
    for record in running_images():
        offered = record.kind in ("served", "shared") and not record.container
        if offered and record.profile == profile.name:
            return record.address
    return None


def for_project(
    project: Path | None, kinds: tuple[str, ...] = ("shared", "kept")
) -> list[ImageRecord]:
    """Return the images on offer to a project, best first.

    An exact match is best, then the nearest folder around the project, then one inside it. A
    bridge without a project takes what a person shared last, or what was kept without a project.
    """

    def distance(record: ImageRecord) -> int | None:
        theirs = Path(record.project) if record.project else None
        if project is None:
            return 0 if record.kind == "shared" else 1 if theirs is None else None
        if theirs and project.is_relative_to(theirs):
            return len(project.relative_to(theirs).parts)
        return 1_000 if theirs and theirs.is_relative_to(project) else None

    ranked = [
        ((far, record.kind != "shared"), record)
        for record in running_images()
        if record.kind in kinds and not record.withdrawn and (far := distance(record)) is not None
    ]
    return [record for _, record in sorted(ranked, key=lambda pair: pair[0])]


class RecordWatch:
    """Tells, for the price of one `stat`, whether the records may have changed."""

    def __init__(self) -> None:
        self._folder = state_home() / "images"
        self._stamp: int | None = None

    def changed(self) -> bool:
        try:
            stamp = self._folder.stat().st_mtime_ns
        except OSError:
            return False
        changed, self._stamp = stamp != self._stamp, stamp
        return changed
