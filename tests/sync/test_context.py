"""A form is read and compiled as its file would have it."""

import pytest

from tests.sync.conftest import check, drift, is_green

EARLY = "(eval-when (:compile-toplevel :load-toplevel :execute)"
DOLLAR = f"""{EARLY}
  (setf *readtable* (copy-readtable))
  (set-macro-character #\\$ (lambda (in c) (declare (ignore c)) (* 2 (read in t nil t)))))"""
DOUBLES = "(*read-default-float-format* 'double-float)"
AROUND = f":around-compile (lambda (next) (let ({DOUBLES}) (funcall next)))"


@pytest.mark.parametrize("by_tool", [True, False])
@pytest.mark.parametrize(
    ("options", "above", "body", "value"),
    [
        ("", "", "(pathname-name #.(or *compile-file-truename* *load-truename*))", '"a"'),
        (
            "",
            f"{EARLY} (setf *read-default-float-format* 'double-float))",
            "(type-of 1.5)",
            "DOUBLE-FLOAT",
        ),
        ("", DOLLAR, "$21", "42"),
        (
            ':depends-on ("cl-interpol")',
            "(cl-interpol:enable-interpol-syntax)",
            '#?"a${(+ 1 2)}"',
            '"a3"',
        ),
        (AROUND, "", "(type-of 1.5)", "DOUBLE-FLOAT"),
        (
            "",
            "(declaim (optimize (debug 3)))",
            "(macrolet ((p (&environment e) (sb-c::policy e debug))) (p))",
            "3",
        ),
        ("", "(eval-when (:compile-toplevel) (defmacro k () 7))", "(k)", "7"),
    ],
    ids=["path", "floats", "character", "interpol", "around", "policy", "early"],
)
def test_the_files_settings_apply(make_system, by_tool, options, above, body, value):
    app = make_system(options=options, a=f"{above}\n(defun f () :old)").load()
    app.agent.eval("(setf *read-default-float-format* 'single-float *print-case* :upcase)")
    if by_tool:
        assert not (reply := app.edit("a", "f", f"(defun f () {body})")).is_error, reply
    else:
        app.sed("a", ":old", body)
    assert app.eval("(f)").value == value


def test_what_only_the_compiler_had_is_there_when_the_fasl_was_cached(make_system):
    app = make_system(
        a="""(eval-when (:compile-toplevel :execute)
          (defvar *factor* 2)
          (defmacro k () 7)
          (defun twice (in c n) (declare (ignore c n)) (* *factor* (read in t nil t)))
          (setf *readtable* (copy-readtable))
          (set-dispatch-macro-character #\\# #\\L #'twice))
        (defparameter *kept* (list #L1))
        (defun f () (list (k) #L1))""",
        tests=check("(eql 7 (first (f)))"),
    )
    assert is_green(app.test())
    app.agent.image("restart", timeout=300)
    assert "Synced" not in app.system("load")
    app.eval("(push 0 *kept*)")
    app.sed("a", "(k) #L1", "(k) #L21")
    assert app.eval("(list (f) *kept*)").value == "((7 42) (0 2))"
    assert is_green(reply := app.test()) and not drift(reply), reply


def test_a_systems_own_method_around_compiling_applies(make_system):
    app = make_system(a="(defun f () 1)")
    method = f"""(defclass exact (cl-source-file) ())
        (defmethod perform :around ((o compile-op) (c exact))
          (let ({DOUBLES}) (call-next-method)))"""
    app.sed(
        f"{app.name}.asd",
        f'(defsystem "{app.name}" ',
        method + '(defsystem "APP" :default-component-class exact ',
    )
    app.load().sed("a", " 1)", " 1.5)")
    assert app.eval("(f)").value == "1.5d0"


def test_a_call_that_names_a_package_reads_as_its_files_do(make_system):
    app = make_system(a=DOLLAR).load()
    assert app.eval("$4") == "=> 8"
    assert app.agent.eval("'$4") == "=> $4"


def test_a_changed_reader_macro_changes_the_forms_that_use_it(make_system):
    app = make_system(a=DOLLAR + "\n(defun f () $1)").load()
    app.sed("a", "(* 2", "(* 3")
    assert app.eval("(f)").value == "3"


def test_a_file_may_gain_the_package_and_the_syntax_that_it_needs(make_system):
    app = make_system(a="(defun f () 1)").load()
    reader = f"{EARLY} (defun twice (in c) (declare (ignore c)) (* 2 (read in t nil t))))"
    syntax = f"{EARLY} (setf *readtable* (copy-readtable)) (set-macro-character #\\$ #'twice))"
    app.write(
        "a.lisp",
        f"(defpackage :fresh (:use :cl))\n(in-package :fresh)\n{reader}\n{syntax}\n(defun f () $2)",
    )
    assert app.agent.eval("(f)", package="fresh").value == "4"


