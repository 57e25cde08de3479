import json
import subprocess

import pytest

from tests.support.agent import PROGRAM, environment
from tests.support.machine import eventually
from tests.support.raw import RawClient


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with RawClient(tmp_path_factory.mktemp("raw") / "state") as raw:
        yield raw


@pytest.mark.parametrize("options", [{}, {"mode": "legacy"}], ids=["2026-07-28", "handshake"])
def test_both_eras_of_client(start_agent, options):
    agent = start_agent(program=PROGRAM, **options)
    tools = agent.portal.call(agent.client.list_tools).tools
    assert tools[0].name == "lisp_eval"
    hints = {t.name: t.annotations.model_dump(exclude_none=True) for t in tools}
    assert hints["lisp_eval"] == {"destructive_hint": True, "open_world_hint": True}
    assert hints["lisp_editor"] == {"destructive_hint": False, "open_world_hint": False}
    assert hints["lisp_xref"] == {"read_only_hint": True, "open_world_hint": False}
    assert agent.eval("(+ 1 2)") == "=> 3"


def test_the_instructions_are_short(client):
    assert 0 < len(client.greeting["instructions"]) <= 2048


@pytest.mark.parametrize("code", ["(loop)", "(loop (print 1))"])
def test_a_cancellation_stops_the_lisp(client, code):
    client.call("lisp_eval", code="(defparameter *state* :new)")
    code = f"(unwind-protect (progn (setf *state* :in) {code}) (setf *state* :out))"
    number = client.send("tools/call", {"name": "lisp_eval", "arguments": {"code": code}})
    eventually(lambda: ":IN" in client.call("lisp_eval", code="*state*"))
    client.notify("notifications/cancelled", {"requestId": number})
    eventually(lambda: ":OUT" in client.call("lisp_eval", code="*state*"))


def test_cancelling_a_frame_evaluation_leaves_the_job_stopped(client):
    client.call("lisp_eval", code="(defparameter *state* :new) (break) :went-on")
    arguments = {"action": "eval", "code": "(progn (setf *state* :in) (loop))"}
    number = client.send("tools/call", {"name": "lisp_debug", "arguments": arguments})
    eventually(lambda: ":IN" in client.call("lisp_eval", code="*state*"))
    client.notify("notifications/cancelled", {"requestId": number})
    eventually(lambda: "Stopped in the debugger" in client.call("lisp_eval", code="1"))
    assert client.call("lisp_debug", action="restart", restart="continue") == "=> :WENT-ON"


@pytest.mark.parametrize(
    ("line", "code", "number"),
    [
        (b"not json", -32700, None),
        (b"[" * 100_000, -32700, None),
        (b"\xff\xfe\0", -32700, None),
        (b'{"jsonrpc": "2.0", "id": 1, "meth', -32700, None),
        (b"1" * 10_000_000, -32700, None),
        (b"[]", -32600, None),
        (b'{"jsonrpc": "2.0", "id": "a", "method": 5}', -32600, "a"),
        (b'{"jsonrpc": "2.0", "id": 1.5, "method": "ping"}', -32600, None),
        (b"x" * 65_000_000, -32600, None),
    ],
    ids=["text", "deep", "binary", "half", "digits", "batch", "method", "id", "huge"],
)
def test_a_malformed_line_gets_an_error(client, line, code, number):
    client.write(line)
    reply = client.read()
    assert (reply["error"]["code"], reply["id"]) == (code, number)
    assert client.call("lisp_eval", code="(+ 1 2)") == "=> 3"


def test_a_lone_surrogate_in_a_request(client):
    assert client.call("lisp_eval", code='"\ud800"') == '=> "\ufffd"'


def test_the_stock_transport_serves_files(home, tmp_path):
    hello = {
        "protocolVersion": "2025-06-18",
        "capabilities": {},
        "clientInfo": {"name": "t", "version": "1"},
    }
    replies = tmp_path / "replies"
    with (
        replies.open("wb") as out,
        subprocess.Popen(
            [PROGRAM], stdin=subprocess.PIPE, stdout=out, env=environment(home)
        ) as server,
    ):
        request = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}
        server.stdin.write(json.dumps(request).encode() + b"\n")
        server.stdin.flush()
        eventually(lambda: replies.read_text().endswith("\n"))
    assert server.returncode == 0
    assert json.loads(replies.read_text())["result"]["serverInfo"]["name"] == "swank-bridge"


def test_the_log_file(home, tmp_path):
    log = tmp_path / "logs" / "bridge.log"
    with RawClient(home, "--log-file", log, "--debug") as client:
        client.call("lisp_eval", code="1")
    assert "lisp_eval" in log.read_text() and "SIGTERM" in log.read_text()
