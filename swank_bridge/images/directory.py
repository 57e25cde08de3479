"""The directory of running images, through which bridges and Emacs find each other.

Each image has one JSON file. lisply-bridge.el reads and writes the same format.
"""

import json
import logging
import os
import socket
import sys
import time
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Literal

from swank_bridge.backends.interface import LOOPBACK, SwankAddress
from swank_bridge.backends.paths import PathMap
from swank_bridge.folders import replace_file, state_folder, state_home

log = logging.getLogger(__name__)

FORMAT = 1


@dataclass(frozen=True)
class Listing:
    # `private`: one agent's own. `kept`: it stays when all have left. `shared`: a person's offer.
    # `served`: on offer only to those who ask for its profile.
    kind: Literal["private", "kept", "shared", "served"]
    project: str | None
    profile: str
    host: str
    port: int
    secret: str = field(repr=False)
    pid: int
    lisp: str = ""
    joinable: bool = True  # Whether SLIME can work in it beside an agent.
    time: float = field(default_factory=time.time)
    # A container's listener is its image's own, and has no secret. `pid` is then its keeper's.
    container: str | None = None
    paths: tuple[tuple[str, str], ...] = ()
    file: Path | None = None  # Where it was read from. Not stored.

    @property
    def path(self) -> Path:
        return self.file or state_home() / "images" / f"{self.pid}-{self.port}.json"

    @property
    def address(self) -> SwankAddress:
        paths, remote = PathMap(self.paths), bool(self.container)
        return SwankAddress(self.host, self.port, self.secret or None, paths, remote)

    def save(self) -> None:
        state_folder("images")
        stored = {"format": FORMAT, **asdict(self)}
        del stored["file"]
        replace_file(self.path, json.dumps(stored, indent=2) + "\n")

    def remove(self) -> None:
        self.path.unlink(missing_ok=True)


def read_listing(path: Path) -> Listing | None:
    """Return a file's listing, or None if it is gone, damaged or of a newer format."""
    try:
        stored = json.loads(path.read_text(encoding="utf-8"))
        if stored["format"] > FORMAT:
            return None
        known: dict[str, Any] = {
            f.name: stored[f.name] for f in fields(Listing) if f.name in stored
        }
        paths = tuple((str(here), str(there)) for here, there in known.get("paths") or ())
        listing = replace(Listing(**known), paths=paths, file=path)
        numbers = listing.pid > 0 and 0 < listing.port < 65536 and listing.time >= 0
        texts = (listing.project or "", listing.profile, listing.host, listing.secret)
        if listing.host not in LOOPBACK:
            raise ValueError("its host is not this machine")
        if not numbers or not all(isinstance(text, str) for text in texts):
            raise ValueError("a field has the wrong kind of value")
    except FileNotFoundError:
        return None
    except (OSError, KeyError, TypeError, ValueError) as error:
        log.warning("Passing over %s, which cannot be read: %r", path, error)
        return None
    return listing


def listings() -> list[Listing]:
    """Return the running images, newest first, and clear the records of those that ended."""
    found = []
    for path in (state_home() / "images").glob("*.json"):
        if listing := read_listing(path):
            if process_exists(listing.pid) and (listing.container or not _refuses(listing)):
                found.append(listing)
            else:
                path.unlink(missing_ok=True)
    return sorted(found, key=lambda listing: listing.time, reverse=True)


def _refuses(listing: Listing) -> bool:
    """Probe a listener of ours, which takes no harm from it."""
    try:
        socket.create_connection((listing.host, listing.port), timeout=0.2).close()
    except OSError as error:
        return isinstance(error, ConnectionRefusedError)
    return False


def process_exists(pid: int) -> bool:
    if sys.platform == "win32":
        return True  # There, signal 0 would end it. A failed connection clears the record.
    try:
        os.kill(pid, 0)
    except (ProcessLookupError, OverflowError):
        return False
    except PermissionError:
        return True
    try:  # An orphan that nobody reaps, as in a container without an init.
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return True
