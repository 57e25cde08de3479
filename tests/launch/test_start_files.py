"""Starting a Lisp from the user's own core or start-up file."""

import subprocess

import pytest

from swank_bridge.launch.stuck import in_debugger
from swank_bridge.profile import load_profile
from tests.support.agent import PROGRAM, environment
from tests.support.machine import need

START_UP = (
    '(defpackage :gdl-user (:use :cl)) (defvar cl-user::*loaded* (list "λ" (read nil nil)))\n'
)


@pytest.fixture(scope="module")
def core(tmp_path_factory):
    file = tmp_path_factory.mktemp("cores") / "it's [my] own.core"
    save = f'(sb-ext:save-lisp-and-die (sb-ext:parse-native-namestring "{file}"))'
    forms = ["--eval", "(defvar *saved* :in-core)", "--eval", save]
    subprocess.run([need("sbcl"), "--no-userinit", *forms], check=True, capture_output=True)
    return file


@pytest.fixture
def start_up(tmp_path):
    (file := tmp_path / "start [up].lisp").write_text(START_UP, encoding="utf-8")
    return file


def check_both(agent):
    reply = agent.eval("(list cl-user::*saved* cl-user::*loaded*)", timeout=300)
    assert reply.value == '(:IN-CORE ("λ" NIL))'


def test_gendl_starts_here_and_a_checkpoint_does_not_load_the_file_again(
    start_agent, core, start_up
):
    agent = start_agent("--profile", "gendl", "--core", core, "--load", start_up)
    check_both(agent)
    assert "package GDL-USER; profile gendl, launched" in agent.image("list")
    start_up.write_text('(error "loaded twice")')
    assert "Saved" in agent.image("checkpoint", timeout=300)
    assert "Restored" in agent.image("restore", timeout=300)
    check_both(agent)


def test_through_ssh(sshd, start_agent, core, start_up):
    check_both(start_agent("--ssh", "there", "--core", core, "--load", start_up, env=sshd.env))


def test_in_a_sandbox(bubblewrap, start_agent, core, start_up):
    check_both(start_agent("--sandbox", "--core", core, "--load", start_up))


@pytest.mark.parametrize(
    ("profile", "text"),
    [
        ("ecl", "(defvar loaded 42)"),
        ("sbcl-repl", "(defvar loaded 42)"),
        ("emacs", "(defvar loaded 42)"),
        ("guile", "(define loaded 42)"),
    ],
)
def test_other_lisps_load_the_file(start_agent, tmp_path, profile, text):
    need(profile.partition("-")[0])
    (file := tmp_path / "first.el").write_text(text)
    assert (
        start_agent("--profile", profile, "--load", file).eval("loaded", timeout=300).value == "42"
    )


@pytest.mark.parametrize("launch", ["{command: [sbcl, --load, '{boot}']}", "{core: own.core}"])
def test_a_profile_that_extends_gendl_and_gives_launch_is_launched(tmp_path, launch):
    (tmp_path / "mine.yaml").write_text(f"extends: gendl\nlaunch: {launch}\n")
    profile = load_profile(str(tmp_path / "mine.yaml"))
    assert profile.launch.command[0] == "sbcl" and profile.container.image is None
    assert profile.launch.core == (tmp_path / "own.core" if "core" in launch else None)


def test_a_start_that_fails_says_why_at_once(start_agent, tmp_path):
    def failure(*flags):
        reply = start_agent(*flags).eval("1", timeout=300)
        assert reply.code == "start-failed"
        return reply

    (bad := tmp_path / "bad.lisp").write_text('(error "No licence")')
    assert "No licence" in failure("--load", bad)
    assert "does not exist" in failure("--core", tmp_path / "missing.core")
    assert "--load" in failure("--profile", "ecl", "--core", bad)
    (profile := tmp_path / "stuck.yaml").write_text(
        f"extends: sbcl\nlaunch: {{command: [sbcl, --load, {bad}, --load, '{{boot}}']}}\n"
    )
    stuck = failure("--profile", profile)
    assert "own debugger" in stuck and "No licence" in stuck


@pytest.mark.parametrize(
    "prompt", ["0] ", "0[2] ", "ldb> ", ">> ", "1 > ", "Break 1 [2]> ", "[1] CL-USER(1): "]
)
def test_each_lisps_debugger_is_known_by_its_prompt(prompt):
    assert in_debugger(f"An error.\n{prompt}") and not in_debugger(f"{prompt}\n; compiling")


def test_check_tries_each_capability_and_doctor_names_the_way_without_a_container(home, project):
    def run(*words):
        options = {"env": environment(home), "cwd": project, "capture_output": True, "text": True}
        return subprocess.run([PROGRAM, *words], **options)

    checked = run("profiles", "--check", "sbcl")
    assert checked.returncode == 0 and "ok      frame-retry" in checked.stdout, checked.stdout
    assert "--core FILE" in run("doctor", "--profile", "gendl").stdout
