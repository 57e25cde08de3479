"""One SWANK connection: a reader task, a writer task and the table of pending requests.

A connection ends once, for the first reason that arises. `_end` records the reason and wakes every
pending request; `_run` then closes the stream. Nothing that the peer does raises into the nursery.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeAlias

import trio

from swank_bridge import wire
from swank_bridge.swank.errors import (
    ConnectionClosed,
    RequestAborted,
    RequestRejected,
    UnreadableReply,
)
from swank_bridge.swank.framed import FramedStream
from swank_bridge.wire import Event, Keyword, ProtocolError, Sexp

EventHandler: TypeAlias = Callable[[Event], None]

# A thread's number, True for "any", or a name such as Keyword("repl-thread").
Thread: TypeAlias = int | Keyword

# How long one direction may go on after the other has ended.
_LINGER_SECONDS = 1.0
# A Lisp prints a whole message before it sends any, so a long pause within one is a fault.
_STALL_SECONDS = 10
_FRAMES_PER_TURN = 64

_REX = Keyword("emacs-rex")
_CHANNEL_SEND = Keyword("emacs-channel-send")
_PONG = Keyword("emacs-pong")
_WRITE_DONE = Keyword("write-done")


@dataclass(slots=True)
class _Pending:
    done: trio.Event = field(default_factory=trio.Event)
    reply: Event | None = None


class Connection:
    """A client's end of SWANK. Get one from `connect_swank`, `open_swank` or `wrap_swank`."""

    def __init__(
        self,
        nursery: trio.Nursery,
        stream: trio.abc.Stream,
        secret: str | None,
        on_event: EventHandler | None,
    ) -> None:
        self._framed = FramedStream(stream)
        self._on_event = on_event
        self._ids = itertools.count(1)
        self._pending: dict[int, _Pending] = {}
        self._peer_spoke = False
        self._reason: str | None = None
        self._garbage: ProtocolError | None = None
        self._tasks = trio.CancelScope()
        self._stream_closed = trio.Event()
        if secret is not None:
            self._framed.queue(wire.encode_frame(secret))  # Raw: not a Lisp string.
        nursery.start_soon(self._run, name="SWANK connection")

    @property
    def closed(self) -> bool:
        return self._reason is not None

    async def request(
        self, form: Sexp, *, package: str = "COMMON-LISP-USER", thread: Thread = True
    ) -> Sexp:
        """Evaluate `form` and return its value. Any number of tasks may do so at once.

        Symbols need their package: `cl:+`, not `+`. An error in the Lisp arrives as a `Debug`
        event while this call goes on waiting. Cancelling the call does not stop the Lisp.
        """
        await trio.lowlevel.checkpoint_if_cancelled()
        number = next(self._ids)
        self.send((_REX, form, package, thread, number))
        pending = self._pending[number] = _Pending()
        try:
            await pending.done.wait()
        finally:
            del self._pending[number]
        match pending.reply:
            case wire.Return(value=value):
                return value
            case wire.Abort(reason=reason):
                raise RequestAborted(reason)
            case wire.ReaderError(message=message) | wire.InvalidRpc(message=message):
                raise RequestRejected(message)
            case wire.UnreadableReturn(reason=reason):
                raise UnreadableReply(reason)
        raise self._closed_error()

    def send(self, message: Sexp) -> None:
        """Queue one whole message, behind those sent before it. This never waits."""
        if self._reason is not None:
            raise self._closed_error()
        self._framed.queue(wire.encode_frame(wire.dumps(message)))

    def send_to_channel(self, channel: int, message: Sexp) -> None:
        self.send((_CHANNEL_SEND, channel, message))

    def interrupt(self, thread: Thread) -> None:
        """Stop `thread` in the debugger. True means the thread of the newest request."""
        self.send((Keyword("emacs-interrupt"), thread))

    def answer_read_string(self, question: wire.ReadString, text: str) -> None:
        """Give the thread input. A line needs its newline, and "" is the end of the file."""
        self.send((Keyword("emacs-return-string"), question.thread, question.tag, text))

    def answer(self, question: wire.YOrNP | wire.ReadFromMinibuffer, value: Sexp) -> None:
        """Answer `YOrNP` with a bool, or `ReadFromMinibuffer` with a string or None."""
        self._resume(question.thread, question.tag, value)

    def answer_eval(self, question: wire.Eval | wire.EdRpc, value: Sexp) -> None:
        """Give the value of what the Lisp asked its editor to run."""
        self._resume(question.thread, question.tag, (Keyword("ok"), value))

    def refuse_eval(self, question: wire.Eval | wire.EdRpc) -> None:
        """Decline to run it, which aborts the evaluation that asked."""
        self._resume(question.thread, question.tag, (Keyword("abort"),))

    def dismiss_inspector(self, event: wire.Inspect) -> None:
        """Release the thread that waits for this page to be closed, if one does."""
        if event.thread is not None and event.tag is not None:
            self._resume(event.thread, event.tag, None)

    async def wait_closed(self) -> ConnectionClosed:
        """Wait for the connection to end, and return (not raise) the reason."""
        await self._stream_closed.wait()
        return self._closed_error()

    async def aclose(self) -> None:
        """End pending requests, allow a second for what is queued to leave, and close."""
        self._end("the connection was closed from this side")
        self._linger()
        await self._stream_closed.wait()

    def _resume(self, thread: int, tag: int, value: Sexp) -> None:
        self.send((Keyword("emacs-return"), thread, tag, value))

    async def _run(self) -> None:
        try:
            with self._tasks:
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(self._write)
                    await self._read()
                    self._tasks.cancel()
            self._end("the Lisp stopped reading from the connection")
        finally:
            self._end("the connection's tasks were stopped")
            try:
                await self._framed.close()
            finally:
                self._stream_closed.set()

    async def _write(self) -> None:
        try:
            await self._framed.write_queued()
        except (trio.BrokenResourceError, trio.ClosedResourceError):
            self._linger()  # Let the reader collect what the peer sent before it closed.
        else:
            self._tasks.cancel()

    async def _read(self) -> None:
        decoder = wire.FrameDecoder()
        try:
            while data := await self._receive(decoder):
                decoder.feed(data)
                await self._drain(decoder)
        except ProtocolError as error:
            self._end(f"the peer broke the SWANK protocol: {error}", garbage=error)
        except (trio.BrokenResourceError, trio.ClosedResourceError) as error:
            self._end(f"the connection broke: {error.__cause__ or error}")
        else:
            where = " in the middle of a message" if decoder.buffered else ""
            self._end(f"the Lisp closed the connection{where}")

    async def _receive(self, decoder: wire.FrameDecoder) -> bytes | bytearray:
        if not decoder.buffered:
            return await self._framed.receive()
        with trio.move_on_after(_STALL_SECONDS):
            return await self._framed.receive()
        raise ProtocolError(
            f"it sent {decoder.buffered:,} bytes of a message, then nothing for {_STALL_SECONDS} s"
        )

    async def _drain(self, decoder: wire.FrameDecoder) -> None:
        handled = 0
        while (payload := decoder.next_frame()) is not None:
            event = wire.parse_event(payload)
            self._peer_spoke = True
            if self._reason is None:
                self._dispatch(event)
            handled += 1
            if handled % _FRAMES_PER_TURN == 0:
                await trio.lowlevel.checkpoint()

    def _dispatch(self, event: Event) -> None:
        match event:
            case wire.ChannelSend():
                pass  # The commonest event skips the tests below.
            case wire.Return() | wire.Abort() | wire.UnreadableReturn():
                self._settle(event.id, event)  # If nobody waits, the request was cancelled.
                return
            case wire.InvalidRpc() | wire.ReaderError():
                if event.id is not None and self._settle(event.id, event):
                    return
            case wire.Ping():
                self.send((_PONG, event.thread, event.tag))
                return
            case wire.WriteString() if event.thread is not None:
                self.send((_WRITE_DONE, event.thread))
        if self._on_event is not None:
            self._on_event(event)

    def _settle(self, number: int, reply: Event) -> bool:
        pending = self._pending.get(number)
        if pending is None or pending.reply is not None:
            return False
        pending.reply = reply
        pending.done.set()
        return True

    def _end(self, reason: str, garbage: ProtocolError | None = None) -> None:
        if self._reason is None:
            self._reason, self._garbage = reason, garbage
            self._framed.finish()
            for pending in self._pending.values():
                pending.done.set()

    def _linger(self) -> None:
        self._tasks.deadline = min(self._tasks.deadline, trio.current_time() + _LINGER_SECONDS)

    def _closed_error(self) -> ConnectionClosed:
        # A new one each time: an exception raised in several tasks mixes their tracebacks.
        assert self._reason is not None
        error = ConnectionClosed(self._reason, peer_spoke=self._peer_spoke)
        error.__cause__ = self._garbage
        return error
