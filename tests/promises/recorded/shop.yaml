description: SBCL in the shop
transport: swank
dialect: common-lisp
launch:
  command:
  - sbcl
  - --noinform
  - --disable-ldb
  - --disable-debugger
  - --load
  - '{boot}'
  env:
    SHOP: open
  timeout: 180.0
  install:
    apt: sbcl
    brew: sbcl
container:
  pull: always
  env: {}
  mounts: []
  cap_add: []
  read_only: false
  timeout: 180.0
host: 127.0.0.1
package: SB-EXT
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
notes: Prices are in pence.
