"""Every use of a symbol: the source's mentions, joined with the image's cross-references."""

import contextlib
from collections import Counter
from collections.abc import Iterator

import trio

from swank_bridge.errors import BridgeError
from swank_bridge.images.access import Access
from swank_bridge.profile import Capability
from swank_bridge.protocol import operations
from swank_bridge.protocol.records import Reference, References
from swank_bridge.source import Kind, position, tokenize
from swank_bridge.source.files import SourceFile
from swank_bridge.source.mentions import Mention, Role
from swank_bridge.source.symbols import Symbol, operator_of
from swank_bridge.toolkit.reply import plural, shorten
from swank_bridge.toolkit.survey import Hit, Survey, places_text
from swank_bridge.toolkit.threads import in_thread
from swank_bridge.tools.lisp_xref.search import Question, is_in_form_of

_MOST_IN_FULL = 40
_MOST_REFERENCES = 20
_LEFT_OUT = {
    Role.NAME: "Its name as a string or keyword, which code may intern",
    Role.FOREIGN: "Inside reader syntax that only the Lisp can read",
    Role.SLOT: "As a slot's name",
}


async def uses_text(question: Question) -> str:
    if question.image.profile.dialect == "emacs-lisp":
        return await _emacs_text(question)
    if question.image.profile.dialect != "common-lisp":
        raise BridgeError("unsupported", "uses searches Common Lisp and Emacs Lisp.")
    try:
        found, symbol = await question.search()
    except BridgeError as error:
        if error.code == "not-found" and Capability.DEFINITIONS in question.image.capabilities:
            await question.ask_image("definitions")  # Its refusal has the near names.
        raise
    compiled = References(name=str(symbol))
    if found.in_image(symbol):
        asking = operations.ALL_REFERENCES(home=symbol.home, name=symbol.name)
        compiled = await question.image.runner.ask(asking, question.package, question.job)
    elif not found.hits_of(symbol):
        raise BridgeError("not-found", f"Neither the image nor the project's source has {symbol}.")
    text = await trio.to_thread.run_sync(_joined, question, found, symbol, compiled)
    return text + await _settings_text(question) if compiled.message else text


async def _settings_text(question: Question) -> str:
    """A message is passed and set by its keyword, which is another symbol."""
    settings = question.in_order((await question.ask_image("sets")).references, by_place=True)
    lines = [f"\n{one.place} {one.name}" for one in settings[:_MOST_REFERENCES]]
    return f"\nPassed or set by its keyword: {len(settings)}{''.join(lines)}" * bool(settings)


def _joined(question: Question, found: Survey, symbol: Symbol, compiled: References) -> str:
    hits = found.uses_of(symbol)
    lines = _source_lines(question, compiled, hits) + _image_lines(question, hits, compiled)
    if unknown := found.unresolved(symbol.name):
        lines.append(f"Perhaps, in a package that is not known: {places_text(unknown)}")
    for role, lead in _LEFT_OUT.items():
        named = [hit for hit in found.hits(symbol.name) if hit.symbol in (None, symbol)]
        if others := [hit for hit in named if hit.role is role]:
            lines.append(f"{lead}: {places_text(others)}")
    return "\n".join(lines + _not_searched(found.sources.unsearched))


def _not_searched(reasons: list[str]) -> list[str]:
    return [f"Not searched: {why}" for why in reasons[:5]]


