"""What a profile may say. A validator's message is shown to the user after the file and key."""

import os
import re
import shlex
from collections.abc import Iterable
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from swank_bridge.errors import suggest
from swank_bridge.protocol.capabilities import Capability


class Transport(StrEnum):
    SWANK = "swank"
    STDIO = "stdio"
    HTTP = "http"


def _keyword(text: str) -> str:
    """Spell `Frame_Locals` and `frame locals` as `frame-locals`."""
    return re.sub(r"[\s_]+", "-", text.strip().lower())


def _one_of(choices: Iterable[str]) -> BeforeValidator:
    def choose(value: object) -> str:
        if not isinstance(value, str):
            raise ValueError(f"expected one word. {suggest('', choices)}")
        if (word := _keyword(value)) not in list(choices):
            raise ValueError(f'"{value}" is not known. {suggest(word, choices)}')
        return word

    return BeforeValidator(choose)


def _split_commas(value: object) -> object:
    return value.replace(",", " ").split() if isinstance(value, str) else value


def _split_command(value: object) -> object:
    if not isinstance(value, str):
        return value
    words = shlex.shlex(value, posix=True)
    words.whitespace_split, words.commenters = True, ""
    words.escape = words.escape.replace(os.sep, "")  # On Windows, a backslash is part of a path.
    try:
        return list(words)
    except ValueError:
        raise ValueError(
            "a quotation mark or backslash is left open. Close it, or write the command as a list."
        ) from None


def _finish_command(words: tuple[str, ...]) -> tuple[str, ...]:
    if not words or not words[0].strip():
        raise ValueError("it names no program. Give the program and its arguments.")
    # `~name` is left alone: in an argument to a Lisp it is more likely a FORMAT directive.
    return tuple(re.sub(r"^~(?=/|$)", lambda _: str(Path.home()), word) for word in words)


def _compile(value: object) -> object:
    try:
        return re.compile(value) if isinstance(value, str) else value
    except (re.error, OverflowError) as error:
        raise ValueError(
            f"not a regular expression: {error}. "
            "Put a backslash before a character that stands for itself."
        ) from None


def _check_variable(name: str) -> str:
    if not name or "=" in name:
        raise ValueError("not the name of a variable. Write each one as NAME: value.")
    return name


def check_image(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][\w.:/@-]*", name, re.ASCII):
        raise ValueError(f'"{name}" is not the name of an image. Write it as in owner/name:tag.')
    return name


def check_mount(mount: str) -> str:
    if not re.fullmatch(r"[^:]+:/[^:]*(:\w+(,\w+)*)?", mount):
        raise ValueError(
            f'"{mount}" is not a mount. Write SOURCE:/TARGET, or SOURCE:/TARGET:ro for read-only.'
        )
    return mount


def check_memory(size: str) -> str:
    if not re.fullmatch(r"(?i)(?=.*[1-9])\d+(\.\d+)? ?[kmg]?b?", size):
        raise ValueError(f'"{size}" is not a size. Write it as in 512m or 4g.')
    return size


_Word = Annotated[str, AfterValidator(str.strip), Field(min_length=1)]
_Port = Annotated[int, Field(ge=1, le=65535)]
_Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
_Variables = dict[Annotated[str, AfterValidator(_check_variable)], str]
_Pattern = Annotated[re.Pattern[str], BeforeValidator(_compile)]
_Command = Annotated[
    tuple[str, ...], BeforeValidator(_split_command), AfterValidator(_finish_command)
]
_Capabilities = Annotated[
    frozenset[Annotated[Capability, _one_of(Capability)]], BeforeValidator(_split_commas)
]


class Section(BaseModel):
    """A mapping with a fixed set of keys."""

    model_config = ConfigDict(frozen=True, extra="forbid")


class Launch(Section):
    """How to start the Lisp. No shell runs `command`; `{boot}` in it stands for our boot file."""

    command: _Command
    env: _Variables = {}
    timeout: _Positive = 180
    swank: Path | None = None
    core: Path | None = None
    load: Path | None = None
    install: dict[Annotated[str, _one_of(("apt", "brew"))], _Word] = {}

    @property
    def boots(self) -> bool:
        """Whether the command loads our boot file. If not, it brings a server of its own."""
        return any("{boot}" in word for word in self.command)


class ContainerSection(Section):
    """How to run the Lisp in a container. With an `image`, this is used instead of `launch`."""

    image: Annotated[_Word, AfterValidator(check_image)] | None = None
    pull: Annotated[str, _one_of(("always", "missing", "never"))] = "always"
    command: _Command | None = None
    env: _Variables = {}
    mounts: tuple[Annotated[str, AfterValidator(check_mount)], ...] = ()
    network: _Word | None = None
    user: _Word | None = None
    cap_add: Annotated[tuple[_Word, ...], BeforeValidator(_split_commas)] = ()
    memory: Annotated[_Word, AfterValidator(check_memory)] | None = None
    cpus: _Positive | None = None
    read_only: bool = False
    timeout: _Positive = 180


class Ports(Section):
    """Where the backend listens. The `_host` ports are those that a container publishes."""

    swank: _Port | None = None
    swank_host: _Port | None = None
    http: _Port | None = None
    http_host: _Port | None = None


class Patterns(Section):
    """How to recognise what a REPL on stdio prints."""

    prompt: _Pattern | None = None
    debugger: _Pattern | None = None
    input: _Pattern | None = None
    value: _Pattern | None = None
    done: _Pattern | None = None
    error: _Pattern | None = None
    restart: _Pattern | None = None
    frame: _Pattern | None = None
    noise: _Pattern | None = None
    banner: _Pattern | None = None
    definition: _Pattern | None = None


class Repl(Section):
    """What to type at a REPL on stdio."""

    setup: _Word | None = None
    evaluate: _Word = "{form}"
    input: _Word | None = None
    abort: _Word | None = None
    restart: _Word | None = None
    restart_with: _Word | None = None
    backtrace: _Word | None = None
    frame_eval: _Word | None = None
    first_level: Annotated[int, Field(ge=0)] = 1


class Profile(Section):
    """One backend, with all that it inherits filled in. `name` and `path` are its file's."""

    name: str
    path: Path
    description: str = ""
    extends: str | None = None
    transport: Annotated[Transport, _one_of(Transport)] = Transport.SWANK
    dialect: Annotated[_Word, AfterValidator(_keyword)] = "common-lisp"
    launch: Launch | None = None
    container: ContainerSection = ContainerSection()
    host: _Word = "127.0.0.1"
    ports: Ports = Ports()
    package: _Word | None = None
    patterns: Patterns = Patterns()
    repl: Repl = Repl()
    fallback: _Word | None = None
    capabilities: _Capabilities = frozenset()
    notes: str = ""
