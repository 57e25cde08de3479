;;; lisply-swank-journal.el --- Telling the bridge of each change  -*- lexical-binding: t; -*-

;;; Commentary:

;; The bridge keeps a journal of changes: how to make each again, and what
;; it replaced.

;;; Code:

(require 'lisply-swank-changes)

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
        (`(,(or 'progn 'let 'let* 'when 'unless 'if 'ignore-errors 'eval-and-compile
                'with-eval-after-load)
           . ,body)
         (when-let* ((labels (delq nil (mapcar #'inner body))))
           (lisply-swank--cut (string-join labels ", ") 400)))))))

(defvar lisply-swank--definition-functions nil
  "Functions to call on each definition that an agent evaluates, and its text.")

(defun lisply-swank--note-definition (change form text)
  "If FORM, read from TEXT, defined something, journal it as a part of CHANGE."
  (when-let* ((label (lisply-swank--label form)))
    (run-hook-with-args 'lisply-swank--definition-functions form text)
    (pcase form
      (`(,(or 'defun 'defmacro 'defsubst 'cl-defun 'cl-defmacro) ,name . ,_)
       (puthash (lisply-swank--definition name) text lisply-swank--sources)))
    (cl-callf append (lisply-swank--change-definitions change) `((,label ,form . ,text)))))


;;;; What was replaced

(defun lisply-swank--companion-p (saved)
  "Return non-nil if the cell of SAVED is one that comes with a definition."
  (pcase (lisply-swank--saved-key saved)
    (`(property ,_ ,property) (not (memq property lisply-swank--defining-properties)))
    (`(,sort . ,_) (memq sort '(special record)))))

(defun lisply-swank--principal-cells (cells)
  "Return those of CELLS that are worth naming."
  (cl-flet ((class-p (saved) (eq (nth 2 (lisply-swank--saved-key saved)) 'cl--class)))
    (or (cl-remove-if-not #'class-p cells)
        (cl-remove-if #'lisply-swank--companion-p cells)
        (cl-remove 'property cells :key #'lisply-swank--sort :test-not #'eq))))

(defun lisply-swank--saved-name (saved)
  "Return the name of the cell of SAVED."
  (lisply-swank--cell-name (lisply-swank--saved-key saved)
                           (or (lisply-swank--saved-before saved) (lisply-swank--state saved))))

(defun lisply-swank--whose (saved)
  "Say whose the thing was that SAVED has."
  (let* ((earlier (cl-find-if (lambda (change) (lisply-swank--find-saved saved (list change)))
                              lisply-swank--changes))
         (maker (lisply-swank--saved-maker saved))
         (old (lisply-swank--saved-before saved))
         (file (pcase (lisply-swank--sort saved)
                 ('function (symbol-file (lisply-swank--owner saved) 'defun))
                 ('value (symbol-file (lisply-swank--owner saved) 'defvar)))))
    (cond ((and earlier
                (lisply-swank--left-as-p (lisply-swank--find-saved saved (list earlier)) old))
           (if (eq (lisply-swank--change-session earlier) (lisply-swank--this-session))
               "yours"
             "from another session of an agent"))
          ((stringp maker) (concat "from " maker))
          ((autoloadp (car old)) (concat "an autoload from " (cadar old)))
          ((lisply-swank--primitive-p (car old)) "from Emacs's C code")
          ((or (eq maker 'other)
               (and file (string-suffix-p ".elc" file) (lisply-swank--interpreted-p (car old))))
           (if noninteractive "from no file" "the person's, in no file"))
          ((and file (not maker))
           (concat "from "
                   (replace-regexp-in-string "\\.elc\\'" ".el" (file-name-nondirectory file))))
          (t "whose is not known"))))

(defun lisply-swank--replaced-text (change)
  "Say what CHANGE replaced, or return nil."
  (when-let* ((cells (cl-remove-if-not
                      #'lisply-swank--saved-before
                      (lisply-swank--principal-cells (lisply-swank--change-cells change)))))
    (mapconcat (lambda (saved)
                 (let ((old (car (lisply-swank--saved-before saved))))
                   (concat (lisply-swank--saved-name saved)
                           (pcase (lisply-swank--sort saved)
                             ((or 'member 'advice) "")
                             ((or 'local 'key 'face)
                              (format " (was %s)" (lisply-swank-brief old 40)))
                             ('value (format " (was %s; %s)"
                                             (if (lisply-swank--literal old)
                                                 (lisply-swank-brief old 40)
                                               (type-of old))
                                             (lisply-swank--whose saved)))
                             (_ (format " (%s)" (lisply-swank--whose saved)))))))
               (last cells 5) ", ")))


;;;; How to make it again

(defun lisply-swank--literal (value)
  "Return code for VALUE, if it is a small tree of numbers, strings and symbols."
  (let ((pending (list value)) (budget 500)
        (print-length nil) (print-level nil) (float-output-format nil))
    (while (and pending (> budget 0))
      (let ((next (pop pending)))
        (cl-decf budget (cond ((consp next) (push (cdr next) pending) (push (car next) pending) 1)
                              ((numberp next) 1)
                              ((and (symbolp next) (eq next (intern-soft next))) 1)
                              ((and (stringp next) (not (object-intervals next)))
                               (1+ (/ (length next) 10)))
                              (t budget)))))
    (and (> budget 0) (ignore-errors (format "'%S" value)))))

(defun lisply-swank--assignment (saved change)
  "Return (LABEL . CODE) for the assignment in CHANGE that SAVED is of.
CODE gives the value, since the form that computed it may do much else."
  (let* ((symbol (lisply-swank--owner saved))
         (state (lisply-swank--state saved))
         (literal (lisply-swank--literal (car (or state (lisply-swank--saved-before saved))))))
    (pcase (lisply-swank--sort saved)
      ('local (list (concat "setq-local " (lisply-swank--saved-name saved))))
      ('member (cons (concat (if state "add " "remove ") (lisply-swank--saved-name saved))
                     (cond ((not literal) nil)
                           ((not state) (format "(remove-hook '%S %s)" symbol literal))
                           (t (format "(add-to-list '%S %s %s)" symbol literal
                                      (not (eq (car state) (car (default-value symbol)))))))))
      (_ (cons (format "setq %s" symbol)
               (cond ((not state) (format "(makunbound '%S)" symbol))
                     ((not literal) nil)
                     ((lisply-swank--change-customizes change)
                      (format "(customize-set-variable '%S %s)" symbol literal))
                     (t (format "(setq-default %S %s)" symbol literal))))))))

(defun lisply-swank--definition-code (form text change)
  "Return code to make FORM again, or nil.  It was read from TEXT, in CHANGE."
  (pcase form
    ((guard (not (lisply-swank--change-recent change))) text)
    (`(,(and (or 'defvar 'defconst) operator) ,name . ,_)
     (when-let* ((state (lisply-swank--global-value name))
                 (literal (lisply-swank--literal (car state))))
       (format "(%s %S %s)" operator name literal)))))

