"""What the command line asked for."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from swank_bridge.launch.container import ContainerOptions

if TYPE_CHECKING:
    from swank_bridge.images.image import Image
    from swank_bridge.images.workspace import Workspace


@dataclass(frozen=True)
class Settings:
    profile: str | None = None
    connect: str | None = None
    project: Path | None = None
    swank: Path | None = None
    keep: bool = False
    tools: str = "all"
    read_only: bool = False
    container: ContainerOptions = field(default_factory=ContainerOptions)
    ssh: str | None = None
    ssh_paths: tuple[str, ...] = ()
    sandbox: bool = False
    tool_prefix: str | None = None  # Tools are then listed as PREFIX__NAME.
    # In seconds, for a call that names no timeout. lisp_eval prefers the second.
    timeout: float | None = None
    eval_timeout: float | None = None
    # Adds the first image to a workspace, in place of the usual choice.
    first_image: "Callable[[Workspace], Image] | None" = None