def _source_lines(question: Question, compiled: References, hits: list[Hit]) -> list[str]:
    name = compiled.name
    if not question.access.project:
        return [f"{name} uses: there is no project, so top-level forms and tests are not seen"]
    if not hits:
        return [f"{name} uses: none in the project's source"]
    counts = Counter(hit.role for hit in hits).most_common()
    files: dict[str, list[Hit]] = {}
    for hit in hits:
        files.setdefault(hit.label, []).append(hit)
    tally = ", ".join(f"{count} {role}" for role, count in counts)
    if compiled.message:  # The roles are those of plain Lisp.
        tally = "a message"
    lines = [f"{name} uses: {len(hits)} in {plural(len(files), 'file')} ({tally})"]
    # Of many, a few of each kind in each file are shown, and the rest get only their line numbers.
    room = max(_MOST_IN_FULL // (2 * len(files)), 1) if len(hits) > _MOST_IN_FULL else len(hits)
    for label, own in files.items():
        kinds = ([hit for hit in own if hit.role is role] for role, _ in counts)
        brief = {hit for some in kinds for hit in some[room:] if hit.role is not Role.DEFINITION}
        shown = {hit.line: hit for hit in reversed(own) if hit not in brief}
        lines += [_line(shown[line]) for line in sorted(shown)]
        if brief:
            numbers = " ".join(dict.fromkeys(str(hit.line) for hit in own if hit in brief))
            lines.append(f"{label}, {len(brief)} more at lines {numbers}")
    return lines


def _line(hit: Hit) -> str:
    top, column = hit.mention.top, position(hit.file.text, hit.mention.start)[1]
    owner = ""
    if top and top.items[1:] and "\n" in top.source[top.body : hit.mention.start]:
        head, name = top.items[:2]
        is_named = not name.items or operator_of(name) == "setf"
        owner = f" in {shorten((name if is_named else head).text, 40)}:"
    return f"{hit.place}:{column}{owner} {hit.source}"


def _image_lines(question: Question, hits: list[Hit], compiled: References) -> list[str]:
    by_file: dict[str | None, list[Hit]] = {}
    for hit in hits:
        by_file.setdefault(str(hit.file.path), []).append(hit)
    beyond = {
        (one.place.file, one.name): one
        for one in question.in_order(compiled.references, by_place=True)
        if not any(is_in_form_of(one, hit) for hit in by_file.get(one.place.file, ()))
    }.values()
    own = [one for one in beyond if question.access.has(one.place.file)]
    others = [one for one in beyond if not question.access.has(one.place.file)]
    return [
        *_section(question, "Through a macro or an inline function, or in older code", own, 0),
        *_section(question, "Outside the project's files", others, compiled.omitted),
    ]


def _section(question: Question, lead: str, references: list[Reference], omitted: int) -> list[str]:
    lines = [f"{lead}: {len(references) + omitted:,}"] * bool(references)
    for one in references[:_MOST_REFERENCES]:
        file = question.access.label(one.place.file) if one.place.file else "(no source file)"
        lines.append(f"  {file}{f':{one.place.line}' * bool(one.place.line)} {one.name}")
    if len(references) > _MOST_REFERENCES:
        lines.append("  ... kind=callers and the like list the rest")
    return lines


async def _emacs_text(question: Question) -> str:
    """Emacs Lisp has no packages, and one name is one symbol. Its bindings are not followed."""
    name = question.symbol.strip().removeprefix("#").lstrip("'")
    hits, unread = await in_thread(lambda: _emacs_hits(question.access, name))
    callers = References(name=name)
    with contextlib.suppress(BridgeError):
        callers = await question.ask_image("callers")
    others = [one for one in callers.references if not question.access.has(one.place.file)]
    section = _section(question, "Outside the project's files", others, callers.omitted)
    lines = _source_lines(question, References(name=name), hits) + section
    return "\n".join(lines + _not_searched(unread))


def _emacs_hits(access: Access, name: str) -> tuple[list[Hit], list[str]]:
    """Return the hits, and why any files could not be read."""
    hits, unread = [], []
    for path in access.project_files(all_or_none=True) if access.project else ():
        try:
            if path.suffix.lower() == ".el" and path.exists():
                file = access.read(path)
                label = access.label(path)
                hits += [Hit(file, label, one, None, one.role) for one in _atoms(file, name)]
        except BridgeError as error:
            unread.append(shorten(error.message, 200))
    return hits, unread


def _atoms(file: SourceFile, name: str) -> Iterator[Mention]:
    for kind, start, end in tokenize(file.text, file.syntax) if name in file.text else ():
        if kind is Kind.ATOM and file.text[start:end] == name:
            role = {"(": Role.CALL, "'": Role.QUOTED}.get(file.text[start - 1], Role.OTHER)
            yield Mention(start, end, role)
