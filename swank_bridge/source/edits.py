"""Changes to one form of a text, which leave every other character as it is."""

import contextlib
import difflib
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, TypeAlias

from swank_bridge.errors import BridgeError
from swank_bridge.source.balance import find_problem
from swank_bridge.source.definitions import find
from swank_bridge.source.foreign import has_own_syntax, lex, mask
from swank_bridge.source.marks import inherit, refuse_shared_guard
from swank_bridge.source.outlines import Definition, outline
from swank_bridge.source.positions import column, newline_of, position
from swank_bridge.source.repair import apply_fixes, diagnose, find_fixes
from swank_bridge.source.slots import SECTIONS, fits
from swank_bridge.source.tokens import Kind, Syntax, tokenize
from swank_bridge.source.tree import Unreadable, parse

Action: TypeAlias = Literal["replace", "insert_before", "insert_after", "append", "delete"]

_REST_OF_LINE = re.compile(r"[ \t]*(;[^\r\n]*)?(?=\r?\n|\Z)")
_BLANK_LINE = re.compile(r"[ \t]*(\r?\n|\Z)")
_AFTER_A_BLANK = re.compile(r"(?<=[^\\?^-][ \t\n])")  # But not one that ends #\ or ?\C-.
_PROVIDE = re.compile(r"^\(provide '[^\s()]+\)", re.MULTILINE)
_LOCAL_VARIABLES = re.compile(r"^;+ *Local Variables:", re.MULTILINE)
_ENDS_HERE = re.compile(r"^;;; \S+ ends here\s*\Z", re.MULTILINE)
_BLANKS = " \t\n\r\f"  # A Lisp reads Unicode's other spaces as parts of symbols.


@dataclass(frozen=True)
class Edit:
    text: str  # The whole text after the edit.
    start: int  # The new code is text[start:end].
    end: int
    removed: Definition | None = None


@contextlib.contextmanager
def readable(text: str, syntax: Syntax, name: str) -> Iterator[None]:
    """Refuse the text called `name` with a diagnosis, if its forms cannot be read in the block."""
    if diagnosis := diagnose(text, syntax, name):
        raise BridgeError("syntax", diagnosis)
    try:
        yield
    except Unreadable as error:
        raise BridgeError("syntax", f"{name}: {error}.") from None


def readable_forms(text: str, syntax: Syntax, name: str) -> list[Definition]:
    with readable(text, syntax, name):
        return outline(text, syntax)


def edit(text: str, syntax: Syntax, file: str, action: Action, name: str, code: str) -> Edit:
    """Carry out an action of lisp_edit on `text`. `file` names it in error messages."""
    done = _carry_out(text, syntax, file, action, name, code)
    if problem := find_problem(done.text, syntax):  # Only unknown reader syntax can lead to this.
        raise BridgeError(
            "syntax",
            f"After this edit, the forms of {file} could not be told apart from line "
            f"{problem.line} on, because of its own reader syntax. Nothing was written.",
        )
    return done


def _carry_out(text: str, syntax: Syntax, file: str, action: Action, name: str, code: str) -> Edit:
    if action != "delete":
        code = _prepare(code, syntax, text)
    if action == "replace" and (repaired := _replace_broken(text, syntax, file, name, code)):
        return repaired
    forms = readable_forms(text, syntax, file)
    if action == "append":
        return _append(text, code, _footer(text, syntax, forms))
    target = find(forms, name, syntax)
    if action in ("insert_after", "delete"):
        refuse_shared_guard(target.node)
    if target.section and action != "delete":
        code = _as_slots(code, syntax, target)
    match action:
        case "replace":
            return _replace(text, syntax, target, code)
        case "insert_before":
            return _insert_before(text, syntax, target, code)
        case "insert_after":
            return _insert_after(text, syntax, target, code)
    return (target.section and _close_up(text, target)) or _delete(text, syntax, target)


