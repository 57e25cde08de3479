"""Changing one function of Debian's esrap and running one test, and what following files costs."""

import contextlib
import itertools
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeAlias

from benchmarks.clients import BRIDGE, Mcp, open_mcp
from benchmarks.rivals import Call, Rival
from benchmarks.timing import Cases, duration, medians, report, row
from benchmarks.usage import processor_time
from swank_bridge.source import COMMON_LISP
from swank_bridge.source.definitions import find, outline

Action: TypeAlias = Callable[[], object]

ESRAP = Path("/usr/share/common-lisp/source/esrap")
TEST = "esrap-tests::bounds.1.compiled"
FILE = "src/interface.lisp"
# Each with a part of its text. The first is only called. The macro DEFRULE reaches the second.
FUNCTIONS = {
    "change-rule": "(let ((rule (remove-rule symbol :force t)))",
    "find-rule": "(when-let ((cell (find-rule-cell symbol)))",
}
ROUNDS = 7
GAIN = 20
COPIES = 10
UNCHANGED_FILES = 1_000
PAUSE = 1.2


class Cost(NamedTuple):
    wall: float
    processor: float

    def __str__(self) -> str:
        return f"{duration(self.wall)}; {duration(self.processor)} of CPU"


class Project:
    """A folder whose fasls are kept beside it, and so go when it does."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        translation = f'("{folder}/" "{folder}-fasls/")'
        self.variables = {
            "ASDF_OUTPUT_TRANSLATIONS": (
                f"(:output-translations {translation} :inherit-configuration)"
            )
        }
        self._versions = itertools.count()

    def open_bridge(self) -> contextlib.AbstractContextManager[Mcp]:
        return open_mcp((*BRIDGE, "--project", str(self.folder)), **self.variables)

    def open_rival(self, rival: Rival) -> contextlib.AbstractContextManager[Mcp]:
        """Its ASDF finds this folder's systems first."""
        registry = f"{self.folder}/:{os.environ.get('CL_SOURCE_REGISTRY', '')}"
        return open_mcp(rival.command, **self.variables, CL_SOURCE_REGISTRY=registry)

    def changed(self, function: str) -> str:
        """Return the text of FILE, with a version of `function` that is new."""
        text, part = (self.folder / FILE).read_text(), FUNCTIONS[function]
        new = f"(assert {next(self._versions)}) {part}"
        text, count = re.subn(r"(\(assert \d+\) )?" + re.escape(part), new, text)
        assert count == 1, f"This esrap has another {function}."
        return text

    def edit_on_disk(self, function: str) -> None:
        (self.folder / FILE).write_text(self.changed(function))


def copy_esrap(folder: Path, copies: int = 1) -> Project:
    """Further copies get other names, and esrap and its tests depend on them and theirs."""
    shutil.copytree(ESRAP, folder)
    names = [f"esrap{number}" for number in range(2, copies + 1)]
    for name in names:
        for file in filter(Path.is_file, ESRAP.rglob("*")):
            copy = folder / name / str(file.relative_to(ESRAP)).replace("esrap", name)
            copy.parent.mkdir(parents=True, exist_ok=True)
            text = re.sub("esrap", name, file.read_text(), flags=re.IGNORECASE)
            copy.write_text(text.replace("left-recursive-grammars", f"{name}-grammars"))
    text = (folder / "esrap.asd").read_text()
    for first, suffix in (('("alexandria"', ""), ('("esrap"', "/tests")):
        text = text.replace(first, first + "".join(f' "{name}{suffix}"' for name in names))
    (folder / "esrap.asd").write_text(text)
    return Project(folder)


def run_in_batch(project: Project) -> None:
    forms = (
        '(require "asdf")',
        f'(asdf:load-asd "{project.folder}/esrap.asd")',
        '(asdf:load-system "esrap/tests")',
        f"(uiop:quit (if (fiveam:run! '{TEST}) 0 1))",
    )
    command = ["sbcl", "--non-interactive", "--no-userinit"]
    command += [word for form in forms for word in ("--eval", form)]
    subprocess.run(command, env=os.environ | project.variables, capture_output=True, check=True)


def run_in_bridge(bridge: Mcp) -> str:
    return bridge.call("lisp_test", "1 passed, 0 failed", system="esrap", name=TEST, timeout=3000)


def batch_case(project: Project, function: str) -> Action:
    project.edit_on_disk(function)
    return partial(run_in_batch, project)


def disk_case(project: Project, bridge: Mcp, function: str) -> Action:
    def action() -> None:
        if f"Compiled {function}." not in (reply := run_in_bridge(bridge)):
            sys.exit(f"The edit was not followed: {reply}")

    project.edit_on_disk(function)
    return action


def tool_case(project: Project, bridge: Mcp, function: str) -> Action:
    def action() -> None:
        bridge.call("lisp_edit", "Compiled and", action="replace", code=code, timeout=3000, **form)
        run_in_bridge(bridge)

    form = {"file": FILE, "name": function}
    bridge.call("lisp_source", function, action="read", **form)  # Or the edit would be refused.
    code = find(outline(project.changed(function), COMMON_LISP), function, COMMON_LISP).node.text
    return action


