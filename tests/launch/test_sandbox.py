"""The confinement is tried only on files and servers that these tests set up."""

import os
import signal
import socket
import uuid
from pathlib import Path

import pytest

from swank_bridge.folders import cache_folder
from swank_bridge.processes import process_exists
from tests.support.agent import open_agent
from tests.support.machine import eventually, need

pytestmark = pytest.mark.usefixtures("bubblewrap")

SYSTEM = """(defsystem "boxed" :components ((:file "boxed")))"""
SOURCE = "(defun twice (x) (* 2 x))\n(defun four () (twice 2))\n"


@pytest.fixture(scope="module")
def place(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sandbox").resolve()
    (folder / "project").mkdir()
    (folder / "project/boxed.asd").write_text(SYSTEM)
    (folder / "project/boxed.lisp").write_text(SOURCE)
    (folder / "private.txt").write_text("private")
    return folder


@pytest.fixture(scope="module")
def boxed(place):
    """Its state folder is inside the project, where it is hardest to hide."""
    caps = {"SWANK_BRIDGE_SANDBOX_MEMORY": "400", "SWANK_BRIDGE_SANDBOX_PROCESSES": "40"}
    env = {**caps, "SWANK_BRIDGE_SANDBOX_SCRATCH": "32", "A_TOKEN": "private"}
    with open_agent(place / "project/state", "--sandbox", cwd=place / "project", env=env) as agent:
        assert agent.eval("(+ 1 2)", timeout=300).value == "3"
        yield agent


def fails(agent, form):
    return agent.eval(f"(handler-case (progn {form} nil) (error () t))").value == "T"


def write(file, count=1):
    return f"""(with-open-file (out "{file}" :direction :output :if-exists :supersede)
                 (dotimes (i {count})
                   (write-string (make-string 100000 :initial-element #\\x) out)))"""


def test_the_tools_work(boxed, place):
    assert "Loaded boxed: 1 file" in boxed.call("lisp_system", action="load", system="boxed")
    assert f"{place}/project/boxed.lisp:2" in boxed.xref("twice", "callers")
    assert not boxed.call("lisp_compile", file="boxed.lisp").is_error
    assert not boxed.call("lisp_compile", code="(defun six () (twice 3))").is_error
    assert not boxed.call("lisp_measure", kind="time", code="(four)").is_error
    assert not boxed.inspect(code="(list 1 2)").is_error
    stopped = boxed.eval("(twice 'a)")
    assert boxed.debug("eval", job=stopped.job, code="(six)").value == "6"
    boxed.debug("abort")


def test_it_sees_only_the_project_and_writes_only_to_its_scratch_folder(boxed, place):
    for hidden in (place / "private.txt", place / "project/state/logs", cache_folder()):
        assert hidden.exists()
        assert boxed.eval(f'(probe-file "{hidden}")').value == "NIL"
    assert "A_TOKEN" not in boxed.eval("(sb-ext:posix-environ)")
    for file in ("new.lisp", "boxed.lisp", "state/new"):
        assert fails(boxed, write(place / "project" / file))
    assert (place / "project/boxed.lisp").read_text() == SOURCE
    scratch = f"/tmp/{uuid.uuid4()}"
    assert not fails(boxed, write(scratch))
    assert not Path(scratch).exists()
    assert fails(boxed, write(scratch, 400))
    assert not list((place / "project/state").glob("images/*"))


def test_it_has_no_network(boxed):
    with socket.create_server(("127.0.0.1", 0)) as server:
        connect = f"""(sb-bsd-sockets:socket-connect
                        (make-instance 'sb-bsd-sockets:inet-socket :type :stream :protocol :tcp)
                        #(127 0 0 1) {server.getsockname()[1]})"""
        refused = boxed.eval(connect, on_error="abort")
    assert "CONNECTION-REFUSED" in refused


def test_no_tool_leaves_it(boxed, place):
    profile = place / "project/own.yaml"
    profile.write_text("extends: sbcl\n")
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"127.0.0.1:{server.getsockname()[1]}"
        assert boxed.image("attach", address=address).code == "unsupported"
    assert boxed.image("attach").code == "unsupported"
    for name in (str(profile), "sbcl-repl", "skewed-emacs"):
        assert boxed.image("start", profile=name).code == "unsupported"
        assert boxed.call("lisp_compare", code="1", images=["sbcl", name]).code == "unsupported"
    assert "in a sandbox" in boxed.image("start", name="second", sandbox=False, timeout=300)
    newest = max((place / "project/state/logs").iterdir(), key=lambda log: log.stat().st_mtime)
    assert "compiling file" not in newest.read_text()
    boxed.image("stop", name="second")


def test_its_tools_and_definitions_stay_away_from_other_bridges(boxed, place):
    boxed.eval("(defun made-inside () 1)")
    registered = {"name": "inside", "description": "One.", "code": "(lambda () 1)"}
    boxed.call("lisp_tool", action="register", **registered)
    assert boxed.call("inside").value == "1"
    boxed.image("stop")  # Its journal is now on offer.
    with open_agent(place / "project/state", cwd=place / "project") as free:
        assert "no tools" in free.call("lisp_tool", action="list")
        assert "made-inside" not in free.image("changes").lower()
    assert "made-inside" in boxed.image("changes").lower()
    assert boxed.eval("1", timeout=300).value == "1"


def test_deadlines_cancel(boxed):
    assert boxed.eval("(loop)", timeout=0.2).code == "timeout"
    assert boxed.call("lisp_measure", kind="time", code="(loop)", timeout=0.5).code == "timeout"
    waiting = boxed.eval("(progn (read-line) (loop))")
    assert boxed.job("input", job=waiting.job, text="go", timeout=0.2).code == "timeout"
    stopped = boxed.eval("(error 'error)")
    assert "[running" not in boxed.debug("eval", job=stopped.job, code="(loop)", timeout=0.2)
    assert boxed.debug("eval", job=stopped.job, code="1").value == "1"
    boxed.debug("abort")
    assert "running" not in boxed.job("list")


def test_registering_a_tool_is_held_to_its_deadline(boxed):
    assert boxed.eval("1", timeout=300).value == "1"
    code = "(sb-sys:without-interrupts (loop (sleep 1)))"
    killed = boxed.call(
        "lisp_tool", action="register", name="stuck", description="Stuck", code=code, timeout=3
    )
    assert "would not be cancelled" in killed


def test_no_replay_begins_after_its_call(boxed):
    boxed.eval("(defvar *replayed* t)", timeout=300)
    late = boxed.image("restart", replay=True, timeout=0.2)
    if "[running" in late:
        assert "Nothing was replayed" in boxed.job("wait", job=late.job, timeout=300)
    assert "running" not in boxed.job("list")


@pytest.mark.parametrize(
    ("code", "timeout", "cause"),
    [
        ("(sb-sys:without-interrupts (loop (sleep 1)))", 3, "would not be cancelled"),
        (
            "(defvar *big* (fill (make-string 110000000) #\\x)) (sleep 60)",
            60,
            "cap of 400 MiB",
        ),
    ],
)
def test_a_lisp_that_passes_a_limit_is_killed(boxed, code, timeout, cause):
    assert boxed.eval("1", timeout=300).value == "1"
    killed = boxed.eval(code, timeout=timeout)
    assert killed.code == "image-died"
    assert cause in killed


def test_threads_are_capped(boxed):
    many = "(dotimes (i 60) (sb-thread:make-thread (lambda () (sleep 60)))) (sleep 60)"
    capped = boxed.eval(many, on_error="abort", timeout=300)
    assert ("cap of 40 processes" if os.getuid() == 0 else "thread") in capped


def descendants(pid):
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    children = [int(word) for file in lists for word in file.read_text().split()]
    return children + [each for child in children for each in descendants(child)]


def test_one_confined_image_beside_another_dies_with_the_bridge(start_agent):
    agent = start_agent()
    bridge = int(agent.eval("(sb-posix:getppid)", timeout=300).value)
    assert agent.image("restart", sandbox=True).code == "bad-argument"
    assert "in a sandbox" in agent.image("start", name="box", sandbox=True, timeout=300)
    compared = agent.call("lisp_compare", code="(loop)", images=["sbcl", "box"], timeout=0.5)
    assert compared.code == "timeout"
    agent.eval('(sb-ext:run-program "/bin/sleep" (list "600") :wait nil)')
    family = descendants(bridge)
    os.kill(bridge, signal.SIGKILL)
    eventually(lambda: not any(map(process_exists, family)))


@pytest.mark.parametrize("bwrap", [None, "echo 'bwrap: no permissions' >&2; exit 1"])
def test_without_bubblewrap_nothing_runs(start_agent, tmp_path, bwrap):
    (tmp_path / "sbcl").symlink_to(need("sbcl"))
    if bwrap:
        (tmp_path / "bwrap").write_text(f"#!/bin/sh\n{bwrap}\n")
        (tmp_path / "bwrap").chmod(0o755)
    refused = start_agent("--sandbox", env={"PATH": str(tmp_path)}).eval("1")
    assert refused.code == "unsupported"
    assert "no Lisp was started" in refused


def test_the_bridge_neither_writes_nor_reads_outside_for_it(boxed, place):
    edit = boxed.call("lisp_edit", file="boxed.lisp", action="delete", name="twice")
    added = boxed.call("lisp_system", action="add_dependency", system="boxed", dependency="uiop")
    assert edit.code == added.code == "unsupported"
    assert (place / "project/boxed.lisp").read_text() == SOURCE
    assert (place / "project/boxed.asd").read_text() == SYSTEM
    (place / "outside.lisp").write_text("(defun hidden ())")
    outside = boxed.call("lisp_source", action="outline", file=str(place / "outside.lisp"))
    assert outside.code == "unsupported"
    assert "twice" in boxed.call("lisp_source", action="outline", file="boxed.lisp")
    assert "No tests found" in boxed.call("lisp_test", system="boxed", timeout=120)


def test_changes_does_not_read_through_a_link_out_of_the_project(boxed, place):
    (place / "outside.lisp").write_text("(defun linked () :private)\n")
    link = place / "project/link.lisp"
    link.symlink_to(place / "outside.lisp")
    boxed.eval("(defun linked () :private)")
    changes = boxed.image("changes")
    link.unlink()
    assert "DEFUN LINKED, in COMMON-LISP-USER  [in no file]" in changes


def test_a_job_that_outlasts_an_early_answer_still_ends_at_its_timeout(start_agent):
    agent = start_agent("--sandbox", "--answer-within", "0.2")
    eventually(lambda: "pid" in agent.call("ping_lisp"))
    reply = agent.eval("(sleep 600)", timeout=1)
    while "[running" in reply:
        reply = agent.job("wait", job=reply.job, timeout=0.1)
    assert reply.code == "timeout" and "cancelled after 1 s" in reply
