"""Which checkpoints a new one pushes out."""

import itertools

import pytest

from swank_bridge import limits
from swank_bridge.errors import BridgeError
from swank_bridge.store import checkpoints
from swank_bridge.store.journal import Mark, project_folder


@pytest.fixture
def keep(home, project, monkeypatch):
    """Store a checkpoint, and return the labels of those that were dropped for it."""
    monkeypatch.setenv("SWANK_BRIDGE_HOME", str(home))
    clock = itertools.count(1)

    def keep(label, *, life="a", share=0.0, where=project):
        size, now = int(share * limits.CHECKPOINT_BYTES), next(clock)
        with checkpoints.new_core(where) as core:
            core.touch()
            new = checkpoints.Checkpoint(
                **dict.fromkeys(["image", "profile", "package", "lisp", "program"], ""),
                **dict.fromkeys(["threads", "locks", "options"], ()),
                label=label,
                automatic=label.startswith("auto"),
                taken=now,
                used=now,
                lives=(life,),
                mark=Mark(),
                program_digest="",
                seal=checkpoints.Seal(size=size, modified=0, checksum=0),
                file=core.with_suffix(".json"),
            )
            return [one.label for one in checkpoints.keep(new)]

    return keep


def test_their_number_is_capped(keep, home):
    assert keep("auto-crashed", life="b") == []
    assert [keep(f"auto-{n}") for n in range(4)] == [[], [], ["auto-0"], ["auto-1"]]
    assert not any(keep(f"named-{n}") for n in range(limits.CHECKPOINTS))
    assert keep("named-2") == ["named-2"]
    assert keep("another") == ["named-0"]
    assert len(list(home.glob("checkpoints/*/*"))) == 2 * (limits.CHECKPOINTS + 3)


def test_their_size_is_capped(keep, home, tmp_path):
    keep("theirs", share=0.4, where=tmp_path)
    keep("mine", share=0.3)
    keep("auto-1", share=0.2)
    with pytest.raises(BridgeError, match="limit"):
        keep("auto-2", share=0.4)
    with pytest.raises(BridgeError, match="limit"):
        keep("huge", share=0.7)
    assert len(list(home.glob("checkpoints/*/*.core"))) == 3
    assert keep("large", share=0.5) == ["auto-1", "mine"]


def test_what_a_killed_bridge_left_is_cleared(keep, project):
    folder = project_folder("checkpoints", project)
    for name in ("half.core", "half.lock"):
        (folder / name).touch()
    with checkpoints.new_core(project) as unfinished:
        unfinished.touch()
        keep("whole")
        assert unfinished.exists()
    assert sorted(path.suffix for path in folder.iterdir()) == [".core", ".json"]
