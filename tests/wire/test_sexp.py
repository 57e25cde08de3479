import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from swank_bridge.wire import MAX_DEPTH, Keyword, ProtocolError, Symbol, dumps, loads

values = st.recursive(
    st.one_of(
        st.text(),
        st.text('\\"n\n\0'),
        st.integers(),
        st.floats(allow_nan=False, allow_infinity=False),
        st.just(True),
        st.text("ab-*1é", min_size=1).map(Keyword),
        st.sampled_from(["cl:+", "|a (b|", "a[0]", "#:g1", "#\\(", "a\\ b"]).map(Symbol),
    ),
    st.lists,
    max_leaves=10,
)


@given(values)
def test_what_is_written_reads_back(value):
    assert repr(loads(dumps(value))) == repr(value)


@given(st.text("()[]\"\\|;'`,#:. a1\n"))
def test_any_text_is_read_or_blamed_on_the_peer(text):
    with contextlib.suppress(ProtocolError):
        loads(text)


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ("(list 1\n\t2)", '"(list 1\n\t2)"'),
        ('a"b\\c', r'"a\"b\\c"'),
        ("λ\ud800", '"λ\ufffd"'),
        ([True, False, None, [], 0, -1], "(t nil nil () 0 -1)"),
        ((Keyword("OK"), Symbol("cl:+")), "(:ok cl:+)"),
        ([0.1, 1e100], "(0.1d0 1d+100)"),
    ],
)
def test_writing(value, text):
    assert dumps(value) == text


@pytest.mark.parametrize("value", [b"bytes", {"a": 1}, float("nan")])
def test_values_that_lisp_lacks_are_refused(value):
    with pytest.raises((TypeError, ValueError)):
        dumps([value])


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("(nil t () NIL T)", [[], True, [], [], True]),
        (r'"a\nb\\\"c"', 'anb\\"c'),
        ('("nil" "t")', ["nil", "t"]),
        ("(:OK swank::foo)", [Keyword("ok"), Symbol("swank::foo")]),
        ("(:|a (;b| 1)", [Symbol(":|a (;b|"), 1]),
        ("(a[0] ])", [Symbol("a[0]"), Symbol("]")]),
        (r"(#\a #\( #\))", [Symbol("#\\a"), Symbol("#\\("), Symbol("#\\)")]),
        ("(a . 1)", [Symbol("a"), Symbol("."), 1]),
        ("(1. -2 1.5 1.0d2 2e3 .5)", [1, -2, 1.5, 100.0, 2000.0, 0.5]),
        ("(inf nan 1_000 1/2 ١)", [Symbol(name) for name in ["inf", "nan", "1_000", "1/2", "١"]]),
        ("('a 'nil)", [[Symbol("quote"), Symbol("a")], [Symbol("quote"), []]]),
        (" 1\n", 1),
    ],
)
def test_reading(text, value):
    assert repr(loads(text)) == repr(value)


@pytest.mark.parametrize(
    "text", ["", "1 2", "(a", "a)", '"abc', '"abc\\', "|a", "'", "#(1)", '#P"/a"', "(#<FOO {1}>)"]
)
def test_garbage_is_a_protocol_error(text):
    with pytest.raises(ProtocolError, match="cannot read"):
        loads(text)


def test_nesting_has_a_limit():
    deepest = "(" * MAX_DEPTH + ")" * MAX_DEPTH
    assert dumps(loads(deepest)) == deepest
    with pytest.raises(ProtocolError, match="nested more than"):
        loads(f"({deepest})")


def test_a_megabyte_of_escapes():
    text = '\\"' * 500_000
    assert loads(dumps(text)) == text


@pytest.mark.parametrize(
    "name", ["", "a b", "a)", "(a", 'a"', "a;", "'a", "#.a", "#+a", "|a", "a\\", "a\n", "a,b"]
)
def test_a_symbol_cannot_carry_syntax(name):
    with pytest.raises(ValueError, match="not a Lisp symbol"):
        Symbol(name)


@pytest.mark.parametrize("name", ["", ":ok", "a:b", "a b", "a)", "|a|", "a\n"])
def test_a_keyword_cannot_carry_syntax(name):
    with pytest.raises(ValueError, match="not a keyword"):
        Keyword(name)
