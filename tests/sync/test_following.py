"""The image follows the files, form by form."""

import pytest

from tests.support.machine import need
from tests.sync.conftest import System, check, drift, is_green, is_red

RATE = "(defun rate () 10)"
COUNTED = "(defvar *runs* 0)\n(incf *runs*)\n"


def test_a_change_on_disk_is_there_for_the_next_call(make_system):
    app = make_system(a=COUNTED + RATE).load()
    for value in ("20", "30", "10"):  # In one second, and with no change of size.
        app.sed("a", app.eval("(rate)").value, value)
        assert app.eval("(rate)") == f"=> {value}\n[note] Synced with the files. Compiled rate."
    assert app.eval("*runs*") == "=> 1"


@pytest.mark.parametrize("way", ["sync", "load", "test"])
def test_without_sync_it_is_drift_until_it_is_asked_for(make_system, way):
    app = make_system("--no-sync", a=RATE, tests=check("(= 20 (rate))")).load()
    app.sed("a", "10", "20")
    for _ in range(2):
        reply = app.eval("(rate)")
        assert reply.value == "10" and "rate" in drift(reply) and "lisp_system sync" in reply
    assert "Compiled rate" in (app.test() if way == "test" else app.system(way))
    assert app.eval("(rate)") == "=> 20"


def test_a_retried_frame_runs_what_is_on_disk(make_system):
    app = make_system(a="(defun rate (x) (declare (optimize debug)) (/ 10 x))").load()
    assert app.eval("(list (rate 0))").job
    app.sed("a", "(/ 10 x)", "(+ 10 x)")
    assert app.agent.debug("retry_frame").value == "(10)"


@pytest.mark.parametrize("by_tool", [True, False])
def test_a_renamed_function_is_gone_and_its_callers_are_named(make_system, by_tool):
    files = {"a": "(defun old-name () 1)", "b": "(defun user () (old-name))"}
    app = make_system(**files, tests=check("(= 1 (user))"))
    assert is_green(app.test())
    if by_tool:
        reply = app.edit("a", "old-name", "(defun new-name () 1)")
    else:
        app.sed("a", "old-name", "new-name")
        reply = app.eval("1")
    assert "Removed old-name" in reply and f"Now broken: user at {app.name}/b.lisp:2" in reply
    assert is_red(reply := app.test()) and not drift(reply)


@pytest.mark.parametrize("by_tool", [True, False])
@pytest.mark.parametrize(
    ("form", "name"),
    [
        ("(defun helper () 1)", "helper"),
        ("(defmethod size :around ((x integer)) (1+ (call-next-method)))", "size :around"),
    ],
)
def test_what_is_deleted_leaves_the_image(make_system, by_tool, form, name):
    app = make_system(
        a="(defun helper () 1)\n(defmethod size ((x integer)) (helper))\n"
        "(defmethod size :around ((x integer)) (1+ (call-next-method)))",
        tests=check("(= 2 (size 0))"),
    )
    assert is_green(app.test())
    app.edit("a", name) if by_tool else app.sed("a", form, "")
    assert is_red(reply := app.test()) and not drift(reply)


def test_a_deleted_test_and_export_leave_the_image(make_system):
    app = make_system(a=RATE, exports="#:rate", tests=check("(rate)") + "(5am:test bad (5am:fail))")
    assert "1 passed, 1 failed" in app.test()
    app.sed("tests", "(5am:test bad (5am:fail))", "")
    app.sed("package", "#:rate", "")
    assert is_green(reply := app.test()) and not drift(reply)
    assert (
        app.eval('(list (5am:get-test \'bad) (nth-value 1 (intern "RATE")))')
        == "=> (NIL :INTERNAL)"
    )


