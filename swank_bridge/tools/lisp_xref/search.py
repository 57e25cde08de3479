"""One question of lisp_xref, put to the image and to the project's source."""

from dataclasses import dataclass

from swank_bridge.images.access import Access
from swank_bridge.images.image import Image
from swank_bridge.jobs.job import Job
from swank_bridge.protocol import operations
from swank_bridge.protocol.records import Reference, References
from swank_bridge.source.symbols import Spelling, Symbol
from swank_bridge.toolkit.survey import Hit, Survey, read_sources, spelling_of, survey
from swank_bridge.wire import Keyword


@dataclass(frozen=True)
class Question:
    image: Image
    access: Access
    job: Job
    symbol: str
    package: str | None

    async def ask_image(self, kind: str) -> References:
        finding = operations.XREF(symbol=self.symbol, kind=Keyword(kind))
        return await self.image.runner.ask(finding, self.package, self.job)

    async def survey(self, spelling: Spelling, *, only_defining: bool = False) -> Survey:
        sources = await read_sources(self.access, [spelling.name], only_defining=only_defining)
        return await survey(self.image, sources, [spelling.name], self.job, self.package)

    async def search(self, symbol: str | None = None) -> tuple[Survey, Symbol]:
        spelling = spelling_of(symbol or self.symbol)
        found = await self.survey(spelling)
        return found, found.identify(spelling)

    def in_order(self, references: tuple[Reference, ...], *, by_place: bool) -> list[Reference]:
        """Put the project's first. A call that a macro has copied is listed only once."""
        unique = {
            one.place if one.place.line and by_place else one: one for one in reversed(references)
        }

        def order(one: Reference) -> tuple[bool, bool, str, int, int, str]:
            place = one.place
            where = place.file or "", place.line or 0, place.column or 0
            return not self.access.has(place.file), not place.file, *where, one.name

        return sorted(unique.values(), key=order)


def is_in_form_of(reference: Reference, hit: Hit) -> bool:
    """Whether the image's reference comes from the top-level form that the hit is in."""
    place, top = reference.place, hit.mention.top
    if top is None or place.file != hit.file_name:
        return False
    if place.stale or not place.line:
        names = reference.name.upper().replace("(", " ").replace(")", " ").split()
        head = top.text[:200].upper().replace("(", " ").replace(")", " ").split()[1:3]
        return bool({one.rpartition(":")[2] for one in names} & {*head})
    return place.line in hit.form_lines
