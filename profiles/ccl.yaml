format: 1
description: Clozure Common Lisp, started on this machine (this profile has not been run)

launch:
  # ccl64 and lx86cl64 are tried too. The capabilities are those of SWANK's CCL backend.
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
