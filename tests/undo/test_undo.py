"""What the agent evaluates can be taken back, on every Common Lisp."""

import itertools

import pytest

from swank_bridge import limits
from tests.support.agent import open_ready_agent

_numbers = itertools.count()


@pytest.fixture(scope="module", params=["sbcl", "ecl", "clisp"])
def any_lisp(request, tmp_path_factory):
    with open_ready_agent(tmp_path_factory, request.param, "--profile", request.param) as agent:
        agent.lisp = request.param
        yield agent


def in_new_package(agent):
    name = f"undo{next(_numbers)}"
    agent.eval(f"(defpackage :{name} (:use :cl)) (in-package :{name})")
    return agent


@pytest.fixture
def lisp(any_lisp):
    yield in_new_package(any_lisp)
    any_lisp.tidy()


@pytest.fixture
def sbcl(agent):
    return in_new_package(agent)


def number_of(agent, label):
    return agent.image("changes").find_one(
        rf"^  (\d+): {label}, in {agent.eval('(package-name *package*)').value[1:-1]}"
    )


CLASS = "(defclass c () ((a :initform 1 :accessor a))) (defvar *o* (make-instance 'c))"
METHOD = "(defmethod g (x) :any) (defmethod g ((x integer)) :old)"
DOLLAR = "(set-macro-character #\\$ (lambda (in c) (declare (ignore in c)) 1))"
SHARP = "(set-dispatch-macro-character #\\# #\\? (lambda (&rest all) (length all)))"


@pytest.mark.parametrize(
    ("before", "change", "probe"),
    [
        ("", "(defun f () 2)", "(fboundp 'f)"),
        ("(let ((n 0)) (defun f () n) (incf n))", "(defun f () 2)", "(f)"),
        ("(defun f () 1)", "(defmacro f () 2)", "(f)"),
        ("(defmacro f () 1)", "(defmacro f () 2)", "(f)"),
        ("(defun f () 1)", "(mapc #'fmakunbound '(f))", "(and (fboundp 'f) (funcall 'f))"),
        ("(defun f () 1)", "(compile 'f '(lambda () 2))", "(f)"),
        ("(defun f () 1)", "(setf (fdefinition 'f) (constantly 2))", "(f)"),
        ("(defun (setf f) (v) v)", "(defun (setf f) (v) (- v))", "(setf (f) 1)"),
        ("(defmacro make (n) `(defun ,n () 2)) (defun f () 1)", "(make f)", "(f)"),
        (METHOD, "(defmethod g ((x integer)) :new)", "(g 1)"),
        (METHOD, "(defmethod g :around ((x integer)) :new)", "(g 1)"),
        (METHOD, "(defmethod g ((x (eql 1))) :new)", "(g 1)"),
        (METHOD, "(remove-method #'g (find-method #'g () (list (find-class 'integer))))", "(g 1)"),
        ("", "(defgeneric g (x) (:method (x) 1))", "(fboundp 'g)"),
        (CLASS, "(defmethod print-object ((x c) s) (princ 1 s))", "(char (princ-to-string *o*) 0)"),
        (CLASS, "(defclass c () ((a :initform 2 :accessor a)))", "(a (make-instance 'c))"),
        (CLASS, "(defclass c () ((a :accessor a) (b :accessor b)))", "(list (a *o*) (fboundp 'b))"),
        ("", "(defclass c () ((a :accessor a)))", "(list (find-class 'c nil) (fboundp 'a))"),
        ("", "(defstruct p x)", "(list (find-class 'p nil) (fboundp 'make-p) (fboundp 'p-x))"),
        ("", "(define-condition c (error) ())", "(find-class 'c nil)"),
        (
            "(define-condition c (error) ((a :initform 1 :reader a)))",
            "(define-condition c (error) ((a :initform 2 :reader a)))",
            "(a (make-condition 'c))",
        ),
        ("", "(defvar *v* 1)", "(boundp '*v*)"),
        ("(defvar *v* (list 1)) (defvar *same* *v*)", "(defparameter *v* 2)", "(eq *v* *same*)"),
        ("(defvar *v* 1)", "(setf *v* 2)", "*v*"),
        ("(defvar *v* ())", "(dotimes (i 3) (push i *v*))", "*v*"),
        ("(defvar *v* 1)", "(makunbound '*v*)", "(boundp '*v*)"),
        ("", "(setf *print-base* 2)", "(princ-to-string 5)"),
        ("(deftype k () 'integer)", "(deftype k () 'string)", "(typep 1 (identity 'k))"),
        ("", "(define-symbol-macro k 1)", "(nth-value 1 (macroexpand-1 'k))"),
        ("(defsetf f +)", "(defsetf f -)", "(setf (f 1) 1)"),
        ("(defun f ())", "(define-compiler-macro f () 2)", "(and (compiler-macro-function 'f) t)"),
        ("", DOLLAR, "'$"),
        ("", SHARP, "(null (get-dispatch-macro-character #\\# #\\?))"),
        ("(defun f () 1)", "(trace f)", "(trace)"),
        ("", "(export 'f)", '(nth-value 1 (find-symbol "F"))'),
        ("", "(import 'cl-user::far)", '(eq \'cl-user::far (find-symbol "FAR"))'),
        ("", "(shadow 'list)", "(eq 'list 'cl:list)"),
        ("(defun f ())", "(unintern 'f)", '(and (fboundp (find-symbol "F")) t)'),
        ("(defvar *v* 1)", "(multiple-value-setq (*v*) 2)", "*v*"),
        ("(defvar *v* 1)", "(setf (values *v*) 2)", "*v*"),
        ("", "(defpackage :passing (:use :cl))", "(null (find-package :passing))"),
    ],
    ids=lambda text: text[:32],
)
def test_a_change_is_taken_back(lisp, before, change, probe):
    assert not lisp.eval(f"{before} 'f").is_error
    old = lisp.eval(probe).value
    assert not (reply := lisp.eval(change)).is_error, reply
    assert lisp.eval(probe).value != old
    assert (reply := lisp.image("undo")).startswith("Undid"), reply
    assert lisp.eval(probe).value == old, reply


