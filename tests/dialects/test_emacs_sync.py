"""An Emacs follows the project's files, and its verdicts say where it does not."""

import subprocess
from pathlib import Path

import pytest

from tests.support.agent import environment
from tests.support.machine import eventually, need

ELISP = Path(__file__).parents[2] / "elisp"
HEAD = ";;; -*- lexical-binding: t -*-\n"
GREEN, RED = "1 passed, 0 failed", "0 passed, 1 failed"


class Shop:
    """A project of libraries that are loaded in order, and one test."""

    def __init__(self, folder, check, **libraries):
        self.folder, self.agent = folder, None
        for name, code in libraries.items():
            self.write(name, f"{code}\n(provide '{name})")
        needs = "".join(f"(require '{name})\n" for name in ("ert", *libraries))
        self.write("shop-tests", f"{needs}(ert-deftest check () (should {check}))")

    def write(self, name, code):
        (self.folder / f"{name}.el").write_text(f"{HEAD}{code}\n")

    def change(self, name, old, new):
        file = self.folder / f"{name}.el"
        assert old in file.read_text()
        file.write_text(file.read_text().replace(old, new))

    def edit(self, action, name=None, code=None, file="lib.el"):
        given = {key: value for key, value in {"name": name, "code": code}.items() if value}
        return self.agent.call("lisp_edit", file=file, action=action, **given)

    def eval(self, code):
        return self.agent.eval(code)

    def test(self):
        return self.agent.call("lisp_test")

    def sync(self):
        return self.agent.call("lisp_system", action="sync")


def is_plainly(verdict, reply):
    return verdict in reply and "[drift]" not in reply


def drift(reply):
    return reply.find_one(r"^\[drift\] (.*)$")


@pytest.fixture
def shop(start_agent, project):
    def make(check, *flags, verdict=GREEN, **libraries):
        need("emacs")
        made = Shop(project, check, **libraries)
        made.agent = start_agent("--profile", "emacs", "--project", project, *flags)
        assert is_plainly(verdict, made.test())
        return made

    return make


def test_a_change_on_disk_is_taken_before_code_runs(shop):
    it = shop("(rate)", lib="(defun rate () 10)\n(defun other () 1)")
    it.change("lib", "10", "20")
    assert it.eval("(rate)") == "=> 20\n[note] Synced lib.el: rate."
    assert it.eval("(rate)") == "=> 20"
    it.change("lib", "(defun other () 1)", ";; Why.\n(defun other ()\n  1)")
    assert it.eval("(rate)") == "=> 20"


def test_without_sync_a_change_is_only_named(shop):
    it = shop("(rate)", "--no-sync", lib="(defun rate () 10)")
    it.change("lib", "10", "20")
    reply = it.eval("(rate)")
    assert reply.value == "10" and "lib.el (rate): lisp_system sync" in drift(reply)
    it.change("lib", "20", "10")
    assert it.eval("(rate)") == "=> 10"
    it.change("lib", "10", "30")
    assert it.sync() == "Synced lib.el: rate."
    assert it.eval("(rate)") == "=> 30"


def test_a_function_mended_only_in_the_image_is_drift(shop):
    it = shop("(= (rate) 2)", verdict=RED, lib="(defun rate () 1)")
    it.eval("(defun scratch () 1)")
    assert is_plainly(RED, it.test())
    for mend in ("(defun rate () 2)", "(setf (symbol-function 'rate) (lambda () 2))"):
        it.eval(mend)
        reply = it.test()
        assert GREEN in reply and "rate" in drift(reply)
        it.eval("(defun rate () 1)")
        assert is_plainly(RED, it.test())
    it.eval("(defun rate () 2)")
    it.change("lib", "1)", "2)")
    assert is_plainly(GREEN, it.test())


@pytest.mark.parametrize(
    ("mend", "named"),
    [("(defun missing () 2)", "missing"), ("(advice-add 'rate :override #'+)", "advice on rate")],
)
def test_what_only_the_image_has_is_drift(shop, mend, named):
    it = shop("(rate)", verdict=RED, lib="(defun rate () (missing))")
    it.eval(mend)
    reply = it.test()
    assert GREEN in reply and f"in no file: {named}" in drift(reply)


def test_a_renamed_function_is_gone_and_its_callers_are_named(shop):
    it = shop("(caller)", lib="(defun old-name () 1)\n(defun caller () (old-name))")
    reply = it.edit("replace", "old-name", "(defun new-name () 1)")
    assert "Removed old-name. Now broken, since old-name is gone: caller." in reply
    assert is_plainly(RED, it.test())


METHODS = """(cl-defgeneric price (n) n)
(cl-defmethod price :around ((n integer)) (* 2 (cl-call-next-method)))
(defun helper () 4)"""


