"""The flags about containers."""

import argparse
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from swank_bridge.launch.container import ContainerOptions


def add_container_flags(parser: argparse.ArgumentParser) -> None:
    pass


def container_options(arguments: argparse.Namespace) -> "ContainerOptions":
    from swank_bridge.launch.container import ContainerOptions  # --help must stay quick.

    return ContainerOptions()
