import pytest

from swank_bridge import folders


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """An empty home directory, and none of the variables that lead elsewhere."""
    home = tmp_path / "home"
    home.mkdir()
    monkeypatch.setenv("HOME", str(home))
    for name in (
        "CL_SOURCE_REGISTRY",
        "SBCL_HOME",
        "SWANK_BRIDGE_HOME",
        "SWANK_BRIDGE_SWANK",
        "XDG_CONFIG_HOME",
    ):
        monkeypatch.delenv(name, raising=False)
    return home


@pytest.fixture
def save(home):
    """Save a file in the user's folder of profiles."""

    def save(name, content):
        path = folders.user_profiles() / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save
