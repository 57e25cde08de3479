"""A real MCP client that takes the real server through a bug, from error to repair."""

import argparse
import json
import os
import sys
import tempfile
import textwrap
from pathlib import Path
from typing import Any

import trio
from mcp import Client, StdioServerParameters, types

_SOURCE = Path(__file__).with_name("demo_files")


def _steps() -> list[tuple[str, str, dict[str, Any], str]]:
    """Return a caption, a tool, its arguments, and what its reply must hold, for each step."""
    load = '(load "invoice.lisp")'
    fix = (_SOURCE / "fix.lisp").read_text(encoding="utf-8").strip()
    return [
        ("Start a Lisp. The first time, it compiles SWANK.", "ping_lisp", {"timeout": 300}, "pong"),
        ("Load a small program.", "lisp_eval", {"code": load}, "=> T"),
        ("It fails, and waits.", "lisp_eval", {"code": "(total *order*)"}, "[debugger"),
        ("Look at the data.", "lisp_inspect", {"code": "item", "frame": 0}, "QUANTITY = NIL"),
        ("Who calls it?", "lisp_xref", {"symbol": "line-total", "kind": "callers"}, "invoice.lisp"),
        ("Mend the function while the job is stopped.", "lisp_eval", {"code": fix}, "LINE-TOTAL"),
        (
            "Retry the frame: the first call goes on.",
            "lisp_debug",
            {"action": "retry_frame"},
            "=> 47",
        ),
        ("The repair is journalled.", "lisp_image", {"action": "changes"}, "DEFUN LINE-TOTAL"),
    ]


async def _perform(server: StdioServerParameters) -> int:
    async with Client(server) as client:
        for caption, tool, arguments, expected in _steps():
            print(f"\n# {caption}\n{tool} {json.dumps(arguments)}", flush=True)
            result = await client.call_tool(tool, arguments)
            text = "".join(one.text for one in result.content if isinstance(one, types.TextContent))
            print(textwrap.indent(text, "    "))
            if expected not in text:
                print("\nThat was not the expected reply. Try `swank-bridge doctor`.")
                return 1
    print("\nTo give this to your agent: swank-bridge config --help")
    return 0


def run(arguments: argparse.Namespace) -> int:
    with tempfile.TemporaryDirectory(prefix="swank-bridge-demo-") as folder:
        Path(folder, "invoice.lisp").write_bytes((_SOURCE / "invoice.lisp").read_bytes())
        # A profile is always named, so that the demo never lands in somebody's shared image.
        flags = ["--project", folder, "--profile", arguments.profile or "sbcl"]
        for name in ("swank", "core", "load"):
            flags += [f"--{name}", str(file)] if (file := getattr(arguments, name)) else []
        server = StdioServerParameters(
            command=sys.executable,
            args=["-m", "swank_bridge", *flags],
            env={**os.environ, "SWANK_BRIDGE_HOME": str(Path(folder, "state"))},
        )
        return trio.run(_perform, server)
