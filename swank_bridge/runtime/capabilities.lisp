;;;; What this image can do, in the words of Capability in protocol/capabilities.py.

(in-package #:swank-bridge-runtime)

(defun implemented-p (&rest interfaces)
  "True if the host's backend for this Lisp defines all of INTERFACES. A default does not count."
  (loop for name in interfaces
        always (get name (find-symbol "IMPLEMENTATION" (symbol-package name)))))

(defun capabilities ()
  (append '("debugger" "input" "inspector" "describe" "macroexpand" "view" "measure" "data"
            "undo")
          #+(or sbcl ecl clisp) '("probes")
          #+sbcl '("coverage")
          #+(or sbcl ecl) (and *threads* '("stop-threads"))
          (and (implemented-p 'frame-locals) '("frame-locals"))
          (and (implemented-p #+abcl 'frame-locals #-abcl 'eval-in-frame) '("frame-eval"))
          (and (implemented-p 'frame-restartable-p 'return-from-frame) '("frame-return"))
          (and (implemented-p 'frame-restartable-p 'restart-frame) '("frame-retry"))
          (and (implemented-p 'activate-stepping 'sldb-step-into) '("stepping"))
          (and (implemented-p 'find-definitions) '("definitions"))
          ;; On ABCL the compiler's warnings do not reach us, so a reply would claim there are none.
          #-abcl (and (implemented-p 'call-with-compilation-hooks) '("compile" "systems" "tests"))
          (and *threads* '("threads"))
          ;; ABCL cannot interrupt a thread that computes.
          #-abcl (and (or *threads* *signal*) '("interrupt"))
          ;; On CLISP, newer SWANKs implement these by always finding nothing.
          #-clisp (and (some #'implemented-p '(who-calls list-callers)) '("callers"))
          ;; CCL records no cross-references by default, so it too would find nothing.
          #-(or clisp ccl) (and (implemented-p 'who-references 'who-binds 'who-sets) '("xref"))
          ;; The part "fork" checks for the rest.
          #+(and sbcl linux x86-64) (and *threads* '("copy"))
          ;; Passing a debugger needs VALUE-IN-THREAD.
          #+sbcl (and *threads* '("pairing"))))
