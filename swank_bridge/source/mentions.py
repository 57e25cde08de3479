"""The places where a text has a name, and what the name is doing at each."""

import re
from dataclasses import dataclass
from enum import StrEnum

from swank_bridge.source.tree import Node


class Role(StrEnum):
    DEFINITION = "definition"
    CALL = "call"  # Also a function's name in a declaration, or after return-from.
    FUNCTION = "#'"
    VARIABLE = "variable"
    TYPE = "type"
    QUOTED = "quoted"
    EXPORT = "export"
    IMPORT = "import"  # Or any other clause of a defpackage.
    LOOKUP = "looked up"  # By symbol-call, with the package written out.
    BINDING = "binding"  # Of a variable.
    KEY = "&key"  # A binding that also gives its name to a keyword.
    SLOT = "slot"
    LOCAL_FUNCTION = "local function"
    LOCAL_VARIABLE = "local variable"
    CAPTURED = "captured variable"  # One that a backquoted form has, and does not bind.
    WORD = "word"  # One of loop's, or the name of a block.
    OTHER = "other"
    # These are not the symbol, but its name as text.
    NAME = "name"  # A string, keyword or uninterned symbol, which code may intern.
    DOCSTRING = "string"
    COMMENT = "comment"
    FOREIGN = "reader syntax"


AS_TEXT = (Role.NAME, Role.DOCSTRING, Role.COMMENT, Role.FOREIGN)


@dataclass(frozen=True, eq=False)
class Mention:
    start: int  # Of the name, after any package prefix.
    end: int
    role: Role
    package: str | None = None  # Its prefix, or the package that a clause is about.
    marker: str = ""  # The colons after its prefix.
    current: str | None = None  # The package of the in-package above, or "" if that is computed.
    top: Node | None = None
    operator: str = ""  # Of the form that has it as an argument.
    binders: tuple["Mention", ...] = ()  # The bindings of the name that it is in the scope of.
    in_template: bool = False
    token_start: int = 0  # Where its package prefix starts.
    variables: tuple["Mention", ...] = ()  # All the variables of the name that are in scope.


def as_word(name: str) -> re.Pattern[str]:
    """Match the name where it is not part of a longer one."""
    return re.compile(rf"(?<![\w*+%&<=-]){re.escape(name)}(?![\w*+%=>-]|\.\w)", re.IGNORECASE)
