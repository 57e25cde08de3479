"""A change to a file, as a job: the person allows it, it is written, and the image takes it."""

import contextlib
import math
import secrets
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import trio

from swank_bridge.backends.events import STREAMS, Output, Remark
from swank_bridge.errors import BridgeError
from swank_bridge.images.access import Access
from swank_bridge.images.image import Image
from swank_bridge.jobs.job import Job, Request, State, plain_text
from swank_bridge.profile import Capability
from swank_bridge.protocol import operations
from swank_bridge.protocol.invocation import Invocation
from swank_bridge.protocol.person import Activity, EditorAction, EditorAnswer, Wait
from swank_bridge.protocol.records import Compilation, Record, Text
from swank_bridge.source import position
from swank_bridge.source.edits import Edit, diff
from swank_bridge.source.files import SourceFile
from swank_bridge.source.tree import parse
from swank_bridge.store.entries import Entry
from swank_bridge.toolkit.call import Call
from swank_bridge.toolkit.patches import amended, patch_of
from swank_bridge.toolkit.reply import Reply
from swank_bridge.toolkit.results import compilation_text

_REFRESH_SECONDS = 3
_NOT_IN_IMAGE = "The file is changed, and the image is not"


@dataclass(frozen=True)
class Change:
    call: Call
    image: Image
    file: str
    make: Callable[[SourceFile], Edit]
    compile: bool = True
    may_be_new: bool = False
    remarks: Callable[[SourceFile, Edit], list[str]] = lambda *_: []  # If the image takes it.

    async def carry_out(self) -> Reply:
        async def work(job: Job) -> Text:
            return await self._as_approved(job)._work(job, self._journal)

        return await self.call.follow(self.image.runner.perform(await self._request(), work))

    async def take_back(self, job: Job) -> tuple[str, str | None]:
        """Make it as a step of an undo. Return the reply, and the image's id for the change."""
        made: list[Entry] = []
        await self.image.runner.await_consent(job, await self._request())
        try:
            change = self._as_approved(job)
            done = await change._work(job, lambda _old, _edit, entries: made.extend(entries))
        except BridgeError as error:
            if error.code != "compile-failed":  # With this, the file has been written.
                raise
            done = Text(text=error.message)
        finally:
            self.image.journal.drop(made)
        return done.text, next((entry.undo for entry in made), None)

    async def _request(self) -> Request[Text]:
        """Try it out first, so that the person is asked only about an edit that can be made."""
        old = self._access.read_to_edit(self.file, may_be_new=self.may_be_new)
        edit = await trio.to_thread.run_sync(self.make, old)
        old.encode(edit.text)
        await self._meet_the_person()
        patch = patch_of(old.text, edit)
        ours = (entry.patch.new for entry in self.image.journal.entries if entry.patch)
        return Request[Text](
            diff(old.text, edit.text, self.file) or f"edit {self.file}",
            kind=Activity.EDIT,
            file=str(old.path),
            line=position(edit.text, edit.start)[0],
            patch=(patch.lead, patch.old, patch.new, patch.trail),
            risky=bool(patch.old.strip()) and not any(patch.old.strip() in new for new in ours),
        )

    def _as_approved(self, job: Job) -> "Change":
        """Return the change as the person has amended it, if they have."""
        approval = self.image.pairing.consent.approvals.get(job)
        if approval is None or (text := approval.amended) is None:
            return self

        def make(now: SourceFile) -> Edit:
            if now.text.replace("\r\n", "\n") != approval.seen.replace("\r\n", "\n"):
                problem = f"{self.file} has changed since the person amended your edit."
                raise BridgeError("busy", f"{problem} Nothing was written.")
            return amended(now.text, text)

        job.apply(Remark("[note] The person amended your edit. The diff is their version."))
        return replace(self, make=make, remarks=lambda *_: [])

    def _journal(self, old: SourceFile, edit: Edit, entries: list[Entry]) -> None:
        """Make one change of the edit and the `entries` that compiling it gave."""
        patch = patch_of(old.text, edit) if edit.text != old.text else None
        file = str(old.path)
        undo = f"edit/{secrets.token_hex(6)}" if patch and self.image.connected else None
        if entries:
            first, common = entries[0], {"file": file, "number": entries[0].number}
            own = common | {"patch": patch, "undo": first.undo or undo}
            self.image.journal.amend({entry.id: common for entry in entries} | {first.id: own})
            self.image.note_edit(first.model_copy(update=own))
        elif patch:
            what = f"{edit.removed.label} in " if edit.removed else ""
            label, life = f"EDIT {what}{self.file}", self.image.life or ""
            entry = Entry(
                label=label, code="", package="", life=life, file=file, patch=patch, undo=undo
            )
            self.image.record(entry)
            self.image.note_edit(entry)

    @property
    def _access(self) -> Access:
        return self.call.workspace.access(self.image)

    @property
    def _path(self) -> str:
        return str(self._access.read_to_edit(self.file, may_be_new=self.may_be_new).path)

    async def _meet_the_person(self) -> None:
        """Only a connection tells who is in an image that is not ours, and what they allow."""
        if self.image.connected or self.image.origin.owned:
            return
        with trio.move_on_at(self.call.deadline):
            await self.image.status()
            return
        raise BridgeError("timeout", f"{self.image.name} is not reached yet. Nothing was written.")

    async def _work(
        self, job: Job, on_written: Callable[[SourceFile, Edit, list[Entry]], None]
    ) -> Text:
        job.wait_on(Wait.EMACS)
        unsaved = await self._ask_everyone(EditorAction.UNSAVED, job)
        job.wait_on(None)
        if any(answer.unsaved for answer in unsaved):
            raise BridgeError(
                "declined",
                f"The person has unsaved changes to {self.file} in Emacs, so nothing was written. "
                "Ask them to save it, with lisp_editor ask.",
            )
        old, edit = await self._access.rewrite(self.file, self.make, may_be_new=self.may_be_new)
        changes = diff(old.text, edit.text, self.file)
        journalled = self.image.journal.added
        try:
            with trio.CancelScope(shield=True):
                await trio.to_thread.run_sync(self.image.context.readings.note_edit, old, edit)
            await self._refresh(job)
            taken, outcome = await self._load(job, old, edit)
        except BridgeError as error:
            raise BridgeError(error.code, f"{error.message}\n{changes}".rstrip()) from None
        except trio.Cancelled:
            self.image.context.note(f"{self.file} was written before its edit was cancelled.")
            raise
        finally:
            new = self.image.journal.since(journalled)
            on_written(old, edit, [entry for entry in new if entry.how == "filed"])
        lines = [changes or f"{self.file} has that already.", outcome]
        return Text(text="\n".join(filter(None, lines + self.remarks(old, edit) * taken)))

    async def _ask_everyone(self, action: EditorAction, job: Job) -> list[EditorAnswer]:
        answers = []
        for image in list(self.call.workspace.images.values()):
            try:
                if image.pairing.present:
                    answers.append(await image.pairing.ask(action, file=self._path))
            except BridgeError as error:
                if error.code not in ("bad-argument", "no-person"):  # Not shared, or just left.
                    raise
        return answers

    async def _refresh(self, job: Job) -> None:
        with trio.move_on_after(_REFRESH_SECONDS), contextlib.suppress(BridgeError):
            await self._ask_everyone(EditorAction.REFRESH, job)
            return
        self.image.context.note(f"The person's Emacs may still show the old {self.file}.")

    async def _load(self, job: Job, old: SourceFile, edit: Edit) -> tuple[bool, str]:
        """Return whether the image took the new text, and what to say about it."""
        is_system = old.path.suffix.lower() == ".asd"
        if not self.compile:
            return False, f"{_NOT_IN_IMAGE}, as compile=false asks."
        capability = Capability.SYSTEMS if is_system else Capability.COMPILE
        if capability not in self.image.capabilities or self.image.profile.dialect != old.dialect:
            return False, f"{_NOT_IN_IMAGE}: {self.image.name} cannot compile it."
        invocation: Invocation[Record] = (
            operations.READ_SYSTEM(file=str(old.path))
            if is_system
            else await trio.to_thread.run_sync(_region, old, edit, self._access.project)
        )
        request = Request[Any](
            f"compile the edit of {self.file}",
            plain_text if is_system else compilation_text,
            read_only=True,  # The person allowed this with the edit.
            allowed=job in self.image.pairing.consent.approvals,
            kind=Activity.COMPILE,
            file=str(old.path),
            line=position(edit.text, edit.start)[0],
        )
        try:
            loading = self.image.runner.submit(invocation, request)
        except BridgeError as error:
            raise BridgeError(error.code, f"{_NOT_IN_IMAGE}. {error.message}") from None
        reply = await Call(self.call.workspace, math.inf).follow(loading)
        for stream in STREAMS:
            if text := reply.output.get(stream):
                job.apply(Output(stream, text))
        for remark in reply.remarks:
            job.apply(Remark(remark))
        if isinstance(loading.outcome, Record) and not reply.is_error:
            return True, reply.body
        if loading.state is not State.DONE:
            lead = "The file is changed, and the image is not yet: loading it has stopped."
            raise BridgeError("compile-failed", f"{lead}\n{reply.body}")
        code = loading.outcome.code if isinstance(loading.outcome, BridgeError) else None
        why = reply.body.partition("] ")[2] if reply.is_error else "Compiling was stopped."
        raise BridgeError(code or "compile-failed", f"{_NOT_IN_IMAGE}. {why}")


def _region(old: SourceFile, edit: Edit, project: Path | None) -> Invocation[Compilation]:
    """The region is made of whole top-level forms. The runtime finds what has changed in them."""
    forms = parse(edit.text, old.syntax)
    touched = [form for form in forms if form.end > edit.start and form.start < edit.end]
    start, end = (touched[0].start, touched[-1].end) if touched else (edit.start, edit.start)
    return operations.COMPILE_REGION(
        file=str(old.path),
        text=edit.text[:end],
        start=start,
        rest=edit.text[end:],
        before=old.text,
        project=str(project),
    )