@pytest.mark.parametrize(
    ("definitions", "use"),
    [
        ("(defmacro k () 1)", "(k)"),
        ("(defmacro j () 1) (defmacro k () '(j))", "(k)"),
        ("(defun helper () 1) (defmacro k () (helper))", "(k)"),
        ("(defmacro j () 1) (defun helper () `(j)) (defmacro k () (helper))", "(k)"),
        ("(defparameter *n* 1) (defmacro k () *n*)", "(k)"),
        ("(declaim (inline k)) (defun k () 1)", "(k)"),
        ("(declaim (inline j k)) (defun j () 1) (defun k () (j))", "(k)"),
        ("(defconstant +k+ 1)", "+k+"),
        ("(define-symbol-macro k 1)", "k"),
        ("(deftype k () '(eql 1))", "(if (typep 2 'k) 2 0)"),
        ("(defun k () 0) (define-compiler-macro k () 1)", "(k)"),
        ("(defun k () 1)", "#.(k)"),
        ("(defun k () 1)", "(load-time-value (k))"),
    ],
)
def test_what_was_compiled_against_a_change_is_recompiled(make_system, definitions, use):
    app = make_system(a=definitions, b=f"{COUNTED}(defun user () {use})\n(defun other () 0)").load()
    app.sed("a", " 1)", " 2)")
    reply = app.eval("(list (user) *runs*)")
    assert reply.value == "(2 1)" and not drift(reply)
    assert "user" in reply.partition("Recompiled")[2] and "other" not in reply


def test_users_of_a_structure_follow_its_layout(make_system):
    app = make_system(a="(defstruct pt x y)", b="(defun y () (pt-y (make-pt :x 1 :y 2)))").load()
    reply = app.edit("a", "pt", "(defstruct pt z x y)")
    assert "Recompiled y" in reply and "Old instances of pt" in reply and "no warnings" in reply
    assert app.eval("(y)") == "=> 2"


def test_callers_that_a_new_parameter_breaks_are_named(make_system):
    users = "(defun bad () (add 1 2))\n(defun fine (list) (apply #'add list))"
    app = make_system(a="(defun add (a b) (+ a b))", b=users).load()
    reply = app.edit("a", "add", "(defun add (a b c) (+ a b c))")
    assert reply.partition("Now broken: ")[2].startswith(f"bad at {app.name}/b.lisp:2.")
    assert "no warnings" not in reply


def test_a_generic_function_may_change_its_parameters(make_system):
    app = make_system(a="(defgeneric size (x))", b="(defmethod size ((x integer)) 1)").load()
    app.sed("a", "(x)", "(x y)")
    app.sed("b", "((x integer)) 1", "((x integer) y) y")
    assert app.eval("(size 0 7)").value == "7"


def test_later_files_keep_their_data_and_redefinitions(make_system):
    app = make_system(
        a="(defmacro k () 1)\n" + RATE,
        b="(defparameter *db* (make-hash-table :size (k)))\n(defun mine () (k))",
        tests=check("(= 20 (rate))"),
    ).load()
    app.eval("(dotimes (i 1000) (setf (gethash i *db*) i)) (defun mine () :theirs)")
    app.edit("a", "rate", "(defun rate () 20)")
    app.edit("a", "k", "(defmacro k () 2)")
    assert is_green(reply := app.test()) and "mine" in drift(reply) and "*db*" in drift(reply)
    assert app.eval("(list (hash-table-count *db*) (mine))").value == "(1000 :THEIRS)"


@pytest.mark.parametrize(
    "wrapper", ["progn", "eval-when (:load-toplevel :execute)", "always", "both"]
)
def test_the_neighbours_in_a_wrapper_are_not_run_again(make_system, wrapper):
    app = make_system(
        a="(defvar *runs* 0)\n(defmacro always (&body body) `(progn ,@body))\n"
        "(defmacro both (a b c) `(progn ,@(list (copy-tree a) (copy-tree c)) (funcall 'list)))",
        b=f"({wrapper} (defparameter *db* 0)\n  (incf *runs*)\n  {RATE})",
    ).load()
    before = app.eval("(setf *db* 5) *runs*").value
    assert not app.edit("b", "rate", "(defun rate () 20)").is_error
    assert app.eval("(list *db* *runs* (rate))").value == f"(5 {before} 20)"


def test_a_variable_is_reset_only_when_its_value_form_changes(make_system):
    app = make_system(a="(defparameter *db* (list 1))", b="").load()
    app.eval("(push 0 *db*)")
    app.sed("a", "(list 1))", '\n  (list 1) ; why\n  "A docstring.")')
    assert app.eval("*db*").value == "(0 1)"
    app.sed("b", ")\n", ')\n(defparameter *db* (list 1) "A docstring.")')
    app.write("a.lisp", "(in-package :APP)")
    assert app.eval("*db*").value == "(0 1)"
    app.sed("b", "(list 1)", "(list 2)")
    assert (reply := app.eval("*db*")).value == "(2)" and "Reset *db*" in reply


