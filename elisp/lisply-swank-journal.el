;;; lisply-swank-journal.el --- Telling the bridge what an agent defines  -*- lexical-binding: t; -*-

;;; Commentary:

;; The bridge keeps a journal of the forms that are worth replaying.

;;; Code:

(require 'lisply-swank-source)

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

(defun lisply-swank--note-definition (form text &optional how)
  "If FORM, read from TEXT, defined something, have the bridge journal it.
HOW is `:compiled', `:filed' for an edit, or nil if it was evaluated."
  (when-let* ((label (lisply-swank--label form)))
    (run-hook-with-args 'lisply-swank--definition-functions form text)
    (pcase form
      (`(,(or 'defun 'defmacro 'defsubst 'cl-defun 'cl-defmacro) ,name . ,_)
       (puthash (lisply-swank--definition name) text lisply-swank--sources)))
    (lisply-swank--tell :defined :label label :code text :how how :package lisply-swank--package)))

(defun lisply-swank--evaluate-and-journal (form text evaluator)
  "Return what EVALUATOR gives for FORM, which was read from TEXT."
  (prog1 (funcall evaluator form)
    (lisply-swank--note-definition form text)))

(provide 'lisply-swank-journal)
;;; lisply-swank-journal.el ends here
