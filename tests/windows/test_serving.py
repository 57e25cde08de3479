"""An MCP client on stdio, and a project whose files have CRLF."""

import json
import re

from tests.server.test_http import client
from tests.support.containers import free_port
from tests.sync.conftest import drift, is_green, is_red
from tests.windows.conftest import BRIDGE

FILES = {
    "app.asd": """(defsystem "app" :serial t :components ((:file "src/rate")))
(defsystem "app/tests" :depends-on ("app" "fiveam") :components ((:file "tests")))
""",
    "src/rate.lisp": """(defpackage :app (:use :cl))
(in-package :app)

(defun rate ()
  10)

(defun total (n)
  "The λ rate."
  (* n (rate)))
""",
    "tests.lisp": "(in-package :app)\n(5am:test it (5am:is (= 40 (total 2))))\n",
}


def lay_out(project):
    (project / "src").mkdir()
    for name, text in FILES.items():
        (project / name).write_text(text, encoding="utf-8", newline="\r\n")
    return project / "src/rate.lisp"


def test_the_debugger_jobs_and_refusals_by_connect(windows, lisp):
    source = lay_out(windows.project)
    with windows.agent("--connect", lisp.address) as agent:
        assert agent.eval('(princ "λ")', timeout=300).value == '"λ"'
        assert "UNBOUND-VARIABLE" in agent.eval("(1+ nothing)")
        assert agent.debug("abort") and agent.eval(f'(length "{"x" * 200_000}")').value == "200000"
        job = agent.eval("(loop)", timeout=0.2).job
        assert "[debugger" in agent.job("interrupt", job=job)
        agent.job("cancel", job=job)

        # The Lisp has other names for the files, so an edit changes only the file.
        reply = agent.call("lisp_edit", action="patch", name="rate", old="10", code="20")
        assert b"  20)\r\n" in source.read_bytes(), reply
        assert "the image is not" in reply and "lisp_compile" in reply, reply

        with windows.process(f"held = open({windows.name(source)!a})"):
            reply = agent.call("lisp_edit", action="patch", name="rate", old="20", code="30")
        assert reply.code == "storage" and b"  20)" in source.read_bytes(), reply

        for reply in (
            agent.image("copy", name="twin"),
            agent.image("checkpoint"),
            agent.image("restore"),
            agent.image("start", profile="guile"),
            agent.call("lisp_test", system="app", clean=True),
        ):
            assert reply.code == "unsupported" and "WSL" in reply, reply
        assert agent.call("http_request", path="/").code == "unsupported"


def test_edits_sync_undo_and_rename_in_a_shared_image(windows, lisp):
    source = lay_out(windows.project)
    before = source.read_bytes()
    with windows.shared(lisp.port), windows.agent() as agent:

        def test():
            reply = agent.call("lisp_test", system="app", timeout=300)
            assert not drift(reply), reply
            return reply

        assert is_red(reply := test()), reply
        assert "src\\rate.lisp:4" in agent.xref("app::rate")
        change = {"file": "src\\rate.lisp", "name": "rate", "code": "(defun rate ()\n  20)"}
        reply = agent.call("lisp_edit", action="replace", **change)
        assert source.read_bytes() == before.replace(b"10", b"20") and is_green(test()), reply

        reply = agent.image("undo", timeout=300)
        assert source.read_bytes() == before and is_red(test()), reply

        source.write_bytes(before.replace(b"10", b"20"))
        assert "Compiled rate" in (reply := test()) and is_green(reply), reply

        reply = agent.call("lisp_edit", action="rename", name="app::total", to="cost", timeout=300)
        assert source.read_bytes() == before.replace(b"10", b"20").replace(b"total", b"cost"), reply
        assert b"(cost 2))))\r\n" in (windows.project / "tests.lisp").read_bytes()
        assert is_green(test())

        reply = agent.call("lisp_system", action="add_file", system="app", file="src\\more.lisp")
        assert b'(:file "src/more")' in (windows.project / "app.asd").read_bytes(), reply
    for path in windows.project.rglob("*.*"):
        assert path.suffix != ".tmp" and not re.search(rb"(?<!\r)\n|\r\r", path.read_bytes()), path


def test_the_journal_outlasts_the_bridge(windows, lisp):
    with windows.agent("--connect", lisp.address) as agent:
        agent.eval('(defun greek () "λ")', timeout=300)
        agent.eval("(defun other () 1)")
    (journal,) = windows.state.glob("journals/*/*.jsonl")
    with windows.agent("--connect", lisp.address) as agent:
        agent.pid(timeout=300)
        assert "greek" in agent.image("changes").lower()
        agent.image("undo")
        assert agent.eval("(list (greek) (fboundp 'other))").value == '("λ" NIL)'
    assert list(windows.state.glob("journals/*/*.jsonl")) == [journal]


def test_lisply_finds_a_swank_that_listens(windows, lisp):
    ports = ("--swank-host-port", str(lisp.port), "--http-host-port", str(free_port()))
    with windows.agent("lisply", "--server-name", "mine", "--no-auto-start", *ports) as agent:
        assert "3" in agent.call("mine__lisp_eval", code="(+ 1 2)", package="CL-USER", timeout=300)


async def test_http(windows, lisp):
    with windows.started(BRIDGE, "--http", "0", "--connect", lisp.address) as process:
        url = re.search(r"Serving (\S+);", process.stderr.readline())[1]
        token = json.loads((windows.state / "http-token.json").read_text())["token"]
        async with client(url, token) as call:
            assert await call("lisp_eval", code='"λ"', timeout=100) == '=> "λ"'
