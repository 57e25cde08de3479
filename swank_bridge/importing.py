"""Importing a great deal, quickly."""

import gc
import importlib
from types import ModuleType


def load(name: str) -> ModuleType:
    """Import a module. What it makes lasts, so the collector is kept from searching that."""
    gc.disable()
    try:
        return importlib.import_module(name)
    finally:
        gc.freeze()
        gc.enable()
