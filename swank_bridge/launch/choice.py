"""Where a bridge's images run, by its flags: here, in a container, in a sandbox or behind SSH.

A new place to run a Lisp is an `Origin` in a folder of its own, a few lines in this file, and its
flags in cli/parser.py.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import trio

from swank_bridge.backends.interface import LOOPBACK, SwankAddress
from swank_bridge.errors import BridgeError
from swank_bridge.launch.container.options import ContainerOptions
from swank_bridge.launch.container.origin import ContainerRepl, ServiceOrContainer, container_for
from swank_bridge.launch.origin import Attached, Origin
from swank_bridge.launch.process import LocalProcess
from swank_bridge.launch.recorded import Expected, profile_swank_address
from swank_bridge.launch.repl import ReplProcess
from swank_bridge.launch.resumed import Resumed
from swank_bridge.launch.sandbox import Sandboxed
from swank_bridge.launch.ssh import AttachedThere, Host, RemoteProcess
from swank_bridge.launch.start_files import with_files
from swank_bridge.launch.throwaway import ThrowawayProcess
from swank_bridge.launch.windows import refuse_on_windows
from swank_bridge.profile import Profile, Transport
from swank_bridge.store.checkpoints import Checkpoint
from swank_bridge.store.images import running_images

# A flag, the program that it needs, and Debian's package of that. `doctor` looks for them.
PROGRAMS = (("--ssh", "ssh", "openssh-client"), ("--sandbox", "bwrap", "bubblewrap"))


@dataclass(frozen=True)
class LaunchOptions:
    """Each field takes the value of the flag with its name."""

    project: Path | None = None
    connect: str | None = None
    swank: Path | None = None
    core: Path | None = None
    load: Path | None = None
    keep: bool = False
    container: ContainerOptions = field(default_factory=ContainerOptions)
    ssh: str | None = None
    ssh_path: Sequence[str] = ()
    sandbox: bool = False

    @property
    def names_a_location(self) -> bool:
        return bool(self.connect or self.ssh or self.sandbox or self.core or self.load)

    def applied_to(self, profile: Profile) -> Profile:
        """Return `profile` as --core and --load change it, if it is the one that they are for."""
        if self.container.profile not in (None, "", profile.name.lower()):
            return profile
        return with_files(profile, self.core, self.load, self.container.impl)

    @property
    def remote_host(self) -> Host | None:
        return None if self.ssh is None else Host.parse(self.ssh, self.ssh_path)

    def check(self) -> None:
        """Refuse flags that disagree about where the Lisp runs."""
        given = {
            "--sandbox": self.sandbox,
            "--ssh": self.remote_host,
            "--connect": self.connect,
            "--keep": self.keep,
            "a container image": self.container.image,
            "--core": self.core,
            "--load": self.load,
        }
        for flag, others in (
            ("--sandbox", ("--ssh", "--connect", "--keep", "a container image")),
            ("--ssh", ("--keep", "a container image")),
            ("--core", ("--connect", "a container image")),
            ("--load", ("--connect", "a container image")),
        ):
            if given[flag] and (other := next(filter(given.get, others), None)):
                raise BridgeError(
                    "bad-argument", f"{flag} does not go with {other}. Leave one out."
                )
        if self.ssh_path and not self.ssh:
            raise BridgeError("bad-argument", "--ssh-path needs --ssh.")


def to_launch(
    profile: Profile, options: LaunchOptions, nursery: trio.Nursery, note: Callable[[str], None]
) -> Origin:
    project, swank = options.project, options.swank
    if options.sandbox:
        # With --ssh, --swank names a folder of the other machine.
        return Sandboxed(nursery, profile, project, swank=None if options.ssh else swank)
    if host := options.remote_host:
        if profile.launch is None and (address := profile_swank_address(profile)):
            return AttachedThere(host, address)
        return RemoteProcess(nursery, host, profile, project, swank=swank)
    is_repl = profile.transport is Transport.STDIO
    if container := container_for(profile, options.container, project, note, keep=options.keep):
        return ContainerRepl(container) if is_repl else ServiceOrContainer(container)
    if profile.launch is None:
        return Expected(profile)
    if is_repl:
        if options.keep:
            note(f"Profile {profile.name} is a plain REPL, and cannot be kept.")
        return ReplProcess(profile, project)
    return LocalProcess(profile, project, swank=swank, keep=options.keep)


def to_throw_away(
    profile: Profile, like: Origin, options: LaunchOptions, nursery: trio.Nursery
) -> Origin:
    """Return a fresh Lisp that nobody else can reach, in the same kind of place as `like`."""
    project, swank = options.project, options.swank
    host = None if like.borrowed else options.remote_host
    refuse_on_windows("A clean build", "Leave out clean")
    if like.confined:
        return Sandboxed(nursery, profile, project, swank=None if options.ssh else swank)
    if like.contained or (
        not host and container_for(profile, options.container, project, lambda _: None, keep=False)
    ):
        why = "this Lisp runs in a container, which a second image would share"
    elif profile.launch is None or profile.transport is not Transport.SWANK:
        why = f"profile {profile.name} launches no Lisp with SWANK"
    elif host:
        return RemoteProcess(nursery, host, profile, project, swank=swank)
    else:
        return ThrowawayProcess(profile, project, swank=None if options.ssh else swank, keep=False)
    raise BridgeError(
        "unsupported",
        f"A clean build needs a Lisp of its own, and {why}. Leave out clean, or give as image one "
        "that is launched here: lisp_image start with a profile such as sbcl makes one.",
    )


def can_resume(profile: Profile, options: LaunchOptions) -> bool:
    """Whether this profile's Lisp would be launched as a plain process of this machine."""
    contained = container_for(profile, options.container, None, lambda _: None, keep=False)
    elsewhere = options.sandbox or options.ssh or contained
    return profile.launch is not None and profile.transport is Transport.SWANK and not elsewhere


def to_resume(checkpoint: Checkpoint, profile: Profile, options: LaunchOptions) -> Origin:
    return Resumed(checkpoint, profile, options.project, swank=options.swank, keep=options.keep)


def to_attach(address: SwankAddress, options: LaunchOptions) -> Origin:
    if host := options.remote_host:
        return AttachedThere(host, address)
    for record in running_images() if address.host in LOOPBACK else ():
        if record.port == address.port:  # It is a listener of ours, and wants its secret.
            return Attached(replace(address, host=record.host, secret=record.secret))
    return Attached(address)
