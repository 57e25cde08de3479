"""How far the arguments of each operator are indented."""

import re
from typing import TypeAlias

from swank_bridge.source.cancelling import scan
from swank_bridge.source.outlines import each_form
from swank_bridge.source.tokens import COMMON_LISP, Syntax

# For each argument before the body, how far right of the bracket it goes on a line of its own.
Shape: TypeAlias = tuple[int, ...]


def _table(groups: dict[Shape, str]) -> dict[str, Shape]:
    return {name: shape for shape, names in groups.items() for name in names.split()}


_COMMON_LISP = _table(
    {
        (): "progn locally ignore-errors with-standard-io-syntax cond",
        (4,): """block case ccase ecase typecase ctypecase etypecase catch dolist dotimes flet
        eval-when labels macrolet symbol-macrolet handler-bind handler-case restart-bind lambda
        restart-case let let* multiple-value-prog1 multiple-value-call prog1 unless when throw
        print-unreadable-object defpackage defstruct defsystem defvar defparameter defconstant
        pprint-logical-block when-let when-let* if-let test return-from""",
        (5,): "unwind-protect",
        (4, 4): """defun defmacro defgeneric deftype define-compiler-macro define-setf-expander
        defsetf define-modify-macro do do* prog2 progv named-lambda""",
        (6, 4): """defclass define-condition destructuring-bind multiple-value-bind with-slots
        with-accessors""",
    }
)
_EMACS_LISP = _table(
    {
        (): """progn save-excursion save-restriction save-match-data save-current-buffer
        with-temp-buffer save-window-excursion ignore-errors eval-when-compile eval-and-compile
        with-output-to-string""",
        (4,): """let let* when unless while dolist dotimes catch lambda prog1 unwind-protect pcase
        pcase-let pcase-let* pcase-dolist when-let when-let* cl-case cl-ecase cl-typecase cl-flet
        cl-labels cl-macrolet cl-letf cl-block cl-defstruct""",
        (4, 4): """if if-let if-let* condition-case defun defmacro defsubst cl-defun cl-defmacro
        ert-deftest cl-destructuring-bind prog2""",
    }
)
# SLIME lays these out in one way when it has a Lisp to ask, and in another when it has not.
_DISPUTED = {"test", "if-let", "when-let", "when-let*", "ignore-errors", "locally", "defsetf"}
_TAKES_BODY = re.compile(r"(cl-)?def(?!ault|er).*|with(out)?-.*|do-.*")
_INDENT = re.compile(r"\(indent (\d)\)")
_DEFMACRO = re.compile("defmacro", re.IGNORECASE)
_MAX_PARAMETERS = 50


class Shapes:
    """The shapes of the standard operators, and of the macros that a text defines."""

    def __init__(self, text: str, syntax: Syntax) -> None:
        self._standard = _COMMON_LISP if syntax is COMMON_LISP else _EMACS_LISP
        self._disputed = _DISPUTED if syntax is COMMON_LISP else set()
        self._known = self._standard | _own_macros(text, syntax)

    def of(self, operator: str) -> Shape | None:
        """Return the operator's shape, or None if it is laid out as a function call."""
        return self._known.get(operator, (4,) if _TAKES_BODY.fullmatch(operator) else None)

    def is_standard(self, operator: str) -> bool:
        return operator in self._standard and operator not in self._disputed


def _own_macros(text: str, syntax: Syntax) -> dict[str, Shape]:
    found = {}
    for form in each_form(text, syntax) if any(scan(_DEFMACRO, text)) else ():
        if form.operator.endswith("defmacro") and (listed := next(form.node.elements(2), None)):
            parameters = [item.one_line.lower() for item in listed.first(_MAX_PARAMETERS)]
            indents = (
                _INDENT.search(text, one.body, one.end)
                for one in form.node.elements()
                if text.startswith("(declare", one.body)
            )
            if declared := next(filter(None, indents), None):
                found[form.name] = (4,) * int(declared[1])
            elif "&body" in parameters:
                before = parameters[: parameters.index("&body")]
                unseen = 2 * (before.count("&whole") + before.count("&environment"))
                found[form.name] = (4,) * (len(before) - unseen - before.count("&optional"))
    return found
