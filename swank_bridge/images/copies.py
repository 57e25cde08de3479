"""Making a second image out of a live one."""

from typing import Protocol

import trio

from swank_bridge.errors import BridgeError
from swank_bridge.folders import RUNTIME
from swank_bridge.images.image import Image
from swank_bridge.launch.copied import Child, Copied
from swank_bridge.launch.origin import Origin
from swank_bridge.launch.windows import refuse_on_windows
from swank_bridge.profile import Capability, Profile
from swank_bridge.protocol import operations
from swank_bridge.protocol.records import Copy


class Images(Protocol):
    """As much of the workspace as a copy needs."""

    def add(self, name: str | None, profile: Profile, origin: Origin, *, like: Image) -> Image: ...

    def free_name(self, stem: str) -> str: ...

    async def remove(self, image: Image) -> None: ...


def can_copy(image: Image) -> bool:
    return Capability.COPY in image.capabilities and image.origin.is_local


async def require_copying(image: Image) -> None:
    """Reach the image, since only then is it known what it can do and where it is."""
    refuse_on_windows("A copy or a checkpoint", "Rely on the journal, which a restart can replay")
    if Capability.COPY in image.capabilities and not image.origin.confined:
        await image.status()
    if not can_copy(image):
        why = (
            "is not a plain process of this machine"
            if Capability.COPY in image.capabilities
            else "has no copy capability"
        )
        raise BridgeError(
            "unsupported",
            f"Image {image.name} {why}. Copies and checkpoints need SBCL on Linux "
            "x86-64, and not in a container, in a sandbox or behind SSH.",
        )


async def add_copy(images: Images, original: Image, name: str | None) -> tuple[Image, Copy]:
    await require_copying(original)
    origin = copy_of(original)
    image = images.add(name or images.free_name("copy"), original.profile, origin, like=original)
    image.runner.package = original.runner.package
    try:
        await image.status()
    except BaseException:
        with trio.CancelScope(shield=True):
            await images.remove(image)
        raise
    assert origin.copy is not None
    return image, origin.copy


def copy_of(original: Image) -> Copied:
    async def fork(child: Child, secret: str) -> Copy:
        if not original.connected:
            raise BridgeError(
                "start-failed",
                f"There is no new copy, since {original.name} is not running. "
                "lisp_image stop discards this one.",
            )
        listener = (RUNTIME / "listener.lisp").as_posix()
        return await original.runner.ask(
            operations.SERVE_COPY(**child.files, listener=listener, secret=secret)
        )

    return Copied(original.name, original.origin.project, fork)
