"""What was released keeps working. `record.py` says where the files in recorded/ come from."""

import pytest

from tests.promises.release import COMMIT, unpack
from tests.support.machine import missing, need


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    need("git")
    return unpack(tmp_path_factory.mktemp("release")) or missing(f"a clone with commit {COMMIT}")
