extends: ./raw-sbcl.yaml
description: A container's own Clozure CL REPL, as it comes (this profile has not been run)

patterns:
  prompt: '^\? '
  debugger: '^(?P<level>\d+) > '
  error: '^> (?P<type>Error|Break)[^:\n]*: '
  noise: '^> Type :.*'
  restart:
  frame: '^ *\*?\([0-9A-F]+\) : \d+ (?P<call>.*)'

repl:
  abort: ':pop'
  restart:
  backtrace: ':b'
