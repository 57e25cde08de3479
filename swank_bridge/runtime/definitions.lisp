;;;; Which of the agent's forms are worth replaying, and what to call them.

(in-package #:swank-bridge-runtime)

(defparameter *set-up-operators*
  '("DECLAIM" "PROCLAIM" "REQUIRE" "LOAD" "LOAD-SYSTEM" "LOAD-ASD" "QUICKLOAD" "MAKE-PACKAGE"
    "USE-PACKAGE" "IMPORT" "EXPORT" "SHADOW" "SHADOWING-IMPORT" "UNINTERN" "DELETE-PACKAGE"
    "FMAKUNBOUND" "MAKUNBOUND" "SET-MACRO-CHARACTER" "SET-DISPATCH-MACRO-CHARACTER"
    "IN-READTABLE" "LOAD-SHARED-OBJECT" "USE-FOREIGN-LIBRARY")
  "Not definitions, but definitions cannot be replayed without them.")

(deftype set-up-place ()
  '(or (member *readtable* *read-base* *read-default-float-format*)
       (cons (member fdefinition symbol-function macro-function readtable-case))))

(defun method-signature (tail)
  "The qualifiers and the list of specializers in TAIL, a DEFMETHOD form after the name."
  (let ((rest (member-if #'listp tail)))
    (append (ldiff tail rest)
            (list (loop for parameter in (first rest)
                        until (member parameter lambda-list-keywords)
                        collect (if (consp parameter) (second parameter) t))))))

(defun join-labels (labels)
  (and labels (format nil "~{~a~^, ~}" (subseq labels 0 (min 20 (length labels))))))

(defun definition-label (form &optional (depth 0))
  "What FORM is seen to define, as in \"DEFUN FOO\", or NIL."
  (when (and (consp form) (symbolp (first form)) (sequence-size form) (< depth 8))
    (destructuring-bind (operator &optional subject &rest more) form
      (let ((name (symbol-name operator)))
        (flet ((label (&rest parts)
                 (format nil "~a~{ ~a~}" name (mapcar (lambda (part) (brief part 80)) parts))))
          (cond ((eq operator 'defmethod)
                 (apply #'label subject (method-signature more)))
                ((and (or (eql 0 (search "DEF" name)) (string= name "TEST")) ; FiveAM's
                      (macro-function operator))
                 (label (if (typep subject '(cons (not (eql setf)))) (first subject) subject)))
                ((member name *set-up-operators* :test #'string=)
                 (label subject))
                ((member operator '(setf setq))
                 (loop for (place) on (rest form) by #'cddr
                       when (typep place 'set-up-place) return (label place)))
                ((and (member operator '(push pushnew)) (symbolp (first more))
                      (member (first more) '("*CENTRAL-REGISTRY*" "*FEATURES*") :test #'string=))
                 (label subject (first more)))
                ((member operator '(progn eval-when let let* when unless time handler-bind))
                 (join-labels (loop for inner in (rest form)
                                    when (definition-label inner (1+ depth)) collect it)))))))))

(defun call-noting-definitions (function)
  "Call FUNCTION. Return its value, and the standard definitions that it expanded: a macro or a
wrapper of any name may hold them. Those of files that it loads do not count."
  (let* ((seen '())
         (expand *macroexpand-hook*)
         (*macroexpand-hook*
           (lambda (expander form environment)
             (note-file-at-hand)
             (when (and (typep form '(cons (member defun defmacro defvar defparameter defconstant
                                            defclass defstruct defgeneric defmethod deftype
                                            define-condition defpackage)))
                        (not (or *load-truename* *compile-file-truename*)))
               (pushnew form seen))
             (funcall expand expander form environment))))
    (values (funcall function) (reverse seen))))

(defun evaluate-and-journal (form text package evaluator)
  "The list of values that EVALUATOR gives for FORM, which was read from TEXT in PACKAGE."
  (multiple-value-bind (values expanded)
      (call-noting-definitions (lambda () (multiple-value-list (funcall evaluator form))))
    (let ((label (let ((*package* (if (package-name package) package *package*)))
                   (or (definition-label form)
                       (join-labels (remove nil (mapcar #'definition-label expanded)))))))
      (when label
        (show-indentation form)
        (note-evaluated label form package)
        (tell *job* :defined :label label :code text :package (or (package-name package) ""))))
    values))

(defun progn-texts (form text)
  "The text of each of FORM's subforms, if it is a plain PROGN."
  (when (and (typep form '(cons (eql progn) cons))
             (sequence-size form)
             (eql 0 (search "(progn" text :test #'char-equal :end2 (min 6 (length text))))
             (not (search "#1=" text)))
    (let ((*read-suppress* t)
          (in (make-string-input-stream text)))
      (file-position in 6)
      (ignore-errors
       (loop repeat (length (rest form))
             for start = (file-position in)
             do (read-preserving-whitespace in)
             collect (subseq text (form-start text start) (file-position in)))))))

(defun evaluate-top-level (form text package evaluator)
  "A PROGN's subforms are top-level forms too. They are evaluated one by one, so that each
definition is journalled alone, even if a later form fails."
  (let ((texts (progn-texts form text)))
    (if texts
        (loop for subform in (rest form)
              for subtext in texts
              for values = (evaluate-top-level subform subtext package evaluator)
              finally (return values))
        (evaluate-and-journal form text package evaluator))))
