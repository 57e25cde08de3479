"""Which folders are the project's own. The bridge and the runtime each have the rule."""

import json
import re
from pathlib import Path

from swank_bridge.source.disk import project_files

CASES = json.loads(Path(__file__).with_name("vendored_folders.json").read_text())


def test_both_find_the_same_systems(start_agent, project):
    for number, case in enumerate(CASES):
        system = {f"{case['folder']}/case-{number}.asd": f'(defsystem "case-{number}")'}
        for name, text in (system | case["files"]).items():
            (path := project / str(number) / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text.encode())

    def cases_in(text):
        return {CASES[int(number)]["why"] for number in re.findall(r"case-(\d+)\.asd", text)}

    own = {case["why"] for case in CASES if case["own"]}
    assert cases_in(" ".join(map(str, project_files(project)))) == own
    assert cases_in(start_agent().call("lisp_system", action="list", timeout=300)) == own
