"""The results of the runtime's operations."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict

# Fields of these types get our names for the image's files, from the PathMap that validation has
# as its context. What the agent's own code prints or returns is a plain `str`, and is left alone.
AS_FILE = AfterValidator(lambda name, info: info.context.to_host(name) if info.context else name)
AS_PROSE = AfterValidator(lambda text, info: info.context.in_prose(text) if info.context else text)
FileName = Annotated[str, AS_FILE]
Prose = Annotated[str, AS_PROSE]


class Record(BaseModel):
    """Data from a Lisp. A NIL field is not sent, so one that may be NIL needs a default."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class Identity(Record):
    """The answer to the request that opens a session."""

    lisp: str
    server: str
    life: str  # Differs between two images, even at one address.
    channel: int = 0
    pid: int | None = None
    # A Lisp that cannot read its socket while it computes names a signal that makes it look.
    signal: str | None = None
    capabilities: tuple[str, ...] | None = None  # A REPL cannot tell, and its profile decides.


class Text(Record):
    text: Prose = ""


class Undone(Text):
    kept: bool = False  # Whether the image still had the change.


class Picture(Text):
    media_type: str
    base64: str


class Drawing(Picture):
    """It has no picture if only the file could be made."""

    media_type: str = ""
    base64: str = ""
    export: str = ""  # The file to save, in base64, if that is not the picture.


class Bulk(Record):
    bulk: str  # As packing.py describes.


class Status(Record):
    package: str = ""
    people: int = 0
    agents: int = 1
    listeners: tuple[int, ...] = ()  # The ports on which it serves SWANK.


class Copy(Record):
    pid: int
    port: int  # Of its listener, or 0 for a copy that saves itself.
    pause: int  # For how many microseconds the original's threads were stopped.
    threads: tuple[str, ...] = ()  # Those of the original's own code, which the copy lacks.
    locks: tuple[str, ...] = ()  # Those that such threads held. They are free in the copy.
    succeeded: bool = False  # Whether it saved itself.


class CoreSize(Record):
    bytes: int
    program: str
    options: tuple[str, ...]


class Value(Record):
    text: str
    # These are set when `text` is only the start of the printed value.
    handle: str = ""
    size: str = ""
    ending: str = ""


class Values(Record):
    values: tuple[Value, ...] = ()
    omitted: int = 0
    kept: int | None = None  # The number by which the person can inspect them.
    in_output: bool = False  # The REPL's profile cannot tell values from output.


class Place(Record):
    """Where some code is. Code that came from no file has only its `source`."""

    file: FileName | None = None
    line: int | None = None
    column: int | None = None
    source: str = ""
    stale: bool = False  # The file has changed, so the line is at best the function's first.

    def __str__(self) -> str:
        where = ":".join(str(part) for part in (self.file, self.line, self.column) if part)
        return f"{where} (file changed since it was loaded)" if self.stale else where


# Threads

# How a job's line of progress begins when only the agent can end the job's wait for a lock.
BLOCKED = "Blocked"


class ThreadWait(Record):
    """A wait for a lock that `thread` holds or, with no lock, for the end of `thread`."""

    lock: str | None = None  # Its name, which may be empty.
    thread: int | None = None
    abandoned: bool = False  # The lock's holder has ended.
    timed: bool = False


class Thread(Record):
    id: int | None = None
    name: str = ""
    job: int | None = None
    service: bool = False  # It is the bridge's, SWANK's or the Lisp's own.
    state: str = ""
    wait: ThreadWait | None = None
    frame: str = ""  # The innermost function of the user's.
    place: Place = Place()


class Threads(Record):
    threads: tuple[Thread, ...] = ()
    omitted: int = 0
    deadlocks: tuple[tuple[int, ...], ...] = ()  # In each, every thread waits for the next.


class StoppedThread(Record):
    job: int
    existing: bool = False  # The thread was running that job, and has been left alone.


# The debugger


class Frame(Record):
    number: int
    call: str
    place: Place = Place()
    folded: int = 0  # How many more frames of the same function follow.


class Backtrace(Record):
    frames: tuple[Frame, ...] = ()
    depth: int = 0


class Local(Record):
    name: str
    value: str


class Locals(Record):
    locals: tuple[Local, ...] = ()
    more_locals: int = 0


class FrameAndLocals(Locals):
    frame: Frame


class Restart(Record):
    name: str
    description: str = ""


class Stop(Backtrace, Locals):
    """One level of the debugger, with its top frames and the first one's locals."""

    level: int
    type: str
    standard_type: str = ""  # Its nearest ancestor that the language itself defines.
    message: str = ""
    near: tuple[str, ...] = ()
    progress: str = ""  # Such as "form 2 of 3".
    restarts: tuple[Restart, ...] = ()
    callee: str = ""  # The Lisp's own function that frame 0 called.


class Shown(Record):
    stop: Stop


class Debugger(Record):
    """A debugger that the person is in."""

    thread: int
    type: str
    offered: bool = False
    name: str = ""  # The thread's.
    unasked: bool = False  # Whether it stopped by itself, and not in a request from Emacs.


class Debuggers(Record):
    debuggers: tuple[Debugger, ...] = ()


# Looking things up


class Part(Record):
    number: int
    label: str = ""
    value: str | None = None
    state: str = "unbound"  # Said of a part that has no value.


class Inspection(Record):
    handle: str
    printed: str
    summary: str = ""
    page: int = 1
    pages: int = 1
    parts: tuple[Part, ...] = ()
    view: str = "parts"  # Any other is all in the summary.