def test_in_package_inside_eval_when(make_system):
    app = make_system(a="")
    app.write("a.lisp", f"{EARLY} (in-package :APP))\n(defun f () 1)\n")
    app.load().edit("a", "f", "(defun f () 2)")
    assert app.eval("(list (f) (fboundp 'cl-user::f))") == "=> (2 NIL)"


def test_of_two_definitions_the_later_wins(make_system):
    app = make_system(a="(defun a () 0)\n(defun b () :later)").load()
    reply = app.edit("a", "a", "(defun b () :earlier)", "insert_before")
    assert "the last wins: b" in reply and app.eval("(b)") == "=> :LATER"
    app.sed("a", "(defun b () :later)", "")
    assert app.eval("(b)").value == ":EARLIER"


@pytest.mark.parametrize(
    ("first", "encoding"),
    [(";; -*- coding: windows-1252 -*-\n", "cp1252"), ("", "utf-8-sig")],
)
def test_a_file_is_decoded_as_lisp_source_reads_it(start_agent, project, first, encoding):
    agent, file = start_agent(), project / "euro.lisp"
    file.write_bytes(f'{first}(defun euro () "€")\r\n'.encode(encoding))
    assert (
        agent.call("lisp_compile", file="euro.lisp", timeout=300)
        == "Compiled and loaded: no warnings."
    )
    assert agent.eval("(euro)") == '=> "€"'
    file.write_bytes(f'{first}(defun euro () "€€")\r\n'.encode(encoding))
    assert agent.eval("(euro)").value == '"€€"'


def test_a_file_that_a_build_decodes_otherwise_is_drift(make_system):
    app = make_system(a='(defun word () "e")', tests=check("(stringp (word))")).load()
    file = app.folder / "a.lisp"
    text = file.read_text()
    for changed, encoding, words in (
        (text, "utf-8-sig", "byte order mark of"),
        (text.replace('"e"', '"é"'), "latin-1", "Not in the encoding"),
        (";; -*- coding: latin-1 -*-\n" + text.replace('"e"', '"é"'), "utf-8", "in another"),
        (f"{text}; é", "latin-1", None),
        (text.replace('"e"', '"é"').replace("\n", "\r\n"), "utf-8", None),
    ):
        file.write_bytes(changed.encode(encoding))
        assert is_green(reply := app.test()), reply
        assert words in drift(reply) if words else not drift(reply), reply
        assert drift(app.system("sync")) == drift(reply)

    file.write_text(text, encoding="utf-8-sig")
    assert "byte order mark of a.lisp" in app.system("load", clean=True)


def test_a_file_in_utf_16_compiles_and_is_said_not_to_be_followed(start_agent, project):
    agent, file = start_agent(), project / "euro.lisp"
    file.write_text('(defun euro () "€")', encoding="utf-16")
    assert not agent.call("lisp_compile", file="euro.lisp", timeout=300).is_error
    assert agent.eval("(euro)").value == '"€"'
    file.write_text('(defun euro () "€€")', encoding="utf-16")
    assert (reply := agent.eval("(euro)")).value == '"€"' and "Save it as UTF-8" in reply


@pytest.mark.parametrize(
    ("before", "code", "restart"),
    [
        ("(defconstant +c+ 1)", "(defconstant +c+ 2)", "CONTINUE"),
        (
            "(defpackage :p (:use)) (defpackage :q (:use :p)) (defvar q::x 1)",
            "(eval-when (:compile-toplevel :load-toplevel) (export 'p::x :p))",
            "TAKE-NEW",
        ),
    ],
)
def test_code_that_loads_after_a_restart_is_said_to_have(start_agent, before, code, restart):
    agent = start_agent()
    agent.eval(before, timeout=300)
    assert agent.call("lisp_compile", code=code, timeout=300).job
    assert "Compiled and loaded" in agent.debug("restart", restart=restart)


def test_an_export_that_really_conflicts_stops_in_the_debugger(make_system):
    user = "(defpackage :APP-user (:use :cl :APP))\n(in-package :APP-user)\n(defun rate () 2)"
    app = make_system(a="(defun rate () 1)", b=user).load()
    reply = app.edit("package", app.name, f"(defpackage :{app.name} (:use :cl) (:export #:rate))")
    assert "NAME-CONFLICT" in reply and "Nothing was loaded" not in reply
    assert "Compiled and loaded" in app.agent.debug("restart", restart="TAKE-NEW")
