;;;; Removing from the image what has left the files.

(in-package #:swank-bridge-runtime)

(defun may-have-moved-p (key)
  "True if KEY may now be in a file that cannot be read."
  (and (typep (second key) '(or string symbol cons))
       (loop for file in *tracked*
               thereis (and (tracked-unread file) (tracked-text file)
                            (search (string (name-symbol (second key))) (tracked-text file)
                                    :test #'char-equal)))))

(defun declared-generic-p (name)
  "True if a file has a DEFGENERIC of NAME."
  (loop for (entry) in (mentioners (name-symbol name))
          thereis (loop for (kind defined) in (entry-keys entry)
                          thereis (and (eq kind :generic) (equal defined name)))))

(defun remove-generic-if-unused (key)
  "If KEY was the last method of a generic function that only its methods made, that goes too."
  (let ((name (second key)))
    (when (and (member (first key) '(:method :slot-reader))
               (ignore-errors (null (generic-function-methods (fdefinition name))))
               (not (declared-generic-p name)))
      (remove-definition `(:generic ,name)))))

(defun renew-proclamations (key)
  "Removing a function makes the Lisp forget what the files still proclaim of it."
  (when (member (first key) '(:function :macro :generic :structure-function))
    (dolist (what '(inline notinline ftype))
      (mapc #'mark-dirty (entries-defining `(:proclamation ,(second key) ,what))))))

(defun unfiled-methods (key)
  "If KEY is a generic function, the labels of its methods that no followed file can make again."
  (loop with generic = (and (eq (first key) :generic) (generic-named (second key)))
        for method in (and generic (own-methods generic))
        for origin = (origin-of method)
        when (and origin (not (origin-file (first origin))))
          collect (cell-label (method-key method generic))))

(defun remove-key (key)
  "Remove KEY from the image if its kind allows, and mark what was compiled against it."
  (let ((old (old-form key))
        (lost (unfiled-methods key)))
    (when (remove-definition key)
      (say :note (finding lost "A generic function was removed or made anew, and has lost methods ~
                                that are not in the files: ~a." #'identity))
      (strike-leftover key)
      (remhash key *overrides*)
      (setf (gethash key *removed-forms*) old)
      (remove-generic-if-unused key)
      (renew-proclamations key)
      (setf *has-synced* t)
      (push key (outcome-removed *outcome*))
      (mark-dependants key (if (eq (first key) :generic) :code (change-of key)) (cons key old)))))

(defun remove-leftovers (wanted-p)
  "Remove what has left the files for which WANTED-P is true. Return the keys."
  (loop for old in (remove-if (lambda (old) (member old *held-back*)) *leftovers*)
        append (loop for key in (and (funcall wanted-p (entry-file (leftover-entry old)))
                                     (entry-definitions (leftover-entry old))
                                     (leftover-keys old))
                     for others = (entries-defining key)
                     do (cond ((some (lambda (entry) (not (eq (entry-state entry) :loaded)))
                                     others))
                              (others   ; the files had it twice
                               (mark-dependants key (change-of key) (cons key (old-form key)))
                               (strike-leftover key)
                               (mark-dirty (first (last others))))
                              ((not (present-p key)) ; as when its class has been defined again
                               (strike-leftover key)
                               (remove-generic-if-unused key))
                              ((not (may-have-moved-p key)) (remove-key key)))
                     when (member key (outcome-removed *outcome*)) collect key)))

(defun remove-functions-that-left (file)
  "Remove the functions and macros that an older text of FILE defined, and the present one does not.
That text is not known, but what was compiled from it names the file and its date."
  (let ((defined (mapcar #'key-symbol (mapcan #'entry-keys (tracked-entries file)))))
    (dolist (package (remove-duplicates (mapcar #'entry-package (tracked-entries file))))
      (do-symbols (symbol package)
        (when (and (eq package (symbol-package symbol)) (fboundp symbol)
                   (not (member symbol defined)))
          (let ((key (list (if (macro-function symbol) :macro :function) symbol)))
            (when (and (from-older-text-p key file) (not (alias-p symbol)))
              (remove-key key))))))))
