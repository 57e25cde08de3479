"""Characters that JSON allows raw in a string, and that some clients take for a line's end."""

_ESCAPES = {char.encode(): rb"\u%04x" % ord(char) for char in "\x85\u2028\u2029"}


def escape_line_breaks(message: bytes) -> bytes:
    """Return the same JSON without them. It escapes the control characters by itself."""
    if not message.isascii():
        for raw, escaped in _ESCAPES.items():
            message = message.replace(raw, escaped)
    return message
