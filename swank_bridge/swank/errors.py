"""The ways in which a request ends without a value."""

from swank_bridge.wire import SwankError


class RequestAborted(SwankError):
    """The Lisp unwound the request. This is also how a successful restart request ends."""


class RequestRejected(SwankError):
    """The Lisp could not read the request, or has no such thread. Nothing was evaluated."""


class UnreadableReply(SwankError):
    """The request ran, but its value was printed in a way that cannot be read back."""


class ConnectionClosed(SwankError):
    """The connection has ended; `str()` gives the reason.

    `peer_spoke` says whether a valid frame ever arrived. If the peer sent garbage, `__cause__` is
    the `ProtocolError`; otherwise it is None.
    """

    def __init__(self, reason: str, *, peer_spoke: bool = False) -> None:
        super().__init__(reason)
        self.peer_spoke = peer_spoke
