"""What the runtime says of itself, and how it is cached, once it has come over the wire."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from scripts.pages import with_current_protocol
from swank_bridge.folders import shipped
from swank_bridge.profile import Capability, load_profile
from swank_bridge.protocol import operations
from swank_bridge.wire import loads
from tests.support.agent import open_ready_agent
from tests.support.machine import need

RUNTIME_PACKAGE = "(symbol-package (type-of *standard-output*))"
ON_REQUEST = os.environ.get("SWANK_BRIDGE_TEST_PROFILES", "").split(",")


def call_runtime(agent, function):
    call = f'(funcall (find-symbol "{function}" {RUNTIME_PACKAGE}))'
    reply = agent.eval(f"(write-to-string {call} :pretty nil :length nil)", timeout=300)
    return loads(loads(reply.value))


def in_emacs(form):
    command = [need("emacs"), "-Q", "--batch", "-L", shipped("elisp"), "-l", "lisply-swank"]
    return loads(subprocess.check_output([*command, "--eval", f"(prin1 {form})"], text=True))


@pytest.fixture(scope="module", params=["sbcl", "ecl", "clisp", *{"abcl"}.intersection(ON_REQUEST)])
def lisp(request, tmp_path_factory):
    with open_ready_agent(tmp_path_factory, request.param, "--profile", request.param) as agent:
        yield request.param, agent


def test_an_image_has_the_capabilities_of_its_profile(lisp):
    name, agent = lisp
    found = {Capability(word) for word in call_runtime(agent, "CAPABILITIES")}
    # These work on ABCL, but its profile does not promise them.
    unpromised = {"measure", "data"} if name == "abcl" else set()
    assert found == set(load_profile(name).capabilities) | unpromised


def declared():
    return {one.name: set(one.arguments.split()) for one in operations.ALL}


def test_a_common_lisp_has_just_the_declared_operations(lisp):
    signatures = call_runtime(lisp[1], "OPERATION-SIGNATURES")
    found = {name: set(arguments) for name, *arguments in signatures}
    able = call_runtime(lisp[1], "CAPABILITIES")
    lacking = [op.name for op in operations.ALL if op.capability == "copy" and "copy" not in able]
    assert found == {name: given for name, given in declared().items() if name not in lacking}


def test_emacs_opens_a_session_with_the_capabilities_of_its_profile():
    found = in_emacs(
        '(plist-get (lisply-swank--open-session (make-pipe-process :name "client" :noquery t))'
        " :capabilities)"
    )
    assert set(found) == set(load_profile("emacs").capabilities)


def test_emacs_has_the_declared_operations_of_its_capabilities():
    """It ignores the arguments that it has no use for."""
    signatures = {
        name: set(rest) for name, *rest in in_emacs("(lisply-swank-operation-signatures)")
    }
    able = {None, *load_profile("emacs").capabilities}
    served = [op for op in operations.ALL if able & {op.capability, *(op.by_kind or {}).values()}]
    assert signatures.keys() == {op.name for op in served}
    assert all(arguments <= declared()[name] for name, arguments in signatures.items())


def test_a_profile_cannot_promise_what_the_lisp_lacks(start_agent, tmp_path):
    need("ecl")
    (tmp_path / "bold.yaml").write_text("extends: ecl\ncapabilities: [debugger, xref, stepping]\n")
    agent = start_agent("--profile", tmp_path / "bold.yaml")
    refusal = agent.xref("car", "references", timeout=300)
    assert refusal.code == "unsupported" and "no xref capability" in refusal
    assert "It can do: eval, debugger." in agent.call("lisp_help", topic="bold")
    assert "no inspector capability" in agent.inspect(code="1")  # Which the Lisp has.


def test_a_misspelt_key_in_a_result_is_an_error(start_agent):
    agent = start_agent()
    agent.eval(
        f"""(setf (fdefinition (find-symbol "THREADS-OPERATION" {RUNTIME_PACKAGE}))
                  (constantly '(:treads ((:name "main")))))""",
        timeout=300,
    )
    reply = agent.image("threads")
    assert reply.code == "internal" and "breaks the protocol at treads" in reply


def test_the_protocol_page_is_current():
    page = (Path(__file__).parents[2] / "docs/internals/protocol.md").read_text()
    assert page == with_current_protocol(page), "run scripts/generate"


def test_emacs_refuses_an_operation_without_a_docstring():
    form = '(macroexpand \'(lisply-swank-define-operation "x" () (list :a 1)))'
    assert "docstring" in in_emacs(f"(condition-case problem {form} (error (cadr problem)))")


def test_a_part_is_compiled_once_and_again_if_its_fasl_is_damaged(start_agent, tmp_path):
    cache = tmp_path / "cache/swank-bridge"
    orphan = cache / "SWANK-BRIDGE-00000000-X"
    orphan.mkdir(parents=True)
    (orphan / "data.fasl").touch()

    def use_inspector():
        agent = start_agent(env={"XDG_CACHE_HOME": str(cache.parent)})
        assert "numerator" in agent.inspect(code="3/4", timeout=300)
        return agent

    use_inspector()
    (fasl,) = cache.glob("*/*")
    assert fasl.match("inspector*.fasl") and not orphan.exists()
    written = fasl.stat().st_mtime_ns

    source = f"""(sb-introspect:definition-source-pathname (sb-introspect:find-definition-source
                   (fdefinition (find-symbol "INSPECTION" {RUNTIME_PACKAGE}))))"""
    compiled_from = re.search(r'"(.*)"', use_inspector().eval(source).value)
    assert Path(compiled_from[1]).parent == fasl.parent and fasl.stat().st_mtime_ns == written

    whole = fasl.read_bytes()
    fasl.write_bytes(whole[: len(whole) // 2])
    use_inspector()
    use_inspector()
    assert fasl.stat().st_size > len(whole) // 2
