;;; lisply-swank-eval.el --- Reading and evaluating an agent's code  -*- lexical-binding: t; -*-

;;; Commentary:

;; All of the code is read before any is evaluated.  Forms are evaluated
;; with lexical binding, and those that define something are journalled.

;;; Code:

(require 'lisply-swank-journal)

(defvar lisply-swank--restarts nil
  "The ways on from here, innermost first: (NAME DESCRIPTION FUNCTION).")

(defvar lisply-swank--progress nil
  "Which of several forms is being evaluated, in words.")

(defmacro lisply-swank--with-restart (name description &rest body)
  "Return the value of BODY, or nil if its restart is taken.
The restart has this NAME and DESCRIPTION."
  (declare (indent 2) (debug t))
  (let ((tag (make-symbol "tag")))
    `(let* ((,tag (list nil))
            (lisply-swank--restarts (cons (list ,name ,description (lambda () (throw ,tag nil)))
                                          lisply-swank--restarts)))
       (catch ,tag ,@body))))


;;;; Reading

(defun lisply-swank--refuse-syntax (doubt position complaint)
  "Refuse this buffer's code with DOUBT, or else with COMPLAINT about POSITION."
  (goto-char position)
  (lisply-swank-refuse :syntax "%s"
                       (or doubt (format "line %d, column %d: %s. Nothing was evaluated."
                                         (line-number-at-pos)
                                         (1+ (- (point) (line-beginning-position)))
                                         complaint))))

(defun lisply-swank--refuse-deep-quoting ()
  "Refuse this buffer's code if it has a run of over 1,000 quotes.
Emacs reads and prints those by recursion in C, and dies if that goes too deep."
  (save-excursion
    (goto-char (point-min))
    (while (re-search-forward "\\(?:\\(?:#?'\\|`\\|,@?\\)[ \t\n]*\\)\\{1001\\}" nil t)
      (unless (with-syntax-table emacs-lisp-mode-syntax-table
                (nth 8 (save-excursion (parse-partial-sexp (point-min) (match-beginning 0)))))
        (lisply-swank-refuse
         :limit "The code nests more than 1,000 deep. Build such data by code.")))))

(defun lisply-swank-read-forms (code &optional doubt)
  "Return the forms in the string CODE, each as (FORM . TEXT).
DOUBT is what the bridge found wrong with it.  Our reader decides."
  (with-temp-buffer
    (insert code)
    (lisply-swank--refuse-deep-quoting)
    (goto-char (point-min))
    (cl-loop do (while (progn (skip-chars-forward "\0- \u00a0") (eq (char-after) ?\;))
                  (forward-line))
             until (eobp)
             collect (let ((start (point)))
                       (condition-case problem
                           (cons (read (current-buffer)) (buffer-substring start (point)))
                         (end-of-file
                          (lisply-swank--refuse-syntax doubt start "this form is never closed"))
                         (error
                          (lisply-swank--refuse-syntax
                           doubt (max start (1- (point)))
                           (if (eq (car problem) 'invalid-read-syntax)
                               (format "the reader does not accept %s" (cadr problem))
                             (error-message-string problem)))))))))

(defun lisply-swank--subforms (form text)
  "Return the subforms of FORM, with their part of TEXT, if it is a plain `progn'."
  (and (eq (car-safe form) 'progn)
       (string-match-p "\\`(progn[ \t\r\n(]" text)
       (not (string-match-p "#[0-9]+=" text))
       (proper-list-p form)
       (lisply-swank-read-forms (substring text 6 -1))))


;;;; Evaluating

(defun lisply-swank-run (_form function &rest arguments)
  "Apply FUNCTION to ARGUMENTS, so as to run the agent's code.
Backtraces end at this call, and show its first argument as their last frame."
  (apply function arguments))

(defun lisply-swank--evaluate (form)
  "Return the value of FORM, with lexical binding."
  (lisply-swank-run form #'eval form t))

(defun lisply-swank--evaluate-top-level (form text evaluator)
  "Return what EVALUATOR gives for FORM, which was read from TEXT.
The subforms of a `progn' are taken one by one, so that definitions are
journalled without their neighbours, and even if a later form fails."
  (let ((value nil))
    (if-let* ((subforms (lisply-swank--subforms form text)))
        (pcase-dolist (`(,subform . ,subtext) subforms)
          (setq value (lisply-swank--evaluate-top-level subform subtext evaluator)))
      (setq value (lisply-swank--evaluate-and-journal form text evaluator)))
    value))

(defun lisply-swank--evaluate-with-retry (form)
  "Return the value of FORM, with a restart to evaluate it again."
  (car (cl-loop thereis (lisply-swank--with-restart "RETRY" "Evaluate this form again."
                          (list (lisply-swank--evaluate form))))))

(defmacro lisply-swank--with-history (&rest body)
  "Evaluate BODY with *, ** and *** bound to the session's last values."
  (declare (indent 0) (debug t))
  `(cl-progv '(* ** ***)
       (append (lisply-swank--session-history (lisply-swank--this-session)) '(nil nil nil))
     ,@body))

(lisply-swank-define-operation "eval" (code doubt)
  "Evaluate the forms of CODE one by one, and print the last value."
  (let* ((forms (lisply-swank-read-forms code doubt))
         (total (length forms))
         (session (lisply-swank--this-session)))
    (cl-loop for (form . text) in forms
             for number from 1
             for value = (let ((lisply-swank--progress
                                (and (> total 1) (format "form %d of %d" number total))))
                           (lisply-swank--with-history
                             (lisply-swank--evaluate-top-level
                              form text #'lisply-swank--evaluate-with-retry)))
             do (let ((history (lisply-swank--session-history session)))
                  (setf (lisply-swank--session-history session)
                        (list value (car history) (cadr history))))
             finally return (and forms (lisply-swank-value-result value)))))

(provide 'lisply-swank-eval)
;;; lisply-swank-eval.el ends here
