"""Errors of the wire format. The type says whose fault it is."""


class SwankError(Exception):
    """The base of every error that `swank_bridge.wire` and `swank_bridge.swank` define."""


class ProtocolError(SwankError):
    """The peer sent something that is not SWANK."""


class FrameTooLarge(SwankError):
    """We tried to send more than a frame's header can count. Nothing was sent."""


def excerpt(data: str | bytes, limit: int = 60) -> str:
    """Quote the start of `data` for an error message."""
    return repr(data[:limit]) + ("..." if len(data) > limit else "")
