;;;; Telling, before a form runs, what of the person's it would replace, reset or reload.
;;;;
;;;; This reads the form and expands its macros. It does not see into the functions that it calls.

(in-package #:swank-bridge-runtime)

(defun agents-own-p (key)
  "True if an agent made what the cell KEY holds. A variable's value may have been filled with the
person's data since, so it counts only if an agent made the variable too."
  (let ((history (loop for change in *changes* when (find-saved key change) collect it)))
    (and history
         (if (eq (first key) :variable)
             (null (saved-before (first (last history))))
             (same-state-p (saved-after (first history)) (cell-state key))))))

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
                 (typep specializer 'eql-specializer) ; its object is known only by running code
                 (eq specializer (find-class written nil)))))
      (loop for method in (and generic (own-methods generic))
            when (and (equal (method-qualifiers method) (butlast signature))
                      (every #'same-p (method-specializers method) (first (last signature))))
              append (apply #'cell-risks "replace" (method-key method generic))))))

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

(defun loading-risks (form)
  "A system that the image lacks replaces nothing as it loads."
  (let* ((subject (first (last form (if (member (first form) '(:operate :oos) :test #'string=)
                                        1
                                        (1- (length form))))))
         (name (if (typep subject '(cons (eql quote))) (second subject) subject))
         (loaded-p (and (find-package :asdf) (find-symbol "COMPONENT-LOADED-P" :asdf))))
    (unless (and (not (eq (first form) 'load))
                 (typep subject '(or string keyword (cons (eql quote) (cons symbol))))
                 loaded-p (not (ignore-errors (funcall loaded-p name))))
      (list (format nil "~:[reload~;load~] ~a" (eq (first form) 'load) (brief name 80))))))

(defun own-risks (form)
  "The risks of FORM's operator, leaving its subforms aside."
  (destructuring-bind (operator &optional subject &rest more) form
    (let ((name (if (typep subject '(cons (not (eql setf)))) (first subject) subject)))
      (case operator
        ((defun defmacro defgeneric) (cell-risks "replace" :function name))
        (define-compiler-macro (cell-risks "replace" :compiler-macro name))
        (defmethod (method-risks name more))
        ((defclass defstruct define-condition) (cell-risks "replace" :class name))
        #+sbcl (deftype (cell-risks "replace" :fact name '(:type :expander)))
        ((defparameter defconstant clrhash) (variable-risks subject))
        ((setf setq psetf psetq) (loop for (place) on (rest form) by #'cddr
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
                 ((and (fboundp operator)
                       (member operator '(:load :load-system :quickload :test-system :operate :oos)
                               :test #'string=))
                  (loading-risks form))))))))

(defun form-risks (form &optional (depth 0))
  "What FORM would do that the careful mode asks about, as a list of phrases."
  (flet ((within (forms) (loop for one in forms append (form-risks one (1+ depth)))))
    (cond ((or (atom form) (not (sequence-size form)) (> depth 60)) '())
          ((not (symbolp (first form))) (within form))
          (t (append
              (ignore-errors (own-risks form)) ; a malformed one will fail by itself
              (case (first form)
                ;; The bodies of these do not run now.
                ((defun defmacro defmethod defgeneric define-compiler-macro deftype defclass
                        defstruct define-condition defpackage quote declare declaim))
                (function (if (member (second form) '(fmakunbound makunbound load))
                              (own-risks (list (second form) '(unknown)))
                              (within (rest form))))
                (eval (within (if (typep (second form) '(cons (eql quote)))
                                  (rest (second form))
                                  (rest form))))
                ((let let*) (let-risks form depth))
                (t (let ((expansion (and (macro-function (first form)) (not (system-p (first form)))
                                         (not (string= (first form) :define-package))
                                         (ignore-errors (list (macroexpand-1 form))))))
                     (within (or expansion (rest form)))))))))))

(defun let-risks (form depth)
  "Assigning a variable that FORM binds resets nothing."
  (let ((bindings (and (sequence-size (second form))
                       (mapcar (lambda (one) (if (consp one) one (list one))) (second form)))))
    (append (form-risks `(progn ,@(mapcar #'second bindings)) (1+ depth))
            (let ((*private-variables* (append (mapcar #'first bindings) *private-variables*)))
              (form-risks `(progn ,@(cddr form)) (1+ depth))))))
