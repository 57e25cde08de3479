"""These tests use the small systems of the tests of sync."""

from tests.sync.conftest import make_system, shared_bridge

__all__ = ["make_system", "shared_bridge"]
