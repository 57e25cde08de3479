"""`swank-bridge config`: the entry that starts this server from an MCP client, or from Emacs.

A client may start it in `/` with a bare environment. So every path in the entry is absolute,
and the entry carries the variables that the server would otherwise miss.
"""

import argparse
import importlib.metadata
import json
import os
import re
import shlex
import shutil
import sys
import sysconfig
from collections.abc import Callable
from pathlib import Path
from typing import TypedDict

from swank_bridge import folders
from swank_bridge.profile import Profile, list_profiles, names_a_file

_NAME = "swank-bridge"
_PATH_OPTIONS = ("--project", "--swank", "--log-file", "--core", "--load")
_FOLDER_VARIABLES = ("SWANK_BRIDGE_HOME", "SWANK_BRIDGE_SWANK", "XDG_CONFIG_HOME", "SBCL_HOME")
_AUTOLOADS = ("start", "switch-profile", "status", "activity", "changes", "send", "fix")
_IMPATIENT = ("claude-desktop", "codex")  # They may cancel a call after 60 seconds.


class _Entry(TypedDict):
    command: str
    args: list[str]
    env: dict[str, str]


def run(arguments: argparse.Namespace) -> int:
    if arguments.client == "emacs" and arguments.server_arguments:
        print("Emacs takes no flags. Set lisply-bridge-profile there instead.", file=sys.stderr)
        return 2
    command, *args = _own_command() + _anchor_paths(arguments.server_arguments)
    if arguments.client in _IMPATIENT and not any(w.startswith("--answer-within") for w in args):
        args += ["--answer-within", "50"]
    render, destination = _CLIENTS[arguments.client]
    print(destination, file=sys.stderr)
    print(render(_Entry(command=command, args=args, env=_environment())))
    return 0


# What to run


def _own_command() -> list[str]:
    if runner := _temporary_runner():
        return [*runner, _requirement(), _NAME]
    for script in (Path(sys.argv[0]), Path(sysconfig.get_path("scripts"), _NAME)):
        if script.name == _NAME and (found := shutil.which(script.absolute())):
            return [_absolute(found)]
    return [sys.executable, "-c", "from swank_bridge.cli import main; raise SystemExit(main())"]


def _temporary_runner() -> list[str] | None:
    """If our environment is in the cache of uvx or `pipx run`, return how to have it made again."""
    prefix = Path(sys.prefix)
    if any(re.fullmatch(r"(archive|environments)-v\d+", part) for part in prefix.parts):
        return [os.environ.get("UV") or shutil.which("uv") or "uv", "tool", "run", "--from"]
    if (prefix / "pipx_metadata.json").exists() and (prefix.parent / "CACHEDIR.TAG").exists():
        return [shutil.which("pipx") or "pipx", "run", "--spec"]
    return None


def _requirement() -> str:
    """Return what this copy was installed from, as its installer recorded it (PEP 610)."""
    distribution = importlib.metadata.distribution(_NAME)
    origin = json.loads(distribution.read_text("direct_url.json") or "{}")
    if not origin:
        return f"{_NAME}=={distribution.version}"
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
    lisps = [profile.launch.command[0] for profile in profiles if profile.launch]
    if any(shutil.which(lisp) and not shutil.which(lisp, path=os.defpath) for lisp in lisps):
        variables["PATH"] = os.environ["PATH"]
    return variables


# How each client wants it written


def _json(section: str, **extra: str) -> Callable[[_Entry], str]:
    def render(entry: _Entry) -> str:
        server = extra | {key: value for key, value in entry.items() if value or key == "args"}
        return json.dumps({section: {_NAME: server}}, indent=2, ensure_ascii=False)

    return render


def _claude_command(entry: _Entry) -> str:
    words = ["claude", "mcp", "add", "--scope", "user", _NAME]
    for name, value in entry["env"].items():
        words += ["--env", f"{name}={value}"]
    return shlex.join([*words, "--", entry["command"], *entry["args"]])


def _toml(entry: _Entry) -> str:
    def quote(value: str | list[str]) -> str:
        # TOML's strings are JSON's, less surrogate pairs and a bare DEL.
        return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")

    lines = [
        f"[mcp_servers.{_NAME}]",
        f"command = {quote(entry['command'])}",
        f"args = {quote(entry['args'])}",
    ]
    lines += [f"env.{name} = {quote(value)}" for name, value in entry["env"].items()]
    return "\n".join(lines)


def _lasting_elisp() -> Path:
    """Return a folder with our Emacs Lisp that will not go when a cache is cleaned."""
    if not _temporary_runner():
        return folders.shipped("elisp")
    return shutil.copytree(
        folders.shipped("elisp"), folders.state_folder("elisp"), dirs_exist_ok=True
    )


def _emacs_init(entry: _Entry) -> str:
    def quote(text: str) -> str:
        return '"' + re.sub(r'["\\]', r"\\\g<0>", text) + '"'

    words = [quote(word) for word in (entry["command"], *entry["args"])]
    program = f"'({' '.join(words)})" if entry["args"] else words[0]
    lines = [f"(add-to-list 'load-path {quote(str(_lasting_elisp()))})"]
    lines += [f'(autoload \'lisply-bridge-{name} "lisply-bridge" nil t)' for name in _AUTOLOADS]
    lines.append("(autoload 'lisply-bridge-prefix-map \"lisply-bridge\" nil t 'keymap)")
    lines.append(f"(setq lisply-bridge-program {program})")
    # Emacs has a PATH of its own, which ours must not replace.
    variables = {name: value for name, value in entry["env"].items() if name != "PATH"}
    lines += [f"(setenv {quote(name)} {quote(value)})" for name, value in variables.items()]
    return "\n".join(lines)


_CLIENTS: dict[str, tuple[Callable[[_Entry], str], str]] = {
    "claude-desktop": (
        _json("mcpServers"),
        "Merge this into claude_desktop_config.json (Settings > Developer > Edit Config), "
        "then restart Claude Desktop:",
    ),
    "claude-code": (_claude_command, "Run this command:"),
    "codex": (_toml, "Add this to ~/.codex/config.toml:"),
    "cursor": (
        _json("mcpServers"),
        "Merge this into ~/.cursor/mcp.json, or into a project's .cursor/mcp.json:",
    ),
    "emacs": (
        _emacs_init,
        "Add this to your Emacs init file, which must also set up SLIME or SLY:",
    ),
    "vscode": (
        _json("servers", type="stdio"),
        "Merge this into a project's .vscode/mcp.json, or into the file that "
        '"MCP: Open User Configuration" opens:',
    ),
}
