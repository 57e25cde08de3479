;;;; Making one Gendl model forget what it has computed, and nothing that it was given.
;;;;
;;;; Gendl's own UPDATE! makes the children anew, so a variable that holds one is left with an
;;;; orphan. It also loses the values that were set without being remembered, and those of a slot
;;;; or child that is missing for a while. So this works on the caches themselves.
;;;;
;;;; A slot's cache is a marker until it is computed, and then (value dependants set-p). Gendl uses
;;;; a child again if it finds (marker nil nil child). A path is as Gendl's ROOT-PATH.

(in-package #:swank-bridge-runtime)

(defstruct revision
  "What has changed since the models were last brought up to date."
  symbols                               ; the types, functions and variables
  rewritten                             ; the names of the messages that are declared otherwise
  removed                               ; those among them that a type has lost
  remixed)                              ; whether a type has other mixins

(defstruct (given (:constructor given (path name value)))
  "A value that was set in a model, or passed to it."
  path name value)

(defvar *unplaced* (make-hash-table :test #'eq #+sbcl :weakness #+sbcl :key #+ccl :weak #+ccl t)
  "By root, the given values that its model has no place for at present.")

;;; Caches

(defun no-value-marker () (gendl :%unbound% :gdl-rule))

(defun raw-cache (object name)
  (let ((slot (find-symbol (string name) :gdl-acc)))
    (and slot (slot-exists-p object slot) (slot-boundp object slot) (slot-value object slot))))

(defun (setf raw-cache) (cache object name)
  (setf (slot-value object (gendl name :gdl-acc)) cache))

(defun cache-content (cache)
  "The value in CACHE, or the child that it keeps to be used again."
  (and (consp cache) (if (eq (first cache) (no-value-marker)) (fourth cache) (first cache))))

(defun cache-set-p (cache) (and (consp cache) (third cache)))

(defun filled-caches (object)
  "(name . cache) for each of OBJECT's messages that has something."
  (loop with package = (find-package :gdl-acc)
        for slot in (mapcar #'slot-definition-name (class-slots (class-of object)))
        when (and (eq (symbol-package slot) package) (slot-boundp object slot)
                  (consp (slot-value object slot))
                  (not (member slot '(:%version-tree% :%toplevel-inputs% :%god-parents%)
                               :test #'string=)))
          collect (cons (symbol-name slot) (slot-value object slot))))

(defun model-root (object) (or (raw-cache object :%root%) object))

(defun gendl-typep (object name) (typep object (gendl name)))

(defun type-gone-p (object)
  (notevery (lambda (class) (eq class (find-class (class-name class) nil)))
            (class-precedence-list (class-of object))))

;;; The objects of a model

(defun own-child-p (value object name)
  (and (gendl-object-p value) (eq (cache-content (raw-cache value :%parent%)) object)
       (not (cache-content (raw-cache value :%aggregate%)))
       (equal (string (cache-content (raw-cache value :%name%))) name)))

(defun made-members (object)
  "The members that OBJECT has made so far, if it is a sequence."
  (let ((store (cond ((gendl-typep object :standard-sequence) (raw-cache object :array))
                     ((gendl-typep object :variable-sequence) (raw-cache object :ht)))))
    (remove nil (let ((members (cache-content store)))
                  (typecase members
                    (hash-table (loop for one being the hash-values of members collect one))
                    (array (loop for index below (array-total-size members)
                                 collect (row-major-aref members index))))))))

(defun model-objects (object &optional path)
  "(path . object) for OBJECT and all that it has made, parents first. Nothing is computed."
  (acons path object
         (nconc (loop for (name . cache) in (filled-caches object)
                      when (and (not (cache-set-p cache))
                                (own-child-p (cache-content cache) object name))
                        nconc (model-objects (cache-content cache)
                                             (cons (intern name :keyword) path)))
                (loop for member in (and path (made-members object))
                      for index = (cache-content (raw-cache member :%index%))
                      nconc (model-objects member
                                           (acons (first path) (if (consp index) index (list index))
                                                  (rest path)))))))

(defun step-name (step) (string (if (consp step) (first step) step)))

(defun object-at-path (root path)
  (if path
      (apply #'send-message (object-at-path root (rest path)) (step-name (first path))
             (and (consp (first path)) (rest (first path))))
      root))

;;; Given values

(defun same-place-p (a b)
  (and (string= (given-name a) (given-name b)) (equal (given-path a) (given-path b))))

(defun given-label (given)
  (format nil "~(~{~a ~}~a~)" (reverse (given-path given)) (given-name given)))

(defun given-values (root)
  (loop for (path . object) in (model-objects root)
        nconc (loop for (name . cache) in (filled-caches object)
                    when (and (cache-set-p cache) (char/= (char name 0) #\%))
                      collect (given path name (first cache)))))

(defun remembered-values (root removed)
  "The given values at or under the messages REMOVED. Their slots have gone with the old class, so
only the root's own records have them."
  (loop for (path . values) in (append (raw-cache root :%version-tree%)
                                       (list (cons nil (raw-cache root :%toplevel-inputs%))))
        nconc (loop for (key value) on values by #'cddr
                    when (and (char/= (char (string key) 0) #\%)
                              (intersection (mapcar #'step-name (cons key path)) removed
                                            :test #'string=))
                      collect (given path (string key) value))))

(defvar *messages-by-class*)

(defun message-of (object name)
  (let ((class (class-of object)))
    (find name (or (gethash class *messages-by-class*)
                   (setf (gethash class *messages-by-class*) (type-messages class)))
          :key #'message-name :test #'string=)))

(defun takes-value-p (message)
  (and message (or (category-has :input message) (category-has :settable message))))

(defun place-value (given root)
  "See that ROOT's model has a value set at the place of GIVEN. Return :KEPT, :PLACED or NIL."
  (let ((object (object-at-path root (given-path given)))
        (name (given-name given)))
    (cond ((cache-set-p (raw-cache object name)) :kept)
          ((takes-value-p (message-of object name))
           (funcall (gendl :unbind-dependent-slots) object (gendl name :gdl-acc))
           (setf (raw-cache object name) (list (given-value given) nil t))
           :placed))))

;;; Forgetting

(defun rewritten-p (name revision) (member name (revision-rewritten revision) :test #'string=))

(defun stands-alone-p (message value revision)
  "True if MESSAGE's formula uses no other message, and nothing that has changed. Its VALUE may be
a table or the like that has been filled since."
  (multiple-value-bind (formula known) (message-note :message-source message)
    (and known (category-has :computed message)
         (not (revision-remixed revision)) (not (rewritten-p (message-name message) revision))
         (null (symbols-in-source
                formula
                (lambda (symbol)
                  (and (not (system-p symbol))
                       (or (macro-function symbol) (string= symbol :self)
                           (and (member symbol (revision-symbols revision))
                                ;; A model is brought up to date where it is.
                                (not (and (gendl-object-p value)
                                          (eq symbol (class-name (class-of value)))))))))
                5)))))

(defun cache-for-child (child message cache)
  "What is to replace CACHE, which has the CHILD that an earlier version of MESSAGE made."
  (let* ((inputs (message-note :message-source message))
         (type (getf inputs :type))
         (sequence (case (first (getf inputs :sequence))
                     (:size :standard-sequence)
                     (:indices :variable-sequence))))
    (cond ((category-has :quantified message)
           (if (and sequence (eq (class-name (class-of child)) (gendl sequence)))
               cache
               (no-value-marker)))
          ((gendl-typep child :quantification) (no-value-marker))
          ((and (typep type '(cons (eql quote)))
                (eq (find-class (second type) nil) (class-of child)))
           cache)
          (t (list (no-value-marker) nil nil child)))))

(defun next-cache (object name cache revision)
  (let ((message (message-of object name))
        (value (cache-content cache)))
    (cond ((cache-set-p cache)
           (if (and message (rewritten-p name revision) (not (takes-value-p message)))
               (no-value-marker)
               cache))
          ((and (null message) (type-gone-p object) (own-child-p value object name)) cache)
          ((null message) (no-value-marker))
          ((and (category-has :objects message) (own-child-p value object name))
           (cache-for-child value message cache))
          ((and (string= name :array) (gendl-typep object :standard-sequence))
           (list (no-value-marker) nil nil value))
          ((stands-alone-p message value revision) cache)
          (t (no-value-marker)))))

(defun forget-computed (object revision)
  "Return the names of the slots that held another model, with values set in it, and now do not."
  (loop for (name . cache) in (filled-caches object)
        for value = (first cache)
        unless (eq cache (setf (raw-cache object name) (next-cache object name cache revision)))
          when (and (gendl-object-p value) (some #'rest (raw-cache value :%version-tree%))
                    (not (eq value (model-root object))))
            collect (cons name value)))

(defun call-as-formulas-allow (function)
  "The value of FUNCTION, which runs the user's formulas, or NIL if they fail or take too long."
  (call-with-deadline 5
                      (lambda ()
                        (progv (list (gendl :*notify-cons*)) '(nil)
                          (handler-case (handler-bind ((warning #'muffle-warning))
                                          (funcall function))
                            (serious-condition () nil))))
                      (constantly nil)))

(defun retype-inserted-members (object)
  "A sequence that has had INSERT! or DELETE! keeps its members, whatever their type is to be."
  (when (and (gendl-typep object :variable-sequence) (cache-set-p (raw-cache object :ht)))
    (call-as-formulas-allow
     (lambda ()
       (let ((class (find-class (send-message object :child-types))))
         (dolist (member (made-members object))
           (unless (eq class (class-of member))
             (change-class member class))))))))

(defun place-values (root givens)
  "Give ROOT's model GIVENS, and those that had no place before. Return the ones that it has now,
and the ones among GIVENS that it has not."
  (let* ((all (stable-sort (remove-duplicates (append givens (copy-list (gethash root *unplaced*)))
                                              :test #'same-place-p :from-end t)
                           #'< :key (lambda (given) (length (given-path given)))))
         (unplaced (remove-if (lambda (given)
                                (call-as-formulas-allow (lambda () (place-value given root))))
                              all))
         (before (gethash root *unplaced*)))
    (if unplaced
        (setf (gethash root *unplaced*) unplaced)
        (remhash root *unplaced*))
    (values (remove-if (lambda (given) (member given unplaced)) all)
            (set-difference unplaced before :test #'same-place-p))))
