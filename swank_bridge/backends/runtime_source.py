"""The runtime's source, and the request that installs it in a Lisp."""

import functools
import hashlib
from collections.abc import Mapping

from swank_bridge.backends.runtime import plist
from swank_bridge.folders import RUNTIME
from swank_bridge.wire import Keyword, Sexp, Symbol

# Loaded on connecting, in this order.
CORE = (
    "host",
    "platform",
    "platform-stack",
    "session",
    "private",
    "streams",
    "printing",
    "names",
    "locations",
    "frames",
    "pairing",
    "definitions",
    "evaluate",
    "debugger",
    "workers",
    "solo",
    "background",
    "closing",
    "dispatch",
)


def _read(name: str) -> str:
    return (RUNTIME / f"{name}.lisp").read_text(encoding="utf-8")


@functools.cache
def _sources() -> tuple[str, list[str], list[tuple[str, str]]]:
    core = [_read(name) for name in CORE]
    # These are compiled only when an operation that bears their name is first asked for.
    names = sorted(path.stem for path in RUNTIME.glob("parts/*.lisp"))
    parts = [(name, _read(f"parts/{name}")) for name in names]
    digest = hashlib.sha256(repr((core, parts)).encode()).hexdigest()
    return f"SWANK-BRIDGE-{digest[:8].upper()}", core, parts


def _cl(name: str, *arguments: Sexp) -> Sexp:
    return (Symbol(f"cl:{name}"), *arguments)


def opening_request(options: Mapping[str, Sexp]) -> Sexp:
    """Return the request that opens a session, once loader.lisp has installed the runtime.

    The loader is not run for nothing. It would make a package and delete it, and that breaks
    SWANK's search of all packages for macros, which our greeting has just set off.
    """
    name, core, parts = _sources()
    package = _cl("make-package", _cl("gensym", "SWANK-BRIDGE-"), Keyword("use"), _cl("list", "CL"))
    loader = _cl("eval", _cl("read-from-string", _read("loader")))
    call = _cl("apply", loader, _cl("quote", (name, core, parts, *plist(options))))
    load = _cl("let", [(Symbol("cl:*package*"), package)], call)
    installed = _cl("and", _cl("find-package", name), _cl("not", _cl("find-package", "SLYNK")))
    reopen = _cl("funcall", _cl("find-symbol", "OPEN-SESSION", name), *plist(options))
    return _cl("with-standard-io-syntax", _cl("if", installed, reopen, load))
