;;;; What undo asks of the ledger, in an image that follows files.

(in-package #:swank-bridge-runtime)

(defun keys-of-definition (definition)
  (let ((*package* (live-package (definition-package definition))))
    (mapcar #'car (form-definitions (definition-form definition)))))

(defun filed-source (definition)
  "The form and the package of the files' version of DEFINITION, as a list, or NIL."
  (with-ledger (nil)
    (let* ((key (first (keys-of-definition definition)))
           (entry (and key (last-definer key))))
      (and entry (eq (entry-state entry) :loaded)
           (list `(progn ,@(reverse (remove-if-not #'sets-suite-p (entry-scene entry)))
                         ,(entry-form entry))
                 (entry-package entry))))))

(defun sets-suite-p (form)
  (and (sets-scene-p form) (string= (first form) :in-suite)))

(defun code-symbol (saved)
  "The name of the function, method, class or type that SAVED has, or NIL."
  (let ((name (second (saved-key saved))))
    (case (first (saved-key saved))
      ((:function :class :fact) (name-symbol name))
      (:method (name-symbol (generic-function-name name))))))

(defun leave-to-next-sync (change)
  "CHANGE loaded a file, which stays as it is. So the image now lags behind that."
  (dolist (entry (mapcan #'definers (remove nil (mapcar #'code-symbol (change-cells change)))))
    (cond ((not (tracked-component (entry-file entry))) (untrack (entry-file entry)))
          ((mark-dirty entry)
           (caveat "The file keeps its code, so the next sync compiles that again")))))

(defun forget-overrides (change)
  (dolist (definition (change-definitions change))
    (unless (nearest-definition definition (later-changes change))
      (dolist (key (keys-of-definition definition))
        (when (and (remhash key *overrides*) (eq (first key) :test) (not (entries-defining key))
                   (not (nearest-definition definition (earlier-changes change))))
          (remove-definition key))))))

(defun mark-what-undo-outdates (restored names)
  "A sync passes over a definition that the agent has replaced. So the file's, now that it is back,
may have an old macro in it. And macros may have called the function that is now gone."
  (dolist (saved restored)
    (let ((symbol (code-symbol saved)))
      (when (and symbol (member (first (saved-key saved)) '(:function :method)))
        (mark-dependants `(:function ,symbol) :result nil)
        (dolist (entry (definers symbol))
          (when (and (or (null (saved-origin saved)) (filed-origin-p (saved-origin saved)))
                     (or (some #'definers-are-compiled-in-p
                               (remove symbol (mentioned-symbols entry)))
                         (calls-changed-result-p entry))
                     (not (overridden-p entry)))
            (mark-dirty entry))))))
  (dolist (name names)
    (mark-dependants `(:macro ,name) :code nil (first (definers name)))))

(defun mark-evaluated-types (change)
  "Undo has evaluated the files' forms of the Gendl types that CHANGE replaced. Have them compiled
as their files, with their amendments."
  (dolist (definition (and (not (eq (change-source change) :file)) (change-definitions change)))
    (let ((earlier (nearest-definition definition (earlier-changes change))))
      (unless (or (nearest-definition definition (later-changes change))
                  (and earlier (not (eq (definition-how earlier) :filed))))
        (dolist (key (keys-of-definition definition))
          (when (eq (first key) :object-type)
            (mapc #'mark-dirty (entries-defining key))))))))

(defun definers-are-compiled-in-p (symbol)
  (some #'compiled-in-p (definers symbol)))

(defun follow-undo (change restored names edited)
  "CHANGE is undone: the cells RESTORED are back, and compiled code has old copies of NAMES.
Recompile what the files have of that, and return what it is called."
  (with-ledger (nil)
    (forget-overrides change)
    (if (and (eq (change-source change) :file) (not edited))
        (leave-to-next-sync change)
        (let ((outcome (progn (mark-what-undo-outdates restored names)
                              (mark-evaluated-types change)
                              (apply-changes :wanted-p (constantly nil)))))
          (when (outcome-failed outcome)
            (caveat "~a" (problems-text (outcome-failed outcome))))
          (say :drift (and edited (residue-text)))
          (mapcar #'entry-label (reverse (outcome-recompiled outcome)))))))

(setf *filed-source* 'filed-source
      *undo-follower* 'follow-undo)
