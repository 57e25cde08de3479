"""Sixteen callers at once, beside a person in SLIME, while connections break and Lisps die."""

import itertools
import json
import random
import re
import sys
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from pathlib import Path

import pytest
import yaml

from swank_bridge import limits
from tests.soak.switchboard import Switchboard
from tests.soak.workload import MIX, Scenario, Target
from tests.support.containers import containers, lisp_image
from tests.support.machine import eventually, wait_for_exit
from tests.support.person import open_person
from tests.support.raw import RawClient

__all__ = ["containers", "lisp_image"]

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")

CALLERS = 16
ROUNDS = 5
CALLS_A_FAULT = 500
LONG = 20_000  # With fewer calls, the bounded stores are still filling and memory must grow.

WORKERS = (
    "(count \"swank-bridge worker\" (sb-thread:list-all-threads) :key #'sb-thread:thread-name \
:test #'equal)"
)
HEAP = "(progn (sb-ext:gc :full t) (floor (sb-kernel:dynamic-usage) 1000000))"


class Soak:
    def __init__(self, board, person, targets, seed):
        self.board, self.person, self.targets, self.seed = board, person, targets, seed
        self._tokens = itertools.count()
        self._streams = itertools.count()
        self._goal = 0

    def _scenario(self, target, generator):
        return Scenario(self.board, target, f"token{next(self._tokens)}", generator)

    def _call(self, faults):
        generator = random.Random(f"{self.seed} {next(self._streams)}")
        while self.board.count < self._goal:
            # The person's image gets half of the work.
            target = generator.choice([self.targets[0], generator.choice(self.targets[1:])])
            scenario = self._scenario(target, generator)
            if faults and self.board.count >= faults[-1][0]:
                self._scenario(faults.pop()[1], generator).cause_a_fault()
            with target.excusing_losses():
                generator.choices(list(MIX), list(MIX.values()))[0](scenario)

    def _type(self):
        while self.board.count < self._goal:
            number = next(self._tokens)
            shown = self.person.repl(f'(progn (sleep 0.1) (princ "typed") {number})')
            assert re.fullmatch(rf"typed\n{number}\n\S+ ", shown.lstrip()), shown

    def run(self, calls, victims):
        """Make that many more calls. The first caller causes a fault in each victim, by turns."""
        self._goal = self.board.count + calls
        moments = range(self.board.count + CALLS_A_FAULT // 5, self._goal, CALLS_A_FAULT)
        faults = list(zip(moments, victims, strict=False))[::-1]
        with ThreadPoolExecutor(CALLERS + 1) as pool:
            running = [pool.submit(self._call, [] if n else faults) for n in range(CALLERS)]
            running.append(pool.submit(self._type))
            done, _ = wait(running, return_when=FIRST_EXCEPTION)
            self._goal = 0
            for future in done:
                future.result()
        eventually(lambda: "[running" not in self.board.call("lisp_job", action="wait"))
        eventually(lambda: not re.search(r"running|stopped|waiting", self._jobs()))

    def _jobs(self):
        return self.board.call("lisp_job", action="list").partition("[note]")[0]

    def in_lisp(self, code):
        return int(self.board.call("lisp_eval", code=code, image=self.targets[0].name).value)

    def measure(self, bridge, lisp, home):
        workers = self.in_lisp(WORKERS)
        stored = [path for path in home.rglob("*") if path.suffix != ".core"]  # Those are capped.
        return {
            "calls": self.board.count,
            "bridge threads": count(bridge, "task"),
            "bridge descriptors": count(bridge, "fd"),
            "bridge MB": resident(bridge),
            "Lisp workers": workers,
            "other Lisp threads": count(lisp, "task") - workers,
            "Lisp descriptors": count(lisp, "fd"),
            "Lisp heap MB": self.in_lisp(HEAP),
            "Emacs MB": resident(int(self.person("(emacs-pid)"))),
            "stored kB": sum(path.stat().st_size for path in stored) // 1000,
        }


def count(pid, kind):
    return len(list(Path(f"/proc/{pid}/{kind}").iterdir()))


def resident(pid):
    return int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) // 1000


def start_targets(board, request, tmp_path, calls):
    targets = [
        Target("sbcl", Scenario.cut),
        Target("own", Scenario.kill, Scenario.crash, Scenario.cut),
    ]
    assert "own (current)" in board.call("lisp_image", action="start", name="own", timeout=300)
    if calls >= LONG:
        profile = tmp_path / "boxed.yaml"
        keys = {"extends": "sbcl", "container": {"image": request.getfixturevalue("lisp_image")}}
        profile.write_text(yaml.safe_dump(keys))
        assert "boxed (current)" in board.call(
            "lisp_image", action="start", profile=str(profile), timeout=300
        )
        targets.append(Target("boxed", Scenario.crash))
    return targets


def test_soak(request, home, project, tmp_path, calls, seed):
    running_containers = request.getfixturevalue("containers") if calls >= LONG else list
    with open_person(home, project) as person:
        person("(test-slime) (test-share)")
        lisp = int(person("(ide slime-pid)"))
        with RawClient(home, cwd=project) as client:
            board = Switchboard(client)
            assert "a person is attached" in board.call("ping_lisp", timeout=300)
            targets = start_targets(board, request, tmp_path, calls)
            soak, victims, samples = (
                Soak(board, person, targets, seed),
                itertools.cycle(targets),
                [],
            )
            for number in range(1, ROUNDS + 1):
                # A fault would hide what leaks within one session, so the last round has none.
                soak.run(calls // ROUNDS, victims if number < ROUNDS else ())
                samples.append(soak.measure(client.process.pid, lisp, home))
                print(samples[-1], flush=True)
            print({target.name: f"{target.faults_caused} faults" for target in targets})
        assert not board.strays
        assert all(target.faults_caused for target in targets)

        assert person("(mapcar #'test-text (ide sldb-buffers))") == "nil"
        for buffer in ("slime-output-buffer", "slime-events-buffer", "messages-buffer"):
            assert "token" not in person(f"(test-text ({buffer}))")
        assert "token" not in person('(test-text "*inferior-lisp*")')
        eventually(lambda: person(f"(test-lisp {json.dumps(WORKERS)})") == "0")

    for pid in targets[1].pids:
        wait_for_exit(pid)
    eventually(lambda: not running_containers())

    early, last = samples[1], samples[-1]
    assert last["Lisp workers"] <= limits.LIVE_JOBS + CALLERS
    slack = {"bridge threads": 2, "bridge descriptors": 4, "other Lisp threads": 2}
    slack |= {
        "Lisp descriptors": 2,
        "Lisp heap MB": 4,
        "bridge MB": 16,
        "Emacs MB": 16,
        "stored kB": 2_000,
    }
    grown = {name: last[name] - early[name] for name in slack}
    assert not {name: more for name, more in grown.items() if more > slack[name]}, samples
