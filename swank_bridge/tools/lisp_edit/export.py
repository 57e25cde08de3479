"""lisp_edit's export, which adds to a defpackage form."""

import re

import trio

from swank_bridge.errors import BridgeError
from swank_bridge.images.image import Image
from swank_bridge.source import COMMON_LISP
from swank_bridge.source.edits import Edit, readable_forms
from swank_bridge.source.files import SourceFile
from swank_bridge.source.names import PACKAGE_DEFINERS
from swank_bridge.source.outlines import Definition
from swank_bridge.source.packages import add_export
from swank_bridge.source.symbols import Spelling, designated_name, written
from swank_bridge.toolkit.call import Call
from swank_bridge.toolkit.editing import Change
from swank_bridge.toolkit.reply import Reply
from swank_bridge.toolkit.survey import Survey, read_sources, spelling_of, survey


async def export(call: Call, image: Image, name: str, file: str | None, *, compile: bool) -> Reply:
    """`name` may have several names, all of one package."""
    if image.profile.dialect != "common-lisp":
        raise BridgeError("unsupported", "Only Common Lisp has exports.")
    access = call.workspace.access(image)
    spellings = [
        spelling_of(one) for one in re.findall(r"\(.*?\)|(?:\|.*?\||[^\s,])+", name) or [name]
    ]
    names = [one.name for one in spellings]
    with trio.move_on_at(call.deadline) as searching:
        found = await survey(image, await read_sources(access, names), names, None)
    if searching.cancelled_caught:
        raise BridgeError("timeout", "There was no time to find the package. Nothing was written.")
    packages = {_package_of(found, spelling) for spelling in spellings}
    if len(packages) > 1:
        raise BridgeError(
            "bad-argument", f"Those are of {' and '.join(sorted(packages))}. Give one package's."
        )
    package = packages.pop()
    files = [one for one, form in found.sources.package_forms if _makes(form, package)]
    if not (file or files):
        raise BridgeError("not-found", f"No file of the project has a defpackage of {package}.")

    def make(old: SourceFile) -> Edit:
        done = Edit(old.text, 0, 0)
        for one in names:
            done = add_export(_form_in(done.text, old, package), one)
        node = _form_in(done.text, old, package).node
        return Edit(done.text, node.start, node.end)

    label = file or access.label(files[0].path)
    return await Change(call, image, label, make, compile=compile).carry_out()


def _package_of(found: Survey, spelling: Spelling) -> str:
    """A bare name is exported from its own package. A prefix may name one that only imports it."""
    try:
        symbol = found.identify(spelling)
    except BridgeError as error:
        hint = f" For one that is still to be defined, give package::{written(spelling.name)}."
        raise BridgeError(error.code, error.message + hint * (error.code == "not-found")) from None
    return found.packages.proper(spelling.package or "", found.current) or symbol.home


def _makes(form: Definition, package: str) -> bool:
    names = form.node.items[1:2]
    return form.operator in PACKAGE_DEFINERS and [*map(designated_name, names)] == [package]


def _form_in(text: str, file: SourceFile, package: str) -> Definition:
    forms = readable_forms(text, COMMON_LISP, file.path.name)
    found = [form for form in forms if _makes(form, package)]
    if len(found) != 1:
        raise BridgeError(
            "not-found",
            f"{file.path.name} has {len(found)} defpackage forms of {package}. Use patch.",
        )
    return found[0]
