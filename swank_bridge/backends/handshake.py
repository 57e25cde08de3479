"""From an address to an open session: connecting, the secret, and loading the runtime."""

import contextlib
import itertools
from pathlib import Path

import trio

from swank_bridge.backends import messages, runtime_source
from swank_bridge.backends.interface import SwankAddress
from swank_bridge.errors import BridgeError
from swank_bridge.protocol.records import Identity
from swank_bridge.swank import (
    Connection,
    ConnectionClosed,
    EventHandler,
    connect_swank,
    read_slime_secret,
    wrap_swank,
)
from swank_bridge.wire import Keyword, Sexp, SwankError, Symbol

_GREETING_SECONDS = 8
_LOADING_SECONDS = 180
_BUILT_IN = Keyword("swank-bridge")
_session_numbers = itertools.count(1)


class Handshake:
    connection: Connection  # The latest. Events may arrive on it before the session is open.

    def __init__(
        self, nursery: trio.Nursery, address: SwankAddress, on_event: EventHandler
    ) -> None:
        self._nursery = nursery
        self._address = address
        self._on_event = on_event
        self._our_secret = address.opener.secret if address.opener else address.secret

    async def open(self) -> Identity:
        secret = f"agent {self._our_secret}" if self._our_secret else _users_secret()
        try:
            return await self._open_with(secret)
        except BridgeError as error:
            # A server that wants no secret hangs up on one.
            hung_up = isinstance(error.__cause__, ConnectionClosed)
            if self._our_secret or secret is None or not hung_up:
                raise
            return await self._open_with(None)

    async def _open_with(self, secret: str | None) -> Identity:
        while True:
            try:
                return await self._open_once(secret)
            except BridgeError:
                if not (self._address.opener and await self._address.opener.recover()):
                    raise

    async def _dial(self, secret: str | None) -> Connection:
        address = self._address
        if address.opener:
            stream = await address.opener.open()
            return wrap_swank(self._nursery, stream, secret=secret, on_event=self._on_event)
        return await connect_swank(
            self._nursery, address.host, address.port, secret=secret, on_event=self._on_event
        )

    async def _open_once(self, secret: str | None) -> Identity:
        try:
            with trio.fail_after(_GREETING_SECONDS):
                self.connection = await self._dial(secret)
        except (OSError, UnicodeError, trio.TooSlowError) as error:
            raise BridgeError(
                "connect-failed",
                f"Nothing accepts connections at {self._address}. Check the address, or start a "
                "server in that Lisp with (swank:create-server :port PORT :dont-close t).",
            ) from error
        try:
            return await self._open_session(await self._greet())
        except BaseException:
            with trio.CancelScope(shield=True):
                await self.connection.aclose()
            raise

    async def _greet(self) -> bool:
        """Check that this is SWANK. Return whether it has our operations built in."""
        opener = self._address.opener
        try:
            with trio.fail_after(_GREETING_SECONDS + (opener.seconds if opener else 0)):
                return await self.connection.request((Symbol("swank:ping"), 0)) == _BUILT_IN
        except trio.TooSlowError:
            raise BridgeError(
                "connect-failed",
                f"{self._address} accepts connections but does not answer as SWANK does. If it is "
                "SWANK, it wants another secret than the one in ~/.slime-secret, or it serves "
                "one client at a time and has one.",
            ) from None
        except SwankError as error:
            raise BridgeError(
                "connect-failed",
                f"{self._address} does not speak SWANK, or refused our secret: {error}. "
                "Check the port.",
            ) from error

    async def _open_session(self, built_in: bool) -> Identity:
        options: dict[str, Sexp] = {
            "number": next(_session_numbers),
            "borrowed_listener": not self._our_secret,
            "folder": self._address.folder,
        }
        request: Sexp = (Symbol("swank-bridge:open-session"), *messages.plist(options))
        try:
            with trio.fail_after(_LOADING_SECONDS):
                reply = await self.connection.request(
                    request if built_in else runtime_source.opening_request(options)
                )
            session = messages.fields(reply)
            if "failure" not in session:
                return Identity.model_validate(session)
            cause = session["failure"]
        except trio.TooSlowError:
            cause = f"It took more than {_LOADING_SECONDS} seconds."
        except (SwankError, *messages.MALFORMED) as error:
            cause = str(error)
        raise BridgeError(
            "connect-failed",
            f"The bridge's runtime did not load into the Lisp at {self._address}: {cause}",
        )


def _users_secret() -> str | None:
    """Return the secret that the user keeps for SLIME or, failing that, for SLY."""
    if (secret := read_slime_secret()) is not None:
        return secret
    with contextlib.suppress(OSError):
        content = (Path.home() / ".sly-secret").read_bytes()
        return content.partition(b"\n")[0].decode(errors="replace")
    return None
