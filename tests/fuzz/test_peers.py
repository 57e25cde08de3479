"""What an agent is told of a peer that sends garbage, half a message or nothing."""

import contextlib
import socket
import socketserver
import sys
import threading

import pytest

from swank_bridge.wire import encode_frame
from tests.lisply.conftest import serving
from tests.support.agent import open_agent
from tests.support.machine import eventually
from tests.support.stock import stock_lisp

# The real program, less patient with a stalled peer.
IMPATIENT = """
from swank_bridge.lisply import http
from swank_bridge.cli import main
from swank_bridge.swank import connection
connection._STALL_SECONDS = http._STALL_SECONDS = 1
main()
"""


def copy(source, sink):
    with contextlib.suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)


class Relay(socketserver.BaseRequestHandler):
    def handle(self):
        client, lies = self.request, self.server.lies
        with contextlib.suppress(OSError), socket.create_connection(self.server.sound) as sound:
            threading.Thread(target=copy, args=[sound, client], daemon=True).start()
            while (data := client.recv(65536)) and not lies:
                sound.sendall(data)
            sound.shutdown(socket.SHUT_RDWR)
            if data:
                answer, hang_up = lies.pop()
                client.sendall(answer)
                while not hang_up and client.recv(65536):
                    pass


class Proxy(socketserver.ThreadingTCPServer):
    """Passes requests on to a sound server, until it is told what to answer to the next one."""

    daemon_threads = True

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), Relay)
        self.sound, self.lies, self.port = ("127.0.0.1", port), [], self.server_address[1]
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def will_answer(self, answer, hang_up=False):
        self.lies.append((answer, hang_up))

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


@pytest.fixture(scope="module")
def agent(tmp_path_factory):
    home = tmp_path_factory.mktemp("state")
    (home / "web.yaml").write_text("transport: http\n")
    with open_agent(home, "-c", IMPATIENT, program=sys.executable, env={"HOME": str(home)}) as one:
        yield one


@pytest.fixture(scope="module")
def swank(agent, tmp_path_factory):
    with (
        stock_lisp(tmp_path_factory.mktemp("home")) as lisp,
        Proxy(lisp.port) as peer,
    ):
        agent.image("attach", name="swank", address=str(peer.port), timeout=120)
        agent.eval("(defvar *kept* 3)", image="swank")
        yield peer
        agent.image("stop", name="swank")


@pytest.fixture(scope="module")
def lisply(agent):
    with serving() as stub, Proxy(stub.port) as peer:
        agent.image("attach", name="web", address=str(peer.port), profile="./web.yaml")
        yield peer


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (b"\xff\xfe garbage", "expected a SWANK frame"),
        (encode_frame("(:return (:ok"), "cannot read"),
        (b"0000ff(:return", "bytes of a message, then nothing"),
    ],
    ids=["garbage", "unreadable", "half"],
)
def test_swank_that_is_bad_from_the_start(agent, swank, answer, words):
    swank.will_answer(answer)
    reply = agent.image("attach", name="other", address=str(swank.port))
    assert reply.code == "connect-failed" and words in reply and "Check the port" in reply


@pytest.mark.parametrize(
    ("answer", "hang_up", "words"),
    [
        (b"\xff\xfe garbage", False, "expected a SWANK frame"),
        (encode_frame("(:return (:ok"), False, "cannot read"),
        (encode_frame("(:channel-send 1 (:stopped))"), False, "malformed :stopped message"),
        (encode_frame("(:channel-send 1 (:output :stdout 5))"), False, "malformed :output message"),
        (encode_frame("(:channel-send 0 (:person :offer))"), False, "malformed :person message"),
        (b"0000ff(:return", True, "in the middle of a message"),
        (b"0000ff(:return", False, "bytes of a message, then nothing"),
    ],
    ids=["garbage", "unreadable", "misshapen", "mistyped", "person", "torn", "half"],
)
def test_swank_that_goes_bad(agent, swank, answer, hang_up, words):
    swank.will_answer(answer, hang_up)
    reply = agent.eval("1", image="swank", timeout=120)
    assert reply.code == "connection-lost" and words in reply and "is restored" in reply
    assert agent.eval("*kept*", image="swank").value == "3"


def test_swank_that_falls_silent(agent, swank):
    """This cannot be told from slow code, so it is the deadline that answers."""
    swank.will_answer(b"")
    assert "lisp_job" in agent.eval("1", image="swank", timeout=0.05)
    reply = agent.call("ping_lisp", image="swank", timeout=0.05)
    assert reply.code == "timeout" and "has not answered" in reply
    assert "Reconnected" in agent.image("restart", name="swank", timeout=120)
    assert agent.eval("*kept*", image="swank").value == "3"


BAD_HTTP = pytest.mark.parametrize(
    ("answer", "hang_up", "words"),
    [
        (b"\xff\xfe garbage\r\n\r\n", False, "does not speak HTTP"),
        (b"HTTP/1.1 200 OK\r\nContent-Le", True, "hung up"),
        (
            b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n{",
            False,
            "part of a response, then nothing",
        ),
    ],
    ids=["garbage", "torn", "half"],
)


@BAD_HTTP
def test_lisply_that_is_bad_from_the_start(agent, lisply, answer, hang_up, words):
    lisply.will_answer(answer, hang_up)
    reply = agent.image("attach", name="other", address=str(lisply.port), profile="./web.yaml")
    assert reply.is_error and words in reply and "Check the port" in reply


@BAD_HTTP
def test_lisply_that_goes_bad(agent, lisply, answer, hang_up, words):
    lisply.will_answer(answer, hang_up)
    reply = agent.eval("1", image="web", timeout=120)
    assert reply.code == "connection-lost" and words in reply and "Check the port" in reply
    assert "Result: 1" in agent.eval("1", image="web")


def test_lisply_that_falls_silent(agent, lisply):
    lisply.will_answer(b"")
    job = agent.eval("1", image="web", timeout=0.05).job
    eventually(lambda: not lisply.lies)
    assert "Result: 1" in agent.eval("1", image="web")
    assert "The request was dropped" in agent.job("cancel", job=job)
