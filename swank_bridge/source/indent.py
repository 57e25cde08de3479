"""Indentation in the manner of Emacs. Only the blanks at the start of lines change."""

import re
from dataclasses import dataclass

from swank_bridge.errors import BridgeError
from swank_bridge.source.foreign import lex
from swank_bridge.source.outlines import outline
from swank_bridge.source.tokens import COMMENTS, COMMON_LISP, Kind, Syntax
from swank_bridge.source.tree import GUARDS


def _table(*groups: str) -> dict[str, int]:
    return {name: count for count, names in enumerate(groups) for name in names.split()}


# Operators, grouped by how many arguments come before the body: none, one or two.
_COMMON_LISP = _table(
    "progn locally ignore-errors with-standard-io-syntax",
    """block case ccase ecase typecase ctypecase etypecase catch dolist dotimes eval-when flet
    labels macrolet symbol-macrolet handler-bind handler-case restart-bind restart-case lambda let
    let* multiple-value-prog1 prog1 unless when unwind-protect print-unreadable-object defpackage
    defstruct defsystem defvar defparameter defconstant pprint-logical-block when-let if-let
    test""",
    """defun defmacro defgeneric defclass define-condition deftype define-compiler-macro do do*
    destructuring-bind multiple-value-bind prog2 progv with-slots with-accessors""",
)
_EMACS_LISP = _table(
    """progn save-excursion save-restriction save-match-data save-current-buffer with-temp-buffer
    save-window-excursion ignore-errors eval-when-compile eval-and-compile with-output-to-string""",
    """let let* when unless while dolist dotimes catch lambda prog1 unwind-protect pcase pcase-let
    pcase-let* pcase-dolist when-let when-let* cl-case cl-ecase cl-typecase cl-flet cl-labels
    cl-macrolet cl-letf cl-block cl-defstruct""",
    """if if-let if-let* condition-case defun defmacro defsubst cl-defun cl-defmacro ert-deftest
    cl-destructuring-bind prog2""",
)
_LOCAL_FUNCTIONS = {"flet", "labels", "macrolet", "cl-flet", "cl-labels", "cl-macrolet"}
_WITH_CLAUSES = {"handler-case", "restart-case"}
_WITH_PARAMETERS = re.compile(r"(cl-)?(def(un|macro|method|generic)|lambda|\w.*-bind)")
_FREE_FORM = {"loop", "cl-loop", "tagbody", "prog", "prog*"}
_TAKES_BODY = re.compile(r"(cl-)?def(?!ault|er).*|with(out)?-.*|do-.*")
_INDENT = re.compile(r"\(indent (\d)\)")
_MAX_HEAD_LENGTH = 200
_MAX_BLANKS = 16_000_000  # Lines times depth: a small text can ask for gigabytes.


@dataclass
class _List:
    column: int  # The column of its opening bracket, after reindenting.
    was: int  # The same column in the original text.
    is_data: bool = False
    before_body: int | None = None
    head: str = ""
    count: int = 0  # How many elements have begun so far.
    pending: int = 0  # Expressions that the last element still needs, as after a quote or #+.
    align: int | None = None  # The column of the first argument, for later ones to line up with.

    def indentation(self, was: int) -> int:
        index = self.count - bool(self.pending)
        if self.head in _FREE_FORM and was > self.was:
            return self.column + was - self.was
        if self.is_data or index == 0:
            return self.column + 1
        if self.before_body is not None:
            if index > self.before_body or _TAKES_BODY.fullmatch(self.head):
                return self.column + 2
            return self.align if index > 1 and self.align else self.column + 4
        if was == self.was + 2 and self.head not in ("if", "cond", "and", "or", "list"):
            return self.column + 2  # It may be a macro that we do not know.
        return self.align or self.column + (2 if self.head in _FREE_FORM else 1)


def reindent(text: str, syntax: Syntax) -> str:
    """Return a balanced text with its lines indented. Strings and margin comments stay put."""
    known = (_COMMON_LISP if syntax is COMMON_LISP else _EMACS_LISP) | _own_macros(text, syntax)
    pieces: list[str] = []
    lists: list[_List] = []
    last_end = now = was = 0  # The last two are columns, in the new text and in the old.
    added = 0
    for kind, start, end in lex(text, syntax):
        gap, token = text[last_end:start], text[start:end]
        was = _advance(was, gap)
        above, newline, blanks = gap.rpartition("\n")
        if (newline or not last_end) and not blanks.strip(" \t") and _is_reindented(kind, token):
            wanted = lists[-1].indentation(was) if lists else 0
            if (added := added + wanted - was) > _MAX_BLANKS:
                raise BridgeError(
                    "limit",
                    f"Indenting would add over {_MAX_BLANKS:,} blanks. Give a part as code.",
                )
            gap = gap if wanted == was else above + newline + " " * wanted
        now = _advance(now, gap)
        if kind is Kind.CLOSE:
            lists.pop()
        elif kind not in COMMENTS:
            if lists:
                _add_element(lists[-1], kind, token, now, known)
            if kind is Kind.OPEN:
                opened = _List(now, was, is_data=token == "[" or text[start - 1 : start] == "#")
                lists.append(_in_context(opened, lists))
        pieces += gap, token
        last_end, now, was = end, _advance(now, token), _advance(was, token)
    return "".join(pieces) + text[last_end:]


def _advance(column: int, text: str) -> int:
    _, newline, line = text.rpartition("\n")
    column = 0 if newline else column
    if "\t" not in line:
        return column + len(line)
    past_stop = column % 8
    return column - past_stop + len((" " * past_stop + line).expandtabs())


def _is_reindented(kind: Kind, token: str) -> bool:
    return kind not in COMMENTS or (token.startswith(";;") and not token.startswith(";;;"))


def _add_element(into: _List, kind: Kind, token: str, column: int, known: dict[str, int]) -> None:
    if not into.pending:
        into.count, into.pending = into.count + 1, 1
        if into.count == 1 and kind is Kind.ATOM and not into.is_data:
            head = token if token[0] == ":" else token.rpartition(":")[2]
            into.head = head[:_MAX_HEAD_LENGTH].lower()
            if into.before_body is None:
                by_name = 1 if _TAKES_BODY.fullmatch(into.head) else None
                into.before_body = known.get(into.head, by_name)
        elif into.count == 1:
            into.is_data |= into.before_body is None
        elif into.count == 2:
            into.align = column
    into.pending += (token in GUARDS) if kind is Kind.PREFIX else -1


def _in_context(opened: _List, outer: list[_List]) -> _List:
    """Recognise a local function, a handler clause or a lambda list by the lists around it."""
    if not outer:
        return opened
    parent = outer[-1]
    is_local = len(outer) > 1 and outer[-2].head in _LOCAL_FUNCTIONS and outer[-2].count == 2
    if is_local or (parent.head in _WITH_CLAUSES and parent.count > 2):
        opened.before_body = 1
    elif _WITH_PARAMETERS.fullmatch(parent.head):
        opened.is_data |= parent.count == (3 if "def" in parent.head else 2)
    return opened


def _own_macros(text: str, syntax: Syntax) -> dict[str, int]:
    """Return how many arguments precede the body of each macro that the text defines."""
    found = {}
    for form in outline(text, syntax):
        if form.operator.endswith("defmacro") and len(form.node.items) > 2:
            parameters = [item.text.lower() for item in form.node.items[2].items]
            declarations = [one.text for one in form.node.items if one.text.startswith("(declare")]
            if declared := _INDENT.search("".join(declarations)):
                found[form.name] = int(declared[1])
            elif "&body" in parameters:
                found[form.name] = parameters.index("&body")
    return found
