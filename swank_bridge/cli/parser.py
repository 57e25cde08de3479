"""The commands and their flags."""

import argparse
import math
import re
from collections.abc import Sequence
from pathlib import Path

from swank_bridge import __version__
from swank_bridge.cli.container_flags import add_container_flags
from swank_bridge.folders import expand_home

CLIENTS = (
    "claude-desktop",
    "claude-code",
    "codex",
    "cursor",
    "vscode",
    "eca",
    "mcp.el",
    "agent-shell",
    "emacs",
)


def _path(text: str) -> Path:
    return expand_home(text).absolute()


def _project(text: str) -> Path | None:
    """A client with no folder open leaves ${workspaceFolder} as it is, or makes it empty."""
    return None if re.fullmatch(r"(\$\{[^}]*\})?", text) else _path(text)


def _amount(text: str) -> float:
    try:
        if 0 <= (amount := float(text)) < math.inf:
            return amount
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a number of 0 or more")


def _seconds(text: str) -> float:
    if not (seconds := _amount(text)):
        raise argparse.ArgumentTypeError("no call can answer in 0 seconds; give more")
    return seconds


def _lisp_flags() -> argparse.ArgumentParser:
    flags = argparse.ArgumentParser(add_help=False)
    flags.add_argument("--profile", metavar="NAME|FILE", help="which Lisp (default: sbcl)")
    flags.add_argument("--swank", metavar="DIR", type=_path, help="the folder of swank-loader.lisp")
    add = flags.add_argument
    add("--core", metavar="FILE", type=_path, help="start the Lisp here, from this saved image")
    add("--load", metavar="FILE", type=_path, help="start the Lisp here, and load this file first")
    return flags


def _project_flags() -> argparse.ArgumentParser:
    flags = argparse.ArgumentParser(add_help=False, parents=[_lisp_flags()])
    add = flags.add_argument
    add("--project", metavar="DIR", type=_project, help="the project (default: the current folder)")
    add("--log-file", metavar="FILE", type=_path, help="log here instead of to stderr")
    add("--debug", action="store_true", help="log in detail")
    add_container_flags(flags)
    return flags


def _image_flags() -> argparse.ArgumentParser:
    flags = argparse.ArgumentParser(add_help=False, parents=[_project_flags()])
    add = flags.add_argument
    add("--connect", metavar="HOST:PORT", help="attach to a running SWANK server")
    add("--ssh", metavar="DEST", help="launch the Lisp there, or --connect as seen from there")
    add(
        "--ssh-path", metavar="HERE=THERE", action="append", help="a folder's two names; repeatable"
    )
    add(
        "--sandbox", action="store_true", help="confine every image: no network, no home, no writes"
    )
    add(
        "--tools",
        metavar="SET",
        default="all",
        help="core, all (the default), or names with commas",
    )
    add("--read-only", action="store_true", help="only tools that run none of the caller's code")
    add("--no-sync", dest="sync", action="store_false", help="only report files that have changed")
    add("--keep", action="store_true", help="leave a launched image running at the end")
    add(
        "--answer-within",
        metavar="SECONDS",
        type=_seconds,
        help="answer [running] by then, whatever a call's timeout",
    )
    add(
        "--checkpoint-every",
        metavar="MINUTES",
        type=_amount,
        help="the least time between automatic checkpoints (default: 5; 0 for never)",
    )
    add("--no-journal", dest="journal", action="store_false", help="keep no journal on disk")
    return flags


def _parser() -> tuple[argparse.ArgumentParser, list[str]]:
    parser = argparse.ArgumentParser(
        prog="swank-bridge",
        description="An MCP server that lets an AI agent work in a live Lisp image.",
        epilog="Without a command, it serves. `swank-bridge COMMAND --help` lists the flags.",
    )
    parser.add_argument("--version", action="version", version=f"swank-bridge {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    image = _image_flags()

    def command(name: str, text: str, *flags: argparse.ArgumentParser) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=text, description=text, parents=flags)

    serve = command("serve", "speak MCP on standard input and output", image)
    serve.add_argument("--http", metavar="PORT", type=int, help="speak it by HTTP, on loopback")

    evaluate = command("eval", "evaluate code and print the reply", image)
    evaluate.add_argument("code", metavar="CODE", help="the code, or - for standard input")
    evaluate.add_argument("--package", help="the package to read and evaluate in")
    evaluate.add_argument("--timeout", metavar="SECONDS", help="cancel after this (default: 3600)")

    call = command("call", "call one tool and print the reply", image)
    call.add_argument("tool", metavar="TOOL")
    call.add_argument("json", metavar="JSON", nargs="?", default="{}", help="its arguments, or -")

    command("lisply", "the same server, taking lisply-mcp's flags and variables")
    command("demo", "watch an MCP client debug a function in a live image", _lisp_flags())
    command("doctor", "show what is installed, what is missing and what mends it", _lisp_flags())
    profiles = command("profiles", "list the profiles, show one, or try one on its Lisp", image)
    choice = profiles.add_mutually_exclusive_group()
    choice.add_argument("name", metavar="NAME|FILE", nargs="?", help="show this one")
    choice.add_argument("--check", metavar="NAME|FILE", help="try this one, step by step")
    choice.add_argument("--joinable", action="store_true", help="only those that Emacs can start")
    command("images", "list the running images")
    command("hook", "for Claude Code: check the parentheses of the file that it has just written")

    start = command("start", "start an image that stays, for this project", _project_flags())
    start.add_argument(
        "--hold",
        action="store_true",
        help="for editors: print its record's name, and keep it only until standard input ends "
        "and nobody is connected",
    )
    start.add_argument("--keep", action="store_true", help="with --hold, keep it all the same")
    saving = command("checkpoint", "save this project's shared or kept image", _project_flags())
    saving.add_argument("pid", metavar="PID", type=int, nargs="?", help="another running image")
    stop = command("stop", "end this project's kept image", _project_flags())
    stop.add_argument("pid", metavar="PID", type=int, nargs="?", help="another kept image")
    stop.add_argument("--force", action="store_true", help="even if somebody is in it")

    config = command("config", "print the entry for an MCP client's configuration")
    config.add_argument("client", type=str.lower, choices=CLIENTS)
    config.add_argument(
        "server_arguments", metavar="FLAG", nargs=argparse.REMAINDER, help="flags for the server"
    ).required = False  # Or a missing client would be reported as a missing flag too.
    return parser, list(commands.choices)


def parse(words: Sequence[str]) -> argparse.Namespace:
    if words and words[0] == "lisply":  # Its flags are another program's, and it reads them itself.
        return argparse.Namespace(command="lisply", words=list(words[1:]))
    parser, commands = _parser()
    if not words or (words[0].startswith("-") and words[0] not in ("-h", "--help", "--version")):
        words = _command_first(words, commands)
    return parser.parse_args(words)


def _command_first(words: Sequence[str], commands: list[str]) -> list[str]:
    """Let flags stand before the command, and let the command `serve` be left out."""
    flags = argparse.ArgumentParser(add_help=False, parents=[_image_flags()], prog="swank-bridge")
    flags.add_argument("rest", nargs=argparse.REMAINDER)
    rest = flags.parse_known_args(words)[0].rest
    if rest and rest[0] in commands:
        return [rest[0], *words[: -len(rest)], *rest[1:]]
    return ["serve", *words]
