;;;; What undo asks of the ledger, in an image that follows files.

(in-package #:swank-bridge-runtime)

(defun keys-of-definition (definition)
  (let ((package (definition-package definition)))
    (let ((*package* (if (package-name package) package *package*)))
      (mapcar #'car (form-definitions (definition-form definition))))))

(defun filed-source (definition)
  "The form and the package of the files' version of DEFINITION, as a list, or NIL."
  (with-ledger (nil)
    (let* ((key (first (keys-of-definition definition)))
           (entry (and key (first (last (entries-defining key))))))
      (and entry (eq (entry-state entry) :loaded)
           (list `(progn ,@(reverse (remove-if-not #'sets-suite-p (entry-scene entry)))
                         ,(entry-form entry))
                 (entry-package entry))))))

(defun sets-suite-p (form)
  (and (sets-scene-p form) (string= (first form) :in-suite)))

(defun leave-to-next-sync (change)
  "CHANGE loaded a file, which stays as it is. So the image now lags behind that."
  (dolist (saved (change-cells change))
    (destructuring-bind (sort &optional name &rest more) (saved-key saved)
      (declare (ignore more))
      (loop with symbol = (case sort
                            ((:function :class :fact) (name-symbol name))
                            (:method (name-symbol (generic-function-name name))))
            for (entry) in (and symbol (mentioners symbol))
            when (find symbol (entry-keys entry) :key #'key-symbol)
              do (if (tracked-component (entry-file entry))
                     (when (mark-dirty entry)
                       (caveat "The file keeps its code, so the next sync compiles that again"))
                     (untrack (entry-file entry)))))))

(defun follow-undo (change names edited)
  "CHANGE is undone. Recompile the files' users of NAMES, and return what they are called."
  (with-ledger (nil)
    (dolist (definition (change-definitions change))
      (unless (nearest-definition definition (later-changes change))
        (dolist (key (keys-of-definition definition))
          (when (and (remhash key *overrides*) (eq (first key) :test) (not (entries-defining key))
                     (not (nearest-definition definition (earlier-changes change))))
            (remove-definition key)))))
    (when (and (eq (change-source change) :file) (not edited))
      (leave-to-next-sync change))
    (dolist (name names)
      (mark-dependants `(:macro ,name) :code nil
                       (car (find-if (lambda (one) (find name (entry-keys (car one)) :key #'key-symbol))
                                     (mentioners name)))))
    (when edited
      (say :drift (residue-text)))
    (when (and names (or edited (not (eq (change-source change) :file))))
      (let ((outcome (apply-changes :wanted-p (constantly nil))))
        (when (outcome-failed outcome)
          (caveat "~a" (problems-text (outcome-failed outcome))))
        (mapcar #'entry-label (reverse (outcome-recompiled outcome)))))))

(setf *filed-source* 'filed-source
      *undo-follower* 'follow-undo)
