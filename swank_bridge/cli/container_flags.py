"""The flags about containers."""

import argparse
import math
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from swank_bridge.launch.container.options import ContainerOptions


def _processors(text: str) -> float:
    try:
        if 0 < (count := float(text)) < math.inf:
            return count
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f'"{text}" is not a number above 0, such as 1.5')


def add_container_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("containers").add_argument
    add("--image", metavar="NAME", help="run the profile's Lisp in a container of this image")
    add("--image-base-name", metavar="BASE", help="or name the image as BASE:BRANCH-IMPL")
    add("--image-branch", metavar="BRANCH")
    add("--lisp-impl", metavar="IMPL")
    add("--pull", type=str.lower, choices=("always", "missing", "never"), help="default: always")
    add("--mount", metavar="SOURCE:TARGET[:ro]", action="append", default=[], help="repeatable")
    add("--engine", metavar="COMMAND", help="default: docker, or else podman")
    add("--docker-socket", metavar="PATH", help="where the engine listens; it is not mounted")
    add("--no-auto-start", action="store_true", help="use only what is running already")
    add("--container-name", metavar="NAME")
    add("--container-network", metavar="NAME", help="join this network, which must exist")
    add("--container-user", metavar="USER", help="UID:GID, a name, or image for the image's own")
    add("--container-memory", metavar="SIZE", help="such as 4g")
    add("--container-cpus", metavar="COUNT", type=_processors, help="such as 1.5")
    add("--container-read-only", action="store_true", help="but for /tmp and the mounts")


def container_options(arguments: argparse.Namespace) -> "ContainerOptions":
    from swank_bridge.launch.container.options import ContainerOptions  # --help must stay quick.
    from swank_bridge.profile import DEFAULT_PROFILE, names_a_file

    profile = arguments.profile or DEFAULT_PROFILE
    return ContainerOptions(
        profile=(Path(profile).stem if names_a_file(profile) else profile.strip()).lower(),
        image=arguments.image,
        base=arguments.image_base_name,
        branch=arguments.image_branch,
        impl=arguments.lisp_impl,
        pull=arguments.pull,
        mounts=tuple(arguments.mount),
        engine=arguments.engine,
        docker_socket=arguments.docker_socket,
        auto_start=not arguments.no_auto_start,
        name=arguments.container_name,
        network=arguments.container_network,
        user=arguments.container_user,
        memory=arguments.container_memory,
        cpus=arguments.container_cpus,
        read_only=arguments.container_read_only or None,
    )
