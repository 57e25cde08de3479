;;; lisply-swank-watch.el --- Telling the ledger what enters the image  -*- lexical-binding: t; -*-

;;; Commentary:

;; Definitions come from files that anybody loads, and from an agent's own
;; code.  A file may be loaded before any bridge has named its project, so
;; the text of every file that could be in one is kept until then.

;;; Code:

(require 'lisply-swank-users)

(defconst lisply-swank--package-folders "/\\(?:elpa\\|elpa-src\\|straight\\|elpaca\\)/"
  "Matches a file of a package manager.  There are too many to keep their texts.")

(defvar lisply-swank--roots nil "The true names of the folders of the projects.")

(defvar lisply-swank--texts (make-hash-table :test #'equal)
  "The text with which each file was loaded, if it is not followed yet.")

(defvar lisply-swank--afresh nil "Non-nil while a `defvar' sets a variable that has a value.")


;;;; Files

(defun lisply-swank--note-load (file text compiled)
  "Note that all of FILE has been loaded, with TEXT.  COMPILED is for its source."
  (lisply-swank--bookkeeping
    (let* ((known (lisply-swank--find-source file))
           (source (or known (lisply-swank--add-source file))))
      (setf (lisply-swank--source-partial source) nil
            (lisply-swank--source-unknown source) nil
            (lisply-swank--source-stamp source) nil
            (lisply-swank--source-compiled source) compiled)
      (lisply-swank--take-texts (list (cons source text)))
      (let ((entries (lisply-swank--source-entries source)))
        (when known
          (lisply-swank--mark-users
           (cl-loop for entry in entries
                    append (cl-remove-if (lambda (item)
                                           (eq entry (car (lisply-swank--record-of item))))
                                         (lisply-swank--entry-items entry)))))
        (dolist (entry entries)
          ;; Only now are the file's own macros known to be the project's.
          (when (lisply-swank--projects-p (car-safe (lisply-swank--entry-form entry)))
            (lisply-swank--study entry))
          (lisply-swank--note-evaluated entry (lisply-swank--known-variables entry)))
        source))))

(defun lisply-swank--note-unknown-load (file compiled)
  "Note that FILE was loaded with a text that is lost.  COMPILED is for its source.
Each of its definitions counts as changed."
  (let* ((text (ignore-errors (catch 'lisply-swank--outcome (lisply-swank--file-text file))))
         (history (cdr (lisply-swank--history file)))
         (source (lisply-swank--note-load file (if (stringp text) text "") compiled))
         (entries (lisply-swank--source-entries source))
         (makers (lisply-swank--makers))
         (lost (lisply-swank--make-entry :source source :key "" :state 'done)))
    (setf (lisply-swank--source-unknown source) t)
    (dolist (entry entries)
      (when (or (lisply-swank--definer-p entry)
                (cl-notevery #'lisply-swank--in-image (lisply-swank--entry-items entry)))
        (setf (lisply-swank--entry-state entry) 'changed)))
    ;; A form that we cannot see through may be what defines the others.
    (unless (or (lisply-swank--source-problem source)
                (cl-some (lambda (entry) (lisply-swank--has-p entry 'effect)) entries))
      (setf (lisply-swank--entry-items lost)
            (cl-remove-if (lambda (item) (gethash item makers))
                          (append (cl-loop for element in history
                                           when (eq (car-safe element) 'defun)
                                           collect `(function ,(cdr element)))
                                  (cl-loop for name in (alist-get 'ert--test
                                                                  (alist-get 'define-symbol-props
                                                                             history))
                                           collect `(test ,name)))))
      (when (lisply-swank--entry-items lost)
        (lisply-swank--note-evaluated lost)
        (push lost lisply-swank--gone)))))

(defun lisply-swank--installed-p (file)
  "Return non-nil if FILE belongs to Emacs or to this server, or is remote."
  (or (file-remote-p file)
      (string-prefix-p (expand-file-name "../" data-directory) file)
      (string-prefix-p "lisply-swank" (file-name-nondirectory file))))

(defun lisply-swank--in-project-p (file)
  "Return non-nil if FILE is one of a project's own."
  (let ((name (file-truename file)))
    (cl-some (lambda (root)
               (and (string-prefix-p root name)
                    (cl-notany (apply-partially #'string-match-p lisply-swank--foreign-folders)
                               (split-string (substring name (length root)) "/"))))
             lisply-swank--roots)))

(defun lisply-swank--loaded-text (loaded file &optional since)
  "Return the text of FILE, if that is what was loaded under the name LOADED.
SINCE is a time before the loading, if that was not just now."
  (when-let* ((time (file-attribute-modification-time (file-attributes (file-truename file))))
              ;; The clock of files may be a tick behind.
              ((or (not since) (time-less-p (time-add time 0.01) since)))
              ((or (equal loaded file)
                   (and (not (file-newer-than-file-p file loaded))
                        (or (not since)
                            (time-less-p (file-attribute-modification-time (file-attributes loaded))
                                         since))))))
    (lisply-swank--file-text file)))

(defun lisply-swank--take-on (loaded file text)
  "Follow FILE, which had TEXT, if that is known, when it was LOADED by this name."
  (let ((compiled (and (string-suffix-p ".elc" loaded) 'elc)))
    (remhash file lisply-swank--texts)
    (if text
        (lisply-swank--note-load file text compiled)
      (lisply-swank--note-unknown-load file compiled))))

(defun lisply-swank--loaded-source (loaded)
  "Return the source of the file LOADED, if that could be a project's."
  (and (stringp loaded)
       (not (lisply-swank--installed-p loaded))
       (when-let* ((file (lisply-swank--source-file loaded)))
         (and (file-regular-p file) file))))

(defun lisply-swank--after-load (loaded)
  "Note that the file LOADED has been loaded.  This must not fail its loader."
  (ignore-errors
    (save-match-data
      (when-let* ((file (lisply-swank--loaded-source loaded)))
        (cond ((or (lisply-swank--find-source file) (lisply-swank--in-project-p file))
               (lisply-swank--take-on loaded file (lisply-swank--loaded-text loaded file)))
              ((not (string-match-p lisply-swank--package-folders file))
               (puthash file (lisply-swank--loaded-text loaded file) lisply-swank--texts)))))))

(defun lisply-swank--watch-loads ()
  "Begin to note each file that is loaded, and what those before it held."
  (add-hook 'after-load-functions #'lisply-swank--after-load)
  (pcase-dolist (`(,loaded . ,_) load-history)
    (when-let* ((file (lisply-swank--loaded-source loaded))
                ((not (string-match-p lisply-swank--package-folders file)))
                ((file-name-absolute-p file)))
      (puthash file (ignore-errors (lisply-swank--loaded-text loaded file before-init-time))
               lisply-swank--texts))))

(defun lisply-swank--unwatch-loads ()
  "Stop noting what is loaded, and empty the ledger, which would go out of date."
  (remove-hook 'after-load-functions #'lisply-swank--after-load)
  (mapc #'clrhash (list lisply-swank--texts lisply-swank--by-name
                        lisply-swank--mentions lisply-swank--built))
  (setq lisply-swank--roots nil lisply-swank--followed nil
        lisply-swank--gone nil lisply-swank--leftovers nil))

(defun lisply-swank--follow-file (file)
  "Return the source of FILE, which is followed from now on if it was loaded."
  (or (lisply-swank--find-source file)
      (when-let* ((loaded (car (lisply-swank--history file)))
                  (file (or (lisply-swank--source-file loaded) file)))
        (lisply-swank--take-on loaded file
                               (pcase (gethash file lisply-swank--texts 'unseen)
                                 ('unseen (lisply-swank--loaded-text loaded file before-init-time))
                                 (text text)))
        (lisply-swank--find-source file))))

(defun lisply-swank--follow-project (folder)
  "Follow the loaded files of the project in FOLDER, if there is one."
  (when-let* (((and folder (file-name-absolute-p folder)))
              (root (file-name-as-directory (file-truename folder)))
              ((not (member root lisply-swank--roots))))
    (lisply-swank--bookkeeping
      (push root lisply-swank--roots)
      (pcase-dolist (`(,loaded . ,_) (reverse load-history))
        (when-let* ((file (lisply-swank--loaded-source loaded))
                    ((file-name-absolute-p file))
                    ((lisply-swank--in-project-p file)))
          (lisply-swank--follow-file file))))))


;;;; An agent's own code

(defun lisply-swank--note-agents-code (form text)
  "Note that an agent has evaluated FORM, which was read from TEXT.
If a file has the same form, the image now has what that file has."
  (lisply-swank--bookkeeping
    (let* ((own (lisply-swank--new-entry form text nil))
           (entry (or (cl-loop for (nil symbol) in (lisply-swank--entry-items own)
                               thereis (cl-find (lisply-swank--entry-key own)
                                                (lisply-swank--mentioners symbol)
                                                :key #'lisply-swank--entry-key :test #'equal))
                      own)))
      (unless (eq entry own)
        (lisply-swank--mark-users
         (cl-remove-if (lambda (item) (eq entry (car (lisply-swank--record-of item))))
                       (lisply-swank--entry-items entry))))
      (lisply-swank--note-evaluated entry (and (not lisply-swank--afresh)
                                               (lisply-swank--known-variables entry))))))

(add-hook 'lisply-swank--definition-functions #'lisply-swank--note-agents-code)

(provide 'lisply-swank-watch)
;;; lisply-swank-watch.el ends here
