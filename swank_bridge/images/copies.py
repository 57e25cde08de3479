"""Making a second image out of a live one."""

from swank_bridge.errors import BridgeError
from swank_bridge.folders import RUNTIME
from swank_bridge.images.image import Image
from swank_bridge.launch.copied import Child, Copied
from swank_bridge.profile import Capability
from swank_bridge.protocol import operations
from swank_bridge.protocol.records import Copy


def can_copy(image: Image) -> bool:
    return Capability.COPY in image.capabilities and image.origin.is_local


async def require_copying(image: Image) -> None:
    """Reach the image, since only then is it known what it can do and where it is."""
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
            f"Image {image.name} {why}. Copies and checkpoints need SBCL with SWANK on Linux "
            "x86-64, and not in a container, in a sandbox or behind SSH.",
        )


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
