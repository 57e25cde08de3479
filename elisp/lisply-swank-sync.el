;;; lisply-swank-sync.el --- Making the image follow the files  -*- lexical-binding: t; -*-

;;; Commentary:

;; A sync removes what has left the files, and then evaluates the changed
;; forms and their dependants in the order of the files.

;;; Code:

(require 'lisply-swank-compile)
(require 'lisply-swank-drift)

(defvar macroexp--dynvars)

(cl-defstruct (lisply-swank--report (:constructor lisply-swank--make-report) (:copier nil))
  changed recompiled                    ; Entries.
  removed                               ; Items.
  arities                               ; (NAME . ARITY) from before, for each function.
  remarks)


;;;; Removing

(defun lisply-swank--remember-arity (item report)
  "If ITEM is a function, note in REPORT what it takes now."
  (when-let* (((eq (car item) 'function))
              ((not (assq (cadr item) (lisply-swank--report-arities report))))
              (arity (lisply-swank--arity (cadr item))))
    (push (cons (cadr item) arity) (lisply-swank--report-arities report))))

(defun lisply-swank--from-library-p (item)
  "Return non-nil if a file that is not followed has the function ITEM too."
  (and (eq (car item) 'function)
       (cl-loop with element = (lisply-swank--history-element item)
                for (loaded . elements) in load-history
                thereis (and (stringp loaded)
                             (member element elements)
                             (not (string-match-p "autoloads\\|loaddefs" loaded))
                             (not (lisply-swank--find-source (or (lisply-swank--source-file loaded)
                                                                 loaded)))))))

(defun lisply-swank--withdraw (item entry makers report)
  "Remove ITEM if it is as ENTRY made it, and note that in REPORT.
MAKERS is as from `lisply-swank--makers'."
  (when (and (eq entry (car (lisply-swank--record-of item)))
             (not (lisply-swank--overridden-p item))
             (not (lisply-swank--from-library-p item)))
    (lisply-swank--remember-arity item report)
    (when (or (lisply-swank--remove-item item) (lisply-swank--effect-p item))
      (lisply-swank--set-record item nil)
      (lisply-swank--move-in-history
       item (lisply-swank--source-file-name (lisply-swank--entry-source entry)) nil)
      (push item (lisply-swank--report-removed report))
      (when (and (eq (car item) 'method)
                 (not (gethash `(function ,(cadr item)) makers))
                 (not (lisply-swank--methods (cadr item)))
                 (not (lisply-swank--from-library-p `(function ,(cadr item)))))
        (lisply-swank--remove-item `(function ,(cadr item)))))))

(defun lisply-swank--remove-gone (entries makers report)
  "Remove what ENTRIES made and no file has, and note that in REPORT.
MAKERS is as from `lisply-swank--makers'."
  (dolist (entry entries)
    (let ((replaced nil))
      (dolist (item (lisply-swank--entry-items entry))
        (let ((maker (and (not (eq (car item) 'effect)) (car (gethash item makers)))))
          (cond ((not maker) (lisply-swank--withdraw item entry makers report))
                ((not (eq entry (car (lisply-swank--record-of item)))))
                ;; Its guard may ask whether the function exists.
                ((lisply-swank--entry-guarded maker)
                 (lisply-swank--withdraw item entry makers report)))
          (when (and maker (or (lisply-swank--defines-p item) (eq (car item) 'set)))
            (setq replaced t)
            ;; An earlier form for the same thing is now the last.
            (when (and (eq (lisply-swank--entry-state maker) 'done)
                       (not (eq maker (car (lisply-swank--record-of item)))))
              (setf (lisply-swank--entry-state maker) 'changed)))))
      (cl-callf2 delq entry lisply-swank--gone)
      (when (and (not replaced)
                 (eq (lisply-swank--entry-state entry) 'done)
                 (lisply-swank--has-p entry 'set 'hook 'advice 'effect 'named 'require 'provide))
        (push entry lisply-swank--leftovers)))))


;;;; Evaluating

(defun lisply-swank--specials (entry)
  "Return the variables that are special for ENTRY by a bare `defvar' above it."
  (cl-loop for symbol in (lisply-swank--entry-mentions entry)
           for source = (lisply-swank--entry-source entry)
           when (cl-some (lambda (other)
                           (and (eq source (lisply-swank--entry-source other))
                                (equal (lisply-swank--entry-items other) `((special ,symbol)))
                                (memq entry (memq other (lisply-swank--source-entries source)))))
                         (and (assoc `(special ,symbol) (gethash symbol lisply-swank--built))
                              (gethash symbol lisply-swank--mentions)))
           collect symbol
           else when (and (lisply-swank--source-partial source)
                          (string-match-p (format "^(def\\(?:var\\|custom\\|const\\)[^ ]* %s[ \n)]"
                                                  (regexp-quote (symbol-name symbol)))
                                          (lisply-swank--source-text source)))
           collect symbol))

(defun lisply-swank--run-compile-time-forms (source)
  "Evaluate the `eval-when-compile' forms of SOURCE, which its .elc file lacked."
  (setf (lisply-swank--source-compiled source) t)
  (pcase-dolist (`(,form . ,_) (lisply-swank-read-forms (lisply-swank--source-text source)))
    (when (eq (car-safe form) 'eval-when-compile)
      (eval form (lisply-swank--source-lexical source)))))

(defun lisply-swank--evaluate-entry (entry compile)
  "Evaluate ENTRY as loading its file would.  With COMPILE, compile it first."
  (let* ((source (lisply-swank--entry-source entry))
         (specials (lisply-swank--specials entry))
         (lexical (lisply-swank--source-lexical source))
         (read-symbol-shorthands (lisply-swank--source-shorthands source))
         ;; Read afresh, since code may change its own literals.
         (form (caar (lisply-swank-read-forms (lisply-swank--entry-text entry))))
         (failure nil)
         (forms (if compile
                    (lisply-swank--byte-compile
                     (concat (mapconcat (lambda (name) (format "(defvar %S)\n" name)) specials "")
                             (lisply-swank--entry-text entry))
                     (lisply-swank--source-file-name source) lexical
                     (lambda (message _position &optional _fill level)
                       (when (eq level :error)
                         (setq failure message))))
                  (list form))))
    (when failure
      (error "%s" failure))
    (with-temp-buffer
      (setq lexical-binding lexical)
      (cl-labels ((run (form)
                    (let ((form (lisply-swank-run form #'macroexpand form)))
                      (if (eq (car-safe form) 'progn)
                          (mapc #'run (cdr form))
                        (lisply-swank-run form #'eval
                                          (let ((macroexp--dynvars specials))
                                            (lisply-swank-run form #'macroexpand-all form))
                                          (and lexical (append specials '(t))))))))
        (mapc #'lisply-swank--make-way (lisply-swank--entry-items entry))
        (mapc #'run forms)))))

(defun lisply-swank--apply-entry (entry edited makers report)
  "Put ENTRY into the image, and note that in REPORT.
If it was EDITED, an error is the job's.  Otherwise ENTRY keeps it.
MAKERS is as from `lisply-swank--makers'."
  (let* ((source (lisply-swank--entry-source entry))
         (file (lisply-swank--source-file-name source))
         (dependant (eq (lisply-swank--entry-state entry) 'dependant))
         (old (lisply-swank--entry-items entry))
         (items (lisply-swank--entry-items (lisply-swank--study entry)))
         (kept (cl-loop for (kind name) in items
                        when (and (eq kind 'variable) (default-boundp name)) collect name))
         (saved (cl-loop for (kind name) in (and dependant items)
                         when (and (memq kind '(set effect)) name (default-boundp name))
                         collect (cons name (default-value name))))
         (compile (and (lisply-swank--has-p entry 'function 'method)
                       (or edited (lisply-swank--source-compiled source))))
         (work (lambda ()
                 (when (eq (lisply-swank--source-compiled source) 'elc)
                   (lisply-swank--run-compile-time-forms source))
                 (lisply-swank--evaluate-entry entry compile))))
    (setf (lisply-swank--entry-state entry) 'running
          (lisply-swank--entry-failure entry) "it was stopped")
    (dolist (item old)
      (lisply-swank--remember-arity item report)
      (when (and (not (member item items)) (not (remq entry (gethash item makers))))
        (lisply-swank--withdraw item entry makers report)))
    (unwind-protect
        (lisply-swank--call-with-folders
         (append (lisply-swank--folders file) (mapcar #'directory-file-name lisply-swank--roots))
         (lambda ()
           (lisply-swank--call-as-file
            file nil
            (lambda ()
              (when (if edited
                        (progn (funcall work) t)
                      (condition-case problem
                          (let ((debug-on-error nil)) (funcall work) t)
                        (error (setf (lisply-swank--entry-failure entry)
                                     (lisply-swank--cut (error-message-string problem) 300))
                               nil)))
                (setf (lisply-swank--entry-state entry) 'done))))))
      (pcase-dolist (`(,name . ,value) saved)
        (set-default name value))
      (if (eq (lisply-swank--entry-state entry) 'done)
          (lisply-swank--note-evaluated entry kept)
        (setf (lisply-swank--entry-state entry) 'failed)))
    (when (eq (lisply-swank--entry-state entry) 'done)
      (cond ((memq entry (lisply-swank--report-changed report)))
            (dependant (cl-pushnew entry (lisply-swank--report-recompiled report)))
            (t (push entry (lisply-swank--report-changed report)))))
    (when-let* ((new (cl-set-difference items old :test #'equal)))
      (lisply-swank--mark-users new))))

(defun lisply-swank--let-later-win (entry makers report)
  "Have the last form run again for each item of ENTRY, which has just run.
MAKERS is as from `lisply-swank--makers'.  REPORT gets a remark."
  (dolist (item (lisply-swank--entry-items entry))
    (when-let* (((memq (car item) '(function method test constant set)))
                (last (car (gethash item makers)))
                ((not (eq last entry)))
                ((eq (lisply-swank--entry-state last) 'done)))
      (setf (lisply-swank--entry-state last) 'changed)
      (push (format "%s is also %s later, in %s, and that one counts."
                    (lisply-swank--item-text item)
                    (if (eq (car item) 'set) "set" "defined")
                    (lisply-swank--source-name (lisply-swank--entry-source last)))
            (lisply-swank--report-remarks report)))))

(defun lisply-swank--complete-sources (files)
  "Have all of a partial source loaded if it is one of FILES, or is now required."
  (dolist (source lisply-swank--followed)
    (when (and (lisply-swank--source-partial source)
               (or (memq source (mapcar #'lisply-swank--find-source files))
                   (cl-some (lambda (entry)
                              (when-let* ((item (lisply-swank--has-p entry 'provide)))
                                (and (featurep (cadr item))
                                     (gethash `(require ,(cadr item)) (lisply-swank--makers)))))
                            (lisply-swank--source-entries source))))
      (setf (lisply-swank--source-partial source) nil
            lisply-swank--unsettled t)
      (dolist (entry (lisply-swank--source-entries source))
        (when (eq (lisply-swank--entry-state entry) 'absent)
          (setf (lisply-swank--entry-state entry) 'changed))))))

(defun lisply-swank--apply-round (due-p edited makers report)
  "Evaluate in order each entry that satisfies DUE-P, and return those.
EDITED are the entries of an edit.  MAKERS and REPORT are passed on."
  (cl-loop for entry in (lisply-swank--entries)
           when (and (lisply-swank--entry-live entry) (funcall due-p entry))
           if (and (eq (lisply-swank--entry-state entry) 'dependant)
                   (cl-some #'lisply-swank--overridden-p (lisply-swank--entry-items entry)))
           do (setf (lisply-swank--entry-state entry) 'done)
           else do
           (lisply-swank--apply-entry entry (memq entry edited) makers report)
           (lisply-swank--let-later-win entry makers report)
           and collect entry))

(cl-defun lisply-swank--sync (&key effects only edited whole)
  "Make the image follow the files, and return a report.
With EFFECTS, also run the changed forms that define nothing.  ONLY is the
one source whose changes to take, and EDITED are entries that run anyway.
The files in WHOLE are not to stay partly loaded."
  (lisply-swank--scan)
  (lisply-swank--complete-sources whole)
  (let ((report (lisply-swank--make-report))
        (gc-cons-threshold (max gc-cons-threshold lisply-swank--garbage-limit)))
    (when lisply-swank--unsettled
      (cl-labels ((taken-p (entry)
                    (let ((source (lisply-swank--entry-source entry)))
                      (and (or (not only) (eq source only))
                           (not (lisply-swank--source-problem source))
                           (or effects (memq entry edited) (not (lisply-swank--action-p entry))))))
                  (due-p (entry)
                    (pcase (lisply-swank--entry-state entry)
                      ('dependant t)
                      ('changed (taken-p entry)))))
        (let* ((makers (lisply-swank--makers))
               (gone (cl-remove-if-not
                      (lambda (entry) (or (not only) (eq only (lisply-swank--entry-source entry))))
                      lisply-swank--gone))
               (changed (cl-remove-if-not #'taken-p (lisply-swank--entries 'changed)))
               (users (lisply-swank--mark-users
                       (cl-loop for entry in (append gone changed)
                                append (lisply-swank--entry-items entry)))))
          (cl-flet ((retry ()
                      (dolist (entry (lisply-swank--entries 'failed))
                        (when (taken-p entry)
                          (setf (lisply-swank--entry-state entry) 'changed)))))
            (when (or effects gone changed)
              (retry))
            (lisply-swank--remove-gone gone makers report)
            (let* ((ran (lisply-swank--apply-round #'due-p edited makers report))
                   (early (cdr (cl-member-if (lambda (entry)
                                               (or (and (memq entry changed)
                                                        (lisply-swank--definer-p entry))
                                                   (lisply-swank--has-p entry 'macro 'expander)))
                                             (reverse ran)))))
              ;; A file need not come after the macros that it uses.
              (dolist (entry early)
                (cond ((not (lisply-swank--definer-p entry)))
                      ((eq (lisply-swank--entry-state entry) 'failed)
                       (setf (lisply-swank--entry-state entry) 'changed))
                      ((memq entry users) (setf (lisply-swank--entry-state entry) 'dependant))))
              (lisply-swank--apply-round #'due-p edited makers report)))
          (lisply-swank--settle report))))
    report))

(defun lisply-swank--settle (report)
  "Note what is left to do after the sync of REPORT."
  (dolist (source (delete-dups (mapcar #'lisply-swank--entry-source
                                       (lisply-swank--report-changed report))))
    (when (lisply-swank--source-unknown source)
      (push
       (format "What %s held before cannot be known, so all of its definitions were made again."
               (lisply-swank--source-name source))
       (lisply-swank--report-remarks report))
      (unless (cl-some (lambda (entry)
                         (lisply-swank--has-p entry 'variable 'constant 'set 'hook 'advice 'effect))
                       (lisply-swank--source-entries source))
        (setf (lisply-swank--source-unknown source) nil))))
  (setq lisply-swank--unsettled (and (lisply-swank--unapplied) t)))


;;;; Telling

(defun lisply-swank--report-text (report &optional except)
  "Return a line on what the sync of REPORT did, or nil.
Leave out the entries in EXCEPT."
  (let* ((all (reverse (lisply-swank--report-changed report)))
         (changed (cl-remove-if (lambda (entry) (memq entry except)) all))
         (removed (cl-loop for item in (reverse (lisply-swank--report-removed report))
                           when (and (memq (car item) '(function method test type))
                                     (not (lisply-swank--in-image item))
                                     (not (string-match-p "--\\(?:cmacro\\|inliner\\)\\'"
                                                          (symbol-name (cadr item)))))
                           collect (lisply-swank--item-text item)))
         (recompiled (reverse (lisply-swank--report-recompiled report))))
    (lisply-swank--one-line
     (append
      (and changed
           (list (format "Synced %s: %s."
                         (lisply-swank--list-text
                          (mapcar (lambda (entry)
                                    (lisply-swank--source-name (lisply-swank--entry-source entry)))
                                  changed))
                         (lisply-swank--list-text (lisply-swank--entry-names changed)))))
      (lisply-swank--sentence "Removed %s." removed)
      (lisply-swank--sentence "Recompiled %s." (lisply-swank--entry-names recompiled))
      (cl-loop for (name . arity) in (reverse (lisply-swank--report-arities report))
               for callers = (lisply-swank--entry-names (lisply-swank--broken-callers name arity))
               when callers
               collect (format (if (fboundp name)
                                   "Now broken, by the number of arguments to %s: %s."
                                 "Now broken, since %s is gone: %s.")
                               name (lisply-swank--list-text callers)))
      (lisply-swank--sentence
       "Instances of %s that were made before keep the old layout."
       (cl-loop for entry in (append all recompiled)
                for item = (lisply-swank--has-p entry 'type)
                when (and item (cl-some (lambda (made)
                                          (assq (cadr made) (lisply-swank--report-arities report)))
                                        (lisply-swank--entry-items entry)))
                collect (lisply-swank--item-text item)))
      (reverse (lisply-swank--report-remarks report))))))

(defun lisply-swank--tell-synced (report)
  "Send a note on the sync of REPORT, and return non-nil, if it did anything."
  (when-let* ((text (lisply-swank--report-text report)))
    (lisply-swank--tell :note :text (if (string-prefix-p "Synced" text) text
                                      (concat "Synced. " text)))
    t))

(defun lisply-swank--tell-drift (text)
  "Send TEXT, if any, as a line on drift."
  (when text
    (lisply-swank--tell :drift :text text)))

(defun lisply-swank--follow (arguments)
  "Follow the files, if the ARGUMENTS of an operation ask for that.
Only an Emacs with no person in it is changed."
  (when-let* ((mode (plist-get arguments :sync)))
    (lisply-swank--follow-project (plist-get arguments :root))
    (let ((before lisply-swank--leftovers))
      (cond ((not (and (eq mode :apply) noninteractive)) (lisply-swank--scan))
            ((or (lisply-swank--tell-synced (lisply-swank--sync))
                 (not (eq before lisply-swank--leftovers)))
             (lisply-swank--tell-drift (lisply-swank--drift))
             (setq mode nil))))
    (when (and mode lisply-swank--unsettled)
      (let ((text (lisply-swank--one-line (lisply-swank--unapplied))))
        (setq lisply-swank--unsettled (and text t))
        (lisply-swank--tell-drift text)))))

(add-hook 'lisply-swank--before-operation-functions #'lisply-swank--follow)

(lisply-swank-define-operation "sync/apply" (project)
  "Make the image follow the loaded files of PROJECT, effects and all."
  (lisply-swank--follow-project project)
  (let ((text (lisply-swank--report-text (lisply-swank--sync :effects t))))
    (lisply-swank--tell-drift (lisply-swank--drift))
    (lisply-swank-text-result
     (or text
         (if lisply-swank--followed "Nothing was synced." "No file of the project is loaded.")))))

(provide 'lisply-swank-sync)
;;; lisply-swank-sync.el ends here
