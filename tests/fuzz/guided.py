"""Run one target under atheris: `python -m tests.fuzz.guided TARGET SECONDS FOLDER`."""

import logging
import sys
from pathlib import Path

import atheris


def main(name, seconds, folder):
    with atheris.instrument_imports(include=["swank_bridge", "sexpdata", "h11"]):
        import swank_bridge.backends.lisply.transport  # noqa: F401

        from tests.fuzz.targets import TARGETS
    target, corpus, words = TARGETS[name], Path(folder, name), Path(folder, f"{name}.words")
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(target.seeds):
        (corpus / f"seed-{number}").write_bytes(seed)
    escaped = ("".join(f"\\x{byte:02x}" for byte in word) for word in target.words)
    words.write_text("".join(f'"{word}"\n' for word in escaped))
    options = {
        "max_total_time": seconds,
        "timeout": 20,
        "max_len": 250,
        "rss_limit_mb": 1000,
        "dict": words,
        "artifact_prefix": f"{corpus}-",
        "verbosity": 0,
        "print_final_stats": 1,
    }
    flags = [f"-{option}={value}" for option, value in options.items()]
    logging.disable()
    atheris.Setup([sys.argv[0], *flags, str(corpus)], target.check)
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
