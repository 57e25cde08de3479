"""What the command line asked for."""

from dataclasses import dataclass, field
from pathlib import Path

from swank_bridge.launch.container import ContainerOptions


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
