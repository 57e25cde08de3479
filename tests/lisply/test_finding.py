"""Which service a bridge takes, and by which way."""

import os
import socket
import subprocess

import pytest

from tests.support.agent import open_agent
from tests.support.containers import free_port
from tests.support.machine import need
from tests.support.stock import stock_lisp


def test_http_evaluates_and_swank_does_the_rest(lisply, serve_stub, tmp_path):
    with stock_lisp(tmp_path) as lisp:
        ports = ["--http-host-port", port := free_port(), "--swank-host-port", lisp.port]
        with serve_stub(port):
            agent = lisply(*ports, "--no-auto-start", "--mount", "/a:/b", LISPLY_LISP_IMPL="sbcl")
            first = agent.eval("1", timeout=120)
            assert first.startswith("Result: 1") and "ignored: --lisp-impl, --mount." in first
            assert agent.eval("2") == "Result: 2, Stdout: hi"
            assert "Lambda-list: (LIST)" in agent.describe("car")
            assert agent.eval('(error "x")', mode="swank").startswith("[debugger")
        agent = lisply(*ports, "--no-auto-start")
        first = agent.eval("(+ 1 2)", timeout=120)
        assert first.value == "3" and "Mode http fell back to swank" in first
        assert agent.call("http_request", path="/").code == "unsupported"


def test_a_backend_that_comes_goes_and_is_something_else(lisply, serve_stub):
    agent = lisply("--http-host-port", port := free_port(), "--no-auto-start")
    reply = agent.eval("1")
    assert reply.code == "connect-failed" and "No container was started" in reply
    with serve_stub(port):
        assert agent.eval("1").startswith("Result: 1")
        assert "render" in str(agent.portal.call(agent.client.list_tools))
    assert agent.eval("1").code == "image-died"
    with serve_stub(port) as stub:
        stub.routes.clear()
        assert "--ping-endpoint" in agent.eval("1")
    with socket.create_server(("127.0.0.1", port)):
        assert "did not answer a ping" in agent.eval("1")


def test_https_with_endpoints_of_its_own(lisply, serve_stub, tmp_path):
    pem = tmp_path / "both.pem"
    command = [need("openssl"), "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=test"]
    command += ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", pem, "-out", pem]
    subprocess.run(command, check=True, capture_output=True)
    with serve_stub(certificate=pem) as stub:
        stub.routes = {"/x/up": "pong", "/x/run": {"success": True, "result": "6"}}
        flags = ["--start-https", "--start-http", "false", "--https-host-port", stub.port]
        flags += ["--no-auto-start", "--endpoint-prefix", "x", "--lisp-eval-endpoint", "run"]
        assert "TLS with" in lisply(*flags).eval("1")
        agent = lisply(*flags, "--ca-file", pem, PING_ENDPOINT="up")
        assert agent.eval("1").startswith("Result: 6")


@pytest.mark.parametrize("connect", [False, True])
def test_a_profile_with_transport_http(home, serve_stub, tmp_path, connect):
    with serve_stub() as stub:
        ports = "" if connect else f"ports:\n  http: {stub.port}\n"
        (profile := tmp_path / "web.yaml").write_text(f"transport: http\npackage: P\n{ports}")
        flags = ["--profile", profile] + ["--connect", stub.port] * connect
        with open_agent(home, *flags) as agent:
            names = {one.name for one in agent.portal.call(agent.client.list_tools).tools}
            assert {"lisp_eval", "get_docs"} <= names
            assert agent.eval("1") == "Result: 1, Stdout: hi"
            assert stub.heard[-1].json["package"] == "P"


def test_the_real_skewed_emacs(lisply):
    if not (port := os.environ.get("SKEWED_EMACS_PORT")):
        pytest.skip("needs SKEWED_EMACS_PORT, the loopback port of a Skewed Emacs's Lisply server")
    agent = lisply("--http-host-port", port, "--server-name", "emacs", "--no-auto-start")
    assert agent.eval('(progn (princ "λ") (+ 1 2 3))') == "Result: 6, Stdout: λ"
    assert agent.eval("(/ 1 0)").startswith("Error: (arith-error)\n")
    assert "claude-md" in agent.call("emacs__get_docs_list")
    assert "Missing required parameter" in agent.call("emacs__skewed_search")
    assert agent.call("http_request", path="/lisply/ping-lisp") == "pong"
