"""Code on its way to the Lisp, and the commonest results on their way back."""

from swank_bridge import limits
from swank_bridge.errors import BridgeError
from swank_bridge.images.image import Image
from swank_bridge.protocol.records import Compilation, Value, Values
from swank_bridge.source import find_problem, nesting_depth, syntax_of
from swank_bridge.toolkit.reply import plural
from swank_bridge.wire import Sexp


def code_fields(image: Image, code: str | None) -> dict[str, Sexp]:
    """Return `code` as an operation's arguments, with a `doubt` if it looks unbalanced.

    The Lisp decides whether to refuse it, since it may have reader macros that we do not know.
    """
    if code is None:
        return {}
    if len(code) > limits.CODE_CHARACTERS:
        raise BridgeError(
            "limit",
            f"The code has {len(code):,} characters, and the limit is "
            f"{limits.CODE_CHARACTERS:,}. Put it in a file and load that.",
        )
    if (syntax := syntax_of(image.profile.dialect)) is None:
        return {"code": code}
    if len(code) > limits.NESTING and nesting_depth(code, syntax) > limits.NESTING:
        raise BridgeError(
            "limit", f"The code nests more than {limits.NESTING:,} deep. Build such data by code."
        )
    if problem := find_problem(code, syntax):
        where = f"line {problem.line}, column {problem.column}"
        return {"code": code, "doubt": f"{where}: {problem.message}. Nothing was evaluated."}
    return {"code": code}


def values_text(found: Values) -> str:
    if found.in_output:
        return "; done: any values are in the output"
    lines = [_value_text(value) for value in found.values]
    if found.omitted:
        lines.append(f"; and {found.omitted:,} more values")
    return "\n".join(lines) or "; no values"


def _value_text(value: Value) -> str:
    if not value.handle:
        return f"=> {value.text}"
    rest = f"[not printed in full: {value.size}; lisp_inspect handle={value.handle}]"
    return f"=> {value.text}\n{rest}" + (f"\n... {value.ending}" if value.ending else "")


def tally_text(done: Compilation) -> str:
    own = ", ".join(plural(one.count, one.severity) for one in done.notes) or "no warnings"
    if done.foreign:
        return f"{own} ({plural(done.foreign, 'style-warning')} in its dependencies not shown)"
    return own


def compilation_text(done: Compilation) -> str:
    if done.failed:
        raise BridgeError(
            "compile-failed", f"{tally_text(done)}. Nothing was loaded. {done.synced}".strip()
        )
    how = " and loaded" if done.loaded else ", not loaded"
    return f"Compiled{how}: {tally_text(done)}.\n{done.synced}".strip()
