"""The bridge and Emacs choose the same image for a project. Records are listed oldest first."""

import json
import os
import socket
import subprocess
from pathlib import Path

import pytest

from swank_bridge.folders import shipped
from swank_bridge.launch.recorded import for_project
from swank_bridge.store.images import ImageRecord
from tests.support.machine import need

CASES = json.loads(Path(__file__).with_name("fitting_images.json").read_text())


@pytest.fixture(params=CASES, ids=lambda case: case["why"])
def case(request, home, monkeypatch):
    monkeypatch.setenv("SWANK_BRIDGE_HOME", str(home))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        alive = {"host": "127.0.0.1", "port": listener.getsockname()[1], "pid": os.getpid()}
        for number, (project, kind) in enumerate(request.param["records"]):
            file = home / f"images/{number}.json"
            ImageRecord(
                kind=kind,
                project=project,
                profile="sbcl",
                secret="",
                time=number,
                file=file,
                **alive,
            ).save()
        yield request.param


def test_the_bridge(case):
    assert [int(one.path.stem) for one in for_project(Path(case["project"]))] == case["best"]


def test_emacs(case):
    form = f"""(dolist (record (lisply-bridge--records-for "{case["project"]}"))
                 (princ (concat (file-name-base (car record)) " ")))"""
    package = ["-f", "package-initialize", "-l", shipped("elisp") / "lisply-bridge.el"]
    chosen = subprocess.check_output([need("emacs"), "--batch", *package, "--eval", form])
    assert list(map(int, chosen.split())) == case["best"]
