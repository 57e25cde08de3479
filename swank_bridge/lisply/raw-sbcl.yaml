extends: ./raw.yaml
description: A container's own SBCL REPL, as it comes
capabilities: [debugger]

patterns:
  prompt: '^\* '
  debugger: '^\d+(\]|\[(?P<level>\d+)\]) '
  error: '^debugger invoked on a (?P<type>\S++).*\n'
  noise: '^(#<THREAD|Type HELP|restarts \().*'
  restart: '^ +(?P<number>\d+): (\[(?P<name>\S+) *\])?(?P<description>.*)'
  frame: '^\d+: (?P<call>.*)'

repl:
  # The engine relays the two streams apart, so an error's report could arrive after its prompt.
  setup: (cl:progn (cl:setq cl:*error-output* cl:*standard-output*) cl:nil)
  evaluate: >-
    (cl:eval (cl:let ((cl:*package* (cl:cond ((cl:string= {package} "") cl:*package*)
    ((cl:find-package {package})) ((cl:find-package (cl:string-upcase {package})))
    (cl:t (cl:error "There is no package ~a." {package}))))) (cl:read-from-string {code})))
  frame_eval: '{form}'
  abort: abort
  restart: '{number}'
  backtrace: backtrace
