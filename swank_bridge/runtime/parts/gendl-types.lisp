;;;; Gendl's types and their messages.
;;;;
;;;; Gendl's names are looked up when they are used, never when these parts load. If another version
;;;; lacks one, the answer is the one that any Lisp would give.

(in-package #:swank-bridge-runtime)

(defun gendl (name &optional (package :gendl))
  (or (symbol-in package name)
      (error "This Gendl has no ~a::~a." package name)))

(defun gendl-object-p (object)
  (ignore-errors (typep object (gendl :gdl-basis))))

(defun gendl-type-p (class)
  (ignore-errors (typep class (gendl :gdl-class))))

(defun send-message (object name &rest arguments)
  (apply (gendl name :gdl-slots) object arguments))

;;; What a type declares. Its class knows, so no instance is made or asked.

(defparameter *message-groups*
  '(("Inputs" :required-input-slots :optional-input-slots :settable-optional-input-slots
     :defaulted-input-slots :settable-defaulted-input-slots)
    ("Computed slots" :computed-slots :settable-computed-slots :uncached-computed-slots)
    ("Children" :objects :quantified-objects :hidden-objects :quantified-hidden-objects)
    ("Functions" :functions :cached-functions :methods :cached-methods)))

(defstruct message name category group class)

(defun declared-messages (class)
  (loop for (group . categories) in (and (gendl-type-p class) *message-groups*)
        nconc (loop for category in categories
                    nconc (loop for name in (funcall (gendl category) class)
                                collect (make-message :name (symbol-name name) :category category
                                                      :group group :class class)))))

(defun type-messages (class)
  "The messages that CLASS answers, each as its nearest type declares it, less Gendl's %internals%."
  (unless (class-finalized-p class)
    (finalize-inheritance class))
  (remove #\% (remove-duplicates (mapcan #'declared-messages (class-precedence-list class))
                                 :key #'message-name :test #'string= :from-end t)
          :key (lambda (message) (char (message-name message) 0))))

(defun built-in-p (message)
  "True of the hundred or so messages that every object has, but for its size and place."
  (and (member (class-name (message-class message))
               '(:vanilla-mixin* :vanilla-mixin :base-object) :test #'string=)
       (not (member (message-name message) '(:length :width :height :center) :test #'string=))))

(defun in-group (group messages)
  (remove group messages :key #'message-group :test-not #'string=))

(defun category-has (word message)
  (search (string word) (string (message-category message))))

(defun message-note (table message)
  "What Gendl's TABLE, of source or documentation, has for MESSAGE, and whether it has anything."
  (let ((table (funcall (gendl table) (message-class message))))
    (and table (gethash (find-symbol (message-name message) :keyword) table))))

(defun find-message (class name)
  "The nearest declaration of NAME that CLASS has or inherits."
  (unless (class-finalized-p class)
    (finalize-inheritance class))
  (loop for type in (class-precedence-list class)
          thereis (find name (declared-messages type) :key #'message-name :test #'string-equal)))

(defun type-name (class)
  (brief (class-name class)))

(defun declared-type (child)
  "The class that the declaration of CHILD, a message, names outright, or NIL."
  (let ((form (getf (message-note :message-source child) :type)))
    (and (typep form '(cons (eql quote) (cons symbol))) (find-class (second form) nil))))

(defun near-messages (name messages)
  (near-names (string-downcase name)
              (mapcar (lambda (message) (string-downcase (message-name message))) messages)))

;;; What an object has computed. Sending a message would compute it, so its caches are read.

(defun cached (object name)
  "A list that starts with the value of OBJECT's slot NAME, or NIL if that is not computed."
  (let* ((slot (find-symbol (string name) :gdl-acc))
         (cell (and slot (slot-exists-p object slot) (slot-value object slot))))
    (and (consp cell) (not (eq (first cell) (gendl :%unbound% :gdl-rule))) cell)))

(defun parent-of (object)
  (first (cached object :%parent%)))

(defun lineage (object)
  "OBJECT, its parent, and so on to the root."
  (loop for one = object then (parent-of one) repeat 1000 while one collect one))

(defun index-text (index)
  (let ((*print-case* :downcase) (*print-pretty* nil) (*print-length* 5) (*print-level* 2))
    (format nil "~:[~;'~]~s" (not (constantp index)) index)))

(defun reference-chain (object &optional any-index)
  "The messages that lead from the root to OBJECT, and that root. ANY-INDEX has * for each index."
  (let ((lineage (reverse (lineage object))))
    (values (loop for one in (rest lineage)
                  for name = (string-downcase (first (cached one :%name%)))
                  for index = (first (cached one :%index%))
                  collect (if index
                              (format nil "(~a ~a)" name (if any-index "*" (index-text index)))
                              name))
            (first lineage))))

(defun path-text (object &optional slot any-index)
  "The form that reaches OBJECT, or its SLOT, from the root."
  (format nil "(the~{ ~a~}~@[ ~(~a~)~])" (reference-chain object any-index) slot))

(defun gendl-sequence-p (object)
  (ignore-errors (typep object (gendl :quantification))))

(defun known-members (sequence)
  "(index member) for each place in SEQUENCE, with NIL for a member that is not made yet.
The second value is false if the places themselves are not computed."
  (let ((array (cached sequence :array))
        (size (cached sequence :number-of-elements))
        (indices (cached sequence :element-index-list))
        (table (first (cached sequence :ht))))
    (values (cond (indices (loop for index in (first indices)
                                 collect (list index (and table (gethash index table)))))
                  (array (loop for member across (first array)
                               for index from 0
                               collect (list index member)))
                  (size (loop for index below (first size) collect (list index nil))))
            (and (or indices array size) t))))

(defun ignored-inputs (class inputs)
  "The keys of INPUTS, arguments to MAKE-OBJECT, that CLASS has no slot for."
  (loop for key in inputs by #'cddr
        unless (or (member key '(:god-parents :allow-other-keys))
                   (find key (class-slots class) :key #'slot-definition-name :test #'string=))
          collect key))
