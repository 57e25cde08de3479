;;;; Which of the agent's forms are worth replaying, and what to call them.

(in-package #:swank-bridge-runtime)

(defparameter *set-up-operators*
  '("DECLAIM" "PROCLAIM" "REQUIRE" "LOAD" "LOAD-SYSTEM" "LOAD-ASD" "QUICKLOAD" "MAKE-PACKAGE"
    "USE-PACKAGE" "IMPORT" "EXPORT" "SHADOW" "SHADOWING-IMPORT" "UNINTERN" "DELETE-PACKAGE"
    "FMAKUNBOUND" "MAKUNBOUND" "SET-MACRO-CHARACTER" "SET-DISPATCH-MACRO-CHARACTER"
    "IN-READTABLE" "LOAD-SHARED-OBJECT" "USE-FOREIGN-LIBRARY" "ADD-PACKAGE-LOCAL-NICKNAME")
  "Not definitions, but definitions cannot be replayed without them.")

(defparameter *wrappers*
  '(progn prog1 locally eval-when let let* if and or when unless dolist time
    handler-bind handler-case ignore-errors unwind-protect))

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

(defun definition-label (form &optional (depth 0))
  "What FORM is seen to define, as in \"DEFUN FOO\", or NIL."
  (when (and (consp form) (symbolp (first form)) (sequence-size form) (< depth 8))
    (destructuring-bind (operator &optional subject &rest more) form
      (let ((name (symbol-name operator)))
        (flet ((label (&rest parts)
                 (format nil "~a~{ ~a~}" name (mapcar (lambda (part) (brief part 80)) parts))))
          (cond ((eq operator 'defmethod)
                 (apply #'label subject (method-signature more)))
                ((and (or (prefix-p "DEF" name) (string= name "TEST")) ; FiveAM's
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
                ((and (member operator '(mapc mapcar)) (typep subject '(cons t (cons symbol null))))
                 (definition-label (cons (second subject) more) (1+ depth)))
                ((member operator *wrappers*)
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

(defun uses-history-p (form)
  "True if FORM takes an earlier value of the REPL, which a fresh image will not have."
  (map-tree (lambda (item)
              (when (and (consp item) (sequence-size item)
                         (not (member (first item) '(quote function)))
                         (intersection (rest item) '(* ** *** / // /// + ++ +++)))
                (return-from uses-history-p t)))
            (list nil form)
            (lambda (item) (not (typep item '(cons (member quote declare))))))
  nil)

(defun journal-form (form text package &key label how)
  "Journal FORM, read from TEXT in PACKAGE, if it is seen to define something or has LABEL."
  (let* ((*package* (live-package package))
         (label (or (definition-label form) label)))
    (when label
      (show-indentation form)
      (note-evaluated label form package)
      (if (and (typep form '(cons (member defvar defparameter) (cons symbol cons)))
               (uses-history-p (third form)))
          (note-value label (first form) (second form) package)
          (note-definition label text package how form)))))

(defun observed-label (change expanded package)
  "What to call CHANGE by the definitions that were EXPANDED in it, or else by its cells."
  (let ((*package* (live-package package)))
    (and (change-cells change)
         (or (join-labels (remove nil (mapcar #'definition-label expanded)))
             (and (notevery (lambda (saved) (eq (first (saved-key saved)) :variable))
                            (change-cells change))
                  (string-upcase (changed-label change)))))))

(defun muffle-inner-redefinition (warning)
  "Defining a Gendl type again replaces a dozen methods that the agent never wrote."
  (declare (ignorable warning))
  #+sbcl (when (and *unwatched-packages* (typep warning 'sb-kernel:redefinition-with-defmethod)
                    (member (symbol-package (name-symbol
                                             (sb-kernel::redefinition-warning-name warning)))
                            *unwatched-packages*))
           (muffle-warning warning)))

(defun evaluate-and-journal (form text package evaluator)
  "The list of values that EVALUATOR gives for FORM, which was read from TEXT in PACKAGE."
  (require-consent-for (list form))
  (let ((values :unfinished) (expanded '()))
    (call-recording-change
     (lambda ()
       (watch-form form)
       (setf (values values expanded)
             (handler-bind ((style-warning #'muffle-inner-redefinition))
               (call-noting-definitions
                (lambda () (multiple-value-list (funcall evaluator form)))))))
     (lambda (change)
       (when (listp values)
         (let ((*change* change))
           (journal-form form text package :label (observed-label change expanded package))))
       (announce-change change package))
     :in-files (typep form '(cons (eql load))))
    (keep-models :after)
    values))

(defun has-label-p (text &optional (start 0) (end (length text)))
  "True if TEXT has a #1= or the like, so that a part of it may not be readable by itself."
  (loop for at from start below end
        for after = (and (char= (char text at) #\#)
                         (position-if-not #'digit-char-p text :start (1+ at) :end end))
        thereis (and after (char= (char text after) #\=))))

(defun progn-texts (form text)
  "The text of each of FORM's subforms, if it is a plain PROGN."
  (when (and (typep form '(cons (eql progn) cons))
             (sequence-size form)
             (eql 0 (search "(progn" text :test #'char-equal :end2 (min 6 (length text))))
             (not (has-label-p text)))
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
