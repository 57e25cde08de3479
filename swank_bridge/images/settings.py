"""What the command line asked for."""

from dataclasses import dataclass

from swank_bridge.launch.choice import LaunchOptions


@dataclass(frozen=True)
class Settings(LaunchOptions):
    profile: str | None = None
    project_given: bool = False  # By --project, and not taken from the current folder.
    tools: str = "all"
    read_only: bool = False
    sync: bool = True
    tool_prefix: str | None = None  # Tools are then listed as PREFIX__NAME.
    # In seconds, for a call that names no timeout. lisp_eval prefers the second.
    default_timeout: float | None = None
    eval_timeout: float | None = None
    answer_within: float | None = None  # In seconds: the longest that the client waits.
    journal: bool = True
    checkpoint_every: float | None = None  # In minutes; 0 for never, None for the default.
