;;;; State that is private to a session: its variables, and the objects that it is inspecting.

(in-package #:swank-bridge-runtime)

;;; Private variables
;;;
;;; The agent has its own REPL history and its own printer and reader settings. They are bound
;;; for each job, and what the job sets is kept for the next.

(defparameter *printer-defaults*
  '((*print-array* . t) (*print-base* . 10) (*print-case* . :upcase) (*print-circle* . nil)
    (*print-escape* . t) (*print-gensym* . t) (*print-length* . nil) (*print-level* . nil)
    (*print-lines* . nil) (*print-miser-width* . nil) (*print-pretty* . t) (*print-radix* . nil)
    (*print-readably* . nil) (*print-right-margin* . 100)))

(defparameter *private-defaults*
  (append *printer-defaults*
          '((*read-base* . 10) (*read-eval* . t) (*read-suppress* . nil))
          (mapcar #'list '(* ** *** / // /// + ++ +++ -))))

(defparameter *private-variables*
  (append (mapcar #'car *private-defaults*)
          '(*readtable* *read-default-float-format* *print-pprint-dispatch*))
  "A variable with no default has the image's value until the agent sets it.")

(defvar *image-syntax* '() "In a job, the readtable and the float format that are not the agent's.")

(defun private-values (variables)
  (loop with bindings = (session-bindings (session))
        for variable in variables
        for binding = (or (assoc variable bindings) (assoc variable *private-defaults*))
        collect (if binding (cdr binding) (symbol-value variable))))

(defun keep-private-changes (before)
  "Keep for later jobs each private variable whose value is not the one in BEFORE."
  (let ((session (session)))
    (with-session (session)
      (loop for variable in *private-variables*
            for old in before
            unless (eql old (symbol-value variable))
              do (setf (session-bindings session)
                       (acons variable (symbol-value variable)
                              (remove variable (session-bindings session) :key #'car)))))))

;;; Handles

(defparameter *most-handles* 200)

(defun hold (object &optional (session (session)))
  "Keep OBJECT for the inspector, and return its handle."
  (with-session (session)
    (let ((handle (format nil "i~d.~d"
                          (session-number session) (incf (session-object-count session))))
          (held (session-objects session)))
      (setf (session-objects session)
            (acons handle object (at-most (1- *most-handles*) held)))
      handle)))

(defun held (handle)
  (cdr (or (assoc handle (session-objects (session)) :test #'string-equal)
           (refuse :stale-handle "This image holds no object ~a. It keeps the newest ~d, until ~
                                  it is restarted or reconnected. Inspect by code again."
                   handle *most-handles*))))

(defun drop-handles-if (test)
  (let ((session (session)))
    (with-session (session)
      (setf (session-objects session) (remove-if test (session-objects session) :key #'cdr)))))
