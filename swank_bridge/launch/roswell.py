"""Where Roswell keeps its SBCL, which it does not put on the PATH."""

import glob
import os
from pathlib import Path


def roswell_sbcl() -> list[str]:
    """Return the program of the SBCL that `ros use` has chosen, if there is one."""
    home = Path(os.environ.get("ROSWELL_HOME") or Path.home() / ".roswell")
    try:
        lines = (home / "config").read_text(encoding="utf-8", errors="replace").splitlines()
    except OSError:
        return []
    settings = {line.split("\t")[0]: line.split("\t")[-1] for line in lines}
    lisp = settings.get("default.lisp", "")
    if not lisp.startswith("sbcl"):
        lisp = "sbcl-bin"  # Roswell itself runs on this one.
    if not (version := settings.get(f"{lisp}.version")):
        return []
    pattern = f"impls/*/*/{glob.escape(lisp)}/{glob.escape(version)}/bin/sbcl"
    return sorted(map(str, home.glob(pattern)))
