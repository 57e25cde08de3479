"""SIGKILL during a copy, a checkpoint, a restore or an undo loses nothing that was acknowledged."""

import contextlib
import itertools
import os
import random
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.soak.switchboard import Switchboard
from tests.soak.test_killing import check_files
from tests.support.machine import eventually, wait_for_exit
from tests.support.raw import RawClient

# The longest wait before the kill, in seconds. Each action sometimes ends first.
ACTIONS = {"copy": 0.3, "checkpoint": 6, "restore": 0.3, "undo": 0.05}
VICTIMS = ("lisp", "child", "bridge")
SET_UP = "(defvar *box* (list 0)) (defun fill-box (n) (rplaca *box* n)) (defun version () 0)"


def processes_in(project):
    """Return the pid of each Lisp that runs in the project's folder."""
    found = set()
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (folder / "cwd").readlink() == project and "sbcl" in (folder / "comm").read_text():
                found.add(int(folder.name))
    return found


class Trial:
    """What the image may hold. An action that was cut off may or may not have happened."""

    def __init__(self, project, generator):
        self.project, self.generator = project, generator
        self.versions, self.boxes = {0}, {1}
        self.numbers = itertools.count(2)

    def image(self, action, **arguments):
        return self.board.call("lisp_image", action=action, timeout=300, **arguments)

    def eval(self, code, **arguments):
        return self.board.call("lisp_eval", code=code, timeout=300, **arguments)

    def recover(self):
        reply = self.image("restart", replay=True)
        if reply.is_error:  # One call may still hear of the loss.
            assert reply.code == "image-died"
            reply = self.image("restart", replay=True)
        assert "It has the data of" in reply and "; 0 failed" in reply, reply
        assert "cannot be used" not in reply
        version, box = map(int, self.eval("(list (version) (car *box*))").value[1:-1].split())
        assert version in self.versions and box in self.boxes
        self.versions, self.boxes = {version}, {box}

    def act(self, action, number):
        before = set(self.versions)
        self.eval(f"(defun version () {number}) (fill-box {number})")
        self.versions = {number} | (before if action == "undo" else set())
        self.boxes |= {number} if action == "checkpoint" else set()
        names = {"name": "other"} if action in ("copy", "restore") else {}
        self.ready.set()
        with contextlib.suppress(ConnectionError):
            reply = self.image(action, **names)
            assert "[error internal]" not in reply
            if not reply.is_error and action == "undo":
                self.versions = before
            if not reply.is_error and action == "checkpoint":
                self.boxes = {number}

    def kill_during(self, action, victim, bridge):
        lisp = int(self.board.call("ping_lisp").find_one(r"pid (\d+)"))
        self.ready = threading.Event()
        with ThreadPoolExecutor(1) as pool:
            acting = pool.submit(self.act, action, next(self.numbers))
            eventually(lambda: self.ready.is_set() or acting.done())
            threading.Event().wait(self.generator.random() ** 2 * ACTIONS[action])
            children = processes_in(self.project) - {lisp}
            for pid in {"lisp": {lisp}, "child": children, "bridge": {bridge}}[victim]:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
                wait_for_exit(pid)
            acting.result()
        if victim != "bridge":
            self.image("stop", name="other")
        if victim == "child":
            assert f"pid {lisp}" in self.board.call("ping_lisp")


def test_kills_while_copying_saving_restoring_and_undoing(home, project, calls, seed):
    generator = random.Random(seed)
    trial = Trial(project, generator)
    cases = list(itertools.product(ACTIONS, VICTIMS))
    generator.shuffle(cases)
    remaining = list(itertools.islice(itertools.cycle(cases), 3 + calls // 1_000))
    first = True
    while remaining:
        with RawClient(home, cwd=project) as client:
            trial.board = Switchboard(client)
            if first:
                trial.eval(f"{SET_UP} (fill-box 1)")
                assert "Saved" in trial.image("checkpoint")
                first = False
            victim = None
            while victim != "bridge" and remaining:
                trial.recover()
                action, victim = remaining.pop()
                trial.kill_during(action, victim, client.process.pid)
            if victim != "bridge":
                trial.recover()
            with contextlib.suppress(BrokenPipeError):
                client.process.stdin.close()
        eventually(lambda: not processes_in(project))
        check_files(home)
        unrecorded = [one for one in home.rglob("*.core") if not one.with_suffix(".json").exists()]
        assert len(unrecorded) <= 1  # The next checkpoint clears it.
