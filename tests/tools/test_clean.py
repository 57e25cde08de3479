"""Clean builds, in a throwaway Lisp beside the working image."""

import os
import queue
import shutil
import signal
import time
from pathlib import Path

import pytest

from swank_bridge.processes import process_exists
from tests.support.agent import open_ready_agent
from tests.support.machine import PATIENCE, eventually, missing, need, wait_for_exit
from tests.support.person import open_person
from tests.support.stock import stock_lisp

CLEAN = "This was a clean build in a throwaway Lisp."
SAY_PID = '(format t "pid ~d~%" (swank/backend:getpid)) (finish-output)'


def write_system(folder, name, code, test=None, options=""):
    """Write a system of one file, in the package of its name. `test` is a form to be true."""
    folder.mkdir(parents=True, exist_ok=True)
    head = f"(defpackage :{name} (:use :cl)) (in-package :{name})\n"
    options += f' :in-order-to ((test-op (test-op "{name}/tests")))' * bool(test)
    definition = f'(defsystem "{name}" {options} :components ((:file "{name}")))\n'
    (folder / f"{name}.lisp").write_text(head + code)
    if test:
        definition += f"""(defsystem "{name}/tests" :depends-on ("{name}" "sb-rt")
                            :components ((:file "{name}-tests")))"""
        (folder / f"{name}-tests.lisp").write_text(
            f"(in-package :{name})\n(sb-rt:deftest {name}-holds {test} t)\n"
        )
    (folder / f"{name}.asd").write_text(definition)
    for path in folder.glob(f"{name}*"):  # ASDF doubts a file of the present second.
        os.utime(path, (time.time() - 60,) * 2)


def load(agent, system, **more):
    return agent.call("lisp_system", **{"action": "load", "system": system, "timeout": 300, **more})


def build(agent, system, **more):
    return load(agent, system, clean=True, **more)


def run_tests(agent, system, **more):
    return agent.call("lisp_test", system=system, timeout=300, **more)


def await_pid(agent, system):
    """Start a build that prints its pid and then waits. Return its job and that pid."""
    reply = build(agent, system, timeout=0)
    job = reply.job
    while "pid " not in reply:
        reply = agent.job("wait", job=job, timeout=0.5)
        assert reply.job == job
    return job, int(reply.find_one(r"pid (\d+)"))


@pytest.fixture(scope="module")
def place(tmp_path_factory):
    place = tmp_path_factory.mktemp("clean").resolve()
    for name in ("project", "tmp", "fasls"):
        (place / name).mkdir()
    return place


@pytest.fixture(scope="module")
def folder(place):
    return place / "project"


@pytest.fixture(scope="module")
def env(place):
    """The shared fasl cache of this module's own files is in `place`."""
    translations = f"{place}/:{place}/fasls/:"
    return {"TMPDIR": str(place / "tmp"), "ASDF_OUTPUT_TRANSLATIONS": translations}


@pytest.fixture(scope="module")
def shared_agent(tmp_path_factory, folder, env):
    with open_ready_agent(tmp_path_factory, "sbcl", cwd=folder, env=env) as agent:
        yield agent


@pytest.fixture
def leftovers(place):
    return lambda: list(place.glob("tmp/swank-bridge-*"))


@pytest.fixture
def cached(place):
    return lambda: {path: path.stat().st_mtime_ns for path in place.glob("fasls/**/*.fasl")}


def test_a_function_that_is_mended_only_in_the_image_is_red(agent, folder):
    write_system(folder, "mended", "(defun rate () 10)", "(= (rate) 20)")
    assert "0 passed, 1 failed" in run_tests(agent, "mended")
    agent.eval("(defun mended::rate () 20)")
    assert "1 passed, 0 failed" in run_tests(agent, "mended")
    reply = run_tests(agent, "mended", clean=True)
    assert "0 passed, 1 failed" in reply and CLEAN in reply and "[drift]" not in reply
    assert f"at {folder}/mended-tests.lisp:2:1" in reply
    assert agent.eval("(mended::rate)").value == "20"


def test_a_changed_defvar_is_red(agent, folder):
    write_system(folder, "limited", "(defvar *limit* 5)", "(= *limit* 5)")
    assert "1 passed, 0 failed" in run_tests(agent, "limited")
    source = folder / "limited.lisp"
    source.write_text(source.read_text().replace("5", "50"))
    assert "0 passed, 1 failed" in run_tests(agent, "limited", clean=True)
    assert agent.eval("limited::*limit*").value == "5"


