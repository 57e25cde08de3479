;;; lisply-swank-compile.el --- Byte-compiling, and loading the result  -*- lexical-binding: t; -*-

;;; Commentary:

;; Code is compiled from one hidden buffer to another and loaded from
;; there, so it leaves no .elc and no log.  Notes go to the job's warnings
;; as they come, so that an error later on does not lose them.

;;; Code:

(require 'bytecomp)
(require 'lisply-swank-watch)

(defconst lisply-swank--most-notes 200 "Of each severity.")

(defvar lisply-swank--compilations 0 "How many have been begun.")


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

(defun lisply-swank--forget-old-tests (forms)
  "Undefine each test in FORMS.
From Emacs 29, a batch Emacs refuses to redefine one."
  (when (and noninteractive (>= emacs-major-version 29))
    (pcase-dolist (`(,form . ,_) forms)
      (pcase form
        (`(ert-deftest ,(and (pred symbolp) name) . ,_) (put name 'ert--test nil))))))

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
                          when (default-boundp name)
                          collect (cons name (get name 'standard-value)))))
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

(defun lisply-swank--load-and-journal (file folders forms function)
  "Call FUNCTION to load the FORMS of FILE, with FOLDERS first in `load-path'.
Undo can put back the values that this resets."
  (let ((code (let ((print-length nil) (print-level nil))
                (format "(let ((load-path (append '%S load-path))) (load %S nil t t))"
                        folders file))))
    (lisply-swank--call-recording
     (cl-loop for (form . nil) in (lisply-swank--leaves forms)
              when (memq (car-safe form) '(defconst setq setf setq-default)) collect form)
     :loaded
     (lambda (change)
       (funcall function)
       (setf (lisply-swank--change-definitions change) `((,(format "load %S" file) nil . ,code))))
     (lambda (change)
       (cl-callf2 cl-remove-if-not
           (lambda (saved)
             (and (eq (lisply-swank--sort saved) 'value) (lisply-swank--saved-before saved)))
           (lisply-swank--change-cells change))
       (lisply-swank--announce change)))))


;;;; Operations

(lisply-swank-define-operation "compile/code" (code doubt load)
  "Byte-compile the forms of CODE.  With LOAD, load the result."
  (let ((forms (lisply-swank--leaves (lisply-swank-read-forms code doubt)))
        (finished nil))
    (lisply-swank--call-recording
     (and load (mapcar #'car forms)) :compiled
     (lambda (change)
       (lisply-swank--compile
        code (and load (lambda (compiled)
                         (lisply-swank--forget-old-tests forms)
                         (lisply-swank--load-forms compiled t forms)
                         (setq finished t)
                         (let ((lisply-swank--afresh t))
                           (pcase-dolist (`(,form . ,text) forms)
                             (lisply-swank--note-definition change form text)))))))
     (lambda (change) (lisply-swank--announce change (and finished code))))))

(lisply-swank-define-operation "compile/file" (file text load)
  "Byte-compile FILE, leaving no .elc.  With LOAD, load the result.
TEXT is what the bridge reads in that file."
  (when (and text (lisply-swank--other-copy-p file text))
    (lisply-swank--tell :drift :text (lisply-swank--other-copy-text file)))
  (let* ((file (expand-file-name file))
         (text (lisply-swank--file-text file))
         (lexical (and (lisply-swank--file-setting 'lexical-binding text) t))
         (read-symbol-shorthands (lisply-swank--file-setting 'read-symbol-shorthands text))
         (forms (lisply-swank--file-forms file text))
         (folders (lisply-swank--folders file))
         (loader (lambda (compiled)
                   (lisply-swank--forget-old-tests forms)
                   (lisply-swank--load-and-journal
                    file folders forms
                    (lambda ()
                      (lisply-swank--call-as-file
                       file t (lambda () (lisply-swank--load-forms compiled lexical)))))
                   (lisply-swank--note-load file text t)
                   (let ((after-load-functions (remq #'lisply-swank--after-load
                                                     after-load-functions)))
                     (do-after-load-evaluation file)))))
    (lisply-swank--call-with-folders
     folders
     (lambda () (lisply-swank--compile text (and load loader) :file file :lexical lexical)))))

(provide 'lisply-swank-compile)
;;; lisply-swank-compile.el ends here
