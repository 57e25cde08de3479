"""What the agent changes in Emacs can be taken back, and made again."""

import itertools
import re

import pytest

from tests.support.agent import open_ready_agent

HEAD = ";;; -*- lexical-binding: t -*-\n"
_numbers = itertools.count()


class Emacs:
    """An agent in whose code and replies `$` stands for a prefix that no other test has."""

    def __init__(self, agent, project):
        self.agent, self.prefix = agent, f"u{next(_numbers)}-"
        self.file = project / f"{self.prefix}lib.el"

    def call(self, tool, **arguments):
        given = {key: value.replace("$", self.prefix) for key, value in arguments.items()}
        return self.agent.call(tool, **given).replace(self.prefix, "$")

    def eval(self, code):
        return self.call("lisp_eval", code=code)

    def value(self, code):
        return re.search(r"^=> (.*)$", self.eval(f"(ignore-errors {code})"), re.MULTILINE)[1]

    def change(self, label):
        """Return the number and the rest of the line that `changes` has for it."""
        listed = self.call("lisp_image", action="changes")
        return re.search(rf"^  (\d+): {re.escape(label)}(.*)$", listed, re.MULTILINE).groups()

    def undo(self, label=None):
        which = {"change": self.change(label)[0]} if label else {}
        return self.call("lisp_image", action="undo", **which)

    def write(self, code):
        self.file.write_text(f"{HEAD}{code}\n".replace("$", self.prefix))

    def load(self, code):
        self.write(code)
        assert self.value(f'(load "{self.file}" nil t)') == "t"

    def edit(self, action, **arguments):
        return self.call("lisp_edit", file=self.file.name, action=action, **arguments)

    def drift(self):
        reply = self.call("lisp_system", action="sync")
        return [line for line in reply.splitlines() if line.startswith("[drift]") and "$" in line]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return tmp_path_factory.mktemp("undo")


@pytest.fixture(scope="module")
def running(tmp_path_factory, project):
    flags = ("--profile", "emacs", "--project", project)
    with open_ready_agent(tmp_path_factory, "emacs", *flags) as agent:
        yield agent


@pytest.fixture
def emacs(running, project):
    yield Emacs(running, project)
    running.tidy()


F = "(defun $f () 1)"
METHODS = "(cl-defmethod $g (_) 'any) (cl-defmethod $g ((_ integer)) 'old)"
CLASS = "(require 'eieio) (defclass $c () ((a :initform 1 :accessor $a))) (defvar $o ($c))"
OPTION = """(defvar $seen nil)
(defcustom $v 1 "" :type 'integer :set (lambda (name new) (set name (setq $seen new))))"""
FACE = '(defface $face \'((t :weight bold)) "")'


@pytest.mark.parametrize(
    ("before", "change", "probe"),
    [
        ("", F, "(fboundp '$f)"),
        ("(let ((n 0)) (defun $f () n) (setq n 5))", F, "($f)"),
        (F, "(defmacro $f () 2)", "($f)"),
        (F, "(defalias '$f #'ignore)", "($f)"),
        (F, "(mapc #'fmakunbound '($f))", "($f)"),
        (F, "(setf (symbol-function '$f) #'ignore)", "($f)"),
        (F + "(defmacro $make (name) `(defun ,name () 2))", "($make $f)", "($f)"),
        (F + "(advice-add '$f :filter-return #'1+)", "(defun $f () 5)", "($f)"),
        (F, "(advice-add '$f :around (lambda (_) 7))", "($f)"),
        (F + "(advice-add '$f :filter-return #'1+)", "(advice-remove '$f #'1+)", "($f)"),
        (F, "(add-function :filter-return (symbol-function '$f) #'1+)", "($f)"),
        (F, "(trace-function '$f)", "(advice--p (symbol-function '$f))"),
        ("", "(cl-defmethod $g ((_ string)) 1)", "(list (fboundp '$g) (cl-generic-p '$g))"),
        (METHODS, "(cl-defmethod $g ((_ integer)) 'new)", "($g 1)"),
        (METHODS, "(cl-defmethod $g :around (_) 'new)", "($g 1)"),
        (METHODS, "(defun $g (_) 'plain)", "($g 1)"),
        ("", "(cl-defstruct $s a)", "(list (fboundp 'make-$s) (and (cl-find-class '$s) t))"),
        ("(cl-defstruct $s a)", "(cl-defstruct $s b a)", "(list (make-$s :a 1) (fboundp '$s-b))"),
        (CLASS, "(defclass $c () ((b :initform 2) (a :initform 3)))", "(list ($a $o) ($a ($c)))"),
        ("", "(defvar $v 1)", "(list (boundp '$v) (special-variable-p '$v))"),
        ("(defconst $v (make-hash-table)) (puthash 1 2 $v)", "(defconst $v 0)", "(gethash 1 $v)"),
        ("(defvar $v '(1))", "(push 1 $v)", "$v"),
        ("(defvar $v 1)", "(setq-default $v 2)", "$v"),
        ("(defvar $v 1)", "(makunbound '$v)", "$v"),
        (OPTION, "(customize-set-variable '$v 2)", "(list $v $seen)"),
        ("(defvar $v '(a b c))", "(remove-hook '$v 'b)", "$v"),
        ("(defvar $v '(a))", "(add-to-list '$v '(b . 1) t)", "$v"),
        ("(defvar $v 1)", "(setq-local $v 2)", "(list $v (local-variable-p '$v))"),
        ("(put '$f 'size 1)", "(put '$f 'size 2)", "(get '$f 'size)"),
        ("", '(global-set-key (kbd "C-f") #\'ignore)', '(key-binding (kbd "C-f"))'),
        (FACE, "(set-face-attribute '$face nil :weight 'light)", "(face-attribute '$face :weight)"),
        ("(require 'ert)", "(ert-deftest $test () t)", "(ert-test-boundp '$test)"),
        ("", '(define-minor-mode $mode "")', "(list (fboundp '$mode) (boundp '$mode-hook))"),
    ],
)
def test_a_change_is_taken_back(emacs, before, change, probe):
    assert emacs.eval(f"{before} t").startswith("=> t")
    old = emacs.value(probe)
    emacs.eval(change)
    assert emacs.value(probe) != old
    assert re.match(r"Undid .*\. (Put back|Removed) ", emacs.undo())
    assert emacs.value(probe) == old


