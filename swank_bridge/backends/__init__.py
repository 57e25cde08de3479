"""The ways to talk to a Lisp. Each starts jobs and reports on them in the same terms."""

import trio

from swank_bridge.backends.interface import Backend, Endpoint, Listener, Pipes
from swank_bridge.backends.repl import ReplBackend
from swank_bridge.backends.swank import SwankBackend
from swank_bridge.profile import Profile


async def connect(
    nursery: trio.Nursery, profile: Profile, endpoint: Endpoint, listener: Listener
) -> Backend:
    """Open the backend that fits `endpoint`. Its tasks run in `nursery`."""
    if isinstance(endpoint, Pipes):
        return await ReplBackend.connect(nursery, profile, endpoint, listener)
    return await SwankBackend.connect(nursery, endpoint, listener)
