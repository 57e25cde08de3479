import pytest
from hypothesis import given
from hypothesis import strategies as st

from swank_bridge.wire import MAX_PAYLOAD, FrameDecoder, FrameTooLarge, ProtocolError, encode_frame


def decode(data, step):
    """Feed `data` in pieces of `step` bytes. Return the payloads and the bytes left over."""
    decoder, payloads = FrameDecoder(), []
    for start in range(0, len(data), step):
        decoder.feed(data[start : start + step])
        payloads.extend(iter(decoder.next_frame, None))
    return payloads, decoder.buffered


@pytest.mark.parametrize("step", [1, 1000], ids=["bytewise", "whole"])
@pytest.mark.parametrize("trailing", [b"", b"00", b"000009(:ne"])
@pytest.mark.parametrize(
    ("data", "payloads"),
    [
        (b"000003nil", ["nil"]),
        (b"000000", [""]),
        (b"00000A0123456789", ["0123456789"]),
        ("000006λ🙂".encode(), ["λ🙂"]),
        (b"000001a000002bc", ["a", "bc"]),
        (b"000002a\xff", ["a\ufffd"]),
    ],
)
def test_decoding(data, payloads, trailing, step):
    assert decode(data + trailing, step) == (payloads, len(trailing))


@given(st.lists(st.text()), st.integers(1, 40))
def test_frames_survive_any_split(payloads, step):
    assert decode(b"".join(map(encode_frame, payloads)), step) == (payloads, 0)


@pytest.mark.parametrize("data", [b"H", b"220 ", b"0x", b"+", b"0_", b"00000\n"])
def test_a_bad_header_fails_at_its_first_bad_byte(data):
    assert decode(data[:-1], 1) == ([], len(data) - 1)
    with pytest.raises(ProtocolError):
        decode(data, 1)


def test_a_bad_header_is_shown_and_stays_an_error():
    decoder = FrameDecoder()
    decoder.feed(b"HTTP/1.1 400 Bad Request\r\n")
    for _ in range(2):
        with pytest.raises(ProtocolError, match="400 Bad Request"):
            decoder.next_frame()


def test_the_size_limit_counts_bytes():
    assert encode_frame("a" * MAX_PAYLOAD).startswith(b"ffffffa")
    with pytest.raises(FrameTooLarge, match="16,777,216 bytes"):
        encode_frame("a" * (MAX_PAYLOAD - 1) + "λ")