@pytest.mark.parametrize("by_edit", [True, False])
@pytest.mark.parametrize("line", [3, 4])
def test_a_deleted_definition_leaves_the_image(shop, by_edit, line):
    it = shop("(= (price 2) (helper))", lib=METHODS)
    form = METHODS.splitlines()[line - 2]
    if by_edit:
        assert "Removed" in it.edit("delete", f"@{line}")
    else:
        it.change("lib", form, "")
    assert is_plainly(RED, it.test())
    it.change("lib", "(provide", f"{form}\n(provide")
    assert is_plainly(GREEN, it.test())


@pytest.mark.parametrize("by_edit", [True, False])
def test_a_changed_variable_keeps_its_value(shop, by_edit):
    it = shop("(= lib-limit 5)", lib="(defvar lib-limit 5)")
    if by_edit:
        assert not it.edit("replace", "lib-limit", "(defvar lib-limit 50)").is_error
    else:
        it.change("lib", "5", "50")
    reply = it.test()
    assert GREEN in reply and "lib-limit (5, where the file has 50)" in drift(reply)
    it.change("lib", "50", '5 "Only its text is new."')
    assert is_plainly(GREEN, it.test())
    it.change("lib", "lib-limit 5", "lib-limit (* 5 10)")
    it.agent.call("lisp_compile", code="(defvar lib-limit (* 5 10))")
    assert is_plainly(RED, it.test())


def test_a_function_in_a_file_that_nothing_loads_is_drift(shop):
    it = shop("(extra)", verdict=RED, lib="")
    assert "Nothing has loaded new.el" in it.edit(
        "append", code="(defun extra () t)", file="new.el"
    )
    reply = it.test()
    assert GREEN in reply and "extra (new.el)" in drift(reply)
    it.edit("append", code="(provide 'new)", file="new.el")
    it.change("lib", "(provide", "(require 'new) (provide")
    assert is_plainly(GREEN, it.test())


@pytest.mark.parametrize(
    "code",
    [
        "(defmacro k () 1)",
        "(defsubst k () 1)",
        "(define-inline k () (inline-quote 1))",
        "(defmacro k () (expand))\n(defun expand () (deeper))\n(defun deeper () 1)",
        "(defmacro inner () 1)\n(defmacro k () '(inner))",
    ],
)
def test_users_of_what_is_built_in_are_recompiled(shop, code):
    it = shop("(= (user) 1)", lib=code, use="(defun user () (k))\n(defun bystander () 0)")
    it.agent.call("lisp_compile", file="use.el")
    it.change("lib", "1)", "2)")
    reply = it.eval("(list (user) (byte-code-function-p (symbol-function 'user)))")
    assert reply.value == "(2 t)" and "user" in reply.find_one("Recompiled (.*)")
    assert "bystander" not in reply and is_plainly(RED, it.test())


def test_an_edit_recompiles_users_even_in_an_earlier_file(shop):
    it = shop("(= (user) 1)", use="(defun user () (k))", lib="(defmacro k () 1)")
    for value in "23":
        assert "Recompiled user." in it.edit("replace", "k", f"(defmacro k () {value})")
        assert it.eval("(user)") == f"=> {value}"


def test_a_macro_that_defines_takes_its_definitions_along(shop):
    maker = '(defmacro def-one (name) `(defun ,(intern (format "old-%s" name)) () 1))'
    it = shop("(old-a)", lib=f"{maker}\n(def-one a)\n(def-one b)")
    it.change("lib", "(def-one b)", "")
    assert it.eval("(fboundp 'old-b)").value == "nil"
    it.change("lib", "old-%s", "new-%s")
    assert it.eval("(list (fboundp 'old-a) (new-a))").value == "(nil 1)"
    assert is_plainly(RED, it.test())


def test_users_of_a_structure_are_recompiled(shop):
    lib = "(require 'cl-lib)\n(cl-defstruct pt x y w)"
    it = shop("(= (why (make-pt :x 1 :y 2)) 2)", lib=lib, use="(defun why (p) (pt-y p))")
    it.change("lib", "x y w", "z x y")
    reply = it.test()
    assert is_plainly(GREEN, reply) and "Recompiled why, check." in reply
    assert "Removed pt-w." in reply and "Instances of pt" in reply


def test_callers_with_too_few_arguments_are_named(shop):
    lib = "(defun add (a b) (+ a b))\n(defun two () (add 1 1))\n(defun no () (let ((add 1)) add))"
    it = shop("(two)", lib=lib)
    assert "broken" not in it.edit("replace", "add", "(defun add (a b &optional _c) (+ a b))")
    assert "arguments to add: two." in it.edit("replace", "add", "(defun add (a b c) (+ a b c))")


