from pathlib import Path
from typing import Annotated

from swank_bridge.backends.events import Record, Result
from swank_bridge.backends.interface import Operation
from swank_bridge.errors import BridgeError
from swank_bridge.folders import expand_home
from swank_bridge.images.job import Request
from swank_bridge.images.workspace import project_of
from swank_bridge.profile import Capability
from swank_bridge.tools.call import Call
from swank_bridge.tools.declaration import InPackage, about, tool
from swank_bridge.tools.reply import Reply, plural
from swank_bridge.tools.results import code_fields


class CompileArguments(InPackage):
    code: str | None = None
    file: str | None = None
    load: Annotated[bool, about("Default true")] = True


class Tally(Record):
    severity: str
    count: int


class Compilation(Record):
    """The notes themselves have gone to the job's warnings."""

    files: int = 0
    notes: tuple[Tally, ...] = ()
    foreign: int = 0  # Style warnings in other people's libraries, which are not among the notes.
    loaded: bool = False
    failed: bool = False

    def tally(self) -> str:
        own = ", ".join(plural(one.count, one.severity) for one in self.notes) or "no warnings"
        if self.foreign:
            return f"{own} ({plural(self.foreign, 'style-warning')} in its dependencies not shown)"
        return own


@tool()
async def lisp_compile(call: Call, arguments: CompileArguments) -> Reply:
    """Compile code or a file, and load it. Each note has file:line:column and severity."""
    image = call.workspace.image(arguments.image)
    image.require(Capability.COMPILE)
    if (arguments.code is None) == (arguments.file is None):
        raise BridgeError("bad-argument", "Give either code or file.")
    file = None
    if arguments.file:
        project = project_of(call.workspace, image)
        file = str(Path(project or "", expand_home(arguments.file)))
    fields = {**code_fields(image, arguments.code), "file": file, "load": arguments.load}
    request = Request(
        Operation("compile/file" if file else "compile/code", fields),
        arguments.code or f"compile {file}",
        compilation_text,
        arguments.package,
        kind="compile",
        file=file,
    )
    return await call.run(image, request)


def compilation_text(result: Result) -> str:
    done = Compilation.model_validate(result)
    if done.failed:
        raise BridgeError("compile-failed", f"{done.tally()}. Nothing was loaded.")
    return f"Compiled{' and loaded' if done.loaded else ', not loaded'}: {done.tally()}."
