import argparse
import logging

from swank_bridge.cli.common import prepare, run_async
from swank_bridge.server import serve


def run(arguments: argparse.Namespace) -> int:
    run_async(serve, prepare(arguments, logging.WARNING), arguments.http)
    return 0
