;;;; Gendl's types and their messages.
;;;;
;;;; Gendl's names are looked up when they are used, never when these parts load. If another version
;;;; lacks one, the answer is the one that any Lisp would give.

(in-package #:swank-bridge-runtime)

(defun gendl (name &optional (package :gendl))
  (or (and (find-package package) (find-symbol (string name) package))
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
