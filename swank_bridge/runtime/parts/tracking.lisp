;;;; Which files the ledger follows, and noticing that ASDF or LOAD has loaded one.
;;;;
;;;; Nothing hooks into ASDF. Its record of when it loaded each file is enough, and works the same
;;;; whether the agent or the person loaded it, and whether before or after we came.

(in-package #:swank-bridge-runtime)

(defvar *followed-systems* (make-hash-table :test #'equal) "True for the name of each.")
(defvar *unloaded-systems* '() "Those in the followed folders that have not been loaded yet.")
(defvar *components* '() "The files of the followed systems at the last look.")
(defvar *folders* '() "Those that hold a followed file.")
(defvar *system-count* 0)

(defun follow-folder (name)
  (when name
    (let ((folder (true-folder name)))
      (unless (member folder *roots* :test #'string=)
        (setf *roots* (append *roots* (list folder))
              *system-count* nil)))))

(defun followed-path-p (path)
  (let ((name (and path (uiop:native-namestring path))))
    (and name (some (lambda (root) (belongs-to-p root name)) *roots*))))

(defun followed-name-p (name) (gethash name *followed-systems*))

(defun system-count () (hash-table-count (system-table)))

(defun systems-changed-p ()
  (or (not (eql *system-count* (system-count)))
      (some #'loaded-at *unloaded-systems*)))

(defun note-folder-of (path)
  (pushnew (uiop:native-namestring (uiop:pathname-directory-pathname path)) *folders*
           :test #'string=))

(defun track (path)
  "The record of the file PATH, which is new if it was not followed."
  (let* ((path (or (probe-file path) path))
         (name (uiop:native-namestring path)))
    (or (gethash name *tracked-by-name*)
        (let ((file (make-tracked :path path :name name :order (+ 1000000 (length *tracked*)))))
          (note-folder-of path)
          (setf *tracked* (append *tracked* (list file))
                *watched-until* 0)
          ;; ORIGIN-FILE may have found that some other name of it was not followed.
          (maphash (lambda (name file) (unless file (remhash name *tracked-by-name*)))
                   *tracked-by-name*)
          (setf (gethash name *tracked-by-name*) file)))))

(defun follow-link (file)
  "If FILE's system names it by a symbolic link, go where that leads now."
  (let* ((link (and (tracked-component file) (asdf:component-pathname (tracked-component file))))
         (target (and link (not (equal link (tracked-path file))) (probe-file link))))
    (when target
      (note-folder-of link)
      (unless (equal target (tracked-path file))
        (note-folder-of target)
        (setf (tracked-path file) target
              (tracked-name file) (uiop:native-namestring target)
              (gethash (tracked-name file) *tracked-by-name*) file)))))

(defun untrack (file)
  (setf *tracked* (remove file *tracked*))
  (maphash (lambda (name other) (when (eq other file) (remhash name *tracked-by-name*)))
           *tracked-by-name*))

(defun forget-deleted-file (file)
  "No system lists FILE, and it is gone. What it defined now counts as if it had been evaluated."
  (dolist (entry (tracked-entries file))
    (when (eq (shiftf (entry-state entry) :gone) :loaded)
      (loop for (key . form) in (entry-definitions entry)
            when (and (present-p key) (not (entries-defining key)))
              do (setf (gethash key *overrides*) (gethash key *overrides* form)))))
  (untrack file))

(defun forget-what-is-deleted ()
  "Stop following the deleted files that no system has, and what was done in deleted packages."
  (flet ((deleted-p (file)
           (and (not (tracked-component file)) (tracked-read-text file)
                (not (file-stamp (tracked-name file))))))
    (mapc #'forget-deleted-file (remove-if-not #'deleted-p *tracked*)))
  (setf *leftovers* (remove-if-not (lambda (entry) (package-name (entry-package entry)))
                                   *leftovers* :key #'leftover-entry)
        *folders* (remove-if-not #'file-stamp *folders*)))

(defun tracked-file (path)
  (let ((true (probe-file path)))
    (and true (gethash (uiop:native-namestring true) *tracked-by-name*))))

;;; Taking note of what has been loaded

(defun note-kept-values (entry)
  "Remember where the value came from, for each of ENTRY's variables that keeps it."
  (loop for (key . form) in (entry-definitions entry)
        for leftover = (first (leftovers-of key))
        for old = (and leftover (leftover-entry leftover))
        for before = (or (gethash key *overrides*) (and old (defining-form key old)))
        when (and before (keeps-value-p key form))
          do (push (or (and old (assoc (second key) (entry-value-from old)))
                       (cons (second key) (third before)))
                   (entry-value-from entry))
             (setf (entry-outdated-by entry) (and old (entry-outdated-by old)))
             (pushnew entry *doubtful*)))

(defun note-loaded (entry)
  "The image now has ENTRY, in place of any earlier version."
  (dolist (key (or (entry-keys entry) (remove nil (list (assignment-key entry)))))
    (strike-leftover key)
    (remhash key *overrides*))
  (setf (entry-state entry) :loaded))

(defun note-first-load (file witnessed)
  "The image has FILE's entries, as far as we know. If we WITNESSED the load, we know."
  (setf (tracked-assumed file) (tracked-entries file))
  (dolist (entry (tracked-entries file))
    (setf (entry-state entry) :loaded)
    (when (listp (entry-known-definitions entry))
      (dolist (key (entry-keys entry))
        (when witnessed
          (remhash key *overrides*))
        (when (and (or witnessed (entry-early entry))
                   (or (not (present-p key)) (redefined-p key entry)))
          (setf (entry-unverifiable entry) t))))))

(defun note-reload (file)
  "All of FILE has been run again, so only its DEFVARs keep their values."
  (let ((changed (remove :loaded (tracked-entries file) :key #'entry-state)))
    (mapc #'mark-dependants-of changed)
    (mapc #'note-kept-values changed)
    (mapc #'note-loaded changed)
    (dolist (entry (tracked-entries file))
      (setf (entry-state entry) :loaded)
      (unless (typep (entry-form entry) '(cons (eql defvar)))
        (setf (entry-outdated-by entry) '() (entry-value-from entry) '()))
      (when (listp (entry-known-definitions entry))
        (dolist (key (entry-keys entry)) (remhash key *overrides*))))
    (setf (tracked-unknown file) nil
          *leftovers* (remove-if (lambda (old)
                                   (and (eq file (entry-file (leftover-entry old)))
                                        (null (entry-definitions (leftover-entry old)))))
                                 *leftovers*))))

(defun note-unknown (file)
  "FILE has changed since it was loaded, and we never saw what it held then."
  (setf (tracked-unknown file) t)
  (dolist (entry (tracked-entries file))
    (when (and (member (entry-state entry) '(:loaded :new))
               (or (entry-definitions entry) (entry-role entry)))
      (setf (entry-state entry) :loaded)
      (unless (or (entry-role entry)
                  (some (lambda (key) (and (present-p key) (redefined-p key entry)))
                        (entry-keys entry))
                  (and (let-p entry) (every #'present-p (entry-keys entry))))
        (set-state entry :dirty)))
    (when (effect-p entry)
      (setf (entry-state entry) :loaded))))

(defun from-older-text-p (key file)
  "True if the image's KEY says that it was compiled from FILE when that had another date."
  (destructuring-bind (&optional name emacs-text written) (ask-kind #'kind-origin key)
    (and written (not emacs-text) (eq file (origin-file name))
         (not (eql written (uiop:safe-file-write-date (tracked-path file)))))))

(defun compiled-from-another-p (file)
  "True if one of FILE's functions says that its source had another date."
  (loop for entry in (tracked-entries file)
          thereis (and (typep (entry-form entry) '(cons (eql defun)))
                       (from-older-text-p (first (entry-keys entry)) file))))

(defun reloaded-by-hand-p (file)
  "True if all of FILE's functions come from its present text, and we did not load that.
A person has then compiled and loaded it, as C-c C-k does."
  (let ((date (and (people) (uiop:safe-file-write-date (tracked-path file))))
        (functions (remove-if-not (lambda (entry) (typep (entry-form entry) '(cons (eql defun))))
                                  (tracked-entries file))))
    (and date functions (not (tracked-problem file)) (not (eql date (tracked-date file)))
         (loop for entry in functions
               for (name nil written) = (ask-kind #'kind-origin (first (entry-keys entry)))
               always (and (eql written date) (eq file (origin-file name))))
         (setf (tracked-date file) date))))

(defun loaded-as-it-is-p (file)
  "True if FILE has not changed since ASDF loaded it."
  (let* ((date (uiop:safe-file-write-date (tracked-path file)))
         (time (tracked-load-time file)))
    (and date (realp time)
         (or (< date time)
             (and (= date time)
                  (let ((source (exact-write-time (tracked-path file)))
                        (fasl (exact-write-time
                               (first (asdf:output-files 'asdf:compile-op
                                                         (tracked-component file))))))
                    (and source fasl (<= source fasl)))))
         (not (compiled-from-another-p file)))))

(defun reset-variables (file)
  "The bound variables to which loading all of FILE would give new values."
  (loop for entry in (tracked-entries file)
        append (loop for (key . form) in (entry-definitions entry)
                     when (and (eq (first form) 'defparameter) (present-p key)) collect key)))

(defun note-load (file witnessed &optional text)
  "FILE has been loaded whole: from TEXT, or else from the disk. If that was WITNESSED, return the
variables that it has reset."
  (let* ((again (tracked-read-text file))
         (known (and again witnessed (mapcan #'entry-keys (tracked-entries file)))))
    (look-at-disk file)
    (setf (tracked-text file) (or text (tracked-disk-text file))
          (tracked-date file) (uiop:safe-file-write-date (tracked-path file)))
    (read-file file)
    (cond ((tracked-problem file) (setf (tracked-unknown file) (not again)))
          ((not (or witnessed (loaded-as-it-is-p file))) (note-unknown file))
          (again (note-reload file))
          (t (note-first-load file witnessed)))
    (unless (or (tracked-problem file) (tracked-unknown file))
      (note-built-results file))
    (unless again
      (mapc #'mark-checked (tracked-entries file)))
    (setf (tracked-assumed file) '())
    (remove-if-not (lambda (key) (member key known :test #'equal))
                   (and known (reset-variables file)))))

;;; Systems

(defun prerequisites (component)
  "The siblings that COMPONENT depends on. One that cannot be found is NIL."
  (if (typep component 'asdf:system)
      (mapcar #'registered-system (dependencies component))
      (loop for needed in (asdf:component-sideway-dependencies component)
            for name = (dependency-name needed)
            collect (and name (asdf:find-component (asdf:component-parent component) name)))))

(defun build-order (components)
  "COMPONENTS, which are siblings, each after those that it depends on."
  (let ((unvisited (make-hash-table :test #'eq)) (ordered '()))
    (labels ((visit (component)
               (when (remhash component unvisited)
                 (mapc #'visit (prerequisites component))
                 (push component ordered))))
      (dolist (component components) (setf (gethash component unvisited) t))
      (mapc #'visit components))
    (reverse ordered)))

(defun wanted-component-p (component)
  (let ((feature (asdf/component:component-if-feature component)))
    (or (null feature) (uiop:featurep feature))))

(defun built-files (components &optional (arrange #'identity))
  "The Lisp files that building COMPONENTS loads as they are."
  (loop for component in (funcall arrange components)
        when (wanted-component-p component)
          append (typecase component
                   (asdf:parent-component (built-files (asdf:component-children component) arrange))
                   (asdf:cl-source-file (list component)))))

(defun system-folder-path (system)
  (or (asdf:system-source-file system) (ignore-errors (asdf:component-pathname system))))

(defun followed-systems ()
  "The systems in the followed folders that have been loaded."
  (when (systems-changed-p)
    (setf *system-count* (system-count)
          *unloaded-systems* '())
    (loop for system in (mapcar #'registered-system (asdf:registered-systems))
          for name = (asdf:component-name system)
          when (and (not (followed-name-p name))
                    (followed-path-p (system-folder-path system)))
            do (if (loaded-at system)
                   (setf (gethash name *followed-systems*) t)
                   (push system *unloaded-systems*))))
  (loop for name being the hash-keys of *followed-systems*
        if (registered-system name)
          collect it
        else
          do (remhash name *followed-systems*)))

(defun generated-p (component)
  "True if what ASDF compiles for COMPONENT is not the file itself."
  (not (equal (list (asdf:component-pathname component))
              (ignore-errors (asdf:input-files 'asdf:compile-op component)))))

(defun enlist (file component)
  "A system has FILE as COMPONENT. If it was only ever edited, the rest of it is still to load."
  (setf (tracked-component file) component)
  (dolist (entry (shiftf (tracked-assumed file) '()))
    (when (and (eq (entry-state entry) :loaded) (not (loaded-at component)))
      (setf (entry-unverifiable entry) nil)
      (set-state entry :new))))

(defun delist (file)
  "No system has FILE now. If its system has dropped it, its definitions have left the files.
If ASDF has only been told to forget the system, they stay."
  (let ((system (asdf:component-system (shiftf (tracked-component file) nil))))
    (setf (tracked-load-time file) nil)
    (when (or (registered-system (asdf:component-name system)) (not (tracked-read-text file)))
      (match-entries file '())
      (untrack file))))

(defun list-system-files (systems)
  "Follow the files of SYSTEMS, in the order of a build."
  (let ((before (remove-if-not #'tracked-component *tracked*))
        (listed (loop for component in (built-files systems #'build-order)
                      for order from 0
                      for file = (and (not (generated-p component))
                                      (track (asdf:component-pathname component)))
                      when file
                        do (setf (tracked-order file) order)
                           (enlist file component)
                        and collect file)))
    (loop for file in (remove-if-not (lambda (file) (member file listed)) before)
          with furthest = -1
          do (if (< (tracked-order file) furthest)
                 (dolist (entry (tracked-entries file))
                   (mark-unchecked entry :moved t)
                   (push entry *newly-needing*))
                 (setf furthest (tracked-order file))))
    (mapc #'delist (remove-if-not #'tracked-component (set-difference *tracked* listed)))
    (setf *tracked* (stable-sort *tracked* #'< :key #'tracked-order))))

(defun look-at-systems (witnessed &optional rearranged)
  "Follow the systems that have been loaded, and take note of the files that ASDF has loaded.
Return the variables that those have reset, as NOTE-LOAD does."
  (let* ((systems (followed-systems))
         (components (built-files systems)))
    (when (or (not (equal components (shiftf *components* components))) rearranged)
      (list-system-files systems))
    (loop for file in *tracked*
          for time = (and (tracked-component file) (loaded-at (tracked-component file)))
          if (and time (not (eql time (shiftf (tracked-load-time file) time))))
            append (note-load file witnessed)
          else if (and (tracked-component file) (not (tracked-read-text file))
                       (not (tracked-unknown file)))
                 do (setf (tracked-unread file) t)))) ; it is new in its system

;;; System definitions

(defvar *system-files* '() "A TRACKED for each .asd file of a followed system. None has entries.")
(defvar *dependencies-in-doubt* nil "True from a change to a system until its needs are found met.")

(defun look-at-system-files ()
  "Follow the .asd files of the followed systems, and notice changes to them."
  (flet ((start-following (path)
           (let ((file (make-tracked :path path :name (uiop:native-namestring path))))
             (look-at-disk file)
             (note-folder-of path)
             (setf (tracked-unread file) nil
                   *watched-until* 0)
             file)))
    (setf *system-files*
          (loop for path in (remove-duplicates (mapcar #'asdf:system-source-file (followed-systems))
                                               :test #'equal)
                when path
                  collect (or (find path *system-files* :key #'tracked-path :test #'equal)
                              (start-following path)))))
  (mapc #'look-at-disk *system-files*))

(defun all-dependencies ()
  (loop for system in (followed-systems)
        append (loop for name in (dependencies system)
                     collect (cons (asdf:component-name system) name))))

(defun load-system-file (file)
  (setf *dependencies-in-doubt* t
        (tracked-problem file)
        (if (tracked-text file)
            (handler-case (progn (quietly (lambda () (asdf:load-asd (tracked-path file)))) nil)
              (error (condition)
                (format nil "~a cannot be loaded: ~a"
                        (file-label file) (one-line (report condition 200)))))
            (format nil "~a is missing" (file-label file)))
        (tracked-unread file) (and (tracked-problem file) t)))

(defun infer-dependencies-again (file)
  "Have ASDF read the DEFPACKAGE of FILE again, if that is what says which systems it needs."
  (let ((system (and (tracked-component file) (asdf:component-system (tracked-component file)))))
    (when (typep system 'asdf:package-inferred-system)
      (ignore-errors (find-system (asdf:component-name system))))))
