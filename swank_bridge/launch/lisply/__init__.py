"""One Lisp that is reached in up to three ways: by Lisply HTTP, by SWANK and at its REPL."""

from swank_bridge.launch.lisply.plan import Plan, profile_plan, repl_profile
from swank_bridge.launch.lisply.service import RawRepl, Service

__all__ = ["Plan", "RawRepl", "Service", "profile_plan", "repl_profile"]
