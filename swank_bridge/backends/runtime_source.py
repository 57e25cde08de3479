"""The runtime's source, and the request that installs it in a Lisp."""

import functools
import hashlib
from collections.abc import Mapping
from typing import Any

from swank_bridge.backends.messages import plist
from swank_bridge.folders import RUNTIME
from swank_bridge.wire import Keyword, Sexp, Symbol, loads

# The package of the source files, and so of a runtime that a maintainer has loaded with ASDF.
_PACKAGE = "SWANK-BRIDGE-RUNTIME"
_IN_PACKAGE = f"(in-package #:{_PACKAGE.lower()})\n"


def _read(name: str) -> str:
    """Return a file's text without its IN-PACKAGE, since the loader chooses the package."""
    return (RUNTIME / f"{name}.lisp").read_text(encoding="utf-8").replace(_IN_PACKAGE, "", 1)


def _option(form: Any, name: str) -> Any:
    """Return an option of a system or a component, which is (KIND NAME . OPTIONS)."""
    return dict(zip(form[2::2], form[3::2], strict=True)).get(Keyword(name), [])


@functools.cache
def _sources() -> tuple[str, list[str], list[Sexp]]:
    """Return the runtime's hashed name, and its core and parts as swank-bridge.asd lists them."""
    forms: Any = loads(f"({(RUNTIME / 'swank-bridge.asd').read_text(encoding='utf-8')})")
    system = next(form for form in forms if form[1] == "swank-bridge")
    modules = {each[1]: _option(each, "components") for each in _option(system, "components")}
    core = [_read(file[1]) for file in modules["core"]]
    parts: list[Sexp] = [
        (file[1], _read(f"parts/{file[1]}"), _option(file, "depends-on"), file[0].name == "file")
        for file in modules["parts"]
    ]
    digest = hashlib.sha256(repr((core, parts)).encode()).hexdigest()
    return f"SWANK-BRIDGE-{digest[:8].upper()}", core, parts


def runtime_name() -> str:
    return _sources()[0]


def _cl(name: str, *arguments: Sexp) -> Sexp:
    return (Symbol(f"cl:{name}"), *arguments)


def opening_request(options: Mapping[str, Sexp]) -> Sexp:
    """Return the request that opens a session, once loader.lisp has installed the runtime.

    The loader is skipped if the runtime is there. It would make a package and delete it, and
    that breaks SWANK's search of all packages for macros, which our greeting has just started.
    """
    name, core, parts = _sources()
    package = _cl("make-package", _cl("gensym", "SWANK-BRIDGE-"), Keyword("use"), _cl("list", "CL"))
    loader = _cl("eval", _cl("read-from-string", _read("loader")))
    call = _cl("apply", loader, _cl("quote", (name, core, parts, *plist(options))))
    load = _cl("let", [(Symbol("cl:*package*"), package)], call)
    installed = _cl("and", _cl("find-package", name), _cl("not", _cl("find-package", "SLYNK")))
    # This feature must not begin with "swank", since Slynk rewrites such names as it reads.
    wanted = _cl("member", Keyword("use-loaded-bridge-runtime"), Symbol("cl:*features*"))
    developing = _cl("and", wanted, _cl("find-package", _PACKAGE))

    def open_in(runtime: str) -> Sexp:
        return _cl("funcall", _cl("find-symbol", "OPEN-SESSION", runtime), *plist(options))

    choice = _cl("if", developing, open_in(_PACKAGE), _cl("if", installed, open_in(name), load))
    return _cl("with-standard-io-syntax", choice)
