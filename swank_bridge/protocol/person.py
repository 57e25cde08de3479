"""The words that pass between the bridge and lisply-bridge.el. The runtime only relays them."""

from enum import StrEnum, auto

from swank_bridge.protocol.records import Text


class ToPerson(StrEnum):
    HELLO = auto()
    JOB = auto()
    OUTPUT = auto()
    STATE = auto()
    REQUEST = auto()
    WITHDRAW = auto()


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


class Mode(StrEnum):
    """What the person allows."""

    FREE = auto()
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
