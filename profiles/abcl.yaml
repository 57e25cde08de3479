format: 1
description: Armed Bear Common Lisp, on the JVM, started on this machine

launch:
  command: [abcl, --noinform, --load, "{boot}"]
  timeout: 400
  install:
    apt: abcl
    brew: abcl

package: COMMON-LISP-USER

capabilities:
  - debugger
  - frame-locals
  - frame-eval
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
  A loop that neither waits nor prints cannot be cancelled: restart the image.
  A stack overflow ends the job with no debugger.
  A frame's locals are only its arguments, and setting one in lisp_debug eval changes nothing.
  Java is at hand through java:jcall, java:jstatic and java:jnew.
  To load a library: (require :asdf), then (asdf:load-system "name").
