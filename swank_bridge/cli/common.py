"""What the commands that reach an image have in common."""

import argparse
import logging
import logging.handlers
import sys
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeVar, TypeVarTuple

import trio

from swank_bridge.cli.container_flags import container_options
from swank_bridge.errors import BridgeError
from swank_bridge.folders import may_be_project
from swank_bridge.images.settings import Settings
from swank_bridge.server.bridge import open_bridge
from swank_bridge.toolkit.toolbox import Response

_T = TypeVar("_T")
_Arguments = TypeVarTuple("_Arguments")


def prepare(arguments: argparse.Namespace, level: int = logging.ERROR) -> Settings:
    """Set up logging, and return the settings that the flags give."""
    _start_logging(arguments.log_file, logging.DEBUG if arguments.debug else level)
    arguments.project_given = arguments.project is not None
    arguments.project = find_project(arguments.project)
    return settings_of(arguments)


def settings_of(arguments: argparse.Namespace) -> Settings:
    """Return the flags as settings, unless they contradict each other."""
    arguments.container = container_options(arguments)
    names = {field.name for field in fields(Settings)}
    settings = Settings(
        **{k: v for k, v in vars(arguments).items() if k in names and v is not None}
    )
    settings.check()
    return settings


def find_project(given: Path | None) -> Path | None:
    if given:
        if not given.is_dir():
            raise BridgeError("bad-argument", f"--project {given} is not a folder.")
        return given.resolve()
    try:
        here = Path.cwd().resolve()
    except OSError:
        return None
    return here if may_be_project(here) else None


def _start_logging(file: Path | None, level: int) -> None:
    handler: logging.Handler = logging.StreamHandler(sys.stderr)
    if file:
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
            if not file.exists():
                file.touch(mode=0o600)
            handler = logging.handlers.RotatingFileHandler(
                file, maxBytes=10_000_000, backupCount=1, encoding="utf-8", errors="replace"
            )
        except OSError as error:
            raise BridgeError("bad-argument", f"Cannot write to --log-file: {error}") from error
        level = min(level, logging.INFO)
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", handlers=[handler])
    logging.getLogger("swank_bridge").setLevel(level)


def run_async(function: Callable[[*_Arguments], Awaitable[_T]], *arguments: *_Arguments) -> _T:
    """Like `trio.run`, but a lone exception comes out of its groups."""
    try:
        return trio.run(function, *arguments)
    except BaseExceptionGroup as group:
        error: BaseException = group
        while isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1:
            error = error.exceptions[0]
        raise error from None


def call_once(settings: Settings, tool: str, given: Mapping[str, Any]) -> int:
    """Call a tool with no MCP in between, print its reply, and return the exit status."""

    async def call() -> tuple[Response, bool]:
        async with open_bridge(settings) as toolbox:
            answer = await toolbox.call(tool, given)
            return answer, any(job.outcome is None for job in toolbox.workspace.jobs)

    answer, unfinished = run_async(call)
    print(answer.text)
    if unfinished:
        print("; the job ended with this command. A server would have kept it.", file=sys.stderr)
    return int(answer.is_error or unfinished)


def text_or_stdin(text: str) -> str:
    return sys.stdin.buffer.read().decode("utf-8-sig", "replace") if text == "-" else text
