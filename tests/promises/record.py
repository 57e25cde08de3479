"""Have the release write the files in recorded/: `.venv/bin/python -m tests.promises.record`.

Run it only to record more. The one change to what the release wrote is the project's folder,
which becomes `PROJECT`, and the comment that names a profile's file.
"""

import json
import runpy
import subprocess
import tempfile
from pathlib import Path

import yaml

from tests.promises import survey
from tests.promises.release import PROJECT, RECORDED, project_key, unpack
from tests.support.agent import environment, open_agent

DEFINITIONS = """
(defpackage :shop (:use :cl))
(in-package :shop)
(defparameter *prices* '((:tea . 450) (:scone . 320)))
(defmacro twice (form) `(* 2 ,form))
(defstruct order item count)
(defclass till () ((name :initform "Café \\"λ\\"" :reader till-name)))
(defmethod greet ((till till)) (till-name till))
(defun price (item) 0)
(defun price (item) (cdr (assoc item *prices*)))
(defun pair-price (item) (twice (price item)))
"""
TOOL = {
    "name": "quote_tea",
    "description": "The price of some pairs of teas, in pence.",
    "schema": {
        "type": "object",
        "properties": {"pairs": {"type": "integer"}, "tip": {"type": "integer", "default": 7}},
        "required": ["pairs"],
    },
    "code": "(lambda (&key pairs tip) (+ tip (taxed (* pairs (pair-price :tea)))))",
}
OWN_PROFILE = """
extends: sbcl
description: SBCL in the shop
package: SB-EXT
launch: {env: {SHOP: open}}
notes: Prices are in pence.
"""
EVERY_KEY = """
extends: sbcl-repl
description: Every key that a profile may have
host: localhost
package: SHOP
fallback: guile
launch: {env: {SHOP: open}, timeout: 90, swank: /slime, install: {apt: sbcl, brew: sbcl}}
container: {image: shop/lisp:1, pull: never, command: [sbcl], env: {SHOP: shut},
            mounts: ["/a:/b:ro"], network: shop, user: "7", cap_add: [SYS_PTRACE], memory: 2g,
            cpus: 1.5, read_only: true, timeout: 60}
ports: {swank: 4200, swank_host: 4201, http: 9080, http_host: 9081}
patterns: {prompt: a, debugger: b, input: c, value: d, done: e, error: f, restart: g, frame: h,
           noise: i, banner: j, definition: k}
repl: {setup: a, evaluate: "b {code}", input: "c {text}", abort: d, restart: "e {number}",
       restart_with: "f {form}", backtrace: g, frame_eval: "h {code}", first_level: 2}
notes: Nobody starts this one.
capabilities: [debugger, frame-locals, frame-eval, frame-return, frame-retry, stepping, interrupt,
               input, inspector, describe, macroexpand, definitions, callers, xref, threads,
               pairing, view, compile, systems, tests, measure, data]
"""


def record_offer(release, home):
    with open_agent(home, program=release.program) as agent:
        offer = {
            "tools": [*survey.tools(agent)],
            "resources and prompts": [*survey.resources_and_prompts(agent)],
        }
    with open_agent(home, "--tools", "core", program=release.program) as agent:
        offer["core tools"] = [one.name for one in agent.portal.call(agent.client.list_tools).tools]
    offer["lisply tools"] = survey.lisply_tools(release, home)
    offer["error codes"] = runpy.run_path(release.root / "swank_bridge/errors.py")["CODES"]
    offer["commands"] = survey.commands(release, home)
    offer["shipped profiles"] = survey.shipped_profiles(release, home)
    offer["emacs"] = survey.emacs(release)
    offer["library"] = survey.library(release)
    offer = {part: sorted(set(lines)) for part, lines in offer.items()}
    (RECORDED / "offer.json").write_text(json.dumps(offer, indent=1) + "\n")


def record_stored_files(release, home, project):
    def keep(name, pattern):
        (path,) = home.glob(pattern)
        (RECORDED / name).write_text(path.read_text().replace(str(project), PROJECT))

    (project / "tax.lisp").write_text("(in-package :shop)\n\n(defun taxed (pence) pence)\n")
    with open_agent(home, cwd=project, program=release.program) as agent:
        edit = {"file": "tax.lisp", "name": "taxed", "code": "(defun taxed (pence) (+ pence 10))"}
        for reply in (
            agent.eval(DEFINITIONS, timeout=300),
            agent.call("lisp_edit", action="replace", **edit),
            agent.call("lisp_tool", action="register", **TOOL),
        ):
            assert not reply.is_error, reply
    keep("journal.jsonl", f"journals/{project_key(project)}/*.jsonl")
    keep("tools.json", f"tools/{project_key(project)}/tools.json")

    pid = release.run(home, "start", cwd=project).partition("pid ")[2].partition(",")[0]
    keep("image.json", f"images/{pid}-*.json")
    release.run(home, "stop", cwd=project)

    command = [release.program, "--http", "0"]
    with subprocess.Popen(command, env=environment(home), stderr=subprocess.PIPE) as server:
        server.stderr.readline()
        server.terminate()
    keep("http-token.json", "http-token.json")


def record_profiles(release, home):
    for name, text in ("shop", OWN_PROFILE), ("every-key", EVERY_KEY):
        (path := home / f"{name}.yaml").write_text(text)
        shown = release.run(home, "profiles", path).partition("\n")[2]
        assert yaml.safe_load(text).keys() - {"extends"} <= yaml.safe_load(shown).keys()
        (RECORDED / path.name).write_text(shown)
    (RECORDED / "repl.yaml").write_text(
        release.run(home, "profiles", "sbcl-repl").partition("\n")[2]
    )


def main():
    with tempfile.TemporaryDirectory() as scratch:
        folders = [Path(scratch, name).resolve() for name in ("release", "bare", "state", "shop")]
        for folder in folders:
            folder.mkdir()
        source, bare, home, project = folders
        release = unpack(source)
        record_offer(release, bare)
        record_profiles(release, bare)
        record_stored_files(release, home, project)


if __name__ == "__main__":
    main()
