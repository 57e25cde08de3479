"""An operation's declaration, and one use of it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from pydantic import ValidationError

from swank_bridge.errors import BridgeError
from swank_bridge.protocol.capabilities import Capability
from swank_bridge.protocol.paths import PathMap
from swank_bridge.protocol.records import Record
from swank_bridge.wire import Keyword, Sexp

_R = TypeVar("_R", bound=Record, covariant=True)


@dataclass(frozen=True, eq=False)
class Operation(Generic[_R]):
    name: str
    arguments: str  # Their names, with spaces between. Any may be left out.
    result: type[_R]
    capability: Capability | None = None
    paths: str = ""  # The arguments that name files.
    by_kind: Mapping[str, Capability] | None = None  # For a `kind` that needs another capability.
    # Whether it runs code, so that the image should first follow the project's files. It is then
    # also given `sync`, which is :apply or :report, and `root`, the project's folder.
    follows: bool = False

    def __call__(self, **arguments: Sexp) -> "Invocation[_R]":
        if unknown := arguments.keys() - self.arguments.split():
            raise TypeError(f"{self.name} has no argument {unknown.pop()}")
        capability = self.capability
        if self.by_kind and isinstance(kind := arguments.get("kind"), Keyword):
            capability = self.by_kind.get(kind.name, capability)
        return Invocation(self, arguments, self.result, capability)


@dataclass(frozen=True)
class Invocation(Generic[_R]):
    """Something for the runtime to do. The arguments travel as data."""

    operation: Operation[Record]
    arguments: Mapping[str, Sexp]
    result: type[_R]
    capability: Capability | None

    def given(self, more: Mapping[str, Sexp]) -> "Invocation[_R]":
        """Add arguments that any operation may have, and so none declares."""
        return Invocation(self.operation, {**self.arguments, **more}, self.result, self.capability)

    def arguments_for(self, paths: PathMap) -> dict[str, Sexp]:
        """Return the arguments, with the image's names for files."""
        if not paths.pairs:
            return dict(self.arguments)
        named = ["root", *self.operation.paths.split()]
        return {
            name: paths.to_image(value) if name in named and isinstance(value, str) else value
            for name, value in self.arguments.items()
        }

    def read(self, fields: Mapping[str, Any], paths: PathMap) -> _R | BridgeError:
        try:
            return self.result.model_validate(fields, context=paths)
        except ValidationError as error:
            problem = error.errors()[0]
            return BridgeError(
                "internal",
                f"The Lisp ran {self.operation.name}, but its result breaks the protocol at "
                f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}. If the Lisp is Emacs, "
                "its lisply-swank.el may be newer than this bridge.",
            )
