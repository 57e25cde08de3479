;;; lisply-swank-kinds.el --- Finding and removing definitions  -*- lexical-binding: t; -*-

;;; Commentary:

;; The items here are those of lisply-swank-forms.el.

;;; Code:

(require 'lisply-swank-files)
(require 'lisply-swank-forms)

(declare-function ert-test-body "ert" t t)

(defun lisply-swank--methods (name)
  "Return the methods of the generic function NAME."
  (when-let* ((generic (get name 'cl--generic)))
    (cl--generic-method-table generic)))

(defun lisply-swank--in-image (item)
  "Return what the image has for ITEM, or nil if nothing.
It is t for a kind whose versions cannot be told apart."
  (pcase-let ((`(,kind ,name . ,more) item))
    (pcase kind
      ('function (lisply-swank--definition name))
      ('macro (macrop name))
      ('method
       (car (cl--generic-member-method (cadr more) (car more) (lisply-swank--methods name))))
      ('test (when-let* ((test (get name 'ert--test))) (ert-test-body test)))
      ('type (and (get name 'cl--class) t))
      ('expander (and (get name (car more)) t))
      ('variable (default-boundp name))
      ('constant (and (default-boundp name) (list (default-value name))))
      ((or 'require 'provide) (featurep name))
      ('hook (and (default-boundp name) (listp (default-value name))
                  (memq (car more) (default-value name)) t))
      ('advice (and (advice-member-p (car more) name) t))
      (_ t))))

(defun lisply-swank--same-p (one other)
  "Return non-nil if ONE and OTHER, which may be circular, are alike."
  (ignore-errors (equal one other)))

(defun lisply-swank--history-element (item)
  "Return ITEM as `load-history' has it, if it has a plain element for that."
  (pcase item
    (`(function ,name) (cons 'defun name))
    (`(,(or 'variable 'constant) ,name) name)
    (`(type ,name) (cons 'define-type name))
    (`(method . ,more) (cons 'cl-defmethod (apply #'cl--generic-load-hist-format more)))))

(defun lisply-swank--move-in-history (item from to)
  "In `load-history', move ITEM from the file FROM to the file TO, if any."
  (let ((old (lisply-swank--history from))
        (element (lisply-swank--history-element item)))
    (when (and old element)
      (setcdr old (delete element (cdr old))))
    (when-let* (((eq (car item) 'test))
                (tests (assq 'ert--test (alist-get 'define-symbol-props (cdr old)))))
      (setcdr tests (delq (cadr item) (cdr tests))))
    (when to
      (lisply-swank--call-as-file
       to nil (lambda ()
                (cond (element (push element current-load-list))
                      ((eq (car item) 'test)
                       (define-symbol-prop (cadr item) 'ert--test
                         (get (cadr item) 'ert--test)))))))))

(defun lisply-swank--remove-item (item)
  "Take ITEM out of the image, and return non-nil, if that can be done.
A variable holds data, and stays."
  (pcase item
    (`(function ,name)
     (unless (lisply-swank--methods name)
       (cl-remprop name 'cl--generic)
       (fmakunbound name))
     t)
    (`(method ,name . ,_)
     (when-let* ((method (lisply-swank--in-image item))
                 (generic (get name 'cl--generic))
                 (slot (cl-struct-slot-offset 'cl--generic 'method-table)))
       (aset generic slot (remq method (aref generic slot)))
       (let ((current-load-list nil))
         (defalias name (cl--generic-make-function generic))))
     t)
    (`(test ,name) (cl-remprop name 'ert--test) t)
    (`(type ,name) (cl-remprop name 'cl--class) t)
    (`(expander ,name ,property) (cl-remprop name property) t)
    (`(,(or 'macro 'special) . ,_) t)))

(defun lisply-swank--make-way (item)
  "Let ITEM be defined again, where Emacs would keep the old one or refuse."
  (pcase item
    (`(test ,name) (when (>= emacs-major-version 29) (put name 'ert--test nil)))
    (`(named ,name defface) (put name 'face-defface-spec nil))))

(defun lisply-swank--arity (name)
  "Return the least and the most arguments of the function NAME, or nil."
  (and (fboundp name) (ignore-errors (func-arity (lisply-swank--definition name)))))

(defun lisply-swank--item-text (item)
  "Return the name of ITEM, for a reply."
  (pcase item
    (`(method ,name ,qualifiers ,specializers)
     (mapconcat #'lisply-swank-brief `(,name ,@qualifiers ,specializers) " "))
    (_ (symbol-name (cadr item)))))

(provide 'lisply-swank-kinds)
;;; lisply-swank-kinds.el ends here