@pytest.mark.parametrize(
    ("before", "change", "probe"),
    [
        (FACE, FACE.replace("bold", "light"), "(face-attribute '$face :weight)"),
        (OPTION, OPTION.replace("$v 1", "$v 2"), "(list $v (get '$v 'standard-value))"),
        ("(cl-defstruct $s a)", "(cl-defstruct $s b a)", "(list (make-$s :a 1) (fboundp '$s-b))"),
        (
            "(require 'ert) (ert-deftest $test () 1)",
            "(ert-deftest $test () 2)",
            "(sxhash-eq (ert-get-test '$test))",
        ),
    ],
)
def test_compiled_code_is_one_change(emacs, before, change, probe):
    emacs.eval(before)
    old = emacs.value(probe)
    emacs.call("lisp_compile", code=F + change)
    assert emacs.value(probe) != old
    emacs.undo()
    assert emacs.value(probe) == old and emacs.value("(fboundp '$f)") == "nil"


def test_changes_say_whose_definition_was_replaced(emacs):
    emacs.load(F + "(defvar $v 1)")
    emacs.eval("(defun $f () 2) (setq $v 2) (defun animate-birthday-present ())")
    assert "replaced $f (from $lib.el)" in emacs.change("defun $f")[1]
    assert "replaced $v (was 1; from $lib.el)" in emacs.change("setq $v")[1]
    assert "(an autoload from animate)" in emacs.change("defun animate-birthday-present")[1]


def test_newer_work_stays(emacs):
    emacs.eval("(defun $redefine () (fset '$g (lambda () 'theirs)) (setq $w 'later))")
    emacs.eval(F + "(defun $g () 1) (defvar $v 1) (setq $v 2) (defvar $w 1) ($redefine)")
    emacs.eval("(add-hook '$hook 'one) (add-hook '$hook 'two)")
    first = emacs.change("defun $f")[0]
    emacs.eval("(defun $f () 2)")
    assert "$f stays as a later" in emacs.call("lisp_image", action="undo", change=first)
    assert "$g has been changed again" in emacs.undo("defun $g")
    assert "$v stays" in emacs.undo("defvar $v")
    handle = re.search(r"handle (\w+)", emacs.undo("defvar $w"))[1]
    assert "later" in emacs.call("lisp_inspect", handle=handle)
    emacs.undo("add-hook '$hook 'one")
    assert emacs.value("(list ($f) ($g) $v (special-variable-p '$v) $hook)") == (
        "(2 theirs 2 t (two))"
    )
    emacs.undo("defun $f")
    emacs.undo("setq $v")
    assert emacs.value("(list (fboundp '$f) (special-variable-p '$v))") == "(nil nil)"


def test_the_variable_behind_an_alias_keeps_its_value(emacs):
    emacs.eval("(defvar $v 1) (defvaralias '$w '$v)")
    assert "$w could not be put back" in emacs.undo()
    assert emacs.value("$v") == "1"


def test_a_variable_that_cannot_be_removed_is_named(emacs):
    emacs.eval("(defvar-local $v 1)")
    reply = emacs.undo()
    assert "$v could not be put back" in reply and "Removed" not in reply
    assert emacs.value("(list $v (special-variable-p '$v))") == "(1 t)"


def test_a_constant_that_its_file_has_changed_since_stays(emacs):
    emacs.load("(defconst $v 1)")
    emacs.eval("(defconst $v 2)")
    emacs.write("(defconst $v 3)")
    assert emacs.value("$v") == "3"
    assert "$v has been changed again" in emacs.undo()
    assert emacs.value("$v") == "3" and not emacs.drift()


def test_a_form_that_fails_halfway_is_a_change(emacs):
    emacs.eval("(defvar $v 1)")
    emacs.eval('(let () (setq $v 2) (error "Halfway"))')
    emacs.agent.tidy()
    assert "Put back $v" in emacs.undo()


