;;;; Recording what the agent changes, so that it can be taken back.
;;;;
;;;; Before a form runs, the cells that it could fill are saved: those that its text points to, and
;;;; those of each definition that a macro is seen to make. Those that then differ are its change.
;;;; What a called function assigns, and what is changed inside an object, are not seen.

(in-package #:swank-bridge-runtime)

(defstruct saved key before extra origin after extra-after)

(defstruct definition
  "One entry of the bridge's journal."
  name code package
  how                                   ; :COMPILED, :FILED, or :LOST if CODE cannot make it again
  form)

(defstruct (change (:print-object (lambda (change stream)
                                    (print-unreadable-object (change stream :type t :identity t)))))
  id session source
  (time (get-universal-time))
  label                                 ; if it has no definitions
  replaced                              ; what it replaced and whose that was, in words
  (patches '())                         ; (file lead old new trail), for each edit in it
  renaming                              ; (package (old new) ...), if it is a rename
  accepted                              ; whether the person has chosen to keep it
  (cells '())                           ; SAVED, for each cell that it changed
  (watched (make-hash-table :test #'equal)) ; while it is open: SAVED, by key
  (generics '())                        ; while it is open: (generic function . its methods)
  (definitions '())                     ; for the journal
  (weight 0))                           ; roughly, the bytes of the old values that it keeps alive

(defvar *changes* '() "Those that can be taken back, newest first.")
(defvar *change-count* 0)
(defparameter *most-changes* 200)
(defvar *unwatched-packages* '()
  "Those of a library's inner names, which only its own macros can put back as they should be.")

;;; Choosing the cells to watch

(defun save-cell (key)
  (let ((state (cell-state key)))
    (make-saved :key key :before state :extra (ask-cell #'cell-extra key)
                :origin (and state (ask-cell #'cell-origin key)))))

(defun watch-cell (&rest key)
  (let ((table (and *change* (change-watched *change*))))
    (when (and table (not (gethash key table)))
      (setf (gethash key table) (save-cell key)))))

(defun watch-function (name)
  (watch-cell :function name)
  (let ((generic (and *change* (ignore-errors (generic-named name)))))
    (when (and generic (not (assoc generic (change-generics *change*))))
      (watch-cell :generic generic)
      (push (cons generic (copy-list (own-methods generic))) (change-generics *change*)))))

(defun watch-variable (name)
  (when (and (symbolp name) (not (keywordp name))
             (not (member name '(nil t *package* * ** *** / // /// + ++ +++ -))))
    (watch-cell :variable name)))

(defun watch-name (name)
  "Watch all that may be defined under NAME, a symbol or (SETF symbol), except its value."
  (when (and (typep name '(or (and symbol (not keyword) (not null))
                             (cons (eql setf) (cons symbol null))))
             (not (member (symbol-package (name-symbol name)) *unwatched-packages*)))
    (let ((symbol (name-symbol name)))
      (dolist (name (list symbol `(setf ,symbol)))
        (watch-function name)
        (watch-cell :compiler-macro name)
        #+sbcl (watch-cell :function-type name))
      (watch-cell :class symbol)
      #+(or ecl clisp) (watch-cell :special symbol)
      (dolist (which *facts*)
        (watch-cell :fact symbol which)))))

(defun watch-package (name)
  (when (typep name '(or string symbol))
    (watch-cell :package (if (find-package name) (package-name name) (string name)))))

(defun definition-form-p (form)
  (and (typep form '(cons symbol cons))
       (prefix-p "DEF" (symbol-name (first form)))
       (macro-function (first form))))

(defun watch-definition (form)
  (let* ((head (second form))
         (name (if (typep head '(cons (not (eql setf)))) (first head) head)))
    (cond ((member (first form) '(:defpackage :define-package) :test #'string=)
           (watch-package name))
          (t (watch-name name)
             (case (first form)
               ((defvar defparameter defconstant #+sbcl sb-ext:defglobal) (watch-variable name))
               ((defclass define-condition) (map-tree #'watch-name (cdddr form))))))))

(defun watch-syntax (form)
  (let ((copy (copy-readtable)))
    (flet ((watch-character (character)
             (watch-cell :syntax character *readtable*)
             (setf (saved-extra (gethash (list :syntax character *readtable*)
                                         (change-watched *change*)))
                   copy)))
      (watch-cell :readtable-case *readtable*)
      (loop for code from 33 below 127 do (watch-character (code-char code)))
      (map-tree (lambda (item) (when (characterp item) (watch-character item))) form))))

(defun mentioned-packages (form)
  "The current package, and those that FORM may name."
  (let ((packages (list *package*)))
    (map-tree (lambda (item)
                (when (and (typep item '(or string symbol)) (find-package item))
                  (pushnew (find-package item) packages)))
              form)
    packages))

(defun watch-form (form)
  "Watch the cells that the text of FORM points to."
  (let ((symbols '()) (quoted '()))
    (map-tree (lambda (item)
                (cond ((symbolp item) (push item symbols))
                      ((definition-form-p item) (watch-definition item))
                      ((typep item '(cons symbol cons))
                       (case (first item)
                         ((quote function declaim trace untrace)
                          (map-tree (lambda (one) (push one quoted)) item))
                         ((setf setq psetf psetq)
                          (loop for (place) on (rest item) by #'cddr
                                if (typep place '(cons (eql values)))
                                  do (map-tree #'watch-variable (rest place))
                                else
                                  do (watch-variable place)))
                         (multiple-value-setq (map-tree #'watch-variable (second item)))
                         ((incf decf pop remf rotatef shiftf) (mapc #'watch-variable (rest item)))
                         ((push pushnew) (watch-variable (third item)))
                         ((make-package delete-package rename-package)
                          (watch-package (second item)))))))
              form
              (lambda (item) (and (sequence-size item) (not (definition-form-p item)))))
    (flet ((mentions (&rest operators) (intersection operators symbols)))
      (when (mentions 'fmakunbound 'fdefinition 'symbol-function 'macro-function 'compile 'declaim
                      'compiler-macro-function 'remove-method 'add-method 'find-class 'proclaim)
        (mapc #'watch-name quoted))
      (when (mentions 'makunbound 'set 'symbol-value)
        (mapc #'watch-variable quoted))
      (when (mentions 'declaim 'proclaim)
        (watch-cell :policy))
      (when (mentions 'trace 'untrace)
        (dolist (name (append (traced-names) quoted))
          (watch-cell :trace name)))
      (when (mentions 'set-macro-character 'set-dispatch-macro-character 'set-syntax-from-char
                      'make-dispatch-macro-character 'readtable-case)
        (watch-syntax form))
      (when (mentions 'export 'unexport 'use-package 'unuse-package)
        (dolist (package (mentioned-packages form))
          (watch-package (package-name package))))
      (when (mentions 'import 'shadowing-import 'shadow 'unintern)
        (dolist (package (mentioned-packages form))
          (map-tree (lambda (item)
                      (when (typep item '(or string symbol))
                        (watch-cell :symbol (string item) package)))
                    form))))))

(defun watching-hook (in-files)
  "A macroexpand hook that watches each definition, before it can take effect. Those in files that
are being compiled or loaded are watched only if IN-FILES."
  (let ((expand *macroexpand-hook*) (change *change*))
    (lambda (expander form environment)
      (let ((watched (and (eq change *change*) (consp form)
                          (or in-files (not (or *load-truename* *compile-file-truename*))))))
        (cond ((not watched))
              ((definition-form-p form) (watch-definition form))
              ((eq (first form) 'declaim) (watch-form form)))
        (let ((expansion (funcall expand expander form environment)))
          (when (and watched (eq (first form) 'defstruct)) ; its functions are named only there
            (map-tree (lambda (item)
                        (when (and item (symbolp item) (not (system-p item))) (watch-name item)))
                      expansion))
          expansion)))))

;;; Keeping changes

(defun rough-size (object &optional (depth 0))
  "The bytes that OBJECT holds, supposing that all its elements are like the first."
  (flet ((many (count sample) (* count (+ 16 (if (< depth 4) (rough-size sample (1+ depth)) 0)))))
    (typecase object
      (cons (many (or (sequence-size object) 1) (first object)))
      ((array t) (many (array-total-size object)
                       (and (plusp (array-total-size object)) (row-major-aref object 0))))
      (array (* 8 (array-total-size object)))
      (hash-table (many (* 2 (hash-table-size object))
                        (ignore-errors
                         (loop for value being the hash-values of object return value))))
      (symbol 0)
      (t 32))))

(defun room-for-old-values ()
  #+sbcl (floor (sb-ext:dynamic-space-size) 8)
  #-sbcl (* 128 1024 1024))

(defun note-state-after (saved)
  (when (eq (first (saved-key saved)) :variable)
    (setf (saved-extra-after saved) (ask-cell #'cell-extra (saved-key saved))))
  (setf (saved-after saved)
        (loop for item in (cell-state (saved-key saved))
              collect #+sbcl (if (typep item '(or cons array hash-table))
                                 (sb-ext:make-weak-pointer item)
                                 item)
                      #-sbcl item)))

(defun changed-methods (change)
  (loop for (generic . before) in (change-generics change)
        for after = (own-methods generic)
        append (loop for key in (remove-duplicates
                                 (loop for method in (set-exclusive-or before after)
                                       collect (method-key method generic))
                                 :test #'equal)
                     for old = (find key before :key (lambda (one) (method-key one generic))
                                                :test #'equal)
                     collect (make-saved :key key :before (and old (list old))
                                         :origin (and old (origin-of old))))))

(defun find-saved (key change)
  (find key (change-cells change) :key #'saved-key :test #'equal))

(defun close-change (change meanwhile)
  "Leave CHANGE with the cells that differ, less those of the changes that were made MEANWHILE, as
while its job was stopped in the debugger."
  (let ((cells (loop for saved being the hash-values of (change-watched change)
                     unless (same-state-p (saved-before saved) (cell-state (saved-key saved)))
                       collect saved)))
    ;; The methods of a new generic function must go before it can.
    (dolist (saved cells)
      (let ((generic (and (eq (first (saved-key saved)) :function)
                          (generic-named (second (saved-key saved))))))
        (when (and generic (not (assoc generic (change-generics change))))
          (push (list generic) (change-generics change)))))
    (setf (change-cells change)
          (remove-if (lambda (saved)
                       (some (lambda (other) (find-saved (saved-key saved) other)) meanwhile))
                     (append cells (changed-methods change)))
          (change-watched change) nil
          (change-generics change) '())
    (dolist (saved (change-cells change))
      (note-state-after saved)
      (when (eq (first (saved-key saved)) :variable)
        (incf (change-weight change) (rough-size (first (saved-before saved))))))))

(defun keep-change (change)
  "Add CHANGE, and drop the oldest ones if there are too many, or they hold too much."
  (with-lock (*lock*)
    (setf (change-id change)
          (or (change-id change)
              (format nil "~a/~d" (package-name (symbol-package 'change)) (incf *change-count*)))
          *changes* (loop for one in (cons change *changes*)
                          repeat *most-changes*
                          sum (change-weight one) into weight
                          while (or (eq one change) (<= weight (room-for-old-values)))
                          collect one))))

(defun changes-since (before)
  "Those kept since *CHANGES* was BEFORE, any of which may have been undone meanwhile."
  (loop for change in *changes* until (member change before) collect change))

(defun call-recording-change (function on-close &key in-files)
  "Call FUNCTION with a change open. However it ends, call ON-CLOSE on the closed change."
  (let ((change (make-change))
        (before *changes*))
    (unwind-protect-user-code
        (let* ((*change* change)
               (*macroexpand-hook* (watching-hook in-files)))
          (funcall function))
      (unless (or *short-of-stack* (exiting-p))
        (close-change change (changes-since before))
        (funcall on-close change)))))
