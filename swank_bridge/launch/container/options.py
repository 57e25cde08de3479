"""What the command line says about a container. Whatever is left unset comes from the profile."""

from collections.abc import Mapping
from dataclasses import dataclass, field

# Each service, with its usual port inside a container.
SERVICES = {"http": 9080, "https": 9443, "swank": 4200, "telnet": 4023}


@dataclass(frozen=True)
class ContainerOptions:
    image: str | None = None  # A whole name, which wins over the next three.
    base: str | None = None
    branch: str | None = None
    impl: str | None = None
    pull: str | None = None  # always, missing or never.
    mounts: tuple[str, ...] = ()  # Each SOURCE:TARGET[:ro], added to the profile's.
    # These three have keys from SERVICES. A host port of 0 is any free one.
    ports: Mapping[str, int] = field(default_factory=dict)
    host_ports: Mapping[str, int] = field(default_factory=dict)
    start: Mapping[str, bool] = field(default_factory=dict)
    env: Mapping[str, str] = field(default_factory=dict)
    engine: str | None = None  # The command. By default docker, or else podman.
    docker_socket: str | None = None  # Where the engine listens. It is never mounted.
    network: str | None = None  # One that exists.
    auto_start: bool = True
    name: str | None = None
    user: str | None = None
    memory: str | None = None
    cpus: float | None = None
    read_only: bool | None = None
    profile: str | None = None  # The name of the one profile that the image and name are for.
