"""Who needs a container of ours, and removing it when nobody does.

Each container has a folder in the state folder, whose name is one of its labels. A bridge holds a
lease: a locked file there, which the system unlocks however the bridge ends. A person shows as a
connection to SWANK. A keeper process watches both.
"""

import contextlib
import os
import secrets
import shutil
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from swank_bridge.folders import replace_file, state_folder
from swank_bridge.launch.container.engine import Engine, EngineError, Info
from swank_bridge.launch.container.sockets import read_sockets
from swank_bridge.locks import exclusively, try_lock
from swank_bridge.processes import start_orphan
from swank_bridge.store import files

OWNER, ID, PLAN = "swank-bridge.owner", "swank-bridge.id", "swank-bridge.settings"
_KEEPER = (sys.executable, "-P", "-m", "swank_bridge.launch.container")
_CREATION_SECONDS = 10  # The engine may yet make a container for a bridge that has been killed.


def containers_lock() -> contextlib.AbstractAsyncContextManager[None]:
    """Held to find, make or collect a container, so that none is removed as a bridge joins it."""
    return exclusively(state_folder("locks") / "containers")


def owner() -> str:
    """Return the label that tells this state folder's containers from anyone else's."""
    path = state_folder("containers") / "owner"
    if not path.exists():
        replace_file(path, secrets.token_hex(8))
    return path.read_text().strip()


class _Record(files.Versioned):
    engine: tuple[str, ...]
    ports: tuple[int, ...]
    time: float


@dataclass
class Leases:
    folder: Path
    engine: Engine
    ports: tuple[int, ...]  # Inside the container. A connection to one of them keeps it running.
    created: float
    _info: Info | None = None

    @classmethod
    def create(cls, engine: Engine, ports: tuple[int, ...]) -> Self:
        self = cls(state_folder("containers", secrets.token_hex(6)), engine, ports, time.time())
        record = _Record(engine=engine.command, ports=ports, time=self.created)
        files.write(self.folder / "container.json", record)
        return self

    @classmethod
    def read(cls, folder: Path) -> Self | None:
        with contextlib.suppress(OSError, files.Unreadable):
            record = files.read(_Record, folder / "container.json")
            return cls(folder, Engine(record.engine), record.ports, record.time)
        return None

    @classmethod
    def all(cls) -> Iterator[Self]:
        return filter(None, map(cls.read, list(state_folder("containers").iterdir())))

    def lease(self) -> int:
        """Return a descriptor that holds the container until it is closed."""
        descriptor = try_lock(self.folder / f"lease-{secrets.token_hex(6)}")
        assert descriptor is not None
        return descriptor

    def leased(self) -> bool:
        for path in self.folder.glob("lease-*"):
            with contextlib.suppress(FileNotFoundError):
                if (descriptor := try_lock(path)) is None:
                    return True
                os.close(descriptor)
        return False

    @property
    def kept(self) -> bool:
        return (self.folder / "kept").exists()

    def keep(self) -> None:
        """Let it run on when everybody has left."""
        (self.folder / "kept").touch()

    def keeper(self) -> int:
        """Return the PID of its keeper, which is started if there is none."""
        if (lock := try_lock(self.folder / "keeper")) is not None:
            try:
                pid = start_orphan([*_KEEPER, str(self.folder)], lock)
                replace_file(self.folder / "keeper.pid", str(pid))
            finally:
                os.close(lock)
        return int((self.folder / "keeper.pid").read_text())

    async def collect(self, *, even_if_kept: bool = False) -> bool:
        """Remove the container if nobody needs it, and say whether it is gone."""
        if self.leased():
            return False
        if self._info and await self._has_clients(self._info):
            return False  # The usual answer while a person is in it, at no cost to the engine.
        self._info = info = next(iter(await self._containers()), None)
        if info is None and not even_if_kept and 0 < time.time() - self.created < _CREATION_SECONDS:
            return False
        kept = not even_if_kept and self.kept
        if info and info.running and (kept or await self._has_clients(info)):
            return False
        await self.remove()
        return True

    async def remove(self) -> None:
        for info in await self._containers():
            with contextlib.suppress(EngineError):  # Somebody else is removing it.
                await self.engine.run("rm", "--force", "--volumes", info.id)
        shutil.rmtree(self.folder, ignore_errors=True)

    async def _containers(self) -> list[Info]:
        return await self.engine.labelled({ID: self.folder.name})

    async def _has_clients(self, info: Info) -> bool:
        sockets = await read_sockets(self.engine, info)
        return bool(sockets and sockets.connected.intersection(self.ports))
