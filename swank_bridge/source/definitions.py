"""Finding a form of a text by its name."""

import re
from collections.abc import Callable
from itertools import islice

from swank_bridge.errors import BridgeError, suggest
from swank_bridge.source.names import PACKAGE_DEFINERS, designated, may_mean, packages_in, tidy
from swank_bridge.source.outlines import (
    Definition,
    bare,
    each_form,
    name_of,
    outline,
    signature,
    with_namesakes,
)
from swank_bridge.source.slots import slots_of
from swank_bridge.source.tokens import COMMON_LISP, Syntax
from swank_bridge.source.tree import Node, Unreadable, parse

__all__ = ["Definition", "find", "matches", "outline", "shortlist"]

_AT_LINE = re.compile(r"(?:(.*)\s)?(?:@|line )([0-9]{1,9})|([0-9]{1,9})", re.DOTALL)
_WORD = re.compile(r"[^\s()'\":|#]{1,40}")
_MAX_FORMS = 20_000
_MAX_NICKNAMES = 50


def shortlist(text: str, syntax: Syntax, name: str) -> list[Definition]:
    """Return the outline to find `name` in. Past its first forms, it has only likely ones."""
    rest = each_form(text, syntax)
    forms = list(islice(rest, _MAX_FORMS))
    forms += islice(filter(_likely(name, syntax), rest), _MAX_FORMS)
    if len(forms) == 2 * _MAX_FORMS:
        raise BridgeError("limit", f"Over {_MAX_FORMS:,} forms are like {name}. Add its @LINE.")
    return with_namesakes(forms)


def _likely(name: str, syntax: Syntax) -> Callable[[Definition], bool]:
    """Return a quick test that passes every form on which the meaning of `name` may depend."""
    words, line = _split(name)
    asked = set(_WORD.findall(words.lower()))
    is_one_word = len(_asked(words, syntax)) == 1

    def is_asked(own: str) -> bool:
        first = _WORD.search(own.lower())
        return first[0] in asked if first else bool(own)

    def is_likely(form: Definition) -> bool:
        if form.operator in PACKAGE_DEFINERS and ":" in words:
            return True
        if line is not None and not _covers_line(form, line):
            return False
        return (
            not words
            or is_asked(form.name)
            or (is_one_word and is_asked(form.operator))
            or any(is_asked(slot.name) for slot in slots_of(form, syntax))
        )

    return is_likely


def _split(name: str) -> tuple[str, int | None]:
    """Return the words of a name, and the line that it gives."""
    if at := _AT_LINE.fullmatch(name.strip()):
        return at[1] or "", int(at[2] or at[3])
    return name.strip(), None


def find(forms: list[Definition], name: str, syntax: Syntax) -> Definition:
    """Return the one form that `[operator] name [qualifiers] [(specializers)] [@line]` names.

    `[type] name` is a slot of a define-object, unless it names one of `forms`.
    """
    words, line = _split(name)
    found = matches(forms, words, syntax) if words else forms
    if line is not None:
        found = [one for one in found if _covers_line(one, line)]
        found = [one for one in found if one.node is not one.top] or found
        if not words and len(found) == 1 and line > found[0].line:
            _refuse_whole_wrapper(found[0], forms, line)
    if len(found) == 1:
        return found[0]
    if found:
        lead = f"{len(found)} forms match {name}. Give one of these as name:"
        raise BridgeError("bad-argument", _candidates_message(lead, found))
    mentioned = bare(words.lower(), syntax).split()
    if types := [one for one in forms if one.name in mentioned[:-1]]:
        slots = (slot for one in types for slot in slots_of(one, syntax))
        if names := [slot.name for slot in islice(slots, _MAX_FORMS)]:
            hint = suggest(mentioned[-1], dict.fromkeys(names))
            raise BridgeError("not-found", f"{types[0].name} has no {mentioned[-1]}. {hint}")
    if same_name := [one for one in forms if one.defines and one.name in mentioned]:
        lead = f"No form matches {name}. There are:"
        raise BridgeError("not-found", _candidates_message(lead, same_name))
    hint = suggest(words, dict.fromkeys(one.name for one in forms if one.defines))
    hint = hint if len(hint) < 400 else "lisp_source outline lists the forms."
    raise BridgeError("not-found", f"No form matches {name}. {hint}")


def _refuse_whole_wrapper(form: Definition, forms: list[Definition], line: int) -> None:
    """A line between a wrapper's definitions is more likely a slip than a name for them all."""
    family = [one for one in forms if one.top is form.node]
    if len(family) > 1:
        lead = f"Line {line} is in {form.label}, but in none of its definitions. Give as name:"
        nearest = sorted(family[1:], key=lambda one: abs(one.line - line))[:4]
        nearest.sort(key=lambda one: one.line)
        raise BridgeError("bad-argument", _candidates_message(lead, [form, *nearest]))


