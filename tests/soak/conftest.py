"""By default these are short and seeded. scripts/soak makes them long."""

import os

import pytest


@pytest.fixture
def calls():
    return int(os.environ.get("SOAK_CALLS", 2_000))


@pytest.fixture
def seed():
    return int(os.environ.get("SOAK_SEED", 1))
