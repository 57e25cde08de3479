"""The command line. Each command is a module with a `run`, imported only when it is chosen."""

import io
import os
import sys
from collections.abc import Sequence

from swank_bridge.cli.parser import parse
from swank_bridge.errors import BridgeError
from swank_bridge.importing import load
from swank_bridge.store.faults import unexpected


def main(words: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr) if sys.platform == "win32" else ():
        # Windows would write to a pipe in its code page, which has no λ.
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors=stream.errors)
    arguments = parse(sys.argv[1:] if words is None else words)
    try:
        status: int = load(f"{__name__}.{arguments.command}").run(arguments)
        sys.stdout.flush()
    except BridgeError as error:
        print(error, file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # As behind `| head`. Python would flush again on its way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        if (failure := unexpected(error)).code != "storage":
            raise
        print(failure, file=sys.stderr)
        return 1
    return status
