import json
import os
import signal
import socket
import subprocess

import pytest

from swank_bridge.processes import process_exists
from tests.support.agent import PROGRAM, environment
from tests.support.machine import eventually, only_listing, wait_for_exit
from tests.support.raw import RawClient


def test_several_images(start_agent):
    agent = start_agent()
    agent.eval("(defvar *where* :first)")
    assert "second (current): SBCL" in agent.image("start", name="Second")
    assert agent.eval("(boundp '*where*)").value == "NIL"
    assert agent.eval("*where*", image="sbcl").value == ":FIRST"
    assert agent.image("start", name="second").code == "bad-argument"
    assert "Did you mean second" in agent.eval("1", image="secnod")
    pid = agent.pid()
    assert agent.image("use", name="sbcl").startswith("sbcl (current)")
    assert "Stopped second" in agent.image("stop", name="second")
    assert not process_exists(pid)
    assert len(agent.image("list").splitlines()) == 1
    assert "swank-bridge worker" in agent.image("threads")


def test_a_call_answers_by_its_deadline_while_the_image_starts(start_agent):
    agent = start_agent()
    agent.image("stop")
    assert "is starting" in agent.eval(":first", timeout=0)
    assert agent.job("wait", timeout=120) == "=> :FIRST"


def test_the_listener_is_closed_to_strangers_and_unharmed_by_them(start_agent, home):
    agent = start_agent()
    agent.pid()
    (path,) = home.glob("images/*.json")
    assert path.stat().st_mode & 0o077 == 0 and home.joinpath("images").stat().st_mode & 0o077 == 0
    listing = json.loads(path.read_text())
    address = listing["host"], listing["port"]
    assert address[0] == "127.0.0.1"
    with socket.create_connection(address, 120) as silent:
        socket.create_connection(address).close()
        for greeting in (b"GET / HTTP/1.1\r\n\r\n", b"000005wrong", b"ffffff", b"000000"):
            with socket.create_connection(address) as stranger:
                stranger.sendall(greeting)
                assert stranger.recv(1) == b""
        other = start_agent("--connect", f"localhost:{address[1]}")
        assert "2 agents" in other.call("ping_lisp")
        assert silent.recv(1) == b""  # It is dropped for never greeting.
    assert agent.job("list") == "; no jobs"
    assert agent.image("restart").code == "busy"


@pytest.mark.parametrize("how", ["eof", signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
def test_the_image_ends_with_the_bridge(home, how):
    with RawClient(home) as client:
        pid = client.pid()
        client.send("tools/call", {"name": "lisp_eval", "arguments": {"code": "(loop)"}})
        client.call("lisp_eval", code="(break)")
        if how == "eof":
            client.process.stdin.close()
        else:
            client.process.send_signal(how)
        assert client.process.wait() == (-9 if how == signal.SIGKILL else 0)
    wait_for_exit(pid)
    listed = subprocess.run([PROGRAM, "images"], env=environment(home), capture_output=True)
    assert listed.stdout == b"No image is running.\n" and not list(home.glob("images/*"))


def test_a_kept_image_stays(home, start_agent):
    with RawClient(home, "--keep") as client:
        pid = client.pid()
        client.call("lisp_eval", code="(defun kept () :still-here)")
    try:
        agent = start_agent("--connect", only_listing(home)["port"])
        assert agent.eval("(kept)").value == ":STILL-HERE"
    finally:
        os.kill(pid, signal.SIGKILL)


def test_another_agent_is_not_overlooked_while_the_image_is_silent(start_agent, home):
    agent = start_agent()
    pid = agent.pid()
    other = start_agent("--connect", only_listing(home)["port"])
    assert other.pid() == agent.pid()
    os.kill(pid, signal.SIGSTOP)
    try:
        assert "It keeps running" in agent.image("stop")
    finally:
        os.kill(pid, signal.SIGCONT)
    assert other.pid() == pid


def test_a_kept_image_trims_its_log_even_after_that_was_deleted(home, gate):
    flood = "(write-string (make-string 9000000 :initial-element #\\x) sb-sys:*stdout*)"
    with RawClient(home, "--keep") as client:
        pid = client.pid()
        client.call(
            "lisp_eval",
            code=f'(sb-thread:make-thread (lambda () {gate} {flood} (sb-posix:mkdir "done" 448)))',
        )
    try:
        (path,) = home.glob("logs/*.log")
        with path.open() as log:
            path.unlink()  # As later launches do, to make room.
            gate.open()
            eventually((home.parent / "done").exists)
            eventually(lambda: os.fstat(log.fileno()).st_size < 8 << 20)
    finally:
        os.kill(pid, signal.SIGKILL)


@pytest.mark.parametrize(
    ("text", "code", "words"),
    [
        (
            "extends: sbcl\nlaunch: {command: no-such-lisp}",
            "start-failed",
            "Cannot run no-such-lisp",
        ),
        (
            "launch: {command: [sh, -c, 'echo oh no; exit 4']}",
            "start-failed",
            "status 4. Its last output:\noh no",
        ),
        (
            "launch: {command: [sleep, '100'], timeout: 0.2}",
            "start-failed",
            "not ready in 0.2 seconds",
        ),
        ("extends: sbcl\nlaunch: {swank: /no/such/folder}", "start-failed", "/no/such/folder"),
        ("extends: sbcl\npakage: x", "bad-profile", "mine.yaml:2"),
        ("package: x", "connect-failed", "no launch command"),
    ],
)
def test_a_failure_to_start_is_a_tool_error(start_agent, tmp_path, text, code, words):
    (tmp_path / "mine.yaml").write_text(text)
    agent = start_agent("--profile", tmp_path / "mine.yaml")
    reply = agent.eval("1")
    assert reply.code == code and words in reply
    agent.image("start", profile="sbcl")
    assert agent.eval("(+ 1 2)").value == "3"


def test_an_init_file_with_odd_settings(start_agent, tmp_path):
    (tmp_path / "init.lisp").write_text(
        """(setf sb-ext:*evaluator-mode* :interpret)
           (declaim (optimize (speed 3) (safety 0)))
           (defpackage :bare (:use)) (in-package :bare)"""
    )
    (tmp_path / "odd.yaml").write_text(
        f"extends: sbcl\nlaunch:\n  command: sbcl --userinit {tmp_path}/init.lisp --load {{boot}}"
    )
    agent = start_agent("--profile", tmp_path / "odd.yaml")
    assert agent.eval("(list (+ 1 2))", timeout=300) == "=> (3)"
    assert "[debugger" in agent.eval('(error "x")')


def test_an_error_in_the_init_file_is_quoted(start_agent, tmp_path):
    (tmp_path / ".sbclrc").write_text('(error "my init file is ~a" :broken)')
    reply = start_agent(env={"HOME": str(tmp_path)}).eval("1", timeout=300)
    assert reply.code == "start-failed" and "my init file is BROKEN" in reply
