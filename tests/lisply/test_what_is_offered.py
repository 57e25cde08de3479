"""What an agent is told of each mode, and which tools it is shown."""

import threading

import pytest

from tests.support.stock import stock_lisp

EVAL = "/lisply/lisp-eval"
FAILURE = {"success": False, "error": "boom"}
NEED_SWANK = {
    "lisp_inspect": {"code": "1"},
    "lisp_xref": {"symbol": "car"},
    "lisp_describe": {"symbol": "car"},
    "lisp_macroexpand": {"code": "(a)"},
    "lisp_compile": {"code": "(a)"},
    "lisp_system": {"action": "list"},
    "lisp_test": {},
    "lisp_probe": {"action": "list"},
    "lisp_view": {"code": "1"},
}


def listed(agent):
    tools = agent.portal.call(agent.client.list_tools).tools
    return {one.name.rpartition("__")[2]: one for one in tools}


def test_by_http_alone_only_what_works_is_listed(bridge):
    bridge.eval("1")
    tools = listed(bridge)
    assert {name for name in tools if name.startswith("lisp_")} == {
        f"lisp_{name}"
        for name in ("eval", "job", "output", "image", "help", "source", "edit", "compare")
    }
    words = tools["lisp_eval"].description
    assert "no debugger" in words and "lisp_debug" not in words and "stdio" not in words
    assert words in bridge.call("lisp_help", topic="lisp_eval")
    assert "reached only by Lisply HTTP" in bridge.call("lisp_help").splitlines()[0]


@pytest.mark.parametrize("name", NEED_SWANK)
def test_a_tool_that_is_not_listed_says_what_it_needs(bridge, name):
    reply = bridge.call(f"cad__{name}", **NEED_SWANK[name])
    assert reply.code == "unsupported" and "needs SWANK" in reply


def test_the_list_grows_with_an_image_that_can_do_more(lisply, serve_stub):
    with serve_stub() as stub:
        agent = lisply("--http-host-port", stub.port, "--no-auto-start")
        agent.eval("1")
        assert "lisp_inspect" not in listed(agent)
        agent.image("start", profile="sbcl", name="more", timeout=120)
        assert NEED_SWANK.keys() <= listed(agent).keys()
        agent.image("stop", name="more")
        assert "lisp_inspect" not in listed(agent)


def test_with_swank_the_debugger_is_one_argument_away(lisply, serve_stub, tmp_path):
    with stock_lisp(tmp_path) as lisp, serve_stub() as stub:
        stub.routes[EVAL] = FAILURE
        agent = lisply("--http-host-port", stub.port, "--swank-host-port", lisp.port)
        failed = agent.eval('(error "boom")', timeout=120)
        assert failed.startswith("Error: boom\n") and "on_error=debug" in failed
        tools = listed(agent)
        assert "lisp_debug" in tools and "Mode swank" in tools["lisp_eval"].description
        assert agent.eval("1", on_error="abort").startswith("Error: boom")
        assert "mode=swank records them" in agent.eval("(defun lost ())")

        stub.heard.clear()
        given = {"on_error": "debug", "package": "cl-user"}
        assert agent.eval('(error "boom")', **given).startswith("[debugger")
        agent.debug("abort")
        assert "chose mode swank" in agent.eval("(defun kept ())", mode="http", **given)
        assert not stub.heard
        changes = agent.image("changes").lower()
        assert "kept" in changes and "lost" not in changes


def test_without_swank_the_code_still_runs_and_a_late_error_has_its_note(bridge, stub):
    assert bridge.eval("1", on_error="debug") == "Result: 1, Stdout: hi"
    gate = threading.Event()
    stub.routes[EVAL] = lambda _: gate.wait(120) and FAILURE
    job = bridge.eval("1", on_error="debug", timeout=0.05).job
    gate.set()
    assert "SWANK is not connected" in bridge.job("wait", job=job)


@pytest.mark.parametrize(
    ("code", "defines"),
    [
        ("(defun f ())", True),
        ("(progn ( ; why\n GDL:DEFINE-OBJECT a ()))", True),
        ('(load "a")', True),
        ("(setf (fdefinition 'f) #'car)", True),
        ('(print "(defun f ())") ; (defun', False),
        ("(let ((default-directory 1)) 'defun)", False),
        ('(list "', False),
    ],
)
def test_a_definition_by_http_is_said_not_to_be_recorded(bridge, code, defines):
    reply = bridge.eval(code)
    assert reply.startswith("Result: ") and ("do not reach the ledger" in reply) == defines


@pytest.mark.parametrize(
    ("status", "body", "words"),
    [
        (401, "", "refused our secret (HTTP 401)"),
        (403, "Secret sesame is wrong", "refused our secret (HTTP 403, 'Secret ... is wrong')"),
        (403, "<h1>Eval is\noff</h1>", "is forbidden (HTTP 403, 'Eval is off'). It may be"),
        (403, "", "--endpoint-prefix"),
    ],
)
def test_a_refusal_is_blamed_on_the_secret_only_if_the_server_does(
    bridge, stub, status, body, words
):
    stub.routes[EVAL] = (status, {}, body)
    reply = bridge.eval("1")
    assert reply.code == "connect-failed" and words in reply and "sesame" not in reply


def test_an_emacs_project_keeps_the_search_that_needs_no_lisp(lisply, serve_stub, project):
    (project / "a.el").write_text("(defun foo () (foo))")
    with serve_stub() as stub:
        flags = ["--http-host-port", stub.port, "--no-auto-start", "--project", project]
        agent = lisply(*flags, "--server-name", "emacs")
        assert "2 in 1 file" in agent.xref("foo", "uses")
        assert "lisp_xref" in listed(agent)
