"""A start that finds no compiled runtime in the cache."""

import os
from pathlib import Path

import pytest

# The file that the core was compiled from has the compiling process's ID in its name.
COMPILED_FROM = """(sb-introspect:definition-source-pathname (sb-introspect:find-definition-source
  (fdefinition (find-symbol "OPEN-SESSION" (symbol-package (type-of *standard-output*))))))"""


@pytest.fixture
def cache(tmp_path):
    """Empty, but for Debian's compiled SWANK."""
    (folder := tmp_path / "cache").mkdir()
    usual = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "common-lisp")
    if usual.is_dir():
        (folder / "common-lisp").symlink_to(usual)
    return folder


def compiler_of(agent):
    return int(agent.eval(COMPILED_FROM, timeout=300).find_one(r'-(\d+)\.lisp"'))


def test_a_child_compiles_the_runtime_and_leaves_only_its_fasl(start_agent, cache):
    agent = start_agent(env={"XDG_CACHE_HOME": str(cache)})
    child = compiler_of(agent)
    assert child != agent.pid() and not Path(f"/proc/{child}").exists()
    assert [file.suffix for file in cache.glob("swank-bridge/*.*")] == [".fasl"]
    assert "DIVISION-BY-ZERO" in agent.eval("(/ 1 0)")


def test_a_lisp_that_cannot_fork_compiles_it_itself(start_agent, cache, tmp_path):
    (threaded := tmp_path / "threaded.lisp").write_text(
        "(sb-thread:make-thread (lambda () (sb-thread:wait-on-semaphore"
        " (sb-thread:make-semaphore))))"
    )
    agent = start_agent("--load", threaded, env={"XDG_CACHE_HOME": str(cache)})
    assert compiler_of(agent) == agent.pid()
    (fasl,) = cache.glob("swank-bridge/*.fasl")

    fasl.write_bytes(fasl.read_bytes()[:100_000])
    damaged = start_agent(env={"XDG_CACHE_HOME": str(cache)})
    damaged.eval("1", timeout=300)  # The start that finds the damage may be over before this.
    assert damaged.eval("(+ 1 2)", timeout=300).value == "3" and not fasl.exists()