def test_users_of_a_macro_are_recompiled(emacs):
    emacs.load("(defmacro $m () 1) (defun $f () ($m))")
    emacs.eval("(defmacro $m () 2)")
    emacs.write("(defmacro $m () 1) (defun $f () (list ($m)))")
    emacs.call("lisp_compile", code="(defun $g () ($m))")
    assert emacs.value("(list ($f) ($g))") == "((2) 2)"
    assert "Recompiled $f, $g" in emacs.undo("defmacro $m")
    assert emacs.value("(list ($f) ($g))") == "((1) 1)" and not emacs.drift()
    assert "Removed $g" in emacs.undo("defun $g")


def test_what_comes_back_is_not_older_than_the_files(emacs):
    emacs.load("(defmacro $m () 1) (defun $f () ($m)) (cl-defgeneric $g (_) 1)")
    emacs.eval("(defun $f () 'mine) (cl-defmethod $g (_) 2)")
    assert emacs.drift()
    emacs.write("(defmacro $m () 2) (defun $f () ($m)) (cl-defgeneric $g (_) 1)")
    emacs.undo()
    emacs.undo()
    assert emacs.value("(list ($f) ($g 0))") == "(2 1)" and not emacs.drift()


@pytest.mark.parametrize(
    "edit",
    [
        {"action": "replace", "name": "$f", "code": "(defun $f () 2)"},
        {"action": "replace", "name": "$m", "code": "(defmacro $m () 2)"},
        {"action": "replace", "name": "$table", "code": "(defconst $table nil)"},
        {"action": "delete", "name": "$f"},
        {"action": "insert_after", "name": "$f", "code": "(defvar $new 1)"},
        {"action": "insert_after", "name": "$f", "code": "(add-hook '$hook #'$f)"},
        {"action": "insert_after", "name": "$f", "code": "(setq $hook '(1))"},
    ],
)
def test_an_edit_is_undone_in_the_file_and_the_image(emacs, edit):
    emacs.load(
        "(defvar $hook nil)\n(defconst $table (make-hash-table))\n"
        "(defmacro $m () 1)\n(defun $f () ($m))"
    )
    emacs.eval("(puthash 1 2 $table)")
    text, probe = emacs.file.read_text(), "(list ($f) (gethash 1 $table) $hook (boundp '$new))"
    emacs.edit(**edit)
    assert emacs.value(probe) != "(1 2 nil nil)"
    assert emacs.undo().startswith("Undid")
    assert emacs.file.read_text() == text
    assert emacs.value(probe) == "(1 2 nil nil)" and not emacs.drift()


def test_undoing_an_edit_leaves_a_later_definition(emacs):
    emacs.load(F)
    emacs.edit("replace", name="$f", code="(defun $f () 2)")
    edit = emacs.change("defun $f")[0]
    emacs.eval("(defun $f () 3)")
    assert "$f stays" in emacs.call("lisp_image", action="undo", change=edit)
    assert emacs.value("($f)") == "3" and emacs.drift()
    emacs.undo()
    assert emacs.value("($f)") == "1" and not emacs.drift()


def test_the_values_that_a_compiled_file_reset_come_back(emacs):
    emacs.load("(defconst $v (list 1))")
    emacs.eval("(setcar $v 2)")
    emacs.call("lisp_compile", file=emacs.file.name)
    assert "Put back $v. The file's definitions stay." in emacs.undo()
    assert emacs.value("$v") == "(2)"


def test_old_values_are_dropped_when_they_hold_too_much(emacs):
    emacs.eval("(defvar $v (make-string 70000000 ?a)) (setq $w $v) (setq $v 1) (setq $w 1)")
    assert "no longer keeps" in emacs.undo("setq $v")
    assert "Put back $w" in emacs.undo("setq $w")


def test_replay_gives_the_image_that_was_lost(start_agent, tmp_path):
    emacs = Emacs(start_agent("--profile", "emacs", "--project", tmp_path), tmp_path)
    emacs.load(F)
    emacs.edit("replace", name="$f", code="(defun $f () 2)")
    emacs.call("lisp_compile", code="(defun $fast () 1)")
    emacs.eval("""
        (defvar $runs 0) (defvar $v 1) (defun $count () (setq $runs (1+ $runs)))
        (setq $v (list ($count) "a")) (+ 40 2) (defvar $saved *) (setq $table (make-hash-table))
        (defun $gone ()) (mapc #'fmakunbound '($gone)) (macroexpand-1 '(defun $never ()))
        (ignore-errors (require 'ring)) (add-to-list '$v 'last t) (defun $undone ())""")
    emacs.undo()
    reply = emacs.agent.image("restart", replay=True)
    assert "0 failed" in reply and f"make it again: setq {emacs.prefix}table." in reply
    assert emacs.value("(list ($f) $runs $v $saved (featurep 'ring))") == '(2 0 (1 "a" last) 42 t)'
    assert emacs.value("(seq-filter #'fboundp '($gone $never $undone))") == "nil"
    assert emacs.value("(byte-code-function-p (symbol-function '$fast))") == "t"
    assert "Put back $gone" in emacs.undo("remove $gone")
