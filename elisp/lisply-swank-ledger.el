;;; lisply-swank-ledger.el --- What the files and the image each have  -*- lexical-binding: t; -*-

;;; Commentary:

;; The ledger has a source for each followed file, with an entry for each
;; top-level form that the file has now.  For each item in the image, it
;; has the entry that made it.  Sync and drift are the difference between
;; the two.  Nothing here evaluates a form.

;;; Code:

(require 'lisply-swank-kinds)

(cl-defstruct (lisply-swank--source (:constructor lisply-swank--make-source) (:copier nil))
  file-name text entries lexical shorthands
  stamp                                 ; Nil while the file is too new to trust its times.
  compiled                              ; t, or `elc' if it lacks its compile-time forms.
  problem                               ; Why it cannot be read.
  partial                               ; Only edited forms of it were loaded.
  unknown                               ; It was loaded with a text that we never saw.
  apart)                                ; The bridge edits another copy of it.

(cl-defstruct (lisply-swank--entry (:constructor lisply-swank--make-entry) (:copier nil))
  form text key items inits runs guarded mentions calls
  source                                ; Nil for an agent's own code.
  live                                  ; Whether its file still has it.
  ;; One of `done', `changed', `dependant', `running', `failed', and `absent'
  ;; for the unloaded forms of a partial source.
  (state 'changed)
  failure
  basis)                                ; See `lisply-swank--basis'.

(defvar lisply-swank--followed nil "The sources, in the order in which they were loaded.")
(defvar lisply-swank--by-name (make-hash-table :test #'equal) "The source of each true name.")
(defvar lisply-swank--gone nil "Entries that have left the files, but not yet the image.")
(defvar lisply-swank--leftovers nil "Entries that have left the files, whose effects stay.")
(defvar lisply-swank--unsettled nil "Non-nil if a sync may have something to do or to report.")

(defvar lisply-swank--mentions (make-hash-table :test #'eq)
  "For each symbol, the entries that have it.")

(defvar lisply-swank--built (make-hash-table :test #'eq)
  "For each symbol, a list of (ITEM ENTRY . WHAT): ENTRY made ITEM, as WHAT.
For a variable, WHAT is the form that gave it its value.")

(defconst lisply-swank--garbage-limit 40000000
  "The `gc-cons-threshold' of a sync, which the default makes five times slower.")

(defmacro lisply-swank--bookkeeping (&rest body)
  "Evaluate BODY, which an interrupt must not leave half done."
  (declare (indent 0) (debug t))
  `(let ((gc-cons-threshold (max gc-cons-threshold lisply-swank--garbage-limit)))
     (lisply-swank--shield ,@body)))


;;;; Entries

(defun lisply-swank--projects-p (name)
  "Return non-nil if the ledger has a function or a macro called NAME."
  (lisply-swank--record-of `(function ,name)))

(defun lisply-swank--study (entry)
  "Find the items of ENTRY, with the macros as they are now.  Return it."
  (pcase-let* ((source (lisply-swank--entry-source entry))
               (`(,items ,inits ,runs ,guarded)
                (with-temp-buffer
                  (setq lexical-binding (or (not source) (lisply-swank--source-lexical source)))
                  (lisply-swank--analyse (lisply-swank--entry-form entry)
                                         #'lisply-swank--projects-p))))
    (setf (lisply-swank--entry-items entry) items
          (lisply-swank--entry-inits entry) inits
          (lisply-swank--entry-runs entry) runs
          (lisply-swank--entry-guarded entry) guarded)
    entry))

(defun lisply-swank--new-entry (form text source)
  "Return an entry for FORM, which was read from TEXT in SOURCE."
  (lisply-swank--study
   (lisply-swank--make-entry :form form :text text :key (lisply-swank--key form) :source source
                             :mentions (lisply-swank--symbols form)
                             :calls (lisply-swank--used form t))))

(defun lisply-swank--entries (&rest states)
  "Return the entries of all files in order, or just those in one of STATES."
  (cl-loop for source in lisply-swank--followed
           append (if states
                      (cl-remove-if-not (lambda (entry)
                                          (memq (lisply-swank--entry-state entry) states))
                                        (lisply-swank--source-entries source))
                    (lisply-swank--source-entries source))))

(defun lisply-swank--loaded-p (entry)
  "Return non-nil if ENTRY is in a file, and is meant to be in the image."
  (and (lisply-swank--entry-live entry) (not (eq (lisply-swank--entry-state entry) 'absent))))

(defun lisply-swank--mentioners (symbol)
  "Return the loaded entries that have SYMBOL in them."
  (cl-remove-if-not #'lisply-swank--loaded-p (reverse (gethash symbol lisply-swank--mentions))))

(defun lisply-swank--makers ()
  "Return a table of the loaded entries that make each item, the last one first."
  (let ((table (make-hash-table :test #'equal)))
    (dolist (entry (lisply-swank--entries) table)
      (when (lisply-swank--loaded-p entry)
        (dolist (item (lisply-swank--entry-items entry))
          (push entry (gethash item table)))))))

(defun lisply-swank--has-p (entry &rest kinds)
  "Return an item of ENTRY that is of one of KINDS, or nil."
  (cl-find-if (lambda (item) (memq (car item) kinds)) (lisply-swank--entry-items entry)))

(defun lisply-swank--definer-p (entry)
  "Return non-nil if ENTRY has a definition that can be made again without loss."
  (cl-some #'lisply-swank--defines-p (lisply-swank--entry-items entry)))

(defun lisply-swank--action-p (entry)
  "Return non-nil if ENTRY has effects, and no definition."
  (and (cl-some #'lisply-swank--effect-p (lisply-swank--entry-items entry))
       (not (lisply-swank--definer-p entry))
       (not (lisply-swank--has-p entry 'variable 'constant))))

(defun lisply-swank--entry-name (entry)
  "Return the name of the definition in ENTRY, or else its start."
  (if-let* ((item (or (lisply-swank--has-p entry 'type)
                      (lisply-swank--has-p entry 'function 'method 'test 'named)
                      (lisply-swank--has-p entry 'variable 'constant 'expander))))
      (lisply-swank--item-text item)
    (lisply-swank-brief (lisply-swank--entry-form entry) 50)))

(defun lisply-swank--source-name (source)
  "Return the name of SOURCE, for a reply."
  (file-name-nondirectory (lisply-swank--source-file-name source)))


;;;; What the image has

(defun lisply-swank--record-of (item)
  "Return (ENTRY . WHAT) for ITEM, if the ledger has seen it made."
  (cdr (assoc item (gethash (cadr item) lisply-swank--built))))

(defun lisply-swank--set-record (item entry)
  "Note that ENTRY made ITEM as the image has it now.  Nil forgets ITEM."
  (setf (alist-get item (gethash (cadr item) lisply-swank--built) nil t #'equal)
        (and entry (cons entry (if (eq (car item) 'variable)
                                   (alist-get (cadr item) (lisply-swank--entry-inits entry))
                                 (lisply-swank--in-image item)))))
  ;; Each change of a method makes its generic function anew.
  (when-let* (((eq (car item) 'method))
              (generic (lisply-swank--record-of `(function ,(cadr item)))))
    (setcdr generic (lisply-swank--definition (cadr item)))))

(defun lisply-swank--overridden-p (item)
  "Return non-nil if something other than its file has made ITEM."
  (when-let* (((memq (car item) '(function method test type constant)))
              (record (lisply-swank--record-of item)))
    (or (not (lisply-swank--entry-source (car record)))
        (not (or (lisply-swank--same-p (cdr record) (lisply-swank--in-image item))
                 ;; To inline a `defsubst', the compiler replaces it by its compiled self.
                 (and (get (cadr item) 'byte-optimizer)
                      (lisply-swank--interpreted-p (cdr record))
                      (byte-code-function-p (lisply-swank--in-image item))))))))

(defun lisply-swank--note-evaluated (entry &optional kept)
  "Note that ENTRY has been evaluated.  The variables KEPT were not set by it."
  (let ((source (lisply-swank--entry-source entry)))
    (dolist (item (lisply-swank--entry-items entry))
      (unless (or (memq (car item) '(effect require provide))
                  (not (lisply-swank--in-image item))
                  (and (eq (car item) 'variable) (memq (cadr item) kept))
                  (and source (lisply-swank--entry-guarded entry) (eq (car item) 'function)
                       (not (member (lisply-swank--history-element item)
                                    (lisply-swank--history
                                     (lisply-swank--source-file-name source))))))
        (lisply-swank--set-record item entry))))
  (unless kept
    (setf (lisply-swank--entry-basis entry) nil))
  (setf (lisply-swank--entry-state entry) 'done))

(defun lisply-swank--known-variables (entry)
  "Return the variables of ENTRY that have a value from an entry already."
  (cl-loop for item in (lisply-swank--entry-items entry)
           when (and (eq (car item) 'variable) (lisply-swank--record-of item)) collect (cadr item)))


;;;; What the files have

(defun lisply-swank--find-source (file)
  "Return the source of FILE, if that is followed."
  (gethash (file-truename file) lisply-swank--by-name))

(defun lisply-swank--add-source (file)
  "Follow FILE, and return its source, which has no entries yet."
  (let ((source (lisply-swank--make-source :file-name file)))
    (cl-callf append lisply-swank--followed (list source))
    (puthash (file-truename file) source lisply-swank--by-name)))

(defun lisply-swank--stamp (file)
  "Return a value that is new after each change of FILE."
  (if-let* ((attributes (file-attributes file)))
      (if (stringp (car attributes))
          (let ((target (file-truename file)))
            (if (equal target file) 'missing (lisply-swank--stamp target)))
        (list (nth 6 attributes) (nth 5 attributes) (nth 7 attributes) (nth 10 attributes)))
    'missing))

(defun lisply-swank--split (forms)
  "Return FORMS, each (FORM . TEXT), with all that acts as `progn' taken apart."
  (cl-loop for (form . text) in (lisply-swank--leaves forms)
           append (if (and (string-match "\\`(eval-\\(?:and\\|when\\)-compile[ \t\n]" text)
                           (proper-list-p form)
                           (not (string-match-p "#[0-9]+=" text)))
                      (lisply-swank--split
                       (lisply-swank-read-forms (substring text (match-end 0) -1)))
                    (list (cons form text)))))

(defun lisply-swank--parse (source text)
  "Return the forms of TEXT, for SOURCE.  If it cannot be read, say why instead."
  (let* ((forms nil)
         (read-symbol-shorthands (lisply-swank--file-setting 'read-symbol-shorthands text))
         (refusal (catch 'lisply-swank--outcome
                    (setq forms (lisply-swank--split
                                 (lisply-swank-read-forms
                                  (if (string-prefix-p "#!" text) (concat ";" text) text))))
                    (setf (lisply-swank--source-shorthands source) read-symbol-shorthands)
                    nil)))
    (if refusal
        (string-remove-suffix ". Nothing was evaluated." (plist-get refusal :message))
      forms)))

(defun lisply-swank--enlist (entry)
  "Count ENTRY among those that the files have."
  (setf (lisply-swank--entry-live entry) t)
  (dolist (symbol (lisply-swank--entry-mentions entry))
    (push entry (gethash symbol lisply-swank--mentions))))

(defun lisply-swank--retire (entry)
  "Note that ENTRY has left its file."
  (setf (lisply-swank--entry-live entry) nil)
  (dolist (symbol (lisply-swank--entry-mentions entry))
    (cl-callf2 delq entry (gethash symbol lisply-swank--mentions)))
  (unless (memq (lisply-swank--entry-state entry) '(changed absent))
    (push entry lisply-swank--gone)))

(defun lisply-swank--revive (key source)
  "Return the entry with KEY that has left a file, now as one of SOURCE, or nil.
The image still has all that it made."
  (when-let* ((entry (cl-find key (append lisply-swank--gone lisply-swank--leftovers)
                              :key #'lisply-swank--entry-key :test #'equal))
              (from (lisply-swank--entry-source entry))
              ((or (eq from source)
                   (not (or (lisply-swank--source-partial source)
                            (lisply-swank--has-p entry 'special))))))
    (when (and (lisply-swank--definer-p entry)
               (or (memq entry lisply-swank--leftovers)
                   (not (eq (lisply-swank--source-lexical from)
                            (lisply-swank--source-lexical source)))))
      (setf (lisply-swank--entry-state entry) 'changed))
    (cl-callf2 delq entry lisply-swank--gone)
    (cl-callf2 delq entry lisply-swank--leftovers)
    (unless (eq from source)
      (setf (lisply-swank--entry-source entry) source)
      (dolist (item (lisply-swank--entry-items entry))
        (lisply-swank--move-in-history item (lisply-swank--source-file-name from)
                                       (lisply-swank--source-file-name source))))
    entry))

(defun lisply-swank--keep-unchanged (source text forms)
  "Give SOURCE its new TEXT, and retire the entries that FORMS lack.
Return FORMS, with the entry in place of each one that has not changed."
  (let ((old (make-hash-table :test #'equal))
        (lexical (and (lisply-swank--file-setting 'lexical-binding text) t)))
    (dolist (entry (reverse (lisply-swank--source-entries source)))
      (push entry (gethash (lisply-swank--entry-key entry) old))
      (when (and (not (eq lexical (lisply-swank--source-lexical source)))
                 (eq (lisply-swank--entry-state entry) 'done)
                 (lisply-swank--definer-p entry))
        (setf (lisply-swank--entry-state entry) 'dependant)))
    (setf (lisply-swank--source-text source) text
          (lisply-swank--source-lexical source) lexical)
    (prog1 (mapcar (lambda (form)
                     (if-let* ((key (lisply-swank--key (car form)))
                               (entry (pop (gethash key old))))
                         (progn (setf (lisply-swank--entry-text entry) (cdr form)) entry)
                       form))
                   forms)
      (maphash (lambda (_ entries) (mapc #'lisply-swank--retire entries)) old))))

(defun lisply-swank--enter (form source)
  "Return a live entry for FORM, a (FORM . TEXT) that is new in SOURCE."
  (let ((entry (or (lisply-swank--revive (lisply-swank--key (car form)) source)
                   (lisply-swank--new-entry (car form) (cdr form) source))))
    (when (and (lisply-swank--source-partial source)
               (eq (lisply-swank--entry-state entry) 'changed)
               (cl-notany #'lisply-swank--record-of (lisply-swank--entry-items entry)))
      (setf (lisply-swank--entry-state entry) 'absent))
    (lisply-swank--enlist entry)
    entry))

(defun lisply-swank--take-texts (texts)
  "Bring the entries up to date with TEXTS, a list of (SOURCE . TEXT).
All old forms leave before any new one comes, so a form can change files."
  (lisply-swank--bookkeeping
    (pcase-dolist (`(,source . ,forms)
                   (cl-loop for (source . text) in texts
                            for forms = (lisply-swank--parse source text)
                            do (setf lisply-swank--unsettled t
                                     (lisply-swank--source-problem source)
                                     (and (stringp forms) forms))
                            unless (stringp forms)
                            collect (cons source (lisply-swank--keep-unchanged source text forms))))
      (setf (lisply-swank--source-entries source)
            (mapcar (lambda (form) (if (consp form) (lisply-swank--enter form source) form))
                    forms)))))

(defun lisply-swank--reread (source stamp)
  "Return the text of SOURCE, whose file has STAMP, if that is news."
  (let* ((missing (eq stamp 'missing))
         (text (if missing
                   ""
                 (ignore-errors
                   (catch 'lisply-swank--outcome
                     (lisply-swank--file-text (lisply-swank--source-file-name source))))))
         (problem (cond ((not (stringp text)) "it is not a readable file")
                        ((and (not missing) (equal text "") (lisply-swank--source-entries source))
                         "it is empty, as if half saved"))))
    (setf (lisply-swank--source-stamp source)
          (and (or missing (> (abs (float-time (time-since (car stamp)))) 2)) stamp)
          (lisply-swank--source-apart source) nil
          (lisply-swank--source-problem source) problem)
    (when problem
      (setq lisply-swank--unsettled t))
    (and (not problem) (not (equal text (lisply-swank--source-text source))) text)))

(defun lisply-swank--scan ()
  "Bring the entries up to date with the files.  The image is not changed."
  (lisply-swank--bookkeeping
    (let ((texts nil))
      (dolist (source lisply-swank--followed)
        (let ((stamp (lisply-swank--stamp (lisply-swank--source-file-name source))))
          (unless (equal stamp (lisply-swank--source-stamp source))
            (when-let* ((text (lisply-swank--reread source stamp)))
              (push (cons source text) texts)))))
      (when texts
        (lisply-swank--take-texts (nreverse texts))))))

(provide 'lisply-swank-ledger)
;;; lisply-swank-ledger.el ends here
