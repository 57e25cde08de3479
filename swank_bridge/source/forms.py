"""Where one top-level form ends and the next begins."""

from swank_bridge.source.tokens import COMMON_LISP, Kind, Syntax, tokenize

# Each takes an expression of its own, a feature or metadata, before the form that it belongs to.
_TWO_PART_PREFIXES = ("#+", "#-", "^", "#^")


def split_forms(text: str, syntax: Syntax = COMMON_LISP) -> list[str]:
    """Return the top-level forms of a balanced text, without the comments between them.

    Raises ValueError if the text ends where a form is still owed, as it does after a quote.
    """
    forms = []
    depth = owed = 0  # `owed` counts the expressions that come before the form proper.
    first: int | None = None
    for kind, start, end in tokenize(text, syntax):
        if kind in (Kind.COMMENT, Kind.BLOCK_COMMENT):
            continue
        if first is None and not owed and kind is not Kind.DISCARD:
            first = start
        depth += (kind is Kind.OPEN) - (kind is Kind.CLOSE)
        if depth:
            continue
        if kind in (Kind.PREFIX, Kind.DISCARD):
            owed += kind is Kind.DISCARD or text[start:end] in _TWO_PART_PREFIXES
        elif owed:
            owed -= 1
        else:
            forms.append(text[first:end])
            first = None
    if owed or first is not None:
        raise ValueError("the text ends where a form should follow")
    return forms
