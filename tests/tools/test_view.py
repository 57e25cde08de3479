"""lisp_view in a Lisp without Gendl."""

import base64
import struct
import zlib

import pytest


def png(width=3, height=2, comment=b""):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + zlib.crc32(kind + data).to_bytes(4)

    return (
        b"\x89PNG\r\n\x1a\n"
        + chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0))
        + chunk(b"tEXt", b"Comment\0" + comment)
        + chunk(b"IDAT", zlib.compress((b"\0" + b"\xff" * width) * height))
        + chunk(b"IEND", b"")
    )


# Only the segments that are read: a comment, the start of a 7 x 5 frame, and the end.
JPEG = bytes.fromhex("ffd8 fffe00046869 ffc0000b080005000701011100 ffd9")


def vector(data):
    return f"#({' '.join(map(str, data))})"


def shown(reply):
    assert not reply.is_error, reply
    (picture,) = reply.pictures
    return picture.mime_type, base64.b64decode(picture.data, validate=True)


@pytest.mark.parametrize("comment", [b"", b"a", b"ab"])
def test_octets_of_any_length_arrive_whole(agent, comment):
    reply = agent.call("lisp_view", code=vector(png(comment=comment)))
    assert shown(reply) == ("image/png", png(comment=comment))
    assert "PNG, 3 x 2" in reply


@pytest.mark.parametrize("prefix", ["", "#p"])
def test_a_file_is_known_by_its_bytes_and_left_in_place(agent, tmp_path, prefix):
    file = tmp_path / "not really.png"
    file.write_bytes(JPEG)
    reply = agent.call("lisp_view", code=f'{prefix}"{file}"')
    assert shown(reply) == ("image/jpeg", JPEG)
    assert "JPEG, 7 x 5" in reply and file.exists()


def test_a_size_that_was_not_applied_is_mentioned(agent):
    assert "as it is" in agent.call("lisp_view", code=vector(png()), width=100)


def test_a_late_picture_is_collected_with_its_job(agent, gate):
    started = agent.call("lisp_view", code=f"{gate} {vector(png())}", timeout=0)
    assert not started.pictures
    gate.open()
    assert shown(agent.job("wait", job=started.job)) == ("image/png", png())


def test_a_picture_follows_a_restart(agent):
    stopped = agent.call("lisp_view", code=f'(cerror "Go on." "Wait.") {vector(png())}')
    assert shown(agent.debug("restart", job=stopped.job, restart="continue"))[1] == png()


@pytest.mark.parametrize(
    ("code", "error", "words"),
    [
        ("42", "bad-argument", "42 is not a picture"),
        ("(values)", "bad-argument", "NIL is not a picture"),
        ("#(1 2 300)", "bad-argument", "is not a picture"),
        ("#()", "bad-argument", "it is empty"),
        (vector(b"GIF89a"), "bad-argument", "47 49 46"),
        (vector(png()[:-12]), "bad-argument", "cut short"),
        (vector(JPEG[:-2]), "bad-argument", "cut short"),
        (vector(png(width=8001)), "limit", "8,000 pixels"),
        ("(list 1", "syntax", "line 1"),
    ],
    ids=lambda value: value[:20],
)
def test_what_cannot_be_shown_is_refused(agent, code, error, words):
    reply = agent.call("lisp_view", code=code)
    assert (reply.code, reply.pictures) == (error, []) and words in reply


@pytest.mark.parametrize("name", ["absent.png", "", "*.png"])
def test_a_file_that_cannot_be_read_is_named(agent, tmp_path, name):
    reply = agent.call("lisp_view", code=f'"{tmp_path}/{name}"')
    assert reply.code == "bad-argument" and "cannot read the file" in reply


def test_the_size_is_capped(agent, tmp_path):
    file, room = tmp_path / "large.png", 3_750_000 - len(png())
    file.write_bytes(png(comment=b"x" * room))
    assert shown(agent.call("lisp_view", code=f'"{file}"'))[1] == file.read_bytes()
    file.write_bytes(png(comment=b"x" * (room + 1)))
    reply = agent.call("lisp_view", code=f'"{file}"')
    assert reply.code == "limit" and "3,750,001 bytes" in reply
