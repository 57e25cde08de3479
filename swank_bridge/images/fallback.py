"""The plain REPL that stands in for a Lisp that has no SWANK."""

from swank_bridge.errors import BridgeError
from swank_bridge.images.commons import Commons
from swank_bridge.launch.booted import NoSwank
from swank_bridge.launch.origin import Origin
from swank_bridge.profile import Profile, Transport, load_profile


def fallback_profile(
    profile: Profile, origin: Origin, error: BridgeError, commons: Commons
) -> Profile | None:
    name = profile.fallback
    if not name or origin.kept or not origin.falls_back or not isinstance(error, NoSwank):
        return None
    try:
        instead = load_profile(name)
    except BridgeError as broken:
        commons.note(f"The fallback cannot be used: {broken.message}")
        return None
    if instead.transport is not Transport.STDIO or instead.launch is None:
        commons.note(f"The fallback {name} cannot be used: it launches no REPL on stdio.")
        return None
    return instead
