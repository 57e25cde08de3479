"""A rename as one change, to several files and the image: all of it is made, or none."""

import re
from dataclasses import dataclass, replace
from typing import Any

import trio

from swank_bridge.backends.events import Output, Remark
from swank_bridge.errors import BridgeError
from swank_bridge.images.access import Access
from swank_bridge.images.image import Image
from swank_bridge.jobs.job import Job, Request
from swank_bridge.jobs.runner import failure_of
from swank_bridge.protocol import operations, uses
from swank_bridge.protocol.person import Activity
from swank_bridge.source.edits import Edit, diff
from swank_bridge.source.files import SourceFile
from swank_bridge.source.symbols import Symbol
from swank_bridge.store.entries import Entry, Renaming
from swank_bridge.toolkit import patches
from swank_bridge.toolkit.call import Call
from swank_bridge.toolkit.editing import refresh_buffers, require_saved
from swank_bridge.toolkit.reply import plural
from swank_bridge.toolkit.survey import places_text, read_sources, survey

# A note of the compiler's that is more than a matter of style, with its line of source.
_FAULT = re.compile(
    r"^.*: (?:(?:read-)?error|warning|style-warning(?=: undefined)):.*\n?(?:    .*\n?)?", re.M
)
_MOST_NOTES = 5


@dataclass(frozen=True)
class Rename:
    call: Call
    image: Image
    home: str
    names: list[tuple[str, str]]
    texts: list[tuple[SourceFile, str]]  # Each file as it was read, and its new text.
    in_image: bool = True
    undoing: str | None = None  # The image's id for the rename that this takes back, or "".

    @property
    def _access(self) -> Access:
        return self.call.workspace.access(self.image)

    @property
    def label(self) -> str:
        return f"RENAME {self.names[0][0]} TO {self.names[0][1]}"

    async def carry_out(self, job: Job) -> uses.Renamed:
        """The person allows all the files at once, and must have saved each."""
        for old, text in self.texts:
            self._access.read_to_edit(str(old.path), may_be_new=False).encode(text)
        changes = await trio.to_thread.run_sync(self._diff)
        file, risky = str(self.texts[0][0].path), self.undoing is None
        request = Request[Any](changes, risky=risky, kind=Activity.EDIT, file=file)
        await self.image.runner.await_consent(job, request)
        for old, _ in self.texts:
            await require_saved(self.call, job, old.path, self._access.label(old.path))
        with trio.CancelScope(shield=True):
            await self._access.rewrite_together(self.texts)
        try:
            done = await self._follow(job) if self.in_image else uses.Renamed()
        except BridgeError as error:
            way = " compile=false changes only the files, to be mended by hand."
            message = error.message + way * (
                error.code == "compile-failed" and self.undoing is None
            )
            raise BridgeError(error.code, f"{await self._restore()} {message}") from None
        except trio.Cancelled:
            self.image.context.note(f"The rename was cancelled. {await self._restore()}")
            raise
        if self.undoing is None:
            self._journal(done)
        with trio.CancelScope(shield=True):
            note = self.image.context.readings.note_edit
            for old, text in self.texts:
                await trio.to_thread.run_sync(note, old, Edit(text, 0, 0))
            await self._refresh()
        return done

    def _diff(self) -> str:
        label = self._access.label
        return "\n".join(diff(old.text, text, label(old.path)) for old, text in self.texts)

    async def _refresh(self) -> None:
        await refresh_buffers(self.call, [old.path for old, _ in self.texts])

    async def _restore(self) -> str:
        """The image has put itself back. Do so with the files, and say how that went."""
        with trio.CancelScope(shield=True):
            try:
                back = [(replace(old, text=text), old.text) for old, text in self.texts]
                await self._access.rewrite_together(back)
            except BridgeError as error:
                self._journal(uses.Renamed())
                return f"The files are renamed and cannot be put back. {error.message}"
            finally:
                await self._refresh()
        return "Nothing was renamed."

    async def _follow(self, job: Job) -> uses.Renamed:
        runner, paths = self.image.runner, self.image.runner.paths
        renaming = operations.RENAME(
            home=self.home,
            names=[[*pair] for pair in self.names],
            files=[[paths.to_image(str(old.path)), old.text, text] for old, text in self.texts],
            undoing=self.undoing,
            project=str(self._access.project),
        )
        step = await runner.run_internal(renaming, within=job)
        for remark in step.take_remarks():
            job.apply(Remark(remark))
        if not isinstance(step.outcome, uses.Renamed):
            if notes := _FAULT.findall(step.take_output().get("warnings", "")):
                job.apply(Output("warnings", "".join(notes[:_MOST_NOTES])))
            raise failure_of(step.outcome)
        return step.outcome

    def _journal(self, done: uses.Renamed) -> None:
        hunks = [(str(old.path), patches.hunks_of(old.text, text)) for old, text in self.texts]
        renaming = Renaming(home=self.home, names=tuple(self.names), hunks=tuple(hunks))
        life = (self.image.life or "") * self.in_image
        undo = done.undo or (self.image.new_edit_id() if self.in_image else None)
        entry = Entry(
            label=self.label, code="", package=self.home, life=life, undo=undo, renaming=renaming
        )
        self.image.record(entry)
        self.image.note_edit(entry)
        journal = self.image.journal
        number, added = journal.entries[-1].number, journal.added
        for one in done.loose:
            self.image.record(Entry(**one.model_dump(), life=life, how="filed"))
        journal.amend({one.id: {"number": number} for one in journal.since(added)})


async def take_back(call: Call, image: Image, job: Job, entry: Entry) -> str:
    """Give the files their old lines, and the image the old names if it has the new."""
    assert entry.renaming is not None
    access, renaming = call.workspace.access(image), entry.renaming
    texts = await trio.to_thread.run_sync(_old_texts, renaming, access)
    names = [name for pair in renaming.names for name in pair]
    restored = {file.path: replace(file, text=text) for file, text in texts}
    found = await survey(image, await read_sources(access, names, restored), names, job)
    for old, new in renaming.names:
        if later := found.uses_of(Symbol(renaming.home, new)):
            raise BridgeError(
                "busy",
                f"Newer code has the new name, at {places_text(later)}. Undo that first, or rename "
                "it back with lisp_edit.",
            )
        if found.meanings(Symbol(renaming.home, old)) and found.meanings(
            Symbol(renaming.home, new)
        ):
            raise BridgeError("busy", f"{old} has been defined again since. Undo that first.")
    in_image = bool(found.meanings(Symbol(renaming.home, renaming.names[0][1])))
    back = [(new, old) for old, new in renaming.names]
    if in_image:  # The ledger must have seen the files before they change.
        name, project = back[0][0], str(access.project)
        looking = operations.PLAN_RENAME(
            home=renaming.home, name=name, to=back[0][1], project=project
        )
        await image.runner.ask(looking, within=job)
    rename = Rename(call, image, renaming.home, back, texts, in_image, entry.undo or "")
    done = await rename.carry_out(job)
    return f"Put the old name back in {plural(len(texts), 'file')}. {done.text}".strip()


def _old_texts(renaming: Renaming, access: Access) -> list[tuple[SourceFile, str]]:
    texts = []
    for name, hunks in renaming.hunks:
        file = access.read_to_edit(name, may_be_new=False)
        if (text := patches.without_hunks(hunks, file.text)) is None:
            raise BridgeError(
                "not-found",
                f"A renamed line of {access.label(name)} has changed since, so the files and the "
                "image are left alone. lisp_edit can rename it back.",
            )
        texts.append((file, text))
    return texts
