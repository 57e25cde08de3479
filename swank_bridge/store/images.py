"""The records of running images, through which bridges and Emacs find each other.

Each image has one JSON file. lisply-bridge.el reads and writes the same format.
"""

import logging
import socket
import time
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from swank_bridge.backends.interface import LOOPBACK, SwankAddress
from swank_bridge.folders import state_folder, state_home
from swank_bridge.processes import process_exists
from swank_bridge.protocol.paths import PathMap
from swank_bridge.store import files

log = logging.getLogger(__name__)


def _on_loopback(host: str) -> str:
    if host not in LOOPBACK:
        raise ValueError("it is not this machine")
    return host


class ImageRecord(files.Versioned):
    # `private`: one agent's own. `kept`: it stays when all have left. `shared`: a person's offer.
    # `served`: on offer only to those who ask for its profile.
    kind: Literal["private", "kept", "shared", "served"]
    project: str | None
    profile: str
    host: Annotated[str, AfterValidator(_on_loopback)]
    port: int = Field(gt=0, lt=65536)
    secret: str = Field(repr=False)
    pid: int = Field(gt=0)
    lisp: str = ""
    joinable: bool = True  # Whether SLIME can work in it beside an agent.
    withdrawn: bool = False  # Whether a person has sent the agents out of a kept image.
    time: float = Field(default_factory=time.time, ge=0)
    # A container's listener is its image's own, and has no secret. `pid` is then its keeper's.
    container: str | None = None
    paths: tuple[tuple[str, str], ...] | None = ()  # Emacs writes an empty list as null.
    file: Path | None = Field(default=None, exclude=True)  # Where it was read from.

    @property
    def path(self) -> Path:
        return self.file or state_home() / "images" / f"{self.pid}-{self.port}.json"

    @property
    def address(self) -> SwankAddress:
        paths, remote = PathMap(self.paths or ()), bool(self.container)
        return SwankAddress(self.host, self.port, self.secret or None, paths, remote)

    def save(self) -> None:
        state_folder("images")
        files.write(self.path, self)

    def remove(self) -> None:
        self.path.unlink(missing_ok=True)


def read_record(path: Path) -> ImageRecord | None:
    """Return a file's record, or None if it is gone, damaged or of a newer format."""
    try:
        return files.read(ImageRecord, path, file=path)
    except FileNotFoundError:
        return None
    except (OSError, files.Unreadable) as error:
        log.warning("Skipping %s, which cannot be read: %s", path, error)
        return None


def running_images() -> list[ImageRecord]:
    """Return the running images, newest first, and clear the records of those that ended."""
    found = []
    for path in (state_home() / "images").glob("*.json"):
        if record := read_record(path):
            if process_exists(record.pid) and (record.container or not _refuses(record)):
                found.append(record)
            else:
                path.unlink(missing_ok=True)
    return sorted(found, key=lambda record: record.time, reverse=True)


def _refuses(record: ImageRecord) -> bool:
    """Probe a listener of ours, which takes no harm from it."""
    try:
        socket.create_connection((record.host, record.port), timeout=0.2).close()
    except OSError as error:
        return isinstance(error, ConnectionRefusedError)
    return False
