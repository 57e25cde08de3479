format: 1
description: Clozure Common Lisp, started on this machine (this profile has not been run)

launch:
  # Some installations call the program ccl64. The capabilities are those of SWANK's CCL backend.
  command: [ccl, --quiet, --terminal-encoding, utf-8, --load, "{boot}"]
  install:
    brew: clozure-cl

package: COMMON-LISP-USER

capabilities:
  - debugger
  - frame-locals
  - frame-eval
  - interrupt
  - input
  - inspector
  - describe
  - macroexpand
  - undo
  - definitions
  - callers
  - threads
  - view

notes: >-
  To load a library: (require :asdf), then (asdf:load-system "name").
