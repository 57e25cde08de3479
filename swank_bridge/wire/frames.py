"""Frames: six hex digits that count the payload's UTF-8 bytes, then the payload."""

import re

from swank_bridge.wire.errors import FrameTooLarge, ProtocolError, excerpt

MAX_PAYLOAD = 0xFFFFFF

_HEADER_SIZE = 6
_NOT_HEX = re.compile(rb"[^0-9a-fA-F]")


def encode_frame(text: str) -> bytes:
    """Frame `text`, or raise `FrameTooLarge`."""
    payload = text.encode()
    if len(payload) > MAX_PAYLOAD:
        raise FrameTooLarge(
            f"the message is {len(payload):,} bytes, and a SWANK frame holds {MAX_PAYLOAD:,}"
        )
    return b"%06x%b" % (len(payload), payload)


class FrameDecoder:
    """Takes bytes in pieces of any size and gives back whole payloads."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    @property
    def buffered(self) -> int:
        """How many bytes have been fed and not yet returned."""
        return len(self._buffer)

    def feed(self, data: bytes | bytearray) -> None:
        self._buffer += data

    def next_frame(self) -> str | None:
        """Return the next payload, or None if more bytes are needed.

        A bad header raises `ProtocolError` at its first bad byte, so a peer that speaks another
        protocol is never waited for. There is no way to resume: every later call raises too.
        """
        buffer = self._buffer
        if _NOT_HEX.search(buffer, 0, _HEADER_SIZE):
            raise ProtocolError(
                f"expected a SWANK frame's six hex digits, got {excerpt(bytes(buffer))}"
            )
        if len(buffer) < _HEADER_SIZE:
            return None
        end = _HEADER_SIZE + int(buffer[:_HEADER_SIZE], 16)
        if len(buffer) < end:
            return None
        # Lisp strings may hold surrogates, and some Lisps encode them as they are.
        text = buffer[_HEADER_SIZE:end].decode(errors="replace")
        del buffer[:end]
        return text
