"""lisp_source on files of the greatest size, and on a tenth of that.

`python -m benchmarks.source [SHAPE ...]` tries every action on every shape, which takes long.
"""

import re
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from benchmarks.clients import Mcp, open_mcp
from benchmarks.timing import HEADER, duration, row, verdict
from benchmarks.usage import peak_megabytes, processor_time

BYTES = 8_000_000
ACTIONS = ("check", "repair", "format", "outline", "read", "parse")
_PAUSE_SECONDS = 0.25  # Between the other calls.


def _filled(size: int, unit: str, before: str = "", after: str = "") -> str:
    """Repeat `unit`, in which each N is a number of its own, as often as fits in `size` bytes."""
    count = (size - len((before + after).encode())) // len(unit.replace("N", "0" * 6).encode())
    if "N" not in unit:
        return before + unit * count + after
    return before + "".join(unit.replace("N", f"{n:06}") for n in range(count)) + after


_DEFUN = "(defun fN (x)\n  (+ x 1))\n"
_INNER = "  (defun fN (x)\n    (+ x 1))\n"
_LAST = "(defun last ())\n"  # What `read` asks for.
_WIDE = "; \N{GRINNING FACE}\n"  # With this, Python keeps each character in four bytes.
_REAL = Path(__file__).parents[1] / "swank_bridge/runtime/parts/managers.lisp"

SHAPES: dict[str, Callable[[int], str]] = {
    "real code": lambda size: _filled(size, _REAL.read_text().replace("N", "n"), after=_LAST),
    "small forms": lambda size: _filled(size, _DEFUN, after=_LAST),
    "tiny forms": lambda size: _filled(size, "(a)\n", _WIDE, _LAST),
    "one form": lambda size: _filled(size, _INNER, f"{_WIDE}(progn\n", f"  {_LAST})"),
    "one line": lambda size: _filled(size, "ab ", f"{_WIDE}(defun last () '(\n", "))"),
    "deep": lambda size: "(a " * (size // 4 - 5) + ")" * (size // 4 - 5) + _LAST,
    "string": lambda size: _filled(size, '\\"\t', f'{_WIDE}(defvar last "', '")'),
    "comments": lambda size: _filled(size, "; a\n#| #| b |# |#\n", _WIDE, _LAST),
    "symbol": lambda size: _filled(size, "-def\\a", "(", f"-p){_LAST}"),
    "features": lambda size: _filled(size, "#+a ", after=_LAST),
    "prefixed": lambda size: _filled(size, "(def p:N)\n", after=_LAST),
    "slots": lambda size: _filled(size, "(sN 1)\n", "(define-object last () :objects (", "))"),
    "unindented": lambda size: _filled(size, "(f\nx)\n", _WIDE, _LAST),
    "lacks one": lambda size: _filled(size, _DEFUN, _WIDE, "(defun last ()\n"),
    "one form lacks one": lambda size: _filled(size, _INNER, "(progn\n", f"  (def a\n  {_LAST})"),
    "one line lacks one": lambda size: _filled(size, "()", f"{_WIDE}("),
    "never closed": lambda size: _filled(size, "(\n"),
    "reader syntax": lambda size: _filled(size, "(defun fN () #?r/;/)\n", _WIDE, _LAST),
    "non-ASCII, CRLF": lambda size: _filled(size, '(defun λN ()\r\n  "日本")\r\n', _WIDE, _LAST),
    "Emacs Lisp": lambda size: _filled(size, "(defun fN ()\n  [?\\( ?a])\n", after=_LAST),
}
_QUICK = {"real code": ACTIONS, "string": ("read",), "lacks one": ("repair",)}


class _Cost(NamedTuple):
    seconds: float  # Of the bridge's processor time.
    longest_wait: float  # Of the other calls.
    answer: str


def run() -> None:
    for shape, actions in _QUICK.items():
        _measure(shape, actions)


def _measure(shape: str, actions: Iterable[str]) -> None:
    with open_mcp() as bridge, tempfile.TemporaryDirectory() as folder:
        bridge.eval("(+ 1 2)", "=> 3", timeout=300)
        file = Path(folder, "a.el" if shape == "Emacs Lisp" else "a.lisp")
        for number, action in enumerate(actions):
            costs = []
            for size in BYTES // 10, BYTES:  # No text is like another, so none is remembered.
                file.write_bytes(b" " * number + SHAPES[shape](size - len(ACTIONS)).encode())
                costs.append(_cost(bridge, action, file))
            small, large = costs
            refusal = re.match(r"\[error [\w-]+\]", large.answer)
            row(
                f"`{action}`, 8 MB, {shape}",
                f"{duration(large.seconds)} {refusal[0] if refusal else ''}".strip(),
                f"{large.seconds / small.seconds:.1f} x 0.8 MB",
                f"other calls within {duration(large.longest_wait)}",
            )
        peak = peak_megabytes(bridge.pid)
        row(f"Peak memory, {shape}", f"{peak:.0f} MB", target=verdict(peak, 300, "MB"))


def _cost(bridge: Mcp, action: str, file: Path) -> _Cost:
    arguments = {"action": action, "file": str(file)} | (
        {"name": "last"} if action == "read" else {}
    )
    longest, before = 0.0, processor_time(bridge.pid)
    number = bridge.begin("lisp_source", **arguments)
    while (answer := bridge.answered(number)) is None:
        time.sleep(_PAUSE_SECONDS)
        start = time.perf_counter()
        bridge.eval("(+ 1 2)", "=> 3")
        longest = max(longest, time.perf_counter() - start)
    return _Cost(processor_time(bridge.pid) - before, longest, answer)


if __name__ == "__main__":
    print(HEADER)
    for name in sys.argv[1:] or SHAPES:
        _measure(name, ACTIONS)
