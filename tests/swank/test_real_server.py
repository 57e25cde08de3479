"""The client against a real SBCL."""

import socket

import pytest
import trio

from swank_bridge import wire
from swank_bridge.swank import (
    ConnectionClosed,
    FrameTooLarge,
    RequestAborted,
    RequestRejected,
    UnreadableReply,
    connect_swank,
    open_swank,
    read_slime_secret,
)
from swank_bridge.wire import Keyword, Symbol

pytestmark = pytest.mark.usefixtures("deadline")


def call(name, *arguments):
    return [Symbol(name), *arguments]


def source(text):
    return call("cl:eval", call("cl:read-from-string", text))


async def expect(lisp, form, value):
    assert await lisp.request(form) == value


async def expect_error(lisp, form, error, **options):
    with pytest.raises(error):
        await lisp.request(form, **options)


async def test_text_arrives_unchanged_in_both_directions(lisp):
    text = 'a\n\t"b" \\n λ🙂\r\0'
    assert await lisp.request(call("cl:length", text)) == len(text)
    assert await lisp.request(call("cl:identity", text * 50_000)) == text * 50_000


async def test_awkward_atoms(lisp):
    value = await lisp.request(source(r"'(:|a b| :a[0] #\( 1/2 1.5d0 (1 . 2))"))
    assert value == [
        Symbol(":|a b|"),
        Keyword("a[0]"),
        Symbol("#\\("),
        Symbol("1/2"),
        1.5,
        [1, Symbol("."), 2],
    ]


async def test_the_package_is_the_requests_own(lisp):
    form = call("cl:package-name", Symbol("swank::*buffer-package*"))
    assert await lisp.request(form, package="KEYWORD") == "KEYWORD"


async def test_concurrent_requests_get_their_own_replies(lisp, events):
    async with trio.open_nursery() as slow:
        slow.start_soon(expect, lisp, source('(swank::y-or-n-p-in-emacs "Go on?")'), True)
        question = await events.next(wire.YOrNP)
        async with trio.open_nursery() as quick:
            for number in range(30):
                quick.start_soon(expect, lisp, call("cl:*", number, 2), number * 2)
        lisp.answer(question, True)


@pytest.mark.parametrize(
    ("form", "options", "error"),
    [
        (call("no-such-package:f"), {}, RequestRejected),
        (1, {"thread": 999_999_999}, RequestRejected),
        (call("cl:abort"), {}, RequestAborted),
        (call("cl:find-package", "CL"), {}, UnreadableReply),
        ("a" * wire.MAX_PAYLOAD, {}, FrameTooLarge),
    ],
    ids=["unreadable form", "unknown thread", "aborted", "unreadable value", "too large"],
)
async def test_a_failed_request_leaves_the_connection_usable(lisp, form, options, error):
    await expect_error(lisp, form, error, **options)
    await expect(lisp, 1, 1)


async def test_an_error_waits_in_the_debugger(lisp, events):
    async with trio.open_nursery() as nursery:
        nursery.start_soon(expect, lisp, source('(progn (cerror "Go on." "Oops.") 42)'), 42)
        stop = await events.next(wire.Debug)
        assert (stop.level, stop.message, stop.condition_type) == (1, "Oops.", "SIMPLE-ERROR")
        assert stop.restarts[0] == wire.Restart("CONTINUE", "Go on.")
        assert stop.frames[0].number == 0
        assert len(stop.pending) == 1
        assert await events.next(wire.DebugActivate) == wire.DebugActivate(stop.thread, 1)
        restart = call("swank:invoke-nth-restart-for-emacs", 1, 0)
        await expect_error(lisp, restart, RequestAborted, thread=stop.thread)
    assert await events.next(wire.DebugReturn) == wire.DebugReturn(stop.thread, 1)


