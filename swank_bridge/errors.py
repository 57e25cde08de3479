"""The one error that reaches users, and what each of its codes means."""

import difflib
from collections.abc import Iterable

# The codes are public: programs match on them. `lisp_help` and the reference print this table.
CODES = {
    "bad-argument": "An argument is missing, misspelt or of the wrong kind. Nothing was done.",
    "bad-profile": "A profile is missing or invalid. The message gives the file, line and key.",
    "busy": "The job or image is doing something else. Wait for it or cancel it with lisp_job.",
    "cancelled": "The job was cancelled. What it had already done stays done.",
    "compile-failed": "The compiler found errors, which the notes show. Nothing was loaded.",
    "connect-failed": "Nothing usable answers at the address. Check the host, port and secret.",
    "connection-lost": "The connection broke and its jobs ended. The next call reconnects.",
    "declined": "The person did not allow it. Ask them with lisp_editor, or do something else.",
    "image-died": "The Lisp process ended. The next call starts a fresh one, and "
    "lisp_image restart with replay=true brings your definitions back.",
    "internal": "A fault in swank-bridge itself. The log has the details; please report it.",
    "limit": "A stated limit was passed. Nothing was done.",
    "lisp-error": "The code signalled an error and was unwound, as on_error=abort asks. "
    "lisp_debug show repeats the error.",
    "no-person": "It needs a person in the image. They join with M-x lisply-bridge-start.",
    "not-found": "The image has no such symbol or definition. Near matches are listed.",
    "start-failed": "The Lisp could not be started. `swank-bridge doctor` shows what is missing.",
    "stale-handle": "The handle is unknown or was dropped to make room. Produce the value again.",
    "stale-job": "The job is unknown or not in a state for this. lisp_job list shows the jobs.",
    "storage": "A file in the state folder could not be read or written.",
    "syntax": "The code cannot be read. The message gives the line and column.",
    "timeout": "The deadline passed. Try again, or give a larger timeout.",
    "unknown-image": "No image has that name. lisp_image list shows them.",
    "unknown-package": "The image has no such package. Nothing was evaluated.",
    "unsupported": "This Lisp, or this way of reaching it, cannot do that.",
}


class BridgeError(Exception):
    """A failure that the user can act on. The message names the cause and the remedy."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return f"[error {self.code}] {self.message}"


def suggest(word: str, known: Iterable[str]) -> str:
    """Return a sentence that offers the nearest of `known`, or else lists them all."""
    choices, word = list(known), word[:200].lower()
    if near := difflib.get_close_matches(word, choices, n=3):
        # Beside a match that is nearly exact, a distant one only distracts.
        best = difflib.SequenceMatcher(None, near[0], word).ratio()
        near = difflib.get_close_matches(word, near, cutoff=best - 0.25)
        return f"Did you mean {' or '.join(near)}?"
    return f"Choose from: {', '.join(choices)}." if choices else "There are none."
