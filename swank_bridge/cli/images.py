import argparse

from swank_bridge.store.images import running_images


def run(_arguments: argparse.Namespace) -> int:
    rows: list[tuple[str, ...]] = [
        (one.kind, f"{one.host}:{one.port}", str(one.pid), one.profile, one.project or "-")
        for one in running_images()
    ]
    if not rows:
        print("No image is running.")
        return 0
    rows.insert(0, ("KIND", "ADDRESS", "PID", "PROFILE", "PROJECT"))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
    return 0
