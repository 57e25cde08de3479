;;; lisply-swank-users.el --- What was built on a definition  -*- lexical-binding: t; -*-

;;; Commentary:

;; A change reaches other forms in two ways.  Code that has a macro, an
;; inline function or a structure built into it must be compiled again.
;; A value or an effect that was computed at load time is out of date;
;; computing it again would lose data, so it is only noted.

;;; Code:

(require 'lisply-swank-ledger)

(defun lisply-swank--built-in-p (item)
  "Return non-nil if ITEM is built into the code that mentions it."
  (memq (car item) '(macro expander type special)))

(defun lisply-swank--usable-p (item)
  "Return non-nil if code that mentions the symbol of ITEM depends on ITEM."
  (or (lisply-swank--built-in-p item)
      (memq (car item) '(function method constant))
      (and (eq (car item) 'set) (not (cddr item)))))

(defun lisply-swank--needs (entry)
  "Return the symbols that running the code of ENTRY may use."
  (if (lisply-swank--has-p entry 'macro)
      (lisply-swank--entry-mentions entry)
    (lisply-swank--entry-calls entry)))

(defun lisply-swank--code (entry)
  "Return the form of ENTRY, without the docstring of a function."
  (pcase (lisply-swank--entry-form entry)
    (`(,(and (or 'defun 'defmacro 'defsubst 'cl-defun 'cl-defmacro) operator) ,name ,arguments
       ,(pred stringp) . ,(and (pred consp) body))
     `(,operator ,name ,arguments ,@body))
    (form form)))

(defun lisply-swank--basis (entry)
  "Return the definitions in the image that evaluating ENTRY would use.
The value is (t . PAIRS), with a (SYMBOL . CODE) for each."
  (let ((seen (make-hash-table :test #'eq))
        (pending (append (lisply-swank--entry-runs entry)
                         (cl-remove-if-not
                          (lambda (symbol)
                            (cl-some #'lisply-swank--built-in-p
                                     (mapcar #'car (gethash symbol lisply-swank--built))))
                          (if (lisply-swank--has-p entry 'variable)
                              (lisply-swank--symbols (lisply-swank--entry-inits entry))
                            (lisply-swank--entry-mentions entry)))))
        (pairs nil))
    (dolist (item (lisply-swank--entry-items entry))
      (when (memq (car item) '(set variable constant))
        (puthash (cadr item) t seen)))
    (while pending
      (let ((symbol (pop pending)))
        (unless (gethash symbol seen)
          (puthash symbol t seen)
          (pcase-dolist (`(,item ,maker . ,_) (gethash symbol lisply-swank--built))
            (when (and (lisply-swank--usable-p item) (not (eq maker entry)))
              (push (cons symbol (lisply-swank--code maker)) pairs)
              (setq pending (append (lisply-swank--needs maker) pending)))))))
    (cons t pairs)))

(defun lisply-swank--outdated-by (entry)
  "Return a symbol that was defined otherwise when ENTRY was evaluated, or nil."
  (when-let* ((then (lisply-swank--entry-basis entry)))
    (caar (cl-set-exclusive-or (cdr then) (cdr (lisply-swank--basis entry))
                               :test #'lisply-swank--same-p))))

(defun lisply-swank--plain-constant-p (entry)
  "Return non-nil if ENTRY has a constant with no data of the image in it."
  (when-let* ((item (lisply-swank--has-p entry 'constant)))
    (and (not (lisply-swank--overridden-p item))
         (let ((value (car (lisply-swank--in-image item))))
           (not (or (hash-table-p value) (recordp value) (vectorp value) (keymapp value)))))))

(defun lisply-swank--reach (entry)
  "Note that something is about to change which evaluating ENTRY used."
  (let ((again (or (lisply-swank--definer-p entry)
                   (lisply-swank--plain-constant-p entry)
                   ;; A macro of the project may give the variable another form now.
                   (and (lisply-swank--has-p entry 'variable)
                        (lisply-swank--projects-p (car-safe (lisply-swank--entry-form entry)))))))
    (dolist (holder (cons (and (not again) (not (lisply-swank--has-p entry 'variable))
                               (eq (lisply-swank--entry-state entry) 'done)
                               entry)
                          (mapcar (lambda (name) (car (lisply-swank--record-of `(variable ,name))))
                                  (lisply-swank--known-variables entry))))
      (when (and holder (not (lisply-swank--entry-basis holder)))
        (setf (lisply-swank--entry-basis holder) (lisply-swank--basis holder))))
    (when (and again (eq (lisply-swank--entry-state entry) 'done))
      (setf (lisply-swank--entry-state entry) 'dependant
            lisply-swank--unsettled t))))

(defun lisply-swank--mark-users (items)
  "Mark all that was built on ITEMS, which are about to change.
Return the entries that have one built in, directly or not."
  (let ((seen (make-hash-table :test #'equal))
        (reached (make-hash-table :test #'eq))
        (pending nil))
    (cl-flet ((spread (items built-in)
                (dolist (item items)
                  (when (lisply-swank--usable-p item)
                    (let ((next (cons (cadr item)
                                      (and built-in (lisply-swank--built-in-p item) t))))
                      (unless (gethash next seen)
                        (puthash next t seen)
                        (push next pending)))))))
      (spread items t)
      (while pending
        (pcase-let ((`(,symbol . ,built-in) (pop pending)))
          (dolist (entry (lisply-swank--mentioners symbol))
            (let ((own (lisply-swank--entry-items entry))
                  (needs (memq symbol (lisply-swank--needs entry))))
              (cond ((and (cl-find symbol own :key #'cadr)
                          (not (lisply-swank--has-p entry 'method 'test 'effect 'hook 'advice))))
                    ((or built-in (memq symbol (lisply-swank--entry-runs entry)))
                     (unless (gethash entry reached)
                       (puthash entry t reached)
                       (lisply-swank--reach entry))
                     (spread (cl-remove 'set own :key #'car) t))
                    ((and needs (lisply-swank--definer-p entry))
                     ;; A macro that calls it expands differently now.
                     (spread own (and (lisply-swank--has-p entry 'macro)
                                      (memq symbol (lisply-swank--entry-calls entry)))))))))))
    (hash-table-keys reached)))

(defun lisply-swank--broken-callers (name old)
  "Return the entries that could call NAME when it had the arity OLD, but not now."
  (let ((new (lisply-swank--arity name)))
    (cl-flet ((fits (count arity)
                (and (>= count (car arity)) (or (symbolp (cdr arity)) (<= count (cdr arity))))))
      (cl-remove-if-not
       (lambda (entry)
         (let ((counts (lisply-swank--argument-counts (lisply-swank--entry-form entry) name)))
           (if new
               (cl-some (lambda (count) (and (fits count old) (not (fits count new)))) counts)
             (or counts
                 (string-match-p (format "\\(?:#'\\|`(\\)%s[ )]"
                                         (regexp-quote (prin1-to-string name)))
                                 (lisply-swank--entry-key entry))))))
       (and (not (equal old new)) (lisply-swank--mentioners name))))))

(provide 'lisply-swank-users)
;;; lisply-swank-users.el ends here
