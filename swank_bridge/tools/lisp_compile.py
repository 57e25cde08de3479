from pathlib import Path
from typing import Annotated

from swank_bridge.errors import BridgeError
from swank_bridge.folders import expand_home
from swank_bridge.jobs.job import Request
from swank_bridge.protocol import operations
from swank_bridge.protocol.person import Activity
from swank_bridge.toolkit.call import Call
from swank_bridge.toolkit.declaration import InPackage, about, tool
from swank_bridge.toolkit.reply import Reply
from swank_bridge.toolkit.results import code_fields, compilation_text


class CompileArguments(InPackage):
    code: str | None = None
    file: str | None = None
    load: Annotated[bool, about("Default true")] = True


@tool()
async def lisp_compile(call: Call, arguments: CompileArguments) -> Reply:
    """Compile code or a file, and load it. Each note has file:line:column and severity."""
    image = call.workspace.image(arguments.image)
    if (arguments.code is None) == (arguments.file is None):
        raise BridgeError("bad-argument", "Give either code or file.")
    file = None
    if arguments.file:
        file = str(Path(call.workspace.access(image).project or "", expand_home(arguments.file)))
        invocation = operations.COMPILE_FILE(file=file, load=arguments.load)
    else:
        invocation = operations.COMPILE_CODE(
            **code_fields(image, arguments.code), load=arguments.load
        )
    title = arguments.code or f"compile {file}"
    request = Request(title, compilation_text, arguments.package, kind=Activity.COMPILE, file=file)
    return await call.run(image, invocation, request)