(defun lisply-swank--journal-entries (change text)
  "Return (LABEL . CODE) for each part of CHANGE.  CODE is nil if there is none.
TEXT is its code, if that has run to its end."
  (let* ((definitions (lisply-swank--change-definitions change))
         (cells (lisply-swank--principal-cells (lisply-swank--change-cells change)))
         (how (lisply-swank--change-how change))
         (data (and (not (memq how '(:filed :loaded)))
                    (cl-remove-if-not (lambda (saved)
                                        (memq (lisply-swank--sort saved) '(value member local)))
                                      cells)))
         (others (and (not definitions) (cl-set-difference cells data))))
    `(,@(cl-loop for (label form . text) in definitions
                 collect (cons label
                               (if how text (lisply-swank--definition-code form text change))))
      ,@(and others
             `((,(format "%s %s" (if (cl-some #'lisply-swank--saved-after others) "change" "remove")
                         (lisply-swank--cut (mapconcat #'lisply-swank--saved-name others ", ") 400))
                . ,(and (not (lisply-swank--change-recent change)) text))))
      ,@(cl-loop for saved in data
                 when (or (not (or definitions (and others text)))
                          (memq (lisply-swank--owner saved) (lisply-swank--change-assigned change)))
                 collect (lisply-swank--assignment saved change)))))

(defun lisply-swank--announce (change &optional text)
  "Keep CHANGE, and have the bridge journal it.
TEXT is its code, if that has run to its end."
  (when-let* ((entries (lisply-swank--journal-entries change text)))
    (let ((replaced (lisply-swank--replaced-text change))
          (how (lisply-swank--change-how change)))
      (when (lisply-swank--change-cells change)
        (lisply-swank--keep-change change))
      (pcase-dolist (`(,label . ,code) entries)
        (lisply-swank--tell
         :defined :label label :code (or code "") :package lisply-swank--package
         :how (cond ((eq how :loaded) nil) ((or code (eq how :filed)) how) (t :lost))
         :undo (when-let* ((id (lisply-swank--change-id change))) (number-to-string id))
         :replaced (cl-shiftf replaced nil))))))

(defun lisply-swank--evaluate-and-journal (form text evaluator)
  "Return what EVALUATOR gives for FORM, which was read from TEXT."
  (let ((finished nil))
    (lisply-swank--call-recording
     (list form) nil
     (lambda (change)
       (prog1 (funcall evaluator form)
         (setq finished t)
         (lisply-swank--note-definition change form text)))
     (lambda (change) (lisply-swank--announce change (and finished text))))))

(provide 'lisply-swank-journal)
;;; lisply-swank-journal.el ends here