def rival_case(project: Project, server: Mcp, verdict: Call, function: str) -> Action:
    time.sleep(PAUSE)  # ASDF overlooks an edit in the second of the last compile.
    project.edit_on_disk(function)
    return partial(verdict.make, server)


def processes(bridge: Mcp) -> list[int]:
    return [bridge.pid, int(bridge.eval("(sb-posix:getpid)", "=> ", timeout=300).split()[1])]


def processor_seconds(pids: Sequence[int]) -> float:
    """Return what these processes have used, and those of our children that have ended."""
    ended = os.times()
    return sum(map(processor_time, pids)) + ended.children_user + ended.children_system


def measure(cases: Mapping[str, Callable[[], Action]], pids: Sequence[int]) -> dict[str, Cost]:
    """Each case prepares what is timed. Return the medians, less a first round that warms up."""
    costs: dict[str, list[Cost]] = {name: [] for name in cases}
    for _ in range(1 + ROUNDS):
        for name, prepare in cases.items():
            case, before = prepare(), processor_seconds(pids)
            costs[name].append(
                Cost(timeit.timeit(case, number=1), processor_seconds(pids) - before)
            )
    return {
        name: Cost(*map(statistics.median, zip(*taken[1:], strict=True)))
        for name, taken in costs.items()
    }


def report_gains(costs: dict[str, Cost]) -> None:
    (name, baseline), *others = costs.items()
    row(name, str(baseline))
    for name, cost in others:
        gain, saving = baseline.wall / cost.wall, baseline.processor / cost.processor
        target = f"{GAIN} x: {'met' if gain >= GAIN else 'MISSED'}"
        row(name, str(cost), f"{gain:.1f} x faster; {saving:.1f} x less CPU", target)


def time_rival(folder: Path, rival: Rival, verdict: Call) -> None:
    project = copy_esrap(folder)
    with project.open_rival(rival) as server:
        cases = {
            f"`{function}` on disk, {rival.name}": partial(
                rival_case, project, server, verdict, function
            )
            for function in FUNCTIONS
        }
        for name, cost in measure(cases, []).items():
            row(name, duration(cost.wall))  # Its processes are not known, nor so its CPU time.


def time_edits(root: Path) -> None:
    batch = copy_esrap(root / "batch")
    run_in_batch(batch)
    projects = {
        "": copy_esrap(root / "one"),
        f", {COPIES} copies": copy_esrap(root / "ten", COPIES),
    }
    with contextlib.ExitStack() as stack:
        bridges = {size: stack.enter_context(one.open_bridge()) for size, one in projects.items()}
        for bridge in bridges.values():
            run_in_bridge(bridge)
        pids = [pid for bridge in bridges.values() for pid in processes(bridge)]
        cases = {"An edit, then a fresh `sbcl`": partial(batch_case, batch, "change-rule")}
        for function, (size, project) in itertools.product(FUNCTIONS, projects.items()):
            given = project, bridges[size], function
            cases[f"`{function}` on disk{size}"] = partial(disk_case, *given)
            cases[f"`{function}` by `lisp_edit`{size}"] = partial(tool_case, *given)
        report_gains(measure(cases, pids))


def many_files(folder: Path) -> Project:
    names = [f"part{number // 20}/file{number}" for number in range(UNCHANGED_FILES)]
    for number, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / f"{name}.lisp").write_text(f"(defun function-{number} () {number})\n")
    files = " ".join(f'(:file "{name}")' for name in names)
    (folder / "many.asd").write_text(f'(defsystem "many" :components ({files}))\n')
    return Project(folder)


def after_a_pause(action: Action) -> Action:
    """The kernel's silence is then no longer believed, and each file is looked at."""
    time.sleep(PAUSE)
    return action


def time_looking(root: Path) -> None:
    with many_files(root / "many").open_bridge() as following, open_mcp() as idle:
        following.call("lisp_system", "Loaded", action="load", system="many", timeout=3000)
        pids = processes(following) + processes(idle)
        bare, beside = "`(+ 1 2)`, no files", f"`(+ 1 2)`, {UNCHANGED_FILES:,} files followed"
        cases: Cases = {
            bare: partial(idle.eval, "(+ 1 2)", "=> 3"),
            beside: partial(following.eval, "(+ 1 2)", "=> 3"),
        }
        report(medians(cases, 100, calls=40), {beside: (bare, 1.3)})
        paused = {name: partial(after_a_pause, case) for name, case in cases.items()}
        for name, cost in measure(paused, pids).items():
            row(f"{name}, after a pause", str(cost))


def run(rivals: Sequence[Rival]) -> None:
    if not ESRAP.is_dir():
        sys.exit("The edit benchmark needs Debian's cl-esrap and cl-fiveam.")
    with tempfile.TemporaryDirectory() as name:
        time_edits(Path(name).resolve())
        for number, rival in enumerate(rivals):
            if rival.verdict:
                time_rival(Path(name, f"rival{number}").resolve(), rival, rival.verdict)
        time_looking(Path(name).resolve())
