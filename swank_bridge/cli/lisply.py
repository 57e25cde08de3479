"""The server, set up as lisply-mcp would be by the same flags and variables."""

import argparse
import logging
import os
import tempfile
from pathlib import Path

from swank_bridge.cli.common import prepare, run_async
from swank_bridge.cli.parser import parse
from swank_bridge.errors import BridgeError
from swank_bridge.folders import expand_home
from swank_bridge.lisply.flags import read_flags
from swank_bridge.lisply.settings import lisply_settings, make_plan
from swank_bridge.processes import own_ids
from swank_bridge.server import serve


def run(arguments: argparse.Namespace) -> int:
    flags = read_flags(arguments.words, os.environ)
    serving = parse(["serve", *flags.others])
    serving.debug = flags.given.get("debug", False)
    serving.log_file = _log_file(flags.given.get("log-file"))
    settings = prepare(serving, logging.WARNING)
    if settings.names_a_location:
        raise BridgeError(
            "bad-argument", "--connect, --ssh and --sandbox go with `serve`, not with `lisply`."
        )
    plan = make_plan(flags, settings.profile)
    run_async(serve, lisply_settings(flags, plan, settings), serving.http, plan)
    return 0


def _log_file(named: str | None) -> Path | None:
    if named:
        return expand_home(named).absolute()
    path = Path(tempfile.gettempdir(), "lisply-mcp-wrapper.log")
    try:  # The folder is everybody's, and another user's file is no place for our log.
        foreign = path.lstat().st_uid != own_ids()[0]
    except OSError:
        foreign = False
    return None if foreign or path.is_symlink() else path
