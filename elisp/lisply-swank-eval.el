;;; lisply-swank-eval.el --- Reading and evaluating an agent's code  -*- lexical-binding: t; -*-

;;; Commentary:

;; All of the code is read before any is evaluated.  Forms are evaluated
;; with lexical binding, and those that define something are journalled.

;;; Code:

(require 'lisply-swank-source)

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

(defun lisply-swank-read-forms (code &optional doubt)
  "Return the forms in the string CODE, each as (FORM . TEXT).
DOUBT is what the bridge found wrong with it.  Our reader decides."
  (with-temp-buffer
    (insert code)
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


;;;; The journal

(defconst lisply-swank--set-up-operators
  '(require load load-file load-library provide fset fmakunbound makunbound use-package)
  "Not definitions, but definitions cannot be replayed without them.")

(defun lisply-swank--label (form &optional depth)
  "Return what FORM is seen to define, as in \"defun foo\", or nil.
DEPTH counts the forms around it."
  (when (and (consp form) (symbolp (car form)) (proper-list-p form) (< (or depth 0) 8))
    (cl-flet ((label (count) (mapconcat #'lisply-swank-brief (cl-subseq form 0 count) " "))
              (inner (form) (lisply-swank--label form (1+ (or depth 0)))))
      (pcase form
        (`(cl-defmethod ,_ . ,rest)
         (label (min (length form) (+ 3 (or (cl-position-if #'listp rest) 0)))))
        (`(,(or 'add-hook 'remove-hook 'advice-remove) ,_ ,_ . ,_) (label 3))
        (`(add-to-list 'load-path ,_ . ,_) (label 3))
        (`(advice-add ,_ ,_ ,_ . ,_) (label 4))
        (`(cl-defstruct (,name . ,_) . ,_) (format "cl-defstruct %s" name))
        ((and `(,operator ,_ . ,_)
              (guard (or (memq operator lisply-swank--set-up-operators)
                         (memq operator '(defvar defconst defalias defvaralias define-error))
                         (and (macrop operator)
                              (string-match-p "\\(?:\\`\\|-\\)def" (symbol-name operator))))))
         (label 2))
        (`(,(or 'progn 'let 'let* 'when 'unless 'eval-and-compile 'with-eval-after-load) . ,body)
         (when-let* ((labels (delq nil (mapcar #'inner body))))
           (lisply-swank--cut (string-join labels ", ") 400)))))))

(defvar lisply-swank--definition-functions nil
  "Functions to call on each definition that an agent evaluates, and its text.")

(defun lisply-swank--note-definition (form text)
  "If FORM, read from TEXT, defined something, have the bridge journal it."
  (when-let* ((label (lisply-swank--label form)))
    (run-hook-with-args 'lisply-swank--definition-functions form text)
    (pcase form
      (`(,(or 'defun 'defmacro 'defsubst 'cl-defun 'cl-defmacro) ,name . ,_)
       (puthash (lisply-swank--definition name) text lisply-swank--sources)))
    (lisply-swank--tell :defined :label label :code text :package lisply-swank--package)))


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
      (setq value (funcall evaluator form))
      (lisply-swank--note-definition form text))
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
