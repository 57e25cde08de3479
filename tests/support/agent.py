"""The SDK's own client, talking over stdio to a bridge, for plain tests."""

import contextlib
import os
import re
import sys
from pathlib import Path

from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters

from tests.support.forked import fork_bridge
from tests.support.machine import need

PROGRAM = str(Path(sys.executable).with_name("swank-bridge"))


class Text(str):
    """A reply's text, with what the tests ask of it."""

    is_error = False
    pictures = ()

    def find_one(self, pattern):
        match = re.search(pattern, self, re.MULTILINE)
        assert match, f"no {pattern!r} in:\n{self}"
        return match[1]

    @property
    def job(self):
        return int(self.find_one(r"^\[\w+ job=(\d+)"))

    @property
    def handle(self):
        return self.find_one(r"handle=([\w.]+)")

    @property
    def code(self):
        assert self.is_error, self
        return self.find_one(r"^\[error ([\w-]+)\]")

    @property
    def value(self):
        assert not self.is_error, self
        return self.find_one(r"^=> (.*)$")


def _text(result):
    assert result.structured_content is None
    first, *pictures = result.content
    text = Text(first.text)
    text.is_error, text.pictures = result.is_error, pictures
    return text


class Agent:
    def __init__(self, portal, client):
        self.portal = portal
        self.client = client

    def begin(self, tool, /, progress=None, **arguments):
        """Start a call, and return its future."""

        async def call():
            return _text(await self.client.call_tool(tool, arguments, progress_callback=progress))

        return self.portal.start_task_soon(call)

    def call(self, tool, /, **arguments):
        return self.begin(tool, **arguments).result(timeout=400)

    def eval(self, code, **arguments):
        return self.call("lisp_eval", code=code, **arguments)

    def debug(self, action, **arguments):
        return self.call("lisp_debug", action=action, **arguments)

    def job(self, action, **arguments):
        return self.call("lisp_job", action=action, **arguments)

    def image(self, action, **arguments):
        return self.call("lisp_image", action=action, **arguments)

    def inspect(self, **arguments):
        return self.call("lisp_inspect", **arguments)

    def xref(self, symbol, kind="definitions", **arguments):
        return self.call("lisp_xref", symbol=symbol, kind=kind, **arguments)

    def describe(self, symbol, kind="describe", **arguments):
        return self.call("lisp_describe", symbol=symbol, kind=kind, **arguments)

    def pid(self, **arguments):
        return int(self.call("ping_lisp", **arguments).find_one(r"pid (\d+)"))

    def tidy(self):
        """End all jobs and hear all notes, so that the next test finds none."""
        for number, state in re.findall(r"^job=(\d+) (?:in \S+ )?(\w+)", self.job("list"), re.M):
            self.job("wait" if state == "finished" else "cancel", job=number)


def environment(home, **more):
    folders = {"SWANK_BRIDGE_HOME": str(home), "XDG_CONFIG_HOME": str(Path(home, "config"))}
    return {**os.environ, **folders, **more}


@contextlib.contextmanager
def open_agent(home, *flags, cwd=None, env=None, program=None, **options):
    """The bridge is forked, unless there is a `program` for the SDK to start."""
    words, cwd, env = list(map(str, flags)), str(cwd or home), environment(home, **(env or {}))
    Path(home).mkdir(exist_ok=True)
    if program:
        parameters = StdioServerParameters(command=program, args=words, env=env, cwd=cwd)
        bridge = contextlib.nullcontext(parameters)
    else:
        bridge = fork_bridge([PROGRAM, *words], env, cwd)
    with (
        bridge as server,
        start_blocking_portal("trio") as portal,
        portal.wrap_async_context_manager(Client(server, **options)) as client,
    ):
        yield Agent(portal, client)


@contextlib.contextmanager
def open_ready_agent(tmp_path_factory, program, *flags, **options):
    """A bridge for a whole module, whose Lisp is `program` and has started."""
    need(program)
    with open_agent(tmp_path_factory.mktemp("state"), *flags, **options) as agent:
        agent.pid(timeout=380)
        yield agent