def diff(old: str, new: str, name: str) -> str:
    """Return a unified diff, without the carriage returns of CRLF."""
    before, after = (re.findall(r".*\n|.+", text.replace("\r\n", "\n")) for text in (old, new))
    lines = difflib.unified_diff(before, after, name, name, n=2)
    return "\n".join(line.removesuffix("\n") for line in lines)


def _prepare(code: str, syntax: Syntax, text: str) -> str:
    """Return the code as it is to stand in `text`, or refuse it."""
    code = code.removeprefix("\ufeff").replace("\r\n", "\n")
    masked = mask(code, syntax, text)
    for doubt in masked.doubts:
        if doubt.suspect or not (mask(text, syntax).doubts or has_own_syntax(text)):
            why = "seems unbalanced" if doubt.suspect else "is unbalanced by this file's syntax"
            line = position(code, doubt.start)[0]
            raise BridgeError("syntax", f"code:{line}: this form, with {doubt.marker}, {why}.")
    plain = masked.text if masked.doubts and not find_problem(masked.text, syntax) else code
    forms = readable_forms(plain, syntax, "code")
    if not forms:
        raise BridgeError("bad-argument", "The code holds no form. To remove one, use delete.")
    if forms[0].top.text.startswith("```"):
        raise BridgeError("syntax", "The code is in a Markdown fence. Send it bare.")
    end = forms[-1].top.end  # Strip only after this: a character literal may end in a space.
    return (code[:end].lstrip(_BLANKS) + code[end:].rstrip()).replace("\n", newline_of(text))


def _as_slots(code: str, syntax: Syntax, target: Definition) -> str:
    """Return code that is to stand by the slot `target`, moved to its column, or refuse it."""
    text = target.node.source
    if not all(fits(node, target.section) for node in parse(code, syntax, text)):
        raise BridgeError(
            "bad-argument",
            f"{target.label} is one of the {target.section}, so code must be like "
            f"{SECTIONS[target.section]}. Nothing was written.",
        )
    margin = column(text, target.node.start)
    tokens = tokenize(mask(code, syntax, text).text, syntax)
    starts = [start for _, start, _ in tokens if start and not _line_before(code, start).strip()]
    if all(column(code, start) >= margin for start in starts):
        return code
    cuts = [0, *starts, len(code)]
    return (" " * margin).join(code[start:end] for start, end in itertools.pairwise(cuts))


def _splice(text: str, start: int, end: int, lead: str, code: str, tail: str = "") -> Edit:
    at = start + len(lead)
    return Edit(text[:start] + lead + code + tail + text[end:], at, at + len(code))


def blank_after_atom(text: str, at: int, syntax: Syntax) -> str:
    """Return a space if an atom ends at `at`, so that inserted text does not join onto it."""
    if _AFTER_A_BLANK.match(text, at):
        return ""
    return " " * any(kind is Kind.ATOM and end == at for kind, _, end in lex(text, syntax))


def _separator(text: str, at: int, code: str, syntax: Syntax) -> str:
    """Return the space or newline that keeps `code` apart from the text that follows at `at`."""
    *_, (kind, _, _) = tokenize(mask(code, syntax, text).text, syntax)
    if _BLANK_LINE.match(text, at):
        return ""
    return newline_of(text) if kind is Kind.COMMENT else " " * (kind is Kind.ATOM)


def _replace(text: str, syntax: Syntax, target: Definition, code: str) -> Edit:
    node = target.node
    start = node.start
    if node.marks:
        forms = outline(code, syntax, text)
        code = inherit(target, code, [form for form in forms if form.node is form.top])
    lead, tail = blank_after_atom(text, start, syntax), _separator(text, node.end, code, syntax)
    done = _splice(text, start, node.end, lead, code, tail)
    return Edit(done.text, done.start, done.end, target)


