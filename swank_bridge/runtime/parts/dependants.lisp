;;;; What a change reaches: the code that was compiled against it, and the values computed with it.
;;;;
;;;; A symbol changes in one of two ways. With :CODE, whatever was compiled with it is stale, as for
;;;; a macro. With :RESULT, only calling it gives something else, which matters if a macro calls it,
;;;; or if a variable got its value so. This goes by the symbols that forms mention, so it may take
;;;; too much. It misses a name that a macro puts together, and a function called through data.

(in-package #:swank-bridge-runtime)

(defun origin-file (name)
  "The followed file that a definition's origin calls NAME, or NIL."
  (and name
       (multiple-value-bind (file known) (gethash name *tracked-by-name*)
         (if known
             file
             (let ((true (ignore-errors (probe-file name))))
               (setf (gethash name *tracked-by-name*)
                     (and true (gethash (uiop:native-namestring true) *tracked-by-name*))))))))

(defun redefined-p (key entry)
  "True if the image's KEY is not ENTRY's, because somebody has defined it in another way."
  (destructuring-bind (&whole origin &optional name emacs-text &rest more)
      (ask-kind #'kind-origin key)
    (declare (ignore more))
    (multiple-value-bind (form evaluated) (gethash key *overrides*)
      (flet ((differs-p (form) (not (similar-p form (defining-form key entry)))))
        (cond (emacs-text (let ((*package* (entry-package entry)) (*read-eval* nil))
                            (differs-p (ignore-errors (read-from-string emacs-text)))))
              ((origin-file name)
               (and (tracked-component (entry-file entry))
                    (not (tracked-component (origin-file name)))))
              (evaluated (differs-p form))
              (t (and origin (not (entry-unverifiable entry)))))))))

(defun inline-p (key)
  (and (eq (first key) :function) (entries-defining `(:proclamation ,(second key) inline))))

(defun old-form (key)
  (let ((old (first (leftovers-of key))))
    (and old (defining-form key (leftover-entry old)))))

(defun change-of (key &optional form)
  "How the users of KEY are affected when it is compiled, as FORM if that is new."
  (let ((old (and form (old-form key))))
    (if (or (kind-inlined (key-kind key))
            (inline-p key)
            (case (and form (first key))
              ;; Compiling the callers again is how the wrong calls are found.
              (:function (and old (not (equal (ignore-errors (lambda-list-shape (third old)))
                                              (ignore-errors (lambda-list-shape (third form)))))))
              ((:variable :generic) (not old))))
        :code
        :result)))

(defun mark-outdated (entry cause)
  "ENTRY cannot be run again, though a fresh build would run it with CAUSE, a key, changed."
  (when (and cause (eq (entry-state entry) :loaded)
             (not (assoc (car cause) (entry-outdated-by entry) :test #'equal)))
    (push cause (entry-outdated-by entry))
    (pushnew entry *doubtful*)))

(defun affect (entry use change cause)
  "Mark ENTRY, which has USE for a symbol with CHANGE. Return how its own names change, or NIL."
  (let ((stale (or (eq change :code) (eq use :compiling)))
        (expands (some (lambda (key) (kind-expands (key-kind key))) (entry-keys entry))))
    (cond ((or (entry-role entry) (defines-p entry :package :export)) nil)
          ((and (not stale) (eq use :quoted)) nil)
          ((not (recompilable-p entry))
           (when (if stale
                     (not (eq use :quoted))
                     (and (eq use :now) (not (defines-p entry :function :method))))
             (mark-outdated entry cause))
           :result)
          ((or stale (defines-p entry :constant))
           ;; Somebody's own version is not replaced just because the file's would compile anew.
           (when (notany (lambda (key) (redefined-p key entry)) (entry-keys entry))
             (mark-dirty entry))
           (if (some (lambda (key) (eq (change-of key) :code)) (entry-keys entry)) :code :result))
          (expands :code)
          (t :result))))

(defun mark-dependants (key change cause &optional source)
  "Follow a CHANGE of KEY, which SOURCE defines, as far as it reaches. Return the entries reached."
  (let ((seen (make-hash-table :test #'eq))
        (queue '())
        (reached '()))
    (flet ((add (key change)
             (let ((symbol (key-symbol key)))
               (when (and symbol (not (member (gethash symbol seen) (list change :code))))
                 (setf (gethash symbol seen) change)
                 (push (cons symbol change) queue)))))
      (add key change)
      (loop for (symbol . change) = (pop queue)
            while symbol
            do (loop for (entry . use) in (mentioners symbol)
                     ;; A definition mentions its own name, and does not depend on itself.
                     for own = (find symbol (entry-keys entry) :key #'key-symbol)
                     for next = (and (not (eq entry source))
                                     (or (not own) (eq change :code))
                                     (affect entry use change cause))
                     do (push entry reached)
                        (dolist (key (and next (entry-keys entry)))
                          (add key next)))))
    reached))

(defun mark-dependants-of (entry)
  "Mark what compiling ENTRY makes stale. Return the entries reached."
  (loop with new = (not (eq (entry-state entry) :dirty))
        for (key . form) in (entry-definitions entry)
        for old = (old-form key)
        for changed = (and new (not (similar-p old form)) (not (keeps-value-p key form)))
        for change = (change-of key (and new form))
        for cause = (and changed (or old (eq (first key) :method)) (cons key old))
        when (or changed (eq change :code))
          append (mark-dependants key change cause entry)))

(defun keeps-value-p (key form)
  "True if KEY is a variable whose value is to stay when FORM, its new definition, is loaded."
  (and (eq (first key) :variable) (present-p key)
       (or (not (eq (first form) 'defparameter))
           (let ((old (or (gethash key *overrides*) (old-form key))))
             (and old (similar-p (third old) (third form)))))))

(defun callers (symbol)
  "The entries that call SYMBOL, as far as their text shows."
  (loop for (entry) in (mentioners symbol)
        when (and (not (find symbol (entry-keys entry) :key #'key-symbol))
                  (tree-has-p (lambda (item)
                                #+sbcl (when (sb-int:comma-p item)
                                         (setf item (sb-int:comma-expr item)))
                                (and (consp item)
                                     (or (eq (first item) symbol)
                                         (equal item `(function ,symbol)))))
                              (entry-form entry)))
          collect entry))
