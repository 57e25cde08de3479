"""The words that pass between the bridge and lisply-bridge.el. The runtime relays most."""

from enum import StrEnum, auto

from swank_bridge.protocol.records import Debugger, Record, Text


class ToPerson(StrEnum):
    HELLO = auto()
    JOB = auto()
    OUTPUT = auto()
    STATE = auto()
    REQUEST = auto()
    WITHDRAW = auto()


class ToRuntime(StrEnum):
    """These go the same way, but the image acts on them, since the person may be away."""

    NAME = auto()
    CONSENT = auto()
    EDITED = auto()
    TAKE = auto()


class FromPerson(StrEnum):
    APPROVE = auto()
    DECLINE = auto()
    INTERRUPT = auto()
    CANCEL = auto()
    DEBUG = auto()
    REPLY = auto()
    PARTNERS = auto()
    OFFER = auto()
    WITHDRAWN = auto()
    OTHERS = "company"
    SENT = auto()
    TAKEN = auto()
    CONSENT = auto()
    REVERTED = auto()
    CHECKPOINT = auto()
    COPY = auto()


class EditorAction(StrEnum):
    """What a REQUEST may ask of Emacs."""

    CONTEXT = auto()
    HISTORY = auto()
    SHOW = auto()
    MESSAGE = auto()
    ASK = auto()
    UNSAVED = auto()
    REFRESH = auto()


class EditorAnswer(Text):
    unsaved: bool = False


class Sent(Record):
    """A request of the person's, and what they were looking at."""

    text: str = ""
    context: str = ""
    handle: str | None = None
    had_debugger: bool = False
    debugger: Debugger | None = None  # If they are still in it.
    job: int | None = None  # Its key, if the debugger is one that we had handed over.


class Approval(Record):
    """If the person has amended an edit, the whole file as they saw it and as they want it."""

    seen: str = ""
    amended: str | None = None


class Mode(StrEnum):
    """What the person allows."""

    FREE = auto()
    CAREFUL = auto()
    PAUSED = auto()
    APPROVAL = auto()


class Wait(StrEnum):
    """Why a job is waiting for the person."""

    PAUSED = auto()
    APPROVAL = auto()
    HANDED_OVER = "handed-over"
    ANSWER = auto()
    EMACS = auto()


class Activity(StrEnum):
    """The kind of a job, by which the activity buffer labels it."""

    EVAL = auto()
    DEBUG = auto()
    INPUT = auto()
    THREAD = auto()
    IMAGE = auto()
    REPLAY = auto()
    INSPECT = auto()
    MACROEXPAND = auto()
    EDIT = auto()
    COMPILE = auto()
    SYSTEM = auto()
    TEST = auto()
    DATA = auto()
    TOOL = auto()
    VIEW = auto()
    TIME = auto()
    CPU = auto()
    ALLOC = auto()
    TRACE = auto()
    MEMORY = auto()
    PROBE = auto()
