"""The tools, in the order in which clients list them."""

from swank_bridge.tools.lisp_compare import lisp_compare
from swank_bridge.tools.lisp_compile import lisp_compile
from swank_bridge.tools.lisp_data import lisp_data
from swank_bridge.tools.lisp_debug import lisp_debug
from swank_bridge.tools.lisp_describe import lisp_describe
from swank_bridge.tools.lisp_edit import lisp_edit
from swank_bridge.tools.lisp_editor import lisp_editor
from swank_bridge.tools.lisp_eval import lisp_eval
from swank_bridge.tools.lisp_help import lisp_help
from swank_bridge.tools.lisp_image import lisp_image
from swank_bridge.tools.lisp_inspect import lisp_inspect
from swank_bridge.tools.lisp_job import lisp_job
from swank_bridge.tools.lisp_macroexpand import lisp_macroexpand
from swank_bridge.tools.lisp_measure import lisp_measure
from swank_bridge.tools.lisp_output import lisp_output
from swank_bridge.tools.lisp_probe import lisp_probe
from swank_bridge.tools.lisp_source import lisp_source
from swank_bridge.tools.lisp_system import lisp_system
from swank_bridge.tools.lisp_test import lisp_test
from swank_bridge.tools.lisp_tool import lisp_tool
from swank_bridge.tools.lisp_view import lisp_view
from swank_bridge.tools.lisp_xref import lisp_xref
from swank_bridge.tools.ping_lisp import ping_lisp

TOOLS = (
    lisp_eval,
    lisp_job,
    lisp_debug,
    lisp_inspect,
    lisp_xref,
    lisp_describe,
    lisp_macroexpand,
    lisp_output,
    lisp_image,
    ping_lisp,
    lisp_help,
    lisp_editor,
    lisp_source,
    lisp_edit,
    lisp_compile,
    lisp_system,
    lisp_test,
    lisp_probe,
    lisp_measure,
    lisp_data,
    lisp_tool,
    lisp_view,
    lisp_compare,
)
CORE = TOOLS[:12]
