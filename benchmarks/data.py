"""A million numbers, into and out of the image."""

import json
import random
from functools import partial

from benchmarks.clients import open_mcp
from benchmarks.timing import medians, report

COUNT = 1_000_000
ROUNDS = 3


def run() -> None:
    generator = random.Random(1)
    samples = {
        "floats": json.dumps([generator.random() for _ in range(COUNT)]),
        "integers": json.dumps([generator.randrange(COUNT) for _ in range(COUNT)]),
    }
    with open_mcp() as bridge:
        data, cases = partial(bridge.call, "lisp_data", timeout=300), {}
        for kind, text in samples.items():
            cases[f"A million {kind} in"] = partial(
                data, "*X*", action="set", name="*x*", json=text
            )
            cases[f"A million {kind} out"] = partial(data, "[cut", action="get", code="*x*")
        report(medians(cases, ROUNDS), {})
