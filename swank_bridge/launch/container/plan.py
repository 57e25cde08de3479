"""The container that a profile and the options ask for, as arguments to `run`."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from swank_bridge.errors import BridgeError
from swank_bridge.launch.container.engine import Engine
from swank_bridge.launch.container.mounts import locate, path_map, writer
from swank_bridge.launch.container.nesting import OwnContainer, find_own_container
from swank_bridge.launch.container.options import SERVICES, ContainerOptions
from swank_bridge.launch.container.pulling import image_names
from swank_bridge.profile import Profile
from swank_bridge.profile.schema import check_image, check_memory, check_mount
from swank_bridge.protocol.paths import PathMap

_ALWAYS = ("--detach", "--interactive", "--init", "--security-opt=no-new-privileges")


@dataclass(frozen=True)
class Service:
    port: int
    host_port: int  # 0 is any free one.


@dataclass(frozen=True)
class Plan:
    engine: Engine
    images: tuple[str, ...]  # Best first.
    services: dict[str, Service]
    flags: tuple[str, ...]
    command: tuple[str, ...]
    paths: PathMap
    shared_network: str | None  # Where we reach it, if we are in a container too.

    @property
    def digest(self) -> str:
        """Equal for two plans that one container can serve."""
        text = json.dumps([self.images, self.flags, self.command])
        return hashlib.sha256(text.encode()).hexdigest()[:16]


def services(profile: Profile, options: ContainerOptions) -> dict[str, Service]:
    """Return those to start: the profile's transport, and whatever else has a port."""
    known, found = dict(profile.ports), {}
    for name in SERVICES:
        port = options.ports.get(name) or known.get(name)
        usual = name == profile.transport or bool(port and name in ("http", "swank"))
        if options.start.get(name, usual):
            host_port = options.host_ports.get(name, known.get(f"{name}_host"))
            found[name] = Service(port or SERVICES[name], host_port or 0)
    return found


async def make_plan(profile: Profile, options: ContainerOptions, project: Path | None) -> Plan:
    section = profile.container
    if not (images := tuple(_checked(check_image, n) for n in image_names(options, section.image))):
        raise BridgeError("bad-argument", f"Profile {profile.name} has no image. Give --image.")
    engine = Engine.find(options.engine, options.docker_socket)
    own = await find_own_container(engine)
    network = _network(options.network or section.network, own)
    texts = [_checked(check_mount, text) for text in (*section.mounts, *options.mounts)]
    located = [locate(text, project, own.outside if own else None) for text in texts]
    mounts = list({mount.target: mount for mount in located}.values())  # The later one wins.
    started = services(profile, options)

    flags = [*_ALWAYS, *_confinement(profile, options), *(f"--volume={one}" for one in mounts)]
    flags += [f"--publish=127.0.0.1:{one.host_port or ''}:{one.port}" for one in started.values()]
    flags += [f"--network={network}"] * bool(network)
    flags += [f"--name={options.name}"] * bool(options.name)
    env = _variables(started)
    if (user := options.user or section.user) is None and (ids := writer(mounts)):
        flags.append(await engine.user_flag(*ids))
        env["HOME"] = "/tmp"  # The image has no home for a user whom it does not know.
    elif user not in (None, "image"):
        flags.append(f"--user={user}")
    flags += [f"--env={k}={v}" for k, v in sorted({**env, **section.env, **options.env}.items())]
    shared = network if own and own.networks else None
    return Plan(
        engine, images, started, tuple(flags), section.command or (), path_map(mounts), shared
    )


def _confinement(profile: Profile, options: ContainerOptions) -> list[str]:
    section = profile.container
    flags = ["--cap-drop=ALL", *(f"--cap-add={name}" for name in section.cap_add)]
    if memory := options.memory or section.memory:
        flags += [f"--memory={_checked(check_memory, memory)}", f"--memory-swap={memory}"]
    if cpus := options.cpus or section.cpus:
        flags.append(f"--cpus={cpus:g}")
    if section.read_only if options.read_only is None else options.read_only:
        flags += ["--read-only", "--tmpfs=/tmp:exec,mode=1777"]
    return flags


def _variables(started: dict[str, Service]) -> dict[str, str]:
    env = {f"START_{name.upper()}": str(name in started).lower() for name in SERVICES}
    for name, service in started.items():
        env[f"{name.upper()}_PORT"] = str(service.port)
        if service.host_port:
            env[f"{name.upper()}_HOST_PORT"] = str(service.host_port)
    return env


def _network(wanted: str | None, own: OwnContainer | None) -> str | None:
    if wanted == "host":
        raise BridgeError(
            "bad-argument",
            "On the network host, the Lisp would be open to other machines. Choose another.",
        )
    if not own or not own.networks:
        return wanted
    if wanted and wanted not in own.networks:
        raise BridgeError(
            "bad-argument",
            f"The bridge is in a container that is not on the network {wanted}, so it could not "
            f"reach the Lisp there. It is on: {', '.join(own.networks)}.",
        )
    return wanted or own.networks[0]


def _checked(check: Callable[[str], str], value: str) -> str:
    try:
        return check(value)
    except ValueError as error:
        raise BridgeError("bad-argument", str(error)) from None
