"""SBCL compiles a call with what it knows of a function that comes earlier in the same file."""

import pytest

from tests.sync.conftest import check, drift, is_green

RATE = "(defun rate () 10)\n"
PRICE = "(defun price () (* 2 (rate)))"


@pytest.mark.parametrize(
    "callers",
    [
        PRICE,
        "(defun half () (+ 0 (rate)))\n(defun price () (* 2 (half)))",
        "(defmacro twice () '(* 2 (rate)))\n(defun price () (twice))",
        "(declaim (inline half))\n(defun half () (rate))\n(defun price () (* 2 (half)))",
        "(defmethod price () (* 2 (rate)))",
    ],
)
def test_callers_follow_a_result_of_another_type(make_system, callers):
    app = make_system(a=RATE + callers).load()
    app.sed("a", "10", "20")
    assert (reply := app.eval("(price)")).value == "40" and not drift(reply)
    app.edit("a", "rate", "(defun rate () 1.5)")
    assert app.eval("(price)") == "=> 3.0"
    app.agent.image("undo")
    assert app.eval("(price)") == "=> 40"


def test_a_long_chain_of_callers_follows(make_system):
    chain = "".join(f"(defun f{n + 1} () (1+ (f{n})))\n" for n in range(25))
    app = make_system(a=f"(defun f0 () 100)\n{chain}").load()
    app.sed("a", "100", "200")
    assert app.eval("(f25)").value == "225"


def test_callers_follow_a_function_that_becomes_generic(make_system):
    app = make_system(a=RATE + PRICE).load()
    app.sed("a", RATE, "(defmethod rate () 20)")
    assert app.eval("(price)").value == "40"


def test_a_result_of_the_same_type_recompiles_nothing(make_system):
    app = make_system(a="(defun rate () (list 1))\n(defun price () (first (rate)))").load()
    app.sed("a", "list 1", "list 2")
    assert app.system("sync") == "Compiled rate."


@pytest.mark.parametrize("file", ["a", "b"])
def test_callers_follow_a_function_that_has_moved_past_them(make_system, file):
    app = make_system(a=RATE + PRICE, b="'end").load()
    app.sed("a", RATE, "")
    last = PRICE if file == "a" else "'end"
    app.sed(file, last, f"{last}\n{RATE}")
    assert app.eval("(price)").value == "20"
    app.sed(file, "10", "20")
    assert app.eval("(price)").value == "40"


def test_callers_follow_an_experiment_and_its_undoing(make_system):
    app = make_system(a=RATE + PRICE, tests=check("(= 40 (price))")).load()
    app.eval("(defun rate () 20)")
    assert app.eval("(price)").value == "40"
    assert is_green(reply := app.test()) and drift(reply) == "[drift] Not as in the files: rate."
    app.eval("(defun price () 0)")
    for _ in range(2):
        app.agent.image("undo")
    assert app.eval("(price)").value == "20"


def test_a_caller_that_undo_brings_back_follows_too(make_system):
    app = make_system(a=RATE + PRICE).load()
    app.eval("(defun price () 0)")
    app.sed("a", "10", "20")
    assert app.eval("(price)").value == "0"
    app.agent.image("undo")
    assert app.eval("(price)").value == "40"


def test_a_version_that_was_only_compiled_is_not_relied_on(make_system):
    app = make_system(a=RATE + PRICE).load()
    app.agent.call("lisp_compile", code="(defun rate () 0)", package=app.name, load=False)
    app.sed("a", "* 2", "* 3")
    assert app.eval("(price)").value == "30"


def test_callers_follow_the_layout_of_a_result(make_system):
    app = make_system(a="(defstruct p x)\n(defun new () (make-p))\n(defun f () (list (new)))")
    app.load().sed("a", "p x", "p y x")
    assert app.eval("(f)").value == "(#S(P :Y NIL :X NIL))"


def test_a_closure_that_relies_on_the_old_type_is_drift(make_system):
    app = make_system(a=f"{RATE}(let ((n 0)) (defun next () (incf n (rate))))").load()
    app.sed("a", "10", "20")
    assert "code that it uses has changed: next at" in drift(app.system("sync"))
    app.sed("a", "20", "10")
    assert not drift(app.system("sync"))


@pytest.mark.parametrize(
    ("old", "new"),
    [("(rate)))", "(rate 1)))"), ("* 2 (rate)", "first (rate)"), ("() 10", "() :ten")],
)
def test_a_wrong_call_within_a_file_fails_a_build(make_system, old, new):
    app = make_system(a=RATE + PRICE).load()
    app.sed("a", old, new)
    assert "ASDF would fail on the warning in price" in drift(app.system("sync"))
    app.sed("a", new, old)
    assert not drift(app.system("sync")) and app.eval("(price)") == "=> 20"


def test_a_wrong_call_from_another_file_does_not(make_system):
    app = make_system(a=RATE, b=PRICE).load()
    app.sed("b", "(rate)", "(rate 1)")
    assert "style-warning" in (reply := app.system("sync")) and not drift(reply)


def test_a_wrong_call_fails_a_build_though_the_result_may_be_anything(make_system):
    app = make_system(a="(defun rate () (eval 10))\n" + PRICE).load()
    app.sed("a", "(rate)))", "(rate 1)))")
    reply = app.system("sync")
    assert "ASDF would fail on the warning in price" in drift(reply), reply
    assert "type specifier" not in reply
