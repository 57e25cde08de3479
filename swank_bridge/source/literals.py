"""Guesses at where a reader macro's literal ends, from the shapes that such literals have."""

import re

_MAX_LENGTH = 100_000
_MAX_DELIMITED = 10_000
_PAIRS = dict(zip("([{<«“", ")]}>»”", strict=True))
_HERE_DOCUMENT = re.compile(r"#(?:<<|[^\w\s\"(])([\w-]++)(?:>|\r?\n)")
_OPENING = re.compile(r"#[0-9]*+(?:[^\w\s]?[A-Za-z]*+|_)(?P<delimiter>[^\w\s)\]}+*.:\\-])")
_SELF_DELIMITING = '/"[{~$%^'
# An escape or an interpolated form hides a delimiter. A list in column 0 is the next form.
_PIECE = re.compile(r"\\.|[$@]\{[^{}\n]*+\}|\n\(|[^\w\s]", re.DOTALL)


def literal_end(text: str, start: int) -> int | None:
    """Return the end of a literal such as #?r/a/, #/a/, #"a"#, #>END or [a] at `start`."""
    limit = start + _MAX_LENGTH
    if text[start] != "#":
        return _closed(text, start)
    if text.startswith('#"', start) and (end := text.find('"#', start + 2, limit)) >= 0:
        return end + 2
    here = _HERE_DOCUMENT.match(text, start, limit)
    if here and (end := text.find(here[1], here.end(), limit)) >= 0:
        at_margin = text.find(f"\n{here[1]}", here.end() - 1, limit) if "\n" in here[0] else -1
        return (at_margin + 1 or end) + len(here[1])
    if text[start + 1] in _SELF_DELIMITING:
        return _closed(text, start + 1)
    opening = _OPENING.match(text, start, limit)
    return _closed(text, opening.start("delimiter")) if opening else None


def _closed(text: str, at: int) -> int | None:
    opener, depth = text[at], 1
    closer = _PAIRS.get(opener, opener)
    for piece in _PIECE.finditer(text, at + 1, at + _MAX_DELIMITED):
        if piece[0] == "\n(":
            break
        depth += -1 if piece[0] == closer else piece[0] == opener
        if not depth:
            is_another = re.fullmatch(r"[\s(]#", text[piece.start() - 2 : piece.start()])
            return None if is_another else piece.end()  # As in (#/init (#/alloc class)).
    return None
