import pytest

from swank_bridge.source import Problem, find_problem, nesting_depth, position

ONE_MISSING = "this ( is never closed; 1 closing parenthesis is missing"


@pytest.mark.parametrize(
    "text",
    [
        "",
        "(+ 1 2) (list)",
        r"(list #\( #\) #\" #\; #\| #\\ #\# #\')",
        r'(print "a \" ) \\")',
        r"(|a ) \| b| a\) \()",
        "(a ; )\r\n b) ; (",
        '(a #| ) #| " |# ( |# b)',
        "#|| ( ||#",
        "(a#|)|)",
        "'#|(|#a `(,@#|(|#b) #1=#|(|#c",
        "(a[ b{ c])",
        '#(1) #2A((1)) #P"(" #.(f)',
    ],
)
def test_sound_text_has_no_problem(text):
    assert find_problem(text) is None


@pytest.mark.parametrize(
    ("text", "line", "column", "message"),
    [
        ("(a)\n  (b (c)", 2, 3, ONE_MISSING),
        ("(a (b\n(c", 1, 1, "this ( is never closed; 3 closing parentheses are missing"),
        (r"(a #\)", 1, 1, ONE_MISSING),
        ("#(a ; )", 1, 2, ONE_MISSING),
        ("(a)\r\n(λ🙂))", 2, 5, "this ) closes nothing"),
        (r'(a "b\")', 1, 4, "this string is never closed"),
        ('"a\\', 1, 1, "this string is never closed"),
        ("(ab|c)", 1, 4, "this | starts a symbol name that is never closed"),
        ("a #| #| |#", 1, 3, "this #| comment is never closed"),
        ("#|#", 1, 1, "this #| comment is never closed"),
        ("(a #\\", 1, 5, "this \\ has no character after it"),
    ],
)
def test_problems(text, line, column, message):
    assert find_problem(text) == Problem(line, column, message)


@pytest.mark.parametrize("unit", ["(", " ", "a", "#|", "#1", "\\\\", "||", '"\\"" '])
def test_large_input_needs_no_recursion_or_rescanning(unit):
    assert find_problem(unit * 200_000 + '"') is not None


@pytest.mark.parametrize(
    ("text", "depth"), [("a", 0), ("(a (b) (c (d)))", 3), (r'("((" #\( |(|) ; ((', 1), (")) ((", 2)]
)
def test_nesting_depth(text, depth):
    assert nesting_depth(text) == depth


def test_position():
    text = "aλ\r\nb\n"
    assert [position(text, at) for at in (0, 1, 4, 6)] == [(1, 1), (1, 2), (2, 1), (3, 1)]
