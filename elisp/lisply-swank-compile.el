;;; lisply-swank-compile.el --- Byte-compiling, and loading the result  -*- lexical-binding: t; -*-

;;; Commentary:

;; Code is compiled from one hidden buffer to another and loaded from
;; there, so it leaves no .elc and no log.  Notes go to the job's warnings
;; as they come, so that an error later on does not lose them.

;;; Code:

(require 'bytecomp)
(require 'lisply-swank-eval)

(defconst lisply-swank--most-notes 200 "Of each severity.")

(defvar lisply-swank--compilations 0 "How many have been begun.")

(defvar lisply-swank--loaded (make-hash-table :test #'equal)
  "The digest that each source file had when it was loaded.")


;;;; Source files

(defun lisply-swank--file-text (file)
  "Return the text of FILE, without visiting it."
  (unless (and (file-regular-p file) (file-readable-p file))
    (lisply-swank-refuse :bad-argument "The image sees no file %s." file))
  (with-temp-buffer
    (let ((inhibit-message t))
      (insert-file-contents file))
    (buffer-string)))

(defun lisply-swank--digest (text)
  "Return a digest of TEXT."
  (md5 text nil nil 'utf-8-emacs))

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

(defun lisply-swank--forget-old-tests (forms)
  "Undefine each test in FORMS.
From Emacs 29, a batch Emacs refuses to redefine one."
  (when (and noninteractive (>= emacs-major-version 29))
    (pcase-dolist (`(,form . ,_) forms)
      (pcase form
        (`(ert-deftest ,(and (pred symbolp) name) . ,_) (put name 'ert--test nil))))))


;;;; Compiling

(defun lisply-swank--find-warning-place (message)
  "Move to the symbol that MESSAGE quotes, if this top-level form has it.
Emacs 28 often gives no more than the place of the function."
  (when (string-match "`\\([^' ]+\\)'" message)
    (let ((regexp (format "\\_<%s\\_>" (regexp-quote (match-string 1 message))))
          (case-fold-search nil)
          (parse-sexp-ignore-comments t)
          (given (point)))
      (set-syntax-table emacs-lisp-mode-syntax-table)
      (let* ((start (or (car (nth 9 (syntax-ppss))) given))
             (end (or (ignore-errors (scan-sexps start 1)) given)))
        (or (lisply-swank--search-code regexp (max end given))
            (progn (goto-char start) (lisply-swank--search-code regexp end))
            (goto-char given))))))

(defun lisply-swank--write-note (name text position severity message)
  "Report MESSAGE, of SEVERITY, about POSITION in TEXT, which is called NAME."
  (let ((place (with-temp-buffer
                 (insert text)
                 (goto-char position)
                 (when (< emacs-major-version 29)
                   (lisply-swank--find-warning-place message))
                 (lisply-swank--place-at-point name))))
    (lisply-swank-output
     :warnings
     (format "%s:%d:%d: %s: %s\n    %s\n" name (plist-get place :line) (plist-get place :column)
             severity
             (lisply-swank--cut (replace-regexp-in-string "[ \t]*\n[ \t]*" " " message) 1500)
             (lisply-swank--cut (plist-get place :source) 200)))))

(defun lisply-swank--byte-compile (source file lexical note)
  "Return the forms that the string SOURCE, from FILE, compiles to.
LEXICAL is for `lexical-binding'.  NOTE hears of each warning, as
`byte-compile-log-warning-function' does."
  ;; The compiler names its output buffer by the level, and jobs may overlap.
  (let* ((byte-compile-level (* 100 (cl-incf lisply-swank--compilations)))
         (output (format " *Compiler Output*-%d" (1- byte-compile-level)))
         (byte-compile-log-buffer (format " *lisply-swank log %d*" byte-compile-level))
         (byte-compile-log-warning-function note)
         (byte-compile-current-file file)
         (byte-compile-last-logged-file file)
         (byte-compile-dynamic-docstrings nil)
         (byte-compile-verbose nil)
         (byte-compile-debug nil)
         (byte-compile-error-on-warn nil)
         (byte-compile-unresolved-functions nil)
         (byte-compile-noruntime-functions nil)
         (byte-compile-new-defuns nil)
         (text-quoting-style 'grave))
    (unwind-protect
        (with-temp-buffer
          (insert source)
          (setq-local lexical-binding lexical)
          (when file
            (setq default-directory (file-name-directory file)))
          (setq output (byte-compile-from-buffer (current-buffer)))
          (let ((read-symbol-shorthands nil))
            (mapcar #'car (lisply-swank-read-forms (with-current-buffer output (buffer-string))))))
      (dolist (buffer (list output byte-compile-log-buffer))
        (when (get-buffer buffer)
          (kill-buffer buffer))))))

(cl-defun lisply-swank--compile (text loader &key file (lexical t) (start 0) (prelude ""))
  "Compile TEXT from START on, after PRELUDE, and return the operation's result.
TEXT is that of FILE, if any.  LEXICAL is for `lexical-binding'.
Unless there were errors, call LOADER, if any, on the compiled forms."
  (lisply-swank--tell :doing :text (concat "Compiling " (file-name-nondirectory (or file "code"))))
  (let* ((counts nil)
         (compiled
          (lisply-swank--byte-compile
           (concat prelude (substring text start)) file lexical
           (lambda (message position &optional _fill level)
             (let ((severity (if (eq level :error) 'error 'warning))
                   (offset (if (integerp position) (- position (length prelude)) 1)))
               (when (and (or (> offset 0) (eq severity 'error))
                          (<= (cl-incf (alist-get severity counts 0)) lisply-swank--most-notes))
                 (lisply-swank--write-note (or file "<code>") text (+ start (max offset 1))
                                           severity message))))))
         (failed (and (assq 'error counts) t)))
    (when (and loader (not failed))
      (funcall loader compiled))
    (list :files (if file 1 0)
          :notes (cl-loop for (severity . count) in (reverse counts)
                          collect (list :severity (symbol-name severity) :count count))
          :loaded (and loader (not failed))
          :failed failed)))

(defun lisply-swank--prelude (forms)
  "Return the code in FORMS that bears on how later forms are compiled."
  (mapconcat (pcase-lambda (`(,form . ,text))
               (pcase form
                 (`(,(or 'defvar 'defvar-local 'defcustom 'defconst) ,name . ,_)
                  (format "(defvar %S)\n" name))
                 (`(,(or 'require 'eval-when-compile 'declare-function) . ,_) (concat text "\n"))
                 (_ "")))
             forms ""))


;;;; Loading

(defun lisply-swank--leaves (forms)
  "Return FORMS, each (FORM . TEXT), with each `progn' taken apart."
  (cl-loop for (form . text) in forms
           append (if-let* ((subforms (lisply-swank--subforms form text)))
                      (lisply-swank--leaves subforms)
                    (list (cons form text)))))

(defun lisply-swank--names (operators forms)
  "Return the symbols that FORMS define by one of OPERATORS."
  (cl-loop for (form . nil) in forms
           when (and (memq (car-safe form) operators) (symbolp (car-safe (cdr form))))
           collect (cadr form)))

(defun lisply-swank--load-forms (compiled lexical &optional afresh)
  "Evaluate the COMPILED forms, with LEXICAL for `lexical-binding'.
The variables and faces that the source forms AFRESH define are set
even if they exist, as by `eval-defun'."
  (let ((lexical-binding lexical)
        (variables (lisply-swank--names '(defvar defvar-local defvar-keymap) afresh))
        (options (cl-loop for name in (lisply-swank--names '(defcustom) afresh)
                          when (default-boundp name) collect (cons name (get name 'standard-value)))))
    (dolist (face (lisply-swank--names '(defface) afresh))
      (put face 'face-defface-spec nil)
      (put face 'face-override-spec nil))
    (dolist (form compiled)
      (pcase form
        ((and `(defvar ,name ,value . ,more)
              (guard (and (memq name variables) (default-boundp name))))
         (setq form `(progn (defvar ,name nil ,@more) (set-default ',name ,value)))))
      (lisply-swank-run form #'eval form lexical)
      (dolist (option options)
        (let* ((name (car option))
               (standard (get name 'standard-value)))
          (unless (eq standard (cl-shiftf (cdr option) standard))
            (lisply-swank--evaluate
             `(funcall ',(or (get name 'custom-set) #'set-default) ',name ,(car standard)))))))))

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
      (setq load-history (cons (delete-dups (reverse current-load-list)) (remq old load-history))))))

(defun lisply-swank--journal-file (file folders)
  "Journal the loading of FILE, with FOLDERS first in `load-path'."
  (let ((print-length nil) (print-level nil))
    (lisply-swank--tell :defined :label (format "load %S" file) :package lisply-swank--package
                        :code (format "(let ((load-path (append '%S load-path))) (load %S nil t t))"
                                      folders file))))


;;;; Operations

(lisply-swank-define-operation "compile/code" (code doubt load)
  "Byte-compile the forms of CODE.  With LOAD, load the result."
  (let ((forms (lisply-swank--leaves (lisply-swank-read-forms code doubt))))
    (lisply-swank--compile
     code (and load (lambda (compiled)
                      (lisply-swank--forget-old-tests forms)
                      (lisply-swank--load-forms compiled t forms)
                      (pcase-dolist (`(,form . ,text) forms)
                        (lisply-swank--note-definition form text)))))))

(lisply-swank-define-operation "compile/file" (file load)
  "Byte-compile FILE, leaving no .elc.  With LOAD, load the result."
  (let* ((file (expand-file-name file))
         (text (lisply-swank--file-text file))
         (lexical (and (lisply-swank--file-setting 'lexical-binding text) t))
         (read-symbol-shorthands (lisply-swank--file-setting 'read-symbol-shorthands text))
         (forms (lisply-swank--file-forms file text))
         (folders (lisply-swank--folders file))
         (loader (lambda (compiled)
                   (lisply-swank--forget-old-tests forms)
                   (lisply-swank--call-as-file
                    file t (lambda () (lisply-swank--load-forms compiled lexical)))
                   (puthash file (lisply-swank--digest text) lisply-swank--loaded)
                   (lisply-swank--journal-file file folders)
                   (do-after-load-evaluation file))))
    (lisply-swank--call-with-folders
     folders (lambda () (lisply-swank--compile text (and load loader) :file file :lexical lexical)))))

(lisply-swank-define-operation "compile/region" (file text start)
  "Compile and load the forms of TEXT from offset START on, as a part of FILE.
TEXT is the file's text up to the end of those forms."
  (let* ((whole (lisply-swank--file-text file))
         (before (string-replace "\r\n" "\n" (substring text 0 start)))
         (region (string-replace "\r\n" "\n" (substring text start)))
         (lexical (and (lisply-swank--file-setting 'lexical-binding whole) t))
         (read-symbol-shorthands (lisply-swank--file-setting 'read-symbol-shorthands whole))
         (prelude (lisply-swank--prelude (lisply-swank--leaves (lisply-swank--file-forms file before))))
         (forms (lisply-swank--leaves
                 (lisply-swank--file-forms
                  file (concat (replace-regexp-in-string ".+" "" before) region))))
         (loader (lambda (compiled)
                   (lisply-swank--forget-old-tests forms)
                   (lisply-swank--call-as-file
                    file nil (lambda () (lisply-swank--load-forms compiled lexical forms)))
                   ;; Their source is the file, so their text is not kept.
                   (let ((lisply-swank--sources (make-hash-table)))
                     (pcase-dolist (`(,form . ,code) forms)
                       (lisply-swank--note-definition form code))))))
    (lisply-swank--call-with-folders
     (lisply-swank--folders file)
     (lambda ()
       (lisply-swank--compile (concat before region) loader
                              :file file :lexical lexical :start (length before) :prelude prelude)))))

(provide 'lisply-swank-compile)
;;; lisply-swank-compile.el ends here
