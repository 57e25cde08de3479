"""What a container is like from inside and out."""

import os
import shutil
import sys
import urllib.request
from pathlib import Path

import pytest

import swank_bridge
from tests.support.containers import docker, free_port
from tests.support.machine import eventually


def test_it_is_confined_and_goes_with_its_bridge(start_agent, profile, containers, inspected):
    swank, http = free_port(), free_port()
    ports = {"swank": 4300, "swank_host": swank, "http": 9080, "http_host": http}
    limits = ("--container-memory", "1g", "--container-cpus", "0.5", "--container-read-only")
    # The published ports accept connections all through this sleep.
    agent = start_agent(*profile(ports=ports, env={"TEST_BEFORE": "(sleep 0.5)"}), *limits)
    reply = agent.eval('(mapcar \'uiop:getenv \'("SWANK_HOST_PORT" "START_TELNET"))', timeout=200)
    assert reply.value == f'("{swank}" "false")'
    assert "Used the local copy" in reply and "could not be pulled" in reply
    with urllib.request.urlopen(f"http://127.0.0.1:{http}/lisply/ping-lisp") as answer:
        assert answer.read() == b"pong"
    assert "[debugger" in agent.eval('(error "no")')

    facts = inspected()
    host = facts["HostConfig"]
    assert {bound["HostIp"] for (bound,) in host["PortBindings"].values()} == {"127.0.0.1"}
    assert (host["CapDrop"], host["Binds"], host["ReadonlyRootfs"]) == (["ALL"], None, True)
    assert (host["Memory"], host["NanoCpus"]) == (2**30, 500_000_000)

    assert "Restarted" in agent.image("restart", timeout=200)
    assert inspected()["Id"] != facts["Id"]
    died = agent.eval('(write-line "farewell" sb-sys:*stdout*) (sb-ext:exit :code 3 :timeout 0)')
    assert died.code == "image-died" and "status 3" in died and "farewell" in died
    assert agent.eval("(+ 1 2)", timeout=200).value == "3"
    assert "Stopped" in agent.image("stop")
    assert containers() == []


def test_mounts_speak_host_paths_and_keep_their_owner(start_agent, lisp_image, containers, project):
    source = project / "my code, é" / "twice.lisp"
    source.parent.mkdir()
    source.write_text("(defun twice (x)\n  (* 2 x))\n\n(defun sloppy (unused) (twice 1))\n")
    if os.getuid() == 0:
        os.chown(source.parent, 1234, 1234)
    agent = start_agent("--image", lisp_image, "--mount", f"{source.parent}:/code")
    compiled = agent.call("lisp_compile", file=str(source), timeout=200)
    assert "my code, é/twice.lisp:4" in compiled and "/code/" not in compiled
    assert "my code, é/twice.lisp:1" in agent.xref("twice")
    assert agent.eval('(close (open "/code/new" :direction :output))').value
    assert (source.parent / "new").stat().st_uid == source.parent.stat().st_uid
    assert "container" not in agent.image("start", profile="sbcl-repl", timeout=200)


def test_the_lisp_starts_in_the_mounted_project(start_agent, lisp_image, containers, project):
    (project / "here.lisp").write_text("(defvar *here* :found)\n")
    agent = start_agent("--image", lisp_image, "--mount", ".:/code")
    reply = agent.eval('(load "here.lisp") (list *here* (sb-unix:posix-getcwd))', timeout=200)
    assert reply.value == '(:FOUND "/code")'


def test_a_repl_profile_drives_the_main_process(start_agent, profile, containers):
    agent = start_agent(*profile(extends="sbcl-repl"))
    assert agent.eval("(+ 1 2)", timeout=200).value == "3"
    job = agent.eval("(loop)", timeout=0.3).job
    assert "[debugger" in agent.job("interrupt", job=job)
    agent.image("stop")
    eventually(lambda: not containers())


def test_a_lisply_profile_is_reached_by_http(start_agent, lisp_image, containers, tmp_path):
    (path := tmp_path / "web.yaml").write_text(
        f"transport: http\nports: {{http: 9080, http_host: {free_port()}}}\n"
    )
    agent = start_agent("--profile", path, "--image", lisp_image)
    assert "false" in agent.eval('(uiop:getenv "START_SWANK")', timeout=200)


def test_the_bridge_may_be_in_a_container_itself(lisp_image, containers, home, project):
    socket = Path("/var/run/docker.sock")
    if not socket.exists() or not Path("/bin").is_symlink():
        pytest.skip("needs the engine's usual socket, and a merged /usr")
    (project / "one.lisp").write_text("(defun one (unused) 1)\n")
    home.mkdir()
    package = Path(swank_bridge.__file__).parents[1]
    system = {"/usr", "/lib", "/lib64", sys.prefix, sys.base_prefix, str(package)}
    volumes = [f"{folder}:{folder}:ro" for folder in system if Path(folder).exists()]
    volumes += [f"{socket}:{socket}", f"{home}:/state", f"{project}:/seen"]
    compiled = docker(
        *("run", "--rm", "--init", "--env=SWANK_BRIDGE_HOME=/state", f"--env=PYTHONPATH={package}"),
        *(f"--user={os.getuid()}", f"--group-add={socket.stat().st_gid}", "--env=HOME=/tmp"),
        *(f"--volume={volume}" for volume in volumes),
        *(lisp_image, sys.executable, "-m", "swank_bridge", "call", "lisp_compile"),
        '{"file": "/seen/one.lisp", "timeout": 100}',
        *("--engine", shutil.which("docker"), "--image", lisp_image, "--mount", "/seen:/code"),
    )
    assert "/seen/one.lisp:1" in compiled
    assert containers() == []