@pytest.mark.parametrize(
    ("change", "probe"),
    [
        ("(declaim (optimize (safety 0)))", "(sb-c::policy sb-c::*policy* safety)"),
        ("(declaim (inline f))", "(sb-int:info :function :inlinep 'f)"),
        ("(proclaim '(special v))", "(sb-int:info :variable :kind 'v)"),
        (
            "(declaim (type fixnum v))",
            "(sb-kernel:type-specifier (sb-int:info :variable :type 'v))",
        ),
        ("(declaim (ftype (function () t) f))", "(sb-int:info :function :where-from 'f)"),
        ("(defconstant v 1)", "(list (boundp 'v) (constantp 'v))"),
    ],
)
def test_a_proclamation_is_taken_back(sbcl, change, probe):
    old = sbcl.eval(probe).value
    sbcl.eval(change)
    assert sbcl.eval(probe).value != old
    sbcl.image("undo")
    assert sbcl.eval(probe).value == old


@pytest.mark.parametrize(
    ("old", "new", "use"),
    [
        ("(defmacro k () 1)", "(defmacro k () 2)", "(k)"),
        ("(declaim (inline k)) (defun k () 1)", "(defun k () 2)", "(k)"),
        ("(defconstant k 1)", "(defconstant k 2)", "k"),
        ("(defstruct k (x 1))", "(defstruct k y (x 2))", "(k-x (make-k))"),
    ],
)
def test_what_was_compiled_against_it_is_recompiled(sbcl, old, new, use):
    sbcl.eval(old)
    if sbcl.eval(new).is_error:
        sbcl.debug("restart", restart="CONTINUE")
    number = number_of(sbcl, r"DEF\w+ K")
    assert sbcl.eval(f"(defun user () {use}) (user)").value == "2"
    assert "Recompiled user" in sbcl.image("undo", change=number)
    assert sbcl.eval("(user)").value == "1"
    assert "Removed user" in sbcl.image("undo")


def test_an_older_change_leaves_the_newer_one_and_hands_on_what_it_replaced(sbcl):
    sbcl.eval("(defun f () 1) (defun f () 2)")
    second = number_of(sbcl, "DEFUN F")
    sbcl.eval("(defun f () 3)")
    assert f"replaced your {second}, " in sbcl.image("changes")
    assert "stays as a later change made it" in sbcl.image("undo", change=int(second))
    assert sbcl.eval("(f)").value == "3"
    sbcl.image("undo")
    assert sbcl.eval("(f)").value == "1"


def test_what_somebody_has_defined_since_stays(sbcl):
    sbcl.eval("(defun mend () (setf (fdefinition 'f) (constantly :theirs))) (defun f () 1) (mend)")
    assert "has been defined again since" in sbcl.image("undo")
    assert sbcl.eval("(f)").value == ":THEIRS"


