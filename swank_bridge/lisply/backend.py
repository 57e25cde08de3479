"""Jobs over Lisply: each is one request, which nothing can stop or look into."""

import secrets

import trio

from swank_bridge.backends.events import Ended, Finished, Outcome, Output
from swank_bridge.backends.interface import Backend, JobOptions, Listener
from swank_bridge.errors import BridgeError
from swank_bridge.lisply.client import LisplyClient
from swank_bridge.lisply.response import NotListening
from swank_bridge.profile import Profile, Transport
from swank_bridge.protocol import operations
from swank_bridge.protocol.invocation import Invocation
from swank_bridge.protocol.records import Identity, Record, Status

UNSTOPPABLE = "HTTP cannot stop code. The request was dropped, but the Lisp may still run it.\n"


class LisplyBackend(Backend):
    def __init__(
        self,
        nursery: trio.Nursery,
        profile: Profile,
        client: LisplyClient,
        listener: Listener,
        why_no_swank: str,
        way_to_debugger: str,
    ) -> None:
        self.client = client
        self._why_no_swank = why_no_swank
        self._way_to_debugger = way_to_debugger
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

    def start(self, key: int, invocation: Invocation[Record], options: JobOptions) -> None:
        package = options.package
        if self._profile.transport is Transport.HTTP:  # Else its package may not exist here.
            package = package or options.current_package
        self._requests[key] = scope = trio.CancelScope()
        self._nursery.start_soon(self._run, key, scope, invocation, package)

    async def _run(
        self, key: int, scope: trio.CancelScope, invocation: Invocation[Record], package: str | None
    ) -> None:
        with scope:
            outcome: Outcome
            try:
                outcome = await self._carry_out(invocation, package)
            except NotListening:  # The link finds out what became of the Lisp, and tells the jobs.
                self._reason = f"nothing accepts connections at {self.client.address}"
                await self.aclose()
                return
            except BridgeError as error:
                outcome = error
            self._finish(key, outcome)

    async def _carry_out(self, invocation: Invocation[Record], package: str | None) -> Record:
        if invocation.operation is operations.STATUS:
            await self.client.ping()
            return Status(package=package or "")
        if invocation.operation is operations.EVAL:
            code = str(invocation.arguments["code"])
            return await self.client.evaluate(code, package, self._way_to_debugger)
        raise BridgeError(
            "unsupported",
            "This Lisp is reached only by Lisply HTTP, which just evaluates: "
            f"{invocation.operation.name} needs SWANK. Use lisp_eval. {self._why_no_swank}",
        )

    def _finish(self, key: int, outcome: Outcome) -> None:
        if scope := self._requests.pop(key, None):
            scope.cancel()
            self._listener(key, Finished(outcome))

    def command(self, key: int, invocation: Invocation[Record]) -> None:
        """No job ever stops."""

    def send_input(self, key: int, text: str) -> None:
        """No job ever asks for input."""

    def interrupt(self, key: int) -> None:
        self.cancel(key)

    def cancel(self, key: int, level: int | None = None) -> None:
        if key in self._requests:
            self._listener(key, Output("warnings", UNSTOPPABLE))
            self._finish(key, Ended("cancelled"))

    async def wait_closed(self) -> str:
        await self._closed.wait()
        return self._reason

    async def aclose(self) -> None:
        while self._requests:
            self._requests.popitem()[1].cancel()
        self._closed.set()
