import os
import subprocess
import sys

import pytest

from tests.support.agent import PROGRAM, environment


@pytest.fixture
def run(home, project):
    def run(*words, stdin=None):
        done = subprocess.run(
            [PROGRAM, *words],
            input=stdin,
            env=environment(home),
            cwd=project,
            text=True,
            capture_output=True,
        )
        return done.returncode, done.stdout + done.stderr

    return run


def test_eval(run):
    assert run("eval", "(print 1) (+ 1 2)") == (0, "[stdout]\n1 \n=> 3\n")
    assert run("--profile", "sbcl", "eval", "-", stdin="(list 1\n2)") == (0, "=> (1 2)\n")
    status, text = run("eval", "(/ 1 0)")
    assert status == 1 and text.startswith("[error lisp-error] DIVISION-BY-ZERO")


def test_call(run):
    status, text = run("call", "lisp_macroexpand", '{"code": "(when a b)"}')
    assert status == 0 and text.startswith("(IF A")
    status, text = run("call", "lisp_eval", "{code}")
    assert status == 1 and "not JSON" in text


def test_a_project_that_is_not_there(run):
    assert run("--project", "/no/such") == (
        1,
        "[error bad-argument] --project /no/such is not a folder.\n",
    )


def test_a_reader_that_has_gone_gets_no_traceback(home):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(
        [PROGRAM, "images"], env=environment(home), stdout=writer, stderr=subprocess.PIPE
    )
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def test_config_asks_only_for_the_client(run):
    assert run("config")[1].endswith("the following arguments are required: client\n")


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        ("--bogus", "unrecognized arguments: --bogus"),
        ("--sandbox --keep", "--sandbox does not go with --keep"),
        ("--http 8000", "For --http, start it yourself"),
        ("doctor", "unrecognized arguments: doctor"),
        ("lisply --http-port many", "--http-port cannot be 'many'"),
        ("lisply --bogus", "unrecognized arguments: --bogus"),
    ],
)
def test_config_prints_no_entry_that_would_not_serve(run, flags, complaint):
    status, text = run("config", "cursor", *flags.split())
    assert status and complaint in text and "mcpServers" not in text


def test_config_lists_the_flags_that_an_entry_may_have(run):
    status, text = run("config", "cursor", "--help")
    assert status == 0 and "--sandbox" in text and "mcpServers" not in text


def test_a_server_at_a_terminal_says_what_it_waits_for(home):
    keyboard, terminal = os.openpty()
    with subprocess.Popen(
        [PROGRAM], env=environment(home), stdin=terminal, stderr=subprocess.PIPE, text=True
    ) as server:
        line = server.stderr.readline()
        os.write(keyboard, b"\x04")
    os.close(keyboard)
    os.close(terminal)
    assert "for an MCP client" in line and server.returncode == 0


@pytest.mark.parametrize("words", [["--help"], ["profiles"], ["images"], ["doctor"], ["eval", "1"]])
def test_commands_that_do_without_the_sdk(home, words):
    command = [sys.executable, "-X", "importtime", "-m", "swank_bridge", *words]
    done = subprocess.run(command, env=environment(home), text=True, capture_output=True)
    assert done.returncode == 0 and " mcp" not in done.stderr
