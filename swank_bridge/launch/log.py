"""The file that takes a launched Lisp's own output.

It is a file and not a pipe because the Lisp may outlive us, and must never block or fail on it.
"""

import codecs
import contextlib
import os
import tempfile
from pathlib import Path

from swank_bridge import limits
from swank_bridge.folders import prune, state_home
from swank_bridge.store.faults import require_room

_KEPT_LOGS = 20
_RECENT_CHARACTERS = 20_000


class ProcessLog:
    def __init__(self, label: str) -> None:
        with contextlib.suppress(OSError):  # The next line says why.
            prune(state_home() / "logs", "*.log", keep=_KEPT_LOGS)
        folder = require_room("logs")  # A Lisp that cannot print exits, and cannot say why.
        descriptor, name = tempfile.mkstemp(dir=folder, prefix=f"{label}-", suffix=".log")
        os.close(descriptor)
        self.path = Path(name)
        self._writer = self.path.open("ab", buffering=0)
        # Apart from it, since on Windows the Lisp does not append: it writes at their position.
        self._reader = self.path.open("rb", buffering=0)
        self.descriptor = self._writer.fileno()
        self.recent = ""
        self._untaken = ""
        self._position = 0
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def take(self) -> str:
        """Return what has come since the last call."""
        self.refresh()
        text, self._untaken = self._untaken, ""
        return text

    def refresh(self) -> None:
        """Read what is new, and empty the file when it has grown large."""
        size = os.fstat(self.descriptor).st_size
        if size == self._position:
            return
        start = max(self._position if self._position < size else 0, size - limits.LOG_BYTES)
        skipped = start - self._position
        self._reader.seek(start)
        data = self._reader.read(limits.LOG_BYTES)
        self._position = start + len(data)
        if self._position > limits.LOG_BYTES:
            self._writer.truncate(0)
            self._position = self._writer.seek(0)
        text = self._decoder.decode(data)
        self.recent = (self.recent + text)[-_RECENT_CHARACTERS:]
        gap = f"\n[{skipped:,} bytes came too fast to keep]\n" if skipped > 0 else ""
        self._untaken = (self._untaken + gap + text)[-2 * limits.LOG_BYTES :]

    def close(self) -> None:
        self._writer.close()
        self._reader.close()
