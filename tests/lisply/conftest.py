import contextlib
import json
import ssl
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.agent import open_agent

TOOLS = [
    {"name": "lisp_eval"},
    {"name": "no good"},
    {"name": "render", "description": "Draw", "inputSchema": {"properties": [], "required": None}},
    {"name": "old_search", "parameters": {"properties": {"query": {"type": "string"}}}},
]


@dataclass
class Heard:
    method: str
    path: str
    headers: object
    body: bytes
    client_port: int

    @property
    def json(self):
        return json.loads(self.body)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def answer(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        heard = Heard(self.command, self.path, self.headers, body, self.client_address[1])
        self.server.heard.append(heard)
        reply = self.server.routes.get(self.path, (404, {}, "Not found"))
        reply = reply(heard) if callable(reply) else reply
        if isinstance(reply, bytes):  # In place of HTTP.
            self.close_connection = True
            self.wfile.write(reply)
            return
        status, headers, content = reply if isinstance(reply, tuple) else (200, {}, reply)
        content = json.dumps(content) if isinstance(content, dict) else content
        content = content.encode() if isinstance(content, str) else content
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(content)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PUT = answer

    def log_message(self, *_):
        pass


class Stub(ThreadingHTTPServer):
    """A Lisply backend that echoes code. A route is a reply, or a function that makes one."""

    def __init__(self, port=0):
        super().__init__(("127.0.0.1", port), Handler)
        self.port = self.server_address[1]
        self.reset()

    def reset(self):
        self.heard = []
        self.routes = {
            "/lisply/ping-lisp": "pong",
            "/lisply/tools/list": {"tools": TOOLS},
            "/lisply/lisp-eval": lambda heard: {
                "success": True,
                "result": heard.json["code"],
                "stdout": "hi",
            },
        }

    def handle_error(self, *_):
        """The bridge hangs up on a body that is too long, and on a certificate it distrusts."""


@contextlib.contextmanager
def serving(port=0, certificate=None):
    with Stub(port) as server:
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@pytest.fixture(scope="session")
def serve_stub():
    return serving


@pytest.fixture
def lisply(home, project):
    """Start `swank-bridge lisply`. Each test names its own ports."""
    with contextlib.ExitStack() as stack:

        def start(*flags, **env):
            words = ("lisply", "--log-file", home / "log", *flags)
            return stack.enter_context(open_agent(home, *words, cwd=project, env=env))

        yield start


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    home = tmp_path_factory.mktemp("state")
    with serving() as server, serving() as proxy:
        flags = ["--http-host-port", server.port, "--server-name", "lisply-mcp-cad"]
        env = {"GENDL_LISPLY_SECRET": "sesame", "no_proxy": "", "NO_PROXY": ""}
        env |= dict.fromkeys(("http_proxy", "HTTP_PROXY"), f"http://127.0.0.1:{proxy.port}")
        env |= {"LISPLY_AUTO_START": "false", "LOG_FILE": str(home / "log")}
        with open_agent(home, "lisply", *flags, env=env) as agent:
            yield server, agent
        assert not proxy.heard


@pytest.fixture
def stub(pair):
    yield pair[0]
    pair[0].reset()


@pytest.fixture
def bridge(pair):
    """One bridge on `stub`, for the whole module."""
    return pair[1]
