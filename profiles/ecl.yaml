format: 1
description: Embeddable Common Lisp, started on this machine

launch:
  command: [ecl, --load, "{boot}"]
  install:
    apt: ecl
    brew: ecl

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
  - threads
  - view
  - compile
  - systems
  - tests
  - measure
  - data
  - probes
  - stop-threads

notes: >-
  Code that you evaluate runs as bytecode, and shows its locals in the debugger.
  COMPILE and COMPILE-FILE call a C compiler, and their code mostly has no frames.
  To load a library: (require :asdf), then (asdf:load-system "name").
