"""Copying an image."""

from swank_bridge.images.copies import add_copy
from swank_bridge.images.image import Image
from swank_bridge.jobs.job import Job
from swank_bridge.protocol.records import Text
from swank_bridge.toolkit.call import Call
from swank_bridge.toolkit.reply import Reply
from swank_bridge.tools.lisp_image.lifecycle import as_job, line
from swank_bridge.tools.lisp_image.losses import freed_locks, left_behind


async def copy(call: Call, original: Image, name: str | None) -> Reply:
    workspace = call.workspace

    async def work(_job: Job) -> Text:
        image, made = await add_copy(workspace, original, name)
        lines = [
            line(workspace, image),
            f"It has the data of {original.name}, which paused for {made.pause / 1000:.0f} "
            f"ms, but not its {left_behind(made.threads)}. "
            "Files and databases outside are still shared, so lisp_edit changes the real files.",
            *freed_locks(made.locks),
            f"Give image={image.name} to work in it; lisp_image stop name={image.name} ends it.",
        ]
        return Text(text="\n".join(lines))

    return await as_job(call, original, f"copy {original.name}", work)
