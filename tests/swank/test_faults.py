"""The client against a fake peer, for what a real server cannot be made to do."""

import socket

import pytest
import trio
from trio.testing import lockstep_stream_pair, memory_stream_pair, wait_all_tasks_blocked

from swank_bridge import wire
from swank_bridge.swank import ConnectionClosed, ProtocolError, wrap_swank
from swank_bridge.wire import Keyword, encode_frame

pytestmark = pytest.mark.usefixtures("deadline")

NOTICE = encode_frame('(:background-message "hello")')


async def read_to_end(stream):
    return b"".join([data async for data in stream])


@pytest.mark.parametrize(
    ("data", "reason", "peer_spoke", "garbage"),
    [
        (b"", "the Lisp closed the connection$", False, False),
        (NOTICE + NOTICE[:9], "in the middle of a message", True, False),
        (b"SSH-2.0-OpenSSH\r\n", "SSH-2.0-OpenSSH", False, True),
        (NOTICE + encode_frame("(:ping"), "do not balance", True, True),
        (encode_frame("(" * 5000), "nested more than", False, True),
    ],
    ids=["silence", "cut short", "another protocol", "unbalanced", "too deep"],
)
async def test_a_fault_ends_the_request_and_says_why(nursery, data, reason, peer_spoke, garbage):
    ours, peer = memory_stream_pair()
    lisp = wrap_swank(nursery, ours)
    await peer.send_all(data)
    await peer.send_eof()
    with pytest.raises(ConnectionClosed, match=reason):
        await lisp.request(1)
    closed = await lisp.wait_closed()
    assert closed.peer_spoke == peer_spoke
    assert isinstance(closed.__cause__, ProtocolError) == garbage


async def test_only_a_pause_within_a_message_ends_the_connection(nursery, events, autojump_clock):
    ours, peer = memory_stream_pair()
    lisp = wrap_swank(nursery, ours, on_event=events)
    for piece, pause in [(NOTICE[:3], 8), (NOTICE[3:9], 8), (NOTICE[9:], 60), (NOTICE[:9], 0)]:
        await peer.send_all(piece)
        await trio.sleep(pause)
    assert events.seen and not lisp.closed
    with pytest.raises(ConnectionClosed, match="9 bytes of a message, then nothing"):
        await lisp.request(1)


async def test_stray_replies_are_dropped_and_stray_errors_reported(nursery, events):
    ours, peer = memory_stream_pair()
    lisp = wrap_swank(nursery, ours, on_event=events)
    for payload in ["(:return (:ok 1) 99)", '(:reader-error "(:x a:b)" "m")', "(:novel)"]:
        await peer.send_all(encode_frame(payload))
    await events.next(wire.Unknown)
    assert events.seen == [wire.ReaderError("(:x a:b)", "m"), wire.Unknown("novel", ())]
    assert not lisp.closed


async def test_only_output_that_names_a_thread_is_acknowledged(nursery, events):
    ours, peer = memory_stream_pair()
    lisp = wrap_swank(nursery, ours, on_event=events)
    for payload in ['(:write-string "a" nil)', '(:write-string "b" nil 5)']:
        await peer.send_all(encode_frame(payload))
        await events.next(wire.WriteString)
    await lisp.aclose()
    assert await read_to_end(peer) == encode_frame("(:write-done 5)")


async def test_cancelling_a_half_sent_request_tears_no_frame(nursery):
    ours, peer = lockstep_stream_pair()
    lisp = wrap_swank(nursery, ours)
    async with trio.open_nursery() as requests:
        requests.start_soon(lisp.request, 1)
        start = await peer.receive_some(10)
        requests.cancel_scope.cancel()
    lisp.send_to_channel(2, [Keyword("bye")])
    nursery.start_soon(lisp.aclose)
    sent = ['(:emacs-rex 1 "COMMON-LISP-USER" t 1)', "(:emacs-channel-send 2 (:bye))"]
    assert start + await read_to_end(peer) == b"".join(map(encode_frame, sent))


async def test_closing_does_not_wait_for_ever_on_a_deaf_peer(nursery, autojump_clock):
    ours, _peer = lockstep_stream_pair()
    lisp = wrap_swank(nursery, ours)
    lisp.send("never read")
    await lisp.aclose()
    with pytest.raises(ConnectionClosed, match="from this side"):
        lisp.send("too late")


async def test_last_words_are_read_after_a_write_fails(nursery, events, autojump_clock):
    ours, peer = lockstep_stream_pair()
    lisp = wrap_swank(nursery, ours, on_event=events)
    await peer.receive_stream.aclose()
    lisp.send("never read")
    await wait_all_tasks_blocked()
    await peer.send_all(NOTICE)
    assert "stopped reading" in str(await lisp.wait_closed())
    assert events.seen == [wire.BackgroundMessage("hello")]


async def test_cancelling_the_nursery_ends_the_connection():
    ours, peer = memory_stream_pair()
    async with trio.open_nursery() as nursery:
        lisp = wrap_swank(nursery, ours)
        nursery.cancel_scope.cancel()
    with pytest.raises(ConnectionClosed, match="tasks were stopped"):
        await lisp.request(1)
    assert await read_to_end(peer) == b""


async def test_a_handlers_error_is_not_hidden():
    ours, peer = memory_stream_pair()
    await peer.send_all(NOTICE)
    with pytest.RaisesGroup(ZeroDivisionError, flatten_subgroups=True):
        async with trio.open_nursery() as nursery:
            lisp = wrap_swank(nursery, ours, on_event=lambda event: 1 / 0)
    assert lisp.closed


async def test_a_flood_lets_other_tasks_run(nursery, events):
    ours, peer = memory_stream_pair()
    await peer.send_all(NOTICE * 1000)
    wrap_swank(nursery, ours, on_event=events)
    await events.next(wire.BackgroundMessage)
    assert len(events.seen) < 1000


async def test_a_socket_that_is_not_tcp(nursery, events):
    ours, peer = socket.socketpair()
    with peer:
        stream = trio.SocketStream(trio.socket.from_stdlib_socket(ours))
        wrap_swank(nursery, stream, on_event=events)
        peer.sendall(NOTICE)
        await events.next(wire.BackgroundMessage)
