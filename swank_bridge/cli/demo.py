"""A real MCP client that shows what the bridge does for a program with live data."""

import argparse
import json
import os
import shutil
import sys
import tempfile
import textwrap
import time
from pathlib import Path

import trio
from mcp import Client, StdioServerParameters, types

from swank_bridge.cli.common import run_async
from swank_bridge.processes import process_exists, signal_process
from swank_bridge.store.images import read_record

_PROGRAM = Path(__file__).with_name("demo_files")
_TIMEOUT = 600  # For every call. A first start compiles SWANK, and the machine may be busy.


class _Unexpected(Exception):
    """A step did not give what the demo says of it."""


class _Stage:
    """Does each step, shows it, and holds it to what is claimed."""

    def __init__(self, client: Client, project: Path, state: Path) -> None:
        self._client, self._project, self._state = client, project, state

    async def call(self, tool: str, *claims: str, **arguments: object) -> str:
        print(tool, json.dumps(arguments), flush=True)
        result = await self._client.call_tool(tool, {**arguments, "timeout": _TIMEOUT})
        reply = "".join(one.text for one in result.content if isinstance(one, types.TextContent))
        print(textwrap.indent(reply, "    "))
        _require(reply, *claims)
        return reply

    async def evaluate(self, code: str, value: object) -> None:
        if (await self.call("lisp_eval", code=code)).splitlines()[0] != f"=> {value}":
            raise _Unexpected(f"The value should be {value}.")

    def edit(self, old: str, new: str) -> None:
        print(f"shop.lisp: {old} becomes {new}")
        file = self._project / "shop.lisp"
        file.write_text(file.read_text(encoding="utf-8").replace(old, new), encoding="utf-8")

    def own_lisp(self) -> int:
        """Return the PID of the SBCL that this demo's bridge launched, and never another's."""
        for record in map(read_record, self._state.glob("images/*.json")):
            if record and record.lisp.startswith("SBCL") and not record.container:
                return record.pid
        raise _Unexpected("The demo needs an SBCL with SWANK, launched by itself on this machine.")


def _require(reply: str, *claims: str) -> None:
    for claim in claims:
        if claim not in reply:
            raise _Unexpected(f"That reply should have {claim!r}.")


def _say(text: str) -> None:
    print(f"\n# {text}")


async def _start(stage: _Stage) -> None:
    _say("Start a Lisp. The first time, it compiles SWANK.")
    await stage.call("ping_lisp", "pong")
    stage.own_lisp()
    _say("Load a small shop, and give it data that no file has.")
    await stage.call("lisp_system", "Loaded", action="load", system="shop")
    await stage.evaluate("(in-package :shop) (take-orders 100000)", 100000)


async def _debug(stage: _Stage) -> None:
    _say("An error stops in a debugger, with its stack intact.")
    await stage.call("lisp_eval", "[debugger", ":QUANTITY NIL", code="(revenue)")
    _say("Fix the function, and retry its frame. The first call goes on.")
    old = "(order-quantity order)"
    await stage.call(
        "lisp_edit", "Compiled", action="patch", name="goods", old=old, code=f"(or {old} 1)"
    )
    await stage.call("lisp_debug", "=> 1199992", action="retry_frame")


async def _test(stage: _Stage) -> None:
    _say("A test fails.")
    await stage.call("lisp_test", "0 passed, 1 failed")
    _say("Edit the file with any tool. Only the changed form is compiled, so the data stays.")
    stage.edit("(- (goods order) *postage*)", "(+ (goods order) *postage*)")
    began = time.perf_counter()
    reply = await stage.call("lisp_test", "1 passed, 0 failed", "files. Compiled total.")
    print(f"    (That took {(time.perf_counter() - began) * 1000:.0f} ms.)")
    if "[drift]" in reply or "Recompiled" in reply:
        raise _Unexpected("That reply should have no drift, and no other form compiled.")
    await stage.evaluate("(length *orders*)", 100000)


async def _drift(stage: _Stage) -> None:
    _say("Where the image passes and the files might not, the verdict says so.")
    stage.edit("(defvar *postage* 5)", "(defvar *postage* 6)")
    await stage.call("lisp_test", "1 passed, 0 failed", "[drift] The old value is kept")
    _say("A build from the files alone settles it.")
    await stage.call("lisp_test", "0 passed, 1 failed", "actual: 18", clean=True)
    stage.edit("(defvar *postage* 6)", "(defvar *postage* 5)")
    await stage.call("lisp_system", "Compiled *postage*", action="sync")


async def _undo(stage: _Stage) -> None:
    _say("Undo takes back a mistake, with the data that it threw away.")
    await stage.evaluate("(setf *orders* nil)", "NIL")
    await stage.call("lisp_image", "Put back *orders*", action="undo")
    await stage.evaluate("(length *orders*)", 100000)


async def _crash(stage: _Stage) -> None:
    _say("After a crash, a checkpoint has the data, and replay adds the later definitions.")
    reply = await stage.call("lisp_image", action="checkpoint")
    if reply.startswith("[error unsupported]"):
        _say("This Lisp cannot take checkpoints here, so the demo leaves out its crash.")
        return
    _require(reply, "Saved checkpoint")
    await stage.evaluate("(defun average () (round (revenue) (length *orders*)))", "AVERAGE")
    pid = stage.own_lisp()
    print(f"kill -9 {pid}")
    signal_process(pid, "SIGKILL")
    while process_exists(pid):
        await trio.sleep(0.01)
    claims = "It has the data of checkpoint", "Replayed 1 definition; 0 failed"
    await stage.call("lisp_image", *claims, action="restart", replay=True)
    await stage.evaluate("(list (length *orders*) (average))", "(100000 12)")


async def _perform(folder: Path, flags: list[str]) -> int:
    project, state = folder / "shop", folder / "state"
    project.mkdir()
    for file in _PROGRAM.iterdir():
        shutil.copyfile(file, project / file.name)
    server = StdioServerParameters(
        command=sys.executable,
        args=["-m", "swank_bridge", "--project", str(project), *flags],
        env={
            **os.environ,
            "SWANK_BRIDGE_HOME": str(state),
            # Keeps the compiled shop out of ASDF's cache. The empty entry means: inherit the rest.
            "ASDF_OUTPUT_TRANSLATIONS": os.pathsep.join([str(project), str(folder / "fasls"), ""]),
        },
    )
    async with Client(server) as client:
        stage = _Stage(client, project, state)
        try:
            for act in (_start, _debug, _test, _drift, _undo, _crash):
                await act(stage)
        except _Unexpected as error:
            print(f"\nThe demo has failed. {error} Try `swank-bridge doctor`.")
            return 1
    print("\nTo give this to your agent: swank-bridge config --help")
    return 0


def run(arguments: argparse.Namespace) -> int:
    # A profile is always named, so that the demo never lands in somebody's shared image.
    flags = ["--profile", arguments.profile or "sbcl"]
    for name in ("swank", "core", "load"):
        flags += [f"--{name}", str(file)] if (file := getattr(arguments, name)) else []
    with tempfile.TemporaryDirectory(prefix="swank-bridge-demo-") as folder:
        return run_async(_perform, Path(folder).resolve(), flags)
