;;;; The runtime of swank-bridge. docs/internals/runtime.md explains how to work on it.
;;;;
;;;; backends/runtime_source.py reads the modules "core" and "parts" from this file, without a
;;;; Lisp, to learn what to send to an image. So keep the file free of # syntax.

(defclass adapter (static-file)
  ((type :initform "lisp"))
  (:documentation "A part for another library. It is loaded when used, and is never cached."))

(defmethod perform ((operation load-op) (part adapter))
  (symbol-call :swank-bridge-runtime :offer-part (component-name part) nil
               (lambda () (load (component-pathname part)))))

(defsystem "swank-bridge"
  :description "What swank-bridge runs inside a Common Lisp image."
  :depends-on ((:feature (:not :swank) "swank"))
  :in-order-to ((test-op (test-op "swank-bridge/tests")))
  :serial t
  :components
  ((:file "package")
   ;; Loaded in this order when a bridge connects.
   (:module "core" :pathname "" :serial t
    :components ((:file "host-symbols") (:file "host") (:file "platform") (:file "platform-stack")
                 (:file "platform-threads") (:file "people")
                 (:file "session") (:file "private") (:file "streams")
                 (:file "conventions") (:file "printing")
                 (:file "names") (:file "locations") (:file "frames") (:file "pairing")
                 (:file "following") (:file "cells") (:file "changes") (:file "journal")
                 (:file "consent") (:file "definitions") (:file "evaluate") (:file "debugger")
                 (:file "stepping") (:file "workers") (:file "review")
                 (:file "single-thread") (:file "background") (:file "threads") (:file "closing")
                 (:file "capabilities") (:file "dispatch")))
   ;; Each is loaded, after the parts that it depends on, when it is first used.
   (:module "parts"
    :components ((:file "apply" :depends-on ("loading" "removing"))
                 (:file "clean" :depends-on ("projects"))
                 (:file "compile" :depends-on ("sync"))
                 (:file "copy" :depends-on ("fork")
                  :if-feature (:and :sbcl :sb-thread :linux :x86-64))
                 (:file "coverage" :depends-on ("clean" "test"))
                 (:file "data")
                 (:file "dependants" :depends-on ("ledger"))
                 (:file "describe" :depends-on ("xref"))
                 (:file "drift" :depends-on ("tracking"))
                 (:file "dxf" :depends-on ("sheet"))
                 (:file "encodings" :depends-on ("drift"))
                 (:file "entries" :depends-on ("kinds"))
                 (:file "fork" :if-feature (:and :sbcl :sb-thread :linux :x86-64))
                 (:file "inspector")
                 (:file "kinds" :depends-on ("notes" "test-framework"))
                 (:file "ledger" :depends-on ("entries" "watch"))
                 (:file "libraries")
                 (:file "loading" :depends-on ("redefining"))
                 (:file "measure")
                 (:file "notes")
                 (:file "outcome" :depends-on ("drift"))
                 (:file "probe" :depends-on ("inspector" "probe-upkeep"))
                 (:file "probe-calls")
                 (:file "probe-source" :depends-on ("probe-upkeep" "tracking"))
                 (:file "probe-upkeep" :depends-on ("probe-calls"))
                 (:file "projects" :depends-on ("watch"))
                 (:file "redefining" :depends-on ("outcome"))
                 (:file "removing" :depends-on ("outcome"))
                 (:file "results" :depends-on ("dependants"))
                 (:file "renamable" :depends-on ("sync" "xref"))
                 (:file "rename" :depends-on ("renamable"))
                 (:file "revert" :depends-on ("sync" "undo"))
                 (:file "review" :depends-on ("entries" "undo"))
                 (:file "risks")
                 (:file "sheet")
                 (:file "sldb")
                 (:file "sync" :depends-on ("apply" "encodings"))
                 (:file "system" :depends-on ("encodings" "sync"))
                 (:file "test" :depends-on ("test-search"))
                 (:file "test-errors")
                 (:file "test-framework" :depends-on ("test-errors"))
                 (:file "test-rt" :depends-on ("test-framework"))
                 (:file "test-search" :depends-on ("system" "test-framework"))
                 (:file "tool" :depends-on ("data"))
                 (:file "tracking" :depends-on ("projects" "results"))
                 (:file "undo")
                 (:file "unused" :depends-on ("system" "xref"))
                 (:file "view")
                 (:file "watch" :depends-on ("notes"))
                 (:file "xref")
                 (:adapter "for-gendl"
                  :depends-on ("describe" "gendl-tree" "gendl-view" "gendl-why" "gendl-xref"))
                 (:adapter "gendl-conventions" :depends-on ("gendl-names"))
                 (:adapter "gendl-geometry" :depends-on ("gendl-types" "inspector" "sheet"))
                 (:adapter "gendl-names" :depends-on ("gendl-places"))
                 (:adapter "gendl-places" :depends-on ("gendl-types"))
                 (:adapter "gendl-tree" :depends-on ("gendl-names" "inspector"))
                 (:adapter "gendl-types")
                 (:adapter "gendl-view" :depends-on ("dxf" "gendl-geometry" "view"))
                 (:adapter "gendl-why" :depends-on ("gendl-conventions" "inspector"))
                 (:adapter "gendl-xref" :depends-on ("gendl-names" "xref"))
                 (:adapter "test-fiasco" :depends-on ("test-framework"))
                 (:adapter "test-fiveam" :depends-on ("test-framework"))
                 (:adapter "test-parachute" :depends-on ("test-framework"))
                 (:adapter "test-rove" :depends-on ("test-framework"))))))

(defsystem "swank-bridge/tests"
  :depends-on ("swank-bridge" "fiveam")
  :pathname "tests/"
  :serial t
  :components ((:file "suite") (:file "core") (:file "parts") (:file "drawing"))
  :perform (test-op (operation system) (symbol-call :swank-bridge-tests :run-all)))
