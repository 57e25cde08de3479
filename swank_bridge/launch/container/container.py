"""One container, which several origins may share."""

import contextlib
import os
import re
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import trio

from swank_bridge.backends.interface import Pipes, SwankAddress
from swank_bridge.errors import BridgeError
from swank_bridge.folders import state_folder
from swank_bridge.launch.container import starting
from swank_bridge.launch.container.engine import Info
from swank_bridge.launch.container.foreground import Foreground
from swank_bridge.launch.container.leases import ID, OWNER, PLAN, Leases, containers_lock, owner
from swank_bridge.launch.container.options import ContainerOptions
from swank_bridge.launch.container.plan import Plan, make_plan
from swank_bridge.launch.container.pulling import image_names, obtain
from swank_bridge.profile import Profile


@dataclass
class _Hold:
    plan: Plan
    leases: Leases
    lease: int
    keeper: int
    info: Info


class Container:
    started = False  # Whether this bridge started it, rather than found it running.

    def __init__(
        self,
        profile: Profile,
        options: ContainerOptions,
        project: Path | None,
        note: Callable[[str], None],
        *,
        keep: bool,
    ) -> None:
        self.profile, self.options, self.kept = profile, options, keep
        self._project = project
        self._hold: _Hold | None = None
        self._users: set[object] = set()
        self._lock = trio.Lock()
        self._foreground = Foreground()
        self.progress = ""  # A line on how its start is going.
        self.note = note

    # What is known of it

    @property
    def name(self) -> str | None:
        return self._hold.info.name if self._hold else None

    @property
    def keeper(self) -> int | None:
        """The PID of a process that lives as long as the container, and removes it on SIGTERM."""
        return self._hold.keeper if self._hold else None

    def describe(self) -> str:
        if self._hold is None:
            return "in a container"
        info, kept = self._hold.info, ", kept when the bridge ends" * self.kept
        return f"in container {info.name} of {info.image}{kept}"

    def ignored(self) -> list[str]:
        """Name the settings that have no effect if an existing service is used instead."""
        options, section = self.options, self.profile.container
        named = [f"image {name}" for name in image_names(options, section.image)[:1]]
        named += [f"mount {mount}" for mount in (*section.mounts, *options.mounts)]
        for key in ("name", "network", "user", "memory", "cpus", "read_only", "env"):
            if value := getattr(options, key) or getattr(section, key, None):
                named.append(key if key in ("read_only", "env") else f"{key} {value}")
        return named

    def address(self, service: str) -> tuple[str, int] | None:
        """Return the host and port of a service such as `http`, or None if it is not started."""
        if (hold := self._hold) is None or service not in hold.plan.services:
            return None
        return starting.address(hold.plan, hold.info, hold.plan.services[service].port)

    def swank_address(self) -> SwankAddress:
        if self._hold is None or (where := self.address("swank")) is None:
            raise BridgeError("unsupported", "The container was started without SWANK.")
        paths, project = self._hold.plan.paths, str(self._project)
        mounted = self._project and any(self._project.is_relative_to(p) for p, _ in paths.pairs)
        folder = paths.to_image(project) if mounted else None
        return SwankAddress(*where, paths=paths, remote=True, folder=folder)

    async def repl(self) -> Pipes:
        """Attach to the foreground REPL of a container that this bridge started."""
        if self._hold is None or not self.started:
            raise BridgeError(
                "unsupported", "The container's REPL belongs to the bridge that started it."
            )
        engine, nudge = self._hold.plan.engine, not self.profile.repl.setup
        return await self._foreground.attach(engine, self._hold.info, nudge=nudge)

    async def exit_report(self, seconds: float) -> str | None:
        deadline = trio.current_time() + seconds
        while hold := self._hold:
            try:
                ended = await starting.exit_report(hold.plan.engine, hold.info)
            except BridgeError as error:
                return error.message
            if ended or trio.current_time() >= deadline:
                return ended
            await trio.sleep(0.1)
        return None

    # Getting it

    async def ensure(self, user: object = None) -> None:
        """Reuse or start the container, hold it for `user`, and wait until its services listen.

        It does not look for other services: a port that is taken is an error.
        """
        if not await self._acquire(user, start=self.options.auto_start):
            raise BridgeError(
                "connect-failed",
                f"No Lisp of profile {self.profile.name} is running, and starting a container is "
                "turned off. Start it yourself, or leave out --no-auto-start.",
            )

    async def rejoin(self, user: object = None) -> bool:
        """Like `ensure`, but start nothing. Say whether a matching container runs."""
        return await self._acquire(user, start=False)

    async def _acquire(self, user: object, *, start: bool) -> bool:
        async with self._lock:
            if await self.exit_report(0):
                await self._drop_lease()
            try:
                if self._hold is None:
                    await self._get(start=start)
            except BaseException:
                with trio.move_on_after(10, shield=True):
                    await self._discard(even_if_kept=self.started)
                raise
            finally:
                self.progress = ""
            if self._hold:
                self._users.add(user)
            return self._hold is not None

    async def _get(self, *, start: bool) -> None:
        plan = await make_plan(self.profile, self.options, self._project)
        # Without a service there is only the REPL, which cannot be shared.
        digest = plan.digest if plan.services else secrets.token_hex(8)
        self.started = False
        async with containers_lock():
            await self._reuse(plan, digest)
            if self._hold is None and start:
                starting.check_ports(plan)
        if self._hold is None and start:
            pull = self.options.pull or self.profile.container.pull
            image, how = await obtain(plan.engine, plan.images, pull, self._report)
            async with containers_lock():
                await self._reuse(plan, digest)  # Another bridge may have been quicker.
                if self._hold is None:
                    await self._start(plan, digest, image)
                    self.note(f"Started container {self.name}. {how}")
        if hold := self._hold:
            seconds = self.profile.container.timeout
            await starting.await_services(plan, hold.info, seconds, self._report)
            if self.kept:
                hold.leases.keep()
            self.kept = hold.leases.kept  # Another bridge may have asked to keep it.

    def _report(self, line: str) -> None:
        self.progress = line

    async def _reuse(self, plan: Plan, digest: str) -> None:
        """Join a container that matches, and clear up after keepers that were killed."""
        for info in await plan.engine.labelled({OWNER: owner(), PLAN: digest}):
            leases = Leases.read(state_folder("containers") / info.label(ID))
            if leases and not info.running:
                await leases.remove()
            elif leases and self._hold is None:
                self._hold = _Hold(plan, leases, leases.lease(), leases.keeper(), info)
                self.note(f"Reused container {info.name}, which runs with the same settings.")
        for leases in Leases.all():
            with contextlib.suppress(BridgeError, FileNotFoundError):
                if not await leases.collect():
                    leases.keeper()

    async def _start(self, plan: Plan, digest: str, image: str) -> None:
        self._report(f"starting {image}")
        people = tuple(plan.services[n].port for n in ("swank", "telnet") if n in plan.services)
        leases = Leases.create(plan.engine, people)
        labels = {OWNER: owner(), PLAN: digest, ID: leases.folder.name}
        flags = [f"--label={name}={value}" for name, value in labels.items()]
        if not self.options.name:
            stem = re.sub(r"[^A-Za-z0-9_.-]", "-", self.profile.name)
            flags.append(f"--name=swank-bridge-{stem}-{leases.folder.name}")
        lease = leases.lease()
        with trio.CancelScope(shield=True):  # Cancelling would not stop the engine.
            try:
                keeper = leases.keeper()
                info = await starting.run(plan, image, flags)
            except BaseException:
                os.close(lease)
                await leases.remove()
                raise
        self._hold, self.started = _Hold(plan, leases, lease, keeper, info), True

    # Leaving it

    async def release(self, user: object = None) -> None:
        """Let go for `user`. The container is removed soon after nobody needs it."""
        if user in self._users:
            self._users.remove(user)
            if not self._users:
                await self._discard(even_if_kept=False)

    async def stop(self, user: object = None) -> None:
        """Remove the container now, unless another bridge or a SWANK client is in it."""
        async with self._lock:
            self._users.discard(user)
            hold, started = self._hold, self.started
            if hold is None or await self._discard(even_if_kept=True):
                return
            self.note(f"Container {hold.info.name} was not stopped: somebody else is in it.")
            if self._users:
                with contextlib.suppress(FileNotFoundError):
                    hold.lease = hold.leases.lease()
                    self._hold, self.started = hold, started

    async def _discard(self, *, even_if_kept: bool) -> bool:
        """Drop our lease, and remove the container if nobody needs it. Say whether it is gone."""
        hold = self._hold
        await self._drop_lease()
        with contextlib.suppress(BridgeError):
            for pause in (0, 0.3) if hold else ():  # Our own connection may still be closing.
                await trio.sleep(pause)
                async with containers_lock():
                    if hold and await hold.leases.collect(even_if_kept=even_if_kept):
                        return True
        return False

    async def _drop_lease(self) -> None:
        hold, self._hold = self._hold, None
        if hold:
            os.close(hold.lease)
        await self._foreground.detach()
