import pytest

from swank_bridge.errors import BridgeError
from swank_bridge.launch.find_swank import find_swank


def plant(folder):
    folder.mkdir(parents=True)
    (folder / "swank-loader.lisp").touch()
    return folder


def test_each_place_wins_over_those_after_it(home, monkeypatch):
    monkeypatch.setenv("CL_SOURCE_REGISTRY", f"{home}/nothing/:{home}/tree[1]//:")
    places = [
        ".emacs.d/elpa/slime-2.30",
        ".emacs.d/elpa/slime-2.9",
        ".emacs.d/straight/repos/slime",
        ".config/emacs/elpaca/repos/slime",
        "quicklisp/dists/quicklisp/software/slime-v2.28",
        ".roswell/lisp/quicklisp/dists/quicklisp/software/slime-v2.28",
        "common-lisp/slime",
        "tree[1]/vendor/slime",
    ]
    (home / ".emacs.d/elpa/slime-company-2099").mkdir(parents=True)
    for place in reversed(places):
        assert plant(home / place) == find_swank(None)
    monkeypatch.setenv("SWANK_BRIDGE_SWANK", str(plant(home / "variable")))
    assert find_swank(None) == home / "variable"
    assert plant(home / "given") == find_swank(home / "given/swank-loader.lisp")


def test_asdfs_configuration_is_read(home):
    settings = home / ".config/common-lisp/source-registry.conf.d"
    settings.mkdir(parents=True)
    (settings / "mine.conf").write_text('; (:tree (:home "old"))\n(:tree (:home "src/"))')
    plant(home / "old/slime")
    assert plant(home / "src/slime") == find_swank(None)


def test_a_named_folder_without_swank_is_an_error(home, monkeypatch):
    plant(home / "common-lisp/slime")
    with pytest.raises(BridgeError, match=r"start-failed.*--swank.*no readable swank-loader"):
        find_swank(home)
    monkeypatch.setenv("SWANK_BRIDGE_SWANK", "~/typo")
    with pytest.raises(BridgeError, match=f"start-failed.*SWANK_BRIDGE_SWANK names {home}/typo"):
        find_swank(None)
