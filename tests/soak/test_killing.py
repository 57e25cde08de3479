"""SIGKILL at any moment leaves every stored file readable, and loses nothing acknowledged."""

import contextlib
import itertools
import json
import random
import re
import threading
from concurrent.futures import ThreadPoolExecutor

from tests.soak.switchboard import Switchboard
from tests.support.machine import PATIENCE, wait_for_exit
from tests.support.raw import RawClient

WRITERS = 4


def write_until_killed(board, numbers, defined, registered, progress):
    with contextlib.suppress(ConnectionError):
        for number in numbers:
            name = f"kept-{number}"
            assert board.call("lisp_eval", code=f"(defun {name} () {number})").value == name.upper()
            defined.append(number)
            progress.release()
            if number % 3 == 0:
                tool, code = f"tool_{number % 30}", f"(lambda (&key) {number})"
                reply = board.call(
                    "lisp_tool", action="register", name=tool, description="A number", code=code
                )
                assert not reply.is_error, reply
                registered.add(tool)


def check_files(home):
    for path in home.rglob("*.json"):
        assert json.loads(path.read_text())["format"] == 1
    for path in home.rglob("*.jsonl"):
        header, *entries = map(json.loads, path.read_bytes().split(b"\n")[:-1])
        assert header["format"] == 1 and entries


def test_killing_the_bridge(home, project, calls, seed):
    generator, numbers = random.Random(seed), itertools.count()
    defined, registered = [], set()
    for _ in range(2 + calls // 2_500):
        with RawClient(home, cwd=project) as client:
            board = Switchboard(client)
            replayed = board.call("lisp_image", action="restart", replay=True, timeout=300)
            assert "; 0 failed" in replayed
            total = " ".join(f"(kept-{number})" for number in defined)
            assert board.call("lisp_eval", code=f"(+ {total})").value == str(sum(defined))
            listed = board.call("lisp_tool", action="list")
            assert registered <= set(re.findall(r"tool_\d+", listed))
            lisp = int(board.call("ping_lisp").find_one(r"pid (\d+)"))

            progress = threading.Semaphore(0)
            with ThreadPoolExecutor(WRITERS) as pool:
                shared = board, numbers, defined, registered, progress
                writers = [pool.submit(write_until_killed, *shared) for _ in range(WRITERS)]
                try:
                    for _ in range(generator.randrange(1, 30)):
                        assert progress.acquire(timeout=PATIENCE)
                    threading.Event().wait(generator.random() / 200)  # Not only after an answer.
                finally:
                    client.process.kill()
            for writer in writers:
                writer.result()
            with contextlib.suppress(BrokenPipeError):
                client.process.stdin.close()
        wait_for_exit(lisp)
        check_files(home)
