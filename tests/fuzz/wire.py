"""Frames, s-expressions and events."""

import contextlib
import re

from swank_bridge import wire
from tests.fuzz.target import Target, as_text, chunks, encoded


def _decoded(pieces):
    """Return the payloads, and how many bytes are left over or None after a bad header."""
    decoder, payloads = wire.FrameDecoder(), []
    try:
        for piece in pieces:
            decoder.feed(piece)
            payloads.extend(iter(decoder.next_frame, None))
    except wire.ProtocolError:
        return payloads, None
    return payloads, decoder.buffered


def _by_the_book(data):
    payloads = []
    while re.fullmatch(rb"[0-9a-fA-F]*", data[:6]):
        if len(data) < 6 or len(data) < (end := 6 + int(data[:6], 16)):
            return payloads, len(data)
        payloads.append(as_text(data[6:end]))
        data = data[end:]
    return payloads, None


def check_frames(data):
    assert _decoded([data]) == _decoded(chunks(data)) == _by_the_book(data)
    payloads = as_text(data).split("\n")
    assert _decoded(chunks(b"".join(map(wire.encode_frame, payloads)))) == (payloads, 0)


def check_sexp(data):
    text = as_text(data)
    assert wire.loads(wire.dumps(text)) == text
    with contextlib.suppress(wire.ProtocolError):
        assert isinstance(wire.parse_event(text), wire.Event)
    try:
        value = wire.loads(text)
    except wire.ProtocolError:
        return
    try:
        written = wire.dumps(value)
    except ValueError as error:
        assert "no syntax for" in str(error)  # A float that overflowed.
        return
    assert repr(wire.loads(written)) == repr(value)


EVENTS = [
    '(:return (:ok (1 -2.5d3 "a\\"b" |c d| cl:+ #:g #\\( \'x nil t)) 7)',
    '(:return (:abort "why") 7)',
    "(:return (:ok #<PACKAGE>) 7)",
    '(:write-string "λ" :repl-result 3)',
    '(:debug 1 1 ("m" "[Condition of type E]" nil) (("A" "b")) ((0 "f" (:restartable t))) (4))',
    '(:reader-error "(:emacs-rex a:b nil t 3)" "m")',
    '(:channel-send 1 (:done :result (:values ((:text "3")))))',
    '(:read-from-minibuffer 1 2 "p" nil)',
    '(:ed-rpc 1 2 "f" 3)',
    "(:inspect (a . b) 1 2)",
    "(:test-delay 0.5)",
]
_NAMES = """ping invalid-rpc invalid-channel debug-activate debug-return debug-condition read-string
    read-aborted y-or-n-p eval presentation-start presentation-end write-image new-repl-output ed
    eval-no-wait ed-rpc-no-wait background-message new-package new-features indentation-update"""

FRAMES = Target(
    check_frames,
    seeds=[b"000003nil000000", "000006λ🙂00000A0123456789".encode()],
    words=[
        b"000001",
        b"00000",
        b"ffffff",
        b"0x",
        b"+",
        b"_",
        b" ",
        b"\n",
        b"\xf0\x9f",
        b"\xed\xa0",
    ],
)
SEXP = Target(
    check_sexp,
    seeds=encoded(EVENTS),
    words=encoded(
        [*"()\"\\|;'`,#:. \n\0[]1a\xa0İ", "nil", " t ", "1e999", "1.", "-.5", "#\\", "#:", ' "s" ']
        + [f"(:{name} " for name in _NAMES.split()]
    ),
)
