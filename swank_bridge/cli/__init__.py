"""The command line. Each command is a module with a `run`, imported only when it is chosen."""

import sys
from collections.abc import Sequence

from swank_bridge.cli.parser import parse
from swank_bridge.errors import BridgeError
from swank_bridge.importing import load


def main(words: Sequence[str] | None = None) -> int:
    arguments = parse(sys.argv[1:] if words is None else words)
    try:
        status: int = load(f"{__name__}.{arguments.command}").run(arguments)
    except BridgeError as error:
        print(error, file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return status
