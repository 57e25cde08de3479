"""What a sandbox can see, as arguments for bubblewrap."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from swank_bridge.errors import BridgeError
from swank_bridge.folders import (
    RUNTIME,
    cache_folder,
    expand_home,
    shipped,
    state_home,
    user_profiles,
)
from swank_bridge.launch.sandbox import entry
from swank_bridge.launch.sandbox.caps import MIB, Caps
from swank_bridge.launch.sandbox.entry import HOME, SCRATCH
from swank_bridge.launch.windows import refuse_on_windows
from swank_bridge.profile import install_command

PYTHON = Path(sys.executable).resolve()
ENTRY = Path(entry.__file__)

_ISOLATION = (
    *("--unshare-all", "--unshare-user", "--disable-userns", "--cap-drop", "ALL"),
    *("--new-session", "--die-with-parent", "--hostname", "sandbox", "--clearenv"),
)
_DEVICES = ("--proc", "/proc", "--dev", "/dev")
_BY_APPARMOR = re.compile(r"(RTM_NEWADDR: Operation not permitted|uid map: Permission denied)")
_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store", "/gnu/store")
# Not all of /etc, whose secrets root could read.
_ETC = ("alternatives", "common-lisp", "emacs", "ld.so.cache", "localtime", "protocols", "sbclrc")
_ENVIRONMENT = {"HOME": HOME, "LANG": "C.UTF-8", "PATH": "/usr/local/bin:/usr/bin:/bin"}


def find_bubblewrap() -> str:
    refuse_on_windows("The sandbox", "Do without it")
    if found := shutil.which("bwrap"):
        return found
    remedy = install_command({"apt": "bubblewrap"}) or "use the system's package manager"
    raise BridgeError(
        "unsupported",
        "The sandbox needs Linux and bubblewrap, and bwrap is not on the PATH, so no Lisp was "
        "started." + f" To install it: {remedy}" * (sys.platform == "linux"),
    )


def remedy_for(complaint: str) -> str:
    """Return what to do about a failure of bubblewrap, given what it printed."""
    if _BY_APPARMOR.search(complaint):
        return (
            "AppArmor seems to stop bubblewrap, as it does on Ubuntu 24.04. An administrator can "
            "load the profile bwrap-userns-restrict, from the package apparmor-profiles."
        )
    return "It needs bubblewrap 0.8 or newer, and a system that allows user namespaces."


def try_out(program: str) -> str | None:
    """Run an empty sandbox. Return why that failed, if it did."""
    system = [word for path in _SYSTEM for word in ("--ro-bind-try", path, path)]
    try:
        done = subprocess.run(
            [program, *_ISOLATION, *system, *_DEVICES, "/bin/sh", "-c", ":"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=10,
            check=False,
        )
    except (OSError, subprocess.SubprocessError) as error:
        return str(error)
    return (done.stderr.strip() or f"exit status {done.returncode}") if done.returncode else None


def arguments(
    readable: Iterable[Path], environment: Mapping[str, str], caps: Caps
) -> Iterator[str]:
    """Yield the arguments for a sandbox that can read the system, our files and `readable`."""
    yield from _ISOLATION
    for name, value in {**_ENVIRONMENT, **environment}.items():
        yield from ("--setenv", name, value)
    yield from ("--size", str(caps.scratch * MIB), "--tmpfs", SCRATCH, "--dir", HOME)
    shown = [*map(Path, _SYSTEM), *(Path("/etc", name) for name in _ETC), *_ours(), *readable]
    for path in shown:
        _refuse_if_private(path)
        yield from ("--ro-bind-try", str(path), str(path))
    for path in _private_folders_in(shown):
        yield from ("--tmpfs", str(path), "--remount-ro", str(path))
    yield from _DEVICES
    for folder in ("/proc", "/dev", "/"):
        yield from ("--remount-ro", folder)


def installation(program: Path) -> list[Path]:
    """Return a program and the libraries named after it, without what else is installed there."""
    real = program.resolve()
    library = real.parent.parent / "lib"
    return [real, *library.glob(f"{program.name}*"), *library.glob(f"lib{program.name}*")]


def chosen_folders() -> list[Path]:
    """Return what else the user lets the sandbox read."""
    names = os.environ.get("SWANK_BRIDGE_SANDBOX_READ", "").split(os.pathsep)
    return [expand_home(name).absolute() for name in names if name]


def _ours() -> list[Path]:
    python = [PYTHON, Path(sysconfig.get_path("stdlib"))]
    python += Path(sys.base_prefix, "lib").glob("libpython*")
    return [*python, ENTRY, RUNTIME, shipped("elisp")]


def _refuse_if_private(path: Path) -> None:
    if any(each.resolve().is_relative_to(path.resolve()) for each in (Path.home(), Path(SCRATCH))):
        raise BridgeError(
            "bad-argument",
            f"The sandbox cannot show {path}, which is or holds your home folder or {SCRATCH}. "
            "Name a folder of the project's own with --project.",
        )


def _private_folders_in(shown: list[Path]) -> Iterator[Path]:
    """Yield the names under which our own folders would be seen, and must be covered."""
    folders = {each.resolve() for each in (state_home(), cache_folder(), user_profiles())}
    covered: list[Path] = []
    for folder in sorted(filter(Path.is_dir, folders)):
        if not any(map(folder.is_relative_to, covered)):
            covered.append(folder)
            for path in shown:
                if folder.is_relative_to(path.resolve()):
                    yield path / folder.relative_to(path.resolve())