def test_warnings_are_shown_after_a_restart(agent, folder):
    write_system(folder, "calls", "(defun f ()\n  (nope))\n(defun g ()\n  (list *nowhere*))")
    assert "undefined function" in load(agent, "calls")
    agent.image("restart", timeout=300)
    plain = load(agent, "calls")
    assert "no warnings" not in plain and "were not seen: load with clean=true" in plain
    reply = build(agent, "calls")
    assert f"{folder}/calls.lisp:3:3: style-warning: undefined function: CALLS::NOPE" in reply
    assert f"{folder}/calls.lisp:5:3: warning: undefined variable: CALLS::*NOWHERE*" in reply
    assert "Built calls: 1 file compiled, 1 " in reply and CLEAN in reply


def test_no_warning_is_left_out(agent, folder):
    write_system(folder, "helper", "(defun help (idle) 1)")
    code = "\n".join(f"(defun f{number} (unused) 1)" for number in range(210))
    write_system(folder, "noisy", code, options=':defsystem-depends-on ("helper")')
    reply = build(agent, "noisy")
    assert "IDLE is defined but never used" in reply and "noisy.lisp:211:1" in reply
    assert "2 files compiled, 211 style-warnings" in reply


def test_a_definition_in_two_files_is_a_warning(agent, folder):
    write_system(folder, "twice", "(defun f () 1) (defmacro once () 1)")
    (folder / "again.lisp").write_text("(in-package :twice) (defun f () 2)")
    (folder / "twice.asd").write_text(
        '(defsystem "twice" :serial t :components ((:file "twice") (:file "again")))'
    )
    reply = build(agent, "twice")
    assert f"redefining TWICE::F in DEFUN, in {folder}/again.lisp" in reply
    assert "2 files compiled, 1 style-warning." in reply


def test_nothing_is_touched_and_nothing_is_left(start_agent, folder, place, env, cached, leftovers):
    write_system(place / "elsewhere", "linked", "(defun far (idle) 1)")
    write_system(folder, "kept", f"(defparameter *db* (list 1)) {SAY_PID}", "(equal *db* '(1))")
    shutil.copy(place / "elsewhere/linked.asd", folder)
    (folder / "linked.lisp").symlink_to(place / "elsewhere/linked.lisp")
    agent = start_agent(cwd=folder, env=env)
    load(agent, "kept")
    agent.eval("(push 2 kept::*db*)")

    def state():
        listed = agent.image("list"), agent.image("changes"), agent.job("list")
        return listed, cached(), set(folder.rglob("*"))

    before = state()
    reply = run_tests(agent, "kept", clean=True)
    assert "1 passed, 0 failed" in reply
    assert not process_exists(int(reply.find_one(r"pid (\d+)"))) and not leftovers()
    assert "IDLE is defined but never used" in build(agent, "linked")
    assert state() == before and any(path.name == "kept.fasl" for path in cached())
    assert agent.eval("kept::*db*").value == "(2 1)"
    assert agent.eval("(find-package :linked)").value == "NIL"


def test_libraries_are_found_as_in_the_working_image(agent, folder, place, cached):
    write_system(place / "central", "central", "(defun one () 1)")
    write_system(place / "read", "read-in", "(defun two () 2)")
    write_system(place / "plug", "plug", "(defun three () 3)", options=':depends-on ("socket")')
    write_system(folder, "socket", "(defun four () 4)")
    needs = ':depends-on ("central" "read-in" "plug")'
    write_system(folder, "needy", "(print (+ (central::one) (read-in::two)))", options=needs)
    assert "not found" in build(agent, "needy")
    agent.eval('(require "asdf")')
    agent.eval(
        f"""(push #p"{place}/central/" asdf:*central-registry*)
            (push '(identity #p"{place}/plug/") asdf:*central-registry*)
            (asdf:load-asd "{place}/read/read-in.asd")"""
    )
    before = cached()
    assert "\n3 \nBuilt needy" in build(agent, "needy")
    assert {path.stem for path in cached().keys() - before} == {"central", "read-in"}
    before = cached()
    assert "Built needy: 3 files compiled" in build(agent, "needy")
    assert "Built central: 1 file compiled" in build(agent, "central")
    assert cached() == before


