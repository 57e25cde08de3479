import json
import re
from pathlib import Path

import pytest

from scripts.pages import reference, with_current_table
from swank_bridge.errors import CODES
from swank_bridge.server.bridge import built_in_tools

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    ("tool", "arguments", "words"),
    [
        ("lisp_eval", {}, "code is required"),
        ("lisp_eval", {"code": ""}, "code is required"),
        ("lisp_eval", {"cod": "1"}, "Did you mean code"),
        ("lisp_eval", {"code": ["1"]}, "code cannot be"),
        ("lisp_eval", {"code": "1", "timeout": "soon"}, "timeout cannot be 'soon'"),
        ("lisp_eval", {"code": "1", "timeout": -1}, "timeout cannot be"),
        ("lisp_job", {"action": "kill"}, "list, wait, input, interrupt, cancel"),
        ("lisp_job", {}, "list, wait, input, interrupt, cancel"),
        ("lisp_image", {"action": "attach"}, "needs the argument address"),
        ("lisp_image", {"action": "attach", "address": "a:b"}, "HOST:PORT"),
        ("lisp_evil", {}, "Did you mean lisp_eval"),
        ("lisp_help", {"topic": "sintax"}, "Did you mean syntax"),
    ],
)
def test_a_wrong_argument_gets_one_clear_error(agent, tool, arguments, words):
    reply = agent.call(tool, **arguments)
    assert reply.code == "bad-argument" and words in reply


def test_arguments_are_taken_as_models_write_them(agent):
    assert (
        agent.call("lisp_eval", Code=3, timeout="5", on_error="ABORT", package="", image=None)
        == "=> 3"
    )


@pytest.mark.parametrize(
    ("topic", "words"),
    [("", "[running job=5]"), ("SBCL", "(debug 3)"), ("image-died", "replay"), ("xref", "callers")],
)
def test_help(agent, topic, words):
    assert words in agent.call("lisp_help", topic=topic)


def test_schemas_are_flat():
    for tool in built_in_tools():
        assert not re.search(r'"(\$ref|\$defs|anyOf|oneOf|allOf|null)"', json.dumps(tool.schema))


def test_the_reference_is_current():
    assert (ROOT / "docs/reference/tools.md").read_text() == reference(built_in_tools()), (
        "run scripts/generate"
    )


def test_the_support_table_is_current():
    page = (ROOT / "docs/reference/support.md").read_text()
    assert page == with_current_table(page), "run scripts/generate"


def test_every_error_code_in_the_source_is_explained():
    used = set()
    for path in [*(ROOT / "swank_bridge").rglob("*.*"), *ROOT.glob("elisp/*.el")]:
        if path.suffix in (".py", ".lisp", ".el"):
            pattern = r'BridgeError\(\s*"([\w-]+)"|refuse\s+:([\w-]+)'
            used |= {a or b for a, b in re.findall(pattern, path.read_text())}
    assert used <= set(CODES)
