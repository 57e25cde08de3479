;;;; The runtime's package under ASDF. A copy sent over the wire gets its own: see loader.lisp.

;; Evaluating this again would warn about the symbols that host.lisp has imported since.
(unless (find-package '#:swank-bridge-runtime)
  (defpackage #:swank-bridge-runtime
    (:use #:common-lisp)))
