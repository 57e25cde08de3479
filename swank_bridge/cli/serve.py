import argparse
import logging

import trio

from swank_bridge.cli.common import prepare
from swank_bridge.server import serve


def run(arguments: argparse.Namespace) -> int:
    trio.run(serve, prepare(arguments, logging.WARNING))
    return 0