def _replace_broken(text: str, syntax: Syntax, file: str, name: str, code: str) -> Edit | None:
    """Replace a form in an unbalanced text, provided that the imbalance is all inside it."""
    if not (fixes := find_fixes(text, syntax)):
        return None
    repaired = apply_fixes(text, fixes)
    target = find(readable_forms(repaired, syntax, file), name, syntax)
    before, after = repaired[: target.node.body], repaired[target.node.end :]
    if text.startswith(before) and text.endswith(after):
        code = _as_slots(code, syntax, target) if target.section else code
        return _replace(repaired, syntax, target, code)
    return None


def _line_before(text: str, offset: int) -> str:
    return text[text.rfind("\n", 0, offset) + 1 : offset]


def _spacing(text: str, form: Definition) -> str:
    margin = re.sub(r"[^\t]", " ", _line_before(text, form.node.start))
    return newline_of(text) * (1 if form.section else 2) + margin


def _insert_before(text: str, syntax: Syntax, form: Definition, code: str) -> Edit:
    """Insert above the form and the comments just before it, but below a file's header."""
    at = form.node.start
    comments = [(s, e) for kind, s, e in lex(text, syntax) if kind is Kind.COMMENT and s < at]
    for start, end in reversed(comments):
        if not re.fullmatch(r"\n[ \t]*", text[end:at]) or _line_before(text, start).strip():
            break
        at = start
    if at == 0:
        at = form.node.start
    return _splice(text, at, at, blank_after_atom(text, at, syntax), code, _spacing(text, form))


def _insert_after(text: str, syntax: Syntax, form: Definition, code: str) -> Edit:
    rest = _REST_OF_LINE.match(text, form.node.end)
    at = rest.end() if rest else form.node.end
    return _splice(text, at, at, _spacing(text, form), code, _separator(text, at, code, syntax))


def _footer(text: str, syntax: Syntax, forms: list[Definition]) -> int | None:
    """Return where a library's closing lines begin. Emacs looks for them at the end."""
    last = forms[-1].top if forms else None
    end = last.end if last else 0
    comments = [end + start for _, start, _ in tokenize(text[end:], syntax)]
    if not (comments and _ENDS_HERE.match(text, comments[-1])):
        return None
    at = next((start for start in comments if _LOCAL_VARIABLES.match(text, start)), comments[-1])
    if last and at == comments[0] and _PROVIDE.fullmatch(text, last.start, last.end):
        return last.start
    return at


def _append(text: str, code: str, footer: int | None) -> Edit:
    newline = newline_of(text)
    if footer is not None:
        return _splice(text, footer, footer, "", code, newline * 2)
    present = text[len(text.rstrip(_BLANKS)) :].count("\n") if text else 2
    lead = newline * max(2 - present, 0)
    return _splice(text, len(text), len(text), lead, code, newline)


def _close_up(text: str, target: Definition) -> Edit | None:
    """Delete a slot that shares its line, with the blanks that set it apart from its neighbour."""
    start, end = target.node.start, target.node.end
    before, after = len(text[:start].rstrip(_BLANKS)), len(text) - len(text[end:].lstrip(_BLANKS))
    if text[after] == ")" and ";" not in _line_before(text, before):
        start = before
    elif text[before - 1] == "(" or (text[start - 1] in _BLANKS and "\n" not in text[end:after]):
        end = after
    else:
        return None
    return Edit(text[:start] + text[end:], start, start, target)


def _delete(text: str, syntax: Syntax, target: Definition) -> Edit:
    """Delete the form. If it is alone on its lines, delete those and one adjacent blank line."""
    start, end = target.node.start, target.node.end
    margin = _line_before(text, start)
    if lead := blank_after_atom(text, start, syntax):
        return Edit(text[:start] + lead + text[end:], start, start, target)
    if not margin.strip(_BLANKS) and (rest := _BLANK_LINE.match(text, end)):
        start, end = start - len(margin), rest.end()
        above = re.search(r"(?:\A|\n)(\r?\n)\Z", text[:start])
        if above and end == len(text):
            start = above.start(1)
        elif (above or not start) and (below := _BLANK_LINE.match(text, end)):
            end = below.end()
    return Edit(text[:start] + text[end:], start, start, target)
