;;; lisply-swank-drift.el --- How the image differs from the files  -*- lexical-binding: t; -*-

;;; Commentary:

;; Each function here reads the ledger, and gives sentences for a reply.

;;; Code:

(require 'lisply-swank-users)

(defun lisply-swank--list-text (names)
  "Return the first few of the strings NAMES, and how many more there are."
  (let* ((names (delete-dups (copy-sequence names)))
         (more (max 0 (- (length names) 6))))
    (concat (string-join (butlast names more) ", ") (and (> more 0) (format " and %d more" more)))))

(defun lisply-swank--sentence (control names)
  "Return a list of CONTROL formatted with NAMES, or nil if there are none."
  (and names (list (format control (lisply-swank--list-text names)))))

(defun lisply-swank--entry-names (entries)
  "Return the names of ENTRIES."
  (mapcar #'lisply-swank--entry-name entries))

(defun lisply-swank--unreadable ()
  "Name each file that cannot be read."
  (cl-loop for source in lisply-swank--followed
           when (lisply-swank--source-problem source)
           collect (format "%s cannot be read (%s), so the image keeps its old code."
                           (lisply-swank--source-name source)
                           (lisply-swank--source-problem source))))

(defun lisply-swank--failures ()
  "Name the first few forms that could not be evaluated."
  (cl-loop for entry in (lisply-swank--entries 'failed)
           repeat 3
           collect (format "%s in %s does not load: %s." (lisply-swank--entry-name entry)
                           (lisply-swank--source-name (lisply-swank--entry-source entry))
                           (string-remove-suffix "." (lisply-swank--entry-failure entry)))))

(defun lisply-swank--unknown-text (sources)
  "Say of those SOURCES whose loaded text was never seen that it is so."
  (lisply-swank--sentence
   "What %s held when it was loaded cannot be known, as it may have changed since; \
lisp_compile loads all of it."
   (mapcar #'lisply-swank--source-name (cl-remove-if-not #'lisply-swank--source-unknown sources))))

(defun lisply-swank--unapplied ()
  "Say what a sync would change, or has failed to."
  (let* ((waiting (lisply-swank--entries 'changed 'dependant 'running))
         (sources (delete-dups (mapcar #'lisply-swank--entry-source
                                       (append waiting lisply-swank--gone))))
         (parts (cl-loop for source in sources
                         for names = (lisply-swank--entry-names
                                      (cl-remove-if-not
                                       (lambda (entry)
                                         (and (eq source (lisply-swank--entry-source entry))
                                              (lisply-swank--entry-form entry)))
                                       (append waiting lisply-swank--gone)))
                         collect (concat (lisply-swank--source-name source)
                                         (and names
                                              (format " (%s)" (lisply-swank--list-text names)))))))
    (append (lisply-swank--unreadable)
            (lisply-swank--failures)
            (lisply-swank--sentence "The image is behind %s: lisp_system sync applies that." parts)
            (lisply-swank--unknown-text sources))))

(defun lisply-swank--kept-text (name maker)
  "Say why the variable NAME lacks the value that the entry MAKER gives it.
Return nil if it does not."
  (let* ((record (lisply-swank--record-of `(variable ,name)))
         (init (alist-get name (lisply-swank--entry-inits maker)))
         (constant (macroexp-const-p init))
         (value (default-value name)))
    (cond ((and record (lisply-swank--same-p init (cdr record)))
           (when-let* ((cause (lisply-swank--outdated-by (car record))))
             (format "%s (computed before %s changed)" name cause)))
          ((and constant (lisply-swank--same-p value (eval init t)))
           (lisply-swank--set-record `(variable ,name) maker)
           nil)
          (t (format "%s (%s, where the file has %s)" name
                     (lisply-swank-brief value 40) (lisply-swank-brief init 40))))))

(defun lisply-swank--kept-values (makers)
  "Name the values and the effects that a fresh load would not give.
MAKERS is as from `lisply-swank--makers'."
  (let ((variables nil) (effects nil))
    (dolist (entry (lisply-swank--entries))
      (when (eq (lisply-swank--entry-state entry) 'done)
        (dolist (item (lisply-swank--entry-items entry))
          (when (and (eq (car item) 'variable) (default-boundp (cadr item))
                     (eq entry (car (last (gethash item makers)))))
            (push (lisply-swank--kept-text (cadr item) entry) variables)))
        (when-let* ((cause (lisply-swank--outdated-by entry))
                    ((not (lisply-swank--has-p entry 'variable))))
          (push (format "%s (before %s changed)" (lisply-swank--entry-name entry) cause) effects))))
    (append (lisply-swank--sentence
             "Old values are kept: %s. lisp_compile of a defvar's code sets it."
             (nreverse (delq nil variables)))
            (lisply-swank--sentence
             "Last run with old code: %s. lisp_compile of the file runs all of it."
             (nreverse effects)))))

(defun lisply-swank--feature-used-p (feature)
  "Return non-nil if a function of FEATURE is mentioned outside its file."
  (let* ((history (cl-find-if (apply-partially #'member (cons 'provide feature)) load-history))
         (file (lisply-swank--source-file (car history)))
         (home (and file (lisply-swank--find-source file))))
    (cl-loop for element in (cdr history)
             thereis (and (eq (car-safe element) 'defun)
                          (cl-some (lambda (entry)
                                     (not (eq home (lisply-swank--entry-source entry))))
                                   (lisply-swank--mentioners (cdr element)))))))

(defun lisply-swank--lingers-p (item makers)
  "Return non-nil if ITEM, of a removed form, still bears on the project.
MAKERS is as from `lisply-swank--makers'."
  (and (lisply-swank--in-image item)
       (or (eq (car item) 'effect) (not (gethash item makers)))
       (pcase item
         (`(provide ,feature) (gethash `(require ,feature) makers))
         ('(require ert) nil)
         (`(require ,feature) (lisply-swank--feature-used-p feature))
         (`(named . ,_) t)
         (_ (lisply-swank--effect-p item)))))

(defun lisply-swank--leftover-text (entries makers)
  "Name those of ENTRIES, which were removed, whose effects stay.
MAKERS is as from `lisply-swank--makers'."
  (lisply-swank--sentence
   "Removed from the files, but still in effect: %s."
   (lisply-swank--entry-names
    (cl-remove-if-not (lambda (entry)
                        (cl-some (lambda (item) (lisply-swank--lingers-p item makers))
                                 (lisply-swank--entry-items entry)))
                      entries))))

(defun lisply-swank--needed-p (item)
  "Return non-nil if a file that was loaded whole mentions the symbol of ITEM."
  (cl-notevery (lambda (entry) (lisply-swank--source-partial (lisply-swank--entry-source entry)))
               (lisply-swank--mentioners (cadr item))))

(defun lisply-swank--differing-definitions (makers)
  "Name the definitions that are not as the files have them.
MAKERS is as from `lisply-swank--makers'."
  (let ((redefined nil) (extra nil) (stray nil))
    (maphash
     (lambda (_ records)
       (pcase-dolist (`(,item ,entry . ,_) records)
         (let* ((maker (car (gethash item makers)))
                (source (lisply-swank--entry-source (or maker entry))))
           (cond ((not (memq (car item) '(function method test type variable constant advice))))
                 ((not maker)
                  (when (and (lisply-swank--in-image item)
                             (not (memq entry lisply-swank--gone))
                             (not (and source (eq (car item) 'advice)))
                             (or source
                                 (and (not (eq (car item) 'test)) (lisply-swank--needed-p item))))
                    (push (concat (and (eq (car item) 'advice) "advice on ")
                                  (lisply-swank--item-text item))
                          extra)))
                 ((not (eq (lisply-swank--entry-state maker) 'done)))
                 ((or (lisply-swank--overridden-p item) (not (lisply-swank--in-image item)))
                  (push (lisply-swank--item-text item) redefined))
                 ((and (lisply-swank--source-partial source) (lisply-swank--needed-p item))
                  (push (format "%s (%s)" (lisply-swank--item-text item)
                                (lisply-swank--source-name source))
                        stray))))))
     lisply-swank--built)
    (append (lisply-swank--sentence "Defined otherwise in the image than in the files: %s."
                                    (nreverse redefined))
            (lisply-swank--sentence "In the image, but in no file: %s." (nreverse extra))
            (lisply-swank--sentence "From a file that nothing loads: %s." (nreverse stray)))))

(defun lisply-swank--one-line (sentences)
  "Return SENTENCES as one line, or nil if there are none."
  (and sentences (string-replace "\n" " " (string-join (delete-dups sentences) " "))))

(defun lisply-swank--drift ()
  "Return a line on how the image differs from what the files would build, or nil."
  (let* ((gc-cons-threshold (max gc-cons-threshold lisply-swank--garbage-limit))
         (makers (lisply-swank--makers)))
    (lisply-swank--one-line
     (append (lisply-swank--unapplied)
             (lisply-swank--unknown-text lisply-swank--followed)
             (cl-loop for source in lisply-swank--followed
                      when (lisply-swank--source-apart source)
                      collect (lisply-swank--other-copy-text
                               (lisply-swank--source-file-name source)))
             (lisply-swank--differing-definitions makers)
             (lisply-swank--kept-values makers)
             (lisply-swank--leftover-text lisply-swank--leftovers makers)))))

(provide 'lisply-swank-drift)
;;; lisply-swank-drift.el ends here
