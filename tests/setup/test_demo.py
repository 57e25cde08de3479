"""The demo runs, leaves nothing behind, and prints what the README says that it does."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from tests.support.agent import PROGRAM, environment
from tests.support.machine import need, wait_for_exit

README = Path(__file__).parents[2] / "README.md"


@pytest.fixture
def demo(home, project):
    def run(*flags):
        need("sbcl")
        env = environment(home, TMPDIR=str(project))
        done = subprocess.run([PROGRAM, "demo", *flags], env=env, text=True, capture_output=True)
        assert not list(project.iterdir()) and not home.exists()
        return done.returncode, done.stdout + done.stderr

    return run


def test_the_readme_shows_the_demos_output(demo, project):
    status, output = demo()
    assert status == 0, output
    transcripts = re.findall(r"(?s)```text\n(.*?)```", README.read_text(encoding="utf-8"))
    assert transcripts
    for transcript in transcripts:
        rest = output
        for piece in filter(str.strip, re.split(r"\n|\.\.\.", transcript)):
            _, found, rest = rest.partition(piece)
            assert found, f"{piece!r} is missing or out of order in:\n{output}"

    for pid in re.findall(r"pid (\d+)", output):
        wait_for_exit(int(pid))
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "common-lisp")
    assert not list(cache.glob(f"*{project}/swank-bridge-demo-*"))


def test_the_demo_fails_in_a_lisp_that_cannot_do_it(demo):
    status, output = demo("--profile", "sbcl-repl")
    assert status == 1 and "The demo needs an SBCL with SWANK" in output
