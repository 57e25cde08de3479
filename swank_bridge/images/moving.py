"""Giving a running bridge a project, or another one.

An image keeps the project that it was started for: its working folder, journal and checkpoints
all belong to that. So a move makes an image for the new project, and ends none that has work in it.
"""

from dataclasses import replace
from pathlib import Path

from swank_bridge.errors import BridgeError
from swank_bridge.folders import expand_home, may_be_project
from swank_bridge.images.image import Image
from swank_bridge.images.settings import Settings
from swank_bridge.images.workspace import Workspace
from swank_bridge.launch.recorded import for_project


def fixed_by(settings: Settings) -> str | None:
    """Return the flag with which the user has settled the project, if any."""
    return "--sandbox" if settings.sandbox else "--project" if settings.project_given else None


def check_folder(workspace: Workspace, name: str) -> Path:
    """Return the folder that the agent has named, if the project may move there."""
    settings = workspace.settings
    try:
        path = expand_home(name)
        if not path.is_absolute() and settings.project is None:
            raise BridgeError("bad-argument", f"There is no project yet, so give {name} in full.")
        path = Path(settings.project or "", path).resolve()
        is_folder = path.is_dir()
    except (OSError, RuntimeError, ValueError) as error:
        raise BridgeError("bad-argument", f"{name!r} cannot name a folder: {error}.") from None
    if path == settings.project:
        return path
    if flag := fixed_by(settings):
        raise BridgeError(
            "unsupported",
            f"This server was started with {flag}, so its project cannot move. "
            "The user can change that in the client's entry for swank-bridge.",
        )
    if not is_folder:
        raise BridgeError("bad-argument", f"{path} is not a folder. Give the project's own.")
    if not may_be_project(path):
        raise BridgeError("bad-argument", f"{path} holds too much to be a project. Give one in it.")
    return path


async def move(workspace: Workspace, project: Path) -> list[Image]:
    """Make `project` the workspace's, with an image. Return the images that are left behind."""
    if project == workspace.settings.project:
        return []
    before, images = workspace.settings, list(workspace.images.values())
    workspace.settle(replace(before, project=project))
    if len(images) == 1 and not images[0].runner.used:  # It was only started to be ready.
        workspace.context.notes.clear()
        await workspace.remove(images[0])
        images = list(workspace.images.values())  # Another call may have made one meanwhile.
    offered = {record.port for record in for_project(project)}
    fitting = [
        image
        for image in images
        if image.project == project or (image.origin.borrowed and image.origin.port in offered)
    ]
    try:
        workspace.current = fitting[0] if fitting else workspace.first_image()
    except BridgeError:
        workspace.settle(before)
        raise
    if not fitting:
        workspace.warm_up()
    return [image for image in images if image not in fitting]


def describe(workspace: Workspace, left: list[Image]) -> str:
    if (project := workspace.settings.project) is None:
        return "There is no project. Give folder to choose one."
    text = f"The project is {project}, and the current image is {workspace.image().name}."
    if names := ", ".join(image.name for image in left):
        text += f" Your earlier work is not in it, and stays in {names}: see lisp_image use."
    return text
