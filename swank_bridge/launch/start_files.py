"""Starting a profile's Lisp on this machine from the user's own core or start-up file."""

import shutil
from pathlib import Path

from swank_bridge.errors import BridgeError
from swank_bridge.launch.roswell import roswell_sbcl
from swank_bridge.profile import DEFAULT_PROFILE, Launch, Profile, load_profile
from swank_bridge.profile.schema import ContainerSection

# By the start of a program's name. A Lisp that loads boot.lisp is given its start-up file by that.
_CORE_OPTIONS = {
    "sbcl": "--core",
    "ccl": "--image-name",
    "lx86cl": "--image-name",
    "clisp": "-M",
    "emacs": "--dump-file",
    "mit-scheme": "--band",
}
_LOAD_OPTIONS = {
    "emacs": "-l",
    "guile": "-l",
    "mit-scheme": "--load",
    "racket": "-f",
    "clojure": "-i",
}
_LOAD_LAST = {"sbcl": ("--load",), "chez": ()}  # These want it behind their other options.
_OTHER_NAMES = {"ccl": ("ccl64", "lx86cl64")}  # Homebrew's, and that of CCL's own download.

WAY_WITHOUT_CONTAINER = "To start it on this machine instead, give --core FILE or --load FILE."


def with_files(profile: Profile, core: Path | None, load: Path | None, impl: str | None) -> Profile:
    """Return the profile that --core and --load make of `profile`. `impl` names a Lisp's profile,
    for one that launches none itself."""
    if not (core or load):
        return profile
    launch = profile.launch or load_profile(impl or DEFAULT_PROFILE).launch
    if launch is None or not (profile.launch or profile.dialect == "common-lisp"):
        raise BridgeError(
            "bad-argument",
            f"Profile {impl or profile.name} launches no Lisp for --core or --load to start. "
            "Choose one that does, such as sbcl.",
        )
    launch = launch.model_copy(update={"core": core or launch.core, "load": load or launch.load})
    # The fallback would start without the files, and so be another Lisp than was asked for.
    changes = {"launch": launch, "container": ContainerSection(), "fallback": None}
    return profile.model_copy(update=changes)


def program_here(launch: Launch) -> str:
    """Return the name that the Lisp's program has on this machine."""
    name = launch.command[0]
    names = (name, *_OTHER_NAMES.get(name, ()), *(roswell_sbcl() if name == "sbcl" else ()))
    return next((one for one in names if shutil.which(one, path=launch.env.get("PATH"))), name)


def require_files(launch: Launch) -> None:
    for what, file in ("core", launch.core), ("start-up file", launch.load):
        if file and not file.is_file():
            raise BridgeError("start-failed", f"The {what} {file} does not exist. Check its name.")


def command_of(launch: Launch, program: str) -> list[str]:
    """Return the command, with the options that make `program` take the core and the file."""
    kind = Path(program).name.lower()
    core, load, last = (
        next((value for name, value in table.items() if kind.startswith(name)), None)
        for table in (_CORE_OPTIONS, _LOAD_OPTIONS, _LOAD_LAST)
    )
    first, rest = [program], list(launch.command[1:])
    if launch.core:
        if not isinstance(core, str):
            raise _unknown("a core", kind, "Give a start-up file with --load")
        first += [core, str(launch.core)]
    if launch.load and not launch.boots:
        if isinstance(load, str):
            first += [load, str(launch.load)]
        elif last is not None:
            rest += [*last, str(launch.load)]
        else:
            raise _unknown("a start-up file", kind, "Load it with lisp_eval")
    return first + rest


def _unknown(what: str, program: str, remedy: str) -> BridgeError:
    return BridgeError(
        "start-failed",
        f"The bridge knows no way to start {program} from {what}. {remedy}, or put the program's "
        "own option into the profile's launch.command.",
    )
