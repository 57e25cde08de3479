"""Which image to run, and getting it."""

import re
from collections.abc import Callable, Sequence

from swank_bridge.errors import BridgeError
from swank_bridge.launch.container.engine import Engine, EngineError
from swank_bridge.launch.container.options import ContainerOptions

_DEFAULT_REGISTRY = "docker.io"
_REFUSED = re.compile(r"(?i)unauthorized|denied|authentication required|no basic auth|docker login")
_LAYER = re.compile(r"([0-9a-f]{12}): (.+)")


def image_names(options: ContainerOptions, default: str | None) -> tuple[str, ...]:
    """Return the image that is wanted and, if it is named by its branch, the master image too."""
    if options.image or not (options.base or options.branch or options.impl):
        return tuple(filter(None, [options.image or default]))
    name, tag = _split(default or "")
    if not (base := options.base or name):
        return ()
    branch, _, impl = tag.rpartition("-")
    if not branch:
        branch, impl = "master", "ccl"
    suffix = "" if base.endswith("skewed-emacs") else f"-{options.impl or impl}"
    branches = dict.fromkeys([(options.branch or branch).replace("/", "--"), "master"])
    return tuple(f"{base}:{branch}{suffix}" for branch in branches)


def _split(image: str) -> tuple[str, str]:
    image = image.partition("@")[0]
    name, colon, tag = image.rpartition(":")
    return (name, tag) if colon and "/" not in tag else (image, "")


async def obtain(
    engine: Engine, names: Sequence[str], pull: str, progress: Callable[[str], None]
) -> tuple[str, str]:
    """Return the first of `names` that can be had, and a sentence on how that went."""
    troubles: list[str] = []
    for name in names:
        wanted = pull == "always" or (pull == "missing" and not await _is_local(engine, name))
        trouble = await _pull(engine, name, progress) if wanted else ""
        if wanted and not trouble:
            return in_full(name), " ".join([f"Pulled {name}.", *troubles])
        if await _is_local(engine, name):
            return name, " ".join([f"Used the local copy of {name}.", *troubles, trouble]).strip()
        troubles.append(f"{name} is not on this machine. {trouble or 'Pulling is turned off.'}")
    raise BridgeError("start-failed", f"There is no image to run. {' '.join(troubles)}")


async def _is_local(engine: Engine, name: str) -> bool:
    try:
        await engine.run("image", "inspect", "--format={{.Id}}", name)
    except EngineError:
        return False
    return True


async def _pull(engine: Engine, name: str, progress: Callable[[str], None]) -> str:
    """Pull with whatever credentials the engine has stored. Return why that failed, if it did."""
    layers: dict[str, bool] = {}

    def report(line: str) -> None:
        if layer := _LAYER.fullmatch(line.strip()):
            layers[layer[1]] = layer[2] in ("Pull complete", "Already exists")
            line = f"{sum(layers.values())} of {len(layers)} layers"
        progress(f"pulling {name}: {line}")

    progress(f"pulling {name}")
    try:
        await engine.follow("pull", in_full(name), on_line=report)
    except EngineError as error:
        said = error.message.removeprefix("Error response from daemon: ").rstrip(".")
        registry = _registry(name) or _DEFAULT_REGISTRY
        login = f" If the name is right, log in with `{engine.name} login {registry}`."
        return f"It could not be pulled: {said}.{login if _REFUSED.search(said) else ''}"
    return ""


def _registry(name: str) -> str | None:
    host, slash, _ = name.partition("/")
    return host if slash and (host == "localhost" or "." in host or ":" in host) else None


def in_full(name: str) -> str:
    """Name the registry that Docker assumes. Podman assumes none, and refuses to pull."""
    return name if _registry(name) else f"{_DEFAULT_REGISTRY}/{name}"
