extends: ./raw.yaml
description: A container's own Emacs Lisp REPL
dialect: emacs-lisp

patterns:
  prompt: '^(ELISP|emacs)> '
