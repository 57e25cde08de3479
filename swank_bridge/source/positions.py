"""Converting an offset to a line and column."""

_STRETCH = 10_000  # How much of a long line has its tabs expanded at once.


def position(text: str, offset: int) -> tuple[int, int]:
    """Return the line and column of `text[offset]`, both from 1, in characters.

    Only a line feed ends a line, so CRLF counts once.
    """
    return text.count("\n", 0, offset) + 1, offset - text.rfind("\n", 0, offset)


def column(text: str, offset: int) -> int:
    """Return how far from the margin an editor shows `text[offset]`."""
    return column_after(0, text, 0, offset)


def column_after(before: int, text: str, start: int, end: int) -> int:
    """Return the column that `text[start:end]` ends in, if it starts in the column `before`."""
    if (newline := text.rfind("\n", start, end)) >= 0:
        before, start = 0, newline + 1
    if text.find("\t", start, end) < 0:
        return before + end - start
    for at in range(start, end, _STRETCH):
        past_stop = before % 8
        stretch = " " * past_stop + text[at : min(at + _STRETCH, end)]
        before += len(stretch.expandtabs()) - past_stop
    return before


def newline_of(text: str) -> str:
    """Return the line ending that most of the text's lines have."""
    return "\r\n" if text.count("\r\n") * 2 > text.count("\n") else "\n"
