"""List the lines of standard input that match a pattern, each behind its offset.

This runs as a process of its own, because a regular expression cannot be interrupted.
"""

import itertools
import re
import sys
from collections.abc import Iterator


def matching_lines(pattern: re.Pattern[str], text: str, start: int) -> Iterator[str]:
    while start <= len(text) and (match := pattern.search(text, start)):
        begin = max(text.rfind("\n", 0, match.start()) + 1, match.start() - 100)
        end = text.find("\n", match.start())
        end = min(len(text) if end < 0 else end, match.start() + 200)
        yield f"{begin}: {text[begin:end]}\n"
        start = end + 1


def main() -> None:
    start, most, length = map(int, sys.argv[1:])
    given = sys.stdin.buffer.read().decode()
    source, text = given[:length], given[length:]
    try:
        pattern = re.compile(source, re.IGNORECASE | re.MULTILINE)
    except (re.error, OverflowError, RecursionError):  # *name* and (form are meant as they stand.
        pattern = re.compile(re.escape(source), re.IGNORECASE)
    lines = itertools.islice(matching_lines(pattern, text, start), most)
    sys.stdout.buffer.write("".join(lines).encode())


if __name__ == "__main__":
    main()
