"""How the two find each other, and part."""

import json
import os
import shutil
import signal
import socket
import subprocess

import pytest

from swank_bridge.processes import process_exists
from tests.support.agent import PROGRAM, environment
from tests.support.machine import eventually, need, only_listing, wait_for_exit
from tests.support.person import ROOT
from tests.support.raw import RawClient


@pytest.mark.parametrize("busy", [False, True])
def test_an_image_that_is_shared_later(person, start_agent, busy):
    agent = start_agent()
    own = agent.pid()
    if busy:
        agent.eval("(defvar *mine* 1)")
    person("(test-slime) (test-share)")
    person.repl("(defvar *theirs* 1)")
    reply = agent.eval("(boundp '*theirs*)")
    if busy:
        assert reply.value == "NIL" and "A person has shared an image" in reply
        agent.image("attach")
        assert agent.eval("*theirs*").value == agent.eval("*mine*", image="sbcl").value == "1"
    else:
        assert reply.value == "T" and "shared by a person" in reply
        wait_for_exit(own)


def test_which_bridges_take_a_share(person, start_agent, project, tmp_path):
    person("(test-slime) (test-share)")
    pid = int(person("(ide slime-pid)"))
    for folder in (project / "src", tmp_path / "other"):
        folder.mkdir()
    assert start_agent(cwd=project / "src").pid() == pid
    assert start_agent(cwd="/").pid() == pid
    assert start_agent(cwd=tmp_path / "other").pid() != pid


@pytest.mark.parametrize("first", ["person", "agent"])
def test_stop_sends_the_agent_away_and_leaves_the_image(person, home, project, first):
    if first == "person":
        person("(test-slime) (test-share)")
    with RawClient(home, cwd=project) as agent:
        pid = agent.pid()
        person("(test-share)")
        agent.call("lisp_eval", code="(defvar *left* nil) (unwind-protect (break) (setf *left* t))")
        person("(lisply-bridge-stop) (test-settle)")
        eventually(lambda: "T" in person.repl("*left*").split())
        assert "has stopped sharing" in agent.call("lisp_eval", code="1")
        assert agent.pid() != pid
    assert "3" in person.repl("(+ 1 2)")
    person("(test-end-lisps)")


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_an_image_with_a_person_in_it_outlives_the_bridge(person, start_agent, home, project, how):
    with RawClient(home, cwd=project) as first:
        pid = first.pid()
        first.call("lisp_eval", code="(defun legacy () :alive)")
        person("(test-share)")
        assert "[error busy]" in first.call("lisp_image", action="restart")
        first.process.send_signal(how)
    assert ":ALIVE" in person.repl("(print (legacy))")
    second = start_agent()
    assert second.pid() == pid and "DEFUN LEGACY" in second.image("changes")
    second.image("stop")
    person.disconnect()
    wait_for_exit(pid)


def test_a_replay_and_a_comparison_wait_for_the_person(person, start_agent, home, project):
    with RawClient(home, cwd=project) as earlier:
        earlier.call("lisp_eval", code="(defun replayed () :back)")
        pid = earlier.pid()
    wait_for_exit(pid)
    person("(test-slime) (test-share) (lisply-bridge-pause) (test-settle)")
    agent = start_agent()
    agent.image("stop")  # So that the next call is made before it can know of the pause.
    agent.image("restart", replay=True, timeout=0)
    person.sees("(defun replayed")
    assert "paused you" in agent.job("wait", timeout=0)
    assert "NIL" in person.repl("(fboundp 'replayed)")
    person("(lisply-bridge-resume)")
    assert "Replayed 1 definition" in agent.job("wait")

    person("(lisply-bridge-pause) (test-settle)")
    eventually(lambda: "paused" in agent.call("ping_lisp"))
    agent.image("start", profile="emacs")
    reply = agent.call("lisp_compare", code="1", images=["sbcl", "emacs"], timeout=2)
    assert "waits on the person in sbcl (paused)" in reply


