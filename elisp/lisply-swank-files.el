;;; lisply-swank-files.el --- Source files, and code run as part of one  -*- lexical-binding: t; -*-

;;; Commentary:

;; Files are read into temporary buffers, never visited.

;;; Code:

(require 'lisply-swank-eval)

(defconst lisply-swank--foreign-folders
  "\\`\\(?:\\..*\\|elpa\\|straight\\|elpaca\\|node_modules\\)\\'"
  "The names of folders whose files are not the project's own.")

(defun lisply-swank--file-text (file)
  "Return the text of FILE, without visiting it."
  (unless (and (file-regular-p file) (file-readable-p file))
    (lisply-swank-refuse :bad-argument "The image sees no file %s." file))
  (with-temp-buffer
    (let ((inhibit-message t))
      (insert-file-contents file))
    (buffer-string)))

(defun lisply-swank--file-setting (variable text)
  "Return the value that TEXT, a file's, gives the local VARIABLE."
  (with-temp-buffer
    (insert text)
    (let ((enable-local-variables :safe) (inhibit-message t))
      (alist-get variable (ignore-errors (append (hack-local-variables-prop-line)
                                                 (hack-local-variables--find-variables)))))))

(defun lisply-swank--file-forms (file text)
  "Return the forms of TEXT as `lisply-swank-read-forms' does.
A refusal names FILE."
  (let* ((forms nil)
         (refusal (catch 'lisply-swank--outcome
                    (setq forms (lisply-swank-read-forms text))
                    nil)))
    (when refusal
      (lisply-swank-refuse :syntax "%s, %s" file (plist-get refusal :message)))
    forms))

(defun lisply-swank--history (file)
  "Return the entry in `load-history' of FILE, or of its compiled form."
  (let ((names (cl-loop for name in (list file (file-truename file))
                        append (list name (concat (string-remove-suffix ".gz" name) "c")))))
    (cl-find-if (lambda (entry) (member (car entry) names)) load-history)))

(defun lisply-swank--call-with-folders (folders function)
  "Call FUNCTION with FOLDERS first in `load-path'.  Its additions stay."
  (let* ((before (append folders load-path))
         (added nil))
    (unwind-protect
        (let ((load-path (copy-sequence before))
              (load-prefer-newer t))
          (unwind-protect (funcall function)
            (setq added (cl-set-difference load-path before :test #'equal))))
      (dolist (folder (reverse added))
        (add-to-list 'load-path folder)))))

(defun lisply-swank--folders (file)
  "Return the folders that have the libraries which FILE may require."
  (let ((folder (directory-file-name (file-name-directory file))))
    (cons folder
          (and (member (file-name-nondirectory folder) '("test" "tests"))
               (cl-loop for name in '(".." "../lisp" "../src")
                        for other = (expand-file-name name folder)
                        when (file-directory-p other) collect other)))))

(defun lisply-swank--call-as-file (file whole function)
  "Call FUNCTION, and record in `load-history' that FILE made its definitions.
If it loads the WHOLE file, forget what that had defined before."
  (let* ((old (lisply-swank--history file))
         (load-file-name file)
         (load-true-file-name file)
         (load-in-progress t)
         (current-load-list (reverse (if (and old (not whole)) old (list file)))))
    (unwind-protect
        (save-current-buffer (funcall function))
      (setq load-history
            (cons (delete-dups (reverse current-load-list)) (remq old load-history))))))

(defun lisply-swank--leaves (forms)
  "Return FORMS, each (FORM . TEXT), with each `progn' taken apart."
  (cl-loop for (form . text) in forms
           append (if-let* ((subforms (lisply-swank--subforms form text)))
                      (lisply-swank--leaves subforms)
                    (list (cons form text)))))

(defun lisply-swank--plain-text (text)
  "Return TEXT, a file's from the bridge, as Emacs would read it."
  (string-remove-prefix "\ufeff" (string-replace "\r\n" "\n" text)))

(defun lisply-swank--other-copy-p (file text)
  "Return non-nil if FILE is not the one in which the bridge found TEXT.
The two may decode it differently, so only ASCII is compared."
  (cl-flet ((ascii (text) (replace-regexp-in-string "[\r[:nonascii:]]+" "" text)))
    (not (equal (ascii text) (ascii (lisply-swank--file-text file))))))

(defun lisply-swank--other-copy-text (file)
  "Say that the image and the bridge read different texts in FILE."
  (format "The copy of %s that Emacs reads differs from the project's."
          (file-name-nondirectory file)))

(provide 'lisply-swank-files)
;;; lisply-swank-files.el ends here
