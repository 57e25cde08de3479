;;;; Taking a change back, and making one again in a fresh image.

(in-package #:swank-bridge-runtime)

(defvar *caveats* '() "What the undo in hand could not take back, as sentences.")
(defvar *filed-source* (constantly nil) "Set by the part \"revert\": a file's version of a form.")
(defvar *undo-follower* (constantly nil) "Set by the part \"revert\", which tells the ledger.")

(defun caveat (control &rest arguments)
  (pushnew (apply #'format nil control arguments) *caveats* :test #'string=)
  nil)

(defun call-redefining (function)
  "Call FUNCTION, and agree when the Lisp asks whether to redefine a structure or a constant."
  (handler-bind ((error (lambda (condition)
                          (when (or #+sbcl (typep condition 'sb-ext:defconstant-uneql)
                                    (search "redefin" (report condition 400) :test #'char-equal))
                            (continue condition))))
                 (warning (lambda (warning) (unless *compile-file-pathname* (muffle warning)))))
    (funcall function)))

(defun evaluate-again (form package)
  (let ((*package* (live-package package)))
    (call-redefining (lambda () (eval (debuggable form))))))

;;; Neighbours in time

(defun later-changes (change) (reverse (ldiff *changes* (member change *changes*))))
(defun earlier-changes (change) (rest (member change *changes*)))

(defun nearest-saved (key changes)
  (some (lambda (change) (find-saved key change)) changes))

(defun nearest-definition (definition changes)
  (loop for change in changes
          thereis (find-if (lambda (other)
                             (and (string= (definition-name other) (definition-name definition))
                                  (eq (definition-package other) (definition-package definition))))
                           (change-definitions change))))

(defun current-p (saved) (same-state-p (saved-after saved) (cell-state (saved-key saved))))

(defun pass-over (change)
  "CHANGE only made again what was there, so the other changes still have the cells that they had."
  (setf *changes* (remove change *changes*))
  (dolist (saved (change-cells change))
    (let ((last (nearest-saved (saved-key saved) *changes*)))
      (when (and last (same-state-p (saved-after last) (saved-before saved)))
        (note-state-after last)))))

(defun call-passing-over (function)
  (call-recording-change function #'pass-over :in-files t))

;;; Putting cells back

(defun warn-of-lost-slots (saved)
  (let* ((class (find-class (second (saved-key saved)) nil))
         (old (mapcar #'second (getf (saved-extra saved) :direct-slots)))
         (new (and class (mapcar #'slot-definition-name (mop :class-direct-slots class)))))
    (when (and (saved-before saved) (set-difference old new))
      (caveat "Objects that were used meanwhile have lost their value for ~{~a~^, ~}"
              (mapcar #'brief (set-difference old new))))
    (when (and (saved-before saved) (set-difference new old))
      (caveat "The values of the slot ~{~a~^, ~} are lost"
              (mapcar #'brief (set-difference new old))))))

(defun hand-on (saved later)
  "Have undoing LATER bring back what SAVED replaced."
  (setf (saved-before later) (saved-before saved)
        (saved-extra later) (saved-extra saved)
        (saved-origin later) (saved-origin saved)))

(defun only-assigned-since-p (saved)
  "False if the variable has been defined again, which moves its source location."
  (and (eq (first (saved-key saved)) :variable)
       (equal (saved-extra-after saved) (ask-cell #'cell-extra (saved-key saved)))))

(defun where-held (value)
  (if (not (for-person-p))
      (format nil "lisp_inspect has that value as handle ~a" (hold value))
      (format nil "(swank-bridge-listener:value ~d) returns that value"
              (listener-call "KEEP-VALUE" value))))

(defun may-restore-p (saved change)
  "False, with a caveat, if the cell has since been given something else that must stay."
  (let* ((key (saved-key saved))
         (state (cell-state key))
         (later (nearest-saved key (later-changes change))))
    (cond (later (when (same-state-p (saved-after saved) (saved-before later))
                   (hand-on saved later))
                 (caveat "~a stays as a later change made it" (cell-label key)))
          ((or (current-p saved) (same-state-p (saved-before saved) state)) t)
          ((only-assigned-since-p saved)
           (when state
             (caveat "~a had been assigned since. ~a" (cell-label key) (where-held (first state))))
           t)
          (t (caveat "~a has been ~:[removed~;defined again~] since, and stays so"
                     (cell-label key) state)))))

(defun restorable-cells (cells change)
  "Those of CELLS that may be put back. What the compiler knows of a name stays if that does."
  (let* ((principal (principal-cells cells))
         (staying (remove-if (lambda (saved) (may-restore-p saved change)) principal)))
    (loop for saved in cells
          for stays = (find (second (saved-key saved)) staying
                            :key (lambda (one) (second (saved-key one))) :test #'equal)
          for heir = (and stays (not (member saved principal))
                          (find-if (lambda (later) (find-saved (saved-key stays) later))
                                   (later-changes change)))
          when (and heir (not (find-saved (saved-key saved) heir)))
            do (push saved (change-cells heir))
          when (if (member saved principal)
                   (not (member saved staying))
                   (and (not stays) (may-restore-p saved change)))
            collect saved)))

(defun attempt-restoring (saved function)
  "The value of FUNCTION in a list, or NIL with a caveat if it fails."
  (let ((why (catch 'cannot-restore
               (handler-case (return-from attempt-restoring (list (call-redefining function)))
                 (error (condition)
                   (format nil "~a could not be put back: ~a" (cell-label (saved-key saved))
                           (report-clause condition 200)))))))
    (caveat "~a" why)))

(defun restore-cells (cells change)
  "Put back those of CELLS that may be. Return the ones that were."
  (let* ((cells (stable-sort (restorable-cells cells change) #'<
                             :key (lambda (saved)
                                    (position (first (saved-key saved)) *cells* :key #'car))))
         (begun (loop for saved in cells
                      for result = (attempt-restoring
                                    saved (lambda ()
                                            (when (eq (first (saved-key saved)) :class)
                                              (warn-of-lost-slots saved))
                                            (restore-cell (saved-key saved) (saved-before saved)
                                                          (saved-extra saved))))
                      when result collect (cons saved (first result)))))
    (when (and cells (null begun))
      (refuse :unsupported "~{~a. ~}Nothing was undone." (reverse *caveats*)))
    (loop for (saved . finish) in begun
          for earlier = (nearest-saved (saved-key saved) (earlier-changes change))
          when (or (null finish) (attempt-restoring saved finish))
            collect saved
            and do (when (and earlier (same-state-p (saved-after earlier) (saved-before saved)))
                     (note-state-after earlier)))))

;;; What only the old source can bring back

(defun needs-source-p (saved)
  "True of a structure, a condition, or a class whose metaclass is not the standard one."
  (and (eq (first (saved-key saved)) :class) (saved-before saved) (null (saved-extra saved))))

(defun old-source (definition change)
  "The form and the package of what DEFINITION replaced, as a list, or NIL."
  (let ((earlier (nearest-definition definition (earlier-changes change))))
    (if (and earlier (definition-form earlier))
        (list (definition-form earlier) (definition-package earlier))
        (funcall *filed-source* definition))))

(defun restore-from-source (change)
  "Evaluate the old forms of CHANGE's definitions, where cells are not enough. Return their names."
  (loop with needed = (find-if #'needs-source-p (change-cells change))
        for definition in (change-definitions change)
        for wanted = (and (or needed (foreign-definition-p definition))
                          (not (nearest-definition definition (later-changes change))))
        for source = (and wanted (old-source definition change))
        do (cond (source (call-passing-over (lambda () (apply #'evaluate-again source)))
                         (when (typep (first source) '(cons (eql defstruct)))
                           (caveat "If its slots had changed, its instances so far are obsolete")))
                 ((not wanted))
                 (needed (refuse :unsupported "Only its source can bring back the old ~a, and no ~
                                               file of the project has it. Nothing was undone."
                                 (cell-label (saved-key needed))))
                 (t (caveat "If ~a put anything in a table, that stays"
                            (definition-name definition))))
        when source collect (definition-name definition)))

;;; Dependants

(defun compiled-in-names (cells)
  "The symbols among CELLS that compiled code has a copy of."
  (remove-duplicates
   (loop for saved in cells
         for (sort name) = (saved-key saved)
         when (case sort
                ((:fact :compiler-macro :function-type :special) t)
                (:variable (constantp name))
                (:class (null (saved-extra saved)))
                (:function (or (rest (saved-before saved)) (rest (saved-after saved))
                               #+sbcl (fact name '(:function :inlinep))
                               #+sbcl (fact name '(:function :source-transform))
                               #-sbcl (find-if #'needs-source-p cells))))
           collect (name-symbol name))))

(defun recompile-later-changes (names change)
  "Evaluate again the agents' later functions that mention NAMES. Return their names."
  (loop for later in (later-changes change)
        for current = (every #'current-p (change-cells later))
        append (loop for definition in (and current (change-definitions later))
                     for form = (definition-form definition)
                     when (and (typep form '(cons (member defun defmacro defmethod)))
                               (not (eq (definition-how definition) :filed))
                               (mentions-any-p names (cddr form)))
                       do (call-passing-over
                           (lambda () (evaluate-again form (definition-package definition))))
                          (setf names (union names (compiled-in-names (change-cells later))))
                       and collect (string-downcase (brief (second form))))))

;;; The operations

(defun left-by-edit-p (saved change)
  "The file has been edited back and compiled. True if that has not put SAVED's cell back."
  (destructuring-bind (sort &optional name &rest more) (saved-key saved)
    (declare (ignore more))
    (flet ((own-p ()
             (some (lambda (definition) (mentions-any-p (list name) (definition-form definition)))
                   (change-definitions change))))
      (case sort
        ((:function :method) (and (saved-origin saved) (not (filed-origin-p (saved-origin saved)))))
        (:variable (own-p))
        ((:class :fact :special) (and (null (saved-before saved)) (own-p) (current-p saved)))))))

(defun keep-what-reversal-replaced (reversal change)
  "Compiling the old text of CHANGE, an edit, must cost neither a value nor a newer definition."
  (dolist (saved (change-cells reversal))
    (let* ((key (saved-key saved))
           (later (nearest-saved key (remove reversal (later-changes change))))
           (edits (find-saved key change)))
      (when (case (first key)
              (:variable (and edits (saved-before saved)))
              ((:function :method)
               (if (saved-origin saved) (not (filed-origin-p (saved-origin saved))) later)))
        (unless (eq (first key) :variable)
          (when later
            (hand-on (if (and edits (left-by-edit-p edits change)) edits (save-cell key)) later))
          (caveat "~a has been defined again since, and stays so in the image" (cell-label key))
          (setf (change-cells change) (remove edits (change-cells change))))
        (let ((finish (restore-cell key (saved-before saved) (saved-extra saved))))
          (when finish (funcall finish)))
        (setf (change-cells reversal) (remove saved (change-cells reversal)))))))

(defun cells-to-restore (change edited sourced)
  (remove-if-not (lambda (saved)
                   (cond (edited (left-by-edit-p saved change))
                         ((and sourced (some #'needs-source-p (change-cells change)))
                          (null (saved-before saved)))
                         (t t)))
                 (change-cells change)))

(defun forget-evaluations (change)
  "Leave the ledger, now or when it is loaded, with the agent's versions from before CHANGE."
  (dolist (definition (change-definitions change))
    (let ((earlier (nearest-definition definition (earlier-changes change))))
      (unless (nearest-definition definition (later-changes change))
        (with-lock (*lock*)
          (setf *evaluated* (remove (definition-form definition) *evaluated* :key #'second)))
        (when (and earlier (definition-form earlier) (not (eq (definition-how earlier) :filed)))
          (note-evaluated (definition-name earlier) (definition-form earlier)
                          (definition-package earlier)))))))

(defun undo-text (restored sourced recompiled)
  (flet ((names (test)
           (remove-duplicates (loop for saved in (principal-cells restored)
                                    when (funcall test saved)
                                      collect (cell-label (saved-key saved)))
                              :test #'string= :from-end t)))
    (format nil "~{~@[~a.~^ ~]~}"
            (append (loop for (lead names) in `(("Put back" ,(or (names #'saved-before) sourced))
                                                ("Removed" ,(names (complement #'saved-before)))
                                                ("Recompiled" ,recompiled))
                          when names
                            collect (format nil "~a ~a" lead (join-labels names)))
                    (reverse *caveats*)))))

(defun undo (change edited)
  "Take CHANGE back, and say what that did."
  (model-news :looking)
  (let* ((settings (mapcar #'symbol-value *private-variables*))
         (sourced (and (not edited) (restore-from-source change)))
         (restored (restore-cells (cells-to-restore change edited sourced) change))
         (names (compiled-in-names (if sourced (change-cells change) restored)))
         (recompiled (append (recompile-later-changes names change)
                             (call-passing-over
                              (lambda () (funcall *undo-follower* change restored names edited))))))
    (forget-evaluations change)
    (with-lock (*lock*) (setf *changes* (remove change *changes*)))
    (keep-private-changes settings)
    (show-indentation nil)
    (loop for (nil sentence) in (model-news :after) do (caveat "~a" sentence))
    (undo-text restored sourced recompiled)))

(define-operation "undo/change" (id edited reversal)
  "Take back the change ID. If it was an edit, EDITED says that the file has been edited back, and
REVERSAL is the change that compiling that made."
  (when *follower*
    (require-part "revert"))
  (let ((change (find-change id))
        (reversal (find-change reversal))
        (*caveats* '()))
    (when (and change reversal)
      (keep-what-reversal-replaced reversal change))
    (when reversal
      (pass-over reversal))
    (and change (list :kept t :text (undo change edited)))))

(define-operation "undo/replay" (code compiled anew)
  "Make a journalled change again, as the agent did: by the compiler, if it was COMPILED.
With ANEW, a DEFVAR takes effect though an earlier entry has bound its variable."
  (when anew
    (let ((form (read-form code 0)))
      (when (typep form '(cons (eql defvar) (cons symbol cons)))
        (makunbound (second form)))))
  (when compiled
    (require-part "compile"))
  (let ((result (call-redefining
                 (lambda ()
                   (if compiled
                       (funcall 'compile/code-operation :code code :load t)
                       (eval-operation :code code))))))
    (when (getf result :failed)
      (refuse :compile-failed "The compiler found errors."))))
