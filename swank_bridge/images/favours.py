"""What a person may ask of the bridge itself, rather than of the agent."""

from typing import Protocol

from swank_bridge.errors import BridgeError
from swank_bridge.images import checkpoints, copies
from swank_bridge.images.image import Image
from swank_bridge.jobs.runner import UNATTENDED
from swank_bridge.protocol.person import FromPerson


class Images(copies.Images, Protocol):
    current: Image | None


async def checkpoint(image: Image) -> str:
    await copies.require_copying(image)
    saved = (await checkpoints.take(image)).checkpoint
    return f"Saved {saved.describe()}."


async def _move_into_copy(images: Images, original: Image) -> str:
    copy, _ = await copies.add_copy(images, original, None)
    images.current = copy
    original.context.note(
        f"The person has moved you into {copy.name}, a copy of {original.name} with its data. "
        f"Work there, and leave {original.name} alone. Files are still shared."
    )
    return "I now work in a copy of the image. Files are still shared."


async def grant(images: Images, image: Image, favour: FromPerson) -> None:
    """Do it, and tell the person how it went."""
    UNATTENDED.set(True)
    try:
        if favour is FromPerson.CHECKPOINT:
            text = await checkpoint(image)
            image.context.note(f"The person asked for a checkpoint. {text}")
        else:
            text = await _move_into_copy(images, image)
    except BridgeError as error:
        text = error.message
    image.pairing.say(text)
