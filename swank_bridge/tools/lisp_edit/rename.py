"""lisp_edit's rename: which places change, whether they may, and what is left in doubt."""

from collections import Counter
from dataclasses import dataclass

from swank_bridge.errors import BridgeError
from swank_bridge.images.image import Image
from swank_bridge.jobs.job import Job, Request
from swank_bridge.profile import Capability
from swank_bridge.protocol import operations, uses
from swank_bridge.protocol.invocation import Invocation
from swank_bridge.protocol.records import Text
from swank_bridge.source.changes import Replacement
from swank_bridge.source.files import SourceFile
from swank_bridge.source.mentions import Role
from swank_bridge.source.packages import USER
from swank_bridge.source.renames import replaced
from swank_bridge.source.symbols import Symbol, written
from swank_bridge.toolkit.call import Call
from swank_bridge.toolkit.renaming import Rename
from swank_bridge.toolkit.reply import Reply, plural
from swank_bridge.toolkit.survey import Hit, Survey, places_text, read_sources, spelling_of, survey
from swank_bridge.toolkit.threads import in_thread
from swank_bridge.tools.lisp_edit.expanding import settle_roles

# What a symbol must mean, for a mention in such a role to be surely of that meaning.
_EXPECTS = {
    Role.CALL: {"function", "macro"},
    Role.FUNCTION: {"function", "macro"},
    Role.VARIABLE: {"variable"},
    Role.TYPE: {"class", "type"},
}
_LEFT = {
    Role.NAME: "Not changed, though code may intern it",
    Role.FOREIGN: "Not changed, inside reader syntax",
    Role.DOCSTRING: "Not changed, in docstrings and other strings",
    Role.COMMENT: "Not changed, in comments",
    Role.CAPTURED: "Not changed, since it seems to be a variable in a macro's template",
    Role.SLOT: "The slot keeps its name",
    Role.LOCAL_FUNCTION: "A local function keeps the name",
}


async def rename(call: Call, image: Image, name: str, to: str, *, compile: bool) -> Reply:
    if image.profile.dialect != "common-lisp":
        raise BridgeError(
            "unsupported", "rename is for Common Lisp. lisp_xref uses lists the places."
        )
    access = call.workspace.access(image)
    old, new = spelling_of(name), spelling_of(to)
    if old.name == new.name:
        raise BridgeError("bad-argument", f"It is called {written(new.name)} already.")

    async def search(job: Job, pairs: list[tuple[str, str]]) -> Survey:
        names = [one for pair in pairs for one in pair]
        return await survey(image, await read_sources(access, names), names, job)

    async def work(job: Job) -> Text:
        pairs = [(old.name, new.name)]
        found = await search(job, pairs)
        symbol = found.identify(old)
        if new.package and new.is_interned and found.packages.proper(new.package) != symbol.home:
            raise BridgeError("bad-argument", "A symbol stays in its package. Give to no prefix.")
        _require_own(found, symbol)
        in_image = compile and Capability.SYSTEMS in image.capabilities
        if in_image or found.in_image(symbol):
            planning = operations.PLAN_RENAME(
                home=symbol.home,
                name=symbol.name,
                to=new.name,
                compile=compile,
                project=str(access.project),
            )
            pairs = await _plan(image, job, planning)
            found = await search(job, pairs)
        if found.in_image(symbol):
            await settle_roles(image, job, found, symbol)
        plan = _Plan(found, [(Symbol(symbol.home, one), other) for one, other in pairs])
        texts = await in_thread(plan.texts)
        done = await Rename(call, image, symbol.home, pairs, texts, in_image).carry_out(job)
        return Text(text=plan.report(done.text or "The files are changed, and the image is not."))

    # It only reads until it has the diff, and then asks the person.
    request = Request[Text](f"rename {name} to {to}", read_only=True, unseen=True)
    return await call.follow(image.runner.perform(request, work))


async def _plan(
    image: Image, job: Job, planning: Invocation[uses.RenamePlan]
) -> list[tuple[str, str]]:
    """The image first follows the files, as it does before any code runs."""
    planning = planning.given(image.runner.following)
    return [(pair.old, pair.new) for pair in (await image.runner.ask(planning, within=job)).names]


def _require_own(found: Survey, symbol: Symbol) -> None:
    if found.sources.broken:
        why = found.sources.broken[0]
        raise BridgeError(
            "syntax", f"A file that has the name cannot be searched. Mend it first. {why}"
        )
    hits = found.uses_of(symbol)
    if not hits:
        kinds = " or ".join(sorted({hit.role for hit in found.hits_of(symbol)}))
        only = f" It is only a {kinds}, which lisp_edit patch can change." * bool(kinds)
        raise BridgeError("not-found", f"The project's source has no global {symbol}.{only}")
    defines = any(
        hit.role is Role.DEFINITION and hit.mention.operator != "defmethod" for hit in hits
    )
    is_own = symbol.home in found.packages.forms or (defines and symbol.home != "COMMON-LISP")
    if not (is_own or (symbol.home == USER and any(hit.role is Role.DEFINITION for hit in hits))):
        raise BridgeError("bad-argument", f"{symbol} is not the project's, so it keeps its name.")


