"""Programs that tests need, and processes that they watch."""

import json
import os
import shutil
import time

import pytest

from swank_bridge.processes import process_exists

# Turns a hang into a failure. No test is about how long something takes.
PATIENCE = int(os.environ.get("TEST_PATIENCE", "120"))


def missing(what):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def need(program):
    return shutil.which(program) or missing(program)


def only_listing(home):
    """Return what the state folder says of its one running image."""
    (path,) = home.glob("images/*.json")
    return json.loads(path.read_text())


def eventually(check):
    """Poll for a change that sends no event, and return what `check` then gives."""
    deadline = time.monotonic() + PATIENCE
    while not (found := check()):
        assert time.monotonic() < deadline, "it never came about"
        time.sleep(0.02)
    return found


def wait_for_exit(pid):
    eventually(lambda: not process_exists(pid))
