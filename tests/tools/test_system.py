import queue

import pytest

from tests.support.agent import open_ready_agent
from tests.support.machine import PATIENCE

FILES = {
    "app.asd": """(defsystem "app" :version "1.2" :description "An app"
                    :depends-on ((:version "util" "1") (:feature :no-such "absent"))
                    :components ((:file "app")))
                  (defsystem "app/a" :depends-on ("app/b" "ghost"))
                  (defsystem "app/b" :depends-on ("app/a"))
                  (defsystem "app/broken" :components ((:file "broken")))
                  (defsystem "app/slow" :components ((:file "slow")))""",
    "app.lisp": "(defpackage :app (:use :cl)) (in-package :app)\n"
    ';; λλ\n(defun f ()\n  (list "é" (nope)))',
    "broken.lisp": '(defun broken (unused) 1)\n(error "while loading")',
    "lib/util/util.asd": '(defsystem "util" :version "2" :depends-on ("base"))',
    "lib/base.asd": '(defsystem "base" :components ((:file "base")))',
    "lib/base.lisp": "(defun base-version () 1)",
    "bad/bad.asd": "(defsystem",
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project").resolve()
    for name, text in FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
    return folder


@pytest.fixture(scope="module")
def shared_agent(folder, tmp_path_factory):
    with open_ready_agent(tmp_path_factory, "sbcl", cwd=folder) as agent:
        yield agent


@pytest.fixture
def system(agent):
    return lambda action, **more: agent.call("lisp_system", action=action, timeout=120, **more)


def test_list_and_describe(system, folder):
    listed = system("list")
    assert f"util 2 {folder}/lib/util/util.asd" in listed and "app/b" in listed
    assert f"Cannot be read: {folder}/bad/bad.asd" in listed
    assert "An app\nDepends on: util\nFiles, as listed: app.lisp" in system(
        "describe", system=":APP"
    )
    assert "Did you mean app?" in system("describe", system="apq")


def test_load_keeps_warnings_and_folds_the_rest(system, agent, folder):
    assert system("load", system="app") == (
        f"[warnings]\n{folder}/app.lisp:4:13: style-warning: undefined function: APP::NOPE\n"
        '    (list "é" (nope)))\nLoaded app: 2 files compiled, 1 style-warning.'
    )
    assert "0 failed" in agent.image("restart", replay=True)
    assert agent.eval("(base-version)").value == "1"


def test_style_warnings_of_other_peoples_libraries_are_only_counted(
    system, agent, folder, tmp_path
):
    for name, code in (("sloppy", "(defun sloppy (unused) 1)"), ("lax", "(defun lax (idle) 1)")):
        (tmp_path / f"{name}.asd").write_text(
            f'(defsystem "{name}" :components ((:file "{name}")))'
        )
        (tmp_path / f"{name}.lisp").write_text(code)
    (folder / "user.asd").write_text('(defsystem "user" :depends-on ("sloppy"))')
    agent.eval(f'(require :asdf) (push #p"{tmp_path}/" asdf:*central-registry*)')
    assert system("load", system="user") == (
        "Loaded user: 1 file compiled, no warnings in it "
        "(1 style-warning in its dependencies not shown)."
    )
    assert "IDLE is defined but never used" in system("load", system="lax")


def test_an_edit_in_the_second_of_the_compilation_is_seen(system, agent, folder):
    for version in range(2, 6):
        (folder / "lib/base.lisp").write_text(f"(defun base-version () {version})")
        system("load", system="base")
        assert agent.eval("(base-version)").value == str(version)


def test_an_error_in_loading_is_a_live_debugger(system, agent):
    reply = system("load", system="app/broken")
    assert "broken.lisp:1:1: style-warning" in reply
    assert "[debugger" in reply and "while loading" in reply
    assert agent.debug("restart", restart="accept").startswith("Loaded app/broken")


def test_loading_shows_progress(agent, folder, gate):
    (folder / "slow.lisp").write_text(f"(defun slow ()) (eval-when (:compile-toplevel) {gate})")
    lines = queue.Queue()

    async def hear(_progress, _total, message):
        lines.put(message)

    call = agent.begin("lisp_system", progress=hear, action="load", system="app/slow")
    while lines.get(timeout=PATIENCE) != "Compiling slow.lisp":
        pass
    gate.open()
    assert "Loaded app/slow" in call.result()


def test_graph_and_why(system):
    graph = system("graph", system="app/a")
    assert "Not found: ghost" in graph and "Cycle: app/a -> app/b -> app/a" in graph
    assert system("why", system="app", dependency="base") == "app -> util -> base"
    assert system("why", system="util", dependency="app") == "util does not need app."


def test_without_quicklisp_there_is_a_remedy(system, agent):
    if agent.eval("(find-package :ql)").value != "NIL":
        pytest.skip("this SBCL's init file loads Quicklisp")
    reply = system("search", system="json")
    assert reply.code == "unsupported" and "setup.lisp" in reply


def test_the_default_is_the_projects_only_system(system, start_agent, project):
    reply = system("load")
    assert reply.code == "bad-argument" and "The project has app, " in reply
    (project / "single.asd").write_text('(defsystem "single")')
    assert start_agent().call("lisp_system", action="load", timeout=120).startswith("Loaded single")
