"""Saving an image as a core while it goes on, when asked and by itself."""

import logging
import shutil
import time
from pathlib import Path
from typing import NamedTuple, TypeVar

import trio

from swank_bridge import limits
from swank_bridge.errors import BridgeError
from swank_bridge.folders import RUNTIME
from swank_bridge.images.copies import can_copy
from swank_bridge.images.image import Image
from swank_bridge.jobs.job import State
from swank_bridge.jobs.runner import UNATTENDED
from swank_bridge.launch.copied import Child
from swank_bridge.protocol import operations
from swank_bridge.protocol.invocation import Invocation
from swank_bridge.protocol.records import Copy, Record
from swank_bridge.store import checkpoints
from swank_bridge.store.checkpoints import Checkpoint

log = logging.getLogger(__name__)

_R = TypeVar("_R", bound=Record)
_DEFAULT_MINUTES = 5
_IDLE_SECONDS = 2
_SAVING_SECONDS = 1_800  # A save hook may never return.
_SPARE_BYTES = 200_000_000  # Left free on the disk, for journals and for the user.
_INTERRUPTIONS = ("cancelled", "connection-lost", "image-died")


class Taken(NamedTuple):
    checkpoint: Checkpoint
    pause: int  # In microseconds.
    dropped: list[Checkpoint]


async def _ask(image: Image, invocation: Invocation[_R]) -> _R:
    if not image.connected:  # Asking would start a fresh Lisp.
        raise BridgeError("cancelled", f"No checkpoint was taken: {image.name} has ended.")
    return await image.runner.ask(invocation)


async def _save(image: Image, core: Path) -> Copy:
    child = Child()
    boot = (RUNTIME / "boot.lisp").as_posix()
    invocation = operations.SAVE_COPY(**child.files, file=core.as_posix(), boot=boot)
    try:
        with trio.move_on_after(_SAVING_SECONDS):
            saved = await _ask(image, invocation)
            if saved.succeeded:
                return saved
        raise BridgeError(
            "storage",
            f"No checkpoint was taken: the copy of {image.name} did not save itself. That needs "
            "room on the disk, a heap that is at most half full, and sb-ext:*save-hooks* that "
            f"work. The image and its older checkpoints are unharmed.{child.last_output()}",
        )
    finally:
        await child.end()


def _require_room(folder: Path, size: int) -> None:
    if size > limits.CHECKPOINT_BYTES:
        raise checkpoints.too_large(size)
    if (free := shutil.disk_usage(folder).free) < size + _SPARE_BYTES:
        raise BridgeError(
            "storage",
            f"No checkpoint was taken: it may take {size / 1e6:,.0f} MB, and the disk of {folder} "
            f"has {free / 1e6:,.0f} MB free, of which {_SPARE_BYTES / 1e6:.0f} MB are left alone. "
            "Make room, or set SWANK_BRIDGE_HOME.",
        )


async def take(image: Image, label: str | None = None, *, automatic: bool = False) -> Taken:
    try:
        with checkpoints.new_core(image.project) as core:
            return await _take(image, core, label, automatic=automatic)
    except OSError as error:
        raise BridgeError(
            "storage", f"No checkpoint was taken: {error}. Mend that, or set SWANK_BRIDGE_HOME."
        ) from error


async def _take(image: Image, core: Path, label: str | None, *, automatic: bool) -> Taken:
    size = await _ask(image, operations.SIZE_CORE())
    _require_room(core.parent, size.bytes)
    identity, package, now = image.identity, image.runner.package, time.time()
    assert identity is not None
    # Before the fork: a definition that comes between is then replayed needlessly, and not lost.
    mark = image.journal.mark(identity.life)
    activity = image.activity
    saved = await _save(image, core)
    digest = await trio.to_thread.run_sync(checkpoints.digest, size.program)
    seal = await trio.to_thread.run_sync(checkpoints.seal, core, abandon_on_cancel=True)
    stem = "auto" if automatic else "saved"
    checkpoint = Checkpoint(
        label=label or checkpoints.next_label(image.project, stem),
        automatic=automatic,
        image=image.journal.header.image,
        profile=image.profile.name,
        taken=now,
        used=now,
        lives=(identity.life,),
        mark=mark,
        package=package,
        threads=saved.threads,
        locks=saved.locks,
        lisp=identity.lisp,
        program=size.program,
        program_digest=digest,
        options=size.options,
        seal=seal,
        file=core.with_suffix(".json"),
    )
    dropped = checkpoints.keep(checkpoint)
    if image.life == identity.life:
        image.note_saved(activity)
    return Taken(checkpoint, saved.pause, dropped)


async def take_when_idle(image: Image, minutes: float | None) -> None:
    """Until the image is closed, take a checkpoint whenever it has changed and one is due."""
    UNATTENDED.set(True)
    period = 60 * (_DEFAULT_MINUTES if minutes is None else minutes)
    told, tried = None, trio.current_time()
    while period and not image.closed.is_set():
        before = image.activity
        with trio.move_on_after(max(0.1, min(period, _IDLE_SECONDS))):
            await image.closed.wait()
        due = trio.current_time() >= max(tried, image.saved_at) + period
        if due and before == image.activity != image.saved_activity and _may_take_one(image):
            try:
                await take(image, automatic=True)
                told = None
            except BridgeError as error:
                log.warning("An automatic checkpoint failed: %s", error)
                if error.code not in (*_INTERRUPTIONS, told):
                    told = error.code
                    image.context.note(f"An automatic checkpoint failed. {error.message}")
            except Exception:  # Nobody asked for it, so it must not end the bridge.
                log.exception("An automatic checkpoint failed")
            tried = trio.current_time()


def _may_take_one(image: Image) -> bool:
    origin = image.origin
    ours = (origin.owned or origin.kept) and not origin.disposable
    idle = all(
        job.state is not State.RUNNING for job in image.context.jobs if job.image == image.name
    )
    return ours and idle and image.connected and can_copy(image)
