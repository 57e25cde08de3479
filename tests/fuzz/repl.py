"""What a REPL prints, under each shipped profile. In an input, § is the mark and NUL a pause."""

import contextlib
import functools
from pathlib import Path

from swank_bridge.backends.interface import JobOptions
from swank_bridge.backends.repl.driver import Driver, StuckError
from swank_bridge.backends.repl.scanner import LONGEST_SIGN, Scanner
from swank_bridge.backends.repl.script import Script
from swank_bridge.profile import Transport, load_profile
from swank_bridge.protocol import operations
from tests.fuzz.target import Target, as_text, chunks, encoded

ROOT = Path(__file__).parents[2]


@functools.cache
def scripts():
    files = [*ROOT.glob("profiles/*.yaml"), *ROOT.glob("swank_bridge/lisply/*.yaml")]
    profiles = [load_profile(str(file)) for file in sorted(files)]
    return {one.name: Script(one) for one in profiles if one.transport is Transport.STDIO}


def scan(script, text, cut=lambda text: [text]):
    scanner, pieces = Scanner(script), []
    for burst in text.replace("§", script.mark).split("\0"):
        for chunk in cut(burst):
            pieces += scanner.feed(chunk)
        pieces += scanner.pause()
    return pieces + scanner.finish()


def joined(pieces):
    whole = []
    for piece in pieces:
        if isinstance(piece, str) and whole and isinstance(whole[-1], str):
            whole[-1] += piece
        else:
            whole.append(piece)
    return whole


def drive(script, pieces):
    """Have a driver hear the pieces, with jobs and commands waiting for their turn."""
    driver = Driver(script, write=lambda line: None)
    with contextlib.suppress(StuckError):
        for key in (1, 2, 3):
            driver.start(key, operations.EVAL(code="(define a) 2"), JobOptions("p", None, key == 2))
        for piece in pieces:
            driver.hear(piece)
            if not isinstance(piece, str) and piece.name == "debugger":
                driver.command(1, operations.BACKTRACE())
                driver.command(1, operations.RESTART(number=0))
    return list(driver.events)


def check(data):
    text = as_text(data)
    for script in scripts().values():
        pieces = joined(scan(script, text))
        drive(script, pieces)
        script.definition(text)
        if len(text.replace("§", script.mark)) < LONGEST_SIGN:
            assert joined(scan(script, text, chunks)) == pieces, script.profile.name
            if script.mark in script.patterns["prompt"].pattern:
                assert joined(scan(script, text.replace("\0", ""))) == pieces, script.profile.name


TEXTS = [
    "out\n§ value 1\n§ done P\n§ level 0>§ input>\0§ ready>",
    "§ error E\nm\n§ restart 0 abort Leave.\n§ frame (f)\n§ level 1>§ frame (g)\n§ level 1>",
    "§ error unknown-package\nm\n§ level 0>",
    "debugger invoked on a E in\n#<THREAD>:\n m\n  0: [ABORT ] Exit.\n0] \x000: (F)\n0[2] \0\n* \0",
    "> Error: m\n> Type :POP\n1 > \0 *(7F) : 0 (F) 1\n1 > \0\n? \0ELISP> \0",
    "0[999999999] \0",
    "(defn ^:a ^{:b 1} f :c)",
    '(load "a") (define (f)) (defun (setf a))',
    "(require 'a)",
]
WORDS = [
    *"§\0\n\r >*?[]()^_9a٣²",
    *["§ level ", "§ value ", "§ done ", "§ error ", "§ frame ", "§ restart 1 ", "§ level 2>"],
    *["§ level 0>", "§ ready>", "999999999", "0] ", "* ", "1 > ", "> Break", " 1: [", "^{} "],
    "debugger invoked on a ",
]

REPL = Target(check, encoded(TEXTS), encoded(WORDS))
