"""Compiling, editing and testing an Emacs Lisp project."""

import pytest

from tests.support.agent import open_ready_agent

HEAD = ";;; -*- lexical-binding: t -*-\n"
LIBRARY = f"""{HEAD}(defvar shop-rate 2)
(defvar shop-mood)
(defun shop-price (n)
  (+ n shop-rate))
(provide 'shop)
"""
TESTS = f"""{HEAD}(require 'ert)
(require 'shop)
(ert-deftest shop-zero () (should (numberp (shop-price 0))))
(ert-deftest shop-three ()
  (should (shop-price 3))
  (should (equal 6 (shop-price 3))))
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    (folder / "test").mkdir()
    (folder / "shop.el").write_text(LIBRARY)
    (folder / "test/shop-tests.el").write_text(TESTS)
    return folder


@pytest.fixture(scope="module")
def running(tmp_path_factory, project):
    flags = ("--profile", "emacs", "--project", project)
    with open_ready_agent(tmp_path_factory, "emacs", *flags) as agent:
        yield agent


@pytest.fixture
def lisp(running, project):
    yield running
    running.tidy()
    names = running.eval("(mapcar #'buffer-name (buffer-list))").value
    assert not any(trace in names for trace in ("Compile", "ert", "swank log"))
    assert not list(project.rglob("*.elc"))


def test_a_failing_test_goes_green(lisp, project):
    reply = lisp.call("lisp_test")
    assert "1 passed, 1 failed (ERT)" in reply and "shop-tests.el:7:3" in reply
    assert "form: (should (equal 6 (shop-price 3)))\n  expected: 6\n  actual: 5" in reply
    code = "(defun shop-price (n)\n  (* n shop-rate))"
    reply = lisp.call("lisp_edit", file="shop.el", action="replace", name="shop-price", code=code)
    assert "Compiled and loaded: no warnings" in reply
    assert "shop.el:4" in lisp.call("lisp_xref", symbol="shop-price", kind="definitions")
    assert "defun shop-price" in lisp.call("lisp_image", action="changes")
    assert "2 passed, 0 failed" in lisp.call("lisp_test", system="shop")
    assert lisp.eval("(ert-test-most-recent-result (ert-get-test 'shop-three))").value == "nil"
    (project / "shop.el").write_text(LIBRARY)
    assert "0 passed, 1 failed" in lisp.call("lisp_test", name="thr.e")
    assert "shop-three line 5" in lisp.call("lisp_test", action="list", name="shop-*")


def test_a_file_is_loaded_once(lisp, project):
    file = project / "count.el"
    text = f"{HEAD}(defvar loads 0) (setq loads (1+ loads))\n(ert-deftest kept () (should t))\n"
    file.write_text(text + "(ert-deftest dropped () (should nil))")
    for _ in range(2):
        assert "1 passed, 1 failed" in lisp.call("lisp_test", system="count.el")
    file.write_text(text)
    assert "1 passed, 0 failed" in lisp.call("lisp_test", system="count.el")
    assert lisp.eval("loads").value == "1"


def test_an_explanation_is_given_only_if_it_adds_to_the_values(lisp, project):
    (project / "why.el").write_text(f"""{HEAD}
