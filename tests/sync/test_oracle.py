"""After any edits, the image does what a fresh build of its files does, or its verdict says not.

ORACLE_EDITS sets the length of the run, and ORACLE_SEED the number of its first program. Each
program has a course of its own, so a fault comes again with its number as the seed.
"""

import difflib
import itertools
import os
import re
import subprocess
from collections import Counter
from pathlib import Path
from random import Random

import pytest

from tests.support.machine import PATIENCE, need
from tests.sync.conftest import System, check, drift, is_green
from tests.sync.programs import Program

EDITS = int(os.environ.get("ORACLE_EDITS", 25))
SEED = int(os.environ.get("ORACLE_SEED", 1))
FORMS, EDITS_OF_A_PROGRAM = 16, 25

AGREES = "no drift, and the image agrees with the build"
DIFFERS = "drift, and the image differs"
BROKEN = "drift, and the build fails"
REFUSED = "no verdict, and the build fails"
ASKED = "no verdict until a conflict of names is settled in the debugger"
NEEDLESS = "drift, though the image agrees"
SILENT = "FAULT: no drift, though the image differs or the build fails"
WRONGLY_REFUSED = "FAULT: no verdict, though the files build"


def sbcl(*arguments):
    command = [need("sbcl"), "--noinform", "--no-sysinit", "--no-userinit", "--non-interactive"]
    return subprocess.run([*command, *arguments], capture_output=True, text=True, timeout=PATIENCE)


@pytest.fixture
def survey(tmp_path):
    """The compiled form of survey.lisp."""
    source, fasl = Path(__file__).with_name("survey.lisp"), tmp_path / "survey.fasl"
    sbcl("--eval", f'(compile-file "{source}" :output-file "{fasl}")').check_returncode()
    return fasl


