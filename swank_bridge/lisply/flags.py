"""lisply-mcp's flags and variables: a flag wins, then the bare variable, then LISPLY_'s."""

import argparse
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from swank_bridge.errors import BridgeError
from swank_bridge.launch.container.options import SERVICES

STARTED = {"http": True, "https": False, "swank": True, "telnet": False}
_OUR_CONTAINER_FLAGS = ("--container-", "--image", "--pull", "--engine")  # Of the flags of `serve`.


def _truth(text: str) -> bool:
    if (word := text.strip().lower()) not in ("true", "yes", "1", "false", "no", "0"):
        raise ValueError("Write true or false.")
    return word in ("true", "yes", "1")


def _port(text: str) -> int:
    if not (text.strip().isdecimal() and 0 < int(text) < 65536):
        raise ValueError("A port is a number from 1 to 65535.")
    return int(text)


def _seconds(text: str) -> float:
    if not (text.strip().isdecimal() and int(text) > 0):
        raise ValueError("Give a number of milliseconds.")
    return int(text) / 1000


@dataclass(frozen=True)
class _Option:
    name: str
    help: str
    read: Callable[[str], Any] = str.strip
    variable: str = ""  # If it is not the name in upper case.
    container_only: bool = False  # Whether only a container heeds it.


_OPTIONS = (
    _Option("backend-host", "where the backend is (127.0.0.1)"),
    *(
        option
        for name, port in SERVICES.items()
        for option in (
            _Option(f"{name}-port", f"inside a container, or on another host ({port})", _port),
            _Option(f"{name}-host-port", "on this machine (the inner port plus 1)", _port),
            _Option(
                f"start-{name}",
                f"serve it ({STARTED[name]})",
                _truth,
                container_only=name != "https",
            ),
        )
    ),
    _Option("image-base-name", "(genworks/gendl)", variable="IMAGE_BASE", container_only=True),
    _Option("image-branch", "(master)", container_only=True),
    _Option(
        "lisp-impl", "ccl or sbcl (ccl)", lambda text: text.strip().lower(), container_only=True
    ),
    _Option("docker-image", "a whole name, in place of those three", container_only=True),
    _Option("docker-socket", "where the engine listens", container_only=True),
    _Option("network-name", "an existing network for the container", container_only=True),
    _Option("auto-start", "start a container if no service answers (True)", _truth),
    _Option("no-use-stdio", "ban mode stdio", _truth),
    _Option("repl-prompt", "the text that the REPL's prompt ends in", container_only=True),
    _Option("eval-timeout", "lisp_eval's default timeout, in ms (30000)", _seconds),
    _Option("request-timeout-ms", "the other tools' default timeout (30000)", _seconds),
    _Option("endpoint-prefix", "(lisply)"),
    _Option("lisp-eval-endpoint", "(lisp-eval)"),
    _Option("ping-endpoint", "(ping-lisp)"),
    _Option("http-request-endpoint", "accepted, and without effect"),
    _Option("admin-secret", "sent with each request; a file or a variable hides it better"),
    _Option("admin-secret-file", "a file that holds it"),
    _Option("admin-secret-header", "(X-Lisply-Secret)"),
    _Option("ca-file", "certificates to trust for HTTPS"),
    _Option("server-name", "the prefix of the tools' names"),
    _Option("log-file", "(lisply-mcp-wrapper.log in the temporary folder)"),
    _Option("debug", "log in detail", _truth, variable="DEBUG_MODE"),
)


@dataclass(frozen=True)
class Flags:
    given: Mapping[str, Any]  # By flag, with no dashes in front. Defaults are not in it.
    mounts: tuple[str, ...]
    others: list[str]  # The words that are not lisply-mcp's.

    def container_settings(self) -> tuple[str, ...]:
        names = [
            option.name
            for option in _OPTIONS
            if option.container_only and option.name in self.given
        ]
        names += ["mount"] * bool(self.mounts)
        ours = [
            word.partition("=")[0] for word in self.others if word.startswith(_OUR_CONTAINER_FLAGS)
        ]
        return (*(f"--{name}" for name in names), *ours)


def read_flags(words: Sequence[str], environment: Mapping[str, str]) -> Flags:
    def variable(name: str) -> tuple[str, str]:
        names = (one for one in (name, f"LISPLY_{name}") if environment.get(one, "").strip())
        return next(((one, environment[one]) for one in names), (name, ""))

    parsed, others = _parser().parse_known_args(words)
    given = {}
    for option in _OPTIONS:
        source, text = f"--{option.name}", getattr(parsed, option.name)
        if not (text and text.strip()):
            source, text = variable(option.variable or option.name.upper().replace("-", "_"))
        if text:
            try:
                given[option.name] = option.read(text)
            except ValueError as error:
                raise BridgeError("bad-argument", f"{source} cannot be {text!r}. {error}") from None
    mounts = map(str.strip, [*parsed.mount, *variable("MOUNTS")[1].split(",")])
    return Flags(given, tuple(filter(None, mounts)), others)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="swank-bridge lisply",
        description="The MCP server, taking lisply-mcp's flags and variables.",
        epilog="The flags of `swank-bridge serve` work too, except --connect, --ssh and --sandbox.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    for option in _OPTIONS:
        names = ["-H"] * (option.name == "backend-host") + [f"--{option.name}"]
        if option.read is _truth:
            add(*names, dest=option.name, nargs="?", const="true", metavar="BOOL", help=option.help)
        else:
            add(*names, dest=option.name, metavar=option.name.split("-")[-1], help=option.help)
    add("--no-auto-start", dest="auto-start", action="store_const", const="false")
    add("--mount", action="extend", nargs="+", default=[], metavar="SOURCE:TARGET")
    return parser
