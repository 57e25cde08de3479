"""`swank-bridge config`: the entry that starts this server from an MCP client, or from Emacs.

A client may start it in `/` with a bare environment. So every path in the entry is absolute,
and the entry carries the variables that the server would otherwise miss.
"""

import argparse
import importlib.metadata
import json
import os
import re
import shutil
import sys
import sysconfig
from pathlib import Path

from swank_bridge import folders
from swank_bridge.cli.clients import CLIENTS, NAME, Entry, emacs_init
from swank_bridge.cli.common import settings_of
from swank_bridge.cli.parser import parse
from swank_bridge.errors import BridgeError
from swank_bridge.launch.choice import PROGRAMS
from swank_bridge.launch.container.engine import ENGINES
from swank_bridge.launch.start_files import program_here
from swank_bridge.lisply.flags import read_flags
from swank_bridge.profile import Profile, list_profiles, names_a_file

_PATH_OPTIONS = (
    "--project",
    "--swank",
    "--log-file",
    "--core",
    "--load",
    "--admin-secret-file",
    "--ca-file",
)
_FOLDER_VARIABLES = (
    "SWANK_BRIDGE_HOME",
    "SWANK_BRIDGE_SWANK",
    "XDG_CONFIG_HOME",
    "SBCL_HOME",
    "ROSWELL_HOME",
)


def run(arguments: argparse.Namespace) -> int:
    if arguments.client == "emacs" and arguments.server_arguments:
        print("Emacs takes no flags. Set lisply-bridge-profile there instead.", file=sys.stderr)
        return 2
    words = _anchor_paths(arguments.server_arguments)
    _check(words)
    command, *args = _own_command() + words
    entry = Entry(command=command, args=args, env=_environment())
    if arguments.client == "emacs":
        print(
            "Add this to your Emacs init file, which must also set up SLIME or SLY:",
            file=sys.stderr,
        )
        print(emacs_init(entry, _lasting_elisp()))
        return 0
    client, given = CLIENTS[arguments.client], {word.partition("=")[0] for word in args}
    if client.impatient and "--answer-within" not in given:
        entry["args"] += ["--answer-within", "50"]
    if client.project and "--project" not in given:
        entry["args"] += ["--project", client.project]
    text = client.render(entry)
    print(client.destination, file=sys.stderr)
    print(text)
    return 0


def _check(words: list[str]) -> None:
    """Refuse wrong flags now: a client would only say that its server has failed."""
    match words:
        case ["lisply", *rest]:
            words = read_flags(rest, {}).others
        case ["serve", *rest]:
            words = rest
    serving = parse(["serve", *words])
    if serving.http is not None:
        raise BridgeError(
            "bad-argument", "An entry starts a server on stdio. For --http, start it yourself."
        )
    settings_of(serving)


def _own_command() -> list[str]:
    if runner := _temporary_runner():
        return [*runner, _requirement(), NAME]
    name = NAME + sysconfig.get_config_var("EXE")
    for script in (Path(sys.argv[0]), Path(sysconfig.get_path("scripts"), name)):
        if script.name == name and (found := shutil.which(str(script.absolute()))):
            return [_absolute(found)]
    return [sys.executable, "-c", "from swank_bridge.cli import main; raise SystemExit(main())"]


def _temporary_runner() -> list[str] | None:
    """If our environment is in the cache of uvx or `pipx run`, return how to have it made again."""
    prefix = Path(sys.prefix)
    if any(re.fullmatch(r"(archive|environments)-v\d+", part) for part in prefix.parts):
        # $UV has its links resolved, so it may name a folder that an upgrade of uv removes.
        return [shutil.which("uv") or os.environ.get("UV") or "uv", "tool", "run", "--from"]
    if (prefix / "pipx_metadata.json").exists() and (prefix.parent / "CACHEDIR.TAG").exists():
        return [shutil.which("pipx") or "pipx", "run", "--spec"]
    return None


def _requirement() -> str:
    """Return what this copy was installed from, as its installer recorded it (PEP 610)."""
    distribution = importlib.metadata.distribution(NAME)
    origin = json.loads(distribution.read_text("direct_url.json") or "{}")
    if not origin:
        return f"{NAME}=={distribution.version}"
    url: str = origin["url"]
    if vcs := origin.get("vcs_info"):
        revision = vcs.get("requested_revision")
        url = f"{vcs['vcs']}+{url}" + (f"@{revision}" if revision else "")
    return url + (f"#subdirectory={origin['subdirectory']}" if "subdirectory" in origin else "")


def _anchor_paths(arguments: list[str]) -> list[str]:
    remote = any(word.partition("=")[0] == "--ssh" for word in arguments)
    words: list[str] = []
    for word in arguments[1:] if arguments[:1] == ["--"] else arguments:
        option, equals, value = word.partition("=")
        if equals and option.startswith("--"):
            word = f"{option}={_anchor(option, value, remote)}"
        elif words:
            word = _anchor(words[-1], word, remote)
        words.append(word)
    return words


def _anchor(option: str, value: str, remote: bool) -> str:
    """Return an option's value, with any path of this machine in it made absolute."""
    if value.startswith("${"):  # Only the client knows what its variable stands for.
        return value
    if option == "--ssh-path":
        here, separator, there = value.partition("=/")
        return _absolute(here) + separator + there if here and separator else value
    if option in ("--swank", "--core", "--load") and remote:
        return value
    is_path = option in _PATH_OPTIONS or (option == "--profile" and names_a_file(value))
    return _absolute(value) if is_path else value


def _absolute(path: str) -> str:
    # Links are kept: they are how a package manager keeps a path valid across upgrades.
    return os.path.abspath(folders.expand_home(path))  # noqa: PTH100


def _environment() -> dict[str, str]:
    variables = {name: _absolute(v) for name in _FOLDER_VARIABLES if (v := os.environ.get(name))}
    if registry := os.environ.get("CL_SOURCE_REGISTRY"):
        variables["CL_SOURCE_REGISTRY"] = registry
    profiles = [each for each in list_profiles().values() if isinstance(each, Profile)]
    programs = [program_here(profile.launch) for profile in profiles if profile.launch]
    programs += [*ENGINES, *(program for _, program, _ in PROGRAMS)]
    if any(shutil.which(one) and not shutil.which(one, path=os.defpath) for one in programs):
        variables["PATH"] = os.environ["PATH"]
    return variables


def _lasting_elisp() -> Path:
    """Return a folder with our Emacs Lisp that will not go when a cache is cleaned."""
    if not _temporary_runner():
        return folders.shipped("elisp")
    return shutil.copytree(
        folders.shipped("elisp"), folders.state_folder("elisp"), dirs_exist_ok=True
    )
