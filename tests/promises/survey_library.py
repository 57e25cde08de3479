"""Print the library's public names, members and parameters, in the form of `survey.py`."""

import importlib
import inspect


def parameters(name, function):
    for place, one in enumerate(inspect.signature(function).parameters.values()):
        if one.kind in (one.POSITIONAL_ONLY, one.POSITIONAL_OR_KEYWORD):
            yield f"{name} takes {one.name} at {place}"
        else:
            yield f"{name} takes {one.name}"
        if one.default is one.empty and one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD):
            yield f"{name} requires {one.name}"


def is_ours(thing):
    return getattr(thing, "__module__", "").startswith("swank_bridge.")


def lines(name, thing):
    yield name
    if inspect.isfunction(thing) and is_ours(thing):
        if inspect.iscoroutinefunction(thing):
            yield f"{name} is awaited"
        yield from parameters(name, thing)
    elif inspect.isclass(thing) and is_ours(thing):
        ours = list(filter(is_ours, thing.__mro__))
        yield from (f"{name} is a {base.__name__}" for base in ours[1:] if base.__name__[0] != "_")
        if is_ours(thing.__init__):
            yield from parameters(name, thing)
        for key in {key for base in ours for key in (*vars(base), *inspect.get_annotations(base))}:
            if not key.startswith("_"):
                yield from lines(f"{name}.{key}", getattr(thing, key, None))


if __name__ == "__main__":
    for package in ("swank", "wire", "source"):
        module = importlib.import_module(f"swank_bridge.{package}")
        for public in module.__all__:
            print(*lines(f"{package}.{public}", getattr(module, public)), sep="\n")
