"""Rules of the code's structure that import-linter cannot state."""

import re
import sys
from collections import Counter
from pathlib import Path

from swank_bridge.images.settings import Settings
from swank_bridge.server.bridge import open_bridge
from tests.support.machine import need

PACKAGE = Path(__file__).parents[2] / "swank_bridge"


def test_nobody_asks_an_origin_or_a_backend_for_its_class():
    for path in PACKAGE.rglob("*.py"):
        assert not re.search(r"isinstance\([^,]*(origin|backend)\b", path.read_text()), path


def test_one_module_knows_about_processes_and_signals():
    ours = re.compile(
        r"^\s*(import|from) (signal|psutil)\b|\bos\.(kill|killpg|setsid|fork|get[a-z]*[ug]id)\b"
        r"|start_new_session|creationflags|open_signal_receiver|\.send_signal\(|\.terminate\("
        r"|/proc/\{",
        re.MULTILINE,
    )
    knowing = [path.name for path in PACKAGE.rglob("*.py") if ours.search(path.read_text())]
    assert knowing == ["processes.py"]


def test_no_two_files_of_the_runtime_define_one_name():
    """They share a package, so the part that is loaded later would silently win."""
    files = [p for p in PACKAGE.glob("runtime/**/*.lisp") if p.stem not in ("boot", "listener")]
    definition = re.compile(r"^\(def(?:un|macro|var|parameter) ([^ (]+)", re.MULTILINE)
    counts = Counter(name for path in files for name in set(definition.findall(path.read_text())))
    assert [name for name, count in counts.items() if count > 1] == []


async def test_a_plain_evaluation_calls_nothing_of_lisplys(home, monkeypatch):
    need("sbcl")
    monkeypatch.setenv("SWANK_BRIDGE_HOME", str(home))
    files = set()
    async with open_bridge(Settings(profile="sbcl")) as toolbox:
        await toolbox.call("ping_lisp", {"timeout": 300})
        sys.setprofile(lambda frame, *_: files.add(Path(frame.f_code.co_filename)))
        try:
            response = await toolbox.call("lisp_eval", {"code": "(+ 1 2)"})
        finally:
            sys.setprofile(None)
    folders = {file.parent for file in files}
    assert response.text == "=> 3"
    assert PACKAGE / "jobs" in folders and PACKAGE / "lisply" not in folders
