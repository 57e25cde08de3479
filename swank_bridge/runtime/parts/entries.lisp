;;;; A file's text as entries: its top-level forms, each read as the compiler would read it.
;;;;
;;;; Reading runs none of the file's code, except the forms that set up its syntax, and missing
;;;; definitions that are for the compiler only. A wrapper such as PROGN or EVAL-WHEN is looked
;;;; into, so that one form in it can change without its neighbours.

(in-package #:swank-bridge-runtime)

(defstruct (entry (:print-object (lambda (entry stream)
                                   (print-unreadable-object (entry stream :type t :identity t)))))
  form start end package
  scene                                 ; the wrappers and earlier forms that it is compiled under
  early                                 ; true if the compiler runs it; :ONLY if a load does not
  role                                  ; :SYNTAX or :SCENE, if it sets up the rest of its file
  ;; The rest is the ledger's.
  file
  (state :new)                          ; :NEW, :FAILED, :DIRTY (to be recompiled), :LOADED or :GONE
  (known-definitions :unknown)
  known-mentions
  placed                                ; whether it has been put where it is since its file loaded
  unverifiable                          ; whether even a fresh load does not show where it came from
  warned                                ; whether compiling it gave a full warning
  guarded                               ; ((key . object) ...) that its condition may keep in place
  value-from                            ; ((variable . form) ...), where the value came from another
  outdated-by)                          ; ((key . form) ...), the old versions that it was run with

(defmacro read-time-value (form)
  "Stands for #.FORM, which is not evaluated just to compare two versions of a file."
  form)

;;; Comparing forms

(defun names-symbols-p (form)
  "True if a symbol with no package is a name in FORM, and not a reader macro's gensym."
  (and (typep form '(cons symbol))
       (member (first form) '(:defpackage :define-package :in-package :export :shadow :intern
                              :find-symbol :symbol-call :string :symbol-name)
               :test #'string=)))

(defun literal-contents (object)
  "What a hash table or a structure that the reader has made holds."
  (typecase object
    (hash-table (loop for key being the hash-keys of object using (hash-value value)
                      collect (cons key value)))
    (structure-object (loop for slot in (class-slots (class-of object))
                            collect (slot-value object (slot-definition-name slot))))))

(defun similar-p (a b &optional (depth 0) exact)
  "True if A and B are what reading one text twice would give. Unless EXACT, two gensyms that
differ only in their numbers are the same."
  (setf exact (or exact (names-symbols-p a)))
  (flet ((similar (a b) (similar-p a b (1+ depth) exact))
         (stem (symbol)
           (let* ((name (symbol-name symbol))
                  (stem (string-right-trim "0123456789" name)))
             (if (or exact (string= stem name)) name (format nil "~a0" stem)))))
    (loop repeat 1000000                ; a literal may be circular
          while (and (consp a) (consp b) (< depth 500))
          do (unless (similar (pop a) (pop b))
               (return-from similar-p nil)))
    (typecase a
      (cons (consp b))
      (symbol (or (eq a b)
                  (and (symbolp b) (null (symbol-package a)) (null (symbol-package b))
                       (string= (stem a) (stem b)))))
      ((or string bit-vector pathname number character) (equal a b))
      (array (and (arrayp b) (equal (array-dimensions a) (array-dimensions b))
                  (loop for index below (array-total-size a)
                        always (similar (row-major-aref a index) (row-major-aref b index)))))
      #+sbcl (sb-impl::comma (and (sb-int:comma-p b)
                                  (eql (sb-int:comma-kind a) (sb-int:comma-kind b))
                                  (similar (sb-int:comma-expr a) (sb-int:comma-expr b))))
      (t (and (equalp a b) ; which takes no heed of case, or of a number's type
              (or (eq a b) (similar (literal-contents a) (literal-contents b))))))))

;;; What a form mentions

(defparameter *uses* '(:quoted :later :now :compiling)
  "When a symbol is used, weakest first: never as code, in a function that is only stored, when
its form is evaluated, or when that is compiled.")

(defun use-within (form parent use outer)
  "How the symbols in FORM are used, if FORM itself has USE. OUTER is that outside any backquote."
  (let ((name (and (symbolp (first form)) (symbol-name (first form)))))
    (flet ((named (&rest names) (member name names :test #'equal)))
      (cond ((named "UNQUOTE" "UNQUOTE-SPLICE" "SPLICE") outer)
            ((named "READ-TIME-VALUE" "LOAD-TIME-VALUE") :compiling)
            ((or (eq use :quoted) (named "QUOTE" "QUASIQUOTE" "BACKQUOTE")) :quoted)
            ((and (eq use :now) (eq (first form) 'lambda)
                  (member parent '(setf setq push pushnew list list* cons vector acons
                                   defvar defparameter)))
             :later)
            (t use)))))

(defun form-mentions (form)
  "(symbol . use) for each symbol in FORM that is not the language's own."
  (let ((found (make-hash-table :test #'eq))
        (lisp (find-package :common-lisp))
        (budget 200000))                ; a literal may be circular
    (labels ((walk (item parent use outer depth)
               (typecase item
                 (keyword)
                 (symbol (unless (or (member (symbol-package item) (list nil lisp))
                                     (member (gethash item found) (member use *uses*)))
                           (setf (gethash item found) use)))
                 #+sbcl (sb-impl::comma (walk (sb-int:comma-expr item) nil outer outer (1+ depth)))
                 (simple-vector (walk (coerce item 'list) nil :quoted outer (1+ depth)))
                 (cons
                  (loop with inner = (use-within item parent use outer)
                        with operator = (if (eq (first item) 'function) parent (first item))
                        for rest = item then (cdr rest)
                        for index from 0
                        for use = (if (and (eq operator 'macrolet) (= index 1)) :compiling inner)
                        while (and (consp rest) (plusp (decf budget)) (< depth 500))
                        do (walk (car rest) operator use (if (eq use :quoted) outer use) (1+ depth))
                        finally (when (atom rest)
                                  (walk rest nil inner outer depth)))))))
      (walk form nil :now :now 0))
    (loop for symbol being the hash-keys of found using (hash-value use)
          collect (cons symbol use))))

(defun tree-has-p (test tree &optional (depth 0))
  (or (funcall test tree)
      #+sbcl (and (sb-int:comma-p tree) (tree-has-p test (sb-int:comma-expr tree) (1+ depth)))
      (and (< depth 50)
           (loop for rest = tree then (cdr rest)
                 repeat 10000
                 while (consp rest)
                   thereis (tree-has-p test (car rest) (1+ depth))))))

;;; Forms that set up the rest of their file

(defparameter *syntax-symbols*
  '(*readtable* *read-default-float-format* *read-base* readtable-case set-macro-character
    set-dispatch-macro-character make-dispatch-macro-character set-syntax-from-char))

(defparameter *syntax-functions* '(copy-readtable set-macro-character set-dispatch-macro-character))

#+sbcl
(defun callees (function)
  "The names of what FUNCTION calls, among them any of *SYNTAX-FUNCTIONS*. An SBCL with a linkage
space keeps no record of calls to standard functions, and only its disassembler names them."
  (append (mapcar #'function-name (sb-introspect:find-function-callees function))
          (and (member :linkage-space (value-in :sb-impl :+internal-features+))
               (let ((listing (with-output-to-string (*standard-output*) (disassemble function))))
                 (remove-if-not (lambda (name) (search (string name) listing :test #'char-equal))
                                *syntax-functions*)))))

(defun function-sets-syntax-p (symbol &optional (depth 0))
  "On SBCL, the compiled code tells. Elsewhere there is only the name to go by."
  (declare (ignorable depth))
  (and (fboundp symbol) (not (system-p symbol)) (not (macro-function symbol))
       #-sbcl (some (lambda (word) (word-of-p word (symbol-name symbol))) '("SYNTAX" "READER"))
       #+sbcl (let ((function (fdefinition symbol)))
                (and (< depth 3)
                     (not (typep function 'generic-function))
                     (some (lambda (name)
                             (or (member name *syntax-functions*)
                                 (and (symbolp name) (function-sets-syntax-p name (1+ depth)))))
                           (ignore-errors (callees function)))))))

(defun sets-syntax-p (form)
  (and (not (direct-keys form))
       (tree-has-p (lambda (item)
                     (and (consp item) (symbolp (first item))
                          (or (member (first item) *syntax-symbols*)
                              (and (member (first item) '(setf setq)) (consp (rest item))
                                   (member (second item) (cons '*package* *syntax-symbols*)))
                              (function-sets-syntax-p (first item)))))
                   form)))

(defun early-within (situations early)
  "The ENTRY-EARLY of a form in an EVAL-WHEN for SITUATIONS, which itself has EARLY."
  (flet ((wanted-p (&rest names) (intersection names situations)))
    (cond ((not (or early (wanted-p :compile-toplevel 'compile))) nil)
          ((or (eq early :only) (not (wanted-p :load-toplevel 'load))) :only)
          (t t))))

(defun top-level-parts (form &optional early (depth 0))
  "(part . early) for FORM and each top-level form within it, through macros too."
  (flet ((within (forms &optional (early early))
           (loop for one in forms append (top-level-parts one early (1+ depth)))))
    (acons form early
           (when (and (consp form) (sequence-size form) (< depth 20) (not (direct-keys form)))
             (case (first form)
               ((progn locally) (within (rest form)))
               (eval-when (within (cddr form) (early-within (second form) early)))
               (read-time-value (within (rest form) t))
               (t (let ((expansion (and (not (defining-name-p (first form)))
                                        (expand-quietly form))))
                    (and expansion (within (list expansion))))))))))

(defun supply-compile-time-definitions (parts)
  "A fasl lacks what its file defines for the compiler only, and so does an image that has just
loaded one. The file cannot be read or compiled without."
  (loop for (part . compile-time) in parts
        for key = (and (eq compile-time :only) (car (first (form-definitions part))))
        when (and key (kind-present (key-kind key)) (not (present-p key)))
          do (let ((*error-output* (make-broadcast-stream)))
               (ignore-errors (eval part)))))

(defun set-up-syntax (form parts)
  "Evaluate what FORM, with its top-level PARTS, does to the reader at compile time. Return true if
it does anything."
  (if (typep form '(cons (eql in-package)))
      (progn (eval form) t)
      (loop for ((part . compile-time) (next)) on parts
            when (and compile-time (consp part)
                      (not (member (first part) '(progn locally eval-when read-time-value)))
                      (not (and next (macro-p (first part)) (not (system-p (first part)))))
                      (or (eq (first part) 'in-package)
                          (and (sets-syntax-p part) (not (form-definitions part)))))
              do (eval part) and collect t)))

(defun sets-scene-p (form)
  (and (typep form '(cons symbol))
       (if (eq (first form) 'declaim)
           (tree-has-p (lambda (item) (member item '(optimize #+sbcl sb-ext:muffle-conditions)))
                       form)
           (member (first form) '(:in-suite :in-suite* :def-suite*) :test #'string=))))

;;; Reading

(defun feature-holds-p (expression)
  (read-from-string (concatenate 'string "#+" expression " cl:t cl:nil")))

(defun skip-form (in)
  (let ((*read-suppress* t))
    (read-preserving-whitespace in)
    (file-position in)))

(defun next-form-start (in text)
  "Move IN, a stream of TEXT, past comments, feature expressions and the forms that they omit."
  (loop for start = (form-start text (file-position in))
        for wanted = (text-at-p "#+" text start)
        while (or wanted (text-at-p "#-" text start))
        do (file-position in (+ start 2))
           (let ((holds (feature-holds-p (subseq text (+ start 2) (skip-form in)))))
             (unless (if wanted holds (not holds))
               (skip-form in)))
        finally (file-position in start)
                (return start)))

(defun read-without-evaluating (in)
  "The next form of IN, or IN at its end. #. is run only where the form cannot be had without."
  (let* ((start (file-position in))
         (evaluate (get-dispatch-macro-character #\# #\.))
         (form (let ((*readtable* (copy-readtable)))
                 (set-dispatch-macro-character
                  #\# #\. (lambda (in character count)
                            (if (eq *package* (find-package :keyword)) ; in a feature expression
                                (funcall evaluate in character count)
                                `(read-time-value ,(read in t nil t)))))
                 (handler-case (read-preserving-whitespace in nil in)
                   (error () '(nil (read-time-value)))))))
    (cond ((typep form '(cons t (cons (cons (eql read-time-value)))))
           (file-position in start)
           (read-preserving-whitespace in nil in))
          (t form))))

(defun wrapped-forms (form parts)
  "The last elements of FORM, if they are among its top-level PARTS, each as (form . early)."
  (when (and (consp form) (sequence-size form) (symbolp (first form))
             (not (direct-keys form)) (not (defining-name-p (first form)))
             (not (eq (first form) 'read-time-value)))
    (reverse (loop for one in (reverse (rest form))
                   for part = (and (not (typep one '(cons (eql declare)))) (assoc one (rest parts)))
                   while (and part (or (consp one) (eq (first form) 'progn)))
                   collect part))))

(defun element-spans (text start count)
  "(start . end) of each of the COUNT elements of the list at START in TEXT, or else NIL."
  (when (text-at-p "(" text start)
    (ignore-errors
     (let ((in (make-string-input-stream text)))
       (file-position in (1+ start))
       (let ((spans (loop repeat count collect (cons (next-form-start in text) (skip-form in)))))
         (and (text-at-p ")" text (next-form-start in text)) spans))))))

(defun line-at (text offset)
  (1+ (count #\Newline text :end (min offset (length text)))))

(defun read-entries (text)
  "The entries of TEXT, read from the current package and syntax on, which this changes.
If it cannot be read, return those before the fault, and (line message unbalanced-p)."
  (let ((in (make-string-input-stream text))
        (has-read-eval (search "#." text))
        (entries '()) (scene '()) (start 0))
    (labels ((add (form start end wrappers early)
               (let* ((parts (top-level-parts form early))
                      (inner (wrapped-forms form parts))
                      (spans (and inner (not (has-label-p text start end))
                                  (last (element-spans text start (length form)) (length inner)))))
                 (if spans
                     (loop with head = (butlast form (length inner))
                           for (part . early) in inner
                           for (start . end) in spans
                           do (add part start end (cons head wrappers) early))
                     (let ((entry (make-entry :form form :start start :end end :package *package*
                                              :scene (append wrappers scene) :early early)))
                       (supply-compile-time-definitions parts)
                       (setf (entry-role entry) (cond ((sets-scene-p form) (push form scene) :scene)
                                                      ((set-up-syntax form parts) :syntax)))
                       (push entry entries))))))
      (handler-case
          (handler-bind ((warning #'muffle-warning))
            (loop (setf start (next-form-start in text))
                  (when (text-at-p ")" text start)
                    (return (values (reverse entries)
                                    (list (line-at text start) "a parenthesis closes nothing" t))))
                  (let ((form (if has-read-eval
                                  (read-without-evaluating in)
                                  (read-preserving-whitespace in nil in))))
                    (when (eq form in)
                      (return (reverse entries)))
                    (add form start (file-position in) '() nil))))
        (end-of-file ()
          (values (reverse entries) (list (line-at text start) "this form is never closed" t)))
        (serious-condition (condition)
          (values (reverse entries)
                  (list (line-at text (file-position in))
                        (string-right-trim "." (one-line (reader-error-text condition))))))))))

(defun isolate (text entries wanted-p)
  "TEXT with each of its ENTRIES blanked to NIL unless it is WANTED-P. What is left keeps its lines,
its columns and its number among the forms, so the compiled code has true source locations."
  (let ((copy (copy-seq text)))
    (dolist (entry (remove-if wanted-p entries) copy)
      (let ((start (entry-start entry)) (end (entry-end entry)))
        (loop for at from start below end
              unless (char= (char copy at) #\Newline) do (setf (char copy at) #\Space))
        (let ((room (and (> (- end start) 1) (char/= (char copy (1+ start)) #\Newline))))
          (replace copy (if room "()" "0") :start1 start))))))
