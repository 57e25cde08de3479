"""A Lisp on this machine that starts from a checkpoint's core."""

from pathlib import Path

from swank_bridge.launch.process import LocalProcess
from swank_bridge.profile import Profile
from swank_bridge.store.checkpoints import Checkpoint


class Resumed(LocalProcess):
    """Only its first start is from the core. After that it is launched as any other."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        profile: Profile,
        project: Path | None,
        *,
        swank: Path | None,
        keep: bool,
    ) -> None:
        super().__init__(profile, project, swank=swank, keep=keep)
        self._checkpoint: Checkpoint | None = checkpoint

    def _start_up_file(self) -> Path | None:
        return None if self._checkpoint else super()._start_up_file()  # The core has its work.

    def _command(self) -> list[str]:
        saved, self._checkpoint = self._checkpoint, None
        if saved is None:
            return super()._command()
        core = ["--core", str(saved.core), "--noinform", "--disable-ldb"]
        return [saved.program, *core, *saved.options]
