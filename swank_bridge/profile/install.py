"""The command that installs a missing program on this system."""

import os
import shutil
import sys
from collections.abc import Mapping

from swank_bridge.processes import own_ids
from swank_bridge.profile.schema import Profile


def install_command(packages: Mapping[str, str]) -> str | None:
    """Return the command for this system's package manager, if `packages` has a name for it."""
    # An MCP client may pass a minimal PATH, so the standard places are searched as well.
    path = os.environ.get("PATH", "") + os.pathsep + os.defpath
    if "apt" in packages and sys.platform != "darwin" and shutil.which("apt-get", path=path):
        sudo = "sudo " if own_ids()[0] else ""
        return f"{sudo}apt-get install {packages['apt']}"
    if "brew" in packages and (sys.platform == "darwin" or shutil.which("brew", path=path)):
        return f"brew install {packages['brew']}"
    return None


def install_hint(profile: Profile) -> str:
    """Return the command that installs the profile's Lisp, or advice where there is none."""
    if profile.launch is None:
        return f"start the Lisp yourself, or add launch.command to {profile.path}"
    return install_command(profile.launch.install) or (
        f"install {profile.launch.command[0]}, or give its full path in the profile's "
        "launch.command"
    )
