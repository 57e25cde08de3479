"""The commands that work without an image: doctor, profiles and config."""

import json
import os
import shlex
import subprocess
import sys
import tomllib
from argparse import Namespace
from pathlib import Path

import pytest

from swank_bridge.cli import config, doctor, main, profiles
from swank_bridge.cli.parser import CLIENTS
from swank_bridge.profile import load_profile

AWKWARD = "a 'b' \"c\" \\d $e é 🙂"


@pytest.fixture
def examine(home, capsys):
    """Run the doctor in a home that has a SWANK."""
    slime = home / "common-lisp/slime"
    slime.mkdir(parents=True)
    (slime / "swank-loader.lisp").touch()
    (slime / "slime.el").write_text(";;; slime.el\n;; Version: 2.31\n")

    def examine(profile=None, swank=None):
        flags = Namespace(profile=profile, swank=swank, core=None, load=None)
        return doctor.run(flags), capsys.readouterr().out

    return examine


def test_doctor_gives_versions_and_places_and_changes_nothing(examine, home):
    status, report = examine()
    assert status == 0
    assert "profile sbcl: SBCL " in report
    assert f"SWANK: 2.31 at {home}/common-lisp/slime" in report
    assert not (home / ".swank-bridge").exists()


@pytest.mark.parametrize(
    ("complaint", "remedy"),
    [
        ("loopback: Failed RTM_NEWADDR: Operation not permitted", "AppArmor"),
        ("setting up uid map: Permission denied", "AppArmor"),
        ("Unknown option --disable-userns", "bubblewrap 0.8"),
    ],
)
def test_doctor_tries_the_sandbox(examine, home, monkeypatch, complaint, remedy):
    (home / "bwrap").write_text(f"#!/bin/sh\necho 'bwrap: {complaint}' >&2; exit 1")
    (home / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(home), prepend=os.pathsep)
    status, report = examine()
    assert status == 0 and f"broken   --sandbox: {home}/bwrap fails: bwrap: {complaint}" in report
    assert remedy in report.partition(complaint)[2]


def test_doctor_fails_only_for_the_chosen_profile(examine, save):
    broken = save("broken.yaml", "hots: a")
    save("absent.yaml", "launch: {command: no-such-lisp, install: {apt: lsp, brew: lsp}}")
    status, report = examine()
    assert status == 0
    assert f"{broken}:1: hots" in report
    assert "no-such-lisp is not on the PATH" in report
    assert " install lsp\n" in report
    assert [examine(name)[0] for name in ("broken", "absent", "unknown")] == [1, 1, 1]


def test_doctor_knows_which_profiles_need_a_container_engine(examine, save, home, monkeypatch):
    save("far.yaml", "ports: {swank: 4005}")
    save("boxed.yaml", "extends: sbcl\ncontainer: {image: some/lisp}")
    monkeypatch.setenv("PATH", str(home))
    status, report = examine("far")
    assert status == 0 and "profile far: starts nothing" in report
    status, report = examine("boxed")
    assert status == 1 and "profile boxed: docker or podman is not on the PATH" in report
    (home / "podman").touch(mode=0o755)
    status, report = examine("boxed")
    assert status == 0 and "profile boxed: starts a container of some/lisp" in report


def test_doctor_fails_for_a_wrong_swank_folder(examine, home):
    status, report = examine(swank=home)
    assert status == 1
    assert "no readable swank-loader.lisp" in report


def test_doctor_checks_the_state_folder(examine, home):
    state = home / ".swank-bridge"
    state.mkdir()
    state.chmod(0o755)
    status, report = examine()
    assert (status, f"chmod 700 {state}" in report) == (0, True)
    state.rmdir()
    state.touch()
    status, report = examine()
    assert (status, "cannot be written" in report) == (1, True)


def test_profiles_lists_good_and_broken_ones(save, capsys):
    broken = save("broken.yaml", "hots: a")
    assert profiles.run(Namespace(name=None, check=None)) == 0
    listing = capsys.readouterr().out
    assert "Steel Bank" in listing
    assert f"{broken}:1" in listing
    assert main(["profiles", "broken"]) == 1


def test_a_shown_profile_can_be_saved_as_a_copy(save, capsys):
    save("mine.yaml", "extends: sbcl\npatterns: {prompt: '\\d+\\] '}\nlaunch: {swank: here}")
    assert profiles.run(Namespace(name="mine", check=None)) == 0
    save("copy.yaml", capsys.readouterr().out)
    identity = dict.fromkeys(("name", "path", "extends"))
    mine, copy = (load_profile(name).model_copy(update=identity) for name in ("mine", "copy"))
    assert mine == copy


IN_EMACS = ("emacs", "mcp.el", "agent-shell")


