"""The columns at which a line may start, inside a list that is being indented."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from swank_bridge.source.shapes import Shape, Shapes
from swank_bridge.source.tokens import Kind
from swank_bridge.source.tree import GUARDS

_LOCAL_FUNCTIONS = {"flet", "labels", "macrolet", "cl-flet", "cl-labels", "cl-macrolet"}
_WITH_HANDLERS = {"handler-case", "restart-case"}
_WITH_BINDINGS = re.compile(r"let\*?|symbol-macrolet|(handler|restart)-bind|do\*?")
_WITH_CLAUSES = re.compile(r"[ce]?(type)?case")
_PARAMETERS_FIRST = re.compile(r"lambda|(?!handler|restart)\w.*-bind|with-(slots|accessors)")
_PARAMETERS_SECOND = re.compile(r"(cl-)?def(un|macro|method|generic|type|ine-compiler-macro)")
_CLASSES = {"defclass", "define-condition"}
_FREE_FORM = {"loop", "cl-loop", "tagbody", "prog", "prog*"}
_NEVER_MACROS = {"if", "cond", "and", "or", "list"}
_MAX_HEAD_LENGTH = 200


class Column(NamedTuple):
    now: int  # After reindenting.
    was: int  # In the original text.

    def plus(self, offset: int) -> "Column":
        return Column(self.now + offset, self.was + offset)


@dataclass(slots=True)
class OpenList:
    column: Column  # That of its opening bracket.
    shapes: Shapes
    is_data: bool = False
    is_quoted: bool = False
    is_parameters: bool = False
    is_binding: bool = False
    shape: Shape | None = None
    is_standard: bool = False  # Whether the shape is certain, and not a guess from the name.
    head: str = ""
    count: int = 0  # How many elements have begun so far.
    pending: int = 0  # Expressions that the last element still needs, as after a quote or #+.
    first_argument: Column | None = None
    first_of_body: Column | None = None
    last_line: Column | None = None  # The last element that started a line.
    keywords: list[Column] = field(default_factory=list)  # Those on the last line that had any.
    after_keyword: list[Column] = field(default_factory=list)  # Under the last &key or its like.

    def indentation(self, token: str, was: int) -> int:
        """Return the column for a line that starts with `token`, and did so in column `was`."""
        if self.head in _FREE_FORM and was > self.column.was:
            return self.column.now + was - self.column.was
        columns = [one for one in self._columns(token) if one]
        return next((one for one in columns if one.was == was), columns[0]).now

    def _columns(self, token: str) -> tuple[Column | None, ...]:
        """Return the usual column, and then any that another of Emacs's styles would choose."""
        index, plus = self.count - bool(self.pending), self.column.plus
        keywords = self.keywords if token[0] == ":" else []
        if index == 0:
            return (plus(1),)
        if self.is_parameters:
            under = [] if token[0] == "&" else self.after_keyword
            return under[0] if under else plus(1), plus(1), *under, *self.after_keyword
        if self.is_data:
            return plus(1), self.first_argument, *keywords, plus(2) if self.is_binding else None
        if self.shape is None:
            aligned = self.last_line or self.first_argument
            aligned = aligned or plus(2 if self.is_binding or self.head in _FREE_FORM else 1)
            is_plist = self.head[:1] == ":" == token[0]
            as_data = plus(1) if self.is_quoted or is_plist or not self.first_argument else None
            as_macro = () if self.head in _NEVER_MACROS else (plus(2), plus(4))
            if self.is_quoted and not self.last_line:
                return plus(1), aligned, *keywords, *as_macro
            return aligned, self.first_argument, as_data, *keywords, *as_macro
        as_call = self.first_argument or plus(1)
        unsure = () if self.is_standard else (plus(2), plus(4), as_call, *keywords)
        if index <= len(self.shape):
            is_short = self.head.startswith("def") and index > 1
            return plus(self.shape[index - 1]), plus(4), plus(2) if is_short else None, *unsure
        usual = self.first_of_body if self.is_standard and not self.shape else None
        loose = plus(1) if self.head == "cond" or self.is_quoted else None
        body = None if self.head == "cond" and usual else plus(2)
        return usual or plus(2), body, self.first_of_body, loose, *keywords, *unsure

    def add(self, kind: Kind, token: str, column: Column, *, starts_line: bool) -> None:
        """Take note of a token that is directly in this list."""
        if not self.pending:
            self.count, self.pending = self.count + 1, 1
            if self.count == 1:
                self._begin(kind, token)
            elif self.count == 2:
                self.first_argument = column
            if self.shape is not None and self.count == len(self.shape) + 2:
                self.first_of_body = column
            if starts_line and self.count > 1:
                self.last_line, self.keywords = column, []
            if token[0] == ":" and len(self.keywords) < 2:
                self.keywords.append(column)
            if token[0] == "&":
                self.after_keyword = [column.plus(2), column]
            elif len(self.after_keyword) == 2:
                self.after_keyword.append(column)
        self.pending += (token in GUARDS) if kind is Kind.PREFIX else -1

    def _begin(self, kind: Kind, token: str) -> None:
        if self.is_data or self.is_parameters:
            return
        if kind is Kind.ATOM:
            head = token if token[0] == ":" else token.rpartition(":")[2]
            self.head = head[:_MAX_HEAD_LENGTH].lower()
            if self.shape is None and not self.is_binding:
                self.shape = self.shapes.of(self.head)
                self.is_standard = self.shapes.is_standard(self.head)
        elif self.shape is None:
            self.is_data = kind is not Kind.PREFIX or token[0] != ","

    def place_in(self, outer: list["OpenList"]) -> None:
        """Recognise a local function, a clause, a binding or a lambda list by what is around it."""
        parent = outer[-1]
        owner = outer[-2].head if len(outer) > 1 and outer[-2].count == 2 else ""
        if owner in _LOCAL_FUNCTIONS or (parent.head in _WITH_HANDLERS and parent.count > 2):
            self.shape = (4,)
        elif _WITH_BINDINGS.fullmatch(owner):
            self.is_binding = True
        elif _WITH_CLAUSES.fullmatch(parent.head) and parent.count > 2:
            self.is_data = self.is_binding = True
        elif parent.head == "cond" or (parent.head in _CLASSES and parent.count in (3, 4)):
            self.is_data = True
        elif parent.head.endswith("defmethod") and parent.shape == (4,):
            self.is_parameters, parent.shape = True, (4,) * (parent.count - 1)
        elif parent.count == 2:
            is_local = (
                len(outer) > 2 and outer[-3].head in _LOCAL_FUNCTIONS and outer[-3].count == 2
            )
            self.is_parameters = is_local or bool(_PARAMETERS_FIRST.fullmatch(parent.head))
        elif parent.count == 3:
            self.is_parameters = bool(_PARAMETERS_SECOND.fullmatch(parent.head))
        if parent.is_parameters and not parent.after_keyword:
            self.is_parameters = True
        self.is_quoted |= parent.is_quoted
