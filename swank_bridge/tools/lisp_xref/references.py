"""The image's own answers, with what the source has that they leave out."""

import contextlib
import re

from swank_bridge.errors import BridgeError
from swank_bridge.protocol.records import Place, Reference, References
from swank_bridge.source import position
from swank_bridge.source.edits import readable_forms
from swank_bridge.source.mentions import Role
from swank_bridge.source.outlines import Definition
from swank_bridge.source.symbols import designated_name
from swank_bridge.toolkit.reply import plural, shorten
from swank_bridge.toolkit.survey import Hit, places_text, read_sources, spelling_of
from swank_bridge.tools.lisp_xref.search import Question, is_in_form_of

_MOST_COMPARED = 200  # With more references, the reply is not worth a search of the source.
_ASSIGNS = re.compile(r".*f(?<!^if)|.*setq?|push(new)?|pop")
_VARIABLE = (Role.VARIABLE, Role.QUOTED)
# For each kind, the mentions that may be one.
_ROLES = {
    "callers": (Role.CALL, Role.FUNCTION, Role.QUOTED, Role.LOOKUP, Role.VARIABLE),
    "macroexpands": (Role.CALL, Role.QUOTED),
    "references": _VARIABLE,
    "sets": _VARIABLE,
    "binds": (Role.BINDING, Role.KEY, Role.QUOTED),
    "specializes": (Role.TYPE,),
}
_UNSEEN_OF_MESSAGE = {
    "callers": "Top-level forms and (evaluate ...) are not seen: kind=uses searches the source.",
    "sets": "set-slot! is seen only in functions compiled from a file, and make-object never.",
}


async def references_text(question: Question, kind: str) -> str:
    is_searched = question.image.profile.dialect == "common-lisp" and question.access.project
    try:
        found = await question.ask_image(kind)
    except BridgeError as error:
        if not is_searched or error.code not in ("not-found", "unknown-package", "unsupported"):
            raise
        return await _from_source_alone(question, kind, error)
    references, more = found.references, ""
    if is_searched and kind == "definitions":
        references += await _written_definitions(question, found)
    elif found.message:  # The roles of the source's mentions are those of plain Lisp.
        more = _UNSEEN_OF_MESSAGE.get(kind, "")
    elif is_searched and kind in _ROLES and len(references) > _MOST_COMPARED:
        more = "Top-level forms and tests are left out: kind=uses has them."
    elif is_searched and kind in _ROLES:
        more = await _unseen_text(question, kind, found)
    return "\n".join(filter(None, [_listing(question, kind, found, references), more]))


def _listing(
    question: Question, kind: str, found: References, references: tuple[Reference, ...]
) -> str:
    ordered = question.in_order(references, by_place=kind != "definitions")
    none = "none in the loaded code" if kind == "definitions" else "none in compiled functions"
    lines = [f"{found.name} {kind}: {len(ordered) or none}"]
    for one in ordered:
        lines.append(f"{one.place if one.place.file else '(no source file)'} {one.name}")
        if one.place.source:
            lines.append(f"    {shorten(one.place.source, 160)}")
    if found.omitted:
        lines.append(f"... and {found.omitted:,} more, which were not looked up")
    return "\n".join(lines)


async def _from_source_alone(question: Question, kind: str, error: BridgeError) -> str:
    """The image knows nothing of a test or a rule by its name, nor of a file that is not loaded."""
    nothing = References(name=question.symbol)
    if kind == "definitions" and (written := await _written_definitions(question, nothing)):
        return _listing(question, kind, nothing, written)
    if hits := await _uses(question, None):
        hint = f"The source has it at {places_text(hits, 3)}: kind=uses lists the places."
        raise BridgeError(error.code, f"{error.message} {hint}")
    raise error


async def _uses(
    question: Question, symbol: str | None, *, only_defining: bool = False
) -> list[Hit]:
    with contextlib.suppress(BridgeError):
        spelling = spelling_of(symbol or question.symbol)
        found = await question.survey(spelling, only_defining=only_defining)
        if not (symbol or spelling.package):  # Then it may be any package's.
            return [hit for hit in found.hits(spelling.name) if hit.is_use]
        return found.uses_of(found.identify(spelling))
    return []


def _unseen(hits: list[Hit], found: References) -> list[Hit]:
    return [hit for hit in hits if not any(is_in_form_of(one, hit) for one in found.references)]


async def _unseen_text(question: Question, kind: str, found: References) -> str:
    try:
        source, symbol = await question.search(found.name)
    except BridgeError as error:
        return f"The source was not searched. {error.message}" * (error.code == "limit")
    hits = source.uses_of(symbol) + source.unresolved(symbol.name)
    unseen = _unseen([hit for hit in hits if hit.role in _ROLES[kind]], found)
    if kind == "sets":
        unseen = [hit for hit in unseen if _ASSIGNS.fullmatch(hit.mention.operator)]
    if not unseen:
        return "Some files could not be searched: kind=uses names them." * bool(
            source.sources.unsearched
        )
    return (
        f"The source has {plural(len(unseen), 'mention')} that this leaves out, at "
        f"{places_text(unseen)}. kind=uses lists all."
    )


async def _written_definitions(question: Question, found: References) -> tuple[Reference, ...]:
    """Return those of the source's definitions that the image has not listed."""
    hits = await _uses(question, found.name if found.references else None, only_defining=True)
    if question.symbol.lstrip().startswith("("):  # Of (setf name), which the image knows.
        hits = hits * (not found.references)
    chosen = [hit for hit in hits if hit.role is Role.DEFINITION]
    if not (chosen or found.references):  # A macro whose name does not say that it defines.
        chosen = [hit for hit in hits if _names_its_form(hit)]
    references = [
        _reference(str(hit.file.path), hit.file.text, hit.mention.start, hit.mention.operator)
        for hit in _unseen(chosen, found)
    ]
    if not (references or found.references):
        references = await _named_by_text(question)
    return tuple(references)


def _names_its_form(hit: Hit) -> bool:
    top = hit.mention.top
    return bool(top and top.items[1:] and top.items[1].end == hit.mention.end) and (
        hit.role is Role.VARIABLE
    )


async def _named_by_text(question: Question) -> list[Reference]:
    """A test's name may be a string or a keyword."""

    def has_name(form: Definition) -> bool:
        return form.defines and (designated_name(form.node.items[1]) or "").upper() == name

    name = question.symbol.strip().lstrip(":").strip('"').upper()
    with contextlib.suppress(BridgeError):
        return [
            _reference(str(file.path), file.text, form.node.body, form.operator)
            for file in (await read_sources(question.access, [name], only_defining=True)).files
            for form in readable_forms(file.text, file.syntax, "")
            if has_name(form) and form.node.items[1].text[0] in '":'
        ]
    return []


def _reference(file: str, text: str, at: int, operator: str) -> Reference:
    line, column = position(text, max(text.rfind("(", 0, at + 1), text.rfind("\n", 0, at) + 1))
    source = text.split("\n")[line - 1].strip()
    place = Place(file=file, line=line, column=column, source=source)
    return Reference(name=f"({operator.upper()}, in the source)", place=place)
