"""What one caller does, and what it must hear. Each scenario has a token that no other has."""

import contextlib
import os
import re
import signal
import threading

from tests.support.agent import Text

LOSS = re.compile(r"^\[error (connection-lost|image-died|stale-job|stale-handle)\]", re.M)
# An image aborts its ninth stopped job.
MOST_STOPPED = 6

CUT = """(dolist (agent swank-bridge-listener::*agents*)
           (sb-alien:alien-funcall
            (sb-alien:extern-alien "shutdown" (function sb-alien:int sb-alien:int sb-alien:int))
            (sb-sys:fd-stream-fd (swank::connection.socket-io agent)) 2))
         (sleep 60)"""


class Lost(Exception):
    """A reply said that the image or its connection had gone."""


class Target:
    """An image, and the faults that have been caused in it."""

    def __init__(self, name, *faults):
        self.name, self.faults = name, faults
        self.pids = set()
        self.stoppable = threading.Semaphore(MOST_STOPPED)
        self._turn = threading.Lock()
        self._edges = 0  # Odd during a fault.

    @property
    def faults_caused(self):
        return self._edges // 2

    @contextlib.contextmanager
    def in_fault(self):
        with self._turn:
            self._edges += 1
            yield
            self._edges += 1

    @contextlib.contextmanager
    def excusing_losses(self):
        """A loss is a right answer only if there was a fault at the time."""
        before = self._edges
        try:
            yield
        except Lost:
            if before == self._edges and before % 2 == 0:
                raise