def test_a_form_that_defines_nothing_runs_only_on_request(make_system):
    app = make_system(a="(defvar *x* 0)\n(setf *x* 1)").load()
    app.sed("a", "(setf *x* 1)", "(setf *x* 2)")
    assert (reply := app.eval("*x*")).value == "1" and "(setf *x* 2)" in drift(reply)
    assert app.system("sync") == "Ran (setf *x* 2)."
    assert app.eval("*x*") == "=> 2"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("(in-package :APP)\n(defun rate () 20)\n(defun half (", "a.lisp:3 cannot be read"),
        ("(in-package :APP)\n(defun rate () 20))", "a.lisp:2 cannot be read"),
        ("(in-package :APP)\n(defun rate () 20)\n(nowhere:f)", "NOWHERE"),
        ("(in-package :APP)\n(defun rate () (let ((1 2)) 20))", "a.lisp did not load"),
        (None, "a.lisp is missing"),
    ],
)
def test_a_broken_file_changes_nothing_and_gives_no_verdict(make_system, text, words):
    app = make_system(a=RATE, tests=check("(= 10 (rate))"))
    assert is_green(app.test())
    app.write("a.lisp", text) if text else (app.folder / "a.lisp").unlink()
    for _ in range(2):
        assert (reply := app.eval("(rate)")).value == "10" and words in drift(reply)
    assert (reply := app.test()).code == "compile-failed" and words in reply
    app.write("a.lisp", f"(in-package :APP)\n{RATE}")
    assert is_green(reply := app.test()) and not drift(reply)


def test_a_file_that_an_editor_has_emptied_removes_nothing(make_system):
    app = make_system(a=RATE).load()
    app.write("a.lisp", "")
    assert (reply := app.eval("(rate)")).value == "10" and "is empty" in drift(reply)


def test_files_and_dependencies_come_and_go_with_the_asd(make_system):
    app = make_system(a=COUNTED + RATE, b="(defun old () 1)", tests=check("(new)")).load()
    app.write("c.lisp", "(in-package :APP)\n(defun new () (alexandria:iota (rate)))")
    app.sed(f"{app.name}.asd", '(:file "b")', '(:file "c")')
    app.sed(f"{app.name}.asd", ":serial t", ':serial t :depends-on ("alexandria")')
    assert is_green(reply := app.test()) and not drift(reply)
    assert app.eval("(list (fboundp 'old) *runs*)") == "=> (NIL 1)"


def test_a_new_export_reaches_a_file_that_changed_with_it(make_system):
    user = "(defpackage :APP-user (:use :cl :APP))\n(in-package :APP-user)\n(defun f () (later))"
    app = make_system(a=RATE, b=user).load()
    app.sed("package", "(:export ", "(:export #:later")
    app.sed("a", RATE, "(defun later () 7)")
    assert app.eval(f"({app.name}-user::f)").value == "7"


def test_a_file_may_leave_its_system_come_back_and_be_deleted(make_system):
    app = make_system(a=RATE, b="(defun spare () 1)").load()
    asd = f"{app.name}.asd"
    for _ in range(2):
        app.sed(asd, '(:file "a") (:file "b")', '(:file "a")')
        assert app.eval("(fboundp 'spare)").value == "NIL"
        app.sed(asd, '(:file "a")', '(:file "a") (:file "b")')
        assert app.eval("(spare)").value == "1"
    app.sed(asd, '(:file "a") (:file "b")', '(:file "a")')
    (app.folder / "b.lisp").unlink()
    assert app.system("sync") == "Removed spare."


def test_a_file_that_was_only_edited_is_loaded_whole_when_it_is_listed(make_system):
    app = make_system(a="").load()
    app.write("b.lisp", f"(in-package :APP)\n{RATE}\n(defun other () 1)\n")
    app.edit("b", "rate", "(defun rate () 20)")
    app.sed(f"{app.name}.asd", '(:file "a")', '(:file "a") (:file "b")')
    assert app.eval("(list (rate) (other))").value == "(20 1)"


def test_a_system_that_asdf_has_cleared_keeps_its_definitions(make_system):
    app = make_system(a=f"{RATE}\n(defun gone ())").load()
    app.eval(f'(asdf:clear-system "{app.name}")')
    assert app.eval("(rate)") == "=> 10"
    app.sed("a", "(defun gone ())", "")
    assert app.load().eval("(fboundp 'gone)") == "=> NIL"


