"""Where one top-level form ends and the next begins."""

from swank_bridge.source.foreign import lex
from swank_bridge.source.tokens import COMMON_LISP, Kind, Syntax

# Each is followed by two expressions: a feature or metadata, and then the form that it applies to.
_TWO_PART_PREFIXES = ("#+", "#-", "^", "#^")


def split_forms(text: str, syntax: Syntax = COMMON_LISP) -> list[str]:
    """Return the top-level forms of a balanced text, without the comments between them.

    Raises ValueError if the text ends where a form must follow, as after a quote.
    """
    forms = []
    depth = pending = 0  # `pending` counts features, metadata and discarded forms still to come.
    first: int | None = None
    for kind, start, end in lex(text, syntax):
        if kind in (Kind.COMMENT, Kind.BLOCK_COMMENT):
            continue
        if first is None and not pending and kind is not Kind.DISCARD:
            first = start
        depth += (kind is Kind.OPEN) - (kind is Kind.CLOSE)
        if depth:
            continue
        if kind in (Kind.PREFIX, Kind.DISCARD):
            pending += kind is Kind.DISCARD or text[start:end] in _TWO_PART_PREFIXES
        elif pending:
            pending -= 1
        else:
            forms.append(text[first:end])
            first = None
    if pending or first is not None:
        raise ValueError("the text ends where a form should follow")
    return forms
