"""The ways to talk to a Lisp. Each starts jobs and reports on them in the same terms."""

import trio

from swank_bridge.backends.interface import (
    Attempt,
    Backend,
    Endpoint,
    HttpAddress,
    Listener,
    Pipes,
    SwankAddress,
)
from swank_bridge.backends.lisply import LisplyBackend, read_secret
from swank_bridge.backends.repl import ReplBackend
from swank_bridge.backends.swank import SwankBackend
from swank_bridge.errors import BridgeError
from swank_bridge.profile import Profile, Transport


async def connect(
    nursery: trio.Nursery, profile: Profile, endpoint: Endpoint, listener: Listener
) -> Backend:
    """Open the backend that fits `endpoint`. Its tasks run in `nursery`."""
    match endpoint:
        case Pipes():
            return await ReplBackend.connect(nursery, profile, endpoint, listener)
        case HttpAddress():
            return await LisplyBackend.connect(nursery, profile, endpoint, listener)
        case SwankAddress(host, port) if profile.transport is Transport.HTTP:
            address = HttpAddress(host, port, secret=read_secret())
            return await LisplyBackend.connect(nursery, profile, address, listener)
        case SwankAddress():
            return await SwankBackend.connect(nursery, endpoint, listener)
        case Attempt(swank, otherwise):
            try:
                return await SwankBackend.connect(nursery, swank, listener)
            except BridgeError as error:
                instead = await otherwise(error)
            return await connect(nursery, profile, instead, listener)
