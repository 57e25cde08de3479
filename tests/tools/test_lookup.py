"""lisp_xref, lisp_describe and lisp_macroexpand."""

import os
import re

import pytest

SOURCE = """\
;;; Größe: λ😀あ
(defpackage :shop (:use :cl) (:export #:price #:item))
(in-package :shop)
(defvar *tax* 1)
#| a note, #| nested |# é |#
(defun price (n) "What N costs." (* n *tax*))
(defmacro twice (form) `(progn ,form ,form))
(defun basket ()
  (list #\\λ "日本語" (price 1)
        (twice (price 2))))
(defun untaxed () (let ((*tax* 0)) (setf *tax* 1)))
(defclass item () ((name :initarg :name :initform "é")))
(defmethod weigh ((it item)) 1)
(defun (setf price) (new n) (list new n))
"""


@pytest.fixture(scope="module", params=["utf-8", "utf-8 with CRLF"])
def shop(request, shared_agent, tmp_path_factory):
    file = tmp_path_factory.mktemp("source") / "shop.lisp"
    file.write_text(SOURCE, encoding="utf-8", newline="\r\n" if "CRLF" in request.param else "\n")
    assert shared_agent.eval(f'(load (compile-file "{file}" :external-format :utf-8))').value == "T"
    return file


@pytest.mark.parametrize(
    ("symbol", "kind", "places"),
    [
        ("shop:price", "definitions", ["6:1"]),
        ("(setf shop:price)", "definitions", ["14:1"]),
        ("#'shop:price", "callers", ["9:19", "10:16"]),
        ("shop::basket", "callees", ["6:1"]),
        ("shop::*tax*", "binds", ["11:19"]),
        ("shop::*tax*", "sets", ["11:36"]),
        ("shop::twice", "macroexpands", ["10:9"]),
        ("shop:item", "specializes", ["13:1"]),
    ],
)
def test_xref(agent, shop, symbol, kind, places):
    reply = agent.xref(symbol, kind)
    assert re.findall(rf"^{shop}:(\d+:\d+) ", reply, re.M) == places, reply
    for place in places:
        assert SOURCE.splitlines()[int(place.split(":")[0]) - 1].strip() in reply


def test_a_name_that_one_package_defines_needs_no_prefix(agent, shop):
    assert agent.xref("untaxed").startswith(f"SHOP::UNTAXED definitions: 1\n{shop}:11:1")
    assert "SHOP::UNTAXED" in agent.describe("untaxed")
    assert agent.xref("cl-user::untaxed").code == "not-found"
    agent.eval("(defpackage :rival (:use :cl)) (defun rival::basket ())")
    reply = agent.xref("basket")
    assert reply.code == "not-found" and "SHOP::BASKET" in reply and "RIVAL::BASKET" in reply


def test_a_method_is_named_as_lisp_source_takes_it(agent, shop):
    label = agent.xref("shop::weigh").find_one(r":13:1 (\(DEFMETHOD .*)")
    read = agent.call("lisp_source", action="read", code=SOURCE, name=label)
    assert read == "code:13:1\n(defmethod weigh ((it item)) 1)"
    assert "lisp_xref" in agent.call("lisp_source", action="read", name=label)


def test_references(agent, shop):
    assert f"{shop}:6:" in agent.xref("*tax*", "references", package="shop")


def test_code_from_no_file_is_listed_too(agent):
    agent.eval("(defun callee ()) (defun caller () (callee) (callee) 1)")
    assert agent.xref("callee", "callers") == "CALLEE callers: 1\n(no source file) CALLER"
    assert "none" in agent.xref("caller", "callers")


@pytest.mark.parametrize("tool", ["lisp_xref", "lisp_describe"])
def test_a_lookup_neither_interns_nor_evaluates(agent, tool):
    assert agent.call(tool, symbol="never-seen").code == "not-found"
    assert agent.call(tool, symbol="#.(defun cl-user::sneaked ())").is_error
    assert agent.call(tool, symbol="nowhere::x").code == "unknown-package"
    found = agent.eval('(list (find-symbol "NEVER-SEEN") (find-symbol "SNEAKED"))')
    assert found.value == "(NIL NIL)"


def test_a_name_in_another_package_is_offered(agent, shop):
    assert "SHOP::BASKET" in agent.xref("basket")


@pytest.mark.parametrize(
    ("symbol", "kind", "expected"),
    [
        ("shop:price", "describe", "What N costs."),
        ("pric", "apropos", "SHOP:PRICE (N)  function: What N costs."),
        ("m-v-b", "complete", "MULTIPLE-VALUE-BIND"),
        ("shop::bas", "complete", "SHOP::BASKET"),
        ("shop", "package", "2 exports:\nITEM  class\nPRICE (N)"),
        ("shop:item", "class", 'Slot SHOP::NAME :initarg :NAME :initform "é"'),
        ("shop::weigh", "methods", "shop.lisp:13:1"),
        ("shop:item", "methods", "(DEFMETHOD SHOP::WEIGH (SHOP:ITEM))"),
        ("shop:price", "disassemble", "disassembly for"),
        ("strlen", "foreign", "strlen resolves"),
        ("no_such_c_name", "foreign", "does not resolve"),
    ],
)
def test_describe(agent, shop, symbol, kind, expected):
    assert expected in agent.describe(symbol, kind)


@pytest.mark.parametrize("kind", ["class", "methods", "disassemble"])
def test_describing_the_wrong_kind_of_thing(agent, kind):
    assert agent.describe("pi", kind).code == "not-found"


def test_macroexpand(agent):
    agent.eval("(defmacro m1 (x) `(m2 ,x)) (defmacro m2 (x) `(list (m3 ,x))) (defmacro m3 (x) x)")

    def expand(code, **arguments):
        return agent.call("lisp_macroexpand", code=code, **arguments)

    assert expand("(m1 (error))") == "(M2 (ERROR))"
    assert expand("(m1 1)", depth="full") == "(LIST (M3 1))"
    assert expand("(m1 1)", depth="ALL") == "(LIST 1)"
    assert "not a macro form" in expand("(list 1)")
    assert expand("(m1 1) (m1 2)").code == "bad-argument"
    assert expand("(m1").code == "syntax"
    assert expand("(m1)").startswith("[debugger")


def test_a_latin_1_file_with_an_awkward_name(agent, tmp_path):
    file = tmp_path / "a[1] *" / "old.lisp"
    file.parent.mkdir()
    file.write_text(';; café\n(defun old ())\n(defun older () (list "é" (old)))\n', "latin-1")
    path = f'(sb-ext:parse-native-namestring "{file}")'
    agent.eval(f"(load (compile-file {path} :external-format :latin-1))")
    assert f"{file}:3:27 OLDER" in agent.xref("old", "callers")


def test_a_file_that_has_changed_says_so(agent, tmp_path):
    file = tmp_path / "edited.lisp"
    file.write_text("(defun edited () 1)\n")
    os.utime(file, (1e9, 1e9))
    agent.eval(f'(load (compile-file "{file}"))')
    file.write_text("(defun new ())\n\n(defun edited () 1)\n")
    assert f"{file}:3:1 (file changed since it was loaded)" in agent.xref("edited")
