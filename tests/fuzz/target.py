"""What a parser must hold to, in a form that both hypothesis and a fuzzer can drive."""

import random
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Target:
    check: Callable  # Takes any bytes, and raises if an invariant does not hold for them.
    seeds: list  # Sound inputs to start from.
    words: list  # Pieces that mean something to the parser.


def as_text(data):
    return data.decode(errors="replace")


def encoded(texts):
    return [text.encode() for text in texts]


def chunks(whole):
    """Cut bytes or text at places that depend on nothing else."""
    sizes, at = random.Random(whole), 0
    while at < len(whole):
        size = sizes.choice([1, 1, 2, 3, 7, 20, 300])
        yield whole[at : at + size]
        at += size
