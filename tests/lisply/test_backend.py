"""One bridge on a stub, whose replies each test chooses."""

import base64
import json
import threading

import pytest

EVAL = "/lisply/lisp-eval"
PNG = b"\x89PNG\r\n\x1a\n\0\0"


def test_tools_are_listed_with_the_prefix_and_the_backends_own(bridge):
    tools = {one.name: one for one in bridge.portal.call(bridge.client.list_tools).tools}
    assert all(name.startswith("cad__") and " " not in name for name in tools)
    assert {"cad__lisp_eval", "cad__http_request", "cad__get_docs", "cad__old_search"} <= set(tools)
    assert tools["cad__render"].input_schema == {"type": "object", "properties": {}}
    assert "mode" in tools["cad__lisp_eval"].input_schema["properties"]


def test_code_and_package_arrive_as_written_with_the_secret(bridge, stub):
    code = '(list "λ😀\\"\n")'
    assert bridge.call("cad__lisp_eval", code=code, package="x") == f"Result: {code}, Stdout: hi"
    assert stub.heard[-1].json == {"code": code, "package": "x"}
    assert stub.heard[-1].headers["X-Lisply-Secret"] == "sesame"
    assert bridge.call("ping_lisp").startswith("pong")


def test_no_connection_is_used_twice(bridge, stub):
    for _ in range(3):
        bridge.eval("1")
    assert len({heard.client_port for heard in stub.heard}) == len(stub.heard)


@pytest.mark.parametrize("success", [False, None])
def test_a_failure(bridge, stub, success):
    stub.routes[EVAL] = {"success": success, "error": "(arith-error)"}
    reply = bridge.eval("(/ 1 0)")
    assert reply.is_error and reply.startswith("Error: (arith-error)\n[note] HTTP has no debugger")
    assert "--swank-host-port" in reply


@pytest.mark.parametrize(
    ("answer", "code", "words"),
    [
        ("<html>", "connect-failed", "does not answer as Lisply does"),
        ("[" * 100_000, "connect-failed", "does not answer as Lisply does"),
        ((403, {}, "Bad secret"), "connect-failed", "refused our secret"),
        (b"", "connection-lost", "hung up"),
        (b"000006(:ok)\n\n", "connection-lost", "does not speak HTTP"),
        (b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n{", "connection-lost", "hung up"),
    ],
    ids=["html", "nested", "forbidden", "nothing", "not-http", "torn"],
)
def test_garbage(bridge, stub, answer, code, words):
    stub.routes[EVAL] = answer
    reply = bridge.eval("1")
    assert reply.code == code and words in reply


def test_slow_code_goes_on_as_a_job(bridge, stub):
    gate = threading.Event()
    stub.routes[EVAL] = lambda _: {"success": gate.wait(120), "result": 7}
    first, second = (bridge.eval("1", timeout=0.05).job for _ in range(2))
    assert "HTTP cannot stop code" in bridge.job("cancel", job=first)
    gate.set()
    assert bridge.job("wait", job=second) == "Result: 7, Stdout: "


def test_what_http_cannot_do_is_said(bridge, stub):
    assert "Mode stdio fell back to http. Only a container" in bridge.eval("1", mode="stdio")
    assert "Mode swank fell back to http" in bridge.eval("1", mode="swank")
    assert "only the first form" in bridge.eval("1 2")
    reply = bridge.xref("car")
    assert reply.code == "unsupported" and "--swank-host-port" in reply


def test_docs(bridge, stub):
    stub.routes |= {"/lisply/docs/list": "all", "/lisply/docs/..%2Fa%3Fb%20%23": "one"}
    assert bridge.call("get_docs_list") == "all"
    assert bridge.call("get_docs", doc_id="../a?b #") == "one"
    assert bridge.call("get_docs", doc_id="..").startswith("Error: HTTP 404")
    assert stub.heard[-1].path == "/lisply/docs/%2E%2E"


def test_extra_tools_are_forwarded(bridge, stub):
    stub.routes["/lisply/old-search"] = lambda heard: {"hits": [heard.json["query"]]}
    assert bridge.call("cad__old_search", query="q") == '{"hits": ["q"]}'
    picture = {"type": "image", "mimeType": "image/png", "data": base64.b64encode(PNG).decode()}
    stub.routes["/lisply/tools/call"] = {"content": [{"type": "text", "text": "a box"}, picture]}
    reply = bridge.call("render", size=3)
    assert reply.startswith("a box") and reply.pictures[0].data == picture["data"]
    assert stub.heard[-1].json == {"name": "render", "arguments": {"size": 3}}


def test_a_request_and_its_redirect(bridge, stub):
    stub.routes |= {"/a%20%CE%BB?x=1": (307, {"Location": "b"}, ""), "/b": (201, {"X": "y"}, "ok")}
    given = {"method": "put", "content": {"k": 1}, "headers": {"X-N": 3}, "rawResponse": True}
    raw = json.loads(bridge.call("http_request", path="a λ?x=1", **given))
    assert (raw["statusCode"], raw["content"], raw["headers"]["x"]) == (201, "ok", "y")
    assert raw["finalUrl"] == f"http://127.0.0.1:{stub.port}/b"
    last = stub.heard[-1]
    assert (last.method, last.json, last.headers["X-N"]) == ("PUT", {"k": 1}, "3")


def test_requests_stay_on_the_backend(bridge, stub, serve_stub):
    with serve_stub() as other:
        there = f"127.0.0.1:{other.port}/"
        stub.routes |= {
            "/away": (302, {"Location": f"//{there}"}, ""),
            "/loop": (302, {"Location": "/loop"}, ""),
        }
        for path in (f"http://{there}", f"//{there}", f"@{there}", f"\\\\{there}", "/away"):
            assert bridge.call("http_request", path=path).is_error
        assert not other.heard
    assert bridge.call("http_request", path="/loop").code == "limit"


@pytest.mark.parametrize(
    "given",
    [{"method": "GET /"}, {"headers": {"A": "b\r\nC: d"}}, {"headers": {"Host": "localhost"}}],
)
def test_text_does_not_become_protocol(bridge, stub, given):
    assert bridge.call("http_request", path="/", **given).code == "bad-argument"


def test_binary_and_large_bodies(bridge, stub):
    stub.routes |= {
        "/picture": (200, {"Content-Type": "image/png"}, PNG),
        "/blob": (200, {}, b"\0\xff"),
        "/large": "line\n" * 2_000_000,
    }
    assert base64.b64decode(bridge.call("http_request", path="/picture").pictures[0].data) == PNG
    assert bridge.call("http_request", path="/blob").endswith("2 bytes, in base64:\nAP8=")
    large = bridge.call("http_request", path="/large")
    assert len(large) <= 10_000 and large.handle and "first 8,000,000 bytes" in large
