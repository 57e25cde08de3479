import pytest

from swank_bridge.cli.common import prepare
from swank_bridge.cli.parser import parse
from swank_bridge.errors import BridgeError


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        ("--sandbox --ssh there", "does not go with --ssh"),
        ("--sandbox --connect 4005", "does not go with --connect"),
        ("--sandbox --keep", "does not go with --keep"),
        ("--ssh there --keep", "does not go with --keep"),
        ("--ssh=-V", "is not a destination"),
        ("--ssh=", "is not a destination"),
        ("--ssh a;b", "is not a destination"),
        ("--ssh there --ssh-path here", "is not HERE=THERE"),
        ("--ssh-path .=/there", "needs --ssh"),
    ],
)
def test_flags_that_cannot_be_met_are_refused(flags, complaint):
    with pytest.raises(BridgeError, match=complaint):
        prepare(parse(flags.split()))
