"""What the bridge itself may do for an agent. This is the whole of the sandbox's policy for it.

A sandbox confines the Lisp, and would be worthless if the bridge read, wrote or connected on the
Lisp's behalf. Tools reach the disk only through `Access`: the import rules enforce that.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from swank_bridge.errors import BridgeError
from swank_bridge.folders import state_home
from swank_bridge.images import saving
from swank_bridge.source import disk
from swank_bridge.source.edits import Edit
from swank_bridge.source.files import SourceFile

NO_PROJECT = disk.NO_PROJECT
NO_PROJECT_NOTE = f"There is no project. {NO_PROJECT}"


def stored_name(name: str, confined: bool) -> str:
    """Code that was stored from a sandbox must not be run outside one, nor the other way round."""
    return f"{name} (sandbox)" if confined else name


@dataclass(frozen=True)
class Access:
    project: Path | None
    all_confined: bool  # By --sandbox.
    confined_image: str | None = None  # The name of the image at hand, if that is in a sandbox.

    def _refuse(self, consequence: str) -> None:
        if self.all_confined:
            raise BridgeError(
                "unsupported", f"This server was started with --sandbox, {consequence}"
            )
        if self.confined_image:
            raise BridgeError(
                "unsupported", f"Image {self.confined_image} is in a sandbox, {consequence}"
            )

    def require_unconfined(self, action: str) -> None:
        self._refuse(f"so it cannot {action}.")

    def require_network(self) -> None:
        self._refuse("so there is no network.")

    def read(self, name: str | Path) -> SourceFile:
        path = disk.locate(str(name), self.project)
        inside = self.project and path.is_relative_to(self.project)
        if self.all_confined and (not inside or path.is_relative_to(state_home().resolve())):
            self._refuse("so only the project's files can be read.")
        return disk.read(path)

    def project_files(self, *, all_or_none: bool = False) -> Iterator[Path]:
        return disk.project_files(disk.require_project(self.project), all_or_none=all_or_none)

    def label(self, path: str | Path) -> str:
        """Return a file's name from the project's folder, or in full if it is elsewhere."""
        path = Path(path)
        return str(path.relative_to(self.project or "") if self.has(path) else path)

    def has(self, path: str | Path | None) -> bool:
        return bool(path and self.project and Path(path).is_relative_to(self.project))

    def require_writable(self) -> None:
        self._refuse("so the project is read-only. Nothing was written.")
        disk.require_project(self.project)

    def read_to_edit(self, name: str, *, may_be_new: bool) -> SourceFile:
        self.require_writable()
        return disk.read(disk.locate_writable(name, self.project), may_be_new=may_be_new)

    def locate_drawing(self, name: str) -> saving.Target:
        self.require_writable()
        return saving.locate(name, disk.require_project(self.project))

    def save_drawing(self, name: str, data: bytes) -> saving.Target:
        """The name is judged afresh: the code that drew may have made a link of it meanwhile."""
        saving.write(target := self.locate_drawing(name), data)
        return target

    async def rewrite(
        self, name: str, change: Callable[[SourceFile], Edit], *, may_be_new: bool
    ) -> tuple[SourceFile, Edit]:
        return await disk.rewrite(lambda: self.read_to_edit(name, may_be_new=may_be_new), change)

    async def rewrite_together(self, changes: Sequence[tuple[SourceFile, str]]) -> None:
        self.require_writable()
        for old, _ in changes:
            disk.locate_writable(str(old.path), self.project)
        await disk.rewrite_together(changes)
