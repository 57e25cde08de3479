;;;; Applying the ledger's pending changes to the image.

(in-package #:swank-bridge-runtime)

(defstruct outcome
  "What one sync has done."
  compiled recompiled removed reset broken obsolete duplicated
  (notes '())                           ; the compiler's, as (:severity S :count N)
  failed)

(defvar *outcome*)
(defvar *in-debugger* nil "True if an error in loading is to stop in the debugger.")
(defvar *has-synced* nil "True once the image has code that ASDF's dates know nothing of.")

;;; Redefinitions that the Lisp asks about, and that the files leave no doubt about

(defun condition-says-p (condition &rest phrases)
  (let ((text (one-line (report condition 400))))
    (some (lambda (phrase) (search phrase text)) phrases)))

(defun take-restart (name condition &rest arguments)
  (let ((restart (find name (compute-restarts condition) :key #'restart-name :test #'string=)))
    (when restart
      (apply #'invoke-restart restart arguments))))

(defun gives-way-p (own exported)
  "True if nothing is lost when a package takes EXPORTED in place of its OWN symbol of that name.
What the files define under OWN is then read again, and defined under EXPORTED."
  (and (not (external-p own)) (not (boundp own)) (not (find-class own nil))
       (or (not (fboundp own))
           (and (definers own)
                (or (not (fboundp exported))
                    (every (lambda (entry) (defines-p entry :method)) (definers own)))))))

(defun accept-redefinition (condition)
  (typecase condition
    #+sbcl (sb-ext:defconstant-uneql
            ;; Loading gives another object than compiling did, as it will in a fresh build.
            (dolist (entry (and (not *compile-file-pathname*)
                                (entries-defining
                                 `(:constant ,(sb-ext:defconstant-uneql-name condition)))))
              (setf (entry-warned entry) t)
              (pushnew entry *doubtful*))
            (continue condition))
    #+sbcl (sb-int:package-at-variance-error
            ;; Exports are the ledger's to remove, and other forms may have made the shadows.
            (take-restart (if (condition-says-p condition "also uses") :drop-them :keep-them)
                          condition))
    #+sbcl (sb-ext:name-conflict
            (let* ((package (package-error-package condition))
                   (own (find package (sb-ext:name-conflict-symbols condition)
                              :key #'symbol-package))
                   (others (remove own (sb-ext:name-conflict-symbols condition))))
              (when (and own (null (rest others)) (gives-way-p own (first others)))
                (take-restart :resolve-conflict condition (first others)))))
    (t (when (condition-says-p condition "attempt to redefine the STRUCTURE-OBJECT class"
                               "Redefining STRUCTURE-OBJECT" "redefining the constant")
         (push :structure (outcome-obsolete *outcome*))
         (continue condition)))))

(defun muffle-redefinition (warning)
  "A fresh build would not give this warning."
  (when (or #+sbcl (typep warning '(or sb-kernel:redefinition-warning sb-int:package-at-variance
                                    sb-c:inlining-dependency-failure))
            (condition-says-p warning "change in instance length" "ncompatibly redefin"
                              "Redefining " "changing slots" "redefining " "Invalidating"
                              "previously compiled" "Clobbering the compiler's idea"
                              "old subclasses" "definition of superclass" "change in superclasses"))
    (take-restart :muffle-warning warning)))

;;; One file

(defun keeping-hook (kept)
  "A macroexpand hook under which the variables and suites with the keys KEPT are not made anew."
  (let ((expand *macroexpand-hook*))
    (lambda (expander form environment)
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

(defun blame-old-instances (condition)
  (when (and (outcome-obsolete *outcome*) (typep condition 'type-error))
    (tell *job* :drift :text (format nil "A structure has changed, and its old instances may be ~
                                          the cause. lisp_image restart makes them anew."))))

(defun call-accepting-redefinitions (function)
  (handler-bind ((error #'accept-redefinition) (error #'blame-old-instances)
                 (warning #'muffle-redefinition))
    (funcall function)))

(defun call-remaking-packages (function)
  "A build locks a package once it is made. Here it has the lock of its earlier version."
  (#+sbcl sb-ext:without-package-locks #-sbcl progn (call-accepting-redefinitions function)))

(defun compile-entries (file text entries chosen on-note)
  "Compile and load CHOSEN, among the ENTRIES of TEXT, as a part of FILE. Return why that failed."
  (let ((kept (kept-keys entries chosen))
        (path (tracked-path file))
        (around (if (every (lambda (entry) (typep (entry-form entry) '(cons (eql defpackage))))
                           chosen)
                    #'call-remaking-packages
                    #'call-accepting-redefinitions)))
    (flet ((run ()
             (let* ((*macroexpand-hook* (keeping-hook kept))
                    #+sbcl (sb-ext:*on-package-variance* '(:error t))
                    (record (compile-text (text-of-chosen text entries chosen) t (namestring path)
                                          :path path :on-note on-note :around around)))
               (setf (outcome-notes *outcome*)
                     (add-tallies (outcome-notes *outcome*) (getf record :notes)))
               (and (getf record :failed) "the compiler found errors"))))
      (if *in-debugger*
          (call-as-file file #'run)
          (block attempt
            (call-with-debugger (lambda (condition hook)
                                  (declare (ignore hook))
                                  (return-from attempt
                                    (string-right-trim "." (one-line (report condition 300)))))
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
    (unless dirty
      (push entry *newly-needing*))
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

(defun wrong-call-p (message)
  (some (lambda (phrase) (search phrase message))
        '("is called with" "was called with" "not a known argument")))

(defun closure-keys (entry)
  "A key for each variable of ENTRY, if that is a LET around definitions."
  (and (typep (entry-form entry) '(cons (member let let*) (cons list)))
       (loop for binding in (second (entry-form entry))
             collect `(:variable ,(first (uiop:ensure-list binding))))))

(defun note-loading-from (file)
  "ASDF would take a fasl from the second in which FILE was changed to be up to date."
  (let ((date (setf (tracked-date file) (uiop:safe-file-write-date (tracked-path file)))))
    (dolist (fasl (and date (tracked-component file)
                       (asdf:output-files 'asdf:compile-op (tracked-component file))))
      (when (eql date (uiop:safe-file-write-date fasl))
        (ignore-errors (delete-file fasl))))))

(defun load-entries (file chosen)
  "Compile and load CHOSEN, which are entries of FILE."
  (let ((reset '()) (faulty '()))
    (dolist (entry chosen)
      (setf (entry-warned entry) nil)
      (when (and *change* (effect-p entry))
        (watch-form (entry-form entry)))
      (unless (eq (entry-state entry) :dirty)
        (when (eq (entry-state entry) :new)
          (note-kept-values entry))
        (loop for (key . form) in (entry-definitions entry)
              do (when (and (eq (first key) :variable) (present-p key)
                            (not (keeps-value-p key form)))
                   (push key reset))
                 (when (and (eq (first key) :function) (leftovers-of key))
                   (setf reset (union (closure-keys entry) reset :test #'equal)))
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
               (setf (outcome-reset *outcome*) (append (outcome-reset *outcome*) reset)))))))

;;; Removing

(defun may-have-moved-p (key)
  "True if KEY may now be in a file that cannot be read."
  (and (typep (second key) '(or string symbol cons))
       (loop for file in *tracked*
               thereis (and (tracked-unread file) (tracked-text file)
                            (search (string (name-symbol (second key))) (tracked-text file)
                                    :test #'char-equal)))))

(defun declared-generic-p (name)
  "True if a file has a DEFGENERIC of NAME."
  (loop for (entry) in (mentioners (name-symbol name))
          thereis (loop for (kind defined) in (entry-keys entry)
                          thereis (and (eq kind :generic) (equal defined name)))))

(defun remove-generic-if-unused (name)
  "A generic function that only its methods made goes with the last of them."
  (unless (or (ignore-errors (generic-function-methods (fdefinition name)))
              (declared-generic-p name))
    (ignore-errors (fmakunbound name))))

(defun remove-key (key)
  "Remove KEY from the image if its kind allows, and mark what was compiled against it."
  (let ((old (old-form key)))
    (when (remove-definition key)
      (strike-leftover key)
      (remhash key *overrides*)
      (when (member (first key) '(:method :slot-reader))
        (remove-generic-if-unused (second key)))
      (setf *has-synced* t)
      (push key (outcome-removed *outcome*))
      (mark-dependants key (if (eq (first key) :generic) :code (change-of key)) (cons key old)))))

(defun remove-leftovers (wanted-p)
  "Remove what has left the files for which WANTED-P is true. Return the keys."
  (loop for old in *leftovers*
        append (loop for key in (and (funcall wanted-p (entry-file (leftover-entry old)))
                                     (entry-definitions (leftover-entry old))
                                     (leftover-keys old))
                     for others = (entries-defining key)
                     do (cond ((some (lambda (entry) (not (eq (entry-state entry) :loaded)))
                                     others))
                              (others   ; the files had it twice
                               (mark-dependants key (change-of key) (cons key (old-form key)))
                               (strike-leftover key)
                               (mark-dirty (first (last others))))
                              ((not (present-p key)) (strike-leftover key))
                              ((not (may-have-moved-p key)) (remove-key key)))
                     when (member key (outcome-removed *outcome*)) collect key)))

(defun remove-functions-that-left (file)
  "Remove the functions and macros that an older text of FILE defined, and the present one does not.
That text is not known, but what was compiled from it names the file and its date."
  (let ((defined (mapcar #'key-symbol (mapcan #'entry-keys (tracked-entries file)))))
    (dolist (package (remove-duplicates (mapcar #'entry-package (tracked-entries file))))
      (do-symbols (symbol package)
        (when (and (eq package (symbol-package symbol)) (fboundp symbol)
                   (not (member symbol defined)))
          (let ((key (list (if (macro-function symbol) :macro :function) symbol)))
            (when (and (from-older-text-p key file) (not (alias-p symbol)))
              (remove-key key))))))))

;;; All files

(defun affects-reading-p (entry)
  (or (defines-p entry :package :export)
      (and (not (typep (entry-form entry) '(cons (eql in-package))))
           (or (eq (entry-role entry) :syntax)
               (and (or (effect-p entry) (defines-p entry :other))
                    (or (search "READTABLE" (string (first (entry-form entry))))
                        (tree-has-p (lambda (item)
                                      (or (member item '(*features* use-package import shadow))
                                          (member item *syntax-symbols*)))
                                    (entry-form entry))))))))

(defun settle-duplicates (entries)
  "Where one of ENTRIES is not the last to define something, have the last compiled after it."
  (dolist (entry entries)
    (dolist (key (entry-keys entry))
      (let ((all (and (member (first key) '(:function :macro :method :class :type))
                      (entries-defining key))))
        (when (rest all)
          (pushnew (first (last all)) (outcome-duplicated *outcome*))
          (mark-dirty (first (last all))))))))

(defun read-changed-files ()
  "Return (file . entries) for each that cannot be read: the entries are those before the fault."
  (let* ((changed (remove-if-not #'tracked-unread *tracked*))
         (unreadable (loop for file in changed
                           for before = (read-file file)
                           when before collect (cons file before))))
    (match-leftovers)
    (mapc #'note-reload (remove-if-not #'reloaded-by-hand-p changed))
    unreadable))

(defun prepare-to-read (file entries)
  "FILE may be unreadable only for lack of a package or a reader macro that it has just gained.
Load those among ENTRIES, which come before the fault, and return true if there were any."
  (let ((chosen (loop for entry in entries
                      do (setf (entry-file entry) file)
                      when (and (or (typep (entry-form entry)
                                           '(cons (member defpackage uiop:define-package)))
                                    (and (entry-early entry) (direct-keys (entry-form entry))))
                                (not (find (entry-form entry) (tracked-entries file)
                                           :key #'entry-form :test #'similar-p)))
                        collect entry))
        (*entries-by-key* (make-hash-table :test #'equal)) ; they are not the ledger's yet
        (*in-debugger* nil))
    ;; What they replace must be compiled again, should its text come back.
    (loop with keys = (mapcan (lambda (entry) (direct-keys (entry-form entry))) chosen)
          for old in (tracked-entries file)
          when (intersection keys (direct-keys (entry-form old)) :test #'equal)
            do (mark-dirty old))
    (and chosen
         (not (compile-entries file (subseq (tracked-text file) 0 (readable-end file entries))
                               entries chosen nil)))))

(defun readable-end (file entries)
  "The end of the top-level form that holds the last of ENTRIES."
  (let ((text (tracked-text file)) (last (first (last entries))))
    (or (and (entry-scene last) (search (format nil "~%(") text :start2 (entry-end last)))
        (entry-end last))))

(defun redo-early-users (compiled tried)
  "Mark, once each, those of COMPILED that took in the old version of a later one."
  (dolist (user (intersection (mapcan #'users-before compiled) compiled))
    (when (and (eq (entry-state user) :loaded) (not (shiftf (gethash user tried) t)))
      (mark-dirty user))))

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
               (setf (find-class name) nil)
               (mapc #'strike-leftover `((:class ,name) (:structure ,name)))))
    (dolist (batch (batches chosen))
      (unless (member file (outcome-failed *outcome*))
        (load-entries file batch)))
    (when (and (member :sbcl *features*) (not (eq before (outcome-obsolete *outcome*))))
      (mapc #'mark-dirty (remove-if-not (lambda (entry) (defines-p entry :structure)) chosen)))))

(defun apply-round (wanted-p run-p tried)
  "Read the changed files and apply what can be. Return true if anything was."
  (let* ((unreadable (read-changed-files))
         (removed (remove-leftovers wanted-p)))
    (flet ((ready ()
             (remove-if (lambda (entry)
                          (when (eq (entry-state entry) :new) ; a macro may have come since
                            (setf (entry-known-definitions entry) :unknown))
                          (or (tracked-unread (entry-file entry))
                              (member (entry-file entry) (outcome-failed *outcome*))
                              (not (or (eq (entry-state entry) :dirty)
                                       (funcall wanted-p (entry-file entry))))
                              (and (effect-p entry) (not (funcall run-p entry)))))
                        (pending-entries))))
      (let* ((ready (ready))
             ;; A change to a package alters what the other changes say, so it goes first, alone.
             (packages (remove-if-not (lambda (entry) (defines-p entry :package)) ready))
             (reached (and (not packages)
                           (progn (settle-duplicates ready)
                                  (prog1 (mapcan #'mark-dependants-of (ready))
                                    (settle-duplicates (ready))))))
             (chosen (or packages (ready))))
        (loop for file in (remove-duplicates (mapcar #'entry-file chosen) :from-end t)
              for own = (remove file chosen :key #'entry-file :test-not #'eq)
              until (load-changing-layouts file own))
        (redo-early-users chosen tried)
        (when (or (find-if #'package-key-p removed)
                  (some (lambda (entry)
                          (and (eq (entry-state entry) :loaded) (affects-reading-p entry)))
                        chosen)
                  (find :syntax reached :key #'entry-role))
          (dolist (file *tracked*)
            (setf (tracked-unread file) t)))
        (or chosen removed
            (loop for (file . entries) in unreadable
                  for count = (length entries)
                    thereis (and (funcall wanted-p file)
                                 (not (eql count (shiftf (gethash file tried) count)))
                                 (prepare-to-read file entries))))))))

(defun apply-changes (&key (wanted-p (constantly t)) (run-p (constantly nil)))
  "Bring the image in line with the files for which WANTED-P is true. A changed form that defines
nothing is run only if RUN-P is true of it. Return an OUTCOME."
  (let ((*outcome* (make-outcome))
        (tried (make-hash-table)))
    (dolist (file *tracked*)
      (unless (tracked-unread file)
        (setf (tracked-problem file) nil)))
    (loop repeat 20 while (apply-round wanted-p run-p tried))
    (dolist (file (remove-duplicates (mapcar #'entry-file (outcome-recompiled *outcome*))))
      (when (and (tracked-unknown file) (not (tracked-problem file)))
        (remove-functions-that-left file)))
    *outcome*))

(defun replaced-p (key)
  "True if KEY was removed only for its name to become another kind of function."
  (and (member (first key) '(:function :macro :generic)) (fboundp (second key))))

(defun outcome-text (outcome &optional unsaid)
  "What OUTCOME did, in a line or two. The entries UNSAID are those that the agent asked for."
  (let* ((compiled (set-difference (outcome-compiled outcome) unsaid))
         (removed (remove-if #'replaced-p (reverse (outcome-removed outcome))))
         (orphans (loop for key in removed
                        for symbol = (key-symbol key)
                        when (and symbol
                                  (member (first key)
                                          '(:function :macro :generic :method :slot-reader
                                            :structure-function))
                                  (not (fboundp (second key))))
                          append (remove-if (lambda (entry) ; a slot's name is no call
                                              (defining-form `(:class ,(third key)) entry))
                                            (callers symbol)))))
    (flet ((in-order (entries) (sort (remove-duplicates (copy-list entries)) #'entry<)))
      (findings-text
       (finding (in-order (remove-if #'effect-p compiled)) "Compiled ~a")
       (finding (in-order (remove-if-not #'effect-p compiled)) "Ran ~a")
       (finding removed "Removed ~a" #'key-label)
       (finding (in-order (remove-if (lambda (entry) (defines-p entry :proclamation))
                                     (set-difference (outcome-recompiled outcome)
                                                     (append unsaid compiled))))
                "Recompiled ~a")
       (finding (outcome-reset outcome) "Reset ~a" #'key-label)
       (and (outcome-obsolete outcome)
            (finding (remove-if-not (lambda (entry) (defines-p entry :structure))
                                    (outcome-compiled outcome))
                     "Old instances of ~a no longer work"))
       (finding (outcome-duplicated outcome)
                "Defined more than once, and as in a build the last wins: ~a" #'placed-label)
       (finding (in-order (append orphans (outcome-broken outcome)))
                "Now broken: ~a" #'placed-label)))))
