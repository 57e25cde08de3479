"""Finding the file that has a definition, for a call that gives only its name."""

import re

from swank_bridge.errors import BridgeError, suggest
from swank_bridge.images.access import NO_PROJECT, Access
from swank_bridge.source.definitions import Definition, matches
from swank_bridge.source.edits import readable_forms
from swank_bridge.source.files import SourceFile

_LINE = re.compile(r"(?:^|\s)(?:@|line )[0-9]+$|^[0-9]+$")
_MOST_CHOICES = 12


def file_with(name: str, access: Access) -> str:
    """Return the project's one file in which `name` selects a form."""
    if access.project is None or _LINE.search(name.strip()):
        why = "A line number is in a file" if access.project else "There is no project to search"
        remedy = "lisp_xref finds a name's file." if access.project else NO_PROJECT
        raise BridgeError("bad-argument", f"{why}, so give file too. {remedy}")
    words = [word.rpartition(":")[2] for word in re.findall(r"[^\s()'\"#|]+", name.lower())]
    found: list[tuple[str, Definition]] = []
    for file in _files(access):
        if all(word in file.text.lower() for word in words[:2]):
            label = access.label(file.path)
            forms = _forms(file, label, words)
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


def _files(access: Access) -> list[SourceFile]:
    files = {}
    for path in access.project_files(all_or_none=True):
        try:
            file = access.read(path)
        except BridgeError:
            continue
        files[file.path] = file
    return list(files.values())


def _forms(file: SourceFile, label: str, words: list[str]) -> list[Definition]:
    """An unbalanced file is in the way only if it seems to have the definition."""
    try:
        return readable_forms(file.text, file.syntax, label)
    except BridgeError as error:
        names = "|".join(map(re.escape, words))
        if words and re.search(rf"(?im)^\(\S+\s+\(?(\S*:)?({names})[\s)]", file.text):
            raise BridgeError(
                error.code, f"{error.message}\nGive file={label} to mend it."
            ) from None
        return []


def _hint(name: str, access: Access) -> str:
    names = (re.findall(r"(?im)^\(\S*def\S*\s+\(?([^\s()]+)", file.text) for file in _files(access))
    hint = suggest(name, {one.lower() for some in names for one in some})
    return hint if hint.startswith("Did") else "lisp_xref finds what a macro or a library defines."
