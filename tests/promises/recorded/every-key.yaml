description: Every key that a profile may have
transport: stdio
dialect: common-lisp
launch:
  command:
  - sbcl
  - --noinform
  - --disable-ldb
  env:
    SHOP: open
  timeout: 90.0
  swank: /slime
  install:
    apt: sbcl
    brew: sbcl
container:
  image: shop/lisp:1
  pull: never
  command:
  - sbcl
  env:
    SHOP: shut
  mounts:
  - /a:/b:ro
  network: shop
  user: '7'
  cap_add:
  - SYS_PTRACE
  memory: 2g
  cpus: 1.5
  read_only: true
  timeout: 60.0
host: localhost
ports:
  swank: 4200
  swank_host: 4201
  http: 9080
  http_host: 9081
package: SHOP
patterns:
  prompt: a
  debugger: b
  input: c
  value: d
  done: e
  error: f
  restart: g
  frame: h
  noise: i
  banner: j
  definition: k
repl:
  setup: a
  evaluate: b {code}
  input: c {text}
  abort: d
  restart: e {number}
  restart_with: f {form}
  backtrace: g
  frame_eval: h {code}
  first_level: 2
fallback: guile
capabilities:
- debugger
- frame-locals
- frame-eval
- frame-return
- frame-retry
- stepping
- interrupt
- input
- inspector
- describe
- macroexpand
- definitions
- callers
- xref
- threads
- pairing
- view
- compile
- systems
- tests
- measure
- data
notes: Nobody starts this one.
