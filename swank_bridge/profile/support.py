"""The table of what each shipped profile can do, for docs/reference/support.md."""

from swank_bridge.folders import shipped
from swank_bridge.profile.catalog import load_profile
from swank_bridge.profile.schema import Transport
from swank_bridge.protocol.capabilities import Capability

_START, _END = "<!-- made by scripts/generate -->\n", "<!-- end -->\n"


def with_current_table(page: str) -> str:
    profiles = [load_profile(str(path)) for path in sorted(shipped("profiles").glob("*.yaml"))]
    tables = []
    for transport in Transport:
        if group := [profile for profile in profiles if profile.transport is transport]:
            rows = [[f"By {transport}", *(profile.name for profile in group)]]
            rows.append(["---"] * len(rows[0]))
            for capability in Capability:
                marks = ["yes" * (capability in profile.capabilities) for profile in group]
                rows += [[capability, *marks]] * any(marks)
            tables.append("".join(f"| {' | '.join(row)} |\n" for row in rows))
    return page.partition(_START)[0] + _START + "\n".join(tables) + _END + page.partition(_END)[2]
