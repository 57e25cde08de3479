"""Files that the release wrote open whole."""

import json
import re
import subprocess

import httpx2
import pytest

from tests.promises.release import CURRENT, PROJECT, RECORDED, project_key
from tests.support.agent import PROGRAM, environment
from tests.support.machine import PATIENCE, only_listing, wait_for_exit
from tests.support.person import open_person


@pytest.fixture
def restore(home, project):
    """Put a recorded file into the state folder, and return its path there."""

    def restore(name, place):
        path = home / place
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text((RECORDED / name).read_text().replace(PROJECT, str(project)))
        path.chmod(0o600)
        return path

    return restore


def test_a_journal_is_replayed(restore, start_agent, project):
    restore("journal.jsonl", f"journals/{project_key(project)}/earlier.jsonl")
    (project / "tax.lisp").write_text("(in-package :shop)\n\n(defun taxed (pence) (+ pence 10))\n")
    agent = start_agent()
    reply = agent.image("restart", replay=True, timeout=300)
    assert "Replayed 10 definitions; 0 failed." in reply
    uses = """(list (pair-price :tea) (twice 4) (order-count (make-order :count 2))
                    (greet (make-instance 'till)) (taxed 1))"""
    assert agent.eval(uses, package="SHOP").value == '(900 8 2 "Café \\"λ\\"" 11)'


def test_a_registered_tool_is_listed_and_works_in_a_fresh_image(restore, start_agent, project):
    path = restore("tools.json", f"tools/{project_key(project)}/tools.json")
    (stored,) = json.loads(path.read_text())["tools"]
    agent = start_agent()
    tools = {tool.name: tool for tool in agent.portal.call(agent.client.list_tools).tools}
    assert stored["description"] in tools["quote_tea"].description
    assert tools["quote_tea"].input_schema == stored["input_schema"]
    agent.pid(timeout=300)
    assert agent.call("quote_tea", pairs=2).value == "1817"
    assert agent.call("quote_tea").code == "bad-argument"

    another = {"name": "one", "description": "One.", "code": "(lambda () 1)", "package": "CL-USER"}
    assert not agent.call("lisp_tool", action="register", **another).is_error
    agent.image("restart", timeout=300)
    assert agent.call("quote_tea", pairs=1, tip=0).value == "910"


def test_an_image_record_leads_agents_and_emacs_to_its_image(restore, start_agent, home, project):
    with open_person(home, project) as person:  # At its end it kills the images that are left.
        CURRENT.run(home, "start", cwd=project)
        live = {key: only_listing(home)[key] for key in ("pid", "port", "secret")}
        (path,) = home.glob("images/*.json")
        restore("image.json", path)
        path.write_text(json.dumps(json.loads(path.read_text()) | live))

        row = ["kept", f"127.0.0.1:{live['port']}", str(live["pid"]), "sbcl", str(project)]
        assert set(row) <= set(CURRENT.run(home, "images").split())
        assert start_agent().pid() == live["pid"]
        person("(test-share)")
        assert person("(ide slime-pid)") == str(live["pid"])
        person.disconnect()
        CURRENT.run(home, "stop", "--force", cwd=project)
        wait_for_exit(live["pid"])


def test_a_profile_starts_its_lisp(restore, start_agent):
    restore("shop.yaml", "config/swank-bridge/profiles/shop.yaml")
    agent = start_agent("--profile", "shop")
    reply = agent.eval('(list (posix-getenv "SHOP") (package-name *package*))', timeout=300)
    assert reply.value == '("open" "SB-EXT")'
    assert "Prices are in pence." in agent.call("lisp_help")
    assert "[debugger" in agent.eval("(/ 1 0)")


def test_a_profile_for_a_repl_drives_it(restore, start_agent):
    restore("repl.yaml", "config/swank-bridge/profiles/plain.yaml")
    agent = start_agent("--profile", "plain")
    assert agent.eval("(+ 1 2)", timeout=300).value == "3"
    assert "Out of tea." in agent.eval('(progn (cerror "Go on." "Out of tea.") :went-on)')
    assert agent.debug("restart", restart="continue").value == ":WENT-ON"


def test_an_http_token_still_lets_its_client_in(restore, home):
    token = json.loads(restore("http-token.json", "http-token.json").read_text())["token"]
    client = {"name": "test", "version": "1"}
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client}
    request = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}

    def status(url, token):
        accept = "application/json, text/event-stream"
        headers = {"Authorization": f"Bearer {token}", "Accept": accept}
        options = {"headers": headers, "timeout": PATIENCE, "trust_env": False}
        return httpx2.post(url, json=request, **options).status_code

    with subprocess.Popen(
        [PROGRAM, "--http", "0"], env=environment(home), cwd=home, stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            url = re.search(r"http://\S+/mcp", server.stderr.readline())[0]
            assert (status(url, token), status(url, token[::-1])) == (200, 401)
        finally:
            server.terminate()
