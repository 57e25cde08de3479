;;;; A stand-in for an agent's runtime: it reports what a test gives it, and keeps what it is told.

(defpackage #:swank-bridge-stand-in
  (:use #:common-lisp))

(in-package #:swank-bridge-stand-in)

(defvar *heard* '())

(defun hear-person (agent message)
  (unless (member (first message) '(:partners :sent))
    (push (cons agent message) *heard*)))

(defun heard ()
  (reverse (shiftf *heard* '())))

(defun report (agent messages)
  (dolist (message messages)
    (swank-bridge-listener::tell-partners `(:agent ,agent ,message))))
