format: 1
description: Gendl, already running or in a container

container:
  image: genworks/gendl:master-ccl

# A Gendl that already serves at host and swank_host is used instead. --connect names another.
host: 127.0.0.1
ports:
  swank: 4200
  swank_host: 4201
  http: 9080
  http_host: 9081

package: GDL-USER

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
  - undo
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
  - probes
  - stop-threads
  - coverage
  - copy

notes: >-
  Define a type with (define-object table (base-object) :input-slots ((size 10 :settable))
  :computed-slots ((area (* (the size) (the size))))
  :objects ((top :type 'box :length (the size) :width (the size) :height 1))).
  Make one with (defparameter *table* (make-object 'table :size 4)).
  (the top volume) sends messages to self, inside a definition; (theo *table* top volume) sends
  them to any object. (the (legs 0)) is a member of a :sequence. Lisp's own THE is cl:the.
  Slots are computed on demand and cached: (theo *table* (set-slot! :size 8)) changes one and
  all that depends on it. lisp_edit reaches one slot as "TYPE SLOT", and live models follow.
  lisp_inspect view=why part=SLOT explains a value, and view=tree lists parts. lisp_describe explains
  a type or a message. lisp_view draws: view=sheet for four views with sizes, file to save PDF or DXF.
