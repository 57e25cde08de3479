;;;; Cells: the places where an image keeps definitions. Each can be saved and put back.
;;;;
;;;; A cell's key is a list (sort . parameters). Its state is a list that is compared element by
;;;; element, and is NIL while the cell is empty. One form may fill many: DEFSTRUCT fills a class,
;;;; several functions and what the compiler knows of each.

(in-package #:swank-bridge-runtime)

(defstruct cell
  read                                  ; a function of the key's parameters: its state
  extra                                 ; likewise: what putting it back needs besides
  origin                                ; likewise: where it was defined, as ORIGIN-OF returns
  restore)                              ; of the state, the extra and the parameters

(defvar *cells* '() "(sort . cell), in the order in which they are put back.")

(defmacro define-cell (sort parameters &key read extra origin restore)
  "RESTORE sees STATE and EXTRA. It may return a function, to be called after all other cells."
  (flet ((function-of (form &rest more)
           `(lambda (,@more ,@parameters) (declare (ignorable ,@more ,@parameters)) ,form)))
    `(let ((cell (make-cell :read ,(function-of read) :extra ,(function-of extra)
                            :origin ,(function-of origin)
                            :restore ,(function-of restore 'state 'extra))))
       (setf *cells* (append (remove ,sort *cells* :key #'car) (list (cons ,sort cell)))))))

(defun key-cell (key) (cdr (assoc (first key) *cells*)))
(defun ask-cell (accessor key) (ignore-errors (apply (funcall accessor (key-cell key)) (rest key))))
(defun cell-state (key) (ask-cell #'cell-read key))

(defun restore-cell (key state extra)
  (with-packages-unlocked (apply (cell-restore (key-cell key)) state extra (rest key))))

(defun same-state-p (a b)
  (and (= (length a) (length b))
       (every (lambda (a b)
                #+sbcl (when (sb-ext:weak-pointer-p a) (setf a (sb-ext:weak-pointer-value a)))
                (eql a b))
              a b)))

(defun cannot-restore (control &rest arguments)
  (throw 'cannot-restore (apply #'format nil control arguments)))

;;; Traces come first, since on some Lisps a trace replaces the function.

(defun traced-names () (eval '(trace)))

(define-cell :trace (name)
  :read (and (member name (traced-names) :test #'equal) '(t))
  :restore (if state
               (lambda () (eval `(trace ,name)))
               (progn (eval `(untrace ,name)) nil)))

;;; What the compiler knows of a name: proclamations, types, symbol macros and SETF expanders

(defparameter *facts*
  #+sbcl '((:function :inlinep) (:setf :expander) (:type :expander) (:variable :kind)
           (:variable :type) (:variable :macro-expansion))
  #+ecl '(si::setf-method si::deftype-definition si::deftype-form si::symbol-macro inline notinline)
  #+clisp '(sys::setf-expander sys::deftype-expander sys::symbolmacro sys::inlinable)
  #-(or sbcl ecl clisp) '())

(defun fact (name which)
  "A list of the value, if there is one."
  (declare (ignorable name which))
  #+sbcl (multiple-value-bind (value found) (sb-int:info (first which) (second which) name)
           (and found (not (member value '(nil :unknown))) (list value)))
  #+ecl (let ((value (si:get-sysprop name which))) (and value (list value)))
  #+clisp (let ((value (get name which))) (and value (list value))))

(defun (setf fact) (state name which)
  (declare (ignorable name which))
  #+sbcl (if state
             (setf (sb-int:info (first which) (second which) name) (first state))
             (sb-int:clear-info (first which) (second which) name))
  #+ecl (if state (si:put-sysprop name which (first state)) (si:rem-sysprop name which))
  #+clisp (if state (setf (get name which) (first state)) (remprop name which))
  state)

(defun save-facts (name &rest whiches)
  (loop for which in whiches collect (cons which (ignore-errors (fact name which)))))

(defun restore-facts (name saved)
  (loop for (which . state) in saved do (setf (fact name which) state))
  nil)

(define-cell :fact (name which)
  :read (fact name which)
  :extra #+sbcl (case (second which)
                  (:expander (and (eq (first which) :type) (save-facts name '(:type :kind))))
                  (:type (save-facts name '(:variable :where-from))))
         #-sbcl nil
  :restore (progn (restore-facts name (acons which state extra))
                  #+sbcl (when (eq (first which) :type)
                           (sb-kernel:values-specifier-type-cache-clear))
                  #+ecl (si::subtypep-clear-cache)
                  nil))

#+sbcl
(define-cell :function-type (name)
  :read (and (equal (fact name '(:function :where-from)) '(:declared))
             (fact name '(:function :type)))
  :extra (save-facts name '(:function :where-from) '(:function :type))
  :restore (restore-facts name extra))

#+(or ecl clisp)
(define-cell :special (name)
  :read (and #+ecl (si:specialp name) #+clisp (ext:special-variable-p name) '(t))
  :restore #+ecl (cannot-restore "~a stays special" (brief name))
           #+clisp (progn (proclaim `(ext:notspecial ,name)) nil))

(define-cell :policy ()
  :read #+sbcl (list sb-c::*policy* sb-c::*handled-conditions*)
        #+clisp (loop for quality being the hash-keys of sys::*optimize* using (hash-value level)
                      append (list quality level))
        #+ecl (loop for name in '("*SAFETY*" "*SPEED*" "*DEBUG*" "*SPACE*")
                    for symbol = (find-symbol name :c)
                    when (and symbol (boundp symbol)) append (list symbol (symbol-value symbol)))
        #-(or sbcl clisp ecl) nil
  :restore (progn #+sbcl (setf (values sb-c::*policy* sb-c::*handled-conditions*)
                               (values-list state))
                  #+clisp (clrhash sys::*optimize*)
                  #+clisp (loop for (quality level) on state by #'cddr
                                do (setf (gethash quality sys::*optimize*) level))
                  #+ecl (loop for (symbol level) on state by #'cddr do (set symbol level))
                  nil))

;;; Methods, classes and functions

(defun mop (name &rest arguments)
  "Call a function of the metaobject protocol that SWANK does not pass on."
  (apply (find-symbol (string name) (symbol-package 'class-slots)) arguments))

(defun method-key (method generic)
  (list :method generic (method-qualifiers method) (method-specializers method)))

(defun own-methods (generic)
  "Those of GENERIC, less the readers and writers that come and go with their classes."
  (remove-if (lambda (method) (ignore-errors (mop :accessor-method-slot-definition method)))
             (generic-function-methods generic)))

(define-cell :method (generic qualifiers specializers)
  :read (let ((method (find (list :method generic qualifiers specializers) (own-methods generic)
                            :key (lambda (one) (method-key one generic)) :test #'equal)))
          (and method (list method)))
  :restore (let ((current (cell-state (list :method generic qualifiers specializers))))
             (when current
               (remove-method generic (first current)))
             (and state (lambda () (add-method generic (first state))))))

(defun slot-options (slot)
  `(:name ,(slot-definition-name slot) :initargs ,(slot-definition-initargs slot)
    :type ,(slot-definition-type slot) :allocation ,(slot-definition-allocation slot)
    :readers ,(mop :slot-definition-readers slot) :writers ,(mop :slot-definition-writers slot)
    :documentation ,(ignore-errors (documentation slot t))
    ,@(and (slot-definition-initfunction slot)
           `(:initform ,(slot-definition-initform slot)
             :initfunction ,(slot-definition-initfunction slot)))))

(defun class-options (class)
  "What REINITIALIZE-INSTANCE needs to make CLASS as it is now, or NIL if that cannot be done.
Another metaclass may have options of its own."
  (when (member (class-name (class-of class))
                '(standard-class #+sbcl sb-mop:funcallable-standard-class))
    (list :direct-superclasses (class-direct-superclasses class)
          :direct-slots (mapcar #'slot-options (mop :class-direct-slots class))
          :direct-default-initargs (mop :class-direct-default-initargs class)
          :documentation (documentation class t)
          #+sbcl 'sb-pcl::source #+sbcl (sb-pcl::definition-source class))))

(define-cell :class (name)
  :read (let* ((class (find-class name nil))
               (slots (and class (mop :class-direct-slots class))))
          (and class `(,class ,@(class-direct-superclasses class) ,@slots
                              ,@(mapcar #'slot-definition-initfunction slots)
                              ,@(ignore-errors (mop :class-direct-default-initargs class)))))
  :extra (class-options (find-class name))
  :origin (origin-of (find-class name))
  :restore (let ((class (find-class name nil)))
             (cond ((null state)
                    (when (class-direct-subclasses class)
                      (cannot-restore "the class ~a stays, since it has subclasses" (brief name)))
                    (when (class-options class)
                      (reinitialize-instance class :direct-slots '()
                                                   :direct-superclasses
                                                   (list (find-class 'standard-object))))
                    (setf (find-class name) nil))
                   ((null extra)
                    (cannot-restore "the old ~a cannot be had without its source" (brief name)))
                   (t (apply #'reinitialize-instance (setf (find-class name) (first state)) extra)
                      nil))))

(defun generic-named (name)
  (and (fboundp name) (not (macro-p name)) (typep (fdefinition name) 'generic-function)
       (fdefinition name)))

(define-cell :generic (generic)
  :read (list (mop :generic-function-lambda-list generic)
              (mop :generic-function-method-combination generic))
  :restore (progn (reinitialize-instance generic :lambda-list (first state)
                                                 :method-combination (second state))
                  nil))

(defun macro-p (name) (and (symbolp name) (macro-function name)))

(defvar *probe-wrappers* '()
  "(wrapper . definition), in a Lisp where a probe must take the place of the function it watches.")

(defun unprobed-definition (name)
  (let ((function (fdefinition name)))
    (or (cdr (assoc function *probe-wrappers*)) function)))

(defun definition-stamp (name)
  "A list that is EQUAL for as long as the function NAME and its methods stay the same."
  (and (fboundp name) (not (macro-p name))
       (let ((function (unprobed-definition name)))
         (cons function (and (typep function 'generic-function)
                             (copy-list (generic-function-methods function)))))))

(define-cell :function (name)
  :read (and (fboundp name)
             (if (macro-p name)
                 (list (macro-function name) :macro)
                 (list (unprobed-definition name))))
  :extra #+sbcl (save-facts name '(:function :inlining-data) '(:function :source-transform)
                            '(:function :where-from) '(:function :type))
         #+clisp (and (symbolp name) (save-facts name 'sys::inline-expansion 'sys::definition))
         #-(or sbcl clisp) nil
  :origin (origin-of (or (macro-p name) (fdefinition name)))
  :restore (let ((generic (generic-named name)))
             (when (and generic (null state) (generic-function-methods generic))
               (cannot-restore "~a stays, since it has other methods" (brief name)))
             (when (or (null state) (rest state) (macro-p name))
               (fmakunbound name))
             (cond ((rest state) (setf (macro-function name) (first state)))
                   (state (setf (fdefinition name) (first state))))
             (restore-facts name extra)))

(define-cell :compiler-macro (name)
  :read (and (compiler-macro-function name) (list (compiler-macro-function name)))
  :restore (progn (setf (compiler-macro-function name) (first state)) nil))

;;; Variables

(defun global-value (name)
  "A list of NAME's value, if it has one. A binding in a stopped thread is not what is shared."
  (and (boundp name)
       (list (if (member name *private-variables*)
                 (symbol-value name)
                 (#+sbcl sb-ext:symbol-global-value #-sbcl symbol-value name)))))

(define-cell :variable (name)
  :read (global-value name)
  :extra #+sbcl (save-facts name '(:source-location :variable)) #-sbcl nil
  :origin #+sbcl (origin-of (first (fact name '(:source-location :variable)))) #-sbcl nil
  :restore (progn (cond ((null state) (makunbound name))
                        ((constantp name)
                         (handler-bind ((error #'continue) (warning #'muffle-warning))
                           (eval `(defconstant ,name ',(first state)))))
                        (t (setf (symbol-value name) (first state))))
                  (restore-facts name extra)))

;;; Reader macros

(defun character-syntax (character readtable)
  (multiple-value-bind (function non-terminating) (get-macro-character character readtable)
    (let ((dispatched (ignore-errors
                       (loop for code from 33 below 127
                             collect (and (not (digit-char-p (code-char code)))
                                          (get-dispatch-macro-character character (code-char code)
                                                                        readtable))))))
      ;; Each copy of a readtable may have its own function for a character that dispatches.
      (and function (cons (and non-terminating t) (or dispatched (list function)))))))

;; Its extra is a copy of the readtable, which WATCH-SYNTAX makes once for all characters.
(define-cell :syntax (character readtable)
  :read (character-syntax character readtable)
  :restore (progn (set-syntax-from-char character character readtable extra) nil))

(define-cell :readtable-case (readtable)
  :read (list (readtable-case readtable))
  :restore (progn (setf (readtable-case readtable) (first state)) nil))

;;; Packages

(defun package-parts (package)
  (list (loop for symbol being the external-symbols of package collect symbol)
        (copy-list (package-use-list package))
        (cons (package-name package) (package-nicknames package))))

(defun restore-package (package exports uses names)
  (destructuring-bind (exports-now uses-now names-now) (package-parts package)
    (unexport (set-difference exports-now exports) package)
    (unuse-package (set-difference uses-now uses) package)
    (use-package uses package)
    (export exports package)
    (unless (equal names names-now)
      (rename-package package (first names) (rest names)))))

(defun remove-package (package)
  (let ((held (loop for symbol being the present-symbols of package
                    when (and (eq (symbol-package symbol) package) (defined-p symbol))
                      return symbol)))
    (when (or held (package-used-by-list package))
      (cannot-restore "the package ~a stays, since ~:[another uses it~;~:*it has ~a~]"
                      (package-name package) held))
    (when (eq package *package*)
      (setf *package* (find-package :common-lisp-user))
      (tell *job* :package :name (package-name *package*)))
    (delete-package package)))

;; The symbol that a package has under a name, unless it inherits that.
(define-cell :symbol (name package)
  :read (multiple-value-bind (symbol status) (find-symbol name package)
          (and (member status '(:internal :external))
               (list symbol (and (member symbol (package-shadowing-symbols package)) t))))
  :extra (eq :external (nth-value 1 (find-symbol name package)))
  :restore (destructuring-bind (&optional old shadows) state
             (let ((now (first (cell-state (list :symbol name package)))))
               (when (and now (not (eq now old)) (eq (symbol-package now) package) (defined-p now))
                 (cannot-restore "~a stays, since it has a definition" (brief now)))
               (when now (unintern now package))
               (when state (funcall (if shadows #'shadowing-import #'import) (list old) package))
               (when extra (export (list old) package))
               nil)))

(define-cell :package (name)
  :read (let ((package (find-package name)))
          (and package (destructuring-bind (exports uses names) (package-parts package)
                         `(,package ,@(sort exports #'string<) ,@uses
                                    ,@(sort (mapcar #'sxhash names) #'<)))))
  :extra (package-parts (find-package name))
  :restore (progn (cond ((null state) (remove-package (find-package name)))
                        ((package-name (first state)) (apply #'restore-package (first state) extra))
                        (t (cannot-restore "the deleted package ~a cannot be had back" name)))
                  nil))
