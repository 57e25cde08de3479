import contextlib
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import trio

from swank_bridge.errors import BridgeError
from swank_bridge.folders import expand_home
from swank_bridge.images.image import Image
from swank_bridge.jobs.job import Request
from swank_bridge.profile import Capability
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
    """Compile code or a file, and load it. Each note has file:line:column and severity. A file's
    defparameters are reset; lisp_system sync keeps them."""
    image = call.workspace.image(arguments.image)
    if (arguments.code is None) == (arguments.file is None):
        raise BridgeError("bad-argument", "Give either code or file.")
    request = Request(
        arguments.code or "", compilation_text, arguments.package, kind=Activity.COMPILE
    )
    if arguments.file is None:
        code = code_fields(image, arguments.code)
        return await call.run(image, operations.COMPILE_CODE(**code, load=arguments.load), request)
    access = call.workspace.access(image)
    file, text = str(Path(access.project or "", expand_home(arguments.file))), None
    with contextlib.suppress(BridgeError):  # The Lisp may see files that we do not.
        text = (await trio.to_thread.run_sync(access.read, file)).text
    request = replace(request, title=f"compile {file}", file=file, risky=arguments.load)
    if arguments.load and (reset := await _variables_at_risk(call, image, file)):
        title = f"{request.title}\n; This resets {', '.join(reset)}."
        request = replace(request, title=title, destructive=True)
    compiling = operations.COMPILE_FILE(file=file, text=text, load=arguments.load)
    return await call.run(image, compiling, request)


async def _variables_at_risk(call: Call, image: Image, file: str) -> tuple[str, ...]:
    """Return the variables that loading `file` again would reset under a person's hands."""
    if Capability.SYSTEMS not in image.capabilities or (
        image.origin.owned and not image.pairing.others
    ):
        return ()
    with trio.move_on_at(call.deadline):
        if not (await image.status()).people:
            return ()
        project = call.workspace.access(image).project
        asking = operations.RESETS(file=file, project=str(project) if project else None)
        reset = (await image.runner.ask(asking)).variables
        if reset and not image.pairing.present:
            raise BridgeError(
                "declined",
                f"Loading the whole file again would reset {', '.join(reset)}, and the person in "
                "the image cannot be asked. lisp_system sync loads only the forms that changed.",
            )
        return reset
    raise BridgeError("timeout", f"{image.name} has not answered yet, and nothing was compiled.")
