"""Every operation of the runtime. Each one's docstring, in the runtime, says what it does.

`doubt` goes with `code`: it is what we found wrong with the code by the standard syntax.
"""

from swank_bridge.protocol import records as r
from swank_bridge.protocol import uses
from swank_bridge.protocol.capabilities import Capability as Can
from swank_bridge.protocol.invocation import Operation

STATUS = Operation("status", "", r.Status)
THREADS = Operation("threads", "", r.Threads, Can.THREADS)
STOP_THREAD = Operation("stop-thread", "thread", r.StoppedThread, Can.STOP_THREADS)
EVAL = Operation("eval", "code doubt", r.Values, follows=True)

BACKTRACE = Operation("backtrace", "frame", r.Backtrace)
FRAME = Operation("frame", "frame", r.FrameAndLocals, Can.FRAME_LOCALS)
FRAME_EVAL = Operation(
    "frame-eval", "code doubt frame package", r.Values, Can.FRAME_EVAL, follows=True
)
RESTART = Operation("restart", "number code doubt frame", r.Values, follows=True)
RETURN = Operation("return", "code doubt frame", r.Values, Can.FRAME_RETURN, follows=True)
RETRY_FRAME = Operation("retry-frame", "frame code doubt", r.Values, Can.FRAME_RETRY, follows=True)
STEP = Operation("step", "how", r.Record, Can.STEPPING)

PEOPLE_STOPPED = Operation("people-stopped", "", r.Debuggers, Can.PAIRING)
SHOW = Operation("show", "", r.Shown, Can.PAIRING)
# Its result is that of the operation that it runs in the person's debugger.
PEEK = Operation("sldb/peek", "thread operation arguments", r.Record, Can.PAIRING)
HAND_OVER = Operation("sldb/hand-over", "", r.Record, Can.PAIRING)
TAKE_OVER = Operation("sldb/take-over", "thread key", r.Record, Can.PAIRING)
QUIT = Operation("sldb/quit", "", r.Record, Can.PAIRING)

INSPECT = Operation(
    "inspector/inspect",
    "code doubt handle frame part page view",
    r.Inspection,
    Can.INSPECTOR,
    follows=True,
)
DESCRIBE = Operation("describe/name", "symbol kind", r.Text, Can.DESCRIBE)
MACROEXPAND = Operation(
    "describe/macroexpand", "code doubt depth", r.Text, Can.MACROEXPAND, follows=True
)
XREF = Operation(
    "xref/find",
    "symbol kind",
    r.References,
    Can.XREF,
    by_kind={"definitions": Can.DEFINITIONS, "callers": Can.CALLERS},
)
VIEW = Operation(
    "view/picture",
    "code doubt views width height sizes mark flaw format",
    r.Drawing,
    Can.VIEW,
    follows=True,
)
MEASURE = Operation("measure/code", "kind code doubt functions", r.Text, Can.MEASURE, follows=True)

ADD_PROBE = Operation(
    "probe/add", "symbol code doubt stop debug", r.Probes, Can.PROBES, follows=True
)
LIST_PROBES = Operation("probe/list", "", r.Probes, Can.PROBES)
SHOW_PROBE = Operation("probe/show", "symbol hit", r.Hits, Can.PROBES)
PROBE_NEWS = Operation("probe/news", "", r.Text, Can.PROBES)
CALL_PROBED = Operation("probe/call", "symbol hit", r.Repeated, Can.PROBES, follows=True)
REMOVE_PROBE = Operation("probe/remove", "symbol", r.Probes, Can.PROBES)

GET_DATA = Operation("data/get", "code doubt", r.Bulk, Can.DATA, follows=True)
SET_DATA = Operation("data/set", "name bulk", r.Text, Can.DATA)
REGISTER_TOOL = Operation("tool/register", "code doubt properties", r.Registration, Can.DATA)
CALL_TOOL = Operation(
    "tool/call", "code package needs newer properties bulk", r.Values, Can.DATA, follows=True
)

COMPILE_CODE = Operation(
    "compile/code", "code doubt load", r.Compilation, Can.COMPILE, follows=True
)
# `text` is the file as the bridge reads it, if the bridge can.
COMPILE_FILE = Operation("compile/file", "file text load", r.Compilation, Can.COMPILE, "file")
# After an edit. `text` ends with the new forms, which begin at `start`, and `rest` follows it.
# `before` is the whole file as it was.
COMPILE_REGION = Operation(
    "compile/region",
    "file text start rest before project",
    r.Compilation,
    Can.COMPILE,
    "file project",
)
SYNC = Operation("sync/apply", "project", r.Text, Can.COMPILE, "project")
RESETS = Operation("sync/resets", "file project", r.Resets, Can.SYSTEMS, "file project")
READ_SYSTEM = Operation("compile/system", "file", r.Text, Can.SYSTEMS, "file")

UNDO = Operation("undo/change", "id edited reversal", r.Undone, Can.UNDO)
REPLAY = Operation("undo/replay", "code compiled anew", r.Record, Can.UNDO)

LOAD_SYSTEM = Operation("system/load", "system project", r.Compilation, Can.SYSTEMS, "project")
LIST_SYSTEMS = Operation("system/list", "project", r.Systems, Can.SYSTEMS, "project")
DESCRIBE_SYSTEM = Operation("system/describe", "system project", r.System, Can.SYSTEMS, "project")
GRAPH_SYSTEM = Operation("system/graph", "system project", r.Graph, Can.SYSTEMS, "project")
SEARCH_SYSTEMS = Operation("system/search", "system", r.Text, Can.SYSTEMS)
QUICKLOAD = Operation("system/quickload", "system project", r.Compilation, Can.SYSTEMS, "project")

PACKAGES = Operation("xref/packages", "names", uses.PackageList, Can.SYSTEMS)
ALL_REFERENCES = Operation("xref/all", "home name", r.References, Can.SYSTEMS)
ROLES = Operation("xref/roles", "home name forms", uses.ExpandedRoles, Can.SYSTEMS)
PLAN_RENAME = Operation(
    "renamable/plan", "home name to compile project", uses.RenamePlan, Can.SYSTEMS, "project"
)
# Each of `files` starts with the image's own name for the file.
RENAME = Operation(
    "rename/apply", "home names files undoing project", uses.Renamed, Can.SYSTEMS, "project"
)
UNUSED = Operation("unused/dependencies", "system project", uses.Unused, Can.SYSTEMS, "project")

FIND_LIBRARIES = Operation("libraries/find", "", r.Libraries, Can.SYSTEMS)
PREPARE_CLEAN = Operation(
    "clean/prepare",
    "system project scratch folders registered installed quicklisp local",
    r.Prepared,
    Can.SYSTEMS,
    "project",
)

LIST_TESTS = Operation("test/list", "system name project", r.Cases, Can.TESTS, "project")
# `only` lists the `id` of some verdicts. Only a Lisp with systems heeds it, and `debug`.
RUN_TESTS = Operation("test/run", "system name only debug project", r.Run, Can.TESTS, "project")
COVER_TESTS = Operation("coverage/run", "system name only project", r.Run, Can.COVERAGE, "project")

SERVE_COPY = Operation("copy/serve", "lifeline log listener secret", r.Copy, Can.COPY)
SIZE_CORE = Operation("copy/size", "", r.CoreSize, Can.COPY)
SAVE_COPY = Operation("copy/save", "lifeline log file boot", r.Copy, Can.COPY)

ALL: list[Operation[r.Record]] = [one for one in vars().values() if isinstance(one, Operation)]
