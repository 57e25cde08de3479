"""Jobs over Lisply: each is one request, which nothing can stop or look into."""

import secrets
from collections.abc import Mapping
from typing import Self

import trio

from swank_bridge.backends.events import Ended, Finished, Outcome, Output, Result
from swank_bridge.backends.interface import HttpAddress, Identity, Listener, Operation
from swank_bridge.backends.lisply.client import LisplyClient
from swank_bridge.backends.lisply.response import Absent
from swank_bridge.errors import BridgeError
from swank_bridge.profile import Profile, Transport
from swank_bridge.wire import Sexp

UNSTOPPABLE = "HTTP cannot stop code. The request was dropped, but the Lisp may still run it.\n"


class LisplyBackend:
    def __init__(
        self, nursery: trio.Nursery, profile: Profile, client: LisplyClient, listener: Listener
    ) -> None:
        self.client = client
        self._nursery = nursery
        self._profile = profile
        self._listener = listener
        self._requests: dict[int, trio.CancelScope] = {}
        self._closed = trio.Event()
        self._reason = "the bridge left"
        # Lisply cannot tell one Lisp from the next, so one that was away counts as a new one.
        self.identity = Identity(
            lisp="a Lisply backend", server=str(client.address), life=secrets.token_hex(8)
        )

    @classmethod
    async def connect(
        cls, nursery: trio.Nursery, profile: Profile, address: HttpAddress, listener: Listener
    ) -> Self:
        client = LisplyClient(address)
        await client.greet()
        return cls(nursery, profile, client, listener)

    def start(
        self,
        key: int,
        operation: Operation,
        *,
        package: str | None,
        current_package: str,
        abort_on_error: bool,
    ) -> None:
        if self._profile.transport is Transport.HTTP:  # Another's package may not exist here.
            package = package or current_package
        self._requests[key] = scope = trio.CancelScope()
        self._nursery.start_soon(self._run, key, scope, operation, package)

    async def _run(
        self, key: int, scope: trio.CancelScope, operation: Operation, package: str | None
    ) -> None:
        with scope:
            outcome: Outcome
            try:
                outcome = await self._carry_out(operation, package)
            except Absent:  # The link finds out what became of the Lisp, and tells the jobs.
                self._reason = f"nothing accepts connections at {self.client.address}"
                await self.aclose()
                return
            except BridgeError as error:
                outcome = error
            self._finish(key, outcome)

    async def _carry_out(self, operation: Operation, package: str | None) -> Result:
        if operation.name == "status":
            await self.client.ping()
            return {"package": package or ""}
        if operation.name == "eval":
            return await self.client.evaluate(str(operation.arguments["code"]), package)
        raise BridgeError(
            "unsupported",
            f"This Lisp is reached only by Lisply HTTP, which just evaluates: {operation.name} "
            f"needs SWANK. Use lisp_eval. {self.client.address.why_no_swank}".strip(),
        )

    def _finish(self, key: int, outcome: Outcome) -> None:
        if scope := self._requests.pop(key, None):
            scope.cancel()
            self._listener(key, Finished(outcome))

    def command(self, key: int, operation: Operation) -> None:
        """No job ever stops."""

    def send_input(self, key: int, text: str) -> None:
        """No job ever asks for any."""

    def interrupt(self, key: int) -> None:
        self.cancel(key)

    def cancel(self, key: int, level: int | None = None) -> None:
        if key in self._requests:
            self._listener(key, Output("warnings", UNSTOPPABLE))
            self._finish(key, Ended("cancelled"))

    def tell_person(self, kind: str, fields: Mapping[str, Sexp]) -> None:
        """Nobody joins by HTTP."""

    async def wait_closed(self) -> str:
        await self._closed.wait()
        return self._reason

    async def aclose(self) -> None:
        while self._requests:
            self._requests.popitem()[1].cancel()
        self._closed.set()
