"""lisp_xref uses, and what the other kinds take from the source."""

import re

import pytest

from tests.support.agent import open_ready_agent
from tests.support.machine import need

FILES = {
    "shop.asd": """(defsystem "shop" :depends-on ("lib") :serial t :components ((:file "shop")))
(defsystem "shop/tests" :depends-on ("shop" "fiveam") :components ((:file "tests")))""",
    "shop.lisp": """(defpackage :shop (:use :cl) (:export #:tested))
(in-package :shop)
(defvar *routes* (make-hash-table))
(defmacro route (name value) `(setf (gethash ',name *routes*) ,value))
(defmacro define-page (name) `(route ,name (lambda () (render))))
(defun render ())
(route home 1)
(define-page about)
(defun tested () "Not (tested) here." 1) ; nor (tested) here
(defun listed ())
(defparameter *h* (list #'listed))
(defun mine () (lib:shared))
(defmacro rendering () '(render))
(defun indirect () (rendering))
(defun idle (listed) (list listed (find-symbol "IDLE")))
""",
    "tests.lisp": """(defpackage :shop-tests (:use :cl :shop))
(in-package :shop-tests)
(5am:test it-works
  (5am:is (tested)))
(deftest "by a string")
(defun listed ())
""",
    "stray.lisp": "(in-package :nowhere)\n(tested)",
    "broken.lisp": "(in-package :shop)\n(defun half () (mine)",
}
LIBRARY = "(defpackage :lib (:use :cl) (:export #:shared))\n(in-package :lib)\n(defun shared ())\n"
LIBRARY += "".join(f"(defun caller-{n} () (shared))\n" for n in range(49))


@pytest.fixture(scope="module")
def shared_agent(tmp_path_factory):
    library, project = (tmp_path_factory.mktemp(name).resolve() for name in ("a", "project"))
    (library / "lib.asd").write_text('(defsystem "lib" :components ((:file "lib")))')
    (library / "lib.lisp").write_text(LIBRARY)
    for name, text in FILES.items():
        (project / name).write_text(text)
    (project / ".#shop.lisp").symlink_to("somebody@host.1")
    with open_ready_agent(tmp_path_factory, "sbcl", cwd=project) as agent:
        agent.eval(f'(require :asdf) (push #p"{library}/" asdf:*central-registry*)')
        assert "Loaded" in agent.call("lisp_system", action="load", system="shop", timeout=300)
        yield agent


def places(reply):
    return re.findall(r"^(\w+\.lisp:\d+):\d+ ", reply, re.M)


@pytest.mark.parametrize(
    ("symbol", "kind", "unseen", "expected"),
    [
        ("shop::define-page", "macroexpands", "shop.lisp:8", ["shop.lisp:5", "shop.lisp:8"]),
        ("shop:tested", "callers", "tests.lisp:4", ["shop.lisp:1", "shop.lisp:9", "tests.lisp:4"]),
        ("shop::listed", "callers", "shop.lisp:11", ["shop.lisp:10", "shop.lisp:11"]),
    ],
)
def test_uses_that_the_image_does_not_record(agent, symbol, kind, unseen, expected):
    assert places(agent.xref(symbol, "uses")) == expected
    assert unseen in (reply := agent.xref(symbol, kind)) and "kind=uses" in reply


def test_the_projects_come_first(agent):
    first, second = agent.xref("lib:shared", "callers").splitlines()[:2]
    assert first == "LIB:SHARED callers: 50" and second.endswith("SHOP::MINE")
    reply = agent.xref("lib:shared", "uses")
    assert places(reply) == ["shop.lisp:12"] and "Outside the project's files: 49" in reply


def test_what_only_the_image_knows(agent):
    agent.eval("(defun loose () (shop::render))")
    reply = agent.xref("render", "uses")
    assert re.search(r"Through a macro.*\n(.*\n)?  shop.lisp:14 SHOP::INDIRECT", reply), reply
    assert "(no source file) LOOSE" in reply


def test_what_cannot_be_told_is_said(agent):
    assert "package that is not known: stray.lisp:2" in agent.xref("tested", "uses")
    assert "Not searched: broken.lisp:2" in agent.xref("mine", "uses")
    assert "code may intern: shop.lisp:15" in agent.xref("idle", "uses")


def test_a_bare_name_is_the_projects_symbol(agent):
    agent.eval("'(tested home)")
    assert "tests.lisp:4" in agent.xref("tested", "uses")
    assert places(agent.xref("home", "uses")) == ["shop.lisp:7"]
    assert "shop-tests::listed, shop::listed" in agent.xref("listed", "uses").lower()
    assert "Did you mean SHOP::RENDER" in agent.xref("rendre", "uses")
    assert agent.xref("#.(boom)", "uses").code == "bad-argument"


@pytest.mark.parametrize(
    ("name", "place"),
    [
        ("about", "shop.lisp:8:1"),
        ("shop::home", "shop.lisp:7:1"),
        ("it-works", "tests.lisp:3:1"),
        ('"by a string"', "tests.lisp:5:1"),
    ],
)
def test_definitions_that_only_the_source_has(agent, name, place):
    assert place in (reply := agent.xref(name)) and "definitions: 1" in reply


def test_emacs_lisp(start_agent, project):
    need("emacs")
    (project / "a.el").write_text("(defun f () \"f\")\n(add-hook 'h #'f) ; f\n")
    (project / "old.el").write_bytes(b"; a\r(f)\r")
    agent = start_agent("--profile", "emacs")
    found = agent.xref("f", "uses", timeout=300)
    assert "f uses: 2 in 1 file" in found and "Not searched: " in found
    assert agent.call("lisp_edit", action="rename", name="f", to="g").code == "unsupported"
