"""Who needs a container, and its removal when nobody does."""

import json
import os
import signal
import subprocess

from tests.support.agent import PROGRAM, environment
from tests.support.containers import docker, free_port
from tests.support.machine import eventually, wait_for_exit
from tests.support.person import open_person
from tests.support.raw import RawClient
from tests.support.stock import stock_lisp


def keeper(home):
    (path,) = home.glob("containers/*/keeper.pid")
    return int(path.read_text())


def test_two_bridges_share_one_until_both_are_killed(profile, containers, home, project):
    flags = profile(ports={"swank_host": free_port()})
    with RawClient(home, *flags, cwd=project) as one, RawClient(home, *flags, cwd=project) as two:
        one.call("lisp_eval", code="(defvar *shared* 42)", timeout=200)
        assert "=> 42" in two.call("lisp_eval", code="*shared*", timeout=200)
        assert len(containers()) == 1
        pid = keeper(home)
        one.process.kill()
        one.process.wait()
        assert "=> 42" in two.call("lisp_eval", code="(sleep 1) *shared*")
        two.process.kill()
        wait_for_exit(pid)
    assert containers() == []


def test_slime_joins_and_holds_it(profile, containers, home, project):
    (project / "a.lisp").write_text("(defun a () 1)\n")
    flags = profile(mounts=[".:/code"])
    with RawClient(home, *flags, cwd=project) as agent, open_person(home, project) as person:
        agent.call("lisp_eval", code="(defvar *from-agent* :here)", timeout=200)
        person("(test-share)")
        assert ":HERE" in person.repl("*from-agent*")
        assert "A person is in" in agent.call("lisp_eval", code="(list :seen)")
        person.sees("(list :seen)")
        assert person(f'(slime-to-lisp-filename "{project}/a.lisp")') == "/code/a.lisp"
        assert person('(slime-from-lisp-filename "/code/a.lisp")') == f"{project}/a.lisp"
        pid = keeper(home)
        agent.process.kill()
        agent.process.wait()
        assert ":HERE" in person.repl("(progn (sleep 1) *from-agent*)")
        with RawClient(home, cwd=project) as later:  # It finds the share, with its mounts.
            assert "/code" not in later.call("lisp_compile", file="a.lisp", timeout=200)
            assert "=> 1" in later.call("lisp_eval", code="(a)")
        person.disconnect()
        wait_for_exit(pid)
    assert containers() == []


def test_a_kept_one_stays_until_it_is_stopped(profile, containers, home, project):
    def run(*words):
        command = [PROGRAM, *words]
        return subprocess.check_output(command, env=environment(home), cwd=project, text=True)

    run("start", *profile())
    assert "Reused container" in run("eval", "1", *profile())
    (record,) = home.glob("images/*.json")
    assert json.loads(record.read_text())["kind"] == "kept" and containers()
    run("stop")
    assert containers() == []


def test_an_orphan_is_cleared_and_a_stranger_is_not(profile, lisp_image, containers, home, project):
    stranger = docker("create", lisp_image)
    try:
        with RawClient(home, *profile(), cwd=project) as agent:
            agent.call("lisp_eval", code="1", timeout=200)
            os.kill(keeper(home), signal.SIGKILL)
            agent.process.kill()
        (orphan,) = containers()
        with RawClient(home, *profile(env={"OTHER": "settings"}), cwd=project) as agent:
            assert "Started container" in agent.call("lisp_eval", code="1", timeout=200)
            assert orphan not in containers()
        eventually(lambda: not containers())
    finally:
        docker("rm", stranger)


def test_an_existing_one_client_service_comes_first(start_agent, profile, containers, tmp_path):
    with stock_lisp(tmp_path, dont_close=False) as lisp:
        flags = profile(ports={"swank_host": lisp.port}, memory="1g")
        agent = start_agent(*flags, "--engine", "no-such-engine")
        reply = agent.eval("(sb-posix:getpid)", timeout=200)
        assert reply.value == str(lisp.process.pid)
        assert "ignored: image" in reply and "memory 1g" in reply
        assert "keeps running" in agent.image("stop")
