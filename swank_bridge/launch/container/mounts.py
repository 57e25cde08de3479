"""Folders that a container shares with us, under the names that each side has for them."""

import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from swank_bridge.errors import BridgeError
from swank_bridge.folders import expand_home
from swank_bridge.processes import own_ids
from swank_bridge.protocol.paths import PathMap


@dataclass(frozen=True)
class Mount:
    source: str  # As the engine knows it: a path on its host, or the name of a volume.
    target: str
    mode: str = ""
    here: Path | None = None  # As we know it.

    def __str__(self) -> str:
        return ":".join(filter(None, (self.source, self.target, self.mode)))


def locate(text: str, project: Path | None, outside: PathMap | None) -> Mount:
    """Read a checked SOURCE:TARGET[:MODE].

    `outside` is given if we are in a container ourselves. It maps our mounts to the engine's host,
    and a source may then be a name on either side.
    """
    source, target, *mode = text.split(":")
    path = ((project or Path()) / expand_home(source)).absolute()
    if re.fullmatch(r"\w[\w.-]+", source) and not (project and path.exists()):
        return Mount(source, target, "".join(mode))
    if not project and not source.startswith(("/", "~")):
        raise BridgeError(
            "bad-argument", f"The mount {text} is relative to the project. Give --project."
        )
    if outside is not None:
        there = outside.to_image(str(path.resolve()))
        here = path if there != str(path.resolve()) else Path(outside.to_host(there))
        return Mount(there, target, "".join(mode), here)
    if not path.exists():  # The engine would make it, and root would own it.
        raise BridgeError("bad-argument", f"Cannot mount {path}: it does not exist.")
    return Mount(str(path.resolve()), target, "".join(mode), path)


def path_map(mounts: Iterable[Mount]) -> PathMap:
    """Map both a symbolic link and its target into the container. Replies name the target."""
    pairs = [
        (str(name), mount.target)
        for mount in mounts
        if mount.here
        for name in (mount.here.resolve(), mount.here)
    ]
    return PathMap(tuple(dict.fromkeys(pairs)))


def writer(mounts: Iterable[Mount]) -> tuple[int, int] | None:
    """Return the user and group that should own new files, if it takes a flag to arrange that."""
    writable = [one.here for one in mounts if one.here and "ro" not in one.mode.split(",")]
    if sys.platform != "linux" or not writable:
        return None
    if own_ids()[0] == 0 and (folder := next(filter(Path.is_dir, writable), None)):
        return folder.stat().st_uid, folder.stat().st_gid  # Root is acting for somebody.
    return own_ids()
