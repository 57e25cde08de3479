"""What an image may be able to do. Its Lisp reports these, and its profile can narrow them."""

from enum import StrEnum


class Capability(StrEnum):
    DEBUGGER = "debugger"
    FRAME_LOCALS = "frame-locals"
    FRAME_EVAL = "frame-eval"
    FRAME_RETURN = "frame-return"
    FRAME_RETRY = "frame-retry"
    STEPPING = "stepping"
    INTERRUPT = "interrupt"
    INPUT = "input"
    INSPECTOR = "inspector"
    DESCRIBE = "describe"
    MACROEXPAND = "macroexpand"
    DEFINITIONS = "definitions"
    CALLERS = "callers"
    XREF = "xref"
    THREADS = "threads"
    PAIRING = "pairing"
    VIEW = "view"
    COMPILE = "compile"
    SYSTEMS = "systems"
    TESTS = "tests"
    MEASURE = "measure"
    DATA = "data"
    COPY = "copy"
