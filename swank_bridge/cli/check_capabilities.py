"""`swank-bridge profiles --check` on a Lisp with a server: try each capability once."""

import re
from typing import Any, NamedTuple

from swank_bridge.images.settings import Settings
from swank_bridge.profile import Capability as Can
from swank_bridge.server.bridge import open_bridge
from swank_bridge.toolkit.reply import shorten
from swank_bridge.toolkit.toolbox import Toolbox

_START_SECONDS, _STEP_SECONDS = 600, 60
_PACKAGE = "bridge-check"  # All that the trials define goes in here, and is deleted with it.


class _Step(NamedTuple):
    tool: str
    arguments: dict[str, Any]
    wanted: str = ""  # A pattern for the reply.


def _eval(code: str, wanted: str = "", **more: Any) -> _Step:
    return _Step("lisp_eval", {"code": code, "package": _PACKAGE, **more}, wanted)


def _debug(action: str, wanted: str, **more: Any) -> _Step:
    return _Step("lisp_debug", {"action": action, **more}, wanted)


def _about(tool: str, wanted: str, **arguments: Any) -> _Step:
    return _Step(tool, {"package": _PACKAGE, **arguments}, wanted)


_DEFINE = """(defvar *fail* t) (defvar *read* 1) (defun wrap (n) (list n))
(defun inner (n) (declare (optimize (debug 3))) (when *fail* (cerror "Go on." "stopped")) (wrap n))
(defun outer (n) (list *read* (inner n)))"""
_STOP = _eval("(setf *fail* t) (outer 41)", r"\[debugger")
_TRIALS: dict[Can, list[_Step]] = {
    Can.DEBUGGER: [_STOP, _debug("restart", r"\(41\)", restart="continue")],
    Can.FRAME_LOCALS: [_STOP, _debug("frame", "= 41")],
    Can.FRAME_EVAL: [_STOP, _debug("eval", "=> 42", code="(1+ n)")],
    Can.FRAME_RETURN: [_STOP, _debug("return", r"\(1 7\)", code="7")],
    Can.FRAME_RETRY: [_STOP, _eval("(setf *fail* nil)"), _debug("retry_frame", r"\(41\)")],
    Can.STEPPING: [_STOP, _debug("step", r"\[debugger")],
    Can.INTERRUPT: [
        _eval("(loop)", r"\[running", timeout=1),
        _Step("lisp_job", {"action": "interrupt"}, r"\[debugger"),
    ],
    Can.INPUT: [
        _eval("(read-line)", r"\[input"),
        _Step("lisp_job", {"action": "input", "text": "typed"}, '"typed"'),
    ],
    Can.INSPECTOR: [_about("lisp_inspect", "PART", code="(vector :part)")],
    Can.DESCRIBE: [_about("lisp_describe", "INNER", symbol="inner")],
    Can.MACROEXPAND: [_about("lisp_macroexpand", "IF|COND", code="(when a b)")],
    Can.DEFINITIONS: [_about("lisp_xref", "OUTER", symbol="outer", kind="definitions")],
    Can.CALLERS: [_about("lisp_xref", "OUTER", symbol="inner", kind="callers")],
    Can.XREF: [_about("lisp_xref", "OUTER", symbol="*read*", kind="references")],
    Can.THREADS: [_Step("lisp_image", {"action": "threads"}, r"\d: ")],
    Can.COMPILE: [_about("lisp_compile", "IDLE", code="(defun careless (idle) 1)")],
    Can.SYSTEMS: [_Step("lisp_system", {"action": "list"})],
    Can.MEASURE: [_about("lisp_measure", "=> 3", kind="time", code="(+ 1 2)")],
    Can.DATA: [_about("lisp_data", r"\[1, ?2\]", action="get", code="(vector 1 2)")],
    Can.UNDO: [
        _eval("(defun outer (n) n)"),
        _Step("lisp_image", {"action": "undo"}, "Put back"),
        _eval("(setf *fail* nil) (outer 1)", r"\(1 \(1\)\)"),
    ],
}


async def _failure(toolbox: Toolbox, steps: list[_Step]) -> str | None:
    """Return the first reply that is not as it should be. Leave no job behind."""
    try:
        for tool, arguments, wanted in steps:
            answer = await toolbox.call(tool, {"timeout": _STEP_SECONDS, **arguments})
            if not re.search(wanted, answer.text, re.I) or answer.text.startswith("[error"):
                return f"{tool} answered: {shorten(answer.text, 300)}"
        return None
    finally:
        for job in reversed([job for job in toolbox.workspace.jobs if job.outcome is None]):
            await toolbox.call("lisp_job", {"action": "cancel", "job": job.id})


async def try_capabilities(settings: Settings) -> int:
    """Print a line for each capability, and return the exit status."""
    async with open_bridge(settings) as toolbox:
        first = await toolbox.call("lisp_eval", {"code": "(+ 1 2)", "timeout": _START_SECONDS})
        print(first.text)
        image = toolbox.workspace.current
        if first.is_error or image is None or not image.identity:
            return 1
        print(f"{image.identity.lisp}, {image.identity.server}, profile {image.profile.name}")
        if image.profile.dialect != "common-lisp":
            print("It evaluates. The trials of capabilities are written in Common Lisp.")
            return 0
        await toolbox.call("lisp_eval", {"code": f"(cl:defpackage :{_PACKAGE} (:use :cl))"})
        failures = 0
        for capability in Can:
            if capability not in image.capabilities:
                denier = "Lisp" if capability in image.profile.capabilities else "profile"
                print(f"absent  {capability}: the {denier} does not offer it")
            elif capability not in _TRIALS:
                print(f"untried {capability}: it is offered")
            else:
                why = await _failure(toolbox, [_eval(_DEFINE), *_TRIALS[capability]])
                print(
                    f"FAILED  {capability}: {why}" if why else f"ok      {capability}", flush=True
                )
                failures += bool(why)
        await toolbox.call("lisp_eval", {"code": f"(cl:delete-package :{_PACKAGE})"})
        return int(failures > 0)