(ert-deftest w-atoms () (should (equal 6 (+ 2 3))))
(ert-deftest w-types () (should (equal "6" (+ 2 3))))
(ert-deftest w-lists () (should (equal '(a b) (list 'a 'c))))""")
    reply = lisp.call("lisp_test", system="why")
    assert "3 failed" in reply and reply.count("message:") == 1
    assert "message: (list-elt 1 " in reply


def test_each_outcome(lisp, project):
    (project / "kinds.el").write_text(f"""{HEAD}
(ert-deftest k-error () (should (= 1 (/ 1 0))))
(ert-deftest k-no-error () (should-error (+ 1 2) :type 'arith-error))
(ert-deftest k-not () (ert-info ("why") (should-not (memq 1 (list 1)))))
(ert-deftest k-fail () (ert-fail "gave up"))
(ert-deftest k-skip () (skip-unless nil))
(ert-deftest k-known () :expected-result :failed (should nil))
(ert-deftest k-mended () :expected-result :failed (should t))
(ert-deftest k-empty () t)""")
    reply = lisp.call("lisp_test", system="kinds")
    for text in (
        "1 passed, 5 failed (1 error), 1 skipped, 1 expected failure",
        "condition: arith-error",
        "expected: an error of type 'arith-error\n  actual: 3",
        "expected: nil\n  actual: (1), from (memq 1 (1))\n  message: Info: why",
        "gave up",
        "is expected to fail",
        "without making a check: k-empty",
    ):
        assert text in reply


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        ({"name": "zzz"}, "not-found"),
        ({"system": "zzz"}, "not-found"),
        ({"name": "["}, "bad-argument"),
    ],
)
def test_no_tests(lisp, arguments, code):
    assert lisp.call("lisp_test", **arguments).code == code


def test_a_test_shows_progress_and_goes_on_after_an_interrupt(lisp):
    lisp.eval("(require 'ert) (defvar spin t) (ert-deftest spins () (while spin) (should t))")
    reply = lisp.call("lisp_test", name="spins", timeout=1)
    while "Test 1 of 1: spins" not in reply:
        assert not reply.is_error
        reply = lisp.job("wait", timeout=0.5)
    assert "INTERRUPT" in lisp.job("interrupt")
    lisp.debug("eval", code="(setq spin nil)")
    assert "1 passed, 0 failed" in lisp.debug("restart", restart="continue")


def test_code_has_notes_and_is_compiled(lisp):
    reply = lisp.call("lisp_compile", code='(defun noisy ()\n  (list "é" nowhere))')
    assert "<code>:2:13: warning: reference to free variable `nowhere'" in reply
    assert '\n    (list "é" nowhere))' in reply and "loaded: 1 warning" in reply
    assert lisp.eval("(byte-code-function-p (symbol-function 'noisy))").value == "t"


def test_nothing_is_loaded_after_an_error_or_if_not_asked(lisp):
    code = '(defun unloaded ()) (defmacro bad () (error "No")) (defun user () (bad))'
    reply = lisp.call("lisp_compile", code=code)
    assert reply.code == "compile-failed" and "error: No" in reply
    assert "not loaded" in lisp.call("lisp_compile", code="(defun unloaded ())", load=False)
    assert lisp.eval("(fboundp 'unloaded)").value == "nil"


def test_variables_are_set_again_but_not_by_a_whole_file(lisp, project):
    code = """(defvar v-plain {0}) (defcustom v-option {0} "." :type 'integer :group 'lisp)"""
    for value in (1, 2):
        lisp.call("lisp_compile", code=code.format(value))
    (project / "v.el").write_text(HEAD + code.format(3))
    assert "Compiled and loaded" in lisp.call("lisp_compile", file="v.el")
    assert lisp.eval("(list v-plain v-option)").value == "(2 2)"


def test_bad_files(lisp, project):
    (project / "open.el").write_text("\n(defun open (")
    assert "open.el, line 2, column 1" in lisp.call("lisp_compile", file="open.el")
    assert lisp.call("lisp_compile", file="absent.el").code == "bad-argument"


def test_an_edit_is_compiled_as_part_of_its_file(lisp, project):
    text = f"{HEAD}(defvar e-mood)\n(defun e-get () e-mood)\n"
    (project / "e.el").write_text(text, newline="\r\n")
    lisp.call("lisp_compile", file="e.el")
    code = "(defun e-set ()\n  (let ((e-mood 7) (idle 1))\n    (e-get)))"
    reply = lisp.call("lisp_edit", file="e.el", action="append", code=code)
    assert "e.el:6:21" in reply and "variable `idle'" in reply and "1 warning" in reply
    assert lisp.eval("(e-set)").value == "7"
    assert "e.el:3" in lisp.call("lisp_xref", symbol="e-get", kind="definitions")
