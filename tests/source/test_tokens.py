from hypothesis import given
from hypothesis import strategies as st

from swank_bridge.source import Kind, Syntax, find_problem, nesting_depth, tokenize


def test_kinds_and_spans():
    text = '(f #\'a|b c| "s" #|x|#) ; end'
    assert [(kind, text[start:end]) for kind, start, end in tokenize(text)] == [
        (Kind.OPEN, "("),
        (Kind.ATOM, "f"),
        (Kind.PREFIX, "#'"),
        (Kind.ATOM, "a|b c|"),
        (Kind.STRING, '"s"'),
        (Kind.BLOCK_COMMENT, "#|x|#"),
        (Kind.CLOSE, ")"),
        (Kind.COMMENT, "; end"),
    ]


@given(st.text("()\"\\|;'`,@#.=a1λ \r\n"))
def test_only_whitespace_is_passed_over(text):
    covered = 0
    for kind, start, end in tokenize(text):
        assert covered <= start < end
        assert not text[covered:start].strip()
        covered = len(text) if kind is Kind.UNFINISHED else end
    assert not text[covered:].strip()


def test_another_dialect():
    patterns = {Kind.OPEN: r"[(\[]", Kind.CLOSE: r"[)\]]", Kind.ATOM: r"\?.|[^\s()\[\]]+"}
    syntax = Syntax(patterns, whitespace=r"\s")
    assert find_problem("(a | [?( b])", syntax) is None
    assert nesting_depth("(a | [?( b])", syntax) == 2
