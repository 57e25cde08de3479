;;; lisply-swank-edit.el --- Taking an edit into the image  -*- lexical-binding: t; -*-

;;; Commentary:

;; The edited forms are compiled for their notes, and then their file is
;; synced.

;;; Code:

(require 'lisply-swank-sync)

(defun lisply-swank--source-of-edit (file text)
  "Return the source of FILE, with the TEXT that an edit has given it."
  (let ((source (or (lisply-swank--follow-file file)
                    (let ((new (lisply-swank--add-source file)))
                      (setf (lisply-swank--source-partial new) t)
                      new))))
    (lisply-swank--take-texts (list (cons source text)))
    ;; Emacs may see an older copy, which must not undo the edit.
    (setf (lisply-swank--source-stamp source)
          (and (setf (lisply-swank--source-apart source) (lisply-swank--other-copy-p file text))
               (lisply-swank--stamp (lisply-swank--source-file-name source))))
    (when-let* ((problem (lisply-swank--source-problem source)))
      (lisply-swank-refuse :syntax "%s, %s. Nothing was evaluated." file problem))
    source))

(defun lisply-swank--to-run-p (entry alone)
  "Return non-nil if an edit that has ENTRY in it is to evaluate that.
ALONE is non-nil if it has no other.  A definition is then made even if the
file had it already, so that the edit can undo an experiment."
  (or (not (memq (lisply-swank--entry-state entry) '(done dependant)))
      (and alone (lisply-swank--definer-p entry))))

(defun lisply-swank--without (entries text)
  "Return TEXT with blanks for those ENTRIES that the compiler must not run."
  (dolist (entry entries text)
    (let ((part (lisply-swank--entry-text entry)))
      (when (or (lisply-swank--action-p entry) (lisply-swank--has-p entry 'constant))
        (setq text (string-replace part (replace-regexp-in-string "." " " part) text))))))

(defun lisply-swank--edit-prelude (source forms)
  "Return what the compiler needs for an edit that follows FORMS in SOURCE."
  (lisply-swank--prelude
   (if (or (lisply-swank--source-partial source) (eq (lisply-swank--source-compiled source) 'elc))
       forms
     (cl-remove 'eval-when-compile forms :key (lambda (form) (car-safe (car form)))))))

(defun lisply-swank--load-edit (source edited prelude change)
  "Sync SOURCE for its EDITED entries, and return a line on what else that did.
PRELUDE has the forms above them that they need.  They are a part of CHANGE."
  (dolist (entry edited)
    (setf (lisply-swank--entry-state entry) 'changed))
  (when (and edited (lisply-swank--source-partial source))
    (pcase-dolist (`(,form . ,_) (lisply-swank-read-forms prelude))
      (when (eq (car-safe form) 'require)
        (lisply-swank--evaluate form))))
  (let ((report (lisply-swank--sync :only source :edited edited))
        ;; Their source is the file, so their text is not kept.
        (lisply-swank--sources (make-hash-table))
        (lisply-swank--definition-functions nil))
    (dolist (entry edited)
      (lisply-swank--note-definition change (lisply-swank--entry-form entry)
                                     (lisply-swank--entry-text entry)))
    (when (and edited (lisply-swank--source-partial source))
      (push (format "Nothing has loaded %s, so the image has only its edited forms."
                    (lisply-swank--source-name source))
            (lisply-swank--report-remarks report)))
    (lisply-swank--report-text report edited)))

(lisply-swank-define-operation "compile/region" (file text start rest project)
  "Compile the forms of TEXT from offset START on, and sync FILE, in PROJECT.
TEXT is the file's text up to the end of those forms, and REST follows it.
An older bridge sends no REST, and the file is read instead."
  (lisply-swank--follow-project project)
  (let* ((above (lisply-swank--plain-text (substring text 0 start)))
         (region (lisply-swank--plain-text (substring text start)))
         (source (lisply-swank--source-of-edit
                  file (if rest (lisply-swank--plain-text (concat text rest))
                         (lisply-swank--file-text file))))
         (read-symbol-shorthands (lisply-swank--source-shorthands source))
         ;; A deletion may be inside a form, and then what is above it cannot be read.
         (forms (and (not (string-blank-p region)) (lisply-swank--file-forms file above)))
         (prelude (lisply-swank--edit-prelude source (lisply-swank--leaves forms)))
         (entries (cl-loop for entry in (nthcdr (length (lisply-swank--split forms))
                                                (lisply-swank--source-entries source))
                           repeat (length (lisply-swank--split
                                           (lisply-swank--file-forms file region)))
                           collect entry))
         (edited (cl-remove-if-not (lambda (entry)
                                     (lisply-swank--to-run-p entry (not (cdr entries))))
                                   entries))
         (gone (cl-remove source lisply-swank--gone
                          :key #'lisply-swank--entry-source :test-not #'eq))
         (synced nil)
         (compile (lambda (change)
                    (lisply-swank--compile
                     (concat above
                             (lisply-swank--without (cl-set-difference entries edited) region))
                     (lambda (_)
                       (setq synced (lisply-swank--load-edit source edited prelude change)))
                     :file file :lexical (lisply-swank--source-lexical source)
                     :start (length above) :prelude prelude)))
         (result (lisply-swank--call-with-folders
                  (lisply-swank--folders file)
                  (lambda ()
                    (lisply-swank--call-recording
                     (mapcar #'lisply-swank--entry-form (append edited gone))
                     :filed compile #'lisply-swank--announce)))))
    (when (plist-get result :loaded)
      (lisply-swank--tell-drift (lisply-swank--drift)))
    (append result (and synced (list :synced synced)))))

(provide 'lisply-swank-edit)
;;; lisply-swank-edit.el ends here
