;;;; Telling, before a form runs, what of the person's it would replace, reset or reload.
;;;;
;;;; This reads the form and expands its macros. It does not see into the functions that it calls.

(in-package #:swank-bridge-runtime)

(defun agents-own-p (key)
  "True if an agent made what the cell KEY holds. A variable's value may have been filled with the
person's data since, so it counts only if an agent made the variable too."
  (let ((history (loop for change in *changes* when (find-saved key change) collect it)))
    (and history
         (same-state-p (saved-after (first history)) (cell-state key))
         (not (and (eq (first key) :variable) (saved-before (first (last history))))))))

(defun cell-risks (verb &rest key)
  (and (cell-state key) (not (agents-own-p key))
       (list (format nil "~a ~a~@[ (~a)~]" verb (cell-label key)
                     (and (member (first key) '(:function :class)) (owner-text (save-cell key)))))))

(defun variable-risks (name)
  (and (symbolp name) (not (member name (cons '*package* *private-variables*)))
       (not (member name '(nil t))) (not (keywordp name))
       (cell-risks "reset" :variable name)))

(defun method-risks (name tail)
  (let ((generic (generic-named name))
        (signature (method-signature tail)))
    (flet ((same-p (specializer written)
             (if (consp written)
                 (and (typep specializer 'eql-specializer)
                      (or (not (constantp (second written))) ; only running it would tell
                          (eql (eval (second written)) (eql-specializer-object specializer))))
                 (eq specializer (find-class written nil)))))
      (loop for method in (and generic (own-methods generic))
            when (and (equal (method-qualifiers method) (butlast signature))
                      (every #'same-p (method-specializers method) (first (last signature))))
              append (apply #'cell-risks "replace" (method-key method generic))))))

(defun structure-risks (form name)
  "A new structure's functions may have the names of others."
  (or (cell-risks "replace" :class name)
      (let ((risks '()))
        (unless (find-class name nil)
          (map-tree (lambda (item)
                      (when (and (symbolp item) (fboundp item) (not (system-p item))
                                 (not (mentions-any-p (list item) form)))
                        (setf risks (append (cell-risks "replace" :function item) risks))))
                    (macroexpand-1 form)))
        risks)))

(defun quoted-risks (operator argument function)
  "The risks that FUNCTION gives for the quoted name ARGUMENT. A computed one may be anybody's."
  (if (typep argument '(cons (eql quote)))
      (funcall function (second argument))
      (list (format nil "use ~(~a~) on a name that is known only as it runs" operator))))

(defun place-risks (place)
  (flet ((of (function) (quoted-risks (first place) (second place) function)))
    (case (and (consp place) (first place))
      ((nil) (variable-risks place))
      (symbol-value (of #'variable-risks))
      (find-class (of (lambda (name) (cell-risks "replace" :class name))))
      ((fdefinition symbol-function macro-function)
       (of (lambda (name) (cell-risks "replace" :function name)))))))

(defun loader-p (operator)
  (or (eq operator 'load)
      (and (fboundp operator)
           (member (subseq (format nil "~4a" (package-name (symbol-package operator))) 0 4)
                   '("ASDF" "QUIC") :test #'string=)
           (member operator '(:load-system :load-systems :compile-system :make :quickload
                              :test-system :operate :oos)
                   :test #'string=))))

(defun loading-risks (form)
  "A system that the image lacks replaces nothing as it loads."
  (let* ((subject (first (last form (if (member (first form) '(:operate :oos) :test #'string=)
                                        1
                                        (1- (length form))))))
         (name (if (typep subject '(cons (eql quote))) (second subject) subject))
         (loaded-p (symbol-in :asdf "COMPONENT-LOADED-P")))
    (unless (and (not (eq (first form) 'load))
                 (typep subject '(or string keyword (cons (eql quote) (cons symbol))))
                 loaded-p (not (ignore-errors (funcall loaded-p name))))
      (list (format nil "~:[reload~;load~] ~a" (eq (first form) 'load) (brief name 80))))))

(defun defines-object-p (operator)
  "True of Gendl's definers. What they expand to is all a part of the one type."
  (and (member operator '(:define-object :define-object-amendment) :test #'string=)
       (eq (symbol-package operator) (find-package :gendl))))

(defun own-risks (form)
  "The risks of FORM's operator, leaving its subforms aside."
  (destructuring-bind (operator &optional subject &rest more) form
    (let ((name (if (typep subject '(cons (not (eql setf)))) (first subject) subject)))
      (case operator
        ((defun defmacro defgeneric) (cell-risks "replace" :function name))
        (define-compiler-macro (cell-risks "replace" :compiler-macro name))
        (defmethod (method-risks name more))
        ((defclass define-condition) (cell-risks "replace" :class name))
        (defstruct (structure-risks form name))
        #+sbcl (deftype (cell-risks "replace" :fact name '(:type :expander)))
        ((defparameter defconstant clrhash) (variable-risks subject))
        ((setf setq psetf) (loop for (place) on (rest form) by #'cddr
                                 append (place-risks place)))
        ((set makunbound) (quoted-risks operator subject #'variable-risks))
        (compile (and subject more (place-risks `(fdefinition ,subject))))
        (fmakunbound (quoted-risks operator subject
                                   (lambda (name) (cell-risks "remove" :function name))))
        ((remove-method delete-package rename-package unintern)
         (list (format nil "call ~a" (string-downcase (brief form 80)))))
        (t (cond ((member operator '(:defpackage :define-package) :test #'string=)
                  (and (find-package subject)
                       (cell-risks "replace" :package (package-name subject))))
                 ((defines-object-p operator) (cell-risks "replace" :class name))
                 ((loader-p operator) (loading-risks form))))))))

(defun expansion-of (form)
  "A list of FORM's expansion, if it calls a macro."
  (and (macro-function (first form)) (not (string= (first form) :define-package))
       (handler-bind ((warning #'muffle-warning))
         (ignore-errors (list (macroexpand-1 form))))))

(defun form-risks (form &optional (depth 0))
  "What FORM would do that the careful mode asks about, as a list of phrases."
  (flet ((within (forms) (loop for one in forms append (form-risks one (1+ depth))))
         (as-list (item) (and (listp item) (sequence-size item) item)))
    (cond ((or (atom form) (not (sequence-size form))) '())
          ((> depth 200) '("run a form that is nested too deeply to tell what it does"))
          ((not (symbolp (first form))) (within form))
          ((defines-object-p (first form)) (ignore-errors (own-risks form)))
          (t (append
              (ignore-errors (own-risks form)) ; a malformed one will fail by itself
              (case (first form)
                ;; The bodies of these do not run now.
                ((defun defmacro defmethod defgeneric define-compiler-macro deftype defclass
                        defstruct define-condition defpackage quote declare declaim))
                ((defvar defparameter defconstant)
                 (unless (typep (third form) '(cons (member lambda function)))
                   (within (list (third form)))))
                ;; These add to what a variable has, and do not reset it.
                ((incf decf push pushnew pop remf) (within (rest form)))
                (function (if (member (second form) '(fmakunbound makunbound load))
                              (own-risks (list (second form) '(unknown)))
                              (within (rest form))))
                ((lambda macrolet symbol-macrolet eval-when) (within (cddr form)))
                ((flet labels) (within (append (loop for one in (as-list (second form))
                                                     append (cddr (as-list one)))
                                               (cddr form))))
                (eval (within (if (typep (second form) '(cons (eql quote)))
                                  (rest (second form))
                                  (rest form))))
                ;; Assigning a variable that the form binds resets nothing.
                ((let let*)
                 (let ((bindings (loop for one in (as-list (second form))
                                       collect (or (as-list one) (list one)))))
                   (append (within (mapcar #'second bindings))
                           (let ((*private-variables* (append (mapcar #'first bindings)
                                                              *private-variables*)))
                             (within (cddr form))))))
                (t (within (or (expansion-of form) (rest form))))))))))
