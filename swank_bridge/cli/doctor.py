"""`swank-bridge doctor`: what is installed, what is missing, and the command that fixes it.

Every profile is looked at, but only the needs of the chosen one decide the exit status.
"""

import argparse
import contextlib
import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from swank_bridge import __version__, folders
from swank_bridge.errors import BridgeError
from swank_bridge.launch.choice import PROGRAMS
from swank_bridge.launch.container.engine import ENGINES, Engine
from swank_bridge.launch.find_swank import find_swank, swank_install_hint
from swank_bridge.launch.sandbox import bubblewrap
from swank_bridge.launch.start_files import (
    WAY_WITHOUT_CONTAINER,
    program_here,
    require_files,
    with_files,
)
from swank_bridge.launch.windows import IN_WSL, NATIVE_WINDOWS
from swank_bridge.profile import (
    DEFAULT_PROFILE,
    Profile,
    Transport,
    install_command,
    install_hint,
    list_profiles,
    load_profile,
)

_VERSION_TIMEOUT = 5


@dataclass(frozen=True)
class _Finding:
    status: str  # ok, warning, missing, broken or unsupported
    subject: str
    detail: str
    remedy: str = ""

    @property
    def blocks(self) -> bool:
        return self.status in ("missing", "broken", "unsupported")

    def __str__(self) -> str:
        remedy = f"\n{'':9}To mend it: {self.remedy}" if self.remedy else ""
        return f"{self.status:8} {self.subject}: {self.detail}{remedy}"


def run(arguments: argparse.Namespace) -> int:
    name = arguments.profile or DEFAULT_PROFILE
    needs = list(_check_needs(name, arguments))
    others = [_check_profile(*each) for each in list_profiles().items() if each[0] != name.lower()]
    print(*needs, sep="\n")
    if others:
        print("\nOther profiles", *others, sep="\n")
    print("\nOther places", *_check_programs(), sep="\n")
    blocked = any(finding.blocks for finding in needs)
    print(f"\nProfile {name} {'cannot work yet' if blocked else 'is ready'}.")
    return 1 if blocked else 0


def _check_needs(name: str, arguments: argparse.Namespace) -> Iterator[_Finding]:
    yield _Finding("ok", "swank-bridge", f"{__version__} at {Path(folders.__file__).parent}")
    yield _Finding("ok", "Python", f"{platform.python_version()} at {sys.executable}")
    try:
        profile = with_files(load_profile(name), arguments.core, arguments.load, None)
        if profile.launch:
            require_files(profile.launch)
    except BridgeError as error:
        yield _check_profile(name, error)
    else:
        yield _check_profile(profile.name, profile, chosen=True)
        if profile.launch and profile.launch.boots and not profile.container.image:
            finding = _check_swank(arguments.swank or profile.launch.swank)
            if finding.status == "missing" and profile.fallback and not NATIVE_WINDOWS:
                instead = f"; until then, the plainer profile {profile.fallback} stands in"
                finding = replace(finding, detail=finding.detail + instead)
            yield finding
    yield _check_state_folder(folders.state_home())


def _check_programs() -> Iterator[_Finding]:
    for flag, program, package in PROGRAMS:
        if NATIVE_WINDOWS:
            yield _Finding("unsupported", flag, "launches no Lisp on native Windows", IN_WSL)
        elif (found := shutil.which(program)) is None:
            remedy = install_command({"apt": package}) or ""
            yield _Finding("missing", flag, f"{program} is not on the PATH", remedy)
        elif flag == "--sandbox" and (why := bubblewrap.try_out(found)):
            yield _Finding("broken", flag, f"{found} fails: {why}", bubblewrap.remedy_for(why))
        else:
            yield _Finding("ok", flag, f"{program} at {found}")


