;;;; A stand-in for an agent's runtime: it reports what a test gives it, and keeps what it is told.

(defpackage #:swank-bridge-stand-in
  (:use #:common-lisp))

(in-package #:swank-bridge-stand-in)

(defvar *heard* '())

(defun hear-person (agent message)
  (unless (eq (first message) :partners)
    (push (cons agent message) *heard*)))

(defun heard ()
  (reverse (shiftf *heard* '())))

(defun report (agent messages)
  (let ((channel (cdr (first swank-bridge-listener:*partners*))))
    (dolist (message messages)
      (swank::send-to-emacs `(:channel-send ,channel (:agent ,agent ,message))))))