@dataclass(frozen=True)
class _Plan:
    found: Survey
    pairs: list[tuple[Symbol, str]]  # Each symbol, and its new name.

    def texts(self) -> list[tuple[SourceFile, str]]:
        changes: dict[SourceFile, list[Replacement]] = {}
        for symbol, name in self.pairs:
            self._require_free(symbol, name)
            for hit in self.found.hits_of(symbol):
                if change := _renamed(hit, name) if hit.is_use else self._qualified(hit, symbol):
                    changes.setdefault(hit.file, []).append(change)
        return [(file, replaced(file.text, some)) for file, some in changes.items()]

    def _qualified(self, hit: Hit, symbol: Symbol) -> Replacement | None:
        """A slot keeps the old symbol, which is no longer exported or imported."""
        mention = hit.mention
        token = hit.file.text[mention.start : mention.end]
        is_bound = any(one.role is Role.SLOT for one in mention.binders)
        if hit.role is not Role.SLOT and not is_bound:
            return None
        if mention.package is not None:
            start = hit.file.text.rindex(mention.marker, 0, mention.start)
            return Replacement(start, mention.start, "::") if mention.marker == ":" else None
        if self.found.package_of(hit.file, mention) == symbol.home:
            return None
        return Replacement(mention.start, mention.start, f"{written(symbol.home, token)}::")

    def _require_free(self, symbol: Symbol, name: str) -> None:
        """The new name may be a local variable's or a slot's, where that cannot be confused."""
        found, packages = self.found, self.found.packages
        everywhere = {*packages.loaded, *packages.forms, symbol.home}
        having = [one for one in everywhere if packages.find(symbol.name, one) == symbol]
        rivals = {packages.find(name, one) for one in having}
        roles = {hit.role for hit in found.uses_of(symbol)}
        is_variable = "variable" in found.meanings(symbol) or roles & {Role.BINDING, Role.VARIABLE}
        harmless = (
            [Role.WORD]
            if is_variable
            else [Role.WORD, Role.SLOT, Role.LOCAL_VARIABLE, Role.CAPTURED]
        )
        taken = [
            hit for hit in found.hits(name) if hit.symbol in rivals and hit.role not in harmless
        ]
        if taken:
            raise BridgeError(
                "bad-argument",
                f"The name is taken: {written(name)} is at {places_text(taken, 3)}.",
            )
        for rival in rivals:
            if found.meanings(rival) or rival.home not in having:
                raise BridgeError("bad-argument", f"The name is taken by {rival}. Choose another.")

    def report(self, in_image: str) -> str:
        found, (symbol, name) = self.found, self.pairs[0]
        hits = [hit for one, _ in self.pairs for hit in found.uses_of(one)]
        counts = Counter(hit.label for hit in hits)
        what = " and ".join(found.meanings(symbol)) or "symbol"
        lines = [
            f"Renamed the {what} {written(symbol.name)} to {written(name)} at "
            f"{plural(len(hits), 'place')}: "
            + ", ".join(f"{label} {count}" for label, count in counts.items())
            + ".",
            in_image,
        ]
        if derived := [f"{written(one.name)} to {written(new)}" for one, new in self.pairs[1:]]:
            lines.append(f"With it, the structure's functions: {', '.join(derived)}.")
        elif any(
            hit.role is Role.DEFINITION and hit.mention.operator == "defstruct" for hit in hits
        ):
            lines.append("Not changed: the uses of any functions that defstruct names after it.")
        lines += [f"{lead}: {places_text(some)}" for lead, some in self._doubts()]
        return "\n".join(lines + [f"Not searched: {why}" for why in found.sources.unread[:5]])

    def _doubts(self) -> list[tuple[str, list[Hit]]]:
        doubts: dict[str, list[Hit]] = {}
        for symbol, _ in self.pairs:
            meanings = set(self.found.meanings(symbol))
            for hit in self.found.hits(symbol.name):
                if lead := _doubt(hit, symbol, meanings):
                    doubts.setdefault(lead, []).append(hit)
        return list(doubts.items())


def _doubt(hit: Hit, symbol: Symbol, meanings: set[str]) -> str | None:
    is_adrift = hit.mention.current is None and hit.mention.package is None
    if hit.symbol not in (None, symbol):
        return "Not changed, in a file with no in-package" if is_adrift and hit.is_use else None
    if not hit.is_use:
        return _LEFT.get(hit.role)
    if hit.symbol is None:
        return "Not changed, in a package that is not known"
    if hit.role is Role.KEY:
        return "Changed, and the keyword of this &key with it"
    if hit.role is Role.QUOTED and not _takes_a_name(hit.mention.operator):
        return "Changed, in quoted data"
    if meanings and not meanings & _EXPECTS.get(hit.role, meanings):
        return "Changed, though a macro may mean something else by it"
    return None


def _takes_a_name(operator: str) -> bool:
    return operator in (
        *("funcall", "apply", "mapcar", "mapc", "fboundp", "boundp", "fdefinition", "symbol-value"),
        *("make-instance", "make-condition", "find-class", "change-class", "typep", "subtypep"),
        *("error", "cerror", "warn", "signal", "coerce"),
    )


def _renamed(hit: Hit, name: str) -> Replacement:
    start, end, text = hit.mention.start, hit.mention.end, hit.file.text
    if text[start - 1] == text[end : end + 1] == '"':
        return Replacement(start, end, name.replace("\\", "\\\\").replace('"', '\\"'))
    return Replacement(start, end, written(name, text[start:end]))
