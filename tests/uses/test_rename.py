"""lisp_edit rename, in a live image."""

import pytest

from swank_bridge.errors import BridgeError
from swank_bridge.images.access import Access
from swank_bridge.store.entries import Entry, Renaming
from swank_bridge.store.files import line, parse
from swank_bridge.toolkit.patches import hunks_of, without_hunks
from tests.support.machine import need
from tests.sync.conftest import System, check, drift, is_green


def rename(app, name, to, **more):
    name = name if ":" in name else f"{app.name}::{name}"
    return app.agent.call("lisp_edit", action="rename", name=name, to=to, timeout=300, **more)


def renamed(app, name, to):
    reply = rename(app, name, to)
    assert not reply.is_error and not drift(reply), reply
    return reply


def files(app):
    return {path.name: path.read_bytes() for path in app.folder.iterdir()}


def text(app, name):
    return (app.folder / f"{name}.lisp").read_text().replace(app.name, "APP").partition("\n")[2]


def undo(app):
    reply = app.agent.image("undo", timeout=300)
    assert not reply.is_error, reply
    return reply


def passes(app):
    reply = app.test()
    return (is_green(reply) and not drift(reply)) or pytest.fail(reply)


USERS = """(defpackage :APP-user (:use :cl :APP) (:local-nicknames (:a :APP)))
(defpackage :APP-importer (:use :cl) (:import-from :APP "PRICE"))
(defpackage :APP-other (:use :cl))
(in-package :APP-user)
(defun one () (+ (price 1) (a:price 1) (APP::PRICE 1) (|PRICE| 1) (Price 1)))
(in-package :APP-importer)
(defun two () (mapcar #'price (list (funcall 'price 1))))
(in-package :APP-other)
(defun price () (APP:price 1))"""


def test_a_function_changes_in_every_package_and_comes_back(make_system):
    app = make_system(
        exports="#:price",
        a='(defun price (n)\n  "The price of N."\n  (return-from price (* 2 n))) ; a price\n'
        '#+no-such-lisp (defun elsewhere () (price 1))\n(defun late () (intern "PRICE"))',
        b=USERS,
        tests=check("(= 4 (price 2))"),
    ).load()
    before = files(app)
    reply = renamed(app, "price", "cost")
    assert "Renamed the function price to cost at 14 places" in reply
    assert f"code may intern it: {app.name}/a.lisp:6" in reply
    assert f"docstrings and other strings: {app.name}/a.lisp:3" in reply
    assert "(+ (cost 1) (a:cost 1) (APP::COST 1) (|COST| 1) (Cost 1))" in text(app, "b")
    assert '"COST"' in text(app, "b") and "(defun price () (APP:cost 1))" in text(app, "b")
    probe = f"(list (fboundp 'price) (fboundp 'cost) ({app.name}-user::one))"
    assert app.eval(probe).value == "(NIL #<FUNCTION COST> 10)"
    assert "RENAME PRICE TO COST" in app.agent.image("changes") and passes(app)
    undo(app)
    assert files(app) == before and passes(app)
    assert app.eval(probe).value == "(#<FUNCTION PRICE> NIL 10)"


SHADOWS = """(defun sum (x) (+ x 100))
(defmacro with-it ((var) &body body) `(let ((,var 1)) ,@body))
(defmacro binding (form (var) &body body) `(let ((,var ,form)) ,@body))
(defmacro named (name) `(function ,name))
(defmacro early (x) `(block sum (return-from sum ,x)))
(defun a (sum) (early (sum sum)))
(defun b () (flet ((sum (x) (sum (return-from sum x)))) (funcall #'sum (sum 1))))
(defun c () (loop for x in '(1) sum (sum x)))
(defun d () (with-it (sum) (sum sum)))
(defun e () (binding (sum 1) (sum) (funcall (named sum) sum)))
(defun f (&key (sum (sum 1))) (cond (sum (block sum (return-from sum sum)))))"""
UNSHADOWED = """(defun total (x) (+ x 100))
(defun a (sum) (early (total sum)))
(defun b () (flet ((sum (x) (total (return-from sum x)))) (funcall #'sum (sum 1))))
(defun c () (loop for x in '(1) sum (total x)))
(defun d () (with-it (sum) (total sum)))
(defun e () (binding (total 1) (sum) (funcall (named total) sum)))
(defun f (&key (sum (total 1))) (cond (sum (block sum (return-from sum sum)))))"""


