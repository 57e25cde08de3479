"""A small ASDF system with FiveAM tests, which a test changes on disk or by lisp_edit."""

import itertools

import pytest

_numbers = itertools.count(1)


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
        assert old in (text := file.read_text())
        file.write_text(text.replace(old, new.replace("APP", self.name)))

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


@pytest.fixture
def make_system(start_agent, project):
    """Write a system, in a project and an image of the test's own."""

    def make(*flags, agent=None, **files):
        return System(agent or start_agent(*flags), project, **files)

    return make


def check(form):
    return f"(5am:test it (5am:is {form}))"


def is_green(reply):
    return "1 passed, 0 failed" in reply


def is_red(reply):
    return "0 passed, 1 failed" in reply


def drift(reply):
    return "\n".join(line for line in reply.splitlines() if line.startswith("[drift]"))
