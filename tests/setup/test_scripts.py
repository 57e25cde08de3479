"""scripts/run in a copy of the checkout, with stand-ins for everything that would install."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]

# Stands for the system's Python, for the one in .venv, and for the program that pip puts there.
PYTHON = """
case "$1 $2" in
"-m venv") mkdir -p "$4/bin" && cp "$0" "$4/bin/python" ;;
"-m pip") echo pip >>~/log; echo noise; cat; [ ! -e ~/offline ] || exit 1
          cp "$0" "${0%/*}/swank-bridge" ;;
"-I -c") [ ! -e ~/swank-loader.lisp ] || echo ~ ;;
-c*) ;;
*) pwd -P; printf '%s\\n' "$@"; cat ;;
esac
"""
APT_GET = 'echo apt-get "$@" >>~/log; echo noise; cat; touch ~/swank-loader.lisp'

on_debian = pytest.mark.skipif(sys.platform == "darwin", reason="macOS uses Homebrew")


class Machine:
    def __init__(self, home):
        self.home = home
        self.checkout = home / "check out"
        shutil.copytree(ROOT / "scripts", self.checkout / "scripts")
        for name in ("pyproject.toml", "requirements.lock"):
            shutil.copy(ROOT / name, self.checkout)
        (home / "bin").mkdir()
        (home / "swank-loader.lisp").touch()
        self.provide("python3", PYTHON)
        self.provide("apt-get", APT_GET)
        self.provide("sudo", 'echo sudo >>~/log; shift; exec "$@"')
        self.provide("id", "echo 1000")
        self.provide("brew", "exit 1")
        self.provide("sbcl", "")

    def provide(self, program, script):
        (self.home / "bin" / program).write_text(f"#!/bin/sh\n{script}\n")
        (self.home / "bin" / program).chmod(0o755)

    def run(self, *arguments):
        """Return the finished process, and what the stand-ins were asked to do."""
        (self.home / "log").write_text("")
        result = subprocess.run(
            [self.checkout / "scripts/run", *arguments],
            cwd=self.home,
            env={"HOME": str(self.home), "PATH": f"{self.home}/bin:/usr/bin:/bin"},
            input="request\n",
            capture_output=True,
            text=True,
            timeout=60,
        )
        return result, (self.home / "log").read_text()


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


@on_debian
def test_a_first_run_installs_without_touching_the_protocols_streams(machine):
    (machine.home / "swank-loader.lisp").unlink()
    result, log = machine.run("eval", "(+ 1 2)")
    assert result.stdout.splitlines() == [str(machine.home), "eval", "(+ 1 2)", "request"]
    assert "installing with apt-get: cl-swank" in result.stderr
    assert "sudo\napt-get install" in log


def test_later_runs_install_only_after_the_lock_file_changes(machine):
    machine.run()
    result, log = machine.run()
    assert (result.returncode, result.stderr, log) == (0, "", "")
    (machine.checkout / "requirements.lock").write_text("trio==1\n")
    assert machine.run()[1] == "pip\n"


def test_a_failed_install_is_tried_again(machine):
    (machine.home / "offline").touch()
    result, _ = machine.run()
    assert (result.returncode, result.stdout) == (1, "")
    (machine.home / "offline").unlink()
    result, log = machine.run()
    assert (result.returncode, log) == (0, "pip\n")


@on_debian
def test_the_server_starts_even_if_sudo_is_refused(machine):
    (machine.home / "swank-loader.lisp").unlink()
    machine.provide("sudo", "exit 1")
    result, _ = machine.run("serve")
    assert "sudo apt-get install cl-swank" in result.stderr
    assert result.stdout.endswith("serve\nrequest\n")


def test_an_old_python_is_named(machine):
    for python in ("python3", *(f"python3.{minor}" for minor in range(11, 16))):
        machine.provide(python, '[ "$1" = --version ] && echo Python 3.9.2')
    result, _ = machine.run()
    assert result.returncode == 1
    assert "Python 3.11 or newer is needed, and this machine has Python 3.9.2" in result.stderr
