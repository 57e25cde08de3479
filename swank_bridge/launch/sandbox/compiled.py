"""Compiled SWANK and runtime for sandboxes, which would otherwise compile both at every start.

They are made by a sandbox that sees neither a project nor an agent. All others get a copy.
"""

import contextlib
import hashlib
import shutil
import tempfile
from collections.abc import Awaitable, Callable, Iterable
from pathlib import Path

from swank_bridge.folders import RUNTIME, cache_folder
from swank_bridge.profile import Launch

_KEPT = 8


async def compiled_folder(
    launch: Launch, program: Path, swank: Path, fill: Callable[[Path], Awaitable[None]]
) -> Path:
    """Return the folder for this Lisp and these sources, after having `fill` make it if new."""
    sources = [program, *filter(None, [launch.core]), *swank.rglob("*.lisp"), *RUNTIME.rglob("*.*")]
    digest = hashlib.sha256(repr((launch, _stamps(sources))).encode()).hexdigest()
    cache = cache_folder() / "sandbox"
    folder = cache / digest[:16]
    if not folder.is_dir():
        cache.mkdir(exist_ok=True)
        for _, old in sorted(_stamps(cache.iterdir()))[:-_KEPT]:
            shutil.rmtree(old, ignore_errors=True)
        with tempfile.TemporaryDirectory(dir=cache) as unfinished:
            await fill(Path(unfinished))
            with contextlib.suppress(OSError):  # Another bridge may be quicker.
                Path(unfinished).rename(folder)
    return folder


def _stamps(paths: Iterable[Path]) -> list[tuple[int, Path]]:
    return [(path.stat().st_mtime_ns, path) for path in sorted(paths) if path.exists()]
