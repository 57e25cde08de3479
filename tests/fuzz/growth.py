"""Look for input that takes more than linear time: `python -m tests.fuzz.growth SECONDS`.

Coverage cannot see into a regular expression, so this is a random search. It repeats a few words
in the midst of a sound text, and compares the processor time at three lengths.
"""

import contextlib
import gc
import random
import signal
import sys
import time
from functools import partial

from swank_bridge import wire
from swank_bridge.errors import BridgeError
from swank_bridge.protocol.packing import pack, parse_json, unpack
from swank_bridge.source import find_problem
from swank_bridge.source.edits import edit, readable_forms
from swank_bridge.source.indent import reindent
from tests.fuzz import repl, source
from tests.fuzz.target import as_text
from tests.fuzz.targets import TARGETS

_LENGTHS = (6_000, 24_000, 96_000)
_NOTICEABLE_SECONDS = (0.0005, 0.008, 0.12)
_STEEP = 9  # Linear time grows 4 times from one length to the next, and quadratic time 16.
_MOST_SECONDS = 10
_READ_SIZE = 4_096  # The scanner searches a read again after each sign in it.


def examine(syntax, text):
    """Do what lisp_source and lisp_edit would."""
    [(form.line, form.label) for form in readable_forms(text, syntax, "text")]
    edit(text, syntax, "text", "append", "", "(new)")
    reindent(text, syntax)
    edit(text, syntax, "text", "insert_before", "@2", "(new)")


def listen(script, text):
    def reads(burst):
        return (burst[at : at + _READ_SIZE] for at in range(0, len(burst), _READ_SIZE))

    script.definition(text)
    repl.drive(script, repl.scan(script, text, reads))


def _subjects():
    yield "events", "sexp", wire.parse_event
    yield "packing", "packing", lambda text: unpack(pack(parse_json(text, "json")))
    for name, syntax in source.SYNTAXES.items():
        yield f"reading {name}", "reading", partial(find_problem, syntax=syntax)
    for name, syntax in source.EDITABLE.items():
        yield f"editing {name}", "reading", partial(examine, syntax)
    for name, script in repl.scripts().items():
        yield f"repl {name}", "repl", partial(listen, script)


def _give_up(*_):
    raise TimeoutError


def _seconds(function, text):
    start = time.process_time()
    signal.setitimer(signal.ITIMER_PROF, _MOST_SECONDS)
    with contextlib.suppress(BridgeError, wire.ProtocolError):
        function(text)
    signal.setitimer(signal.ITIMER_PROF, 0)
    return time.process_time() - start


def _is_steep(function, before, unit, after):
    last = 0
    for length, noticeable in zip(_LENGTHS, _NOTICEABLE_SECONDS, strict=True):
        try:
            taken = _seconds(function, before + unit * (length // len(unit)) + after)
        except TimeoutError:
            return True
        if taken < max(noticeable, last * _STEEP):
            return False
        last = taken
    return True


def _case(target):
    seed = as_text(random.choice(target.seeds))
    at = random.randrange(len(seed) + 1)
    lead, *unit = (as_text(word) for word in random.choices(target.words, k=random.randint(2, 4)))
    unit = random.choice(["".join(unit), unit[0], seed[at : at + random.randint(1, 30)] or lead])
    return seed[:at] + random.choice(["", lead]), unit, random.choice([seed[at:], seed[at:], ""])


def main(seconds):
    signal.signal(signal.SIGPROF, _give_up)
    gc.disable()  # Its passes are not linear either.
    subjects, end = list(_subjects()), time.monotonic() + float(seconds)
    tried = steep = 0
    while time.monotonic() < end:
        name, target, function = random.choice(subjects)
        case, tried = _case(TARGETS[target]), tried + 1
        if _is_steep(function, *case):
            steep += 1
            print("{}: {!r} + {!r} * N + {!r}".format(name, *case), flush=True)
        gc.collect(0)
    print(f"{steep} of {tried} inputs took more than linear time.")
    return bool(steep)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
