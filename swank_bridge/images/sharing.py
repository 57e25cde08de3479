"""Finding the image that a person has shared, or that was kept, for a project."""

from pathlib import Path

from swank_bridge.backends.interface import SwankAddress
from swank_bridge.folders import state_home
from swank_bridge.images.directory import Listing, listings
from swank_bridge.launch.origin import Attached


class Lent(Attached):
    """An image that we found in the directory."""

    lent = True

    def __init__(self, listing: Listing) -> None:
        super().__init__(SwankAddress(listing.host, listing.port, listing.secret))
        self.listing = listing

    def describe(self) -> str:
        return "shared by a person" if self.listing.kind == "shared" else "kept from earlier"


def for_project(project: Path | None, kinds: tuple[str, ...] = ("shared", "kept")) -> list[Listing]:
    """Return the images on offer to a project, best first.

    An exact match is best, then the nearest folder around the project, then one inside it. A
    bridge without a project takes what a person shared last, or what was kept without a project.
    """

    def distance(listing: Listing) -> int | None:
        theirs = Path(listing.project) if listing.project else None
        if project is None:
            return 0 if listing.kind == "shared" else 1 if theirs is None else None
        if theirs and project.is_relative_to(theirs):
            return len(project.relative_to(theirs).parts)
        return 1_000 if theirs and theirs.is_relative_to(project) else None

    ranked = [
        ((far, listing.kind != "shared"), listing)
        for listing in listings()
        if listing.kind in kinds and (far := distance(listing)) is not None
    ]
    return [listing for _, listing in sorted(ranked, key=lambda pair: pair[0])]


class DirectoryWatch:
    """Tells, for the price of one `stat`, whether the directory may have changed."""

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
