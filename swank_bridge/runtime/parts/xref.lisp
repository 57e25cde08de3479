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
        `(((,(if (macro-p name) 'defmacro 'defun) ,name) nil))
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

(defun references-record (name finder)
  (let* ((found '())
         (places (places (lambda ()
                           (loop for (from location) in (setf found (funcall finder))
                                 repeat *most-references*
                                 collect (cons (or (convention :location from location) location)
                                               (referrer from)))))))
    (list :name (written-name name)
          :references (loop for (from) in found
                            for place in places
                            collect (list :name (if (stringp from)
                                                    from
                                                    (written-name (tidy-label from) 160))
                                          :place place))
          :omitted (- (length found) (length places)))))

(define-operation "xref/find" (symbol kind)
  "List the definitions of SYMBOL, or its cross-references of KIND, with their locations."
  (let* ((name (require-name symbol))
         (record (references-record
                  name (lambda ()
                         (let ((found (references name kind)))
                           (when (eq found :not-implemented)
                             (refuse :unsupported "This Lisp cannot find ~(~a~)." kind))
                           found)))))
    (unless (or (getf record :references) (defined-p (name-symbol name)) (fboundp name))
      (refuse-name name "~a is not defined." (brief name)))
    record))

;;; For the bridge's search of the source

(defun require-symbol-in (home name)
  (multiple-value-bind (symbol status) (and (find-package home) (find-symbol name home))
    (if status
        symbol
        (refuse :not-found "The image has no symbol ~a in ~a. Load its system first, or give ~
                            compile=false to change only the files." name home))))

(defun all-references (symbol)
  "Each kind costs a pass over all the code, so only those that can apply are asked for."
  (let ((is-variable (member "variable" (meanings symbol) :test #'string=)))
    (loop for (applies name . kinds)
            in `((,(macro-function symbol) ,symbol :macroexpands)
                 (,(if (fboundp symbol) (not (macro-function symbol)) (not is-variable))
                  ,symbol :callers)
                 (,(fboundp `(setf ,symbol)) (setf ,symbol) :callers)
                 (,is-variable ,symbol :references :binds :sets)
                 (,(find-class symbol nil) ,symbol :specializes))
          append (loop for kind in (and applies kinds)
                       for found = (references name kind)
                       when (listp found) append found))))

(define-operation "xref/all" (home name)
  "List the cross-references of every kind to the symbol NAME of the package HOME."
  (let ((symbol (require-symbol-in home name)))
    (references-record symbol (lambda () (all-references symbol)))))

(defun meanings (symbol)
  (remove nil (list (cond ((macro-function symbol) "macro")
                          ((or (fboundp symbol) (fboundp `(setf ,symbol))) "function"))
                    (and (or (boundp symbol) (nth-value 1 (macroexpand-1 symbol))
                             #+sbcl (eq (sb-int:info :variable :kind symbol) :special))
                         "variable")
                    (cond ((find-class symbol nil) "class")
                          ((cell-state `(:fact ,symbol ,#+sbcl '(:type :expander)
                                                        #+ecl 'si::deftype-definition
                                                        #+clisp 'sys::deftype-expander
                                                        #-(or sbcl ecl clisp) nil))
                           "type")))))

(defun local-nicknames (package)
  (let ((function (some (lambda (name) (symbol-in name :package-local-nicknames))
                        '(:sb-ext :ext :ccl))))
    (and function (fboundp function) (funcall function package))))

(defun package-record (package names)
  (list :name (package-name package)
        :nicknames (package-nicknames package)
        :local-nicknames (loop for (nickname . other) in (local-nicknames package)
                               collect (list :old nickname :new (package-name other)))
        :symbols (loop for name in names
                       for (symbol status) = (multiple-value-list (find-symbol name package))
                       when (and status (symbol-package symbol))
                         collect (list :name name :home (package-name (symbol-package symbol))
                                       :external (eq status :external)
                                       :meanings (and (eq (symbol-package symbol) package)
                                                      (meanings symbol))))))

(define-operation "xref/packages" (names)
  "List the packages, each with the symbols that it has for the strings NAMES."
  (list :current (package-name *package*)
        :packages (loop for package in (list-all-packages)
                        unless (or (our-package-p package) (eq package (find-package :keyword)))
                          collect (package-record package names))))

;;; What macros make of a name

(defun note-expanded-roles (form note)
  "Call NOTE on each symbol that FORM, which is fully expanded, has as a variable or after #'."
  (labels ((walk-all (forms)
             (loop for rest on forms do (walk (car rest))))
           (walk-bindings (list)
             (dolist (one list) (if (consp one) (walk-all one) (walk one))))
           (walk (item)
             (cond ((symbolp item) (funcall note item "variable"))
                   ((not (typep item '(cons t list))))
                   ((member (first item) '(quote declare go #+sbcl sb-int:quasiquote)))
                   ((typep item '(cons (eql function) (cons symbol)))
                    (funcall note (second item) "function"))
                   ((typep item '(cons (eql function) (cons (cons (eql setf))))))
                   ((member (first item) '(flet labels))
                    (dolist (function (second item)) (walk (cons 'lambda (rest function))))
                    (walk-all (cddr item)))
                   ((member (first item) '(lambda let let*))
                    (walk-bindings (second item))
                    (walk-all (cddr item)))
                   #+sbcl ((eq (first item) 'sb-int:named-lambda) (walk (cons 'lambda (cddr item))))
                   ((eq (first item) 'tagbody) (walk-all (remove-if #'atom (rest item))))
                   ((member (first item) '(block return-from the macrolet
                                           #+sbcl sb-ext:truly-the #+sbcl sb-kernel:the*))
                    (walk-all (cddr item)))
                   (t (walk-all item)))))
    (walk form)))

(defun expanded-roles (symbol text)
  "TEXT is a form that has #:|1|, #:|2| and so on in place of SYMBOL. Find what each becomes."
  (let ((form (let ((*read-eval* nil)) (read-from-string text)))
        (roles '()))
    (flet ((note (item role)
             (let ((known (assoc item roles)))
               (when (and known (not (equal (cdr known) "function")))
                 (setf (cdr known) role)))))
      (map-tree (lambda (item)
                  (when (and (symbolp item) (null (symbol-package item))
                             (plusp (length (string item))) (every #'digit-char-p (string item)))
                    (push (list item) roles)
                    (setf (macro-function item)
                          (lambda (call environment)
                            (declare (ignore environment))
                            (note item "function")
                            (cons symbol (rest call))))))
                form)
      (note-expanded-roles (macroexpand-all form) #'note))
    (loop for (item . role) in roles
          when role collect (list :number (parse-integer (string item)) :role role))))

(define-operation "xref/roles" (home name forms)
  "Expand FORMS, each (package text), to tell which mentions of a symbol are of a function and which
of a variable. One that cannot be expanded tells nothing."
  (let ((symbol (require-symbol-in home name)))
    (list :roles (loop for (package text) in forms
                       append (let* ((*package* (or (find-package package) *package*))
                                     (*readtable* (or (second (assoc *package* *package-syntax*))
                                                      *readtable*))
                                     (*error-output* (make-broadcast-stream))
                                     (*standard-output* *error-output*))
                                (handler-bind ((warning #'muffle-warning))
                                  (ignore-errors (expanded-roles symbol text))))))))
