"""Calls and characters for two tasks in a running program, with and without probes and threads.

    python -m benchmarks.running [COMMAND...]

With COMMAND, a bridge from before those tools, the tasks are done with what that one has.
It needs ASDF to find Hunchentoot, and the older way needs curl.
"""

import json
import re
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks.clients import BRIDGE, Mcp, open_mcp

SYSTEM = '(defsystem "shop" :depends-on ("hunchentoot") :components ((:file "shop")))'
SOURCE = """\
(defpackage :shop (:use :cl))
(in-package :shop)

(defun discount (count)
  (if (> count 10) 0.1 0.0))

(defun total (price count)
  (values (round (* price count (- 1 (funcall 'discount count))))))

(hunchentoot:define-easy-handler (quote-price :uri "/quote") ((count :parameter-type 'integer))
  (format nil "~d" (total 250 count)))

(defun serve ()
  (hunchentoot:acceptor-port
   (hunchentoot:start (make-instance 'hunchentoot:easy-acceptor :address "127.0.0.1" :port 0
                                                                :access-log-destination nil))))

(defvar *stock* (sb-thread:make-mutex :name "stock"))

(defun recount ()
  (sb-thread:with-mutex (*stock*)
    (print :counted)))

(defun close-day ()
  (sb-thread:with-mutex (*stock*)
    (sb-thread:join-thread (sb-thread:make-thread 'recount :name "counter"))))
"""
MEND = {
    "action": "replace",
    "file": "shop.lisp",
    "name": "discount",
    "code": "(defun discount (count)\n  (if (>= count 10) 0.1 0.0))",
}
BACKTRACES = """\
(dolist (thread (sb-thread:list-all-threads) (sleep 0.5))
  (when (member (sb-thread:thread-name thread) '("closer" "counter") :test 'equal)
    (let ((out *standard-output*))
      (sb-thread:interrupt-thread
       thread (lambda () (princ (with-output-to-string (s)
                                  (sb-debug:print-backtrace :stream s :count 12))
                                out))))))"""


class Tally:
    def __init__(self, bridge: Mcp) -> None:
        self._bridge = bridge
        self.calls = self.sent = self.received = 0

    def __call__(self, tool: str, expected: str, /, **arguments: Any) -> None:
        reply = self._bridge.call(tool, expected, **arguments)
        self.calls += 1
        self.sent += len(tool) + len(json.dumps(arguments))
        self.received += len(reply)
        print(f"> {tool} {arguments}\n{reply}", file=sys.stderr)


def deadlock(call: Tally, _port: str) -> None:
    call("lisp_image", "Deadlock", action="threads")


def deadlock_by_hand(call: Tally, _port: str) -> None:
    call("lisp_eval", "waiting on", code="(sb-thread:list-all-threads)")
    call("lisp_eval", "JOIN-THREAD", code=BACKTRACES)


def handler(call: Tally, _port: str) -> None:
    call("lisp_probe", "Watching", action="add", symbol="total")
    call("http_request", "(TOTAL 250 10) => 2500", path="/quote?count=10")
    call("lisp_edit", "Compiled", **MEND)
    call("lisp_probe", "=> 2250", action="call")
    call("lisp_probe", "No longer", action="remove")


def handler_by_hand(call: Tally, port: str) -> None:
    url = f"http://127.0.0.1:{port}/quote?count=10"
    call("lisp_eval", "TOTAL", code="(trace total)")
    curl = f'(uiop:run-program \'("curl" "-s" "--noproxy" "*" "{url}") :output :string)'
    call("lisp_eval", "returned 2500", code=curl)
    call("lisp_edit", "Compiled", **MEND)
    call("lisp_eval", "=> 2250", code="(total 250 10)")
    call("lisp_eval", "T", code="(untrace total)")


def run(command: list[str]) -> None:
    tasks: list[Callable[[Tally, str], None]]
    tasks = [handler_by_hand, deadlock_by_hand] if command else [handler, deadlock]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "shop.asd").write_text(SYSTEM)
        Path(folder, "shop.lisp").write_text(SOURCE)
        with open_mcp([*(command or BRIDGE), "--project", folder]) as bridge:
            bridge.call("lisp_system", "Loaded", action="load", system="shop", timeout=900)
            port = re.findall(r"=> (\d+)", bridge.eval("(in-package :shop) (serve)", "=> "))[0]
            bridge.eval('(sb-thread:make-thread \'close-day :name "closer") (sleep 0.5)', "NIL")
            print("| Task | Calls | Sent | Received |\n|---|---|---|---|")
            for task in tasks:
                task(tally := Tally(bridge), port)
                print(f"| {task.__name__} | {tally.calls} | {tally.sent:,} | {tally.received:,} |")


if __name__ == "__main__":
    run(sys.argv[1:])
