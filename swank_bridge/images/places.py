"""Where a bridge's images run, by its settings: here, in a container, in a sandbox or far away."""

from dataclasses import replace

from swank_bridge.backends.interface import LOOPBACK, SwankAddress
from swank_bridge.errors import BridgeError
from swank_bridge.images.commons import Commons
from swank_bridge.images.directory import listings
from swank_bridge.images.settings import Settings
from swank_bridge.images.sharing import Expected
from swank_bridge.launch.container import container_origin
from swank_bridge.launch.lisply import Service, profile_plan
from swank_bridge.launch.origin import Attached, Origin, parse_address
from swank_bridge.launch.process import LocalProcess
from swank_bridge.launch.repl import ReplProcess
from swank_bridge.launch.sandbox import Sandboxed
from swank_bridge.launch.ssh import AttachedThere, Host, RemoteProcess
from swank_bridge.profile import Profile, Transport


def to_launch(profile: Profile, settings: Settings, commons: Commons, *, sandbox: bool) -> Origin:
    project, swank = settings.project, settings.swank
    if sandbox or settings.sandbox:
        # With --ssh, --swank names a folder of the other machine.
        return Sandboxed(commons.nursery, profile, project, swank=None if settings.ssh else swank)
    if host := remote_host(settings):
        if profile.launch is None and (port := profile.ports.swank_host or profile.ports.swank):
            return AttachedThere(host, SwankAddress(profile.host, port))
        return RemoteProcess(commons.nursery, host, profile, project, swank=swank)
    if profile.transport is Transport.HTTP:
        plan = profile_plan(profile)
        return Service(plan, settings.container, project, commons.note, keep=settings.keep)
    if boxed := container_origin(profile, settings.container, project, keep=settings.keep):
        return boxed
    if profile.launch is None:
        return Expected(profile)
    if profile.transport is Transport.STDIO:
        if settings.keep:
            commons.note(f"Profile {profile.name} is a plain REPL, and cannot be kept.")
        return ReplProcess(profile, project)
    return LocalProcess(profile, project, swank=swank, keep=settings.keep)


def to_attach(where: str, settings: Settings) -> Origin:
    address = parse_address(where)
    if host := remote_host(settings):
        return AttachedThere(host, address)
    return Attached(_with_secret(address))


def remote_host(settings: Settings) -> Host | None:
    return None if settings.ssh is None else Host.parse(settings.ssh, settings.ssh_paths)


def check_flags(settings: Settings) -> None:
    """Refuse settings that name two places at once."""
    given = {
        "--sandbox": settings.sandbox,
        "--ssh": remote_host(settings),
        "--connect": settings.connect,
        "--keep": settings.keep,
        "a container image": settings.container.image,
    }
    for flag, others in (
        ("--sandbox", ("--ssh", "--connect", "--keep", "a container image")),
        ("--ssh", ("--keep", "a container image")),
    ):
        if given[flag] and (other := next(filter(given.get, others), None)):
            raise BridgeError("bad-argument", f"{flag} does not go with {other}. Leave one out.")
    if settings.ssh_paths and not settings.ssh:
        raise BridgeError("bad-argument", "--ssh-path needs --ssh.")


def _with_secret(address: SwankAddress) -> SwankAddress:
    """Add the secret, if `address` is that of a listener of ours."""
    for listing in listings() if address.host in LOOPBACK else ():
        if listing.port == address.port:
            return replace(address, host=listing.host, secret=listing.secret)
    return address
