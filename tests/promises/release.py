"""The release whose promises are held, taken from git and run with this Python's packages."""

import hashlib
import os
import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from tests.support.agent import PROGRAM, environment
from tests.support.machine import PATIENCE

COMMIT = "9f71f4b"
ROOT = Path(__file__).parents[2]
RECORDED = Path(__file__).with_name("recorded")

PROJECT = "/PROJECT"  # Stands for the project's folder in the recorded files.


@dataclass(frozen=True)
class Version:
    root: Path
    program: str

    def run(self, home, *words, cwd=None):
        """Run a command that must succeed, and return what it prints."""
        return output_of([self.program, *words], env=environment(home), cwd=cwd)


CURRENT = Version(ROOT, PROGRAM)


def output_of(command, **options):
    done = subprocess.run(
        command, capture_output=True, text=True, timeout=3 * PATIENCE, check=False, **options
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def unpack(folder):
    """Return the release, unpacked into `folder`, or None if git does not have it."""
    archive = subprocess.run(
        ["git", "-C", ROOT, "archive", COMMIT], capture_output=True, check=False
    )
    if archive.returncode:
        return None
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    output_of([sys.executable, "-m", "compileall", "-q", folder / "swank_bridge"])
    python = shlex.join(["env", f"PYTHONPATH={folder}", sys.executable, "-P"])
    where = output_of(f"{python} -c 'import swank_bridge as it; print(it.__file__)'", shell=True)
    assert where.startswith(str(folder)), "the installed package hides the release"
    program = folder / "swank-bridge"
    program.write_text(f'#!/bin/sh\nexec {python} -m swank_bridge "$@"\n')
    program.chmod(0o755)
    return Version(folder, str(program))


def project_key(project):
    """Return the name of the folders in which the release stores a project's files."""
    return f"{project.name}-{hashlib.sha256(os.fsencode(project)).hexdigest()[:12]}"