async def test_interrupting_a_loop(lisp, events):
    # SWANK only queues an interrupt that comes while the thread is still sending its number.
    form = source(
        """(progn (swank::background-message "~D" (swank::current-thread-id))
                  (loop (swank/backend:check-slime-interrupts)))"""
    )
    async with trio.open_nursery() as nursery:
        nursery.start_soon(expect_error, lisp, form, RequestAborted)
        thread = int((await events.next(wire.BackgroundMessage)).text)
        lisp.interrupt(thread)
        assert (await events.next(wire.Debug)).thread == thread
        await expect_error(lisp, call("swank:throw-to-toplevel"), RequestAborted, thread=thread)


async def test_pings_are_answered_and_events_keep_their_order(lisp, events):
    await lisp.request(source("(dotimes (i 1000) (swank::send-to-emacs `(:channel-send 1 ,i)))"))
    sent = [event.message for event in events.seen if isinstance(event, wire.ChannelSend)]
    assert sent == list(range(1000))
    assert not any(isinstance(event, wire.Ping | wire.Return) for event in events.seen)


async def test_the_repl_prints_and_reads(lisp, events):
    await lisp.request(call("swank:swank-require", Keyword("swank-repl")))
    await lisp.request(call("swank-repl:create-repl", None))
    form = call("swank-repl:listener-eval", "(progn (princ (read-line)) (finish-output) 1)")
    async with trio.open_nursery() as nursery:
        nursery.start_soon(lambda: lisp.request(form, thread=Keyword("repl-thread")))
        lisp.answer_read_string(await events.next(wire.ReadString), "hello\n")
    assert (await events.next(wire.WriteString)).text == "hello"


async def test_questions_for_the_editor(lisp, events):
    async with trio.open_nursery() as nursery:
        nursery.start_soon(expect, lisp, call("swank::read-from-minibuffer-in-emacs", "?"), "a")
        lisp.answer(await events.next(wire.ReadFromMinibuffer), "a")
        nursery.start_soon(expect, lisp, call("swank:eval-in-emacs", 1), 2)
        lisp.answer_eval(await events.next(wire.Eval), 2)
        nursery.start_soon(expect_error, lisp, call("swank:eval-in-emacs", 1), RequestAborted)
        lisp.refuse_eval(await events.next(wire.Eval))
        nursery.start_soon(lisp.request, source("(swank:inspect-in-emacs 1 :wait t)"))
        lisp.dismiss_inspector(await events.next(wire.Inspect))


async def test_a_cancelled_request_is_forgotten(lisp, events):
    async with trio.open_nursery() as nursery:
        nursery.start_soon(lisp.request, source('(swank::y-or-n-p-in-emacs "Go on?")'))
        question = await events.next(wire.YOrNP)
        nursery.cancel_scope.cancel()
    assert not lisp._pending
    lisp.answer(question, True)
    await expect(lisp, 1, 1)


async def test_death_ends_every_pending_request(own_server, events, nursery):
    lisp = await connect_swank(nursery, "127.0.0.1", own_server.port, on_event=events)
    async with trio.open_nursery() as requests:
        for _ in range(3):
            requests.start_soon(expect_error, lisp, call("cl:error", "Oops."), ConnectionClosed)
            await events.next(wire.Debug)
        own_server.process.kill()
    reason = await lisp.wait_closed()
    assert lisp.closed
    assert reason.peer_spoke
    assert reason.__cause__ is None
    await expect_error(lisp, 1, ConnectionClosed)


async def test_slime_secret(own_server, monkeypatch):
    monkeypatch.setenv("HOME", str(own_server.home))
    assert read_slime_secret() is None
    (own_server.home / ".slime-secret").write_bytes(b'open "sesame"\r\nsecond line\n')
    async with open_swank("127.0.0.1", own_server.port, secret=read_slime_secret()) as lisp:
        await expect(lisp, call("swank::slime-secret"), 'open "sesame"\r')


async def test_open_swank_closes_and_raises_no_group(server):
    with pytest.raises(RequestAborted):
        async with open_swank("127.0.0.1", server.port) as lisp:
            await lisp.request(call("cl:abort"))
    assert lisp.closed


async def test_a_closed_port_is_an_os_error():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(OSError, match=r"127\.0\.0\.1"):
            async with open_swank(*unused.getsockname()):
                pass