class Scenario:
    def __init__(self, board, target, token, random):
        self.board, self.target, self.token, self.random = board, target, token, random

    def call(self, tool, expected, /, **arguments):
        reply = self.board.call(tool, image=self.target.name, **{"timeout": 100, **arguments})
        own = Text(re.sub(r"^\[note\] .*", "", reply, flags=re.M))  # Notes tell of others' jobs.
        if LOSS.search(own):
            raise Lost(reply)
        assert re.search(expected, own), f"{tool} {arguments} answered:\n{reply}"
        assert set(re.findall(r"token\d+", own)) <= {self.token}, reply
        return own

    def eval(self, code, expected, **arguments):
        return self.call("lisp_eval", expected, code=code.replace("TOKEN", self.token), **arguments)

    @property
    def value(self):
        return f'=> "{self.token}"'

    def evaluate(self):
        self.eval('"TOKEN"', f"^{self.value}")

    def print(self):
        self.eval('(princ "TOKEN")', rf"^\[stdout\]\n{self.token}\n(?s:.*){self.value}")

    def flood(self):
        reply = self.eval('(dotimes (i 5000) (write-line "TOKEN"))', r"\[cut ")
        page = self.board.call("lisp_output", handle=reply.handle, offset=-40)
        assert f"\n{self.token}\n" in page, page

    def define(self):
        name = f"soaked-{self.random.randrange(50)}"
        self.eval(f'(defun {name} () "TOKEN")', f"=> {name.upper()}")

    def look_up(self):
        self.call("lisp_describe", "MAPCAR", symbol="mapcar")

    def inspect(self):
        self.call("lisp_inspect", self.token, code=f'(list "{self.token}")')

    def mistype(self):
        self.eval('(list "TOKEN"', r"^\[error syntax\]")

    def fail(self):
        self.eval('(error "TOKEN")', rf"^\[error lisp-error\].*\n{self.token}", on_error="abort")

    def debug(self):
        with self.target.stoppable:
            job = self.eval('(progn (cerror "Go on." "TOKEN") "TOKEN")', r"^\[debugger").job
            self.call("lisp_debug", self.value, action="eval", job=job, code=f'"{self.token}"')
            if self.random.random() < 0.5:
                self.call("lisp_debug", "aborted", action="abort", job=job)
            else:
                self.call("lisp_debug", self.value, action="restart", job=job, restart="continue")

    def read(self):
        job = self.eval("(values (read-line))", r"^\[input").job
        self.call("lisp_job", self.value, action="input", job=job, text=self.token)

    def time_out(self):
        arguments = {"timeout": self.random.random() / 50, "on_timeout": "cancel"}
        reply = self.eval("(sleep 600)", r"^\[(error timeout|running)", **arguments)
        if reply.startswith("[running"):  # A loaded machine took too long to unwind it.
            self.call("lisp_job", "cancelled", action="wait", job=reply.job)

    def wait(self):
        job = self.eval('(progn (sleep 0.01) "TOKEN")', r"^\[running", timeout=0).job
        self.call("lisp_job", self.value, action="wait", job=job)

    def interrupt(self):
        with self.target.stoppable:
            job = self.eval("(loop (sleep 0.001))", r"^\[running", timeout=0.01).job
            reply = self.call("lisp_job", r"^\[(debugger|error busy)", action="interrupt", job=job)
            if "[error busy]" in reply:  # It was waiting for the image to come back.
                self.board.call("lisp_job", action="cancel", job=job)
                raise Lost(reply)
            self.call("lisp_debug", "aborted", action="abort", job=job)

    def cancel(self):
        """At any point in a job's life: before it starts, as it prints or ends, or after."""
        code = self.random.choice(["(sleep 600)", "(loop (princ 1) (sleep 0.001))", "(princ 1)"])
        seconds = self.random.random() ** 2 / 30
        self.board.call_and_cancel(seconds, "lisp_eval", code=code, image=self.target.name)

    def copy(self):
        name, timeout = self.token.replace("token", "copy"), {"timeout": 100}
        made = self.call("lisp_image", r"a copy of|^\[error unsupported", action="copy", name=name)
        if not made.startswith("[error"):
            reply = self.board.call("lisp_eval", code=f'"{self.token}"', image=name, **timeout)
            assert self.value in reply, reply
            assert "Stopped" in self.board.call("lisp_image", action="stop", name=name, **timeout)

    def image(self, expected, action, **arguments):
        """For replies that tell of the whole image. Any of them may be cut short by a fault."""
        reply = self.board.call(
            "lisp_image", action=action, name=self.target.name, timeout=100, **arguments
        )
        if not (found := re.search(expected, reply)):
            raise Lost(reply)
        return found

    def undo(self):
        name = self.token.replace("token", "UNDONE-")
        self.eval(f"(defun {name} ())", f"=> {name}")
        number = self.image(rf"(\d+): DEFUN {name},", "changes")[1]
        self.image(f"Removed {name.lower()}", "undo", change=number)
        self.eval(f"(fboundp '{name})", "^=> NIL")

    def checkpoint(self):
        self.image(r"Saved checkpoint soak|^\[error unsupported", "checkpoint", label="soak")

    # Faults

    def cut(self):
        self.eval(CUT, "never")

    def crash(self):
        self.eval("(sb-ext:exit :abort t)", "never")

    def kill(self):
        pid = self.recover()
        job = self.eval("(sleep 600)", r"^\[running", timeout=0.01).job
        os.kill(pid, signal.SIGKILL)
        self.call("lisp_job", "never", action="wait", job=job)

    def cause_a_fault(self):
        with self.target.in_fault():
            with contextlib.suppress(Lost):
                self.random.choice(self.target.faults)(self)
            self.recover()

    def recover(self):
        """Return the image's pid. One call may still hear of a loss, and the next must work."""
        with contextlib.suppress(Lost):
            self.call("ping_lisp", "^pong")
        pid = int(self.call("ping_lisp", "^pong").find_one(r"pid (\d+)"))
        self.target.pids.add(pid)
        return pid


MIX = {
    Scenario.evaluate: 30,
    Scenario.print: 15,
    Scenario.flood: 1,
    Scenario.define: 4,
    Scenario.look_up: 2,
    Scenario.inspect: 4,
    Scenario.mistype: 2,
    Scenario.fail: 4,
    Scenario.debug: 6,
    Scenario.read: 3,
    Scenario.time_out: 3,
    Scenario.wait: 3,
    Scenario.interrupt: 2,
    Scenario.cancel: 8,
    Scenario.copy: 0.25,
    Scenario.undo: 0.5,
    Scenario.checkpoint: 0.05,
}