def test_an_experiment_with_a_macro_does_not_outlast_it(shop):
    it = shop("(= (user) 1)", lib="(defmacro k () 1)", use="(defun user () (k))")
    it.eval("(defmacro k () 99)")
    it.change("use", "(k)", "(+ (k))")
    reply = it.test()
    assert RED in reply and "files: k." in drift(reply)
    it.agent.call("lisp_compile", file="lib.el")
    assert is_plainly(GREEN, it.test())
    assert not list(it.folder.rglob("*.elc"))


def test_data_and_redefinitions_outlast_a_change_in_an_earlier_file(shop):
    later = """(defconst db (make-hash-table)) (defvar seen) (setq seen nil)
               (defun theirs () (k)) (when t (setq seen nil) (defun guarded () (k)))"""
    it = shop("(guarded)", lib="(defmacro k () 1)", later=later)
    it.eval("(dotimes (i 1000) (puthash i i db)) (setq seen t) (defun theirs () :theirs)")
    it.change("lib", "1)", "2)")
    assert drift(it.test()).endswith("files: theirs.")
    assert (
        it.eval("(list (hash-table-count db) seen (theirs) (guarded))") == "=> (1000 t :theirs 2)"
    )


@pytest.mark.parametrize("wrapper", ["progn", "eval-and-compile"])
def test_an_edit_leaves_the_rest_of_a_progn_alone(shop, wrapper):
    form = f"({wrapper} (defconst db (list 0)) (defun rate () 1))"
    it = shop("(rate)", lib=form)
    it.eval("(setcar db 7)")
    assert not it.edit("replace", "rate", "(defun rate () 2)").is_error
    assert it.eval("(list db (rate))") == "=> ((7) 2)"


def test_a_form_that_defines_nothing_waits_to_be_asked(shop):
    it = shop("(= level 1)", lib="(defvar level 0)\n(setq level 1)\n(defvar runs 0) (cl-incf runs)")
    it.change("lib", "level 1", "level 2")
    reply = it.eval("level")
    assert reply.value == "1" and "(setq level 2)" in drift(reply)
    assert is_plainly(RED, it.test())
    assert "[drift]" not in it.edit("replace", "@3", "(setq level 3)")
    assert it.eval("(list level runs)") == "=> (3 1)"


def test_a_removed_form_whose_effect_stays_is_drift(shop):
    hook = "(add-hook 'shop-hook #'ignore)"
    it = shop("shop-hook", lib=f"(defvar shop-hook nil)\n(defvar spare 1)\n{hook}")
    it.change("lib", f"(defvar spare 1)\n{hook}", "")
    reply = it.test()
    assert GREEN in reply and "add-hook" in drift(reply) and "spare" in drift(reply)
    it.eval("(remove-hook 'shop-hook #'ignore) (makunbound 'spare)")
    assert is_plainly(RED, it.test())


def test_a_value_from_old_code_is_drift_and_a_constant_is_computed_again(shop):
    lib = "(defun base () 1) (defun via () (base)) (defvar kept (via)) (defconst fresh (via))"
    it = shop("(= kept 1)", lib=lib)
    it.change("lib", "() 1", "() 2")
    assert "kept (computed before base changed)" in drift(it.test())
    assert it.eval("(list kept fresh)") == "=> (1 2)"
    it.change("lib", "() 2", "() 1")
    assert is_plainly(GREEN, it.test())


def test_a_variable_from_a_changed_macro_drifts_only_if_its_value_would_differ(shop):
    it = shop("(= lib-n 1)", lib='(defmacro def-n (n) `(defvar ,n 1 "Old."))\n(def-n lib-n)')
    it.change("lib", "Old", "New")
    assert is_plainly(GREEN, it.test())
    it.change("lib", ",n 1", ",n 2")
    assert "lib-n (1, where the file has 2)" in drift(it.test())


@pytest.mark.parametrize("text", ["(defun rate () 20) (defun other (", ""])
def test_a_half_saved_file_changes_nothing(shop, text):
    it = shop("(= (rate) 10)", lib="(defun rate () 10)")
    file = it.folder / "lib.el"
    whole = file.read_text()
    file.write_text(text)
    reply = it.eval("(rate)")
    assert reply.value == "10" and "lib.el cannot be read" in drift(reply)
    reply = it.test()
    assert reply.code == "syntax" and "lib.el" in reply and "passed" not in reply
    file.write_text(whole)
    assert is_plainly(GREEN, it.test())


