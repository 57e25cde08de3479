;;;; Following a rename, which the bridge has made in the files.
;;;;
;;;; The new symbol takes over the old one's place in each package, and its value, class or generic
;;;; function. The forms that mention it are then compiled again. The old symbol leaves its package
;;;; and keeps its meaning, so that closures, data and running threads that have it go on working.

(in-package #:swank-bridge-runtime)

;;; The symbols

(defun successor (old name)
  "The symbol to be called NAME. If OLD has come from one of that name, data may still have it."
  (let* ((home (symbol-package old))
         (former (get old 'renamed-from))
         (present (multiple-value-bind (symbol status) (find-symbol name home)
                    (and status (eq (symbol-package symbol) home) symbol))))
    (cond ((member old (package-shadowing-symbols home))
           (shadow name home)
           (find-symbol name home))
          ((and former (string= former name) (null (symbol-package former))
                (not (and present (slot-name-p present))))
           former)
          (present)
          (t (make-symbol name)))))

(defun hand-over-packages (old new stays)
  "Put NEW wherever OLD is, and take OLD out. If it STAYS, then only in its own package."
  (let* ((home (symbol-package old))
         (places (loop for package in (cons home (remove home (packages-with old)))
                       collect (list package (status-in package old)
                                     (member old (package-shadowing-symbols package))))))
    (loop for (package) in places
          for other = (find-symbol (symbol-name new) package)
          when (and other (not (eq other new)) (eq (symbol-package other) package))
            do (unintern other package))
    (loop for (package status shadows) in places
          do (cond (shadows (shadowing-import (list new) package))
                   ((not (eq status :inherited)) (import (list new) package))))
    (loop for (package status) in places
          when (eq status :external)
            do (export (list new) package)
               (unexport (list old) package))
    (loop for (package) in (reverse places)
          unless (and stays (eq package home)) do (unintern old package))))

(defun function-name-pairs (old new) `((,old ,new) ((setf ,old) (setf ,new))))

(defun hand-over-meaning (old new)
  "Until its forms are compiled NEW means what OLD does, so the order of the files is no matter."
  (loop for (from to) in (function-name-pairs old new)
        do (cond ((or (not (fboundp from)) (gethash `(:structure-function ,old) *entries-by-key*)))
                 ((macro-p from) (setf (macro-function to) (macro-function from)))
                 (t (setf (fdefinition to) (fdefinition from))
                    (when (generic-named to)
                      (reinitialize-instance (generic-named to) :name to)))))
  (when (and (global-value old) (not (constantp old)))
    (setf (symbol-value new) (first (global-value old))))
  (let ((class (movable-class old)))
    (when (and class (eq (class-name class) old))
      (setf (find-class old) nil
            (class-name class) new
            (find-class new) class
            (find-class old) class))))

