import re
import textwrap
from dataclasses import dataclass
from typing import Annotated

import trio

from swank_bridge import limits
from swank_bridge.backends.events import Ended, Unwound
from swank_bridge.errors import BridgeError
from swank_bridge.images.image import Image
from swank_bridge.images.workspace import Workspace
from swank_bridge.jobs.job import Job, Request
from swank_bridge.protocol import operations
from swank_bridge.protocol.invocation import Invocation
from swank_bridge.protocol.records import Text, Values
from swank_bridge.toolkit.call import Call
from swank_bridge.toolkit.declaration import Arguments, Names, Timeout, about, tool
from swank_bridge.toolkit.reply import Reply, cut, shorten
from swank_bridge.toolkit.results import code_fields, values_text


class CompareArguments(Arguments):
    code: str
    images: Annotated[Names, about("Image or profile names", min_length=2)]
    timeout: Timeout = limits.DEFAULT_TIMEOUT_SECONDS


@dataclass(frozen=True)
class _Verdict:
    text: str
    facts: dict[str, object]  # What is compared.


@tool()
async def lisp_compare(call: Call, arguments: CompareArguments) -> Reply:
    """Run the same code in several Lisps at once, and say whether their values, output and error
    types agree. Profiles that are not running are started."""
    workspace = call.workspace
    known = set(workspace.images)
    try:
        images = [_image(workspace, name) for name in arguments.images]
        if len(set(images)) < len(images):
            raise BridgeError("bad-argument", "An image is named twice. Name each one once.")
        invocations = [operations.EVAL(**code_fields(image, arguments.code)) for image in images]
    except BridgeError:
        for name in workspace.images.keys() - known:
            await workspace.remove(workspace.images[name])
        raise

    async def work(_job: Job) -> Text:
        await _require_all(workspace, images, new=workspace.images.keys() - known)
        verdicts: dict[str, _Verdict] = {}

        async def run(image: Image, invocation: Invocation[Values]) -> None:
            verdicts[image.name] = await _run(image, invocation, arguments.code)

        async with trio.open_nursery() as nursery:
            for image, invocation in zip(images, invocations, strict=True):
                nursery.start_soon(run, image, invocation)
        return Text(text=_report(workspace, images, [verdicts[image.name] for image in images]))

    whole = Request[Text](f"compare {arguments.code}", read_only=True, unseen=True)
    call.confined = any(image.origin.confined for image in images)
    return await call.follow(images[0].runner.perform(whole, work))


def _image(workspace: Workspace, name: str) -> Image:
    if image := workspace.images.get(name.lower()):
        return image
    try:
        return workspace.launch(None, name)
    except BridgeError as error:
        raise BridgeError(
            error.code, f"Nothing was run: {name} is no image or usable profile. {error.message}"
        ) from None


async def _require_all(workspace: Workspace, images: list[Image], new: set[str]) -> None:
    failures: dict[Image, BridgeError] = {}

    async def reach(image: Image) -> None:
        try:
            await image.status()
        except BridgeError as error:
            failures[image] = error
            if image.name in new:
                await workspace.remove(image)

    async with trio.open_nursery() as nursery:
        for image in images:
            nursery.start_soon(reach, image)
    if failures:
        lines = [f"{image.name} is unavailable: {why.message}" for image, why in failures.items()]
        raise BridgeError(
            next(iter(failures.values())).code, "\n".join(["Nothing was run.", *lines])
        )


async def _run(image: Image, invocation: Invocation[Values], code: str) -> _Verdict:
    try:
        job = image.runner.submit(invocation, Request(code, values_text, abort_on_error=True))
    except BridgeError as error:
        return _Verdict(str(error), {"outcome": object()})
    if job.waiting_on:
        image.context.note(
            f"The comparison waits on the person in {image.name} ({job.waiting_on})."
        )
    await image.runner.run_to_end(job)
    output = job.take_output()
    lines = [f"[{stream}]\n{text.strip()}" for stream, text in output.items() if text.strip()]
    facts: dict[str, object] = {"output": output.get("stdout", "").strip()}
    match job.outcome:
        case Values() as result:
            lines.append(values_text(result))
            # Lisps break long lines in different places.
            facts["values"] = [
                (value.text if '"' in value.text else " ".join(value.text.split()), value.ending)
                for value in result.values
            ]
        case Unwound(stop):
            kind = f" (a {stop.standard_type})" * (stop.standard_type not in ("", stop.type))
            lines.append(f"error {stop.type}{kind}: {shorten(stop.message, 300)}")
            facts["error type"] = stop.standard_type or re.sub(r".*:", "", stop.type).upper()
        case other:  # It says nothing about the code, so it agrees with nothing.
            lines.append(f"; {other.how}" if isinstance(other, Ended) else str(other))
            facts["outcome"] = object()
    return _Verdict("\n".join(lines), facts)


def _report(workspace: Workspace, images: list[Image], verdicts: list[_Verdict]) -> str:
    aspects = dict.fromkeys(aspect for verdict in verdicts for aspect in verdict.facts)
    differing = [
        aspect
        for aspect in aspects
        if any(verdict.facts.get(aspect) != verdicts[0].facts.get(aspect) for verdict in verdicts)
    ]
    share = (limits.REPLY_CHARACTERS - 3_000) // len(images)
    lines = []
    for image, verdict in zip(images, verdicts, strict=True):
        lines.append(f"{image.name} ({image.identity.lisp if image.identity else '?'}):")
        lines.append(textwrap.indent(cut(verdict.text, share, workspace.texts), "  "))
    lines.append(f"agreement: {'false' if differing else 'true'}")
    lines += [f"They differ in: {', '.join(differing)}."] * bool(differing)
    return "\n".join(lines)
