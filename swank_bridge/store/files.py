"""Reading and writing a stored file: JSON that a model validates, with a format version."""

import json
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from swank_bridge.folders import replace_file

FORMAT = 1  # Of every kind of file, so far.


class Stored(BaseModel):
    """A file's contents, or one line of them. Keys that a later release has added are ignored."""

    model_config = ConfigDict(frozen=True, defer_build=True)


class Versioned(Stored):
    format: int = FORMAT


_S = TypeVar("_S", bound=Stored)


class Unreadable(ValueError):
    """A stored file is damaged or too new. The message gives the reason and the remedy."""


def parse(model: type[_S], data: bytes, **known: Any) -> _S:
    try:
        stored = json.loads(data)
        if not (issubclass(model, Versioned) and stored["format"] > FORMAT):
            return model.model_validate(stored | known)
    except (LookupError, TypeError, ValueError, RecursionError) as error:
        problem = error.errors()[0] if isinstance(error, ValidationError) else None
        cause = f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}" if problem else error
        raise Unreadable(
            f"it is damaged ({cause}); it is text, and can be mended or deleted"
        ) from error
    raise Unreadable("a newer swank-bridge wrote it; upgrade to read it")


def read(model: type[_S], path: Path, **known: Any) -> _S:
    return parse(model, path.read_bytes(), **known)


def line(stored: Stored) -> str:
    return json.dumps(stored.model_dump()) + "\n"


def write(path: Path, stored: Versioned) -> None:
    replace_file(path, json.dumps(stored.model_dump(), indent=2) + "\n")
