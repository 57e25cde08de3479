"""The tokens of each dialect that a profile may name."""

from swank_bridge.source.tokens import BARRED, COMMON_LISP, NEVER, STRING, WHITESPACE, Kind, Syntax

EMACS_LISP = Syntax(
    {
        Kind.OPEN: r"[(\[]",
        Kind.CLOSE: r"[)\]]",
        Kind.STRING: STRING,
        Kind.COMMENT: r";[^\n]*|\#![^\n]*",
        Kind.PREFIX: r"""['`]|,@?|#'|#[0-9]+=|#(?:s|\^\^?|&[0-9]+)?(?=[(\["])""",
        # A character is a ?, any modifiers such as \C-, and then anything at all: ?( or ?\C-".
        Kind.ATOM: (
            r"\?(?:\\[ACHMSs]-|\\\^)*+(?:\\N\{[^{}]*+\}|\\?+.)\w*"
            rf"""|(?!\?)(?:[^{WHITESPACE}()\[\]"'`,;\\]++|\\.)++"""
        ),
        Kind.UNFINISHED: r'["?\\]',
    },
    whitespace=WHITESPACE,
    plain=rf'[^()\[\]";\\?#]++|{STRING}|;[^\n]*+|\\.|#(?!!)|\?(?=[\w\s])',
)


def _scheme(
    opening: str, closing: str, literal: str, prefix: str, unfinished: str = NEVER
) -> Syntax:
    delimiters = rf"""{WHITESPACE}{opening}{closing}";|\\"""
    return Syntax(
        {
            Kind.OPEN: f"[{opening}]",
            Kind.CLOSE: f"[{closing}]",
            Kind.STRING: STRING,
            Kind.COMMENT: r";[^\n]*",
            Kind.BLOCK_COMMENT: r"#\|",
            Kind.DISCARD: "#;",
            Kind.PREFIX: rf"""#?(?:['`]|,@?)|#[0-9]+=|#&|{prefix}(?=[{opening}"])""",
            Kind.ATOM: rf"{literal}|(?!{unfinished})(?:[^{delimiters}]++|\\.|{BARRED})++",
            Kind.UNFINISHED: rf'["|\\]|{unfinished}',
        },
        whitespace=WHITESPACE,
        comment_end=r"\|#",
    )


# Guile writes an odd symbol as #{a b}#. Racket's here-string ends at a line with its first word.
SCHEME = _scheme(
    r"(\[", r")\]", literal=r"#\{(?:(?!#\{).)*?\}#", prefix=r"#(?:[0-9]*|v?[usf][0-9]+|vfx)"
)
RACKET = _scheme(
    r"(\[{",
    r")\]}",
    literal=r"#<<(?P<end>[^\n]++)\n(?:.*?\n)??(?P=end)(?=\n|\Z)",
    prefix=r"#(?:[0-9]*|s|hash\w*|[rp]x#?|f[lx][0-9]*)",
    unfinished="#<<",
)

CLOJURE = Syntax(
    {
        Kind.OPEN: r"[(\[{]",
        Kind.CLOSE: r"[)\]}]",
        Kind.STRING: STRING,
        Kind.COMMENT: r";[^\n]*|#![^\n]*",
        Kind.DISCARD: "#_",
        Kind.PREFIX: r"""['`@]|~@?|#?\^|#(?:['=]|\?@?|(?=[({"])|[:A-Za-z][\w.:/-]*)""",
        Kind.ATOM: rf"""\\.\w*|[^{WHITESPACE},()\[\]{{}}";`~@^\\]++""",
        Kind.UNFINISHED: r'["\\]',
    },
    whitespace=f"{WHITESPACE},",
)

_DIALECTS = {
    "common-lisp": COMMON_LISP,
    "emacs-lisp": EMACS_LISP,
    "scheme": SCHEME,
    "racket": RACKET,
    "clojure": CLOJURE,
}


def syntax_of(dialect: str) -> Syntax | None:
    """Return the dialect's syntax, or None if we have no tokenizer for it."""
    return _DIALECTS.get(dialect)
