;;;; The runtime's own tests. They are in its package, since they test its internal functions.

(defpackage #:swank-bridge-tests
  (:use #:common-lisp)
  (:export #:run-all))

(in-package #:swank-bridge-runtime)

(fiveam:def-suite runtime)

(defun swank-bridge-tests:run-all ()
  (let ((results (fiveam:run 'runtime)))
    (fiveam:explain! results)
    (unless (and results (fiveam:results-status results))
      (error "Some tests of the swank-bridge runtime failed."))))

(defmacro define-test (name &body body)
  "Define a test that runs as a job of a session with no connection."
  `(fiveam:test (,name :suite runtime)
     (let ((*job* (make-job :session (make-session :number 1 :open nil)))
           (*package* (find-package '#:swank-bridge-runtime)))
       ,@body)))

(defmacro check (form expected)
  `(fiveam:is (equal ,expected ,form)))

(defmacro refusal-of (form)
  "The error code with which FORM refuses, and its message."
  `(let ((refusal (catch 'refusal ,form nil)))
     (values (getf refusal :code) (getf refusal :message))))

(defun lines (&rest lines)
  (format nil "~{~a~^~%~}" lines))
