"""Which journalled definitions a registered tool depends on."""

import re
from collections.abc import Iterable

from swank_bridge.store.journal import Entry, latest
from swank_bridge.store.tools import Need

# Doing these again each time that a tool is restored would undo later work.
_ONE_OFFS = ("SETF *", "CHANGE ", "REMOVE ")
_WORD = re.compile(r"[^\s()'`,\":#]+")
_NAMED = re.compile(r"(DEF\S*) (\(SETF \S+\)|[^\s,]+)")


def needs_of(code: str, entries: Iterable[Entry], known: Iterable[Need] = ()) -> tuple[Need, ...]:
    """Return the definitions that `code` mentions, those that they mention, and all set-up.

    It goes by words, so it may take too much, which is harmless. Entries replace what is `known`.
    """
    newest = [one for one in latest(entries) if one.code and not one.label.startswith(_ONE_OFFS)]
    reloads = [n for n, one in enumerate(newest) if one.label.startswith("RELOAD ")]
    fresh = [
        Need(
            name=_name(one.label),
            package=one.package,
            code=one.code,
            label=one.label,
            yields=one.file is not None or n < max(reloads, default=0),
        )
        for n, one in enumerate(newest)
        if n not in reloads
    ]
    renewed = {(need.name or need.code, need.package) for need in fresh}
    old = [one for one in known if (one.name or one.code, one.package) not in renewed]
    candidates = [*old, *fresh]
    words, chosen = _words(code), {need for need in candidates if need.name is None}
    while more := [one for one in candidates if one not in chosen and _serves(one, words)]:
        chosen.update(more)
        words.update(*(_words(need.code) for need in more))
    # Packages and libraries first: a definition that is kept may be older than they are.
    return tuple(sorted((one for one in candidates if one in chosen), key=lambda n: bool(n.name)))


def names_in(entries: Iterable[Entry]) -> list[tuple[str, str]]:
    """Return the name and package of each thing that the entries define."""
    return [(name, one.package) for one in latest(entries) if (name := _name(one.label))]


def _name(label: str) -> str | None:
    match = _NAMED.match(label)
    return match[2] if match and match[1] != "DEFPACKAGE" else None


def _words(code: str) -> set[str]:
    return set(_WORD.findall(code.upper()))


def _serves(need: Need, words: set[str]) -> bool:
    name = _WORD.findall((need.name or "").upper())[-1:]
    if re.match(r"\((defstruct|defclass|define-condition)\b", need.code, re.IGNORECASE):
        # These define accessors and constructors too.
        if any(part in word for part in name for word in words):
            return True
        name += re.findall(r":(?:ACCESSOR|READER|WRITER)\s+([^\s()]+)", need.code.upper())
    return not words.isdisjoint(name)
