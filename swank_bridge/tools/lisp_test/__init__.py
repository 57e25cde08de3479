from dataclasses import dataclass, field
from typing import Annotated, Literal
from weakref import WeakKeyDictionary

from swank_bridge.errors import BridgeError
from swank_bridge.images.image import Image
from swank_bridge.jobs.job import Request
from swank_bridge.profile import Capability
from swank_bridge.protocol import operations
from swank_bridge.protocol.person import Activity
from swank_bridge.protocol.records import Run
from swank_bridge.toolkit.call import Call
from swank_bridge.toolkit.clean import Clean, run_clean
from swank_bridge.toolkit.declaration import InImage, about, tool
from swank_bridge.toolkit.reply import Reply
from swank_bridge.tools.lisp_test.coverage import coverage_text
from swank_bridge.tools.lisp_test.verdicts import list_text, run_text
from swank_bridge.wire import Sexp


class RunArguments(InImage):
    action: Literal["run", "rerun", "list"] = "run"
    system: str | None = None
    name: Annotated[str | None, about("Test, suite or prefix*")] = None
    clean: Clean = False
    coverage: bool = False
    on_error: Literal["report", "debug"] = "report"


@dataclass
class _Failures:
    """The tests of the system last run that failed when they were last run."""

    system: str | None = None  # As the agent gave it.
    systems: tuple[str, ...] = ()
    ids: set[str] = field(default_factory=set)

    def update(self, system: str | None, run: Run) -> None:
        kept = self.ids - set(run.ran) if run.ran and run.systems == self.systems else set()
        failed = {one.id for one in run.verdicts if one.status in ("failed", "error")}
        self.system, self.systems, self.ids = system, run.systems, kept | failed


_FAILURES = WeakKeyDictionary[Image, _Failures]()


@tool()
async def lisp_test(call: Call, arguments: RunArguments) -> Reply:
    """Apply changed files and run a system's tests (default: the project's). rerun runs the last
    failures; coverage lists the forms that did not run."""
    image = call.workspace.image(arguments.image)
    _check(arguments, image)
    project = call.workspace.access(image).project
    action, system = arguments.action, arguments.system
    given: dict[str, Sexp] = {"name": arguments.name, "project": str(project) if project else None}
    title = " ".join(filter(None, (action, "tests", system, arguments.name)))
    if action == "list":
        listing = Request(title, list_text, kind=Activity.TEST)
        return await call.run(image, operations.LIST_TESTS(system=system, **given), listing)

    failures = _FAILURES.setdefault(image, _Failures())
    if action == "rerun":
        if not failures.ids:
            raise BridgeError("not-found", "No test is known to be failing. Nothing was run.")
        system, given["only"] = system or failures.system, [*sorted(failures.ids)]

    def render(run: Run) -> str:
        failures.update(system, run)
        text = run_text(run, rerun=action == "rerun")
        return f"{text}\n{coverage_text(run.coverage, project)}" if arguments.coverage else text

    request = Request(title, render, kind=Activity.TEST)
    if arguments.coverage:
        return await run_clean(call, image, operations.COVER_TESTS(system=system, **given), request)
    running = operations.RUN_TESTS(
        system=system, debug=arguments.on_error == "debug" or None, **given
    )
    if arguments.clean:
        return await run_clean(call, image, running, request)
    return await call.run(image, running, request)


def _check(arguments: RunArguments, image: Image) -> None:
    debug = arguments.on_error == "debug"
    asked = {"clean": arguments.clean, "coverage": arguments.coverage, "on_error=debug": debug}
    for name, given in asked.items():
        if given and arguments.action == "list":
            raise BridgeError(
                "bad-argument", f"{name} goes only with the action run or rerun, not with list."
            )
    if debug and (arguments.clean or arguments.coverage):
        raise BridgeError(
            "bad-argument",
            "clean and coverage use a throwaway Lisp, which has no debugger. Leave out on_error.",
        )
    if (debug or arguments.action == "rerun") and Capability.SYSTEMS not in image.capabilities:
        image.require(Capability.TESTS)
        raise BridgeError(
            "unsupported",
            f"Image {image.name} can neither rerun tests nor stop in them. Select a test by name.",
        )
