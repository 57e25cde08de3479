import subprocess

import pytest

from swank_bridge.errors import BridgeError
from swank_bridge.profile import Capability, Profile, Transport, list_profiles, load_profile

SAMPLE = """\
description: Café
transport: stdio
launch:
  command: lisp --eval '(print "a b")' {boot}
  timeout: 2.5
ports:
  swank: 4005
patterns:
  prompt: '^\\* $'
capabilities: [debugger, frame-locals]
"""


def test_our_sbcl_command_loads_the_boot_file_and_exits_on_an_error(tmp_path):
    boot = tmp_path / "boot.lisp"
    boot.write_text('(princ (+ 40 2)) (terpri) (error "the end")')
    profile = load_profile("sbcl")
    command = [word.replace("{boot}", str(boot)) for word in profile.launch.command]
    result = subprocess.run(command, input="", capture_output=True, text=True, timeout=60)
    assert (result.stdout.splitlines()[0], result.returncode) == ("42", 1)
    assert profile.capabilities == set(Capability)


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(SAMPLE, id="plain"),
        *(
            pytest.param(SAMPLE.encode(encoding), id=encoding)
            for encoding in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
        ),
        pytest.param(SAMPLE.replace("\n", "\r\n"), id="crlf"),
        pytest.param(SAMPLE.replace("\n", "\r"), id="cr"),
        pytest.param(SAMPLE.replace(" ", "\N{NO-BREAK SPACE}"), id="no-break-spaces"),
        pytest.param(SAMPLE.replace("4005", '"4005"').replace("2.5", "'2.5'"), id="quoted"),
        pytest.param(SAMPLE.replace("stdio", "StdIO").replace("e-locals", "E_LOCALS"), id="case"),
        pytest.param(SAMPLE.replace("[", "").replace("]", ""), id="no-brackets"),
        pytest.param(f"---\nformat: 1\n{SAMPLE}---\n", id="markers"),
    ],
)
def test_a_profile_reads_the_same_however_it_was_saved(save, content):
    path = save("mine.yaml", content)
    profile = load_profile("mine")
    assert (profile.name, profile.path, profile.description) == ("mine", path, "Café")
    assert profile.transport is Transport.STDIO
    assert profile.launch.command == ("lisp", "--eval", '(print "a b")', "{boot}")
    assert (profile.launch.timeout, profile.ports.swank) == (2.5, 4005)
    assert profile.patterns.prompt.search("* ")
    assert profile.capabilities == {Capability.DEBUGGER, Capability.FRAME_LOCALS}


def test_values_are_kept_as_typed(save, home):
    save(
        "mine.yaml",
        "package: NO\nlaunch:\n"
        "  command: [~/bin/lisp, 010, 1.10, ~a, $HOME, {boot}]\n"
        "  env: {A: on, B: 007}\n",
    )
    profile = load_profile("mine")
    assert profile.package == "NO"
    assert profile.launch.command == (f"{home}/bin/lisp", "010", "1.10", "~a", "$HOME", "{boot}")
    assert profile.launch.env == {"A": "on", "B": "007"}


def test_extends_merges_mappings_and_replaces_the_rest(save):
    save("base.yml", "extends: sbcl\nlaunch: {env: {A: a, B: b, C: c}}")
    save("mine.yaml", "extends: base\nlaunch: {env: {B: x, C: }}\ncapabilities: [xref]\npackage:")
    profile = load_profile("mine")
    assert profile.launch.env == {"A": "a", "B": "x"}
    assert profile.launch.command == load_profile("sbcl").launch.command
    assert (profile.capabilities, profile.package) == ({Capability.XREF}, None)
    assert profile.extends == "base"


def test_the_users_sbcl_overrides_ours_and_may_extend_it(save):
    path = save("sbcl.yaml", "extends: sbcl\npackage: MINE")
    save("heir.yaml", "extends: SBCL")
    for name in ("sbcl", "heir", str(path)):
        assert load_profile(name).package == "MINE"
        assert load_profile(name).launch.command[0] == "sbcl"


def test_paths_are_relative_to_the_file_that_gives_them(tmp_path, monkeypatch):
    (tmp_path / "common").mkdir()
    (tmp_path / "common/base.yaml").write_text("extends: sbcl\nlaunch: {swank: slime}")
    (tmp_path / "mine.yaml").write_text("extends: common/base.yaml")
    monkeypatch.chdir(tmp_path / "common")
    assert load_profile("../mine.yaml").launch.swank.resolve() == tmp_path / "common/slime"


def test_one_broken_profile_does_not_stop_the_others(save):
    save("broken.yaml", "[")
    save("good.yml", "extends: sbcl")
    save(".#good.yml", "an editor's lock")
    profiles = list_profiles()
    assert isinstance(profiles.pop("broken"), BridgeError)
    assert {"good", "sbcl"} <= set(profiles)
    assert all(isinstance(profile, Profile) for profile in profiles.values())
