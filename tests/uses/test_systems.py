"""What lisp_system says of dependencies, failed loads, and projects that are hard to search."""

import pytest

from tests.support.agent import open_ready_agent


def library(name, needs="", code=None):
    code = code or f"(defpackage :{name} (:use :cl) (:export #:{name}))"
    system = f'(defsystem "{name}" :depends-on ({needs}) :components ((:file "{name}")))'
    return {f"lib/{name}.asd": system, f"lib/{name}.lisp": code}


FILES = {
    "src/core/app.asd": """(defsystem "app" :components ((:file "app"))
      :depends-on ("called" "idle" "inherited" "bringer" "patcher" "late" "foreign"))""",
    "src/core/app.lisp": """(defpackage :app (:use :cl :inherited)) (in-package :app)
      (defun f () '(called:called brought:brought #+no-such-lisp foreign:foreign))
      (defun g () (uiop:symbol-call :late :late)) ; not idle""",
    **{
        k: v
        for name in ["called", "idle", "inherited", "brought", "late", "foreign"]
        for k, v in library(name).items()
    },
    **library("bringer", '"brought"'),
    **library("patcher", code="(push :patched *features*)"),
    **library("needy", '"inherted"'),
    **library("greedy", '(:version "idle" "9")'),
    **library("unread", code="(defun f () (no-such-package:g))"),
    **library("warned", code='(defun f () (+ 1 "2"))'),
    "lib/early.asd": '(defsystem "early" :defsystem-depends-on ("no-such-tool"))',
    "lib/lost.asd": '(defsystem "lost" :components ((:file "lost")))',
    "inferred/pi.asd": '(defsystem "pi" :class :package-inferred-system :depends-on ("pi/main"))',
    "inferred/main.lisp": "(defpackage :pi/main (:use :cl :pi/sub/util) (:import-from :idle))",
    "inferred/sub/util.lisp": "(defpackage :pi/sub/util (:use :cl))",
}


@pytest.fixture(scope="module")
def shared_agent(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project").resolve()
    for name, text in FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    for number in range(3_100):
        (folder / f"data{number}").mkdir()
    with open_ready_agent(tmp_path_factory, "sbcl", cwd=folder) as agent:
        yield agent


@pytest.fixture
def system(agent):
    return lambda action, name: agent.call("lisp_system", action=action, system=name, timeout=300)


# These come first, while ASDF has read none of the .asd files.
@pytest.mark.parametrize(
    ("name", "code", "said"),
    [
        (
            "needy",
            "not-found",
            "inherted, which needy depends on, was not found. Did you mean inherited?",
        ),
        ("greedy", "not-found", "greedy needs idle in version 9"),
        ("early", "not-found", "System no-such-tool"),
        ("lost", "not-found", "lost.lisp, which does not exist"),
        ("unread", "compile-failed", "NO-SUCH-PACKAGE does not exist"),
        ("warned", "compile-failed", "warned.lisp did not compile"),
    ],
)
def test_a_failed_load_gives_the_cause(system, name, code, said):
    reply = system("load", name)
    assert reply.code == code and said in reply and len(reply) < 800, reply


def test_a_system_is_found_among_many_folders(system, agent):
    assert "src/core/app.asd" in system("list", None)
    assert agent.call("lisp_source", action="read", name="g").startswith("src/core/app.lisp:3")


def test_a_search_that_stops_says_so(system, agent):
    limit = """(setf (symbol-value (first (find-all-symbols "*MOST-FOLDERS*"))) {})"""
    system("list", None)
    agent.eval(limit.format(5))
    reply = system("list", None)
    agent.eval(limit.format(20_000))
    assert "stopped after 5 folders" in reply


def test_unused(system):
    assert system("unused", "app").splitlines()[:-1] == [
        "app has no symbol of 4 of its 7 dependencies:",
        "  bringer: unused; only it brings brought, which the files do use",
        "  idle: unused",
        "  inherited: unused; the defpackage at src/core/app.lisp:1 names it",
        "  patcher: cannot tell, since it has no package of its own",
    ]
    assert "idle: unused; the defpackage at inferred/main.lisp:1" in system("unused", "pi")


def test_a_package_inferred_system_has_files(system):
    assert "Depends on: idle\nFiles, as listed: sub/util.lisp, main.lisp" in system(
        "describe", "pi"
    )
