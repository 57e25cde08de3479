format: 1
description: A container's own REPL, of a Lisp that we know nothing of
transport: stdio

patterns:
  prompt: '^\S*[?>*] '
