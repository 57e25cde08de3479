import contextlib
import json
import re
import socket
import subprocess

import httpx2
import pytest
import trio
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from tests.support.agent import PROGRAM, environment
from tests.support.machine import wait_for_exit


@contextlib.contextmanager
def serving(home):
    with subprocess.Popen(
        [PROGRAM, "--http", "0"], env=environment(home), cwd=home, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            url, file = re.search(r"Serving (\S+); .* in (.*)", process.stderr.readline()).groups()
            yield process, url, json.loads((home / file).read_text())["token"]
        finally:
            process.terminate()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("state")) as found:
        yield found


@contextlib.asynccontextmanager
async def client(url, token, **options):
    async with (
        httpx2.AsyncClient(
            headers={"Authorization": f"Bearer {token}"}, timeout=120, trust_env=False
        ) as http,
        Client(streamable_http_client(url, http_client=http), **options) as connected,
    ):

        async def call(tool, **arguments):
            return (await connected.call_tool(tool, arguments)).content[0].text

        yield call


@pytest.mark.parametrize("options", [{}, {"mode": "legacy"}])
async def test_unicodes_line_breaks_do_not_split_an_event(server, options):
    async with client(*server[1:], **options) as call:
        code = "(map 'string #'code-char '(#x85 #x2028 #x2029))"
        assert await call("lisp_eval", code=code, timeout=120) == '=> "\x85\u2028\u2029"'


async def test_a_handshake_client_is_told_that_the_tools_may_change(server):
    _, url, token = server
    async with (
        httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}, trust_env=False) as http,
        Client(streamable_http_client(url, http_client=http), mode="legacy") as connected,
    ):
        assert connected.server_capabilities.tools.list_changed


async def test_clients_of_both_eras_at_once(server):
    _, url, token = server
    async with client(url, token) as new, client(url, token, mode="legacy") as old:
        await new("lisp_eval", code="(defvar *turn* (sb-thread:make-semaphore))", timeout=120)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(
                lambda: old("lisp_eval", code="(sb-thread:wait-on-semaphore *turn*)")
            )
            assert await new("lisp_eval", code="(sb-thread:signal-semaphore *turn*) 1") == "=> 1"


async def test_a_client_that_hangs_up_cancels_its_call(server):
    _, url, token = server
    async with client(url, token) as call:
        await call("lisp_eval", code="(defparameter *state* :new)", timeout=120)
        code = "(unwind-protect (progn (setf *state* :in) (loop)) (setf *state* :out))"
        with trio.fail_after(120):
            async with trio.open_nursery() as nursery:
                nursery.start_soon(lambda: call("lisp_eval", code=code, timeout=3600))
                while ":IN" not in await call("lisp_eval", code="*state*"):
                    pass
                nursery.cancel_scope.cancel()
            while ":OUT" not in await call("lisp_eval", code="*state*"):
                pass


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Authorization": ""}, 401),
        ({"Authorization": "Bearer wrong"}, 401),
        ({"Host": "example.org"}, 421),
        ({"Origin": "http://example.org"}, 403),
        ({"Origin": "http://localhost:1"}, 403),
    ],
)
def test_strangers_are_refused(server, headers, status):
    _, url, token = server
    headers = {"Authorization": f"Bearer {token}", **headers}
    assert httpx2.post(url, json={}, headers=headers, trust_env=False).status_code == status


async def test_a_signal_ends_it_and_the_token_lasts(tmp_path):
    with serving(tmp_path) as (process, url, token):
        async with client(url, token) as call:
            pid = int(re.search(r"pid (\d+)", await call("ping_lisp", timeout=120))[1])
    assert process.returncode == 0
    wait_for_exit(pid)
    assert (tmp_path / "http-token.json").stat().st_mode & 0o077 == 0
    with serving(tmp_path) as (_, _, again):
        assert again == token


def test_a_port_that_is_taken(home):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        command = [PROGRAM, "--http", str(taken.getsockname()[1])]
        done = subprocess.run(command, env=environment(home), capture_output=True, text=True)
    assert done.returncode == 1 and "Choose another port" in done.stderr