class Reference(Record):
    name: str
    place: Place = Place()


class References(Record):
    name: str
    references: tuple[Reference, ...] = ()
    omitted: int = 0
    message: bool = False  # The name is sent to objects, as Gendl's slots are.


class Registration(Record):
    package: str


# Probes


class Probe(Record):
    name: str
    filter: str = ""
    stop: bool = False
    debuggable: bool = False  # Calls go to a version that was compiled for debugging.
    debug_problem: Prose = ""  # Why they no longer do.
    undefined: bool = False
    inlined: bool = False
    calls: int = 0
    matched: int = 0
    faults: int = 0  # How often the filter has failed.
    fault: str = ""


class Probes(Record):
    probes: tuple[Probe, ...] = ()


class Hit(Record):
    """A call that a probe has kept, printed as its objects are now."""

    number: int
    handle: str
    call: str
    state: Literal["running", "returned", "unwound", "deep"]
    values: tuple[str, ...] = ()
    condition: str = ""
    thread: str = ""  # Empty for a job's.
    age: int = 0  # In seconds.


class Hits(Record):
    probe: Probe
    hits: tuple[Hit, ...] = ()
    parts: tuple[Part, ...] = ()  # If one hit was asked for.


class Repeated(Values):
    before: Hit


# Compiling, and systems


class Tally(Record):
    severity: str
    count: int


class Compilation(Record):
    """The notes themselves have gone to the job's warnings."""

    name: str = ""  # Of the system, if one was loaded.
    files: int = 0
    notes: tuple[Tally, ...] = ()
    foreign: int = 0  # Style warnings in other people's libraries, which are not among the notes.
    loaded: bool = False
    failed: bool = False
    synced: Prose = ""  # What was done to bring the image in line with the files.


class Resets(Record):
    """What loading a whole file again would do to the image's data."""

    variables: tuple[str, ...] = ()


class System(Record):
    name: str
    version: str = ""
    description: str = ""
    license: str = ""
    file: FileName = ""
    loaded: bool = False
    needs: tuple[str, ...] = ()
    files: tuple[str, ...] = ()


class Systems(Record):
    systems: tuple[System, ...] = ()
    broken: tuple[Prose, ...] = ()
    loaded: tuple[str, ...] = ()
    findable: tuple[str, ...] = ()


class SystemFile(Record):
    name: str
    file: str


class Libraries(Record):
    """Where an image finds systems. The names stay the Lisp's own, since they go to another."""

    folders: tuple[str, ...] = ()  # ASDF's central registry.
    registered: tuple[SystemFile, ...] = ()  # Those that ASDF has read.
    installed: tuple[SystemFile, ...] = ()  # Its source registry.
    quicklisp: str = ""  # Its home folder.
    local: tuple[str, ...] = ()  # Quicklisp's folders of local projects.


class Prepared(Record):
    present: tuple[str, ...] = ()  # Systems of the project that the Lisp started with.
    compiled: Compilation = Compilation()  # While the .asd files were read.


class Node(Record):
    name: str
    missing: bool = False
    needs: tuple[str, ...] = ()


class Graph(Record):
    nodes: tuple[Node, ...]  # The root is first.


# Tests. These are the same for every framework.


class Failure(Record):
    """A check that failed, or an error. Each field is printed text, and any may be absent."""

    form: str = ""
    expected: str = ""
    actual: str = ""
    condition: str = ""  # Its type and its report.
    message: str = ""
    site: int | None = None  # The same for errors of one type at one place, within a run.
    frames: tuple[Frame, ...] = ()  # The project's, of the first such error.


class Case(Record):
    name: str
    suite: str = ""
    place: Place | None = None


class Verdict(Case):
    status: Literal["failed", "error", "skipped", "expected-failure"]
    id: str = ""  # By which a later run, in any image, can select it.
    failures: tuple[Failure, ...] = ()
    omitted: int = 0  # Failures that were not sent.
    reason: str = ""  # Why it was skipped.


class Selection(Record):
    systems: tuple[str, ...] = ()
    frameworks: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()  # Tests that are still in the image, but no longer in a file.
    outside: tuple[str, ...] = ()  # Tests of the system that are not in the suite that it runs.
    unreached: tuple[str, ...] = ()  # Other test systems of the same .asd file.
    opaque: bool = False  # The tests can only be run as a whole, and give no verdict.


class Cases(Selection):
    tests: tuple[Case, ...] = ()
    omitted: int = 0


class Returned(Record):
    """What a system's own method for test-op returned, printed."""

    system: str
    value: str


class Gap(Record):
    """A form that did not run, or a test that had only one outcome."""

    line: int
    source: str
    why: Literal["never-called", "never-true", "never-false", "at-compile-time"] | None = None


class FileCoverage(Record):
    file: FileName
    forms: int = 0
    ran: int = 0
    gaps: tuple[Gap, ...] = ()


class Run(Selection):
    """It counts tests, not checks."""

    passed: int = 0
    verdicts: tuple[Verdict, ...] = ()  # One for each test that did not pass.
    unchecked: tuple[str, ...] = ()  # Those that passed without making a check.
    returned: tuple[Returned, ...] = ()  # Of an opaque run.
    drift: Prose = ""  # How the image differs from what the files would build.
    ran: tuple[str, ...] = ()  # The id of each test, if only some were selected.
    debugged: tuple[str, ...] = ()  # Tests that stopped in the debugger, and went on.
    coverage: tuple[FileCoverage, ...] = ()
