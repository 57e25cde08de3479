import argparse
import json

from swank_bridge.cli.common import call_once, prepare, text_or_stdin
from swank_bridge.errors import BridgeError

_EXAMPLE = """Write them as in '{"code": "(+ 1 2)"}'."""


def run(arguments: argparse.Namespace) -> int:
    try:
        given = json.loads(text_or_stdin(arguments.json))
    except (ValueError, RecursionError) as error:
        raise BridgeError(
            "bad-argument", f"The arguments are not JSON: {error}. {_EXAMPLE}"
        ) from None
    if not isinstance(given, dict):
        raise BridgeError("bad-argument", f"The arguments must be a JSON object. {_EXAMPLE}")
    return call_once(prepare(arguments), arguments.tool, given)
