"""Lisp text without a Lisp: tokens, positions and unbalanced delimiters."""

from swank_bridge.source.balance import Problem, find_problem, nesting_depth
from swank_bridge.source.dialects import syntax_of
from swank_bridge.source.forms import split_forms
from swank_bridge.source.positions import position
from swank_bridge.source.tokens import COMMON_LISP, Kind, Syntax, Token, tokenize

__all__ = [
    "COMMON_LISP",
    "Kind",
    "Problem",
    "Syntax",
    "Token",
    "find_problem",
    "nesting_depth",
    "position",
    "split_forms",
    "syntax_of",
    "tokenize",
]
