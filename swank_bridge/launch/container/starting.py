"""Running a new container, and waiting for what is in it."""

import contextlib
import re
from collections.abc import Callable

import trio

from swank_bridge.errors import BridgeError
from swank_bridge.launch.container.engine import Engine, Facts, Refusal
from swank_bridge.launch.container.plan import Plan
from swank_bridge.launch.container.sockets import is_taken, read_sockets

_LAST_WORDS = 1_500


def check_ports(plan: Plan) -> None:
    for name, service in plan.services.items():
        if service.host_port and not plan.shared_network and is_taken(service.host_port):
            raise BridgeError(
                "start-failed",
                f"Port {service.host_port}, where the container's {name.upper()} would be "
                f"published, is taken. End what listens there, or choose another {name} host port.",
            )


async def run(plan: Plan, image: str, flags: list[str]) -> Facts:
    try:
        made = await plan.engine.run("run", *plan.flags, *flags, image, *plan.command)
    except Refusal as refusal:
        said = refusal.message
        if re.search(r"already allocated|address already in use", said):
            lead = "A port of the container is taken. End what listens there, or choose another."
        elif re.search(r"name .* is already in use", said):
            lead = "Another container has that name, and is left alone. Choose another name."
        else:
            lead = f"The container of {image} could not be started."
        raise BridgeError("start-failed", f"{lead} {plan.engine.name} said: {said}") from None
    if facts := await plan.engine.inspect(made.rpartition("\n")[2]):
        return facts
    raise BridgeError("start-failed", f"The container of {image} was removed as it started.")


def address(plan: Plan, facts: Facts, port: int) -> tuple[str, int] | None:
    """Return where we reach a port of the container."""
    if plan.shared_network:
        return facts.networks[plan.shared_network], port
    return ("127.0.0.1", published) if (published := facts.published(port)) else None


async def await_services(
    plan: Plan, facts: Facts, seconds: float, progress: Callable[[str], None]
) -> None:
    """Wait for SWANK and HTTP, which are the ones that we use."""
    awaited = {
        one.port: name.upper() for name, one in plan.services.items() if name in ("swank", "http")
    }
    hint = "Check that the image serves there, or raise container.timeout."
    pause = 0.05
    with trio.move_on_after(seconds):
        while awaited:
            sockets = await read_sockets(plan.engine, facts)
            if sockets is None and (ended := await exit_report(plan.engine, facts)):
                raise BridgeError("start-failed", f"{facts.image} did not start. {ended}")
            for port, name in list(awaited.items()):
                if (where := address(plan, facts, port)) is None:
                    if ended := await exit_report(plan.engine, facts):
                        raise BridgeError("start-failed", f"{facts.image} did not start. {ended}")
                    raise BridgeError(
                        "start-failed", f"The container's network cannot publish its {name} port."
                    )
                if port in sockets.listening if sockets else await _stays_open(*where):
                    del awaited[port]
                elif sockets and port in sockets.on_loopback:
                    raise BridgeError(
                        "start-failed",
                        f"{name} listens only on the container's own loopback, out of our reach. "
                        f"Have {facts.image} listen on 0.0.0.0; it is published on 127.0.0.1 only.",
                    )
            if awaited:
                progress(f"waiting for {' and '.join(awaited.values())} in {facts.name}")
                await trio.sleep(pause := min(pause * 1.3, 1))
        return
    silent = " or ".join(f"{name} on port {port}" for port, name in awaited.items())
    raise BridgeError(
        "start-failed",
        f"After {seconds:g} seconds {facts.image} had no {silent}. {hint}"
        f"{await _last_words(plan.engine, facts)}",
    )


async def _stays_open(host: str, port: int) -> bool:
    """The last resort. The engine hangs up at once if nothing is behind a published port."""
    with contextlib.suppress(OSError, trio.BrokenResourceError):
        async with await trio.open_tcp_stream(host, port) as stream:
            with trio.move_on_after(0.5):
                return bool(await stream.receive_some())
            return True
    return False


async def exit_report(engine: Engine, facts: Facts) -> str | None:
    """Say how the container ended, if it has."""
    if (now := await engine.inspect(facts.id)) is None:
        return f"The container {facts.name} was removed."
    if now.running:
        return None
    why = ", out of memory" if now.state.get("OOMKilled") else ""
    last = await _last_words(engine, facts)
    return f"The container {facts.name} exited with status {now.state['ExitCode']}{why}.{last}"


async def _last_words(engine: Engine, facts: Facts) -> str:
    with contextlib.suppress(Refusal):
        if words := await engine.run("logs", "--tail=200", facts.id, merged=True):
            half = _LAST_WORDS // 2
            if len(words) > _LAST_WORDS:  # A crash report has its cause on top.
                words = f"{words[:half]}\n[...]\n{words[-half:]}"
            return f" Its last output:\n{words}"
    return ""
