import argparse
import logging
import os
import sys

from swank_bridge.cli.common import prepare, run_async
from swank_bridge.server import serve

_AT_A_TERMINAL = (
    "This is a server, for an MCP client to start; Ctrl-C ends it. "
    "`swank-bridge --help` lists the commands for people."
)


def run(arguments: argparse.Namespace) -> int:
    settings = prepare(arguments, logging.WARNING)
    if arguments.http is None and os.isatty(0):
        print(_AT_A_TERMINAL, file=sys.stderr)
    run_async(serve, settings, arguments.http)
    return 0
