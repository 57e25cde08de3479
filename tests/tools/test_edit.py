"""lisp_edit, add_dependency and changes: the file and the image stay together."""

import codecs
import os

import pytest

from swank_bridge import limits
from tests.support.agent import open_agent, open_ready_agent

APP = """\
#-common-lisp (error "Not here.")
(common-lisp:in-package :app)

(defvar *greeting* "λλλλλλλλλλλλλλλλλλλλλλλλλλλλλλλλλλλλλλλλλλλλλλλλλλ")
#+(or) (defun old ())

;; Adds.
(defun add (a b)
  (- a b)) ; Wrongly.

(let ((count 10))
  (defun tick () (incf count)))
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return tmp_path_factory.mktemp("project").resolve()


@pytest.fixture(scope="module")
def shared_agent(tmp_path_factory, project):
    with open_ready_agent(tmp_path_factory, "sbcl", cwd=project) as agent:
        agent.eval("(defpackage :app (:use :cl))", timeout=300)
        yield agent


@pytest.fixture
def file(project):
    path = project / "app.lisp"
    path.unlink(missing_ok=True)
    path.write_text(APP, encoding="utf-8")
    return path


@pytest.fixture
def edit(agent, file):
    return lambda action, name=None, code=None, file="app.lisp", **more: agent.call(
        "lisp_edit", file=file, action=action, name=name, code=code, **more
    )


def test_an_edit_reaches_the_file_and_the_image(agent, edit, file):
    reply = edit("replace", "add", "(defun add (a b)\n  (let ((c #.1))\n    (1+ (/ a b))))")
    assert "-  (- a b)) ; Wrongly." in reply and "Compiled and loaded: 1 style-warning" in reply
    assert f"{file}:9:9: style-warning" in reply
    assert agent.eval("(app::add 6 2)").value == "4"
    assert f"{file}:8:1" in agent.xref("app::add")
    assert f"{file}:10:" in agent.eval("(app::add 1 0)", on_error="abort")
    assert agent.eval("(boundp 'app::*greeting*)").value == "NIL"
    assert "DEFUN ADD, in APP  [as in app.lisp:8]" in agent.image("changes")


def test_an_edit_that_compacts_the_journal_is_replayed_from_its_file(start_agent, file):
    agent = start_agent("--project", file.parent)
    agent.eval("(defpackage :app (:use :cl))")
    agent.eval("(export ()) (export nil)" * (limits.JOURNAL_GROWTH // 2 - 1), timeout=300)
    agent.call("lisp_edit", file=str(file), action="replace", name="add", code="(defun add () 1)")
    file.write_text(file.read_text(encoding="utf-8").replace("() 1)", "() 2)"), encoding="utf-8")
    agent.image("restart", replay=True)
    assert agent.eval("(app::add)").value == "2"


def test_a_wrapped_definition_is_compiled_with_its_wrapper(agent, edit):
    edit("replace", "tick", "(defun tick () (decf count))")
    assert agent.eval("(app::tick)").value == "9"


def test_insertions_keep_comments_with_their_forms(edit, file):
    edit("insert_before", "add", "(defun before ())")
    edit("insert_after", "add", "(defun after ()) ; New.")
    text = file.read_text(encoding="utf-8")
    assert "(defun before ())\n\n;; Adds." in text
    assert "; Wrongly.\n\n(defun after ()) ; New.\n\n(let" in text
    assert "Removed before" in edit("delete", "before")


def test_a_form_that_a_guard_may_keep_out_is_named(edit, file):
    assert "only if #+(or) holds" in edit("replace", "old", "(defun old () 1)")
    assert "#+(or) (defun old () 1)" in file.read_text(encoding="utf-8")


def test_a_written_edit_that_the_image_lacks_says_so(agent, edit, file):
    lacks = "The file is changed, and the image is not"
    reply = edit("append", code="(defun broken () (let ((1 2))))")
    assert reply.code == "compile-failed" and lacks in reply and "+(defun broken" in reply
    assert agent.eval("(fboundp 'app::broken)").value == "NIL"
    assert lacks in edit("append", code="(defun later ())", compile=False)
    assert lacks in edit("append", code="(defun f ())", file="new.el")
    edit("append", code="(in-package :unloaded)", file="new.lisp", compile=False)
    reply = edit("append", code="(defun f ())", file="new.lisp")
    assert reply.code == "unknown-package" and lacks in reply and "lisp_system load" in reply


def test_an_error_in_loading_is_a_live_debugger(agent, edit):
    reply = edit("append", code='(defparameter *x* (progn (cerror "Go on." "Wait.") 5))')
    assert reply.is_error and "The file is changed" in reply
    assert "loaded" in agent.debug("restart", restart="continue", job=reply.job)
    assert agent.eval("app::*x*").value == "5"


def test_refusals_leave_the_file(edit, file, project, tmp_path):
    assert "line 2 lacks 1 )" in edit("replace", "add", "(defun add ()\n  (print 1\n  2)")
    assert edit("replace", "add", "; nothing").code == "bad-argument"
    assert edit("delete", "subtract").code == "not-found"
    (outside := tmp_path / "outside.lisp").write_text("(defun f ())")
    (project / "way-out.lisp").symlink_to(outside)
    for name in (str(outside), "way-out.lisp", os.path.relpath(outside, project)):
        assert "outside the project" in edit("delete", "f", file=name)
    file.chmod(0o444)
    assert "read-only" in edit("delete", "add")
    assert file.read_text(encoding="utf-8") == APP and outside.read_text() == "(defun f ())"


def test_a_broken_file_takes_only_the_edit_that_mends_it(edit, file):
    file.write_text(APP.replace("(- a b))", "(- a b)"), encoding="utf-8")
    assert "line 9 lacks 1 )" in edit("replace", "tick", "(defun tick ())")
    assert not edit("replace", "add", "(defun add (a b)\n  (- a b))").is_error
    assert file.read_text(encoding="utf-8") == APP


@pytest.mark.parametrize(
    ("mark", "encoding", "newline"),
    [
        (codecs.BOM_UTF8, "utf-8", "\r\n"),
        (b"", "latin-1", "\n"),
        (codecs.BOM_UTF16_LE, "utf-16-le", "\r\n"),
    ],
)
def test_every_other_byte_stays(agent, edit, file, project, mark, encoding, newline):
    def stored(word):
        text = f'(in-package :app) ; é\t\n(defun word ()\n  "{word}")\n\f\n;; End'
        return mark + text.replace("\n", newline).encode(encoding)

    file.write_bytes(stored("old"))
    file.chmod(0o751)
    (link := project / f"{encoding}.lisp").symlink_to(file)
    assert not edit("replace", "word", '(defun word ()\n  "né")', file=link.name).is_error
    assert file.read_bytes() == stored("né") and link.is_symlink()
    assert file.stat().st_mode & 0o777 == 0o751
    assert agent.eval("(app::word)").value == '"né"'
    assert edit("append", code='"λ"').is_error == (encoding == "latin-1")


def test_edits_at_once_are_all_kept(agent, file):
    calls = [
        agent.begin("lisp_edit", file="app.lisp", action="append", code=f"(defun n{n} () {n})")
        for n in range(8)
    ]
    assert not any(call.result().is_error for call in calls)
    assert all(f"(defun n{n} " in file.read_text(encoding="utf-8") for n in range(8))
    assert agent.eval("(+ (app::n3) (app::n7))").value == "10"


def test_no_project_means_no_writing(home, file):
    with open_agent(home, cwd="/") as agent:
        assert "--project" in agent.call("lisp_edit", file=str(file), action="delete", name="add")


def test_changes_compares_with_the_files(agent, file):
    agent.eval("(DEFUN add (a b) (- a b)) (defun tick () 0) (defun loose ())", package="app")
    agent.eval("(defun add ())", package="cl-user")
    changes = agent.image("changes")
    assert "DEFUN ADD, in APP  [as in app.lisp:8]" in changes
    assert "DEFUN TICK, in APP  [differs from app.lisp:12]" in changes
    assert "DEFUN LOOSE, in APP  [in no file]" in changes
    assert "DEFUN ADD, in COMMON-LISP-USER  [in no file]" in changes


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("", '\n  :depends-on ("uiop")'),
        (" :depends-on nil", ' :depends-on ("uiop")'),
        (" :depends-on (#:asdf)", " :depends-on (#:asdf #:uiop)"),
        ("\n :depends-on (\n  :asdf)", "\n :depends-on (\n  :asdf\n  :uiop)"),
        (' :depends-on ((:version "uiop" "1"))', ' :depends-on ((:version "uiop" "1"))'),
    ],
)
def test_add_dependency(agent, project, before, after):
    (asd := project / "app.asd").write_text(f'(defsystem "app")\n(defsystem "app/x"{before})\n')
    reply = agent.call("lisp_system", action="add_dependency", system="app/x", dependency=":UIOP")
    assert not reply.is_error, reply
    assert asd.read_text() == f'(defsystem "app")\n(defsystem "app/x"{after})\n'
    assert "uiop" in agent.call("lisp_system", action="describe", system="app/x")


@pytest.mark.parametrize(("system", "dependency"), [("a", "a"), ("a", 'b") (c'), ("none", "b")])
def test_add_dependency_refuses(agent, system, dependency):
    reply = agent.call("lisp_system", action="add_dependency", system=system, dependency=dependency)
    assert reply.code in ("bad-argument", "not-found")
