"""Finding the file that has a definition, for a call that gives only its name."""

import re
from collections.abc import Iterator
from itertools import islice

from swank_bridge.errors import BridgeError, suggest
from swank_bridge.images.access import NO_PROJECT, Access
from swank_bridge.source.cancelling import scan
from swank_bridge.source.definitions import Definition, matches, shortlist
from swank_bridge.source.edits import readable
from swank_bridge.source.files import SourceFile

_LINE = re.compile(r"(?:^|\s)(?:@|line )[0-9]+$|^[0-9]+$")
_DEFINED = re.compile(r"(?im)^\((?=\S*?def)\S++\s+\(?([^\s()]{1,200})")
_MOST_CHOICES = 12
_MOST_NAMES = 100_000


def file_with(name: str, access: Access) -> str:
    """Return the project's one file in which `name` selects a form."""
    if access.project is None or _LINE.search(name.strip()):
        why = "A line number is in a file" if access.project else "There is no project to search"
        remedy = "lisp_xref finds a name's file." if access.project else NO_PROJECT
        raise BridgeError("bad-argument", f"{why}, so give file too. {remedy}")
    words = [word.rpartition(":")[2] for word in re.findall(r"[^\s()'\"#|]+", name.lower())]
    sought = [re.compile(re.escape(word), re.IGNORECASE) for word in words[:2]]
    found: list[tuple[str, Definition]] = []
    for file in _files(access):
        if all(any(scan(word, file.text)) for word in sought):
            label = access.label(file.path)
            forms = _forms(file, label, name, words)
            found += [(label, form) for form in matches(forms, name.strip(), file.syntax)]
    found = [one for one in found if one[1].defines] or found
    files = list(dict.fromkeys(label for label, _ in found))
    if len(files) == 1:
        return files[0]
    if not found:
        raise BridgeError("not-found", f"No file of the project has {name}. {_hint(name, access)}")
    lines = [f"  {label}: {form.full_label} @{form.line}" for label, form in found[:_MOST_CHOICES]]
    lead = f"{len(found)} forms match {name}. Give file, or more of the name:"
    raise BridgeError("bad-argument", "\n".join([lead, *lines]))


def _files(access: Access) -> Iterator[SourceFile]:
    seen = set()  # A link may lead to another of the files.
    for path in access.project_files(all_or_none=True):
        try:
            file = access.read(path)
        except BridgeError:
            continue
        if file.path not in seen:
            seen.add(file.path)
            yield file


def _forms(file: SourceFile, label: str, name: str, words: list[str]) -> list[Definition]:
    """An unbalanced file is in the way only if it seems to have the definition."""
    try:
        with readable(file.text, file.syntax, label):
            return shortlist(file.text, file.syntax, name)
    except BridgeError as error:
        if error.code != "syntax":
            raise
        names = "|".join(map(re.escape, words))
        if words and re.search(rf"(?im)^\(\S+\s+\(?(\S*:)?({names})[\s)]", file.text):
            raise BridgeError(
                error.code, f"{error.message}\nGive file={label} to mend it."
            ) from None
        return []


def _hint(name: str, access: Access) -> str:
    found = (one for file in _files(access) for one in _DEFINED.finditer(file.text))
    hint = suggest(name, {one[1].lower() for one in islice(found, _MOST_NAMES)})
    return hint if hint.startswith("Did") else "lisp_xref finds what a macro or a library defines."