def test_local_bindings_keep_the_name(make_system):
    results = "(equal '(101 1 101 101 201 5) (list (a 1) (b) (c) (d) (e) (f :sum 5)))"
    app = make_system(a=SHADOWS, tests=check(results)).load()
    assert "A local function keeps the name" in renamed(app, "sum", "total")
    lines = [one for one in text(app, "a").splitlines() if "defmacro" not in one]
    assert lines == UNSHADOWED.splitlines() and passes(app)


KINDS = """(defconstant +k+ 3)
(deftype small () '(integer 0 9))
(declaim (inline twice) (ftype (function (small) t) twice))
(defun twice (x) (* x 2))
(defun place (x) (car x))
(defsetf place (x) (v) `(setf (car ,x) ,v))
(define-condition oops (error) ((why :initarg :why :reader why)))
(define-symbol-macro three 3)
(defmethod m ((x (eql +k+))) (twice +k+))
(defun all (&aux (c (list 1)))
  (setf (place c) three)
  (list c (m 3) (typep 1 'small) (handler-case (error 'oops :why 1) (oops (oops) (why oops)))))"""
LIVE = """(defparameter *table* (make-hash-table))
(defclass item () ((name :initarg :name :accessor name) (size :initform 1 :reader item-size)))
(defstruct box (item nil :type (or null item)))
(defgeneric weigh (item) (:method ((item item)) (item-size item)))
(defun fee (x) (1+ x))
(defparameter *base* (list (fee 1)))
(defparameter *names* (list 'fee))
(let ((count 0)) (defun next () (setf count (fee count))))
(defun store (item) (let ((*table* *table*)) (setf (gethash 1 *table*) (make-box :item item))))
(defun make-adder () (lambda (x) (fee x)))"""


def test_live_data_goes_through_renames_and_their_undoing(make_system):
    app = make_system(a=LIVE, tests=check("(= 1 (weigh (make-instance 'item)))")).load()
    app.eval("""(store (make-instance 'item :name "kept")) (next) (nconc *base* (list 3))
                (nconc *names* (list 'mine)) (setf (gethash 2 *table*) (make-adder))
                (defmethod weigh ((n integer)) n)""")
    before = files(app)
    assert "Reset *names*" in renamed(app, "fee", "charge")
    for old, new in ("*table*", "*store*"), ("item", "good"), ("weigh", "mass"), ("name", "title"):
        renamed(app, old, new)
    assert "(defclass good () ((name :initarg :name :accessor title)" in text(app, "a")
    assert "(:method ((item good)) (item-size item))" in text(app, "a")
    kept = """(let ((it (box-item (gethash 1 {})))) (list (type-of it) ({} it) ({} it) ({} 7)
                (funcall (gethash 2 {}) 1) (next) *base* *names*))"""
    reply = app.eval(kept.format("*store*", "title", "mass", "mass", "*store*"))
    assert reply.value == '(GOOD "kept" 1 7 2 2 (2 3) (CHARGE))'
    gone = "(list (boundp '*table*) (find-class 'item nil) (fboundp 'weigh) (fboundp 'name))"
    assert app.eval(gone).value == "(NIL NIL NIL NIL)"
    for _ in range(5):
        undo(app)
    reply = app.eval(kept.format("*table*", "name", "weigh", "weigh", "*table*"))
    assert reply.value == '(ITEM "kept" 1 7 2 3 (2 3) (FEE MINE))' and files(app) == before


def test_a_slot_that_another_package_reads_stays_in_reach(make_system):
    app = make_system(
        exports="#:name #:item",
        a="(defclass item () ((name :initform 1 :accessor name)))",
        b="(defpackage :APP-user (:use :cl :APP))\n(in-package :APP-user)\n(defun both (it)\n"
        "  (with-slots (name) it (+ name (slot-value it 'APP:name) (name it))))",
        tests=check("(= 3 (APP-user::both (make-instance 'item)))"),
    ).load()
    renamed(app, "name", "title")
    assert "(APP::name) it (+ APP::name (slot-value it 'APP::name) (title it))" in text(app, "b")
    assert passes(app)


