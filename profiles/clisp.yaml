format: 1
description: GNU CLISP, started on this machine

launch:
  command: [clisp, -q, -ansi, -E, utf-8, -on-error, debug, -i, "{boot}"]
  install:
    apt: clisp
    brew: clisp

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
  - view
  - compile
  - systems
  - tests
  - measure
  - data
  - probes

notes: >-
  CLISP has no threads. A job waits while another computes. While one is stopped, later jobs run
  on top of it: finish or abort those first, since aborting the older job cancels them too.
  Only interpreted code, such as what you evaluate, shows arguments and locals in the debugger.
  A stack overflow ends the job with no debugger.
  To load a library: (require "asdf"), then (asdf:load-system "name").
