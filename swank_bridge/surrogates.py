"""Lone surrogates, which Python's strings can hold and UTF-8 cannot."""

import re

_SURROGATE = re.compile("[\ud800-\udfff]")


def scrub(text: str) -> str:
    """Replace each with U+FFFD. One in a result takes down the SDK's writer."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)
