;;;; Applying the ledger's pending changes to the image, round by round.

(in-package #:swank-bridge-runtime)

(defun affects-reading-p (entry)
  (or (defines-names-p entry)
      (and (not (typep (entry-form entry) '(cons (eql in-package))))
           (or (eq (entry-role entry) :syntax)
               (and (or (effect-p entry) (defines-p entry :other))
                    (or (search "READTABLE" (string (first (entry-form entry))))
                        (tree-has-p (lambda (item)
                                      (or (member item '(*features* use-package import shadow))
                                          (member item *syntax-symbols*)))
                                    (entry-form entry))))))))

(defun versions (key)
  "The entries that define KEY, if there are several and each takes the place of the one before."
  (and (rest (gethash key *entries-by-key*))
       (member (first key) '(:function :macro :compiler-macro :setf-expander :symbol-macro
                             :method :class :type :object-type))
       (let ((all (entries-defining key)))
         (and (rest all) all))))

(defun bring-back-earlier-versions (entries)
  "Where one of ENTRIES takes in a definition that a later one replaces, have the version that a
build has at that place compiled before it."
  (loop for key in (and entries (loop for key being the hash-keys of *entries-by-key*
                                      using (hash-value all) when (rest all) collect key))
        for all = (versions key)
        for last = (first (last all))
        when (and all (not (redefined-p key last)))
          do (dolist (link (links-to last))
               (loop for (user) in (append (and (eq (change-of key) :code) (moments link :expand))
                                           (moments link :run))
                     for version = (find user all :test-not #'entry< :from-end t)
                     when (and version (not (eq version last)) (member user entries))
                       do (mark-dirty version)
                          (mark-dirty last)))))

(defun settle-moved-versions ()
  "Where one of several versions has moved, another may be the last now."
  (dolist (entry (remove-if-not #'live-p (shiftf *moved* '())))
    (dolist (key (and (listp (entry-known-definitions entry)) (entry-keys entry)))
      (let ((last (first (last (versions key)))))
        (when (and last (not (redefined-p key last)) (mark-dirty last))
          (mark-dependants key (change-of key) (cons key :lost) last))))))

(defun settle-duplicates (entries)
  "Where one of ENTRIES is not the last to define something, have the last compiled after it."
  (bring-back-earlier-versions entries)
  (dolist (key (mapcan #'entry-keys entries))
    (let ((last (first (last (versions key)))))
      (when last
        (pushnew last (outcome-duplicated *outcome*))
        (mark-dirty last)))))

(defun settle-amendments (entries)
  "A DEFINE-OBJECT wipes out its amendments, and nothing else does. So where one of ENTRIES is
either, have the type and all of them compiled."
  (loop for (kind name) in (append (mapcan #'entry-keys entries)
                                   (remove :amendment (unremoved-keys) :key #'first :test-not #'eq))
        for type = (and (member kind '(:object-type :amendment))
                        (entries-defining `(:object-type ,name)))
        when type
          do (mapc #'mark-dirty (append type (entries-defining `(:amendment ,name))))
             (strike-leftover `(:amendment ,name))))

(defun mark-all-unread ()
  (dolist (file *tracked*)
    (setf (tracked-unread file) t)))

(defun read-changed-files ()
  "Return (file . entries) for each that cannot be read: the entries are those before the fault."
  (let* ((changed (remove-if-not #'tracked-unread *tracked*))
         (unreadable (loop for file in changed
                           for before = (read-file file)
                           when before collect (cons file before))))
    (match-leftovers)
    (dolist (file (remove-if-not #'reloaded-by-hand-p changed))
      (note-reload file)
      (note-built-results file))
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

(defun held-back-p (entry)
  (and (not (eq (entry-state entry) :dirty))
       (member (entry-form entry) *held-back* :test #'similar-p)))

(defun apply-round (wanted-p run-p tried)
  "Read the changed files and apply what can be. Return true if anything was."
  (let* ((unreadable (read-changed-files))
         (removed (remove-leftovers wanted-p)))
    (mark-callers-of-replacements)
    (settle-moved-versions)
    (flet ((ready ()
             (remove-if (lambda (entry)
                          (when (eq (entry-state entry) :new) ; a macro may have come since
                            (setf (entry-known-definitions entry) :unknown))
                          (or (tracked-unread (entry-file entry))
                              (held-back-p entry)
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
                                    (settle-amendments (ready))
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
          (mark-all-unread))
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
    (loop repeat 100 while (apply-round wanted-p run-p tried))
    (dolist (file (remove-duplicates (mapcar #'entry-file (outcome-recompiled *outcome*))))
      (when (and (tracked-unknown file) (not (tracked-problem file)))
        (remove-functions-that-left file)))
    *outcome*))
