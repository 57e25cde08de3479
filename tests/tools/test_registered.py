import pytest

from tests.support.raw import RawClient

SCHEMA = {
    "type": "object",
    "properties": {"first_n": {"type": "integer"}, "label": {"type": "string", "default": "none"}},
    "required": ["first_n"],
}


def register(agent, name="mine", code="(lambda (&key first-n label) (list first-n label))", **more):
    fields = {"name": name, "description": "Mine.", "schema": SCHEMA, "code": code, **more}
    return agent.call("lisp_tool", action="register", **fields)


def names(agent):
    return [tool.name for tool in agent.portal.call(agent.client.list_tools).tools]


@pytest.mark.parametrize(
    "code",
    [
        "(lambda (&key first-n label) (list first-n label))",
        "(lambda (label first-n) (list first-n label))",
        '(lambda (table) (list (gethash "first_n" table) (gethash "label" table)))',
        "(defun by-name (first-n &optional label) (list first-n label))",
    ],
)
def test_arguments_arrive_as_data(agent, code):
    register(agent, code=code)
    assert agent.call("mine", first_n="3", label='") (error "x') == '=> (3 "\\") (error \\"x")'
    assert (
        agent.call("lisp_tool", action="call", name="mine", arguments={"first_n": 1})
        == '=> (1 "none")'
    )


def test_arguments_are_validated(agent):
    register(agent)
    assert "'first_n' is a required" in agent.call("mine")
    assert "first_n: 'x' is not of type" in agent.call("mine", first_n="x")
    assert "'lable' was unexpected" in agent.call("mine", first_n=1, lable="")


@pytest.mark.parametrize(
    "wrong",
    [
        {"name": "LISP_EVAL"},
        {"name": "a.b"},
        {"schema": {"type": "array"}},
        {"schema": {"properties": {"a": {"type": "nonsense"}}}},
        {"schema": {"properties": {"a": {"$ref": "#/$defs/a"}}}},
        {"code": "42"},
        {"code": "(lambda (a b) (list a b))"},
        {"code": "(lambda (&key first-n lable) (list first-n lable))"},
        {"code": "(lambda (&rest all) all)"},
    ],
)
def test_a_bad_registration_changes_nothing(agent, wrong):
    before = agent.call("lisp_tool", action="list")
    assert register(agent, **{"name": "other", **wrong}).code == "bad-argument"
    assert agent.call("lisp_tool", action="list") == before


def test_an_optional_argument_is_not_dropped_for_lack_of_an_earlier_one(agent):
    schema = {"properties": {"a": {}, "b": {}}}
    register(agent, code="(lambda (&optional (a 1) (b 2)) (list a b))", schema=schema)
    assert agent.call("mine", a=5) == "=> (5 2)"
    reply = agent.call("mine", b=5)
    assert reply.code == "bad-argument" and "Give a too" in reply


def test_an_error_is_a_live_debugger(agent):
    register(agent, code="(lambda (&key first-n label) label (/ 1 first-n))")
    assert "[debugger" in agent.call("mine", first_n=0)


def test_restored_with_the_functions_that_it_calls(start_agent):
    first = start_agent()
    first.eval(
        """(defpackage :kit (:use :cl)) (in-package :kit)
           (defun unrelated ()) (defun twice (n) (* 2 n))
           (defun entry (&key first-n label) (list (twice first-n) label))"""
    )
    register(first, code="#'entry")
    first.eval("(defun twice (n) (* 20 n))")
    assert first.call("mine", first_n=1).value == '(20 "none")'
    first.image("restart")
    assert first.call("mine", first_n=1).value == '(20 "none")'

    second = start_agent()
    assert "mine" in names(second)
    assert second.call("mine", first_n=2).value == '(40 "none")'
    assert second.eval("(fboundp 'kit::unrelated)").value == "NIL"
    second.call("lisp_tool", action="unregister", name="mine")
    assert "mine" not in names(first)


def test_a_handshake_client_is_told_of_the_change(home, project):
    with RawClient(home, cwd=project) as client:
        assert client.greeting["capabilities"]["tools"]["listChanged"]
        arguments = {
            "action": "register",
            "name": "one",
            "description": "d",
            "code": "(lambda () 1)",
        }
        client.send("tools/call", {"name": "lisp_tool", "arguments": arguments})
        assert client.read()["method"] == "notifications/tools/list_changed"
        assert "Registered" in str(client.read())
        assert client.call("one") == "=> 1"


def test_a_listening_client_is_told_of_the_change(agent):
    with agent.portal.wrap_async_context_manager(
        agent.client.listen(tools_list_changed=True)
    ) as changes:
        register(agent, name="heard")
        assert type(agent.portal.call(changes.__anext__)).__name__ == "ToolsListChanged"


@pytest.mark.parametrize("text", ['{"format": 1, "tools": [{', '{"format": 2, "tools": []}'])
def test_a_damaged_store_is_reported_and_kept(start_agent, home, text):
    agent = start_agent()
    register(agent)
    (store,) = home.glob("tools/*/tools.json")
    assert store.stat().st_mode & 0o077 == 0
    store.write_text(text)
    assert "cannot be read" in agent.eval("1") and "mine" not in names(agent)
    assert register(agent, name="other").code == "storage"
    assert store.read_text() == text