def test_quicklisp_is_set_up_as_in_the_working_image(start_agent, project, tmp_path):
    """The real one comes only over the network. This has its variables and its local projects."""
    write_system(tmp_path / "local", "local", "")
    write_system(project, "quick", "", options=':depends-on ("local")')
    (tmp_path / "setup.lisp").write_text(
        """(require "asdf")
           (defpackage :ql-setup) (defpackage :quicklisp-client)
           (defvar ql-setup::*quicklisp-home* (uiop:pathname-directory-pathname *load-truename*))
           (defvar quicklisp-client::*local-project-directories* '())
           (defun search-local (name)
             (loop for folder in quicklisp-client::*local-project-directories*
                   thereis (probe-file (make-pathname :name name :type "asd" :defaults folder))))
           (nconc asdf:*system-definition-search-functions* (list 'search-local))"""
    )
    agent = start_agent()
    agent.eval(f'(load "{tmp_path}/setup.lisp")', timeout=300)
    agent.eval(f'(push #p"{tmp_path}/local/" quicklisp-client::*local-project-directories*)')
    assert "Built quick: 2 files compiled" in build(agent, "quick")


@pytest.mark.parametrize(
    ("code", "error", "words"),
    [
        ('(defun f (idle) 1) (error "on loading")', "lisp-error", ("IDLE", "on loading")),
        ("(defun f () (car 1 2))", "compile-failed", ("failing.lisp:2:13: warning",)),
        ("(defun f (", "compile-failed", ("read-error",)),
        ('(break "halt")', "lisp-error", ("halt",)),
        ("(read-line)", "lisp-error", ("END-OF-FILE",)),
        (
            '(sb-thread:join-thread (sb-thread:make-thread (lambda () (error "aside"))))',
            "lisp-error",
            ("aside", "in thread"),
        ),
        ("(sb-ext:exit :code 3 :abort t)", "image-died", ("throwaway Lisp is gone", "status 3")),
    ],
)
def test_a_build_that_fails_is_an_error(agent, folder, leftovers, code, error, words):
    write_system(folder, "failing", code)
    pid = agent.pid()
    reply = build(agent, "failing")
    assert reply.code == error and all(word in reply for word in (*words, CLEAN)), reply
    assert agent.job("list") == "; no jobs" and not leftovers() and agent.pid() == pid


def test_a_slow_build_goes_on_as_a_job(agent, folder, gate):
    write_system(folder, "slow", f"{SAY_PID} {gate}")
    lines = queue.Queue()

    async def progress(_done, _total, line):
        lines.put(line)

    call = agent.begin(
        "lisp_system", progress=progress, action="load", system="slow", clean=True, timeout=300
    )
    while "pid " not in lines.get(timeout=PATIENCE):
        pass
    gate.open()
    assert "Built slow" in call.result(PATIENCE)
    job, _ = await_pid(agent, "slow")
    assert "throwaway" not in agent.image("list")
    gate.open()
    reply = agent.job("wait", job=job, timeout=300)
    assert "Built slow" in reply and CLEAN in reply


@pytest.mark.parametrize("how", ["cancel", "stop", "exit", "kill"])
def test_the_throwaway_is_ended(home, start_agent, folder, env, leftovers, how):
    write_system(folder, "endless", f"{SAY_PID} (sb-sys:without-interrupts (loop (sleep 1)))")
    agent = start_agent(cwd=folder, env=env)
    bridge = int(agent.eval("(sb-posix:getppid)", timeout=300).value)
    job, pid = await_pid(agent, "endless")
    assert len(leftovers()) == len(list(home.glob("images/*.json"))) == 1
    if how == "cancel":
        assert agent.job("cancel", job=job) == f"; job {job} cancelled"
    elif how == "stop":
        agent.image("stop")
    else:
        os.kill(bridge, signal.SIGTERM if how == "exit" else signal.SIGKILL)
    wait_for_exit(pid)
    eventually(lambda: not leftovers())


def test_the_working_image_may_be_busy_or_dead(start_agent, project, gate):
    write_system(project, "alone", "(defun f () 1)")
    agent = start_agent()
    pid = agent.pid(timeout=300)
    job = agent.eval(gate, timeout=0).job
    assert "Built alone" in build(agent, None)
    os.kill(pid, signal.SIGKILL)
    assert agent.job("wait", job=job, timeout=300).code == "image-died"
    reply = build(agent, None)
    assert "Built alone" in reply and "could not be asked where its libraries are" in reply