def connect_plainly(person, agent, home, folder):
    agent.call("lisp_eval", code=f'(sb-posix:setenv "HOME" "{folder}" 1) (defvar *plain* :in)')
    (folder / ".slime-secret").write_text("open sesame\n")
    person(
        f"""(let ((process-environment (cons "HOME={folder}" process-environment)))
              (ide slime-connect "127.0.0.1" {only_listing(home)["port"]}))
            (test-await (test-said-p "^Connected"))"""
    )
    assert ":IN" in person.repl("*plain*")


def test_a_person_is_not_overlooked_while_the_image_is_silent(person, home, project, tmp_path):
    with RawClient(home, cwd=project) as agent:
        pid = agent.pid()
        connect_plainly(person, agent, home, tmp_path)
        agent.call("lisp_eval", code="1")  # It has now heard all that was sent before.
        os.kill(pid, signal.SIGSTOP)  # As a long garbage collection would.
        assert "[error busy]" in agent.call("lisp_image", action="restart")
    os.kill(pid, signal.SIGCONT)
    assert ":IN" in person.repl("*plain*")


def test_a_person_is_not_overlooked_after_a_broken_connection(person, home, project, tmp_path):
    cut = "(swank::close-connection (first (swank-bridge-listener:clients)) nil nil) (sleep 1000)"
    with RawClient(home, cwd=project) as agent:
        connect_plainly(person, agent, home, tmp_path)
        assert "[error connection-lost]" in agent.call("lisp_eval", code=cut)
    assert ":IN" in person.repl("*plain*")


def test_a_silent_image_is_restarted_once_the_person_has_left(person, start_agent, home, tmp_path):
    agent = start_agent()
    pid = agent.pid()
    connect_plainly(person, agent, home, tmp_path)
    person.disconnect()
    eventually(lambda: "a person" not in agent.call("ping_lisp"))
    os.kill(pid, signal.SIGSTOP)
    assert agent.image("restart").startswith("Restarted")
    assert not process_exists(pid)


def test_plain_slime_connect(person, start_agent, home, tmp_path):
    agent = start_agent()
    connect_plainly(person, agent, home, tmp_path)
    agent.eval("(break)")
    agent.debug("hand_over", timeout=0)
    person('(puppet-restart "CONTINUE")')
    assert agent.job("wait").value == "NIL"


@pytest.mark.parametrize("stranger_first", [True, False])
def test_slime_leaves_while_a_client_has_no_repl(person, start_agent, home, stranger_first):
    agent = start_agent()
    pid = agent.pid()
    record = only_listing(home)
    if not stranger_first:
        person("(test-share)")
    with socket.create_connection(("127.0.0.1", record["port"])) as stranger:
        stranger.sendall(f"{len(record['secret']):06x}{record['secret']}".encode())
        people = "(length swank::*connections*)"
        eventually(lambda: agent.eval(people).value == ("1" if stranger_first else "2"))
        if stranger_first:
            person("(test-share)")
        person.disconnect()
        eventually(lambda: agent.eval(people).value == "1")
        say = "(sb-thread:join-thread (sb-thread:make-thread (lambda () (print :afar))))"
        assert agent.eval(say).value == ":AFAR"
        assert agent.pid() == pid
        person("(test-share)")
        agent.eval(say)
        person.sees(":AFAR", "(test-repl)")


def test_take_over_answers_by_its_deadline(person, start_agent):
    person("(test-slime) (test-share)")
    agent = start_agent()
    pid = agent.pid()
    person.type('(error "theirs")')
    person("(with-current-buffer (test-debugger) (lisply-bridge-offer))")
    eventually(lambda: "offers you" in agent.eval("1"))
    os.kill(pid, signal.SIGSTOP)
    try:
        assert "[running" in agent.begin("lisp_debug", action="take_over", timeout=1).result(20)
    finally:
        os.kill(pid, signal.SIGCONT)
    assert "theirs" in agent.job("wait")


