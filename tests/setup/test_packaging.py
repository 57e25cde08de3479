import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]


def test_the_wheel_holds_every_file_that_is_not_python_and_finds_its_profiles(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, timeout=120)
    installed = tmp_path / "site"
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        names = set(wheel.namelist())
        wheel.extractall(installed)

    def files(pattern):
        return {file.relative_to(ROOT).as_posix() for file in ROOT.glob(pattern)}

    runtime = files("swank_bridge/runtime/**/*.lisp") | files("swank_bridge/runtime/*.asd")
    shipped = files("profiles/*.yaml") | files("elisp/*.el")
    assert runtime
    missing = (runtime | {f"swank_bridge/shipped/{file}" for file in shipped}) - names
    assert not missing, "add their folder to force-include in pyproject.toml"

    code = "from swank_bridge.profile import load_profile; print(load_profile('sbcl').path)"
    found = subprocess.check_output(
        [sys.executable, "-c", code], cwd=installed, env={"HOME": str(tmp_path)}, text=True
    )
    assert Path(found.strip()) == installed / "swank_bridge/shipped/profiles/sbcl.yaml"


def test_the_lock_file_pins_what_the_project_asks_for_and_names_no_registry():
    text = (ROOT / "requirements.lock").read_text()
    assert "/" not in text.replace("scripts/lock", "")
    lines = filter(None, (line.partition("#")[0].strip() for line in text.splitlines()))
    pins = {pin.name: str(pin.specifier).removeprefix("==") for pin in map(Requirement, lines)}
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    wanted = project["project"]["dependencies"] + project["dependency-groups"]["dev"]
    for each in map(Requirement, wanted):
        pin = pins.get(canonicalize_name(each.name))
        assert pin and pin in each.specifier, f"{each} is not locked: run scripts/lock"
