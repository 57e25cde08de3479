"""The command line, and the processes that it starts."""

import json
import re
import socket

from tests.support.containers import REGISTRY, free_port
from tests.windows.conftest import BRIDGE, PYTHON


def test_doctor_says_what_windows_lacks(windows):
    done = windows.bridge("doctor")
    assert done.returncode == 1 and "sbcl is not on the PATH" in done.stdout
    assert f"{windows.name(windows.state)} will be made" in done.stdout
    for subject in ("profile guile", "--sandbox", "--ssh"):
        assert re.search(f"^unsupported {subject}: .*\n.*WSL", done.stdout, re.MULTILINE)
    assert "apt-get" not in done.stdout


def test_cmd_reads_the_printed_command_as_it_was_meant(windows):
    (folder := windows.home / "a&b (c); d").mkdir()
    flags = ["--project", windows.name(folder), "--tools", "eval,job"]
    line = windows.bridge("config", "claude-code", "--", *flags).stdout.strip()
    echo = f'{PYTHON} -c "import json, sys; print(json.dumps(sys.argv[1:]))"'
    (windows.project / "paste.bat").write_text(f"@{echo} {line}\r\n")
    words = json.loads(windows.run("cmd", "/c", "paste.bat").stdout)
    assert words[words.index("--") + 1 :] == [BRIDGE, *flags]
    entry = json.loads(windows.bridge("config", "claude-desktop", "--", "--project", ".").stdout)
    server = entry["mcpServers"]["swank-bridge"]
    assert server["command"] == BRIDGE and windows.name(windows.project) in server["args"]


def test_eval_reads_and_prints_lambda_through_pipes(windows, lisp):
    done = windows.bridge("eval", "--connect", lisp.address, "-", given='(string-upcase "λ")')
    assert (done.returncode, done.stdout) == (0, '=> "Λ"\n')


def test_the_hook_finds_a_missing_parenthesis(windows):
    (windows.project / "a.lisp").write_bytes(b"(defun a ()\r\n  (+ 1 2)\r\n\r\n(defun b ())\r\n")
    event = {"cwd": windows.name(windows.project), "tool_input": {"file_path": "a.lisp"}}
    output = json.loads(windows.bridge("hook", given=json.dumps(event)).stdout)
    assert "λ project\\a.lisp:" in output["hookSpecificOutput"]["additionalContext"]


def test_a_record_lasts_as_long_as_its_process(windows, lisp):
    with windows.shared(lisp.port) as record:
        assert lisp.address in windows.bridge("images").stdout
    assert windows.bridge("images").stdout == "No image is running.\n" and not record.exists()


def test_stop_ends_the_process_of_a_kept_image(windows, lisp):
    with windows.shared(lisp.port, kind="kept") as record:
        pid = record.name.partition("-")[0]
        assert "Stopped" in windows.bridge("stop", pid, "--force").stdout
        assert not windows.lives(pid) and not record.exists()


def boxed(windows, port):
    profile = f"""extends: sbcl
container: {{image: "{REGISTRY}/none"}}
ports: {{swank: 4005, swank_host: {port}}}
"""
    (windows.project / "boxed.yaml").write_text(profile)
    return "--profile", "boxed.yaml"


def test_what_cannot_work_is_unsupported(windows):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        for flags in (
            ["--profile", "guile"],
            ["--sandbox"],
            ["--ssh", f"ssh://127.0.0.1:{silent.getsockname()[1]}"],
            boxed(windows, free_port()),
        ):
            done = windows.bridge("eval", *flags, "1")
            said = done.stdout + done.stderr
            assert re.search(r"\[error unsupported\] .*native Windows.*WSL", said), said


def test_a_lisp_that_listens_already_needs_no_container(windows, lisp):
    assert "=> 3" in windows.bridge("eval", *boxed(windows, lisp.port), "(+ 1 2)").stdout


# Stands for a script that starts a Lisp, which never comes to listen.
LAUNCHER = """
import subprocess, sys, time
child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(300)"])
open("child", "w").write(str(child.pid))
sys.stdout.buffer.write("one\\r\\n\\x1a two λ\\r\\n".encode())
sys.stdout.flush()
time.sleep(300)
"""


def test_a_launch_that_hangs_is_ended_with_its_children_and_its_output_is_shown(windows):
    (windows.project / "launcher.py").write_text(LAUNCHER, encoding="utf-8")
    launch = f"launch:\n  command: {PYTHON} launcher.py\n  timeout: 15\n"
    (windows.project / "hung.yaml").write_text(f"extends: sbcl\n{launch}")
    said = windows.bridge("eval", "--profile", "hung.yaml", "--timeout", "60", "1").stdout
    assert "was not ready" in said and re.search(r"output:\none\s+\x1a two λ\n\Z", said), said
    assert not windows.lives((windows.project / "child").read_text())