def test_slime_joins_ecl_but_cannot_pass_its_debugger(person, start_agent):
    need("ecl")
    agent = start_agent("--profile", "ecl")
    agent.eval("(defvar *from-agent* :here)", timeout=300)
    if "2.32" in person("slime-version"):
        pytest.skip("SLIME 2.32 does not compile on ECL 21")
    person('(lisply-bridge-start) (test-await (test-said-p "Sharing ECL")) (test-settle)')
    assert ":HERE" in person.repl("*from-agent*")
    person.type('(error "theirs")')
    person("(with-current-buffer (test-debugger) (lisply-bridge-offer))")
    person.sees("cannot be passed on")
    reply = agent.debug("take_over")
    assert reply.code == "unsupported" and "wants help with a SIMPLE-ERROR" in reply


@pytest.mark.parametrize("other", ["clisp", "emacs", "served"])
def test_what_slime_cannot_join_is_passed_over(person, start_agent, home, other):
    if other == "served":
        person("(require 'lisply-swank) (lisply-swank-start)")
    else:
        need(other)
        reply = start_agent("--profile", other).call("lisp_editor", action="context", timeout=300)
        assert reply.code == "no-person" and "cannot join" in reply
    (record,) = home.glob("images/*.json")
    person("(test-share)")
    assert record.exists()
    if other == "served":
        person("(lisply-swank-stop)")


def test_with_no_person(agent):
    assert agent.call("lisp_editor", action="context").code == "no-person"
    agent.eval("(break)")
    assert agent.debug("hand_over").code == "no-person"
    assert agent.debug("take_over").code == "stale-job"
    assert agent.debug("restart", restart="continue").value == "NIL"


def test_stale_and_damaged_records(start_agent, home, project):
    (home / "images").mkdir(parents=True)
    gone = subprocess.Popen(["true"])
    gone.wait()
    record = {"format": 1, "kind": "shared", "project": str(project), "profile": "sbcl"}
    record |= {"host": "127.0.0.1", "port": 1, "secret": "x", "pid": gone.pid}
    (home / "images/dead.json").write_text(json.dumps(record))
    (home / "images/damaged.json").write_text("{")
    (home / "images/newer.json").write_text(json.dumps({**record, "format": 99}))
    assert start_agent().eval("(+ 1 2)") == "=> 3"
    assert {"damaged", "newer"} == {p.stem for p in home.glob("images/[a-z]*")}


def test_start_and_stop(start_agent, home, project):
    def run(*words):
        done = subprocess.run(
            [PROGRAM, *words], env=environment(home), cwd=project, capture_output=True, text=True
        )
        return done.stdout + done.stderr

    assert "Started SBCL" in run("start")
    try:
        assert "Already running" in run("start")
        run("eval", "(defvar *kept* 42)")
        agent = start_agent()
        pid = agent.pid()
        assert agent.eval("*kept*").value == "42"
        assert "An agent is in that image" in run("stop")
    finally:
        assert "Stopped" in run("stop", "--force")
    assert not process_exists(pid) and "No kept image" in run("stop")
    assert agent.eval("1").code == "image-died"
    assert agent.eval("(boundp '*kept*)").value == "NIL"


def test_two_versions_leave_background_errors_to_the_person(person, start_agent, tmp_path):
    other = tmp_path / "other"
    for folder in ("swank_bridge", "profiles"):
        shutil.copytree(ROOT / folder, other / folder)
    with (other / "swank_bridge/runtime/dispatch.lisp").open("a") as source:
        source.write("; another version\n")
    person("(test-slime) (test-share)")
    agents = start_agent(), start_agent(program=PROGRAM, env={"PYTHONPATH": str(other)})
    # Each takes the debugger hook from the other whenever it hears from its bridge.
    runtime = "(package-name (symbol-package (type-of *standard-output*)))"
    assert len({agent.eval(runtime, timeout=300).value for agent in agents * 2}) == 2
    assert all("2 agents" in agent.call("ping_lisp") for agent in agents)
    agents[0].eval('(sb-thread:make-thread (lambda () (error "far away")))')
    assert "far away" in person.sldb()
