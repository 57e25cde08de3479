"""Where to look for a Lisply service, and what to do if there is none."""

import re
from dataclasses import dataclass
from pathlib import Path

from swank_bridge.backends.interface import SwankAddress
from swank_bridge.errors import BridgeError
from swank_bridge.launch.recorded import profile_swank_address, profile_web_address
from swank_bridge.lisply.address import HttpAddress
from swank_bridge.profile import Profile, Transport, load_profile


@dataclass(frozen=True)
class Plan:
    name: str  # Of the image.
    profile: Profile
    http: tuple[HttpAddress, ...]  # In the order in which they are tried.
    swank: SwankAddress | None
    is_local: bool  # Whether a container of ours would be at that host.
    repl: Profile | None = None  # None if the REPL is banned.
    container_settings: tuple[str, ...] = ()  # The flags given that only a container heeds.


def profile_plan(profile: Profile) -> Plan:
    """Return the plan of a profile with `transport: http`."""
    if (where := profile_web_address(profile)) is None:
        raise BridgeError("bad-profile", f"Profile {profile.name} needs ports.http. Add it.")
    address = HttpAddress(*where)
    return Plan(
        name=profile.name.lower(),
        profile=profile,
        http=(address,),
        swank=profile_swank_address(profile),
        is_local=address.is_loopback,
        repl=repl_profile(profile, "", None),
    )


def repl_profile(profile: Profile, implementation: str, prompt: str | None) -> Profile:
    """Return the profile for the Lisp's raw REPL. `prompt` is the text that its prompt ends in."""
    if not profile.patterns.prompt:
        shipped = {path.stem: path for path in Path(__file__).parent.glob("*.yaml")}
        profile = load_profile(str(shipped.get(f"raw-{implementation}", shipped["raw"])))
    patterns = profile.patterns
    if prompt:
        pattern = re.compile(rf"^\S*{re.escape(prompt.strip())} *")
        patterns = patterns.model_copy(update={"prompt": pattern})
    return profile.model_copy(update={"transport": Transport.STDIO, "patterns": patterns})
