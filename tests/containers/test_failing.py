"""Choosing an image, and each way in which a start can fail."""

import http.server
import socket
import threading

import pytest

from swank_bridge.launch.container.engine import Engine
from swank_bridge.launch.container.options import ContainerOptions
from swank_bridge.launch.container.pulling import image_names, obtain
from swank_bridge.profile import load_profile
from tests.support.containers import REGISTRY, docker


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ({}, ["genworks/gendl:master-ccl"]),
        ({"impl": "sbcl"}, ["genworks/gendl:master-sbcl"]),
        ({"branch": "fix/it"}, ["genworks/gendl:fix--it-ccl", "genworks/gendl:master-ccl"]),
        ({"base": "a/skewed-emacs"}, ["a/skewed-emacs:master"]),
        ({"image": "mine", "branch": "devo"}, ["mine"]),
    ],
)
def test_names(options, names):
    default = load_profile("gendl").container.image
    assert list(image_names(ContainerOptions(**options), default)) == names


@pytest.mark.parametrize(
    ("name", "pulled"),
    [
        ("genworks/gendl:master-ccl", "docker.io/genworks/gendl:master-ccl"),
        ("mine:1.0", "docker.io/mine:1.0"),
        ("localhost/mine", "localhost/mine"),
        (f"{REGISTRY}/mine", f"{REGISTRY}/mine"),
    ],
)
async def test_a_pull_names_its_registry_as_podman_requires(name, pulled):
    said = []
    image, _ = await obtain(Engine(("echo",)), [name], "always", said.append)
    assert image == pulled and said[-1].endswith(f": pull {pulled}")


def test_the_master_image_stands_in(start_agent, profile, lisp_image):
    reply = start_agent(*profile(), "--image-branch", "fix/it").eval("1", timeout=200)
    assert f"Used the local copy of {lisp_image}" in reply and ":fix--it-sbcl is not on" in reply


@pytest.fixture
def failure(start_agent, profile, containers):
    def fail(*flags, **keys):
        reply = start_agent(*profile(**keys), *flags).eval("1", timeout=200)
        assert reply.is_error and containers() == [], reply
        return reply

    return fail


@pytest.mark.parametrize(
    ("flags", "keys", "said"),
    [
        (["--engine", "no-such-engine"], {}, "not on the PATH"),
        (["--docker-socket", "no-such.sock"], {}, "engine is not running"),
        (["--image", f"{REGISTRY}/absent"], {}, "There is no image to run"),
        (["--no-auto-start"], {}, "turned off"),
        (["--mount", "./absent:/code"], {}, "does not exist"),
        ([], {"cpus": "many"}, "container.cpus: expected a number of processors"),
        ([], {"command": "sh -c 'echo no licence; exit 7'"}, "status 7. Its last output:\nno lic"),
        ([], {"command": "cat", "timeout": 0.3}, "had no SWANK on port 4200"),
        ([], {"env": {"TEST_INTERFACE": "127.0.0.1"}}, "container's own loopback"),
    ],
)
def test_a_failure_is_explained(failure, flags, keys, said):
    assert said in failure(*flags, **keys)


def test_no_permission(failure, tmp_path):
    engine = tmp_path / "docker"
    said = "permission denied while trying to connect to the Docker daemon socket"
    engine.write_text(f"#!/bin/sh\necho {said} >&2\nexit 1\n")
    engine.chmod(0o755)
    assert "usermod -aG docker" in failure("--engine", engine)


def test_a_port_that_is_taken(failure):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        assert f"Port {port}, where" in failure(ports={"http": 9080, "http_host": port})


def test_a_name_that_is_taken(failure, lisp_image):
    stranger = docker("create", lisp_image)
    try:
        name = docker("inspect", "--format={{.Name}}", stranger).lstrip("/")
        assert "left alone" in failure("--container-name", name)
    finally:
        docker("rm", stranger)


def test_a_registry_that_wants_a_login(failure):
    class Refusing(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(401)
            self.send_header("WWW-Authenticate", 'Basic realm="test"')
            self.send_header("Content-Length", "0")
            self.end_headers()

        do_HEAD = do_GET

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        registry = f"127.0.0.1:{server.server_port}"
        assert f"`docker login {registry}`" in failure("--image", f"{registry}/private")
        server.shutdown()
