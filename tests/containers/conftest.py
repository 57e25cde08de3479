import json

import pytest
import yaml

from tests.support.containers import containers, docker, lisp_image

__all__ = ["containers", "lisp_image"]


@pytest.fixture
def profile(tmp_path, lisp_image, containers):
    """Write a profile for the test image, and return the flags that choose it."""

    def write(extends="sbcl", ports=None, **container):
        path = tmp_path / "boxed.yaml"
        keys = {"extends": extends, "ports": ports, "container": {"image": lisp_image, **container}}
        path.write_text(yaml.safe_dump(keys))
        return "--profile", path

    return write


@pytest.fixture
def inspected(containers):
    def inspect():
        (container,) = containers()
        return json.loads(docker("inspect", container))[0]

    return inspect
