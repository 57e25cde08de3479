"""Calls and characters for two tasks on a copy of Debian's esrap, done in two ways.

python -m benchmarks.tasks by-name
python -m benchmarks.tasks by-form [PROGRAM]

by-form uses only whole forms of named files, so PROGRAM may be an earlier swank-bridge.
"""

import json
import re
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from benchmarks.clients import BRIDGE, Mcp, open_mcp
from swank_bridge.source import COMMON_LISP
from swank_bridge.source.outlines import outline

ESRAP = "/usr/share/common-lisp/source/esrap"
LAST = ":reader rule-symbol)"
SLOT = f"{LAST}\n   (%note :initform nil\n          :accessor rule-note)"
FUNCTION = """(defun annotate-rule (symbol note)
  "Sets the note of the rule named SYMBOL."
  (setf (rule-note (find-rule symbol)) note))"""
TEST = """(test annotate-rule.smoke
  (annotate-rule 'integer "digits")
  (is (equal "digits" (rule-note (find-rule 'integer)))))"""
DEFRULE = re.compile(r"(?<=[(':])defrule(?![\w.-])|(?<=defmacro )defrule")


class Counter:
    def __init__(self, mcp: Mcp) -> None:
        self.mcp, self.calls, self.sent, self.received = mcp, 0, 0, 0

    def __call__(self, tool: str, expected: str = "", /, **arguments: object) -> str:
        patience = {} if tool == "source" else {"timeout": 600}
        reply = self.mcp.call(f"lisp_{tool}", expected, **arguments, **patience)
        self.calls += 1
        self.sent += len(json.dumps(arguments))
        self.received += len(reply)
        return reply

    def rewrite(self, file: str, name: str, change: Callable[[str], str], **more: object) -> None:
        code = self("source", action="read", file=file, name=name).partition("\n")[2]
        self("edit", "+++", action="replace", file=file, name=name, code=change(code), **more)


def feature_by_form(call: Counter, _project: Path) -> None:
    call("xref", "rule.lisp", symbol="esrap:rule")
    call.rewrite("src/rule.lisp", "defclass rule", lambda code: code.replace(LAST, SLOT))
    call("xref", "interface.lisp", symbol="esrap:find-rule")
    call("edit", action="insert_after", file="src/interface.lisp", name="find-rule", code=FUNCTION)
    exports = "#:text\n   #:rule-note\n   #:annotate-rule))"
    call.rewrite("src/package.lisp", "defpackage", lambda code: code.replace("#:text))", exports))
    call("edit", action="append", file="test/tests.lisp", code=TEST)
    call("test", "96 passed, 0 failed")


def feature_by_name(call: Counter, _project: Path) -> None:
    call("source", action="read", name="defclass rule")
    call("edit", "+++", action="patch", name="defclass rule", old=LAST, code=SLOT)
    call("edit", action="insert_after", name="find-rule", code=FUNCTION)
    call("edit", "+++", action="export", name="rule-note annotate-rule")
    call("edit", action="append", file="test/tests.lisp", code=TEST)
    call("test", "96 passed, 0 failed")


def rename_by_form(call: Counter, project: Path) -> None:
    """It is told the forms for nothing, though only a search outside the tools could find them."""
    for path in sorted(project.rglob("*.lisp")):
        forms = [one for one in outline(path.read_text(), COMMON_LISP) if one.node is one.top]
        for form in (one for one in forms if DEFRULE.search(one.node.text)):
            file, name = str(path.relative_to(project)), f"@{form.line}"
            call.rewrite(file, name, lambda code: DEFRULE.sub("define-rule", code), compile=False)
    call("test", "96 passed, 0 failed")


def rename_by_name(call: Counter, _project: Path) -> None:
    call("edit", "Renamed", action="rename", name="defrule", to="define-rule")
    call("test", "96 passed, 0 failed")


def main(way: str, *program: str) -> None:
    tasks = {
        "by-form": (feature_by_form, rename_by_form),
        "by-name": (feature_by_name, rename_by_name),
    }
    with tempfile.TemporaryDirectory() as folder:
        project = Path(shutil.copytree(ESRAP, Path(folder, "esrap")))
        command = [*(program or BRIDGE), "--project", str(project)]
        fasls = f'(:output-translations ("{project}/" "{folder}/fasls/") :inherit-configuration)'
        with open_mcp(command, ASDF_OUTPUT_TRANSLATIONS=fasls) as mcp:
            mcp.call("lisp_test", "95 passed", timeout=600)
            for task in tasks[way]:
                task(call := Counter(mcp), project)
                print(
                    task.__name__, call.calls, "calls,", call.sent, "sent,", call.received, "back"
                )
            mcp.call("lisp_test", "96 passed, 0 failed", clean=True, timeout=600)


if __name__ == "__main__":
    main(*sys.argv[1:])
