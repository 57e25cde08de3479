format: 1
description: Emacs Lisp, in a private Emacs started on this machine
dialect: emacs-lisp

launch:
  command: [emacs, --batch, -L, "{elisp}", -l, lisply-swank, -f, lisply-swank-batch]
  install:
    apt: emacs-nox
    brew: emacs

capabilities:
  - debugger
  - frame-locals
  - frame-eval
  - interrupt
  - inspector
  - describe
  - macroexpand
  - definitions
  - callers
  - threads
  - compile
  - tests
  - undo

notes: >-
  This is Emacs Lisp with lexical binding, in a batch Emacs without the user's init file.
  There are no packages. message prints under [stderr], and (debug) is a breakpoint.
  An error cannot be resumed: fix the code with lisp_eval, then take the RETRY restart.
  Keyboard input is an error. Code that computes without waiting holds up all other calls.
