import argparse

from swank_bridge import limits
from swank_bridge.cli.common import call_once, prepare, text_or_stdin


def run(arguments: argparse.Namespace) -> int:
    given = {
        "code": text_or_stdin(arguments.code),
        "package": arguments.package,
        "timeout": arguments.timeout or limits.TIMEOUT_SECONDS,
        # Nobody could come back to a job.
        "on_error": "abort",
        "on_timeout": "cancel",
    }
    return call_once(prepare(arguments), "lisp_eval", given)