def test_a_structure_takes_its_functions_along(make_system):
    app = make_system(
        exports="#:point-x",
        a="(defstruct (point (:copier clone)) x)\n"
        "(defstruct base)\n(defstruct (sub (:include base)))",
        tests=check("(and (point-p (make-point)) (= 1 (point-x (clone (make-point :x 1)))))"),
    ).load()
    assert "gets its name from the structure point" in rename(app, "point-x", "across")
    assert "compile=false" in rename(app, "base", "root")
    assert "point-x to spot-x" in renamed(app, "point", "spot")
    assert "(spot-p (make-spot)) (= 1 (spot-x (clone (make-spot :x 1))))" in text(app, "tests")
    assert passes(app) and undo(app) and passes(app)


def test_a_shadowing_symbol_and_a_test_of_the_same_name(make_system):
    app = make_system(a="(defun length (x) (declare (ignore x)) 42)")
    app.sed("package", "(:use :cl)", "(:use :cl) (:shadow #:length)")
    app.write("tests.lisp", "(in-package :APP)\n(5am:test length (5am:is (= 42 (length ()))))")
    assert passes(app) and renamed(app, "length", "extent") and passes(app)
    assert app.eval("(length '(1))").value == "1"
    assert undo(app) and passes(app) and app.eval("(length '(1))").value == "42"


def test_what_is_refused_changes_nothing(make_system):
    app = make_system(
        exports="#:f",
        a="(defun f () 1)\n(defun g () (flet ((local () 2)) (+ (f) (local))))\n(defvar *v* 1)\n"
        "(defun h (var) (list var *v*))\n(defmethod print-object ((x (eql 'k)) out) out)",
        b="(defpackage :APP-user (:use :cl :APP))\n(in-package :APP-user)\n(defun theirs () (f))",
        tests="(defun unloaded ())",
    ).load()
    before = files(app)
    for to in "g", "car", "local", "theirs", "unloaded":
        assert "is taken" in (reply := rename(app, "f", to)) and reply.code == "bad-argument"
    assert "is taken" in rename(app, "*v*", "var")
    for to in "f", "a b", "12", "(x)", "cl-user::x", "#.(x)":
        assert rename(app, "f", to).code == "bad-argument"
    assert "not the project's" in rename(app, "print-object", "show")
    assert "only a local variable" in rename(app, "var", "value")
    assert rename(app, "nothing", "something").code == "not-found"
    app.eval("(defun g () :experiment)")
    assert "another version than the files of g" in rename(app, "f", "new")
    undo(app)
    (app.folder / "b.lisp").chmod(0o444)
    assert "b.lisp is read-only" in rename(app, "f", "new")
    assert files(app) == before
    app.write("notes.lisp", "(in-package :APP)\n(defun broken () (f)")
    assert rename(app, "f", "new").code == "syntax"
    assert app.eval("(list (f) (fboundp 'new))").value == "(1 NIL)"


@pytest.mark.parametrize(
    "code",
    [
        "(defun f () 1)\n(defmacro m (x) (assert (string= x :f)) (list x))\n(defun g () (m f))",
        '(defun f () 1)\n(defmacro m () (list (intern "F")))\n(defun g () (m))',
        '(macrolet ((m () `(defun ,(intern "F") () 1))) (m))\n(defun g () (f))',
    ],
    ids=["a macro refuses the new name", "a macro makes a call", "a macro makes the definition"],
)
def test_a_rename_that_the_image_cannot_follow_is_taken_back(make_system, code):
    app = make_system(
        exports="#:f", a=f"{code}\n(defparameter *h* (list 'f))", tests=check("(= 1 (g) (f))")
    ).load()
    app.eval("(nconc *h* (list 2))")
    before = files(app)
    reply = rename(app, "f", "new")
    assert reply.code == "compile-failed" and "Nothing was renamed" in reply, reply
    assert files(app) == before and passes(app)
    assert app.eval(f"(list ({app.name}:f) (fboundp 'new) *h*)").value == "(1 NIL (F 2))"


def test_undo_leaves_newer_work_alone(make_system):
    app = make_system(a="(defun f () 1)\n\n(defun g () (f))", tests=check("(= 1 (g))")).load()
    renamed(app, "f", "new")
    app.sed("a", "(defun g", "(defun h () (new))\n\n(defun g")
    assert "Newer code has the new name" in app.agent.image("undo")
    app.sed("a", "(defun h () (new))", "(defun h () 2)")
    undo(app)
    assert text(app, "a") == "(defun f () 1)\n\n(defun h () 2)\n\n(defun g () (f))\n" and passes(
        app
    )
    renamed(app, "f", "new")
    app.sed("a", "(defun g () (new))", "(defun g () (+ (new)))")
    assert "has changed since" in app.agent.image("undo") and passes(app)


