format: 1
description: Steel Bank Common Lisp, started on this machine

launch:
  # With these options a dying Lisp exits, where it would wait for ever at a prompt that nobody
  # sees. Errors in the agent's code still stop in SWANK's debugger.
  command: [sbcl, --noinform, --disable-ldb, --disable-debugger, --load, "{boot}"]
  install:
    apt: sbcl
    brew: sbcl

# Started instead, with a note to the agent, where SWANK is not installed.
fallback: sbcl-repl

package: COMMON-LISP-USER

capabilities:
  - debugger
  - frame-locals
  - frame-eval
  - frame-return
  - frame-retry
  - stepping
  - interrupt
  - input
  - inspector
  - describe
  - macroexpand
  - undo
  - definitions
  - callers
  - xref
  - threads
  - pairing
  - view
  - compile
  - systems
  - tests
  - measure
  - data
  - probes
  - stop-threads
  - coverage
  - copy

notes: >-
  Code that you evaluate is compiled at (debug 3) unless it declares or declaims otherwise.
  That shows locals in the debugger, and keeps tail calls on the stack.
  To load a library: (require :asdf), then (asdf:load-system "name").
  lisp_probe with debug=true gives a library's function locals and stepping.
