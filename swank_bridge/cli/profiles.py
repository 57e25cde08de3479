"""`swank-bridge profiles`: list the profiles, or show one with all that it inherits."""

import argparse
import sys

import yaml

from swank_bridge import folders
from swank_bridge.errors import BridgeError
from swank_bridge.profile import Capability, Profile, Transport, list_profiles, load_profile


def run(arguments: argparse.Namespace) -> int:
    if arguments.name is None and arguments.check is None:
        _print_list(getattr(arguments, "joinable", False))
    elif arguments.check is not None:
        from swank_bridge.cli.check_profile import check

        return check(arguments)
    else:
        _print(_as_yaml(load_profile(arguments.name)))
    return 0


def _print(text: str) -> None:
    """Print a profile's own words, escaping any that the terminal's encoding lacks."""
    encoding = sys.stdout.encoding or "utf-8"
    print(text.rstrip().encode(encoding, "backslashreplace").decode(encoding))


def _joinable(profile: Profile | BridgeError) -> bool:
    """Whether it starts a Lisp that SLIME or SLY can work in beside an agent."""
    if isinstance(profile, BridgeError) or not (profile.launch or profile.container.image):
        return False
    swank = profile.transport is Transport.SWANK and profile.dialect == "common-lisp"
    return swank and Capability.THREADS in profile.capabilities


def _print_list(only_joinable: bool) -> None:
    profiles = {k: v for k, v in list_profiles().items() if _joinable(v) or not only_joinable}
    width = max(map(len, profiles), default=0)
    for name, profile in profiles.items():
        if isinstance(profile, BridgeError):
            summary = f"broken {profile.message}"
        else:
            summary = f"{profile.transport:6} {' '.join(profile.description.split())}"
        _print(f"{name:{width}}  {summary}")
    print(f"Your own profiles go in {folders.user_profiles()}", file=sys.stderr)


def _as_yaml(profile: Profile) -> str:
    """Return text that, saved as a file, is the same profile and extends nothing."""
    keys = profile.model_dump(mode="json", exclude={"name", "path", "extends"}, exclude_none=True)
    keys["capabilities"] = [each.value for each in Capability if each in profile.capabilities]
    if profile.transport is not Transport.STDIO:
        del keys["repl"]
    body = yaml.safe_dump(
        {key: value for key, value in keys.items() if value}, sort_keys=False, allow_unicode=True
    )
    parent = f", which extends {profile.extends}" if profile.extends else ""
    return f"# {profile.path}{parent}\n{body}"
