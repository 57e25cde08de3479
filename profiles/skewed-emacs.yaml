format: 1
description: Emacs Lisp in a running Emacs, such as Skewed Emacs, after M-x lisply-swank-start
dialect: emacs-lisp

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
  This is Emacs Lisp with lexical binding, in the Emacs that a person is using. Code begins in a
  hidden buffer of your own: reach theirs by with-current-buffer, inside save-excursion.
  There are no packages. message prints under [stderr], and (debug) is a breakpoint.
  An error cannot be resumed: fix the code with lisp_eval, then take the RETRY restart.
  Keyboard input is an error. Code that computes without waiting, and call-process, freeze their
  Emacs meanwhile.
