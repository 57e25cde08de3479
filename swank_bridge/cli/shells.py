"""Writing a command for the user to paste into their shell."""

import re
import shlex
from collections.abc import Iterable

from swank_bridge.errors import BridgeError
from swank_bridge.launch.windows import NATIVE_WINDOWS

# PowerShell would drop a bare `--` on its way to a script, as which npm installs a command.
_PLAIN = re.compile(r"[\w./\\:=][\w./\\:=-]*|--?\w[\w-]*", re.ASCII)
_LIVE_IN_QUOTES = re.compile(r'["$`\u201c-\u201e\r\n]|%.*%')


def command_line(words: Iterable[str]) -> str:
    return windows_line(words) if NATIVE_WINDOWS else shlex.join(words)


def windows_line(words: Iterable[str]) -> str:
    """Return a line that cmd and PowerShell read alike. cmd knows no single quotes."""
    return " ".join(word if _PLAIN.fullmatch(word) else _quoted(word) for word in words)


def _quoted(word: str) -> str:
    if _LIVE_IN_QUOTES.search(word):
        raise BridgeError(
            "unsupported",
            f"cmd and PowerShell have no common way to quote {word!r}. Print the entry as JSON "
            "with `swank-bridge config claude-desktop`, and merge that into .mcp.json.",
        )
    return '"' + re.sub(r"\\+\Z", r"\g<0>\g<0>", word) + '"'
