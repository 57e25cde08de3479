"""Warm calls."""

import contextlib
from collections.abc import Sequence
from functools import partial

from benchmarks.clients import BRIDGE, NOOP, STATELESS, open_mcp, open_swank
from benchmarks.rivals import Rival
from benchmarks.timing import Cases, medians, report

ROUNDS = 100
CALLS_A_TURN = 40


def run(rivals: Sequence[Rival]) -> None:
    with contextlib.ExitStack() as stack:
        bridge, noop = stack.enter_context(open_mcp()), stack.enter_context(open_mcp(NOOP))
        new_bridge = stack.enter_context(open_mcp(BRIDGE, STATELESS))
        new_noop = stack.enter_context(open_mcp(NOOP, STATELESS))
        swank = stack.enter_context(open_swank())
        others = [(rival, stack.enter_context(open_mcp(rival.command))) for rival in rivals]

        def fail_and_abort() -> None:
            bridge.eval("(/ 1 0)", "[debugger")
            bridge.call("lisp_debug", "aborted", action="abort")

        bridge.eval("1", "=> 1", timeout=300)
        cases: Cases = {
            "`(+ 1 2)`": partial(bridge.eval, "(+ 1 2)", "=> 3"),
            "stock no-op": partial(noop.eval, "(+ 1 2)", "3"),
            "`(print 3)`": partial(bridge.eval, "(print 3)", "[stdout]"),
            "raw SWANK": partial(swank.eval, "(+ 1 2)"),
            "`(/ 1 0)`, then abort": fail_and_abort,
            "`(+ 1 2)`, 2026-07-28": partial(new_bridge.eval, "(+ 1 2)", "=> 3"),
            "stock no-op, 2026-07-28": partial(new_noop.eval, "(+ 1 2)", "3"),
            **{rival.name: partial(rival.addition.make, server) for rival, server in others},
        }
        report(
            medians(cases, ROUNDS, calls=CALLS_A_TURN),
            {
                "`(+ 1 2)`": ("stock no-op", 1.0),
                "`(print 3)`": ("`(+ 1 2)`", 1.3),
                "`(/ 1 0)`, then abort": ("`(+ 1 2)`", 10),
                "`(+ 1 2)`, 2026-07-28": ("stock no-op, 2026-07-28", 1.0),
                **{rival.name: ("stock no-op", None) for rival in rivals},
            },
        )
