;;;; Definitions and cross-references.

(in-package #:swank-bridge-runtime)

(defparameter *most-references* 2000)

(defun first-answer (name &rest finders)
  "What the first of FINDERS that this Lisp implements says about NAME, or :NOT-IMPLEMENTED."
  (dolist (finder finders :not-implemented)
    (let ((found (handler-case (funcall finder name)
                   (error () :not-implemented))))
      (when (listp found)
        (return found)))))

(defun source-places (objects)
  "Where each of OBJECTS, such as methods or classes, was defined."
  (places (lambda ()
            (loop for object in objects
                  collect (list (ignore-errors (find-source-location object)))))))

(defun require-class (name)
  (or (and (symbolp name) (find-class name nil))
      (refuse-name name "~a is not a class." (brief name))))

(defun method-label (method)
  `(defmethod ,(generic-function-name (method-generic-function method))
     ,@(method-qualifiers method) ,(specializer-names method)))

(defun specializing-methods (name)
  (loop for method in (specializer-direct-methods (find-class name))
        when (method-generic-function method)
          collect (list (method-label method) (ignore-errors (find-source-location method)))))

(defun tidy-label (label)
  "SWANK runs a method's qualifiers and specializers together. lisp_source and lisp_edit take the
specializers as a list."
  (let ((function (and (typep label '(cons (eql defmethod) cons))
                       (ignore-errors (fdefinition (second label))))))
    (or (and (typep function 'generic-function)
             (loop for method in (generic-function-methods function)
                   when (equal (cddr label)
                               (append (method-qualifiers method) (specializer-names method)))
                     return (method-label method)))
        label)))

(defun definitions (name)
  "Some Lisps fail, or find nothing, for a function that came from no file."
  (let ((found (first-answer name #'find-definitions)))
    (if (and (atom found) (fboundp name))
        `(((,(if (and (symbolp name) (macro-function name)) 'defmacro 'defun) ,name) nil))
        found)))

(defun references (name kind)
  (ecase kind
    (:definitions (definitions name))
    (:callers (first-answer name #'who-calls #'list-callers))
    (:callees (first-answer (require-function name) #'calls-who #'list-callees))
    (:references (first-answer name #'who-references))
    (:binds (first-answer name #'who-binds))
    (:sets (first-answer name #'who-sets))
    (:macroexpands (first-answer name #'who-macroexpands))
    (:specializes (require-class name) (first-answer name #'specializing-methods))))

(defun referrer (name)
  "The symbol, and the date of the source, of the function that a reference's NAME names."
  (let ((symbol (if (typep name '(cons (member defun defmacro))) (second name) name)))
    (when (and (symbolp symbol) (fboundp symbol))
      (list symbol (source-date (or (macro-function symbol) (fdefinition symbol)))))))

(define-operation "xref/find" (symbol kind)
  "List the definitions of SYMBOL, or its cross-references of KIND, with their locations."
  (let* ((name (require-name symbol))
         (found '())
         (places (places (lambda ()
                           (setf found (references name kind))
                           (when (eq found :not-implemented)
                             (refuse :unsupported "This Lisp cannot find ~(~a~)." kind))
                           (loop for (from location) in found
                                 repeat *most-references*
                                 collect (cons location (referrer from)))))))
    (unless (or found (defined-p (name-symbol name)) (fboundp name))
      (refuse-name name "~a is not defined." (brief name)))
    (list :name (brief name)
          :references (loop for (from) in found
                            for place in places
                            collect (list :name (if (stringp from)
                                                    from
                                                    (brief (tidy-label from) 160))
                                          :place place))
          :omitted (- (length found) (length places)))))
