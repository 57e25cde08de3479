"""An operation, as the commands that must be typed for it."""

from dataclasses import dataclass, field
from typing import Literal

from swank_bridge.backends.repl.script import Script, quoted
from swank_bridge.errors import BridgeError
from swank_bridge.protocol import operations
from swank_bridge.protocol.invocation import Invocation
from swank_bridge.protocol.records import Record, Stop
from swank_bridge.source import split_forms, syntax_of


@dataclass(eq=False)
class Task:
    """A job's own code, or a command to a stopped job."""

    key: int
    kind: Literal["eval", "restart", "backtrace", "abort"]
    command: str
    forms: list[str] = field(default_factory=lambda: [""])  # The command is typed for each.
    fields: dict[str, str] = field(default_factory=dict)
    package: str = ""
    in_debugger: bool = False
    abort_on_error: bool = False
    aborts: bool = False  # Whether it takes a restart that is called ABORT.
    position: int = 0
    captured: str = ""  # The output of a backtrace.

    @property
    def form(self) -> str:
        return self.forms[self.position]

    @property
    def progress(self) -> str:
        return f"form {self.position + 1} of {len(self.forms)}" if len(self.forms) > 1 else ""

    def line(self, script: Script) -> str:
        code, package = quoted(self.form), quoted(self.package)
        return script.fill(self.command, form=self.form, code=code, package=package, **self.fields)


def job_task(script: Script, key: int, invocation: Invocation[Record], package: str) -> Task:
    if invocation.operation is not operations.EVAL:
        raise unsupported(script, invocation.operation.name)
    return Task(key, "eval", script.commands.evaluate, _forms(script, invocation), package=package)


def debugger_task(
    script: Script,
    key: int,
    invocation: Invocation[Record],
    package: str,
    stop: Stop,
    restarts: list[str],
) -> Task:
    commands, arguments = script.commands, invocation.arguments
    task = Task(key, "eval", "", package=str(arguments.get("package") or package), in_debugger=True)
    task.fields["frame"] = str(arguments.get("frame") or 0)
    command = None
    match invocation.operation:
        case operations.FRAME_EVAL:
            command, task.forms = (
                commands.frame_eval or commands.evaluate,
                _forms(script, invocation),
            )
        case operations.BACKTRACE if "frame" in script.patterns:
            command, task.kind = commands.backtrace, "backtrace"
        case operations.RESTART if not restarts:  # The one that we offer where the REPL has none.
            command, task.kind, task.aborts = commands.abort, "restart", True
        case operations.RESTART:
            command, task.kind = commands.restart, "restart"
            number = int(str(arguments["number"]))
            task.fields["number"] = restarts[number]
            task.aborts = stop.restarts[number].name == "ABORT"
            if arguments.get("code"):
                command, task.forms = commands.restart_with, [" ".join(_forms(script, invocation))]
    if command is None:
        with_value = task.kind == "restart" and arguments.get("code")
        raise unsupported(
            script, "a restart with a value" if with_value else invocation.operation.name
        )
    task.command = command
    return task


def unsupported(script: Script, what: str) -> BridgeError:
    name = script.profile.name
    return BridgeError(
        "unsupported",
        f"Profile {name} drives a plain REPL, and has no command for {what}. "
        f"lisp_help topic={name} lists what it can do.",
    )


def _forms(script: Script, invocation: Invocation[Record]) -> list[str]:
    # A REPL cannot be asked for a second opinion: it would wait for the rest of the form.
    if doubt := invocation.arguments.get("doubt"):
        raise BridgeError("syntax", str(doubt))
    code = str(invocation.arguments["code"])
    if (syntax := syntax_of(script.profile.dialect)) is None:
        return [code.strip()] if code.strip() else []
    try:
        return split_forms(code, syntax)
    except ValueError as error:
        raise BridgeError("syntax", f"{error}. Nothing was evaluated.") from None