def test_a_system_that_is_thrown_away_leaves_no_drift(make_system, shared_bridge):
    app = System(*shared_bridge(), a=COUNTED + "(defvar *n* 1)").load()
    app.sed("a", COUNTED + "(defvar *n* 1)", "(defvar *n* 2)")
    assert drift(app.system("sync"))
    app.discard()
    make_system(a=RATE).load()


def test_a_system_that_eval_loaded_is_followed(make_system, start_agent):
    app = make_system(a=RATE, agent=start_agent())
    asd = app.folder / f"{app.name}.asd"
    app.agent.eval(
        f'(require :asdf) (asdf:load-asd "{asd}") (asdf:load-system "{app.name}")', timeout=300
    )
    app.sed("a", "10", "20")
    assert app.eval("(rate)") == "=> 20\n[note] Synced with the files. Compiled rate."


def test_a_file_that_load_loaded_is_followed(start_agent, project):
    agent, file = start_agent(), project / "plain.lisp"
    file.write_text(RATE)
    agent.eval('(load "plain.lisp")', timeout=300)
    file.write_text(RATE.replace("10", "20"))
    assert agent.eval("(rate)").value == "20"


def test_a_package_inferred_system_gains_a_file(start_agent, project):
    (project / "pis.asd").write_text(
        '(defsystem "pis" :class :package-inferred-system :depends-on ("pis/main"))'
    )
    main = (
        "(defpackage :pis/main (:use :cl {}))\n(in-package :pis/main)\n"
        + COUNTED
        + "(defun f () {})"
    )
    (project / "main.lisp").write_text(main.format("", "1"))
    agent = start_agent()
    assert not agent.call("lisp_system", action="load", timeout=300).is_error
    (project / "more.lisp").write_text(
        "(defpackage :pis/more (:use :cl) (:export #:g))\n(in-package :pis/more)\n(defun g () 2)"
    )
    (project / "main.lisp").write_text(main.format(":pis/more", "(g)"))
    assert not (reply := agent.call("lisp_system", action="load")).is_error and not drift(reply)
    assert agent.eval("(list (f) *runs*)", package="pis/main") == "=> (2 1)"
    more = project / "more.lisp"
    more.write_text(more.read_text().replace("(:export", "(:import-from :pis/main) (:export"))
    assert "depend on each other" in drift(agent.call("lisp_system", action="sync"))


@pytest.mark.parametrize("form", ['(error "No")', "(loop)"])
def test_other_calls_hear_that_a_sync_has_stopped(make_system, form):
    app = make_system(a="'end", tests=check("(= 1 1)")).load()
    app.sed("a", "'end", f'(unwind-protect (write-line "Begun") {form})')
    reply = app.agent.call("lisp_system", action="sync", timeout=0.5)
    job, heard = reply.job, reply
    while "Begun" not in heard:
        heard += app.agent.job("wait", job=job, timeout=0.1)
    if form == "(loop)":
        app.agent.job("interrupt", job=job)
    else:
        app.agent.job("wait", job=job)
    words = f"Job {job} has stopped in the debugger"
    evaluated, tested = app.eval("1"), app.test()
    assert evaluated.value == "1" and words in drift(evaluated)
    assert tested.code == "busy" and words in tested
    app.agent.debug("abort", job=job)
    app.sed("a", form, "")
    assert is_green(app.test())


@pytest.mark.parametrize("lisp", ["ecl", "clisp"])
def test_other_lisps_follow_too(make_system, start_agent, lisp):
    need(lisp)
    app = make_system(
        agent=start_agent("--profile", lisp),
        a="(defmacro k () 1)\n(defun gone ())",
        b=COUNTED + "(defun f () (k))",
    )
    if (reply := app.system("load")).is_error and reply.code == "unsupported":
        pytest.skip(f"{lisp} has no systems")
    app.sed("a", "1)\n(defun gone ())", "2)")
    assert app.eval("(list (f) *runs* (fboundp 'gone))").value == "(2 1 NIL)"
    for action in ("sync", "load"):
        assert "cannot tell what somebody else has redefined" in app.system(action)
    app.eval("(defun f () 3)")
    assert "Not as in the files: f." in drift(app.system("sync"))

    app.sed("b", "(defun f", '(error "No")\n(defun f')
    job = app.system("sync").job
    assert f"Job {job} has stopped in the debugger" in drift(app.eval("1"))
