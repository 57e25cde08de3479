;;;; Finding the symbols of the host: the SWANK or Slynk server that the runtime is loaded into.
;;;;
;;;; No other file names a SWANK package. Slynk, SLY's fork of SWANK, has other names for some
;;;; things. We write SWANK's names, and the loader replaces them as it reads the source.

(in-package #:swank-bridge-runtime)

(defparameter *slynk* (get 'host :slynk))

(defparameter *host* (if *slynk* :slynk :swank))
(defparameter *guest* (if *slynk* :swank :slynk) "The host that a person may bring along.")

(defun host-packages (host)
  (remove nil (mapcar #'find-package
                      (if (eq host :slynk)
                          '(:slynk :slynk-backend :slynk-mop :slynk-sbcl :slynk-source-file-cache)
                          '(:swank :swank/backend :swank-mop
                            :swank/sbcl :swank/source-file-cache)))))

(defun slynk-name (name)
  (loop for (old new) on '("SWANK" "SLYNK" "SLDB" "SLY-DB" "SLIME" "SLY"
                           "CONNECTION." "CONNECTION-")
          by #'cddr
        for at = (search old name)
        when at
          return (concatenate 'string (subseq name 0 at) new (subseq name (+ at (length old))))
        finally (return name)))

(defun host-symbol (name &optional (host *host*))
  "HOST's symbol for what SWANK calls NAME, or NIL."
  (let ((name (if (eq host :slynk) (slynk-name (string name)) (string name))))
    (some (lambda (package) (find-symbol name package)) (host-packages host))))

(defun import-host-symbols (find names)
  (dolist (name names)
    (let ((symbol (or (funcall find (string name))
                      (error "This SWANK has no ~a. Version 2.27 or later is needed." name))))
      (if (string= symbol name)
          (shadowing-import (list symbol))
          (push (cons (intern (string name)) symbol) (get 'host :renamings))))))

(defmacro import-from-host (find &rest names)
  "Let the forms that follow use NAMES with no prefix. The function FIND looks each one up."
  `(eval-when (:compile-toplevel :load-toplevel :execute)
     (import-host-symbols ,find ',names)))
