;;; lisply-swank-undo.el --- Taking a change back, and making one again  -*- lexical-binding: t; -*-

;;; Commentary:

;; Undo restores the cells of a change, unless they hold newer work.  What
;; the ledger has on a symbol is restored as cells too, so that it goes on
;; telling the truth about the image.

;;; Code:

(require 'lisply-swank-sync)

(defvar lisply-swank--caveats nil "What the undo in hand could not take back, as sentences.")

(defun lisply-swank--caveat (control &rest arguments)
  "Add the sentence that CONTROL and ARGUMENTS make to the reply, and return nil."
  (push (apply #'format control arguments) lisply-swank--caveats)
  nil)


;;;; The ledger

(cl-defmethod lisply-swank--cells ((site (head records)))
  "Return a cell for each item that the ledger has on the symbol of SITE."
  (cl-loop with symbol = (cadr site)
           for (item entry . what) in (gethash symbol lisply-swank--built)
           ;; A generic function is a new object after each change of a method.
           collect `((record ,symbol ,item)
                     (,entry ,(unless (and (eq (car item) 'function) (lisply-swank--generic symbol))
                                what)))))

(cl-defmethod lisply-swank--restore ((key (head record)) state _extra _present)
  "Give the ledger's record KEY this STATE."
  (setf (alist-get (nth 2 key) (gethash (cadr key) lisply-swank--built) nil t #'equal)
        (and state (cons (car state) (cadr state)))))

(defun lisply-swank--maker (symbol)
  "Say who made what SYMBOL names, as `lisply-swank--maker-function' does."
  (cl-loop with file = nil
           for (item entry) in (gethash symbol lisply-swank--built)
           for source = (lisply-swank--entry-source entry)
           if (or (lisply-swank--effect-p item) (not (lisply-swank--in-image item))) do (ignore)
           else if (not source) return 'agent
           else if (lisply-swank--overridden-p item) return 'other
           else do (setq file (lisply-swank--source-name source))
           finally return file))

(setq lisply-swank--maker-function #'lisply-swank--maker)

(defun lisply-swank--expands-p (entry)
  "Return non-nil if ENTRY has one of the ledger's macros or the like built in."
  (cl-loop for symbol in (lisply-swank--entry-mentions entry)
           thereis (cl-loop for (item maker) in (gethash symbol lisply-swank--built)
                            thereis (and (not (eq maker entry)) (lisply-swank--built-in-p item)))))

(defun lisply-swank--compare-with-file (item maker)
  "ITEM is back as it was.  Note what it takes to have it as the entry MAKER does."
  (let* ((record (lisply-swank--record-of item))
         (entry (car record)))
    (cond ((or (not (eq (lisply-swank--entry-state maker) 'done)) (lisply-swank--effect-p item)))
          ((and entry (equal (lisply-swank--entry-key entry) (lisply-swank--entry-key maker)))
           (setcar record maker)
           ;; Its macros may have changed while it was out of the image.
           (when (and (lisply-swank--definer-p maker) (lisply-swank--expands-p maker))
             (setf (lisply-swank--entry-state maker) 'dependant)))
          ((if entry (lisply-swank--entry-source entry) (not (lisply-swank--in-image item)))
           (setf (lisply-swank--entry-state maker) 'changed))
          ;; A library's is back.  With no record, that would not count as drift.
          ((not entry) (lisply-swank--set-record item (lisply-swank--make-entry :state 'done))))))

(defun lisply-swank--follow-undo (restored items)
  "Tell the ledger that the cells RESTORED, with ITEMS, are back.
Return the names of the files' definitions that were recompiled."
  (let ((makers (lisply-swank--makers))
        (symbols (mapcar #'lisply-swank--owner
                         (cl-remove 'record restored :key #'lisply-swank--sort))))
    (dolist (symbol symbols)
      (when-let* (((lisply-swank--generic symbol))
                  (record (lisply-swank--record-of `(function ,symbol))))
        (setcdr record (lisply-swank--definition symbol))))
    (dolist (item items)
      (when-let* ((maker (car (gethash item makers))))
        (lisply-swank--compare-with-file item maker)))
    (lisply-swank--mark-users items)
    (setq lisply-swank--unsettled t)
    ;; No source is `none', so changes to the files wait for a sync.
    (lisply-swank--entry-names
     (reverse (lisply-swank--report-recompiled (lisply-swank--sync :only 'none))))))

(defun lisply-swank--forget-leftovers (change restored)
  "Have the ledger forget each form of CHANGE whose effects are RESTORED."
  (cl-callf2 cl-remove-if
      (lambda (entry)
        (and (member (lisply-swank--entry-form entry) (lisply-swank--change-forms change))
             (cl-every (lambda (item) (cl-find (cadr item) restored :key #'lisply-swank--owner))
                       (lisply-swank--entry-items entry))))
      lisply-swank--leftovers))


;;;; Putting cells back

(defun lisply-swank--current-p (saved)
  "Return non-nil if the cell of SAVED is as its change left it."
  (let ((state (lisply-swank--state saved)))
    (or (lisply-swank--left-as-p saved state)
        ;; To inline a `defsubst', the compiler replaces it by its compiled self.
        (and (eq (lisply-swank--sort saved) 'function)
             (byte-code-function-p (car state))
             (get (lisply-swank--owner saved) 'byte-optimizer)
             (eq (lisply-swank--maker (lisply-swank--owner saved)) 'agent)))))

(defun lisply-swank--later-changes (change)
  "Return each change after CHANGE, oldest first."
  (reverse (cl-ldiff lisply-swank--changes (memq change lisply-swank--changes))))

(defun lisply-swank--hand-on (saved later)
  "Have the undoing of LATER bring back what SAVED has, if nothing came between."
  (when (lisply-swank--left-as-p saved (lisply-swank--saved-before later))
    (setf (lisply-swank--saved-before later) (lisply-swank--saved-before saved)
          (lisply-swank--saved-extra later) (lisply-swank--saved-extra saved))))

(defun lisply-swank--declared-again-p (symbol change)
  "Return non-nil if the ledger has seen SYMBOL defined since CHANGE did so."
  (cl-loop for saved in (lisply-swank--change-cells change)
           thereis (and (equal (lisply-swank--saved-key saved) `(record ,symbol (constant ,symbol)))
                        (not (lisply-swank--current-p saved)))))

(defun lisply-swank--why-it-stays (saved change)
  "Return why the cell of SAVED, in CHANGE, must stay as it is, or nil."
  (let ((later (lisply-swank--find-saved saved (lisply-swank--later-changes change)))
        (current (lisply-swank--current-p saved)))
    (cond ((and later (not (and current (lisply-swank--change-edited change))))
           (lisply-swank--hand-on saved later)
           "stays as a later change made it")
          ((or (not (eq (lisply-swank--sort saved) 'value))
               (lisply-swank--declared-again-p (lisply-swank--owner saved) change))
           (and (not current) "has been changed again since, and stays so"))
          ((and (not (lisply-swank--saved-before saved))
                (not (lisply-swank--change-edited change))
                (symbol-file (lisply-swank--owner saved) 'defvar))
           (if-let* ((standard (get (lisply-swank--owner saved) 'standard-value)))
               (ignore (setf (lisply-swank--saved-before saved) (list (eval (car standard) t))))
             "stays, since a file that was loaded since needs it")))))

(defun lisply-swank--cells-to-restore (change)
  "Return the cells of CHANGE that hold no newer work.  Name the others."
  (let* ((cells (lisply-swank--change-cells change))
         (principal (lisply-swank--principal-cells cells))
         (staying (cl-loop for saved in cells
                           for why = (lisply-swank--why-it-stays saved change)
                           when (and why (memq saved principal))
                           do (lisply-swank--caveat "%s %s." (lisply-swank--saved-name saved) why)
                           when why collect saved)))
    ;; What only came with a cell, such as a variable's being special, stays with it.
    (dolist (saved (cl-remove-if #'lisply-swank--companion-p staying))
      (let ((heir (cl-find-if (lambda (later) (lisply-swank--find-saved saved (list later)))
                              (lisply-swank--later-changes change))))
        (dolist (other cells)
          (when (and (lisply-swank--companion-p other) (not (memq other staying))
                     (eq (lisply-swank--owner other) (lisply-swank--owner saved)))
            (push other staying)
            (when heir
              (push other (lisply-swank--change-cells heir)))))))
    (cl-remove-if (lambda (saved) (memq saved staying)) cells)))

(defun lisply-swank--put-back (saved change)
  "Restore the cell of SAVED, in CHANGE.  Return nil, with a caveat, if that fails."
  (let* ((symbol (lisply-swank--owner saved))
         (name (lisply-swank--saved-name saved))
         (old (lisply-swank--saved-before saved))
         (present (lisply-swank--state saved))
         (value (eq (lisply-swank--sort saved) 'value))
         (setter (and value old (lisply-swank--change-customizes change) (get symbol 'custom-set))))
    (when (and value present (not (lisply-swank--current-p saved)))
      (lisply-swank--caveat "%s had been assigned since. lisp_inspect has that value as handle %s."
                            name (lisply-swank--hold (car present))))
    (pcase (lisply-swank--saved-key saved)
      (`(property ,_ face-defface-spec)
       (unless old (lisply-swank--caveat "Emacs cannot remove a face, so %s stays, empty." name)))
      (`(property ,_ cl--class)
       (lisply-swank--caveat "Instances of %s that were made meanwhile keep their layout." name))
      ((guard (and value (cl-some (apply-partially #'local-variable-p symbol) (buffer-list))))
       (lisply-swank--caveat "Buffers that have their own value of %s keep it." name)))
    (condition-case problem
        (progn (if setter
                   (funcall setter symbol (car old))
                 (lisply-swank--restore (lisply-swank--saved-key saved) old
                                        (lisply-swank--saved-extra saved) present))
               t)
      (error (lisply-swank--caveat "%s could not be put back: %s."
                                   name (error-message-string problem))))))

(defun lisply-swank--restore-cells (cells change)
  "Restore CELLS, of CHANGE, and return those that were."
  ;; The methods of a generic function must go before it can.
  (cl-flet ((method-p (saved) (eq (lisply-swank--sort saved) 'method)))
    (cl-loop for saved in (append (cl-remove-if-not #'method-p cells)
                                  (cl-remove-if #'method-p cells))
             when (lisply-swank--put-back saved change) collect saved)))

(defun lisply-swank--absorb-reversal (reversal change)
  "The file of CHANGE has been edited back, which made the change REVERSAL.
Where that only replaced the file's own code, count it as a part of CHANGE.
Take back the rest of it, which may have replaced data or newer work."
  (cl-callf2 delq reversal lisply-swank--changes)
  (let ((lisply-swank--caveats nil) (rest nil))
    (dolist (saved (lisply-swank--change-cells reversal))
      (if (or (not (stringp (lisply-swank--saved-maker saved)))
              (not (memq (lisply-swank--sort saved) '(function method property record))))
          (push saved rest)
        (when-let* ((own (lisply-swank--find-saved saved (list change))))
          (lisply-swank--note-after own))))
    (lisply-swank--restore-cells rest reversal)))


;;;; Dependants

(defun lisply-swank--make-again (text compiled)
  "Evaluate the forms in TEXT, or have them COMPILED and loaded."
  (let ((forms (lisply-swank-read-forms text)))
    (lisply-swank--forget-old-tests forms)
    (lisply-swank--load-forms
     (if compiled (lisply-swank--byte-compile text nil t #'ignore) (mapcar #'car forms)) t)))

(defun lisply-swank--recompile-later (change symbols)
  "Make again the agents' functions since CHANGE that mention SYMBOLS.
Return their names."
  (cl-loop
   for later in (lisply-swank--later-changes change)
   when (and (not (eq (lisply-swank--change-how later) :filed))
             (cl-every #'lisply-swank--current-p (lisply-swank--change-cells later)))
   append (cl-loop
           for (nil form . text) in (lisply-swank--change-definitions later)
           when (and (memq (car form) '(defun defmacro defsubst cl-defun cl-defmacro cl-defsubst
                                              cl-defmethod ert-deftest))
                     (cl-intersection symbols (lisply-swank--symbols (cddr form))))
           do (lisply-swank--make-again text (lisply-swank--change-how later))
           (lisply-swank--note-definition (lisply-swank--make-change) form text)
           (mapc #'lisply-swank--note-after (lisply-swank--change-cells later))
           (when (memq (car form) '(defmacro defsubst cl-defmacro cl-defsubst))
             (push (cadr form) symbols))
           and collect (lisply-swank-brief (cadr form)))))

(defun lisply-swank--restored-items (cells)
  "Return the ledger's items for CELLS."
  (delete-dups
   (cl-loop for saved in cells
            for (sort symbol more) = (lisply-swank--saved-key saved)
            when (eq sort 'record) collect more
            when (and (eq sort 'function)
                      (or (cadr (lisply-swank--saved-before saved))
                          (cadr (lisply-swank--saved-after saved))))
            collect `(macro ,symbol))))


;;;; Operations

(defun lisply-swank--find-change (id)
  "Return the change that the bridge knows as ID, if it is kept."
  (and id (cl-find (string-to-number id) lisply-swank--changes :key #'lisply-swank--change-id)))

(lisply-swank-define-operation "undo/change" (id edited reversal)
  "Take back the change ID.  EDITED says that its file has been edited back,
and REVERSAL is the change that compiling that made."
  (when-let* ((change (lisply-swank--find-change id)))
    (setf (lisply-swank--change-edited change) edited)
    (let* ((lisply-swank--caveats nil)
           (reversal (lisply-swank--find-change reversal))
           (unreversed (and reversal (lisply-swank--absorb-reversal reversal change)))
           (cells (lisply-swank--cells-to-restore change))
           (names (cl-loop for saved in (lisply-swank--principal-cells cells)
                           collect (cons saved (lisply-swank--saved-name saved))))
           (restored (lisply-swank--restore-cells cells change))
           (items (lisply-swank--restored-items (append unreversed restored)))
           (recompiled (lisply-swank--follow-undo (append unreversed restored) items))
           (built-in (mapcar #'cadr (cl-remove-if-not #'lisply-swank--built-in-p items))))
      (unwind-protect
          (cl-callf append recompiled
            (and built-in (lisply-swank--recompile-later change built-in)))
        (cl-callf2 delq change lisply-swank--changes))
      (when edited
        (lisply-swank--forget-leftovers change restored)
        (lisply-swank--tell-drift (lisply-swank--drift)))
      (when (eq (lisply-swank--change-how change) :loaded)
        (lisply-swank--caveat "The file's definitions stay."))
      (cl-flet ((named (control old)
                  (lisply-swank--sentence
                   control
                   (cl-loop for (saved . name) in names
                            when (and (memq saved restored)
                                      (eq old (consp (lisply-swank--saved-before saved))))
                            collect name))))
        (list :kept t
              :text (lisply-swank--one-line
                     (append (named "Put back %s." t) (named "Removed %s." nil)
                             (lisply-swank--sentence "Recompiled %s." recompiled)
                             (lisply-swank--failures)
                             (reverse lisply-swank--caveats))))))))

(lisply-swank-define-operation "undo/replay" (code compiled anew)
  "Make the journalled CODE again, by the compiler if it was COMPILED.
With ANEW, a `defvar' takes effect though an earlier entry has set its variable."
  (let ((forms (lisply-swank-read-forms code)))
    (pcase (caar forms)
      ((and `(,(or 'defvar 'defcustom) ,name ,_ . ,_) (guard anew)) (makunbound name)))
    (lisply-swank--forget-old-tests forms))
  (when (plist-get (lisply-swank--perform (if compiled "compile/code" "eval")
                                          (list :code code :load t))
                   :failed)
    (lisply-swank-refuse :compile-failed "The compiler found errors.")))

(provide 'lisply-swank-undo)
;;; lisply-swank-undo.el ends here