def test_a_form_that_does_not_load_prevents_a_verdict(shop):
    it = shop("(rate)", lib="(defun rate () 10)")
    it.change("lib", "(provide", "(defconst top (later)) (provide")
    assert "top in lib.el does not load" in drift(it.eval("1"))
    assert it.test().code == "compile-failed"
    it.change("lib", "(defconst", "(defun later () 1) (defconst")
    assert is_plainly(GREEN, it.test())


def test_forms_move_between_files_and_files_go(shop):
    moved = "(defvar runs 0) (cl-incf runs) (defun rate () 1)"
    it = shop("(rate)", one=moved, two="")
    it.change("one", moved, "")
    it.change("two", "(provide", f"{moved} (provide")
    assert it.eval("(list runs (file-name-base (symbol-file 'rate)))") == '=> (1 "two")'
    assert is_plainly(GREEN, it.test())
    (it.folder / "two.el").unlink()
    reply = it.test()
    assert RED in reply and "(provide 'two)" in drift(reply)


def test_of_two_definitions_the_later_counts(shop):
    it = shop("(= (rate) 2)", lib="(defun rate () 1)\n(defun rate () 2)")
    it.change("lib", "() 1", "() 3")
    reply = it.test()
    assert is_plainly(GREEN, reply) and "also defined later" in reply
    it.change("lib", "(defun rate () 2)", "")
    assert it.eval("(rate)").value == "3"


def test_a_guarded_definition_does_not_take_emacs_own_along(shop):
    guarded = "(unless (fboundp '{0}) (defun {0} (_) 1))"
    it = shop("(mine 0)", lib=guarded.format("string-trim") + guarded.format("mine"))
    it.change("lib", guarded.format("string-trim"), "")
    it.change("lib", "1))", "2))")
    assert it.eval('(list (string-trim " a") (mine 0))').value == '("a" 2)'


def test_a_synced_form_has_its_files_bindings(shop):
    lib = "(defvar mood)\n(defun feel () mood)\n(defun run () (let ((mood 1)) (feel)))"
    it = shop("(run)", lib=lib + "\n(defconst home (list 1 load-file-name))")
    it.change("lib", " 1", " 2")
    assert it.eval("(list (run) (file-name-base (cadr home)))").value == '(2 "lib")'


@pytest.fixture
def served(start_agent, home, project):
    """An Emacs that had the project loaded, and then ran some code, before it was served."""
    it = Shop(project, "(= (rate) 10)", lib="(defun rate () 10)\n(defun dropped () 1)")
    started = []

    def serve(code="nil"):
        command = [need("emacs"), "-Q", "--batch", "-L", ELISP, "-L", project, "-l", "lib"]
        command += ["--eval", code, "-l", "lisply-swank", "-f", "lisply-swank-start"]
        command += ["--eval", "(while t (accept-process-output nil 1))"]
        started.append(subprocess.Popen(command, env=environment(home), cwd=project))
        eventually(lambda: list(home.glob("images/*.json")))
        it.agent = start_agent("--profile", "skewed-emacs", "--project", project)
        return it

    yield serve
    for process in started:
        process.kill()
        process.wait()


def test_an_emacs_that_is_not_ours_waits_to_be_asked(served):
    it = served('(progn (find-file "lib.el") (insert ";; Unsaved"))')
    it.change("lib", "10", "20")
    reply = it.eval("(rate)")
    assert reply.value == "10" and drift(reply).startswith("The image is behind lib.el (rate):")
    assert is_plainly(RED, it.test())
    look = '(with-current-buffer "lib.el" (list (point) (buffer-modified-p) (how-many "10")))'
    assert it.eval(look) == "=> (11 t 1)"


def test_what_a_file_held_before_we_came_may_be_unknown(served):
    it = served('(with-temp-file "lib.el" (insert "(defun rate () 20) (provide \'lib)"))')
    reply = it.eval("(rate)")
    assert reply.value == "10" and "cannot be known" in drift(reply)
    reply = it.sync()
    assert "cannot be known" in reply and "Removed dropped" in reply
    assert it.eval("(rate)") == "=> 20"


def test_a_stale_compiled_file_is_not_trusted(start_agent, project):
    lib = "(eval-when-compile (defmacro k () 1))\n(defun rate () (k))\n(provide 'lib)"
    it = Shop(project, "(= (rate) 2)", lib=lib)
    command = [need("emacs"), "-Q", "--batch", "-f", "batch-byte-compile", "lib.el"]
    subprocess.run(command, cwd=project, check=True)
    it.change("lib", "(k))", "(1+ (k)))")
    it.agent = start_agent("--profile", "emacs", "--project", project)
    assert it.eval(f'(load "{project}/lib.elc" nil t t) (rate)').value == "1"
    reply = it.test()
    assert is_plainly(GREEN, reply) and "cannot be known" in reply
