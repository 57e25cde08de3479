;;;; How the image differs from what its files would build.

(in-package #:swank-bridge-runtime)

(defun finding (items control &optional (label #'entry-label))
  (and items (format nil control (list-text items label))))

(defun join-texts (&rest texts)
  (and (some #'identity texts) (format nil "~{~a~^ ~}" (remove nil texts))))

(defun findings-text (&rest findings)
  (let ((all (remove nil findings)))
    (and all (format nil "~{~a.~^ ~}" all))))

(defun say (kind text)
  (when text
    (tell *job* kind :text text)))

(defun placed-label (entry)
  (format nil "~a at ~a" (entry-label entry) (entry-place entry)))

;;; What the files have and the image lacks

(defun troubled-files ()
  (remove-if-not #'tracked-problem (append *system-files* *tracked*)))

(defun problems-text (&optional (files (troubled-files)))
  (finding files "~a" #'tracked-problem))

(defun unremoved-keys ()
  "The keys that have left the files, and that the image still has."
  (loop for old in *leftovers*
        append (remove-if (lambda (key)
                            (or (null (entry-definitions (leftover-entry old)))
                                (entries-defining key)
                                (not (present-p key))))
                          (leftover-keys old))))

(defun removable-p (key) (kind-remove (key-kind key)))

(defun lag-text ()
  "What a sync would do, or could not."
  (let ((pending (remove-if (lambda (entry)
                              (or (entry-role entry) (tracked-problem (entry-file entry))))
                            (pending-entries))))
    (findings-text
     (finding (troubled-files) "~a, so the image has its old code" #'tracked-problem)
     (finding (remove-if #'tracked-problem (remove-if-not #'tracked-unread *system-files*))
              "Changed, and not read again: ~a" #'file-label)
     (finding (remove-if-not #'tracked-unknown (remove-duplicates (mapcar #'entry-file pending)))
              "What ~a held when it was loaded is not known, and it has changed since" #'file-label)
     (finding (remove-if (lambda (entry) (or (effect-p entry) (tracked-unknown (entry-file entry))))
                         pending)
              "Newer in the files: ~a")
     (finding (remove-if-not #'removable-p (unremoved-keys)) "Gone from the files: ~a" #'key-label)
     (finding (remove-if-not #'effect-p pending) "Changed and not run, since it defines nothing: ~a"
              #'placed-label))))

;;; What a sync cannot make equal

(defun plainly-the-value-p (form name)
  (and (constantp form) (equal (symbol-value name) (ignore-errors (eval form)))))

(defun kept-variables (entry)
  "ENTRY's variables whose values came from another form than the one that it has."
  (loop for (name . from) in (entry-value-from entry)
        for form = (third (defining-form `(:variable ,name) entry))
        unless (or (similar-p from form) (not (boundp name)) (plainly-the-value-p form name))
          collect `(:variable ,name)))

(defun defined-object (key)
  (and (present-p key)
       (case (first key)
         (:function (fdefinition (second key)))
         (:macro (macro-function (second key)))
         (:constant (symbol-value (second key))))))

(defun note-guarded (entry)
  "ENTRY is about to be loaded. If it defines under a condition, note what it ought to replace."
  (when (typep (entry-form entry) '(cons (member if when unless)))
    (pushnew entry *doubtful*)
    (setf (entry-guarded entry)
          (loop for (key . form) in (entry-definitions entry)
                when (and (defined-object key)
                          (not (and (eq (first key) :constant)
                                    (similar-p (third form) (third (old-form key))))))
                  collect (cons key (defined-object key))))))

(defun unreplaced-keys (entry)
  (loop for (key . object) in (entry-guarded entry)
        when (eql object (defined-object key)) collect key))

(defun outdated-p (entry)
  "True unless all that ENTRY was run with has been changed back."
  (loop for (key . form) in (entry-outdated-by entry)
          thereis (not (cond ((eq (first key) :result) (still-returns-p (second key) form))
                             ((eq form :unused))
                             (t (let ((now (last-definer key)))
                                  (similar-p form (and now (defining-form key now)))))))))

(defun residue-text (&optional (entries *doubtful*) (leftovers *leftovers*) (files *tracked*))
  "How ENTRIES, LEFTOVERS and FILES differ from a fresh build, though they are synced."
  (let ((entries (remove :loaded (remove-duplicates entries) :key #'entry-state :test-not #'eq))
        (*leftovers* leftovers))
    (apply #'findings-text
           (finding (mapcan #'kept-variables entries)
                    "The old value is kept, where a fresh build would have the file's: ~a"
                    #'key-label)
           (finding (mapcan #'unreplaced-keys entries)
                    "Its condition was false here, so the image has the old version: ~a"
                    #'key-label)
           (finding (remove-if-not #'outdated-p entries)
                    "Not run again, though code that it uses has changed: ~a" #'placed-label)
           (finding (remove-if-not #'entry-warned entries) "ASDF would fail on the warning in ~a")
           (finding (remove-if-not #'live-p *repeated*)
                    "Run again, so what it adds to a list is there twice: ~a")
           (finding (remove-if #'removable-p (unremoved-keys))
                    "Gone from the files, but kept in the image: ~a" #'key-label)
           (finding (remove-if (lambda (entry)
                                 (or (entry-definitions entry)
                                     (and (assignment-key entry)
                                          (find (assignment-key entry) *pending*
                                                :key #'assignment-key :test #'equal))))
                               (mapcar #'leftover-entry leftovers))
                    "Gone from the files, but what it did is not undone: ~a")
           (loop for file in (remove-if-not #'tracked-unknown files)
                 repeat 3
                 collect (format nil "What ~a held when it was loaded is not known, so only its ~
                                      definitions were compiled. lisp_compile on the file runs ~
                                      all of it~@[, and resets ~a~]"
                                 (file-label file)
                                 (finding (reset-variables file) "~a" #'key-label))))))

;;; What was defined past the files

(defun built-entry (key)
  "The entry whose version of KEY a build ends with, or NIL."
  (find-if #'tracked-component (entries-defining key) :key #'entry-file :from-end t))

(defun project-package-p (package)
  (and package (built-entry `(:package ,(package-name package)))))

(defun concerns-project-p (key)
  "True if the project's code could notice KEY, or if KEY is in one of its packages."
  (case (first key)
    (:package nil)
    ((:export :import :shadow :use :nickname) (project-package-p (find-package (third key))))
    (:test (project-package-p (third key)))
    (t (some (lambda (symbol)
               (and symbol (symbolp symbol)
                    (or (project-package-p (symbol-package symbol))
                        (some (lambda (one) (tracked-component (entry-file (car one))))
                              (mentioners symbol)))))
             (cons (key-symbol key) (and (eq (first key) :method) (fourth key)))))))

(defun evaluated-functions ()
  "The functions that the files mention, and that came from no file."
  (loop for symbol being the hash-keys of *mentioners*
        for function = (and (fboundp symbol) (or (macro-function symbol) (fdefinition symbol)))
        for origin = (and function (not (typep function 'generic-function))
                          (ignore-errors (origin-of function)))
        when (and origin (null (first origin))) collect (cons symbol function)))

(defvar *functions-made-by-files* '() "Those that a load or a test run has made with EVAL.")

(defun accept-evaluated-functions (&optional except)
  (setf *functions-made-by-files* (set-difference (mapcar #'cdr (evaluated-functions)) except)))

(defun unfiled-functions ()
  (remove-if (lambda (one) (member (cdr one) *functions-made-by-files*)) (evaluated-functions)))

(defun unfiled-keys ()
  "What the image has, the project could notice, and no system's file defines."
  (remove-if-not
   (lambda (key) (and (present-p key) (not (built-entry key)) (concerns-project-p key)))
   (append (loop for key being the hash-keys of *overrides* collect key)
           (loop for file in (remove-if #'tracked-component *tracked*)
                 append (mapcan #'entry-keys (tracked-entries file)))
           (loop for (symbol) in (unfiled-functions)
                 collect (list (if (macro-function symbol) :macro :function) symbol)))))

(defun altered-keys ()
  "The files' definitions that somebody has replaced in the image, and those that they removed."
  (loop for key being the hash-keys of *entries-by-key* using (hash-value entries)
        for entry = (if (rest entries) (built-entry key) (first entries))
        when (and entry (eq (entry-state entry) :loaded) (tracked-component (entry-file entry))
                  (kind-present (key-kind key)))
          if (present-p key)
            when (redefined-p key entry) collect key into redefined end
          else if (and (removable-p key) (not (entry-unverifiable entry))
                       (eq (entry-form entry) (defining-form key entry)))
                 collect key into missing
        finally (return (values redefined missing))))

(defun too-late-definitions ()
  "The entries that a build may need before it has them. What is found in order is not asked again."
  (loop with settled = (not (or (pending-entries) (troubled-files)))
        for entry in (loop for entry being the hash-keys of *unchecked* collect entry)
        for late = (and (live-p entry) (out-of-order entry))
        when (and settled (not late)) do (mark-checked entry)
        append late))

(defun doubled-definitions ()
  "The entries that define a function or macro that their file has defined already."
  (loop for key being the hash-keys of *entries-by-key* using (hash-value entries)
        when (and (rest entries) (member (first key) '(:function :macro)))
          append (loop for (entry next) on (entries-defining key)
                       when (and next (eq (entry-file entry) (entry-file next))
                                 (tracked-component (entry-file entry))
                                 (every (lambda (one) (direct-keys (entry-form one)))
                                        (list entry next)))
                         collect next)))

;;; What the image has and a build would lack

(defun function-file (symbol)
  (and (fboundp symbol)
       (first (ignore-errors (origin-of (or (macro-p symbol) (fdefinition symbol)))))))

(defun package-file (package)
  "The file that made PACKAGE, or else that of one of the functions that it exports."
  (or #+sbcl (first (origin-of (sb-impl::package-source-location package)))
      (loop for symbol being the external-symbols of package
              thereis (and (eq package (symbol-package symbol)) (function-file symbol)))))

(defun libraries-with (file)
  "The names of the loaded systems whose folder has FILE, unless that is followed."
  (loop with true = (and file (not (origin-file file))
                         (ignore-errors (uiop:native-namestring (truename file))))
        for name in (and true (set-difference (asdf:already-loaded-systems) '("asdf" "uiop")
                                              :test #'string=))
        when (in-folder-of-p (registered-system name) true) collect name))

(defun in-folder-of-p (system name)
  (let ((folder (and system (asdf:system-source-directory system))))
    (and folder (prefix-p (uiop:native-namestring folder) name))))

(defun named-packages (form)
  "The packages that FORM, if it defines one, takes names from."
  (loop for (option . names) in (and (typep form '(cons (member defpackage uiop:define-package)))
                                     (remove-if-not #'consp (cddr form)))
        append (case option
                 ((:use :mix :use-reexport :mix-reexport) names)
                 ((:import-from :shadowing-import-from) (list (first names)))
                 (:local-nicknames (mapcar #'second (remove-if-not #'consp names))))))

(defun needed-packages (entry)
  (remove nil (remove-duplicates
               (append (mapcar #'symbol-package (remove-if #'system-p (mentioned-symbols entry)))
                       (loop for name in (named-packages (entry-form entry))
                             collect (ignore-errors (find-package name)))))))

(defun entry-system (entry)
  (uiop:if-let (component (tracked-component (entry-file entry)))
    (asdf:component-system component)))

(defun unlisted-system (names package entry)
  "One of NAMES, the systems that may give ENTRY what it has of PACKAGE, if its own system depends
on none. Code that a build has got through may load it in some other way, so that is trusted."
  (let ((system (entry-system entry)))
    (and names
         (not (intersection names (mapcar #'first (dependency-graph system #'registered-system))
                            :test #'string=))
         (loop for other in (all-entries)
               never (and (eq system (entry-system other)) (not (member other *newly-needing*))
                          (member package (needed-packages other))))
         (first (sort names #'< :key #'length)))))

(defun package-lack (package entry)
  "Why a build would not have what ENTRY uses of PACKAGE, or NIL."
  (flet ((unlisted (names)
           (uiop:if-let (name (unlisted-system names package entry))
             (format nil "~a, which its system does not depend on" name))))
    (let ((maker (first (entries-defining `(:package ,(package-name package))))))
      (cond ((null maker)
             (loop for file in (remove-duplicates
                                (cons (package-file package)
                                      (loop for symbol in (mentioned-symbols entry)
                                            when (eq package (symbol-package symbol))
                                              collect (function-file symbol)))
                                :test #'equal)
                     thereis (unlisted (libraries-with file))))
            ((not (member (entry-system maker) (list nil (entry-system entry))))
             (unlisted (list (asdf:component-name (entry-system maker)))))
            ((entry< entry maker)
             (format nil "package ~(~a~), which comes later" (package-name package)))))))

(defun lacking-text (entry)
  "What a build would not have when it reads ENTRY, or NIL."
  (loop for package in (and (live-p entry) (entry-system entry) (needed-packages entry))
        for lack = (package-lack package entry)
        when lack return (format nil "~a uses ~a" (placed-label entry) lack)))

(defun dangling-imports ()
  "Each DEFPACKAGE that imports a name which a sync has removed, and which no earlier form has."
  (loop for key being the hash-keys of *entries-by-key* using (hash-value entries)
        for entry = (and (eq (first key) :import) (first entries))
        for symbol = (and entry (present-p key) (find-symbol (second key) (third key)))
        when (and symbol (typep (entry-form entry) '(cons (eql defpackage)))
                  (loop for removed being the hash-keys of *removed-forms*
                          thereis (eq symbol (key-symbol removed)))
                  (not (external-p symbol)) (not (defined-p symbol))
                  (notany (lambda (one) (entry< (car one) entry)) (mentioners symbol)))
          collect (format nil "~a imports ~(~a~), which is gone" (placed-label entry) symbol)))

(defun check-dependencies (components)
  "Signal an error if ASDF cannot meet a dependency of COMPONENTS, which are siblings, or within."
  (loop for (component . later) on (build-order components)
        when (wanted-component-p component)
          do (dolist (needed (asdf:component-sideway-dependencies component))
               (when (member (asdf/find-component:resolve-dependency-spec component needed) later)
                 (error "~a and ~a depend on each other." (asdf:component-name component) needed)))
             (when (typep component 'asdf:parent-component)
               (check-dependencies (asdf:component-children component)))))

(defun unmet-dependencies ()
  (when (and *dependencies-in-doubt* (notany #'tracked-problem *system-files*))
    (handler-case (progn (quietly (lambda () (check-dependencies (followed-systems))))
                         (setf *dependencies-in-doubt* nil))
      (error (condition) (list (report-clause condition 200))))))

(defun lacking-libraries ()
  (let ((found (loop for entry in *newly-needing*
                     for text = (lacking-text entry)
                     when text collect (cons entry text))))
    (setf *newly-needing* (mapcar #'car found))
    (mapcar #'cdr found)))

(defvar *pushed-features* '() "Those that the agent has added.")

(defun experimental-features ()
  (remove-if-not (lambda (feature)
                   (and (member feature *features*)
                        (some (lambda (file)
                                (search (symbol-name feature) (or (tracked-text file) "")
                                        :test #'char-equal))
                              *tracked*)))
                 *pushed-features*))

(defun drift-text ()
  "Every way in which the image is known to differ from a fresh build, or NIL."
  (multiple-value-bind (redefined missing) (altered-keys)
    (join-texts
     (lag-text)
     (findings-text
      (finding redefined "Not as in the files: ~a" #'key-label)
      (finding missing "Removed from the image: ~a" #'key-label)
      (finding (unfiled-keys) "In no file that a system lists: ~a" #'key-label)
      (finding (too-late-definitions) "A fresh build may need it before it has it: ~a"
               #'placed-label)
      (finding (append (unmet-dependencies) (lacking-libraries) (dangling-imports))
               "A fresh build would fail: ~a" #'identity)
      (finding (experimental-features) "Only the image has the feature ~a" #'brief)
      #+sbcl (finding (doubled-definitions) "Defined twice in one file, which fails a build: ~a"
                      #'placed-label)
      (finding (remove-if-not #'sent-apart-p *tracked*)
               "The Lisp's machine has another version of ~a" #'file-label))
     (residue-text))))

(defun assigned-variables ()
  "The files' variables that still hold what an agent's own form has assigned to them."
  (loop for saved in (loop for change in *changes*
                           unless (eq (change-source change) :file) append (change-cells change))
        for key = (saved-key saved)
        for entry = (and (eq (first key) :variable) (boundp (second key)) (built-entry key))
        when (and entry (same-state-p (saved-after saved) (cell-state key))
                  (not (redefined-p key entry))
                  (not (plainly-the-value-p (third (defining-form key entry)) (second key))))
          collect key into keys
        finally (return (remove-duplicates keys :test #'equal))))

(defun note-blind-spots ()
  "A clean build has none, since its Lisp has only what the files made."
  (say :note (finding (assigned-variables)
                      "Assigned by an evaluation, which a fresh build would lack: ~a." #'key-label))
  (when (and *tracked* (not (origin-of #'origin-of)) (not (get 'clean-build :prepared)))
    (tell *job* :note
          :text (format nil "This Lisp cannot tell what somebody else has redefined, or what ~
                             running code has. clean=true gives the result of the files alone."))))

(defun sent-apart-p (file)
  "True if the bridge has sent a text for FILE that is not what the image's disk has."
  (and (tracked-component file) (not (equal (tracked-text file) (tracked-disk-text file)))))

;;; Keeping experiments out of ASDF's cache

(defvar *proclaimed* nil "True once the agent has set the compiler's policy or the syntax.")

(defun experimental-names ()
  "The names that mean something else in the image than in a fresh build, and their users'."
  (let ((keys (append (loop for key being the hash-keys of *overrides* using (hash-value form)
                            for entry = (built-entry key)
                            when (or (null entry) (redefined-p key entry)) collect key)
                      (altered-keys) (unremoved-keys))))
    (mapcar #'symbol-name
            (closure (lambda (symbol)
                       (loop for (entry) in (mentioners symbol)
                             append (entry-symbols entry)))
                     (remove nil (mapcar #'key-symbol keys))))))

(defun discard-experimental-fasls (sources)
  "Delete the cached fasl of each of SOURCES, just compiled, that an experiment may have affected."
  (let ((names (and sources (experimental-names))))
    (dolist (source (and (or names *proclaimed*) sources))
      (let ((text (or (ignore-errors (file-text source)) "")))
        (when (or *proclaimed* (some (lambda (name) (word-in-text-p name text)) names))
          (uiop:delete-file-if-exists
           (asdf:apply-output-translations (compile-file-pathname source))))))))

(defun word-in-text-p (name text)
  (flet ((boundary-p (at) (or (not (< -1 at (length text))) (find (char text at) "()'`,@:#|\"")
                              (char<= (char text at) #\Space))))
    (loop for at = (search name text :test #'char-equal)
            then (search name text :test #'char-equal :start2 (1+ at))
          while at
            thereis (and (boundary-p (1- at)) (boundary-p (+ at (length name)))))))
