"""Copies and checkpoints, of a 250 MB heap and of one ten times that.

The second needs about 10 GB of memory. The last rows need ironclad where ASDF finds it.
"""

import contextlib
import json
import re
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.clients import BRIDGE, Mcp, open_mcp
from benchmarks.timing import duration, medians, report, row, verdict

ROUNDS = 9
PATIENCE = 1_800

# Small objects of several kinds, which cost far more to collect and save than one large array.
FILL = """
(defstruct order number customer lines)
(defvar *orders* (make-hash-table))
(loop do (loop repeat 100000
               for n from (hash-table-count *orders*)
               do (setf (gethash n *orders*)
                        (make-order :number n :customer (make-string 12 :initial-element #\\x)
                                    :lines (list n (* n 0.5d0) (vector n n)))))
      until (and (> (sb-kernel:dynamic-usage) BYTES)
                 (progn (sb-ext:gc :full t) (> (sb-kernel:dynamic-usage) (* 0.97 BYTES)))))
:filled"""
USE = "(order-number (gethash 12345 *orders*))"
LOAD = "(require :asdf) (ignore-errors (asdf:load-system :ironclad)) (find-package :ironclad)"
DIGEST = '(length (ironclad:digest-sequence :sha256 (ironclad:ascii-string-to-byte-array "")))'


@contextlib.contextmanager
def _open_roomy() -> Iterator[Mcp]:
    command = ["sbcl", "--dynamic-space-size", "12GB", "--noinform", "--disable-debugger"]
    keys = {"extends": "sbcl", "launch": {"command": [*command, "--load", "{boot}"]}}
    with tempfile.TemporaryDirectory() as folder:
        profile = Path(folder, "roomy.yaml")
        profile.write_text(json.dumps(keys))
        with open_mcp([*BRIDGE, "--profile", str(profile), "--checkpoint-every", "0"]) as bridge:
            yield bridge


def _image(bridge: Mcp, action: str, expected: str, **arguments: object) -> str:
    return bridge.call("lisp_image", expected, action=action, timeout=PATIENCE, **arguments)


def _copy(bridge: Mcp) -> tuple[float, float]:
    """Return the original's pause, and the time from asking for a copy to its first result."""
    start = time.perf_counter()
    reply = _image(bridge, "copy", "a copy of", name="try")
    bridge.call("lisp_eval", "=> 12345", code=USE, image="try")
    taken = time.perf_counter() - start
    _image(bridge, "stop", "Stopped", name="try")
    return int(re.findall(r"paused for (\d+) ms", reply)[0]) / 1000, taken


def _restorer(bridge: Mcp, code: str, expected: str) -> Callable[[], None]:
    def restore() -> None:
        _image(bridge, "restore", "Restored")
        bridge.eval(code, expected)

    return restore


def _measure_heap(megabytes: int, longest_pause: float | None) -> None:
    with _open_roomy() as bridge:
        bridge.eval(FILL.replace("BYTES", f"{megabytes}000000"), ":FILLED", timeout=PATIENCE)
        _warm_up, *copies = [_copy(bridge) for _ in range(1 + ROUNDS)]
        pause, first = map(statistics.median, zip(*copies, strict=True))
        heap = f"{megabytes:,} MB"
        target = verdict(pause * 1000, longest_pause, "ms") if longest_pause else ""
        row(f"{heap}: the original's pause", f"{pause * 1000:.0f} ms", "", target)
        row(f"{heap}: a copy's first result", duration(first), "", verdict(first, 0.5, "s"))
        start = time.perf_counter()
        size = re.findall(r"[\d,]+ MB", _image(bridge, "checkpoint", "Saved"))[0]
        row(f"{heap}: saving a core of {size}", duration(time.perf_counter() - start))
        restored = medians({"": _restorer(bridge, USE, "=> 12345")}, ROUNDS)[""]
        row(f"{heap}: a restore's first result", duration(restored), "", verdict(restored, 1, "s"))


def _measure_ironclad() -> None:
    command = [*BRIDGE, "--checkpoint-every", "0"]
    with open_mcp(command) as saved, open_mcp(command) as plain:
        if "IRONCLAD" not in saved.eval(LOAD, "=> ", timeout=PATIENCE).rpartition("=> ")[2]:
            row("A restore with ironclad", "ASDF does not find ironclad")
            return
        _image(saved, "checkpoint", "Saved")

        def reload() -> None:
            _image(plain, "restart", "Restarted")
            plain.eval(f"{LOAD} {DIGEST}", "=> 32", timeout=PATIENCE)

        restore, baseline = "A restore with ironclad", "a restart that loads its fasls"
        times = medians({baseline: reload, restore: _restorer(saved, DIGEST, "=> 32")}, ROUNDS)
        report(times, {restore: (baseline, 0.33)})


def run() -> None:
    _measure_heap(250, longest_pause=50)
    _measure_heap(2_500, longest_pause=None)
    _measure_ironclad()
