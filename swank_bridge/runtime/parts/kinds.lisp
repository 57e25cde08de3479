;;;; The kinds of definition. All that the ledger knows of each kind is here.
;;;;
;;;; A definition's key is a list (kind name . more), which is EQUAL for two versions of one thing.

(in-package #:swank-bridge-runtime)

(defstruct kind
  inlined                               ; compiled code has a copy of it, which can go stale
  expands                               ; it runs while other code is compiled
  present                               ; a function of the rest of the key: is it in the image?
  origin                                ; likewise: where it was defined, as ORIGIN-OF returns
  remove)                               ; likewise: remove it. Whatever may hold data has none

(defvar *kinds* (make-hash-table))
(defvar *definers* (make-hash-table) "By operator, a function that lists the keys of a form.")

(defmacro define-kind (name parameters &key inlined expands (present t) origin remove)
  (flet ((function-of (form)
           (and form `(lambda (&optional ,@parameters) (declare (ignorable ,@parameters)) ,form))))
    `(setf (gethash ,name *kinds*)
           (make-kind :inlined ,inlined :expands ,expands :present ,(function-of present)
                      :origin ,(function-of origin) :remove ,(function-of remove)))))

(defmacro define-definer (operators lambda-list &body body)
  "BODY lists the keys of FORM, which has one of OPERATORS, whose arguments fit LAMBDA-LIST."
  `(dolist (operator ',operators)
     (setf (gethash operator *definers*)
           (lambda (form) (destructuring-bind (,@lambda-list &rest more) (rest form)
                            (declare (ignorable more))
                            ,@body)))))

(defun key-kind (key) (gethash (first key) *kinds*))

(defun package-key-p (key)
  (member (first key) '(:package :export :import :shadow :use :nickname)))

(defun key-symbol (key)
  "The symbol by which other code refers to KEY, or NIL."
  (and (not (package-key-p key)) (not (member (first key) '(:test :assignment)))
       (typep (second key) '(or symbol (cons (eql setf))))
       (name-symbol (second key))))

(defun ask-kind (accessor key)
  (let ((function (funcall accessor (key-kind key))))
    (and function (ignore-errors (apply function (rest key))))))

(defun present-p (key)
  "True if the image has KEY. What was named in a package that has been deleted is out of reach."
  (and (or (null (key-symbol key)) (symbol-package (key-symbol key)))
       (ask-kind #'kind-present key)))

(defun remove-definition (key)
  "Remove KEY from the image, if its kind allows. Return true if that worked."
  (let ((remove (kind-remove (key-kind key))))
    (when remove
      (watch-name (key-symbol key))
      (ignore-errors (with-packages-unlocked (apply remove (rest key))) t))))

;;; Functions

(defun lambda-list-shape (list)
  "As much of LIST as decides which calls are right."
  (loop with keys = nil
        for item in list
        until (eq item '&aux)
        collect (cond ((member item lambda-list-keywords) (setf keys (eq item '&key)) item)
                      (keys (loop while (consp item) do (setf item (first item))) (string item))
                      (t t))))

(define-kind :function (name)
  :present (and (fboundp name) (not (macro-p name)))
  :origin (origin-of (fdefinition name))
  :remove (fmakunbound name))
(define-definer (defun) (name) `((:function ,name)))

(define-kind :macro (name) :inlined t :expands t
  :present (macro-p name)
  :origin (origin-of (macro-function name))
  :remove (fmakunbound name))
(define-definer (defmacro define-modify-macro) (name) `((:macro ,name)))

(define-kind :compiler-macro (name) :inlined t :expands t
  :present (compiler-macro-function name)
  :remove (setf (compiler-macro-function name) nil))
(define-definer (define-compiler-macro) (name) `((:compiler-macro ,name)))

(define-kind :setf-expander (name) :inlined t :expands t
  :remove #+sbcl (sb-int:clear-info :setf :expander name) #-sbcl nil)
(define-definer (defsetf define-setf-expander) (name) `((:setf-expander ,name)))

;; The shape is in the key because a generic function cannot change it and keep its methods.
(define-kind :generic (name shape)
  :present (typep (fdefinition name) 'generic-function)
  :remove (fmakunbound name))
(define-definer (defgeneric) (name parameters)
  `((:generic ,name ,(remove-if #'stringp (lambda-list-shape parameters)))))

(defun named-method (name qualifiers specializers)
  (find-method (fdefinition name) qualifiers
               (loop for specializer in specializers
                     collect (if (consp specializer)
                                 (eql-specializer-for (eval (second specializer)))
                                 (find-class specializer)))
               nil))

(defun eql-specializer-for (object)
  #+sbcl (sb-mop:intern-eql-specializer object)
  #-sbcl (list 'eql object))

(defun plain-specializers-p (specializers)
  "False if finding the method would mean running the user's code again."
  (every (lambda (one) (or (atom one) (atom (second one)) (constantp (second one)))) specializers))

(define-kind :method (name qualifiers specializers)
  :present (or (not (plain-specializers-p specializers))
               (named-method name qualifiers specializers))
  :origin (and (plain-specializers-p specializers)
               (origin-of (named-method name qualifiers specializers)))
  :remove (remove-method (fdefinition name) (named-method name qualifiers specializers)))
(define-definer (defmethod) (name)
  (let ((signature (method-signature more)))
    `((:method ,name ,(butlast signature) ,(first (last signature))))))

;;; Variables and types

(defun variable-origin (name)
  (declare (ignorable name))
  #+sbcl (origin-of (sb-int:info :source-location :variable name)))

(define-kind :variable (name)
  :present (and (boundp name) (not (constantp name)))
  :origin (variable-origin name))
(define-definer (defvar defparameter #+sbcl sb-ext:defglobal #+sbcl sb-ext:define-load-time-global)
    (name)
  `((:variable ,name)))

#+sbcl
(defun undefine-constant (name)
  "Make NAME, a constant or a symbol macro, an ordinary unbound symbol."
  (sb-int:clear-info :variable :kind name)
  (sb-int:clear-info :variable :macro-expansion name)
  (makunbound name))

(define-kind :constant (name) :inlined t :expands t
  :present (boundp name)
  :remove #+sbcl (undefine-constant name) #-sbcl nil)
(define-definer (defconstant) (name) `((:constant ,name)))

(define-kind :symbol-macro (name) :inlined t
  :present (nth-value 1 (macroexpand-1 name))
  :remove #+sbcl (undefine-constant name) #-sbcl nil)
(define-definer (define-symbol-macro) (name) `((:symbol-macro ,name)))

(define-kind :type (name) :inlined t :expands t
  :remove #+sbcl (progn (sb-int:clear-info :type :expander name)
                        (sb-int:clear-info :type :kind name)
                        (sb-kernel:values-specifier-type-cache-clear))
          #-sbcl nil)
(define-definer (deftype) (name) `((:type ,name)))

(define-kind :class (name) :present (find-class name nil) :origin (origin-of (find-class name)))

(defun slot-methods (name class)
  "The methods of NAME that read or write a slot of CLASS."
  (remove-if-not (lambda (method)
                   (and (null (method-qualifiers method))
                        (eq (first (last (method-specializers method))) (find-class class))))
                 (generic-function-methods (fdefinition name))))

(define-kind :slot-reader (name class)  ; or writer
  :present (slot-methods name class)
  :remove (dolist (method (slot-methods name class)) (remove-method (fdefinition name) method)))
(define-definer (defclass define-condition) (name superclasses)
  (declare (ignore superclasses))
  (cons `(:class ,name)
        (loop for slot in (first more)
              append (loop for (option value) on (and (consp slot) (rest slot)) by #'cddr
                           when (member option '(:reader :writer :accessor))
                             collect `(:slot-reader ,value ,name)
                           when (eq option :accessor)
                             collect `(:slot-reader (setf ,value) ,name)))))

(defun structure-functions (name options slots)
  "The constructors, copier, predicate and accessors of a DEFSTRUCT."
  (labels ((option (key) (find key options :key (lambda (one) (if (consp one) (first one) one))))
           (named (key &rest default)
             (let ((given (option key)))
               (if (and (consp given) (rest given))
                   (second given)
                   (find-symbol (format nil "~{~a~}" (mapcar #'string default)))))))
    (let* ((conc-name (option :conc-name))
           (prefix (cond ((null conc-name) (concatenate 'string (string name) "-"))
                         ((and (consp conc-name) (second conc-name)) (string (second conc-name)))
                         (t "")))
           (parent (and (option :include) (find-class (second (option :include)) nil)))
           (names (append (loop for slot in (remove-if #'stringp slots)
                                collect (if (consp slot) (first slot) slot))
                          (and parent (mapcar #'slot-definition-name (class-slots parent))))))
      (remove-duplicates
       (remove nil `(,(named :constructor :make- name) ,(named :copier :copy- name)
                     ,(named :predicate name :-p)
                     ,@(loop for one in options
                             when (typep one '(cons (eql :constructor))) collect (second one))
                     ,@(loop for slot in names
                             collect (intern (concatenate 'string prefix (string slot))))))))))

(defun forget-invalid-structure (name)
  "SBCL cannot compile a DEFSTRUCT of NAME once the layout of what it includes has been replaced."
  (declare (ignorable name))
  ;; The layout of a class is called its wrapper in some versions of SBCL.
  #+sbcl (flet ((call (object &rest names)
                  (funcall (find-if #'fboundp (mapcar (lambda (one) (find-symbol one :sb-kernel))
                                                      names))
                           object)))
           (when (ignore-errors
                  (call (call (sb-kernel:find-classoid name) "CLASSOID-WRAPPER" "CLASSOID-LAYOUT")
                        "WRAPPER-INVALID" "LAYOUT-INVALID"))
             (setf (find-class name) nil)
             (sb-int:clear-info :type :compiler-layout name))))

(define-kind :structure (name) :inlined t :present (find-class name nil))
(define-kind :structure-function (name) :inlined t
  :present (fboundp name)
  :remove (mapc #'fmakunbound (list name `(setf ,name))))
(define-definer (defstruct) (head)
  (destructuring-bind (name &rest options) (if (consp head) head (list head))
    (append `((:structure ,name))
            (loop for function in (structure-functions name options more)
                  collect `(:structure-function ,function))
            (and (find-if (lambda (option) (typep option '(cons (member :print-function
                                                                        :print-object))))
                          options)
                 `((:method print-object () (,name t)))))))

;;; Proclamations

(defun retract-proclamation (name what)
  (case what
    ((inline notinline) #+sbcl (sb-int:clear-info :function :inlinep name)
                        #-sbcl (proclaim `(notinline ,name)))
    (ftype (proclaim `(ftype function ,name)))
    (type (proclaim `(type t ,name)))
    (special #+sbcl (unless (variable-origin name) (sb-int:clear-info :variable :kind name))
             #-sbcl (error "This Lisp cannot make a variable lexical again."))))

(define-kind :proclamation (name what) :inlined t :remove (retract-proclamation name what))
(define-definer (declaim) ()
  (loop for (what . arguments) in more
        unless (eq what 'optimize)
          append (loop for name in (if (member what '(type ftype)) (rest arguments) arguments)
                       collect `(:proclamation ,name ,what))))

;;; Packages

(defun symbol-keys (kind package names)
  "The keys of NAMES, as far as they are written out: (:export a . #.more) has one."
  (loop for name in (ldiff names (member 'read-time-value names))
        when (typep name '(or string symbol)) collect (list kind (string name) package)))

(defun use-keys (package names)
  (loop for (kind name) in (symbol-keys :use package names)
        collect (list kind (if (find-package name) (package-name name) name) package)))

(defun imported-p (name package)
  (multiple-value-bind (symbol status) (find-symbol name package)
    (and (member status '(:internal :external))
         (not (eq (symbol-package symbol) (find-package package))))))

(defun unimport (name package)
  (multiple-value-bind (symbol status) (find-symbol name package)
    (unintern symbol package)
    (when (eq status :external)
      (export (list (intern name package)) package))))

(define-kind :package (name) :present (find-package name))
(define-kind :export (name package)
  :present (eq :external (nth-value 1 (find-symbol name package)))
  :remove (unexport (list (find-symbol name package)) package))
(define-kind :import (name package)
  :present (imported-p name package)
  :remove (unimport name package))
(define-kind :shadow (name package)
  :present (find name (package-shadowing-symbols package) :test #'string=))
(define-kind :use (name package)
  :present (member (find-package name) (package-use-list package)))
(define-kind :nickname (name package)
  :present (member name (package-nicknames package) :test #'string=)
  :remove (rename-package package package
                          (remove name (package-nicknames package) :test #'string=)))
(define-definer (defpackage uiop:define-package) (name)
  (cons `(:package ,(string name))
        (loop for (option . names) in (remove-if-not #'consp more)
              append (case option
                       ((:export :shadow) (symbol-keys option (string name) names))
                       (:use (use-keys (string name) names))
                       (:nicknames (symbol-keys :nickname (string name) names))
                       ((:import-from :shadowing-import-from)
                        (symbol-keys :import (string name) (rest names)))))))
(define-definer (export import shadowing-import shadow use-package) (names)
  (when (and (typep names '(or string keyword (cons (eql quote)))) (constantp (first more)))
    (let ((package (package-name (if more (eval (first more)) *package*)))
          (names (uiop:ensure-list (eval names))))
      (ecase (first form)
        (export (symbol-keys :export package names))
        ((import shadowing-import) (symbol-keys :import package names))
        (shadow (symbol-keys :shadow package names))
        (use-package (use-keys package names))))))

;;; Gendl's types. The part "gendl-follow" sees to what is left of them, and to live models.

(define-kind :object-type (name)
  :present (find-class name nil)
  :origin (origin-of (find-class name))
  :remove (setf (find-class name) nil))
(define-kind :amendment (name))         ; it goes when its type is compiled again

(defun object-definer-keys (form)
  "Gendl may be loaded after this is, so its operators are known by their names."
  (let ((kind (cond ((string= (first form) :define-object) :object-type)
                    ((string= (first form) :define-object-amendment) :amendment))))
    (and kind (eq (symbol-package (first form)) (find-package :gendl))
         `((,kind ,(second form))))))

(defun object-inputs (form)
  "The mixins of FORM, a DEFINE-OBJECT, and the names of its inputs."
  (cons (third form)
        (loop for (section slots) on (cdddr form) by #'cddr
              when (eq section :input-slots)
                append (loop for slot in (remove-if #'stringp slots)
                             collect (find-if-not #'stringp (uiop:ensure-list slot))))))

;;; Tests, and what other macros define

(defun named-test (name package)
  (find-if (lambda (test)
             (and (string= (test-label test) (name-label name))
                  (or (eq (test-name test) name) (not (symbolp (test-name test))))
                  (member (test-package test) (list nil package))))
           (image-tests)))

(defun remove-named-test (name package)
  (let ((test (named-test name package)))
    (remove-test (test-framework test) test)))

(defun remove-named-suite (name)
  (require-part "test-fiveam")
  (remove-test :fiveam (make-test :name name)))

(define-kind :test (name package) :remove (remove-named-test name package))
(define-kind :suite (name) :inlined t   ; FiveAM's. A new one has none of the old one's tests
  :present (uiop:symbol-call :fiveam :get-test name)
  :remove (remove-named-suite name))
(define-kind :fixture (name) :inlined t :expands t)
(define-kind :other (name operator))
(define-kind :assignment (place))       ; a top-level SETF, which a later one overwrites

(defun test-definer-keys (form)
  (let* ((operator (first form))
         (package (symbol-package operator))
         (name (first (last (uiop:ensure-list (second form))))))
    (when (and package
               (or (find (package-name package) *frameworks* :key #'fourth :test #'string=)
                   (prefix-p "ROVE/" (package-name package))))
      (flet ((named (&rest names) (member operator names :test #'string=)))
        (cond ((named :define-test) `((:test ,name ,*package*))) ; (parent name)
              ((named :test :def-test :deftest)
               `((:test ,(first (uiop:ensure-list (second form))) ,*package*)))
              ((named :def-fixture) `((:fixture ,(second form))))
              ((named :def-suite :def-suite*) `((:suite ,(second form)))))))))

(defun direct-keys (form)
  "The keys of FORM, if its operator is one that is known to define things."
  (when (typep form '(cons symbol cons))
    (ignore-errors
     (or (object-definer-keys form)
         (funcall (gethash (first form) *definers* #'test-definer-keys) form)))))

(defun defining-name-p (operator)
  (and (symbolp operator) (prefix-p "DEF" (symbol-name operator))
       (not (prefix-p "DEFAULT" (symbol-name operator)))))

(defun expand-quietly (form)
  "The expansion of FORM, if it calls a macro that is not the Lisp's own, or else NIL."
  (and (typep form '(cons symbol)) (macro-function (first form)) (not (system-p (first form)))
       (handler-bind ((warning #'muffle-warning))
         (ignore-errors (macroexpand-1 form)))))

(defun does-at-top-level-p (operators expansion)
  "True if EXPANSION, of a macro that defines a function, also calls one of OPERATORS as it loads."
  (and (typep expansion '(cons (eql progn)))
       (sequence-size expansion)
       (find-if (lambda (part) (typep part '(cons (eql defun)))) expansion)
       (find-if (lambda (part)
                  (and (consp part) (member (first part) operators)
                       (not (typep part '(cons (eql setf)
                                          (cons (cons (member get documentation))))))))
                expansion)))

(defun enclosed (key form binder others)
  "FORM, which defines KEY inside BINDER, with what it may depend on there: the bindings, and the
OTHERS of its body. So two versions differ when those do. This is for comparing, not for running."
  (let ((bindings (uiop:ensure-list (second binder))))
    (cond ((not (eq (first key) :variable)) `(,@form (,(first binder) ,bindings ,@others)))
          ((and (cddr form)
                (loop for (binding) on bindings
                        thereis (mentions-any-p (list (first (uiop:ensure-list binding)))
                                                (third form))))
           `(,(first form) ,(second form) (,(first binder) ,bindings ,(third form))))
          (t form))))

(defun form-definitions (form &optional (depth 0))
  "(key . defining form) for each thing that FORM defines, in macros and wrappers too."
  (when (and (consp form) (sequence-size form) (< depth 20))
    (flet ((within (forms) (loop for one in forms append (form-definitions one (1+ depth)))))
      (or (loop for key in (direct-keys form) collect (cons key form))
          (case (first form)
            ((progn locally prog1) (within (rest form)))
            ((eval-when if when unless) (within (cddr form)))
            ((let let* flet labels macrolet symbol-macrolet)
             (loop for one in (cddr form)
                   for found = (within (list one))
                   append found into definitions
                   unless found collect one into others
                   finally (return (loop for (key . inner) in definitions
                                         collect (cons key (enclosed key inner form others))))))
            (t (let ((expansion (expand-quietly form)))
                 (append (within (list expansion))
                         ;; Removing the function will not take it out of that list or table.
                         (and (does-at-top-level-p '(push pushnew setf vector-push-extend)
                                                   expansion)
                              `(((:other ,(first (uiop:ensure-list (second form))) ,(first form))
                                 . ,form)))))))
          ;; A function whose name starts so is called for its effect, like any other.
          (and (defining-name-p (first form)) (not (system-p (first form))) (rest form)
               (or (macro-p (first form)) (not (fboundp (first form))))
               `(((:other ,(first (uiop:ensure-list (second form))) ,(first form)) . ,form)))))))