@pytest.fixture
def entry(capsys):
    """Return the command and variables that a client would read in our output."""

    def entry(client, *arguments):
        assert config.run(Namespace(client=client, server_arguments=list(arguments))) == 0
        text = capsys.readouterr().out
        if client == "claude-code":
            words = shlex.split(text)
            end = words.index("--")
            return words[end + 1 :], dict(w.split("=", 1) for w in words[:end] if "=" in w)
        section = {"codex": "mcp_servers", "vscode": "servers"}.get(client, "mcpServers")
        server = (tomllib if client == "codex" else json).loads(text)[section]["swank-bridge"]
        return [server["command"], *server["args"]], server.get("env", {})

    return entry


@pytest.mark.parametrize("client", [name for name in CLIENTS if name not in IN_EMACS])
def test_config_survives_quoting_and_a_change_of_directory(client, entry, home, monkeypatch):
    monkeypatch.chdir(home)
    monkeypatch.setenv("SWANK_BRIDGE_HOME", AWKWARD)
    command, variables = entry(client, "--", "--project", AWKWARD, "--profile=my.yaml", "--keep")
    assert Path(command[0]).is_absolute()
    assert os.access(command[0], os.X_OK)
    assert command[1:5] == ["--project", f"{home}/{AWKWARD}", f"--profile={home}/my.yaml", "--keep"]
    assert command[5:] == ["--answer-within", "50"] * (client in ("claude-desktop", "codex", "eca"))
    assert variables["SWANK_BRIDGE_HOME"] == f"{home}/{AWKWARD}"


def test_config_anchors_only_this_machines_half_of_an_ssh_path(entry, home, monkeypatch):
    monkeypatch.chdir(home)
    command, _ = entry("cursor", "--ssh-path", ".=/srv/app", "--ssh-path=lib=/srv/lib", "--ssh=far")
    assert command[1:4] == ["--ssh-path", f"{home}=/srv/app", f"--ssh-path={home}/lib=/srv/lib"]


@pytest.mark.parametrize("client", ["cursor", "vscode"])
def test_config_leaves_the_open_folder_to_the_client(client, entry):
    assert entry(client)[0][1:] == ["--project", "${workspaceFolder}"]
    own = ["--project=${workspaceFolder}/lisp", "--load", "${userHome}/start.lisp"]
    assert entry(client, "--", *own)[0][1:] == own


def test_config_keeps_the_users_own_answer_within(entry):
    assert entry("codex", "--answer-within=200")[0][1:] == ["--answer-within=200"]


def test_config_leaves_the_other_machines_swank_alone(entry):
    assert entry("cursor", "--swank", "slime", "--ssh", "far")[0][1:3] == ["--swank", "slime"]


def test_config_anchors_the_files_of_lisply(entry, home, monkeypatch):
    monkeypatch.chdir(home)
    command, _ = entry("claude-code", "lisply", "--ca-file", "ca.pem", "--http-port=1")
    assert command[1:] == ["lisply", "--ca-file", f"{home}/ca.pem", "--http-port=1"]


@pytest.mark.parametrize("program", ["sbcl", "ccl64", "docker", "podman", "ssh"])
def test_config_carries_the_path_to_a_program_in_an_odd_place(entry, home, monkeypatch, program):
    (home / program).touch(mode=0o755)
    monkeypatch.setattr(os, "defpath", str(home / "bare"))
    monkeypatch.setenv("PATH", str(home))
    assert entry("cursor")[1] == {"PATH": str(home)}


def test_config_does_not_point_into_the_cache_of_uvx(entry, home, monkeypatch):
    record = home / "site/swank_bridge-1.dist-info"
    record.mkdir(parents=True)
    origin = {"url": "file:///src", "vcs_info": {"vcs": "git", "requested_revision": "v1"}}
    (record / "direct_url.json").write_text(json.dumps(origin))
    monkeypatch.syspath_prepend(record.parent)
    monkeypatch.setattr(sys, "prefix", str(home / ".cache/uv/archive-v0/abc"))
    monkeypatch.setenv("UV", "/tools/uv")
    monkeypatch.setenv("PATH", str(home))
    command, _ = entry("claude-code")
    assert command == ["/tools/uv", "tool", "run", "--from", "git+file:///src@v1", "swank-bridge"]
    (home / "uv").symlink_to(sys.executable)
    assert entry("claude-code")[0][0] == str(home / "uv")


def test_these_commands_do_not_wait_for_the_sdk_to_import():
    code = "import sys; from swank_bridge.cli import config, doctor, profiles; print(*sys.modules)"
    assert "mcp" not in subprocess.check_output([sys.executable, "-c", code], text=True).split()
