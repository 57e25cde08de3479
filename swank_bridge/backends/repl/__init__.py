"""A Lisp's own REPL, driven by its profile. Only `backend` does any I/O."""

from swank_bridge.backends.repl.backend import ReplBackend

__all__ = ["ReplBackend"]
