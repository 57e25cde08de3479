"""Running a new container, and waiting for what is in it."""

import contextlib
import re
from collections.abc import Callable

import trio

from swank_bridge.errors import BridgeError
from swank_bridge.launch.container.engine import Engine, EngineError, Info
from swank_bridge.launch.container.plan import Plan
from swank_bridge.launch.container.sockets import is_taken, read_sockets
from swank_bridge.launch.stuck import STUCK, in_debugger

_OUTPUT_CHARACTERS = 1_500


def check_ports(plan: Plan) -> None:
    for name, service in plan.services.items():
        if service.host_port and not plan.shared_network and is_taken(service.host_port):
            raise BridgeError(
                "start-failed",
                f"Port {service.host_port}, where the container's {name.upper()} would be "
                f"published, is taken. End what listens there, or choose another {name} host port.",
            )


async def run(plan: Plan, image: str, flags: list[str]) -> Info:
    try:
        made = await plan.engine.run("run", *plan.flags, *flags, image, *plan.command)
    except EngineError as error:
        said = error.message
        if re.search(r"already allocated|address already in use", said):
            lead = "A port of the container is taken. End what listens there, or choose another."
        elif re.search(r"name .* is already in use", said):
            lead = "Another container has that name, and is left alone. Choose another name."
        else:
            lead = f"The container of {image} could not be started."
        raise BridgeError("start-failed", f"{lead} {plan.engine.name} said: {said}") from None
    if info := await plan.engine.inspect(made.rpartition("\n")[2]):
        return info
    raise BridgeError("start-failed", f"The container of {image} was removed as it started.")


def address(plan: Plan, info: Info, port: int) -> tuple[str, int] | None:
    """Return where we reach a port of the container."""
    if plan.shared_network:
        return info.networks[plan.shared_network], port
    return ("127.0.0.1", published) if (published := info.published(port)) else None


async def await_services(
    plan: Plan, info: Info, seconds: float, progress: Callable[[str], None]
) -> None:
    """Wait for SWANK and HTTP, which are the ones that we use."""
    awaited = {
        one.port: name.upper() for name, one in plan.services.items() if name in ("swank", "http")
    }
    hint = "Check that the image serves there, or raise container.timeout."
    pause = 0.05
    with trio.move_on_after(seconds):
        while awaited:
            sockets = await read_sockets(plan.engine, info)
            if sockets is None and (ended := await exit_report(plan.engine, info)):
                raise BridgeError("start-failed", f"{info.image} did not start. {ended}")
            for port, name in list(awaited.items()):
                if (where := address(plan, info, port)) is None:
                    if ended := await exit_report(plan.engine, info):
                        raise BridgeError("start-failed", f"{info.image} did not start. {ended}")
                    raise BridgeError(
                        "start-failed", f"The container's network cannot publish its {name} port."
                    )
                if port in sockets.listening if sockets else await _stays_open(*where):
                    del awaited[port]
                elif sockets and port in sockets.on_loopback:
                    raise BridgeError(
                        "start-failed",
                        f"{name} listens only on the container's own loopback, out of our reach. "
                        f"Have {info.image} listen on 0.0.0.0; it is published on 127.0.0.1 only.",
                    )
            if awaited and in_debugger(last := await _last_output(plan.engine, info)):
                raise BridgeError("start-failed", f"{info.image} {STUCK}{last}")
            if awaited:
                progress(f"waiting for {' and '.join(awaited.values())} in {info.name}")
                await trio.sleep(pause := min(pause * 1.3, 1))
        return
    silent = " or ".join(f"{name} on port {port}" for port, name in awaited.items())
    raise BridgeError(
        "start-failed",
        f"After {seconds:g} seconds {info.image} had no {silent}. {hint}"
        f"{await _last_output(plan.engine, info)}",
    )


async def _stays_open(host: str, port: int) -> bool:
    """The last resort. The engine hangs up at once if nothing is behind a published port."""
    with contextlib.suppress(OSError, trio.BrokenResourceError):
        async with await trio.open_tcp_stream(host, port) as stream:
            with trio.move_on_after(0.5):
                return bool(await stream.receive_some())
            return True
    return False


async def exit_report(engine: Engine, info: Info) -> str | None:
    """Say how the container ended, if it has."""
    if (now := await engine.inspect(info.id)) is None:
        return f"The container {info.name} was removed."
    if now.running:
        return None
    why = ", out of memory" if now.state.get("OOMKilled") else ""
    last = await _last_output(engine, info)
    return f"The container {info.name} exited with status {now.state['ExitCode']}{why}.{last}"


async def _last_output(engine: Engine, info: Info) -> str:
    with contextlib.suppress(EngineError):
        if words := await engine.run("logs", "--tail=200", info.id, merged=True):
            half = _OUTPUT_CHARACTERS // 2
            if len(words) > _OUTPUT_CHARACTERS:  # A crash report has its cause on top.
                words = f"{words[:half]}\n[...]\n{words[-half:]}"
            return f" Its last output:\n{words}"
    return ""
