"""Converting an offset to a line and column."""


def position(text: str, offset: int) -> tuple[int, int]:
    """Return the line and column of `text[offset]`, both from 1, in characters.

    Only a line feed ends a line, so CRLF counts once.
    """
    return text.count("\n", 0, offset) + 1, offset - text.rfind("\n", 0, offset)
