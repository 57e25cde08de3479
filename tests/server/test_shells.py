"""A printed command, for Windows's shells. tests/windows gives one to cmd itself."""

import pytest

from swank_bridge.cli.shells import windows_line
from swank_bridge.errors import BridgeError


def test_what_either_shell_would_take_apart_is_in_double_quotes():
    words = ["claude", "--env", "PATH=C:\\a;C:\\b\\", "--", "C:\\x.exe", "C:\\A User", "a,b", ""]
    line = r'claude --env "PATH=C:\a;C:\b\\" "--" C:\x.exe "C:\A User" "a,b" ""'
    assert windows_line(words) == line


@pytest.mark.parametrize("word", ["C:\\$work", "%PATH%", 'a"b', "a`b"])
def test_what_one_of_them_would_expand_is_refused(word):
    with pytest.raises(BridgeError, match="as JSON"):
        windows_line([word])