def test_files_keep_their_bytes_and_their_alignment(make_system):
    app = make_system(a="(defun f (&rest all) all)", b="").load()
    code = (
        ';; -*- coding: latin-1 -*-\n(in-package :APP)\n(defun g ()\n  (f "é\n      é"\n     2))\n'
    )
    code = code.replace("APP", app.name).replace("\n", "\r\n")
    (app.folder / "b.lisp").write_bytes(code.encode("latin-1"))
    assert not rename(app, "f", "long").is_error
    expected = code.replace("(f ", "(long ").replace("     2", "        2")
    assert (app.folder / "b.lisp").read_bytes() == expected.encode("latin-1")


def test_only_the_files_and_what_a_restart_brings_back(make_system, start_agent):
    app = make_system(agent=start_agent(), a="(defun f () 1)", tests=check("(= 1 (f))"))
    before = files(app)
    assert "Load its system" in rename(app, "f", "new")
    assert "the image is not" in rename(app, "f", "new", compile=False)
    assert "0 failed" in app.agent.image("restart", replay=True, timeout=300) and passes(app)
    assert undo(app) and files(app) == before and passes(app)
    loose = "(defun cl-user::aa () 1)\n(defun cl-user::bb () (cl-user::aa))"
    app.agent.call("lisp_edit", action="append", file="loose.lisp", code=loose)
    assert not rename(app, "cl-user::aa", "cc").is_error
    app.agent.image("restart", replay=True, timeout=300)
    assert app.agent.eval("(bb)").value == "1"
    assert undo(app) and app.agent.eval("(aa)").value == "1"


async def test_no_file_is_changed_unless_all_can_be(project, home, monkeypatch):
    monkeypatch.setenv("SWANK_BRIDGE_HOME", str(home))
    access = Access(project, all_confined=False)
    for name in "a.lisp", "b.lisp":
        (project / name).write_text("(old)")
    changes = [(access.read(name), "(new)") for name in ("a.lisp", "b.lisp")]
    (project / "b.lisp").write_text("(theirs)")
    with pytest.raises(BridgeError, match="No file is changed"):
        await access.rewrite_together(changes)
    assert [file.path.read_text() for file, _ in changes] == ["(old)", "(theirs)"]


def test_a_stored_rename_takes_out_the_right_lines():
    before, after = "(f)\n(g)\n" * 40 + "(new)\n", "(new)\n(g)\n" * 40 + "(new)\n"
    renaming = Renaming(home="P", names=[("F", "NEW")], hunks=[("a", hunks_of(before, after))])
    entry = Entry(label="RENAME", code="", package="P", life="", renaming=renaming)
    assert without_hunks(parse(Entry, line(entry).encode()).patches, after) == before


def test_each_kind_of_definition(make_system):
    app = make_system(exports="#:oops", a=KINDS, tests=check("(equal '((3) 6 t 1) (all))")).load()
    for name in "+k+", "small", "twice", "place", "oops", "three":
        assert "though" not in renamed(app, name, f"{name}2")
    assert passes(app) and "(:export #:oops2)" in (app.folder / "package.lisp").read_text()


@pytest.mark.parametrize("lisp", ["ecl", "clisp"])
def test_other_lisps(start_agent, project, lisp):
    need(lisp)
    code = "(defclass item () ())\n(defvar *all* nil)\n(defun f (f) (push f *all*))"
    app = System(start_agent("--profile", lisp), project, exports="#:f", a=code).load()
    app.eval("(f (make-instance 'item))")
    for old, new in ("f", "add"), ("item", "good"), ("*all*", "*goods*"):
        renamed(app, old, new)
    assert app.eval("(mapcar 'type-of (add 'x))").value == "(SYMBOL GOOD)"
    assert "uses: 2" in app.agent.xref("add", "uses", timeout=300)


def test_a_closure_is_run_again_only_if_it_must_be_and_outdates_nothing(make_system):
    app = make_system(
        a="(defvar *policy* '(optimize safety))\n(defvar *step* 1)",
        b="(let ((n 0)) (defun bump () (declare #.*policy*) (incf n *step*)))",
        c="(defvar *first* (bump))",
    ).load()
    assert "Ran again" not in renamed(app, "*policy*", "*care*")
    assert app.eval("(bump)").value == "2"
    assert "Ran again" in renamed(app, "*step*", "*stride*")
    assert not drift(app.system("sync"))
