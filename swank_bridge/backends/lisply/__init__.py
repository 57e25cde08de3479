"""Lisply: a Lisp that evaluates what is posted to it by HTTP."""

from swank_bridge.backends.lisply.backend import UNSTOPPABLE, LisplyBackend
from swank_bridge.backends.lisply.client import ExtraTool, LisplyClient, read_secret
from swank_bridge.backends.lisply.response import Absent, Refusal, Response

__all__ = [
    "UNSTOPPABLE",
    "Absent",
    "ExtraTool",
    "LisplyBackend",
    "LisplyClient",
    "Refusal",
    "Response",
    "read_secret",
]
