"""A Lisp on this machine, confined by bubblewrap. docs/security.md says what that promises."""

from swank_bridge.launch.sandbox.origin import Sandboxed

__all__ = ["Sandboxed"]
