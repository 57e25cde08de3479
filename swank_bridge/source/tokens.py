"""A tokenizer that knows just enough to tell structure from text. A dialect is a `Syntax`."""

import re
from collections.abc import Iterator, Mapping
from enum import Enum, auto
from functools import cached_property
from typing import TypeAlias

from swank_bridge.source.cancelling import checkpoint


class Kind(Enum):
    OPEN = auto()
    CLOSE = auto()
    ATOM = auto()
    STRING = auto()
    PREFIX = auto()  # Belongs to the form after it: ' ` , #' #+ and the like.
    DISCARD = auto()  # Makes a comment of the form after it: #; or #_.
    COMMENT = auto()
    BLOCK_COMMENT = auto()
    UNFINISHED = auto()  # The opening of a string, comment or escape that the text never ends.


# A kind, a start and an end. A plain tuple, because a megabyte of source has 200,000 of them.
Token: TypeAlias = tuple[Kind, int, int]

COMMENTS = (Kind.COMMENT, Kind.BLOCK_COMMENT)
NEVER = "(?!)"
_SIMPLE_DEPTH = 8
_SIMPLE_LENGTH = 10_000
_CHECKPOINT_EVERY = 4_096  # Characters. It must be a power of two.


class Syntax:
    """A dialect's tokens, as regular expressions, tried in order.

    The `BLOCK_COMMENT` pattern matches only the opener. These comments nest, up to `comment_end`.
    `plain` only makes reading faster: it matches the commonest things that can stand between
    brackets, so that a list of nothing else is passed over in one step.
    """

    def __init__(
        self,
        patterns: Mapping[Kind, str],
        *,
        whitespace: str,
        comment_end: str = NEVER,
        plain: str = NEVER,
    ) -> None:
        choices = "|".join(f"(?P<{kind.name}>{pattern})" for kind, pattern in patterns.items())
        opener = patterns.get(Kind.BLOCK_COMMENT, NEVER)
        self.token = re.compile(f"(?![{whitespace}])(?:{choices})", re.DOTALL)
        self.kinds = dict[int | None, Kind]((self.token.groupindex[k.name], k) for k in patterns)
        self.comment_edge = re.compile(f"({opener})|{comment_end}")
        self._plain = plain

    def simple_list_end(self, text: str, start: int) -> int:
        """Return the end of a list that is short, shallow and plain, and otherwise 0."""
        found = self._simple_list.match(text, start, start + _SIMPLE_LENGTH)
        return found.end() if found else 0

    @cached_property
    def _simple_list(self) -> re.Pattern[str]:
        return re.compile(
            rf"\((?:{self._plain}|" * _SIMPLE_DEPTH + NEVER + r")*+\)" * _SIMPLE_DEPTH, re.DOTALL
        )


WHITESPACE = r" \t\n\r\f"
# A group is repeated possessively: otherwise the matcher keeps state for each repetition.
STRING = r'"[^"\\]*+(?:\\.[^"\\]*+)*+"'
BARRED = r"\|[^|\\]*+(?:\\.[^|\\]*+)*+\|"

COMMON_LISP = Syntax(
    {
        Kind.OPEN: r"\(",
        Kind.CLOSE: r"\)",
        Kind.STRING: STRING,
        Kind.COMMENT: r";[^\n]*",
        Kind.BLOCK_COMMENT: r"#\|",
        Kind.PREFIX: r"""['`]|,[@.]?|#[0-9]*+(?:['.=+-]|[A-Za-z?!$%&@^_~]?(?=[("]))""",
        # A character such as #\( needs no rule of its own: it is a # and an escape.
        Kind.ATOM: rf"""(?:[^{WHITESPACE}()"'`,;|\\]++|\\.|{BARRED})++""",
        Kind.UNFINISHED: r'["|\\]',
    },
    whitespace=WHITESPACE,
    comment_end=r"\|#",
    plain=rf'[^()";|\\#]++|{STRING}|;[^\n]*+|\\.|#(?!\|)',
)


def tokenize(text: str, syntax: Syntax = COMMON_LISP, at: int = 0) -> Iterator[Token]:
    """Yield the tokens of `text[at:]`, without blanks. Nothing follows an `UNFINISHED` one."""
    search, kinds = syntax.token.search, syntax.kinds
    block_comment, unfinished = Kind.BLOCK_COMMENT, Kind.UNFINISHED
    while match := search(text, at):
        kind = kinds[match.lastindex]
        start, end = match.span()
        if kind is block_comment:
            if comment_end := _comment_end(text, start, syntax):
                end = comment_end
            else:
                kind = unfinished
        if at ^ end >= _CHECKPOINT_EVERY:
            checkpoint()
        yield kind, start, end
        if kind is unfinished:
            return
        at = end


def _comment_end(text: str, start: int, syntax: Syntax) -> int | None:
    depth = 0
    for edge in syntax.comment_edge.finditer(text, start):
        depth += 1 if edge[1] else -1
        if depth == 0:
            return edge.end()
    return None