class Trial:
    """One program, from its first load through its edits."""

    def __init__(self, agent, project, survey, seed):
        self.app = System(agent, project, tests=check("(= 1 1)"))
        self.survey, self.random = survey, Random(seed)
        self.packages = f"'(:{self.app.name} :{self.app.name}-user)"
        self.written, self.log, self.edits = {}, [f"Program {seed}"], 0
        while True:
            self.program = Program(self.random, FORMS)
            self.write()
            if self.build() is not None:
                break
        self.log[1:] = [f"{file}:\n{text}" for file, text in self.written.items()]

    def texts(self):
        name, listed = self.app.name, ["package", *self.program.listed]
        asd = (self.app.folder / f"{name}.asd").read_text()
        components = " ".join(f'(:file "{file}")' for file in listed)
        texts = {f"{file}.lisp": text for file, text in self.program.texts(name).items()}
        return {**texts, f"{name}.asd": re.sub(r'\(:file "package.*"\)', components, asd)}

    def write(self, on_disk=True):
        for file, text in self.texts().items():
            if text == (old := self.written.get(file, "")):
                continue
            lines = difflib.unified_diff((old or "").split("\n"), (text or "").split("\n"), n=0)
            self.log.append("\n".join([file, *(line for line in lines if "\n" not in line)]))
            self.written[file] = text
            if text is None:
                (self.app.folder / file).unlink()
            elif on_disk:
                (self.app.folder / file).write_text(text)

    def say(self, what, reply):
        self.log.append(f">>> {what}\n{reply}")
        if "[debug" in reply:
            self.app.agent.tidy()
        return reply

    def edit(self):
        change, edit = self.program.change()
        self.edits += 1
        self.log.append(f"--- {change}")
        if not (edit and self.random.random() < 0.5 and self.edit_by_tool(*edit)):
            self.write()

    def edit_by_tool(self, file, action, old, new):
        """Return False if lisp_edit cannot be pointed at the old form by its line."""
        if file in self.program.damage or (old and (old.wrapper or old.kind == "closure")):
            return False
        path, name = self.app.folder / f"{file}.lisp", None
        if old:
            lines = path.read_text().split("\n")
            places = [n for n, line in enumerate(lines, 1) if line.lstrip().startswith(old.text)]
            if len(places) != 1:
                return False
            name = f"@{places[0]}"
        self.write(on_disk=False)
        for _ in range(2):  # It wants to be asked again if the line has changed on disk.
            reply = self.app.edit(file, name, new and str(new), action, timeout=300)
            if "Edit again" not in self.say(f"lisp_edit {action}", reply):
                break
        assert path.read_text().split() == self.written[path.name].split(), "\n".join(self.log)
        return True

    def build(self):
        """Return what a fresh SBCL finds after building the files, or None if it cannot."""
        files = (self.app.folder / f"{file}.lisp" for file in ["package", *self.program.listed])
        sources, facts = " ".join(f'"{file}"' for file in files), self.survey.with_name("fresh")
        form = f'(survey:build-and-survey \'({sources}) {self.packages} "{facts}")'
        done = sbcl("--load", self.survey, "--eval", form)
        if done.returncode:
            causes = re.findall(
                r"caught (?:WARNING|ERROR):\n(.*\n.*)|Unhandled(.*\n.*\n.*)", done.stderr
            )
            self.log.append(f"The build fails: {causes or done.stderr[-300:]}")
            return None
        return set(facts.read_text().splitlines())

    def image(self):
        facts = self.survey.with_name("image")
        form = f'(survey:survey {self.packages} "{facts}")'
        reply = self.app.agent.eval(form, package="CL-USER", timeout=300)
        assert reply.value == "NIL", "\n".join([*self.log, reply])
        return set(facts.read_text().splitlines())

    def judge(self):
        verdict, fresh = self.say("lisp_test", self.app.test()), self.build()
        if "NAME-CONFLICT" in verdict:
            return ASKED
        if not is_green(verdict):
            return REFUSED if fresh is None else WRONGLY_REFUSED
        if fresh is None:
            return BROKEN if drift(verdict) else SILENT
        image = self.image()
        self.log += [f"Only in the image: {fact}" for fact in sorted(image - fresh)]
        self.log += [f"Only in the build: {fact}" for fact in sorted(fresh - image)]
        if drift(verdict):
            return NEEDLESS if image == fresh else DIFFERS
        return AGREES if image == fresh else SILENT

    def run(self, most_edits):
        """Yield a judgement for each verdict. Drift would hide later faults, so the edits that
        bring it are mostly taken back, and the trial ends if that does not help."""
        found, good = self.judge(), self.program.snapshot()
        yield found
        while self.edits < most_edits and not found.startswith("FAULT"):
            mending = found != AGREES and self.random.random() < 0.8
            if mending:
                self.log.append("--- taken back")
                self.edits += 1
                self.program.restore(good)
                self.write()
            for _ in range(0 if mending else self.random.choice([1, 1, 1, 2, 3])):
                self.edit()
                if self.random.random() < 0.2:
                    self.say("lisp_eval", self.app.agent.eval("1", package="CL-USER", timeout=300))
            found = self.judge()
            self.log.append(f"=== {found}")
            yield found
            if found == AGREES:
                good = self.program.snapshot()
            elif mending:
                return


def test_the_image_agrees_with_a_fresh_build_or_says_that_it_does_not(shared_bridge, survey):
    agent, project = shared_bridge()
    assert agent.eval(f'(load "{survey}")').value == "T"
    counts, faults, edits = Counter(), [], 0
    for seed in itertools.count(SEED):
        trial = Trial(agent, project, survey, seed)
        found = Counter(trial.run(min(EDITS_OF_A_PROGRAM, EDITS - edits)))
        trial.app.discard()
        survey.with_name(f"program-{seed}.log").write_text(log := "\n".join(trial.log))
        faults += [log] * (found[SILENT] + found[WRONGLY_REFUSED])
        counts += found
        if (edits := edits + max(trial.edits, 1)) >= EDITS:
            break
    print(f"\n{edits} edits to programs {SEED} to {seed}. The logs are in {survey.parent}.")
    print(*(f"{count:6} {found}" for found, count in counts.most_common()), sep="\n")
    assert not faults, faults[0]
    assert counts[AGREES] > counts[NEEDLESS]