def _candidates_message(lead: str, forms: list[Definition]) -> str:
    lines = [f"  {one.full_label} @{one.line}    {one.node.guard}".rstrip() for one in forms]
    return "\n".join([lead, *lines])


def _covers_line(form: Definition, line: int) -> bool:
    node = form.node
    first = form.line - node.source.count("\n", node.start, node.body)
    return first <= line <= form.line + node.source.count("\n", node.body, node.end)


def matches(forms: list[Definition], words: str, syntax: Syntax) -> list[Definition]:
    if exact := [one for one in forms if one.name and words in (one.label, one.full_label)]:
        return exact
    if not (asked := _asked(words, syntax)):
        return []
    operator = tidy(asked[0], syntax)
    operator = "defmethod" if operator == ":method" else operator  # As in a backtrace.
    by_operator = [one for one in forms if one.operator == operator]
    nicknames = _nicknames(forms)
    return (
        _named([one for one in forms if one.defines], asked, syntax, nicknames)
        or (_named(by_operator, asked[1:], syntax, nicknames) if asked[1:] else by_operator)
        or _named(forms, asked, syntax, nicknames)
        or _slots_named(forms, asked, syntax)
    )


def _asked(words: str, syntax: Syntax) -> list[Node]:
    try:
        asked = parse(words, syntax)
    except Unreadable:
        return []
    if len(asked) == 1 and len(asked[0].items) > 1 and tidy(asked[0].items[0], syntax) != "setf":
        return asked[0].items  # As in (defun name).
    return asked


def _slots_named(forms: list[Definition], asked: list[Node], syntax: Syntax) -> list[Definition]:
    *owner, name = asked
    if name.items or len(owner) > 2:
        return []
    if owner:
        forms = matches(forms, " ".join(word.text for word in owner), syntax)
    wanted = designated(name, syntax)
    slots = (slot for form in forms for slot in slots_of(form, syntax) if slot.name == wanted)
    return list(islice(slots, _MAX_FORMS))


def _nicknames(forms: list[Definition]) -> dict[str, str]:
    """Return the package that each nickname stands for, as far as the text itself says."""
    return {
        designated(nickname, COMMON_LISP): form.name
        for form in forms
        if form.operator in PACKAGE_DEFINERS
        for option in form.node.elements(2)
        if any(head.one_line.lower() == ":nicknames" for head in option.first(1))
        for nickname in option.first(_MAX_NICKNAMES)[1:]
    }


def _named(
    forms: list[Definition], asked: list[Node], syntax: Syntax, nicknames: dict[str, str]
) -> list[Definition]:
    def fitting(found: list[Definition], *spelling: str) -> list[Definition]:
        if syntax is not COMMON_LISP:
            return found
        return [one for one in found if _same_packages(one, spelling, nicknames)]

    name = name_of(asked[0], syntax)
    wanted_name = bare(name, syntax)
    found = fitting([one for one in forms if one.name == wanted_name], name)
    if asked[1:]:
        qualifiers, of_parameters = signature(asked[1:], syntax)
        found = [one for one in found if one.qualifiers == qualifiers]
        if of_parameters is not None:
            items = asked[1 + len(qualifiers)].items
            as_written = tuple(tidy(item, syntax, bare=False) for item in items)
            # Bare words are class names, not the names of parameters without a class.
            for wanted in (as_written, of_parameters)[: 1 + (set(of_parameters) != {"t"})]:
                classes = tuple(bare(one, syntax) for one in wanted)
                chosen = [one for one in found if _same_specializers(one.specializers, classes)]
                if chosen := fitting(chosen, name, *wanted):
                    return _spelled_alike(chosen, (name, *wanted))
            return []
    return _spelled_alike(found, (name,))


def _same_specializers(own: tuple[str, ...] | None, wanted: tuple[str, ...]) -> bool:
    """Trailing T specializers may be omitted."""
    return own is not None and own == wanted + ("t",) * (len(own) - len(wanted))


def _same_packages(form: Definition, spelling: tuple[str, ...], nicknames: dict[str, str]) -> bool:
    asked, written = (packages_in(" ".join(one)) for one in (spelling, form.spelling))
    return all(
        may_mean(one, other, form.package, nicknames)
        for one, other in zip(asked, written, strict=False)
    )


def _spelled_alike(forms: list[Definition], spelling: tuple[str, ...]) -> list[Definition]:
    """Of forms that differ only in their prefixes, prefer those that are written as asked."""
    if all(one.has_namesake for one in forms):
        return [one for one in forms if one.spelling[: len(spelling)] == spelling] or forms
    return forms