def test_an_attached_image_is_left_without_asdf(start_agent, project, tmp_path):
    write_system(project, "beside", "(defun f () 1)")
    with stock_lisp(tmp_path) as lisp:
        agent = start_agent("--connect", lisp.address, env={"HOME": str(tmp_path)})
        modules = agent.eval("(length *modules*)", timeout=300).value
        assert "Built beside: 1 file compiled, no warnings." in build(agent, "beside")
        assert agent.eval("(length *modules*)").value == modules


def test_a_person_sees_it_and_can_hold_it_back(start_agent, home, project):
    write_system(project, "watched", '(print (reverse "dehctaw ti"))')
    write_system(project, "unwanted", "")
    with open_person(home, project) as person:
        person("(test-slime) (test-share)")
        person("(lisply-bridge-toggle-approval) (test-settle)")
        agent = start_agent()
        eventually(lambda: "approval" in agent.call("ping_lisp", timeout=300))
        assert "person's approval" in build(agent, "unwanted", timeout=0)
        person.sees("load unwanted, in a clean build")
        person('(lisply-bridge-decline "not now")')
        assert agent.job("wait").code == "declined"
        job = build(agent, "watched", timeout=0).job
        person.sees("load watched")
        eventually(lambda: person("(ignore-errors (lisply-bridge-approve) t)") == "t")
        assert "Built watched" in agent.job("wait", job=job, timeout=300)
        person.sees("it watched")


def test_a_system_that_the_lisp_starts_with_is_named(start_agent, project, tmp_path):
    write_system(project, "early", "(defun f () 1)")
    (tmp_path / "init.lisp").write_text(
        f'(require "asdf") (asdf:load-asd "{project}/early.asd") (asdf:load-system "early")'
    )
    command = f'[sbcl, --disable-debugger, --userinit, "{tmp_path}/init.lisp", --load, "{{boot}}"]'
    (tmp_path / "early.yaml").write_text(f"extends: sbcl\nlaunch:\n  command: {command}\n")
    reply = build(start_agent("--profile", tmp_path / "early.yaml"), "early")
    assert "1 file compiled" in reply and "starts with early loaded" in reply


def test_other_actions_refuse_it(agent):
    assert agent.call("lisp_system", action="list", clean=True).code == "bad-argument"
    assert agent.call("lisp_test", action="list", clean=True).code == "bad-argument"


@pytest.mark.parametrize(
    ("more", "why"), [("", "launches no Lisp"), ("container: {image: none}", "in a container")]
)
def test_where_no_throwaway_can_be_had(start_agent, tmp_path, more, why):
    (tmp_path / "far.yaml").write_text(f"format: 1\ncapabilities: [systems]\n{more}\n")
    with stock_lisp(tmp_path) as lisp:
        flags = "--profile", tmp_path / "far.yaml", "--connect", lisp.address
        reply = build(start_agent(*flags, env={"HOME": str(tmp_path)}), "any")
    assert reply.code == "unsupported" and why in reply and "lisp_image start" in reply


@pytest.mark.parametrize("lisp", ["ecl", "clisp"])
def test_other_common_lisps(start_agent, folder, env, place, leftovers, lisp):
    need(lisp)
    write_system(folder, "portable", '(defun f (idle) (nope)) (print (reverse "nar"))')
    agent = start_agent("--profile", lisp, cwd=folder, env=env)
    agent.pid(timeout=300)
    reply = build(agent, "portable")
    assert '"ran"' in reply and "IDLE" in reply and "Built portable: 1 file compiled" in reply
    assert "could not be asked" not in reply
    assert not list(place.glob("fasls/**/portable.*")) and not leftovers()


def test_emacs_lisp(start_agent, project):
    need("emacs")
    (project / "rate.el").write_text("(defun rate () 10)\n(provide 'rate)\n")
    (project / "rate-tests.el").write_text(
        "(require 'ert)\n(require 'rate)\n(ert-deftest rate-holds () (should (= (rate) 20)))\n"
    )
    agent = start_agent("--profile", "emacs")
    assert "0 passed, 1 failed" in run_tests(agent, None)
    agent.eval("(defun rate () 20)")
    assert "1 passed, 0 failed" in run_tests(agent, None)
    reply = run_tests(agent, None, clean=True)
    assert "0 passed, 1 failed" in reply and CLEAN in reply


def test_esrap(start_agent, project):
    source = Path("/usr/share/common-lisp/source/esrap")
    if not source.is_dir():
        missing("Debian's cl-esrap")
    shutil.copytree(source, project / "esrap")
    reply = run_tests(start_agent(), "esrap", clean=True)
    assert int(reply.find_one(r"^(\d+) passed")) > 50 and CLEAN in reply
