;;;; Compiling and loading some entries of one file, as that file.

(in-package #:swank-bridge-runtime)

(defvar *in-debugger* nil "True if an error in loading is to stop in the debugger.")

(defun require-mixins (form)
  "Given a mixin that does not exist, a Gendl type in use is left half defined, with its models."
  (when (and (assoc :object-type (direct-keys form)) (find-class (second form) nil))
    (dolist (mixin (third form))
      (unless (or (find-class mixin nil) (definers mixin))
        (error "The mixin ~a of ~a is not defined." mixin (second form))))))

(defun keeping-hook (kept)
  "A macroexpand hook under which the variables and suites with the keys KEPT are not made anew."
  (let ((expand *macroexpand-hook*))
    (lambda (expander form environment)
      (when (and *model-keeper* (definition-form-p form))
        (require-mixins form))
      (let ((key (and (consp form) (symbolp (first form))
                      (or (eq (first form) 'defparameter) (string= (first form) :def-suite*))
                      (find (first (direct-keys form)) kept :test #'equal))))
        (case (first key)
          (:variable `(defvar ,@(rest form)))
          (:suite `(,(find-symbol "IN-SUITE" (symbol-package (first form))) ,(second form)))
          (t (funcall expand expander form environment)))))))

(defun kept-keys (entries chosen)
  (loop for entry in entries
        append (loop for (key . form) in (and (or (entry-role entry) (member entry chosen))
                                              (entry-definitions entry))
                     when (or (member (entry-state entry) '(:loaded :dirty))
                              (keeps-value-p key form))
                       unless (and (eq (first key) :suite) (member entry chosen)) collect key)))

(defun entry-at (file place)
  "The entry of FILE in which a compiler note's PLACE is."
  (let ((text (tracked-read-text file)) (line (getf place :line)))
    (when (and line (equal (getf place :file) (namestring (tracked-path file))))
      (let ((offset (+ (position-offset (list :line line) nil text) (getf place :column 1) -1)))
        (find-if (lambda (entry) (< offset (entry-end entry))) (tracked-entries file))))))

(defun text-of-chosen (text entries chosen)
  "TEXT with only CHOSEN left of its ENTRIES, and those that set up the file for them."
  (let ((end (entry-start (first (last chosen)))))
    (isolate text entries (lambda (entry)
                            (or (member entry chosen)
                                (eq (entry-role entry) :syntax)
                                (and (entry-role entry) (< (entry-start entry) end)))))))

(defun compile-entries (file text entries chosen on-note)
  "Compile and load CHOSEN, among the ENTRIES of TEXT, as a part of FILE. Return why that failed."
  (let ((kept (kept-keys entries chosen))
        (earlier (and on-note (earlier-functions chosen)))
        (path (tracked-path file))
        (around (if (every (lambda (entry) (typep (entry-form entry) '(cons (eql defpackage))))
                           chosen)
                    #'call-remaking-packages
                    #'call-accepting-redefinitions)))
    (flet ((run ()
             (let* ((*macroexpand-hook* (keeping-hook kept))
                    (*macroexpand-hook* (meeting-hook earlier))
                    #+sbcl (sb-ext:*on-package-variance* '(:error t))
                    (record (compile-text (text-of-chosen text entries chosen) t (namestring path)
                                          :path path :on-note on-note :around around)))
               (setf (outcome-notes *outcome*)
                     (add-tallies (outcome-notes *outcome*) (getf record :notes)))
               (and (getf record :failed) "the compiler found errors"))))
      ;; A file that no system lists is no part of a build, and must not stop a test.
      (if (and *in-debugger* (or (tracked-component file) (null *components*) *change*))
          (call-as-file file #'run)
          (block attempt
            (call-with-debugger (lambda (condition hook)
                                  (declare (ignore hook))
                                  (return-from attempt (report-clause condition 300)))
                                (lambda () (call-as-file file #'run))))))))

(defun journal-entry (entry &optional superseding)
  (let* ((*package* (entry-package entry))
         (label (definition-label (entry-form entry))))
    (when (and (or label (entry-definitions entry)) (not (and superseding *change*)))
      (note-definition (or label (string-upcase (entry-label entry)))
                       (if superseding
                           ""
                           (subseq (tracked-read-text (entry-file entry))
                                   (entry-start entry) (entry-end entry)))
                       *package* :filed (entry-form entry)))))

(defun note-compiled (entry)
  "ENTRY has been loaded. If a macro made its definitions, they may not be what they were."
  (let ((before (entry-definitions entry))
        (dirty (eq (entry-state entry) :dirty)))
    (unless (entry-role entry)
      (if dirty
          (push entry (outcome-recompiled *outcome*))
          (push entry (outcome-compiled *outcome*))))
    (cond ((not dirty) (push entry *newly-needing*))
          ((defines-p entry :other) (setf (entry-outdated-by entry) '())))
    (when (and (or dirty (some #'leftovers-of (entry-keys entry))) (defines-p entry :other)
               (does-at-top-level-p '(push vector-push-extend) (expand-quietly (entry-form entry))))
      (pushnew entry *repeated*))
    (when (some (lambda (key) (nth-value 1 (gethash key *overrides*))) (entry-keys entry))
      (journal-entry entry :superseding)) ; or a replay would bring back the agent's older version
    (setf (entry-known-definitions entry) :unknown)
    (let ((lost (set-difference (mapcar #'car before) (entry-keys entry) :test #'equal))
          (old (copy-entry entry)))
      (note-loaded entry)
      (when (and dirty lost)
        (setf (entry-known-definitions old) before (entry-state old) :dirty)
        (push (make-leftover :entry old :keys lost) *leftovers*)))
    (show-indentation (entry-form entry))))

(defun note-results (chosen)
  "Mark the callers that rely on what CHOSEN, which have just been loaded, used to return."
  (flet ((structure-p (item)
           (and (symbolp item) (not (system-p item))
                (typep (find-class item nil) 'structure-class))))
    (dolist (entry chosen)
      (setf (entry-outdated-by entry) (remove :result (entry-outdated-by entry) :key #'caar))
      (dolist (name (function-names entry))
        (result-of name (entry-file entry))
        (mark-relying-callers name
                              :fresh chosen
                              :anyway (and (outcome-obsolete *outcome*) ; only its name is the same
                                           (tree-has-p #'structure-p (derived-type name))))))))

(defun wrong-call-p (message)
  (some (lambda (phrase) (search phrase message))
        '("is called with" "was called with" "not a known argument")))

(defun closure-keys (form)
  "A key for each variable of a LET around definitions, in FORM or in what the files' macros make of
it."
  (cond ((typep form '(cons (member let let*) (cons list)))
         (loop for binding in (and (form-definitions form) (second form))
               for name = (first (uiop:ensure-list binding))
               when (and (symbolp name) (symbol-package name)) collect `(:variable ,name)))
        ((not (and (typep form '(cons symbol)) (sequence-size form))) '())
        ((eq (first form) 'progn) (mapcan #'closure-keys (rest form)))
        ((entries-defining `(:macro ,(first form))) (closure-keys (expand-quietly form)))))

(defun variable-values (entries)
  "(key . value) for each bound variable that ENTRIES define."
  (loop for key in (mapcan #'entry-keys entries)
        when (and (eq (first key) :variable) (present-p key))
          collect (cons key (first (global-value (second key))))))

(defun note-loading-from (file)
  "ASDF would take a fasl from the second in which FILE was changed to be up to date."
  (let ((date (setf (tracked-date file) (uiop:safe-file-write-date (tracked-path file)))))
    (dolist (fasl (and date (tracked-component file)
                       (asdf:output-files 'asdf:compile-op (tracked-component file))))
      (when (eql date (uiop:safe-file-write-date fasl))
        (ignore-errors (delete-file fasl))))))

(defun load-entries (file chosen)
  "Compile and load CHOSEN, which are entries of FILE."
  (let ((reset '()) (faulty '()) (values (variable-values chosen)))
    (dolist (entry chosen)
      (when (some (lambda (key)
                    (and (eq (first key) :function)
                         (or (eq (entry-state entry) :dirty) (leftovers-of key))))
                  (entry-keys entry))
        (setf reset (union (closure-keys (entry-form entry)) reset :test #'equal)))
      (setf (entry-warned entry) nil)
      (note-guarded entry)
      (dolist (name (function-names entry))
        (result-of name file))
      (when (and *change* (effect-p entry))
        (watch-form (entry-form entry)))
      (unless (eq (entry-state entry) :dirty)
        (when (eq (entry-state entry) :new)
          (note-kept-values entry))
        (loop for (key . form) in (entry-definitions entry)
              do (when (and (eq (first key) :variable) (present-p key)
                            (not (keeps-value-p key form)))
                   (push key reset))
                 ;; Even a failed compilation may have replaced a macro.
                 (dolist (old (leftovers-of key))
                   (setf (entry-state (leftover-entry old)) :dirty)))
        (setf (entry-state entry) :failed)))
    (note-loading-from file)
    (setf *has-synced* t
          (tracked-problem file) (format nil "Loading ~a was cut short" (file-label file)))
    (let ((failure (compile-entries
                    file (tracked-read-text file) (tracked-entries file) chosen
                    (lambda (place severity message)
                      (let ((entry (entry-at file place)))
                        (when (and entry (member entry chosen))
                          (case severity
                            (:error (push entry faulty))
                            (:warning (when *compile-file-pathname*
                                        (setf (entry-warned entry) t)
                                        (pushnew entry *doubtful*))))
                          (when (and (eq (entry-state entry) :dirty)
                                     (or (eq severity :warning) (wrong-call-p message)))
                            (pushnew entry (outcome-broken *outcome*)))))))))
      (setf (tracked-problem file)
            (and failure (format nil "~a did not load: ~a~@[ in ~a~]" (file-label file) failure
                                 (finding (remove-duplicates faulty) "~a"))))
      (cond (failure (push file (outcome-failed *outcome*)))
            (t (mapc #'note-compiled chosen)
               (note-results chosen)
               (loop for (key . old) in values ; a macro may assign the variable that it defines
                     unless (eql old (first (global-value (second key))))
                       do (pushnew key reset :test #'equal))
               (setf (outcome-reset *outcome*) (append (outcome-reset *outcome*) reset)))))))

(defun batches (entries)
  "ENTRIES, cut after each that defines nothing. A later error must not have that run again."
  (loop for end = (position-if #'effect-p entries)
        while entries
        collect (subseq entries 0 (and end (1+ end)))
        do (setf entries (and end (nthcdr (1+ end) entries)))))

(defun leftover-type-p (name)
  (some #'leftovers-of `((:class ,name) (:structure ,name))))

(defun load-changing-layouts (file chosen)
  "Load CHOSEN, of FILE. Return true if that has changed the layout of a structure on SBCL.
What was loaded along with it may have another layout, so it is marked for a further round. Each
round settles one level of :INCLUDE."
  (let ((before (outcome-obsolete *outcome*)))
    (loop for (kind name) in (mapcan #'entry-keys chosen)
          for old = (and (member kind '(:class :structure)) (find-class name nil))
          do (when (eq kind :structure)
               (forget-invalid-structure name))
             (when (and old (eq (eq kind :class) (typep old 'structure-class))
                        (leftover-type-p name))
               (with-packages-unlocked (setf (find-class name) nil))
               (mapc #'strike-leftover `((:class ,name) (:structure ,name)))))
    (dolist (batch (batches chosen))
      (unless (member file (outcome-failed *outcome*))
        (load-entries file batch)))
    (when (and (member :sbcl *features*) (not (eq before (outcome-obsolete *outcome*))))
      (mapc #'mark-dirty (remove-if-not (lambda (entry) (defines-p entry :structure)) chosen)))))