def test_a_value_that_was_assigned_since_is_not_lost(sbcl):
    sbcl.eval("(defvar *v* :old) (defun add () (setf *v* (list :newest))) (setf *v* nil) (add)")
    handle = sbcl.image("undo").find_one(r"handle (\S+)\.$")
    assert sbcl.eval("*v*").value == ":OLD" and ":NEWEST" in sbcl.inspect(handle=handle)


def test_it_says_what_it_cannot_take_back(sbcl):
    sbcl.eval(CLASS + "(setf (a *o*) 5) (defclass c () ()) (slot-exists-p *o* 'a)")
    reply = sbcl.image("undo")
    assert "have lost their value for A" in reply and "inside objects" in reply
    sbcl.eval("(require :sb-md5)")
    reply = sbcl.image("undo", change=number_of(sbcl, "REQUIRE :SB-MD5"))
    assert reply.code == "unsupported" and "What it loaded stays" in reply


def test_a_repair_in_the_debugger_is_a_change_of_its_own(sbcl):
    sbcl.eval("(defvar *v* 0) (defun f () (break) 1)")
    assert sbcl.eval("(setf *v* (funcall (fdefinition 'f)))").job
    sbcl.debug("eval", code="(defun f () 2)")
    assert sbcl.debug("retry_frame").value == "2"
    sbcl.image("undo")
    assert sbcl.eval("(list *v* (f))").value == "(0 2)"


def test_what_a_failed_form_changed_is_taken_back(sbcl):
    sbcl.eval("(defvar *v* 1)")
    sbcl.eval('(let () (setf *v* 2) (error "no"))', on_error="abort")
    sbcl.image("undo")
    assert sbcl.eval("*v*").value == "1"


def test_compiled_code_is_one_change(sbcl):
    sbcl.eval("(defun f () 1) (defvar *v* 1)")
    sbcl.call("lisp_compile", code="(defun f () 2) (defun g ()) (setf *v* 2)", timeout=300)
    sbcl.image("undo")
    assert sbcl.eval("(list (f) (fboundp 'g) *v*)").value == "(1 NIL 1)"


def test_all_leaves_the_image_as_it_was(start_agent):
    agent = start_agent()
    assert agent.image("undo").code == "not-found"
    agent.eval(f"(defpackage :shop (:use :cl)) (in-package :shop) {CLASS} {METHOD} (defun f ())")
    assert agent.image("undo", change="newest").code == "bad-argument"
    assert agent.image("undo", change=99).code == "not-found"
    assert "stays" not in agent.image("undo", change="all")
    assert agent.eval("(find-package :shop)").value == "NIL"
    assert "defined nothing" in agent.image("changes")


def test_what_it_keeps_is_bounded(sbcl):
    sbcl.eval("(defvar *v* 0) (defun f () 1)")
    number = number_of(sbcl, "DEFUN F")
    sbcl.eval("(incf *v*) " * limits.UNDOABLE_CHANGES)
    assert sbcl.image("undo", change=number).code == "limit"
    grown = sbcl.eval(
        "(setf *v* (make-array 1000000)) " * 100 + "(sb-ext:gc :full t) (sb-kernel:dynamic-usage)",
        timeout=300,
    )
    assert int(grown.value) < 250_000_000
    sbcl.eval("(setf *v* nil)")


def test_data_that_was_sent_is_taken_back(sbcl):
    sbcl.eval("(defvar *v* :old)")
    sbcl.call("lisp_data", action="set", name="*v*", json="[1, 2]")
    assert sbcl.eval("*v*").value != ":OLD"
    sbcl.image("undo")
    assert sbcl.eval("*v*").value == ":OLD"


def test_a_variable_that_stays_is_still_special(sbcl):
    sbcl.eval("(defvar *a* 1) (setf *a* 2) (defun a () *a*)")
    sbcl.image("undo", change=number_of(sbcl, r"DEFVAR \*A\*"))
    assert sbcl.eval("(let ((*a* 5)) (a))").value == "5"


def test_a_package_that_must_stay_is_still_journalled(sbcl):
    sbcl.eval("(defpackage :held (:use)) (defvar held::*x* 5)")
    reply = sbcl.image("undo", change=number_of(sbcl, "DEFPACKAGE :HELD"))
    assert reply.is_error and "since it has" in reply
    assert "DEFPACKAGE :HELD" in sbcl.image("changes")
