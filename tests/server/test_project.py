"""How a bridge learns its project: from its flags, the client's roots, or the agent."""

import json

import pytest
from mcp import types

from tests.support.agent import open_agent
from tests.support.machine import need
from tests.support.raw import RawClient

FOLDER = "(sb-unix:posix-getcwd/)"


@pytest.fixture
def folders(tmp_path):
    """Two projects, each with a file, under names that a URL must escape."""
    made = [tmp_path / "shop é", tmp_path / "till #2"]
    for number, folder in enumerate(made):
        folder.mkdir()
        (folder / "a.lisp").write_text(f"(defun fee () {number})\n")
    return made


class Editor(RawClient):
    """A client that has folders open. With None for them, it refuses the question."""

    def __init__(self, home, roots, *flags, cwd="/"):
        need("sbcl")
        self.roots, self.asked = roots, 0
        super().__init__(home, *flags, cwd=cwd, capabilities={"roots": {"listChanged": True}})

    def read(self):
        message = super().read()
        if message.get("method") == "roots/list":
            self.asked += 1
            answer = {"error": {"code": -32601, "message": "No."}}
            if self.roots is not None:
                uris = [each if isinstance(each, str) else each.as_uri() for each in self.roots]
                answer = {"result": {"roots": [{"uri": uri} for uri in uris]}}
            self.write(json.dumps({"jsonrpc": "2.0", "id": message["id"], **answer}).encode())
        return message

    def open(self, *roots):
        self.roots = roots
        self.notify("notifications/roots/list_changed", {})

    def project(self):
        return self.call("lisp_image", action="project")


def test_the_first_refusal_says_how_to_choose_a_project(start_agent, folders):
    shop = folders[0]
    agent = start_agent("--project", "${workspaceFolder}", cwd="/")
    patch = {"action": "patch", "name": "fee", "old": "0", "code": "7", "timeout": 300}
    for more in ({}, {"file": "a.lisp"}):
        assert "lisp_image project folder=DIR" in agent.call("lisp_edit", **patch, **more)
    for folder in ("shop", "/", "~", str(shop / "a.lisp"), str(shop / "absent"), "a\0b", "~a\0b"):
        assert agent.image("project", folder=folder).code == "bad-argument"
    assert "There is no project" in agent.image("project")
    assert f"The project is {shop}" in agent.image("project", folder=str(shop))
    assert not agent.call("lisp_edit", **patch).is_error
    assert (shop / "a.lisp").read_text() == "(defun fee () 7)\n"
    assert agent.eval(f"(list (fee) {FOLDER})").value == f'(7 "{shop}/")'
    assert "sbcl-2" not in agent.image("list")


@pytest.mark.parametrize(
    ("tool", "given"),
    [
        ("lisp_test", {}),
        ("lisp_system", {"action": "load"}),
        ("lisp_system", {"action": "load", "system": "shop"}),
        ("lisp_system", {"action": "list"}),
    ],
)
def test_so_does_a_call_that_finds_no_system(start_agent, tool, given):
    reply = start_agent(cwd="/").call(tool, **given, timeout=300)
    assert reply.count("lisp_image project folder=DIR") == 1, reply


def test_work_after_a_move_belongs_to_that_project_in_any_later_bridge(home, folders):
    shop, till = folders
    with open_agent(home, cwd=shop) as first:
        first.eval("(defun in-shop ())", timeout=300)
        assert "sbcl-2" in first.image("project", folder=str(till))
        first.eval("(defun in-till () :till)", timeout=300)
    with open_agent(home, cwd=till) as second:
        assert "DEFUN IN-TILL" in second.image("list")
        second.image("restart", replay=True, timeout=300)
        assert second.eval("(in-till)").value == ":TILL"
        assert "DEFUN IN-SHOP" in second.image("project", folder=str(shop))


def test_a_move_loses_no_work_and_mixes_no_files(start_agent, folders):
    shop, till = folders
    agent = start_agent(cwd=shop)
    agent.eval("(defvar *stock* 12)", timeout=300)
    assert "stays in sbcl:" in agent.image("project", folder=f"../{till.name}")
    assert agent.eval(f"(list (boundp '*stock*) {FOLDER})", timeout=300).value == f'(NIL "{till}/")'
    assert f", for {shop};" in agent.image("list")
    read = {"action": "read", "file": "a.lisp", "name": "fee"}
    assert "() 1" in agent.call("lisp_source", **read)
    agent.image("use", name="sbcl")
    assert "() 0" in agent.call("lisp_source", **read)
    agent.image("use", name="sbcl-2")
    assert "image is sbcl." in agent.image("project", folder=str(shop))
    assert agent.eval("*stock*").value == "12"


def test_the_users_own_choice_stands(home, folders):
    shop, till = folders
    with Editor(home, [till], "--project", shop) as editor:
        refusal = editor.call("lisp_image", action="project", folder=str(till))
        assert refusal.startswith("[error unsupported] This server was started with --project")
        assert str(shop) in editor.project() and editor.asked == 0


def test_a_sandbox_cannot_be_moved(home, folders):
    shop, till = folders
    with Editor(home, [till], "--sandbox", cwd=shop) as editor:
        assert "with --sandbox" in editor.call("lisp_image", action="project", folder=str(till))
        assert editor.asked == 0


def test_the_clients_roots_are_followed(home, folders):
    shop, till = folders
    with Editor(home, ["file://far/srv", "file:///", shop / "gone", shop]) as editor:
        assert f'"{shop}/"' in editor.call("lisp_eval", code=FOLDER, timeout=300)
        editor.open(till, shop)
        assert f"The project is {shop}" in editor.project()
        editor.open(till)
        reply = editor.project()
        assert reply.startswith(f"The project is {till}") and "stays in sbcl:" in reply
        editor.call("lisp_image", action="project", folder=str(shop))
        editor.open(till)
        assert f"The project is {shop}" in editor.project() and editor.asked == 4


@pytest.mark.parametrize("roots", [None, [], ["not a URL"]])
def test_without_usable_roots_the_current_folder_is_the_project(home, folders, roots):
    with Editor(home, roots, cwd=folders[0]) as editor:
        assert all(str(folders[0]) in editor.project() for _ in range(2)) and editor.asked == 1


@pytest.mark.parametrize("mode", ["legacy", "auto"])
def test_roots_from_the_sdks_client(start_agent, folders, mode):
    """Since 2026-07-28 a server may send no requests, so such a client's roots are not known."""

    async def roots(_context):
        return types.ListRootsResult(roots=[types.Root(uri=folders[1].as_uri())])

    agent = start_agent(cwd=folders[0], mode=mode, list_roots_callback=roots)
    assert f"The project is {folders[mode == 'legacy']}" in agent.image("project")
