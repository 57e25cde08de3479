"""A Lisp on this machine, confined by bubblewrap. docs/using/security.md has the promises."""

from swank_bridge.launch.sandbox.origin import Sandboxed

__all__ = ["Sandboxed"]
