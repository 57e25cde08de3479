import pytest

from swank_bridge.source import find_problem, split_forms, syntax_of


@pytest.mark.parametrize(
    ("dialect", "forms"),
    [
        ("common-lisp", ["#+sbcl (a [)", "#-(or a b) #+c d", "'#(1)", r"#\(", '#p"x"', "|a (|"]),
        ("emacs-lisp", ['(list ?( ?) ?\\( ?" ?; ?\\C-[ ?|)', "[a|b]", "#'car", "#s(a)", "a?"]),
        ("scheme", ["(let ([a #\\(]) #;(b) a)", "#u8(1)", "#{a (}#", "#'a", "`(,@a)", "#t"]),
        ("racket", ["{a [b]}", '#rx"("', "#hash((a . 1))", "#<<END\n(\nEND", "#:key"]),
        ("clojure", [r"[\( \" \;]", "#{1}", "^:a ^{:b 1} c", '#inst "2020"', "@a", "a'", "#(|)"]),
    ],
)
def test_each_dialect_has_its_own_forms(dialect, forms):
    text = " \n; (\n".join(forms).replace("END \n", "END\n")
    assert find_problem(text, syntax_of(dialect)) is None
    assert split_forms(text, syntax_of(dialect)) == forms


@pytest.mark.parametrize(
    ("dialect", "text"), [("scheme", "#;(a) #; #; 'b c d #| ( |# #;e"), ("clojure", "#_a, d #_[b]")]
)
def test_a_discarded_form_is_a_comment(dialect, text):
    assert split_forms(text, syntax_of(dialect)) == ["d"]


@pytest.mark.parametrize("text", ["a '", "#;", "'#;a"])
def test_a_prefix_needs_its_form(text):
    with pytest.raises(ValueError, match="should follow"):
        split_forms(text, syntax_of("scheme"))


@pytest.mark.parametrize("dialect", ["emacs-lisp", "scheme", "racket", "clojure"])
def test_brackets_must_match(dialect):
    problem = find_problem("(a\n [b c))", syntax_of(dialect))
    assert (problem.line, problem.column) == (2, 6)
    assert problem.message == "this ) does not match the [ at line 2, column 2"