def _check_profile(name: str, profile: Profile | BridgeError, *, chosen: bool = False) -> _Finding:
    subject = f"profile {name}"
    if isinstance(profile, BridgeError):
        return _Finding("broken", subject, profile.message)
    if profile.container.image:
        return _check_engine(subject, profile)
    if profile.launch is None:
        return _Finding("ok", subject, f"starts nothing, and attaches to a Lisp on {profile.host}")
    if NATIVE_WINDOWS and profile.transport is Transport.STDIO:
        return _Finding("unsupported", subject, "native Windows runs no plain REPL", IN_WSL)
    environment = os.environ | profile.launch.env
    program = program_here(profile.launch)
    if found := shutil.which(program, path=environment.get("PATH")):
        # Some Lisps take seconds to tell their version, so only the chosen one is asked.
        what = _program_version(found, environment) if chosen else Path(program).name
        return _Finding("ok", subject, f"{what} at {found}")
    problem = "is not an executable file" if os.sep in program else "is not on the PATH"
    return _Finding("missing", subject, f"{program} {problem}", install_hint(profile))


def _check_engine(subject: str, profile: Profile) -> _Finding:
    with contextlib.suppress(BridgeError):
        engine = Engine.find(None, None).command[0]
        detail = f"starts a container of {profile.container.image}, with {engine}"
        if profile.launch is None:
            detail += f". {WAY_WITHOUT_CONTAINER}"
        return _Finding("ok", subject, detail)
    detail = f"{' or '.join(ENGINES)} is not on the PATH"
    remedy = "install Docker or Podman"
    if NATIVE_WINDOWS:
        detail, remedy = "no container is started on native Windows", IN_WSL
    if profile.launch is None:
        way = f"{remedy}. {WAY_WITHOUT_CONTAINER}"
        return _Finding("warning", subject, f"{detail}, so it can only attach to a Lisp", way)
    return _Finding("unsupported" if NATIVE_WINDOWS else "missing", subject, detail, remedy)


def _program_version(program: str, environment: dict[str, str]) -> str:
    try:
        output = subprocess.check_output(
            [program, "--version"],
            stdin=subprocess.DEVNULL,
            stderr=subprocess.STDOUT,
            env=environment,
            timeout=_VERSION_TIMEOUT,
            errors="replace",
        )
    except (OSError, subprocess.SubprocessError):
        output = ""
    return output.strip().partition("\n")[0][:80] or "unknown version"


def _check_swank(given: Path | None) -> _Finding:
    try:
        folder = find_swank(given)
    except BridgeError as error:
        return _Finding("broken", "SWANK", error.message)
    if folder is None:
        detail = "not in ELPA, Quicklisp, ASDF or the system's packages (--swank names a folder)"
        return _Finding("missing", "SWANK", detail, swank_install_hint())
    return _Finding("ok", "SWANK", f"{_swank_version(folder)} at {folder}")


def _swank_version(folder: Path) -> str:
    """Read the version where SWANK does. Debian, which ships it apart from SLIME, adds a file."""
    for name, pattern in (("slime-version", r"(\S+)"), ("slime.el", r";; Version: (\S+)")):
        try:
            text = (folder / name).read_text(encoding="utf-8", errors="replace")
        except OSError:
            continue
        if match := re.search(pattern, text):
            return match[1]
    return "unknown version"


def _check_state_folder(folder: Path) -> _Finding:
    subject = "state folder"
    try:
        nearest = next(each for each in (folder, *folder.parents) if each.exists())
        folders.try_writing(nearest)
    except OSError as error:
        remedy = "set SWANK_BRIDGE_HOME to a folder of your own"
        return _Finding("broken", subject, f"{folder} cannot be written: {error.strerror}", remedy)
    if nearest != folder:
        return _Finding("ok", subject, f"{folder} will be made on first use")
    if NATIVE_WINDOWS:  # There, a folder's mode does not tell who can read it.
        return _Finding("ok", subject, f"{folder} is writable")
    if folder.stat().st_mode & 0o077:
        remedy = shlex.join(["chmod", "700", str(folder)])
        return _Finding("warning", subject, f"{folder} is open to other users", remedy)
    return _Finding("ok", subject, f"{folder} is writable and private")
