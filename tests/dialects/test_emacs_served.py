"""An Emacs on a terminal, with a person typing in it and an agent beside them."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import threading
from pathlib import Path

import pytest

from swank_bridge.wire.frames import encode_frame
from tests.support.agent import environment, open_agent
from tests.support.machine import PATIENCE, eventually, need

ELISP = Path(__file__).parents[2] / "elisp"
STATE = """(defun persons-state ()
             (list (buffer-name) (point) (length (window-list)) (recursion-depth) debugger
                   debug-on-error debug-on-quit standard-output inhibit-interaction
                   (get-buffer "*Backtrace*")))"""


class Person:
    def __init__(self, folder):
        self.folder, self.home = folder, folder / "state"
        self._keyboard, terminal = os.openpty()
        options = ["-Q", "-nw", "-L", ELISP, "-l", "lisply-swank", "--eval", STATE, "notes"]
        self.process = subprocess.Popen(
            [need("setsid"), "--ctty", need("emacs"), *options],
            stdin=terminal,
            stdout=terminal,
            stderr=terminal,
            cwd=folder,
            env=environment(self.home, TERM="vt100", HOME=str(folder)),
        )
        os.close(terminal)
        self._drawn = threading.Event()
        threading.Thread(target=self._watch_screen, daemon=True).start()
        assert self._drawn.wait(PATIENCE)

    def _watch_screen(self):
        with contextlib.suppress(OSError), os.fdopen(self._keyboard, "rb", buffering=0) as screen:
            while screen.read(65536):
                self._drawn.set()

    def type(self, keys):
        os.write(self._keyboard, keys.encode())

    def records(self):
        return list(self.home.glob("images/*.json"))

    def serve(self):
        self.type("\x1bxlisply-swank-start\r")
        return eventually(self.records)[0]

    def ask(self, form):
        """Evaluate a form by M-:, and return its printed value."""
        answer = self.folder / "answer"
        answer.unlink(missing_ok=True)
        self.type(f'\x1b:(write-region (format "%S." {form}) nil "{answer}")\r')
        return eventually(lambda: answer.exists() and answer.read_text())[:-1]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()


@pytest.fixture(scope="module")
def person(tmp_path_factory):
    with Person(tmp_path_factory.mktemp("person")) as person:
        person.serve()
        yield person


@pytest.fixture(scope="module")
def running(person):
    with open_agent(person.home, "--profile", "skewed-emacs") as agent:
        assert "a person is attached" in agent.call("ping_lisp")
        yield agent


@pytest.fixture
def lisp(running, person):
    """Every test must leave the person's Emacs as it was."""
    before = person.ask("(persons-state)")
    yield running
    running.tidy()
    assert running.eval("(+ 1 2)").value == "3"
    assert person.ask("(persons-state)") == before


def test_the_person_types_while_jobs_are_stopped(lisp, person):
    lisp.eval('(insert "mine") (let ((n 1)) (/ n 0))')
    lisp.eval('(message "secret") (debug)')
    person.type("hello\x01")
    assert person.ask("(buffer-string)") == '"hello"'
    assert person.ask('(with-current-buffer "*Messages*" (how-many "secret" 1 (point-max)))') == "0"
    assert lisp.eval('(with-current-buffer "notes" (buffer-string))').value == '"hello"'


@pytest.mark.parametrize("code", ["(kill-emacs)", "(save-buffers-kill-terminal t)"])
def test_a_job_does_not_end_the_persons_emacs(lisp, code):
    reply = lisp.eval(code)
    assert "level=1] attempted-exit" in reply and "0: [EXIT]" in reply


def test_the_persons_settings_and_timers_outlast_jobs(lisp, person):
    stopped = lisp.eval("(debug)").job
    person.ask("(setq message-log-max 77)")
    lisp.debug("abort", job=stopped)
    assert person.ask("message-log-max") == "77"
    lisp.eval("(sleep-for 100)", timeout=0.1)
    person.ask("(progn (setq fired nil) (run-at-time 0.2 nil (lambda () (push 1 fired))) t)")
    person.ask("(progn (run-with-idle-timer 0 nil (lambda () (push 1 fired))) t)")
    eventually(lambda: person.ask("fired") == "(1 1)")


def test_a_busy_loop_is_interrupted(lisp, person):
    lisp.eval("(while t)", timeout=0.3)
    assert "INTERRUPT" in lisp.job("interrupt")
    assert person.ask("(+ 2 2)") == "4"


def test_the_person_quits_a_busy_loop(lisp, person):
    started = person.folder / "started"
    job = lisp.eval(f'(write-region "" nil "{started}") (while t (list 1))', timeout=0.3).job
    eventually(started.exists)
    person.type("\x07")
    assert "aborted" in lisp.job("wait", job=job)


def test_a_late_signal_does_no_harm(lisp, person):
    lisp.eval("(debug)")
    person.process.send_signal(signal.SIGUSR2)
    assert person.ask("(+ 2 2)") == "4"


@pytest.mark.parametrize(
    "prompt",
    ['(read-string "a")', '(y-or-n-p "a")', "(read-char)", "(read-key)", "(recursive-edit)"],
)
def test_a_prompt_is_an_error(lisp, prompt):
    assert "keyboard input" in lisp.eval(f"(sit-for 0.01) {prompt}", on_error="abort")


@pytest.mark.parametrize("first", [encode_frame("agent wrong"), b"GET / HTTP/1.1\r\n", b"ffffff"])
def test_a_client_without_the_secret_is_dropped(lisp, person, first):
    port = json.loads(person.records()[0].read_text())["port"]
    with socket.create_connection(("127.0.0.1", port), PATIENCE) as client:
        client.sendall(first + encode_frame("(:emacs-rex (swank:ping 0) nil t 1)"))
        with contextlib.suppress(ConnectionResetError):
            assert client.recv(100) == b""


def test_starting_and_stopping(tmp_path):
    (tmp_path / ".slime-secret").write_text("open sesame\n")
    with Person(tmp_path) as person, open_agent(person.home, "--profile", "skewed-emacs") as agent:
        assert "lisply-swank-start" in agent.eval("1")
        record = person.serve()
        assert record.stat().st_mode & 0o077 == 0
        assert "[debugger" in agent.eval("(/ 1 0)")
        address = f"127.0.0.1:{json.loads(record.read_text())['port']}"
        flags = ["--profile", "skewed-emacs", "--connect", address]
        with open_agent(tmp_path / "other", *flags, env={"HOME": str(tmp_path)}) as other:
            assert other.eval("(+ 1 2)").value == "3"
        person.type("\x1bxlisply-swank-stop\r")
        left = "(list debug-on-event (subrp (symbol-function 'message)) (length (all-threads)))"
        eventually(lambda: person.ask(left) == "(sigusr2 t 1)")
        assert not person.records()
        person.serve()
        person.type("\x18\x03")
        person.process.wait(PATIENCE)
        assert not person.records()
