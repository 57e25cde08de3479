;;;; Having Gendl's live models follow their definitions: which of them, when, and saying so.

(in-package #:swank-bridge-runtime)

(defvar *updating-models* nil "True while a job is at it.")

;;; Which models a change reaches

(defun table-of-models (objects)
  "By root, those of OBJECTS that belong to it."
  (let ((models (make-hash-table :test #'eq)))
    (dolist (object objects models)
      (when (filled-caches object)      ; a class's prototype has none
        (push object (gethash (model-root object) models))))))

(defun reached-models (models holdings revision)
  "The roots of MODELS that may have an old value. Gendl keeps no record of what one model has taken
from another, so one counts if it holds, or its formulas name, a model that does."
  (let ((reached (make-hash-table :test #'eq)))
    (labels ((reached-p (item) (and (gendl-object-p item) (gethash (model-root item) reached)))
             (touched-p (object classes)
               (or (member (class-of object) classes)
                   (loop for (nil . cache) in (and (plusp (hash-table-count reached))
                                                   (filled-caches object))
                         do (map-held (lambda (item)
                                        (when (reached-p item) (return-from touched-p t)))
                                      (first cache))))))
      (loop for count = (hash-table-count reached)
            for symbols = (users-of (append (mapcar #'car (remove-if-not #'reached-p holdings
                                                                         :key #'cdr))
                                            (revision-symbols revision))
                                    *formula-uses*)
            for classes = (closure #'class-direct-subclasses
                                   (remove-if-not (lambda (class)
                                                    (member (class-name class) symbols))
                                                  (gendl-classes)))
            do (loop for root being the hash-keys of models using (hash-value objects)
                     when (and (not (gethash root reached))
                               (some (lambda (object) (touched-p object classes)) objects))
                       do (setf (gethash root reached) t))
            until (= count (hash-table-count reached))
            finally (return (values (loop for root being the hash-keys of reached collect root)
                                    symbols))))))

;;; Updating, and saying so

(defun model-variable (root holdings)
  "The variable that is ROOT, or else one that holds it or a part of it, or NIL."
  (car (or (find root holdings :key (lambda (one) (symbol-value (car one))))
           (find root holdings :key #'cdr)
           (find root holdings :key (lambda (one) (model-root (cdr one)))))))

(defun model-label (root holdings)
  (let ((name (model-variable root holdings))
        (type (class-name (class-of root))))
    (string-downcase
     (cond ((null name) (format nil "an unnamed ~a" (string type)))
           ((eq (symbol-value name) root) name)
           (t (format nil "the ~a ~:[in~;of~] ~a"
                      (string type) (gendl-object-p (symbol-value name)) (string name)))))))

(defun few-labels (labels &optional (most 8))
  (let ((all (remove-duplicates labels :test #'string= :from-end t)))
    (and all (format nil "~{~a~^, ~}~[~:; and ~:*~d more~]"
                     (at-most most all) (max 0 (- (length all) most))))))

(defun models-text (roots holdings &optional (remark (constantly nil)))
  "What to call the models of ROOTS. The unnamed ones may be garbage, so they are not counted."
  (let ((named (remove-if-not (lambda (root) (model-variable root holdings)) roots)))
    (and roots
         (format nil "~@[~a~]~:[~;~:[~;, and ~]any that no variable names~]"
                 (few-labels (sort (loop for root in named
                                         collect (format nil "~a~@[ (~a)~]"
                                                         (model-label root holdings)
                                                         (funcall remark root)))
                                   #'string<))
                 (set-difference roots named) named))))

(defun news-item (kind control text)
  (and text (list (list kind (format nil control text)))))

(defun shown-givens (givens)
  "GIVENS, less the table in which a sequence has its inserted members."
  (remove "HT" givens :key #'given-name :test #'string=))

(defun forget-in-models (roots models holdings revision)
  "Return what to call each model, with values set in it, that only a formula's cache held."
  (loop for root in roots
        append (loop for object in (gethash root models)
                     append (loop for (name . model) in (forget-computed object revision)
                                  when (and (eq model (model-root model))
                                            (not (rassoc model holdings)))
                                    collect (format nil "~(~a~) of ~a"
                                                    name (model-label root holdings))))))

(defun update-models (roots models holdings revision)
  "Have the models of ROOTS compute again. Return which they are, and what could not be kept."
  (let* ((*messages-by-class* (make-hash-table :test #'eq))
         (givens (loop for root in roots
                       collect (nconc (given-values root)
                                      (remembered-values root (revision-removed revision)))))
         ;; All must forget before any computes, since one may ask another.
         (remade (forget-in-models roots models holdings revision))
         (kept (make-hash-table :test #'eq))
         (lost '()))
    (loop for root in roots
          for values in givens
          do (dolist (object (gethash root models))
               (retype-inserted-members object))
             (multiple-value-bind (placed unplaced) (place-values root values)
               (setf (gethash root kept) (mapcar #'given-label (shown-givens placed)))
               (dolist (given (shown-givens unplaced))
                 (push (format nil "~a = ~a in ~a" (given-label given)
                               (brief (given-value given) 40) (model-label root holdings))
                       lost))))
    (flet ((stale-p (root) (some #'type-gone-p (mapcar #'cdr (model-objects root))))
           (keeping (root)
             (and (gethash root kept)
                  (format nil "keeping ~a" (few-labels (gethash root kept) 4)))))
      (append (news-item :note "Updated the live models: ~a"
                         (models-text (remove-if #'stale-p roots) holdings #'keeping))
              (news-item :note "Stale until a type that has gone is defined again: ~a"
                         (models-text (remove-if-not #'stale-p roots) holdings))
              (news-item :note "Set values that have no place now, and return if it does: ~a"
                         (few-labels (sort lost #'string<)))
              (news-item :note "Made anew by its formula, without the values set in it: ~a"
                         (few-labels remade))))))

(defun model-holdings ()
  "(variable . object) for the objects in the user's variables, and in the SELF of MAKE-SELF."
  (let ((self (first (global-value (gendl :self)))))
    (append (global-holdings #'gendl-object-p #'users-package-p)
            (and (gendl-object-p self) (list (cons (gendl :self) self))))))

(defun follow-revision (update)
  "If UPDATE, bring the models in line with *REVISION*. Return what to say of them."
  (multiple-value-bind (found complete) (live-instances (gendl-classes))
    (let ((objects (if complete
                       found
                       (union found (loop for root in (remove-duplicates
                                                       (mapcar #'model-root found))
                                          append (mapcar #'cdr (model-objects root))))))
          (holdings (model-holdings))
          (revision (copy-revision *revision*)))
      (when update
        (settle-former-types objects))
      (let ((models (table-of-models objects)))
        (multiple-value-bind (roots symbols) (reached-models models holdings revision)
          (cond (update
                 (setf (revision-symbols revision) symbols)
                 (prog1 (append (update-models roots models holdings revision)
                                (news-item :note "A model that no variable holds is stale until it ~
                                                  is sent update!, since ~a cannot find it"
                                           (and (not complete) (lisp-implementation-type))))
                   (look-at-types)      ; what we have done to them is no change
                   (setf *revision* nil)))
                (t (news-item :drift "Live models that may have old values, since their code has ~
                                      changed: ~a. lisp_system sync updates them"
                              (models-text roots holdings)))))))))

(defun follow-types (occasion)
  "What a person has changed waits until the agent changes something too, or syncs. Where there may
be no sync, it does not wait."
  (let* ((busy (compiler-busy-p))
         (changed (and (not busy) (look-at-types))))
    (cond (busy (and (member occasion '(:before :sync))
                     '((:drift "Live models do not follow until the compiling in hand has ended"))))
          ((or (null *revision*) (eq occasion :looking)) '())
          ((or (eq occasion :sync) (and changed (eq occasion :after))
               #+sbcl (not (or (people) (careful-p))) #-sbcl t)
           (follow-revision t))
          ((eq occasion :before)
           (when (eq *stale-news* :unknown)
             (setf *stale-news* (follow-revision nil)))
           *stale-news*))))

(defun keep-gendl-models (occasion)
  "The runtime's *MODEL-KEEPER*."
  (when (ignore-errors (find-class (gendl :variable-sequence))) ; Gendl may be half loaded
    (let ((owned nil))
      (unwind-protect
           (when (with-lock (*lock*) (setf owned (not (shiftf *updating-models* t))))
             (handler-case (follow-types occasion)
               (error (condition)
                 (setf *revision* nil)
                 (news-item :note "Live models are stale until they are sent update!. Updating ~
                                   them failed: ~a"
                            (report-clause condition 200)))))
        (when owned
          (setf *updating-models* nil))))))

(setf *model-keeper* 'keep-gendl-models)
