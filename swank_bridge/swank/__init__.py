"""A SWANK client for trio. Values and events are in `swank_bridge.wire`."""

from swank_bridge.swank.connecting import connect_swank, open_swank, read_slime_secret, wrap_swank
from swank_bridge.swank.connection import Connection, EventHandler, Thread
from swank_bridge.swank.errors import (
    ConnectionClosed,
    RequestAborted,
    RequestRejected,
    UnreadableReply,
)
from swank_bridge.wire import FrameTooLarge, ProtocolError, SwankError

__all__ = [
    "Connection",
    "ConnectionClosed",
    "EventHandler",
    "FrameTooLarge",
    "ProtocolError",
    "RequestAborted",
    "RequestRejected",
    "SwankError",
    "Thread",
    "UnreadableReply",
    "connect_swank",
    "open_swank",
    "read_slime_secret",
    "wrap_swank",
]
