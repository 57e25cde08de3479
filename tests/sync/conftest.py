"""A small ASDF system with FiveAM tests, which a test changes on disk or by lisp_edit."""

import contextlib
import itertools
import shutil

import pytest

from tests.support.agent import open_ready_agent

_numbers = itertools.count(1)

FORGET = """(let ((packages (remove-if-not (lambda (package)
                                 (let ((name (format nil "~a-" (package-name package))))
                                   (eql 0 (search "APP-" name :test #'char-equal))))
                               (list-all-packages))))
  (when (find-package :asdf)
    (mapc (find-symbol "CLEAR-SYSTEM" :asdf) '("APP" "APP/tests")))
  (dolist (package packages) (unuse-package (package-use-list package) package))
  (mapc #'delete-package packages))"""


class System:
    """Its files are serial. Each starts with a line that enters the system's package."""

    def __init__(self, agent, folder, tests="", options="", exports="", **files):
        self.agent, self.name = agent, f"app{next(_numbers)}"
        self.folder = folder / self.name
        self.folder.mkdir()
        components = " ".join(f'(:file "{name}")' for name in ("package", *files))
        self.write(
            f"{self.name}.asd",
            f'(defsystem "{self.name}" :serial t {options} :components ({components}))\n'
            f'(defsystem "{self.name}/tests" :depends-on ("{self.name}" "fiveam")'
            ' :components ((:file "tests")))\n',
        )
        self.write("package.lisp", f"(defpackage :{self.name} (:use :cl) (:export {exports}))\n")
        for name, text in {**files, "tests": tests}.items():
            self.write(f"{name}.lisp", f"(in-package :{self.name})\n{text}\n")

    def write(self, name, text):
        (self.folder / name).write_text(text.replace("APP", self.name))

    def sed(self, name, old, new):
        file = self.folder / (name if "." in name else f"{name}.lisp")
        text = file.read_text()
        assert old in text
        # The system's name has a number in it, which is not one to replace.
        pieces = [text] if self.name in old else text.split(self.name)
        new = new.replace("APP", self.name)
        file.write_text(self.name.join(piece.replace(old, new) for piece in pieces))

    def edit(self, file, name, code=None, action=None, **more):
        action = action or ("replace" if code else "delete")
        file = str(self.folder / f"{file}.lisp")
        return self.agent.call("lisp_edit", file=file, action=action, name=name, code=code, **more)

    def system(self, action, **more):
        return self.agent.call("lisp_system", action=action, system=self.name, timeout=300, **more)

    def load(self):
        assert not (reply := self.system("load")).is_error and "[drift]" not in reply, reply
        return self

    def eval(self, code, **more):
        return self.agent.eval(code, package=self.name, timeout=300, **more)

    def test(self, **more):
        return self.agent.call("lisp_test", system=self.name, timeout=300, **more)

    def discard(self):
        """Take the system out of the image and off the disk, as its user would."""
        self.agent.tidy()
        self.agent.eval(FORGET.replace("APP", self.name), package="CL-USER", timeout=300)
        shutil.rmtree(self.folder)


@pytest.fixture(scope="module")
def shared_bridge(tmp_path_factory):
    """Return the module's agent and project for some flags, starting them when first asked."""
    started = {}
    with contextlib.ExitStack() as stack:

        def get(*flags):
            if flags not in started:
                project = tmp_path_factory.mktemp("project").resolve()
                opening = open_ready_agent(tmp_path_factory, "sbcl", *flags, cwd=project)
                started[flags] = stack.enter_context(opening), project
            return started[flags]

        yield get


@pytest.fixture
def make_system(shared_bridge, project):
    """Write a system, for the module's image or else for `agent`, in the test's own project."""
    shared = []

    def make(*flags, agent=None, **files):
        if agent:
            return System(agent, project, **files)
        shared.append(System(*shared_bridge(*flags), **files))
        return shared[-1]

    yield make
    for app in shared:
        app.discard()
    for agent in {app.agent for app in shared}:
        # Whatever else the test has left must not show in the next one's verdicts.
        if (reply := agent.call("lisp_system", action="sync")).is_error or drift(reply):
            agent.image("restart", timeout=300)


def check(form):
    return f"(5am:test it (5am:is {form}))"


def is_green(reply):
    return "1 passed, 0 failed" in reply


def is_red(reply):
    return "0 passed, 1 failed" in reply


def drift(reply):
    return "\n".join(line for line in reply.splitlines() if line.startswith("[drift]"))
