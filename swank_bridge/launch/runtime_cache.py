"""The folder where a launched SBCL keeps the compiled runtime. runtime/boot.lisp fills it."""

from swank_bridge.backends.runtime_source import opening_request, runtime_name
from swank_bridge.folders import cache_folder, prune, replace_file
from swank_bridge.wire import Sexp, dumps

_KEPT_RUNTIMES = 12


def cache_settings() -> dict[str, Sexp]:
    """Return the boot settings for the cache, or none if it cannot be had: it only saves time.

    If no Lisp has compiled this runtime yet, they name a file with the request that installs it.
    The Lisp can then begin on that before it has a SWANK to be sent it through.
    """
    try:
        folder = cache_folder()
        prune(folder, "*.*", keep=_KEPT_RUNTIMES)
        if any(folder.glob(f"{runtime_name()}-*.fasl")):
            return {"cache": folder.as_posix()}
        request = folder / f"{runtime_name()}.lisp"
        if not request.exists():
            replace_file(request, dumps(opening_request({})))
        return {"cache": folder.as_posix(), "request": request.as_posix()}
    except OSError:
        return {}
