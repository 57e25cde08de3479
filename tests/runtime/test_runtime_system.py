"""The runtime as an ASDF system: its Lisp tests, its compiler check, and working on it live."""

import shutil
import subprocess
from pathlib import Path

import pytest

from swank_bridge.folders import RUNTIME
from swank_bridge.launch.find_swank import find_swank
from swank_bridge.wire import Keyword, dumps, loads
from tests.support.machine import need
from tests.support.stock import stock_lisp

ROOT = Path(__file__).parents[2]
LOAD = f'(asdf:load-asd "{RUNTIME}/swank-bridge.asd")', '(asdf:load-system "swank-bridge")'
TEST = '(asdf:test-system "swank-bridge")'


def run(*command):
    return subprocess.run(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=600
    )


def run_with_system(*forms):
    loader = f'(load "{find_swank(None)}/swank-loader.lisp")'
    forms = (loader, "(swank-loader:init)", '(require "asdf")', *LOAD, *forms)
    options = [word for form in forms for word in ("--eval", form)]
    return run(need("sbcl"), "--noinform", "--no-userinit", "--non-interactive", *options)


def test_the_lisp_tests_pass():
    done = run_with_system(TEST)
    assert done.returncode == 0 and "Fail: 0" in done.stdout, done.stdout


def test_a_failing_lisp_test_signals_an_error():
    done = run_with_system('(defun swank-bridge-runtime::base64 (octets) octets "")', TEST)
    assert done.returncode != 0 and "Some tests of the swank-bridge runtime failed" in done.stdout


def test_a_bridge_can_use_the_loaded_system(start_agent, tmp_path):
    forms = ['(require "asdf")', *LOAD, "(push :use-loaded-bridge-runtime *features*)"]
    evaluations = " ".join(f"(eval (read-from-string {lisp_string(form)}))" for form in forms)
    with stock_lisp(tmp_path, before=f"(progn {evaluations})") as lisp:
        agent = start_agent("--connect", lisp.address)
        found = agent.xref("swank-bridge-runtime::status-operation", timeout=300)
        assert "dispatch.lisp:" in found
        agent.eval(
            '(defun swank-bridge-runtime::data/get-operation (&key code doubt) \'(:bulk "t"))'
        )
        assert "true" in agent.call("lisp_data", action="get", code="1")


def lisp_string(text):
    return '"' + text.replace('"', '\\"') + '"'


FAULTS = [
    ("printing.lisp", "(defun careless (unused) 1)", "UNUSED"),
    ("parts/view.lisp", "(defun undeclared () (pack 1))", "PACK"),
    ("parts/test-rove.lisp", "(defun unclosed ()", "END-OF-FILE"),
    ("parts/forgotten.lisp", "", "forgotten.lisp is not in swank-bridge.asd"),
]
CLASH = [("parts/view.lisp", "(defun followed-source-p (file) file)", "FOLLOWED-SOURCE-P in DEFUN")]


def keep_only(runtime, *names):
    """Drop all parts but these and what they need. CI has compiled the whole runtime already."""
    definition = runtime / "swank-bridge.asd"
    forms = loads(f"({definition.read_text()})")
    system = next(form for form in forms if form[1] == "swank-bridge")
    (module,) = (each for each in option(system, "components") if each[1] == "parts")
    parts, kept = option(module, "components"), list(names)
    for name in kept:
        kept += next(option(part, "depends-on") for part in parts if part[1] == name)
    for part in [part for part in parts if part[1] not in kept]:
        parts.remove(part)
        (runtime / f"parts/{part[1]}.lisp").unlink()
    definition.write_text("\n".join(map(dumps, forms)))


def option(form, name):
    return form[form.index(Keyword(name)) + 1] if Keyword(name) in form else []


@pytest.mark.parametrize("faults", [FAULTS, CLASH], ids=["in-one-file", "between-parts"])
def test_the_compiler_check_fails_on(tmp_path, faults):
    copy = shutil.copytree(RUNTIME, tmp_path / "runtime")
    keep_only(copy, "data", "review", "test-rove", "view")
    for file, addition, _ in faults:
        with (copy / file).open("a") as source:
            source.write(addition)
    done = run(ROOT / "scripts/compile-lisp", copy)
    assert done.returncode != 0, done.stdout
    assert [complaint for _, _, complaint in faults if complaint not in done.stdout] == []
