"""The result of one command, parsed from a REPL's output: values, an error, restarts, frames."""

import re
from dataclasses import dataclass, field

from swank_bridge.backends.repl.scanner import Sign
from swank_bridge.backends.repl.script import Script
from swank_bridge.protocol.records import Frame, Place, Restart, Stop, Value, Values

_CHARACTERS = 1_000_000
_VALUES = 100
_MESSAGE_CHARACTERS = 4_000
ONLY_ABORT = Restart(name="ABORT", description="Leave this level of the debugger.")


@dataclass
class _Section:
    sign: Sign
    parts: list[str] = field(default_factory=list)
    dropped: int = 0

    @property
    def text(self) -> str:
        text = "".join(self.parts).strip("\r\n")
        return f"{text}\n[{self.dropped:,} more characters were not kept]" if self.dropped else text


class Report:
    def __init__(self, script: Script) -> None:
        self.error: _Section | None = None
        self.done: Sign | None = None
        self._script = script
        self._values: list[_Section] = []
        self._omitted = 0
        self._open: _Section | None = None
        self._room = _CHARACTERS

    @property
    def has_begun(self) -> bool:
        return self._open is not None

    @property
    def has_returned(self) -> bool | None:
        """Whether a form came to its end, or None if the profile's patterns cannot tell."""
        if "done" in self._script.patterns:
            return self.done is not None
        return True if self._values else None

    def begin(self, sign: Sign) -> None:
        self._open = _Section(sign)
        if sign.name == "error":
            self.error, self._room = self._open, _CHARACTERS
        elif sign.name == "done":
            self.done = sign
        elif len(self._values) < _VALUES:
            self._values.append(self._open)
        else:
            self._omitted += 1

    def add(self, text: str) -> None:
        assert self._open is not None
        if kept := text[: self._room]:
            self._open.parts.append(kept)
        self._open.dropped += len(text) - len(kept)
        self._room -= len(kept)

    def values(self) -> Values:
        return Values(
            values=tuple(Value(text=value.text) for value in self._values),
            omitted=self._omitted,
            in_output="value" not in self._script.patterns,
        )

    def stop(self, level: int, progress: str) -> tuple[Stop, list[str]]:
        """Describe the error. The list has the REPL's own name for each restart that it offers."""
        text, groups = (self.error.text, self.error.sign.groups) if self.error else ("", {})
        if noise := self._script.patterns.get("noise"):
            text = noise.sub("", text)
        restarts = self._script.find_all("restart", text)
        end = restarts[0].start() if restarts else len(text)
        # A message may have lines that look like frames, so look only after the restarts.
        after = end if restarts else 0
        frames = self._script.find_all("frame", text[after:])
        message = text[: after + frames[0].start() if frames and not restarts else end]
        stop = Stop(
            level=level,
            type=groups.get("type", "error"),
            message=f"{groups.get('message', '')}{message}".strip()[:_MESSAGE_CHARACTERS],
            progress=progress,
            restarts=tuple(map(_restart, restarts)) or (ONLY_ABORT,),
            frames=tuple(read_frames(frames)),
            depth=len(frames),
        )
        return stop, [one.groupdict().get("number") or str(n) for n, one in enumerate(restarts)]


def _restart(match: re.Match[str]) -> Restart:
    groups = match.groupdict("")
    name = groups.get("name", "").strip().upper()
    return Restart(name=name or "RESTART", description=groups.get("description", "").strip())


def read_frames(matches: list[re.Match[str]]) -> list[Frame]:
    frames = []
    for number, match in enumerate(matches):
        groups = match.groupdict("")
        line = groups.get("line", "")
        place = Place(file=groups.get("file") or None, line=int(line) if line.isdecimal() else None)
        frames.append(Frame(number=number, call=groups.get("call", match[0]).strip(), place=place))
    return frames
