"""A quick, seeded pass over the invariants. scripts/fuzz makes a long one."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.fuzz.targets import TARGETS


def spliced(data, splices):
    for place, dropped, added in splices:
        at = place % (len(data) + 1)
        data = data[:at] + added + data[at + dropped :]
    return data


def inputs(target):
    word = st.sampled_from(target.words)
    splice = st.tuples(st.integers(0, 255), st.integers(0, 4), word | st.binary(max_size=2))
    mutants = st.builds(spliced, st.sampled_from(target.seeds), st.lists(splice, max_size=4))
    return mutants | st.lists(word, max_size=20).map(b"".join)


@pytest.mark.parametrize("target", TARGETS.values(), ids=TARGETS)
def test_the_invariants_hold(target):
    @given(inputs(target))
    def check(data):
        target.check(data)

    for seed in target.seeds:
        target.check(seed)
    check()