(defun retire-symbol (old new keys)
  "Have OLD lead to NEW. If it is still in its package, as a slot's name, remove its KEYS instead."
  (loop for (from to) in (and *probe-keeper* (function-name-pairs old new))
        do (funcall 'move-probes from to))
  (cond ((symbol-package old)
         (dolist (key keys)
           (when (and (eq (key-symbol key) old) (not (member (first key) '(:method :slot-reader))))
             (remove-definition key)))
         (mapc #'fmakunbound (list old `(setf ,old)))
         (ignore-errors (makunbound old))
         (let ((class (find-class new nil)))
           (setf (find-class old) nil)
           (when (movable-class new)
             (setf (find-class new) class))))
        (t (loop for (from to) in (function-name-pairs old new)
                 when (and (fboundp from) (fboundp to) (not (macro-p from))
                           (not (generic-named from)) (not (find `(:structure-function ,old) keys
                                                                 :test #'equal)))
                   do (let ((to to))
                        (setf (fdefinition from)
                              (lambda (&rest arguments) (apply (fdefinition to) arguments))))))))

;;; The entries

(defun holds-name-p (form olds)
  "True if what evaluating FORM has left behind is wrong once the symbols OLDS have other names."
  (labels ((holds-p (item later)
             (cond ((not (mentions-any-p olds item)) nil)
                   ((symbolp item)
                    (or (and (find-class item nil) (not (movable-class item)))
                        (gethash `(:structure-function ,item) *entries-by-key*)
                        (and later (or (boundp item) (symbol-package item)))))
                   ((or (atom item) (not (sequence-size item)) (eq (first item) 'quote)) t)
                   ((eq (first item) 'read-time-value) (holds-p (second item) nil))
                   ((eq (first item) 'macrolet) (holds-p (cons 'progn (cddr item)) later))
                   ((and (eq (first item) 'make-instance) (typep (second item) '(cons (eql quote))))
                    (holds-p (cons (second (second item)) (cddr item)) later))
                   (t (let ((later (or later ; SBCL's MACROEXPAND-ALL leaves a DEFUN as it is
                                       (member (first item) '(defun lambda flet labels))
                                       (typep item '(cons (eql function) (cons cons))))))
                        (some (lambda (part) (holds-p part later)) item))))))
    (holds-p (handler-case (handler-bind ((warning #'muffle-warning)) (macroexpand-all form))
               (error () `',form))
             nil)))

(defun must-run-again-p (entry olds kept)
  "ENTRY may hold data, so it is run only if it has to be. The variables KEPT never are."
  (let ((*package* (entry-package entry)))
    (cond ((or (recompilable-p entry) (defines-names-p entry)) nil)
          ((and (defines-p entry :variable) (not (let-p entry)))
           (loop for (key . form) in (entry-definitions entry)
                   thereis (and (not (find-saved key kept)) (holds-name-p (third form) olds))))
          (t (or (intersection olds (mapcar #'key-symbol (entry-keys entry)))
                 (holds-name-p (entry-form entry) olds))))))

(defun count-as-unchanged (old entry)
  "ENTRY is to be run again, but its code is OLD's under other names, and so outdates nothing that
was computed with it. A variable does get a new value."
  (setf (entry-known-definitions old)
        (loop for (key . form) in (entry-definitions old)
              for renamed = (and (not (eq (first key) :variable)) (defining-form key entry))
              collect (cons key (or renamed form)))))

(defun carry-over (old state entry again pairs)
  "ENTRY is OLD, which had STATE, with the other names. With AGAIN it counts as an edit."
  (let ((leftover (find (entry-form old) *leftovers*
                        :key (lambda (one) (entry-form (leftover-entry one))))))
    (when leftover
      (when (and again (eq state :loaded))
        (count-as-unchanged (leftover-entry leftover) entry))
      (setf (leftover-keys leftover)
            (and again (remove-if (lambda (key) (mentions-any-p (mapcar #'car pairs) key))
                                  (leftover-keys leftover))))
      (setf *leftovers* (remove-if-not #'leftover-keys *leftovers*)))
    (mark-checked entry)                ; it has not moved, and mentions nothing new
    (unless again
      (inherit entry old)
      (setf (entry-value-from entry) (sublis pairs (entry-value-from old))
            (entry-state entry) (if (or (recompilable-p old) (not (eq state :loaded))
                                        (and (defines-p old :variable)
                                             (not (let-p old))))
                                    :dirty
                                    :loaded)))))

(defun read-renamed (texts pairs kept)
  "Read all files anew, some from TEXTS. Return (old . entry) for each entry that has changed."
  (let ((before (loop for file in *tracked*
                      unless (and (tracked-unread file) (not (assoc file texts)))
                        collect (cons file (mapcar (lambda (entry) (cons entry (entry-state entry)))
                                                   (tracked-entries file))))))
    (loop for (file) in before do (setf (tracked-unread file) t))
    (loop for (file . text) in texts
          do (setf (tracked-text file) text))
    (read-changed-files)
    (loop for (file . olds) in before
          when (= (length olds) (length (tracked-entries file)))
            append (loop for (old . state) in olds
                         for entry in (tracked-entries file)
                         when (and (eq (entry-state entry) :new) (not (eq state :new)))
                           do (carry-over old state entry
                                          (and (assoc file texts)
                                               (mentions-any-p (mapcar #'cdr pairs)
                                                               (entry-form entry))
                                               (must-run-again-p old (mapcar #'car pairs) kept))
                                          pairs)
                           and collect (cons old entry)))))

;;; The whole

(defun lost-keys (changed olds)
  "What the old entries among CHANGED defined under a name that a macro has made from OLDS."
  (loop for (old) in changed
        append (remove-if (lambda (key)
                            (or (package-key-p key) (entries-defining key)
                                (and (mentions-any-p olds key) (not (eq (first key) :test)))))
                          (entry-keys old))))

(defun mark-users-of-templates (entry symbols)
  "If ENTRY quotes one of SYMBOLS, a macro may have put the old name into other code."
  (map-tree (lambda (item)
              (when (and (typep item '(cons symbol)) (eq (use-within item nil :now :now) :quoted)
                         (mentions-any-p symbols item))
                (return-from mark-users-of-templates
                  (dolist (key (entry-keys entry)) (mark-dependants key :result nil entry)))))
            (entry-form entry)))

(defun stragglers (pairs)
  "The functions that are compiled with an old name, though their source does not show it."
  (loop for (old . new) in pairs
        append (loop for (from) in (all-references old)
                     for symbol = (first (referrer from))
                     when (and symbol (symbol-package symbol) (not (member symbol (list old new)))
                               (not (our-package-p (symbol-package symbol)))
                               (not (intersection (definers symbol)
                                                  (mapcar #'car (mentioners new)))))
                       collect symbol)))

(defun mark-stragglers (pairs)
  "If a macro puts an old name together, compiling its users again shows that."
  (dolist (entry (mapcan #'definers (stragglers pairs)))
    (unless (overridden-p entry)
      (mark-dirty entry))))

(defun apply-renamed (changed pairs)
  "Compile the new entries among CHANGED. Return the outcome, and why it will not do, if so."
  (let* ((entries (mapcar #'cdr changed))
         (warned (remove-if-not #'entry-warned entries))
         (names (loop for (old . new) in pairs append (list (symbol-name old) (symbol-name new))))
         (undefined nil)
         (outcome
           (handler-bind ((warning
                            (lambda (warning)
                              (let ((text (one-line (report warning 200))))
                                (when (and (prefix-p "undefined" text)
                                           (some (lambda (name) (word-in-text-p name text)) names))
                                  (setf undefined text))))))
             (dolist (entry entries)
               (mark-users-of-templates entry (mapcar #'cdr pairs)))
             (mark-stragglers pairs)
             (apply-changes :wanted-p (lambda (file) (find file entries :key #'entry-file))
                            :run-p (lambda (entry) (member entry entries))))))
    (values outcome
            (findings-text
             (problems-text (outcome-failed outcome))
             (and undefined (format nil "The compiler found an ~a" undefined))
             (finding (set-difference (remove-if-not #'entry-warned entries) warned)
                      "The compiler warns of ~a" #'placed-label)))))

(defun rename-symbols (pairs texts &key kept (accept (constantly nil)))
  "Give each (old . new) of PAIRS its new name, and each (file . text) of TEXTS its new text.
ACCEPT is told what has gone wrong, if anything, and may exit. Return the outcome."
  (let ((olds (mapcar #'car pairs)))
    (loop for (old . new) in pairs
          do (hand-over-packages old new (slot-name-p old))
             (setf (get new 'renamed-from) old)
             (hand-over-meaning old new))
    (let* ((changed (read-renamed texts pairs kept))
           (keys (mapcan (lambda (pair) (entry-keys (car pair))) changed))
           (new (cdr (first pairs)))
           (borrowed (cell-state (list :function new))))
      (multiple-value-bind (outcome fault) (apply-renamed changed pairs)
        (let ((lost (lost-keys changed olds)))
          (funcall accept
                   (or fault
                       (findings-text (problems-text (remove-if-not #'tracked-problem
                                                                    (mapcar #'car texts))))
                       (findings-text
                        (finding (remove-if-not (lambda (key) (mentioners (key-symbol key))) lost)
                                 "A macro names ~a after it, and other code uses that" #'key-label))
                       (and (not (definers new)) (equal borrowed (cell-state (list :function new)))
                            "No definition spells its name, so a macro may put that together.")))
          (let ((*outcome* outcome))
            (mapc #'remove-key (remove-if-not #'present-p lost))))
        (loop for (old . new) in pairs do (retire-symbol old new keys))
        outcome))))

(defun renamed-text (outcome pairs)
  (let ((run (outcome-compiled outcome)))
    (findings-text
     (format nil "Compiled ~d form~:p"
             (length (remove-duplicates (append run (outcome-recompiled outcome)))))
     (finding (remove-if (lambda (entry) (defines-p entry :variable)) run)
              "Ran again, since it had the old name in it: ~a" #'placed-label)
     (finding (outcome-reset outcome) "Reset ~a" #'key-label)
     (finding (outcome-removed outcome) "Named after it, and so renamed too: ~a" #'key-label)
     (finding (loop for (nil . new) in pairs
                    when (and (find-class new nil) (not (movable-class new))) collect new)
              "Instances from before are not of the type ~(~a~)" #'brief)
     (finding (remove-if-not #'symbol-package (mapcar #'car pairs))
              "A slot keeps the symbol ~(~a~), so old closures that use its definition fail"
              #'brief)
     (finding (stragglers pairs) "Still compiled with the old name: ~(~a~)"
              #'brief))))

(defun loose-records (outcome)
  "The definitions of OUTCOME that no system has, and that a replay must therefore be given."
  (loop for entry in (sort (remove-duplicates (append (outcome-compiled outcome)
                                                      (outcome-recompiled outcome) '()))
                           #'entry<)
        for file = (entry-file entry)
        for label = (let ((*package* (entry-package entry))) (definition-label (entry-form entry)))
        when (and label (not (tracked-component file)))
          collect (list :label label :file (tracked-name file)
                        :package (package-name (entry-package entry))
                        :code (subseq (tracked-read-text file)
                                      (entry-start entry) (entry-end entry)))))

(defun catch-up (files)
  "Sync each of FILES, (name before after), to its old text. Return those followed, as such lists."
  (let ((followed (loop for (name . texts) in files
                        for file = (tracked-file (uiop:parse-native-namestring name))
                        when file collect (cons file texts))))
    (loop for (file before) in followed
          do (setf (tracked-text file) before (tracked-unread file) t))
    (say :note (outcome-text (apply-changes :wanted-p (lambda (file) (assoc file followed)))))
    (require-loadable (remove-if-not #'tracked-problem (mapcar #'first followed)))
    followed))

(defun keep-variables (change)
  "Renaming back undoes all but what was assigned. Keep that, for the operation undo/change."
  (when (setf (change-cells change)
              (remove-if-not (lambda (saved)
                               (and (eq (first (saved-key saved)) :variable) (saved-before saved)))
                             (change-cells change)))
    (setf (change-session change) (session))))

(defun put-back (pairs texts change)
  "A rename has failed, or has been cancelled. CHANGE has the variables that it had reset."
  (call-without-failing
   (lambda ()
     (loop for (old . new) in (setf pairs (remove-if-not #'symbol-package pairs :key #'cdr))
           for namesake = (find-symbol (symbol-name old) (symbol-package new))
           when namesake do (mark-stragglers (acons namesake new '())))
     (rename-symbols (loop for (old . new) in pairs collect (cons new old))
                     texts :kept change :accept (lambda (fault) (say :drift fault)))
     (dolist (saved (change-cells change))
       (restore-cell (saved-key saved) (saved-before saved) (saved-extra saved))))))

(defun rename-or-put-back (pairs files kept)
  "FILES lists (file before after). Return the outcome and the change, or else refuse."
  (let ((*in-debugger* nil) change outcome)
    (flet ((texts (which) (mapcar #'cons (mapcar #'first files) (mapcar which files)))
           (accept (fault) (when fault (refuse :compile-failed "~a" fault))))
      (with-packages-unlocked
        (unwind-protect
             (setf outcome (call-recording-change
                            (lambda () (rename-symbols pairs (texts #'third)
                                                       :kept kept :accept #'accept))
                            (lambda (made) (keep-variables (setf change made)))
                            :in-files t))
          (setf *watched-until* 0)
          (when (and change (not outcome))
            (put-back pairs (texts #'second) change)))))
    (values outcome change)))

(define-operation "rename/apply" (home names files undoing project)
  "Rename NAMES, each (old new), in the package HOME. FILES lists (name before after) for each file
that the bridge has changed. If that fails, the image is put back. UNDOING is the id of the change
that an earlier rename gave, if this one takes that back."
  (with-ledger (project)
    (let ((files (catch-up files))
          (pairs (loop for (name to) in names
                       for old = (require-symbol-in home name)
                       do (unless undoing (require-free to old))
                          (require-as-filed old)
                       collect (cons old (with-packages-unlocked (successor old to)))))
          (earlier (find-change undoing)))
      (multiple-value-bind (outcome change)
          (call-saying-new-drift
           (lambda () (rename-or-put-back pairs files (or earlier (make-change)))))
        (when (and (change-cells change) (not undoing))
          (keep-change change))
        (list :text (renamed-text outcome pairs) :undo (change-id change)
              :loose (loose-records outcome))))))
