"""Having the image expand macros, where only they know if a name is a function or a variable."""

from swank_bridge.images.image import Image
from swank_bridge.jobs.job import Job
from swank_bridge.protocol import operations
from swank_bridge.source.changes import Replacement, spliced
from swank_bridge.source.mentions import Role
from swank_bridge.source.symbols import Symbol
from swank_bridge.source.tree import Node
from swank_bridge.toolkit.survey import Hit, Survey
from swank_bridge.wire import Sexp

_AS_VARIABLE = (Role.VARIABLE, Role.LOCAL_VARIABLE)


async def settle_roles(image: Image, job: Job, found: Survey, symbol: Symbol) -> None:
    """A top-level form is in doubt if the name stands anywhere in it as a variable does."""
    if "variable" in found.meanings(symbol):
        return
    found.correct(symbol.name, _captured_by_quoting(found.hits_of(symbol)))
    hits = [hit for hit in found.hits_of(symbol) if not hit.mention.in_template]
    doubtful = {hit.mention.top for hit in hits if hit.role in _AS_VARIABLE}
    hits = [hit for hit in hits if hit.mention.top in doubtful]
    hits = [hit for hit in hits if hit.role in (*_AS_VARIABLE, Role.CALL)]
    by_form: dict[Node | None, dict[int, Hit]] = {}
    for number, hit in enumerate(hits):
        by_form.setdefault(hit.mention.top, {})[number] = hit
    forms = [_numbered(found, top, some) for top, some in by_form.items() if top]
    if not forms:
        return
    asking = operations.ROLES(home=symbol.home, name=symbol.name, forms=forms)
    roles = {}
    for one in (await image.runner.ask(asking, within=job)).roles:
        if one.role == "variable":
            roles[hits[one.number]] = Role.LOCAL_VARIABLE
        elif hits[one.number].role is not Role.CALL:
            roles[hits[one.number]] = Role.FUNCTION
    found.correct(symbol.name, roles)


def _captured_by_quoting(hits: list[Hit]) -> dict[Hit, Role]:
    """A macro whose template has a variable of that name may also put it there by a quote."""
    variables = (Role.CAPTURED, Role.LOCAL_VARIABLE)
    macros = {hit.mention.top for hit in hits if hit.mention.in_template and hit.role in variables}
    return {
        hit: Role.CAPTURED
        for hit in hits
        if hit.role is Role.QUOTED and hit.mention.top in macros and not hit.mention.in_template
    }


def _numbered(found: Survey, top: Node, hits: dict[int, Hit]) -> Sexp:
    """Return the form's package and text, with an uninterned symbol for each mention."""
    *_, last = hits.values()
    changes = (
        Replacement(hit.mention.token_start, hit.mention.end, f"#:|{number}|")
        for number, hit in hits.items()
    )
    package = found.package_of(last.file, last.mention) or ""
    return [package, spliced(top.source, changes, top.body, top.end)]
