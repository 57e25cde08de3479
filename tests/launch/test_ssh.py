import os
import signal
import socket

import pytest

from tests.support.agent import open_agent
from tests.support.machine import eventually, wait_for_exit
from tests.support.stock import stock_lisp


def test_a_launched_image_from_start_to_end(sshd, start_agent, project, tmp_path):
    there = (tmp_path / "it's $(there)").resolve()
    there.mkdir()
    for folder in (project, there):
        (folder / "a.lisp").write_text(f'(defun side () "{folder.name}")\n')
    agent = start_agent("--ssh", "there", "--ssh-path", f".={there}", env=sshd.env)
    pid = agent.pid(timeout=300)
    assert "launched on there" in agent.image("list")
    assert agent.eval('(stringp (sb-posix:getenv "SSH_CONNECTION"))').value == "T"
    assert not agent.call("lisp_compile", file="a.lisp").is_error
    assert agent.eval("(side)").value == f'"{there.name}"'
    assert f"{project}/a.lisp:1" in agent.xref("side")

    lost = agent.eval("(sleep 600)", timeout=0.2).job
    with sshd.outage(sshd.latest_bridge()) as failures:
        eventually(lambda: len(failures()) > 2)
    restored = agent.eval("(side)")
    assert restored.value == f'"{there.name}"'
    assert "is restored" in restored
    assert agent.job("wait", job=lost).code == "connection-lost"
    assert agent.pid() == pid

    died = agent.eval('(write-line "farewell" sb-sys:*stdout*) (sb-ext:exit :code 7 :abort t)')
    assert died.code == "image-died"
    assert "status 7" in died
    assert "farewell" in died
    fresh = agent.pid(timeout=300)
    assert "Stopped" in agent.image("stop")
    wait_for_exit(fresh)
    eventually(lambda: not sshd.leftovers)


def test_a_launched_image_ends_when_its_bridge_stays_away(sshd, start_agent):
    agent = start_agent("--ssh", "there", env={**sshd.env, "SWANK_BRIDGE_SSH_GRACE": "2"})
    pid = agent.pid(timeout=300)
    agent.eval("(loop (sleep 1))", timeout=0.1)
    os.kill(sshd.latest_bridge(), signal.SIGKILL)
    wait_for_exit(pid)
    eventually(lambda: not sshd.leftovers)


def test_attaching_and_reconnecting(sshd, start_agent, tmp_path):
    with stock_lisp(tmp_path) as lisp:
        env = {**sshd.env, "HOME": str(tmp_path)}
        agent = start_agent("--ssh", "there", "--connect", lisp.address, env=env)
        assert agent.eval("(defvar *kept* 42)", timeout=300).value == "*KEPT*"
        with sshd.outage(sshd.latest_bridge()) as failures:
            eventually(failures)
        assert agent.eval("*kept*").value == "42"
        assert "keeps running" in agent.image("stop")
        assert lisp.process.poll() is None


@pytest.mark.parametrize(
    ("destination", "cause"),
    [("stranger", "host key is unknown"), ("unwelcome", "login was refused")],
)
def test_a_failed_login_is_explained(sshd, start_agent, destination, cause):
    agent = start_agent("--ssh", destination, env=sshd.env)
    assert cause in agent.eval("1")
    with socket.create_server(("127.0.0.1", 0)) as server:
        assert cause in agent.image("attach", address=str(server.getsockname()[1]))


def test_what_is_missing_there_is_named(sshd, start_agent, tmp_path):
    absent = tmp_path / "absent.yaml"
    absent.write_text('extends: sbcl\nlaunch: {command: ["no lisp; echo", "{boot}"]}\n')
    agent = start_agent("--ssh", "there", "--swank", tmp_path, env=sshd.env)
    assert "has no swank-loader.lisp" in agent.eval("1")
    assert "no lisp; echo is not on the PATH" in agent.image("start", profile=str(absent))
    assert agent.image("start", profile="sbcl-repl").code == "unsupported"
    assert agent.image("attach", address="$(echo):4005").code == "bad-argument"
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        refused = agent.image("attach", address=f"127.0.0.1:{deaf.getsockname()[1]}")
    assert "as seen from there" in refused


def test_a_system_is_replayed_when_its_folder_there_is_a_link(sshd, home, tmp_path):
    (here := tmp_path / "release").mkdir()
    (here / "linked.asd").write_text('(defsystem "linked")')
    (there := tmp_path / "current").symlink_to(here)
    flags = "--ssh", "there", "--ssh-path", f".={there}"
    with open_agent(home, *flags, cwd=here, env=sshd.env) as agent:
        assert "Loaded" in agent.call("lisp_system", action="load", system="linked", timeout=300)
        assert "; 0 failed" in agent.image("restart", replay=True, timeout=300)


def test_an_edit_is_not_undone_by_an_older_copy_there(sshd, start_agent, project, tmp_path):
    (there := tmp_path.resolve() / "there").mkdir()
    for folder in (project, there):
        (folder / "far.asd").write_text('(defsystem "far" :components ((:file "a")))')
        (folder / "a.lisp").write_text("(defun rate () 10)\n")
    agent = start_agent("--ssh", "there", "--ssh-path", f".={there}", env=sshd.env)
    assert "[drift]" not in agent.call("lisp_system", action="load", system="far", timeout=300)
    agent.call("lisp_edit", file="a.lisp", action="replace", name="rate", code="(defun rate () 20)")
    assert agent.eval("(rate)").value == "20"
    for tool, arguments in (
        ("lisp_compile", {"file": "a.lisp"}),
        ("lisp_system", {"action": "load", "system": "far"}),
    ):
        reply = agent.call(tool, **arguments)
        assert "[drift] The Lisp's machine has another version of a.lisp" in reply, reply
        assert agent.eval("(rate)").value == "20"

    (there / "a.lisp").write_text((project / "a.lisp").read_text())
    assert "[drift]" not in agent.call("lisp_system", action="load", system="far")
