;;;; Gendl's objects, types and messages, for the inspector and describe.

(in-package #:swank-bridge-runtime)

;;; Inspecting

(defun message-part (object message)
  (let* ((name (message-name message))
         (cell (cached object name)))
    (flet ((value () (send-message object name)))
      (list (string-downcase name)
            (cond ((category-has :quantified message)
                   (defer (if cell "sequence" "sequence, not computed") #'value))
                  ((category-has :uncached message) (defer "computed at each use" #'value))
                  (cell (first cell))
                  (t (defer "not computed" #'value)))))))

(defstruct (built-ins (:constructor built-ins (object)))
  object)

(defmethod print-object ((slots built-ins) stream)
  (format stream "The built-in slots of ~s" (built-ins-object slots)))

(defun sorted-parts (object test)
  "The parts for OBJECT's slots that pass TEST, and a line that says which are of which group."
  (loop with messages = (remove-if-not test (type-messages (class-of object)))
        for (group) in (butlast *message-groups*)
        for start = 0 then (length parts)
        for members = (in-group group messages)
        append (mapcar (lambda (message) (message-part object message)) members) into parts
        when members
          collect (format nil "~a: ~d~@[-~d~]."
                          group start (and (rest members) (1- (length parts))))
            into legend
        finally (return (values parts
                                (format nil "~{~a ~}Going into a part computes it." legend)))))

(defun gendl-parts (object)
  (multiple-value-bind (parts legend) (sorted-parts object (complement #'built-in-p))
    (multiple-value-bind (chain root) (reference-chain object)
      (listed (format nil "a Gendl ~a, ~:[the root of its tree~*~;~:*at (the~{ ~a~}) in a ~a~]~%~
                           ~@[It has ignored the input~{ ~(~s~)~}.~%~]~a"
                      (type-phrase object) chain (type-phrase root)
                      (and (not chain)
                           (ignored-inputs (class-of object)
                                           (slot-value object (gendl :%toplevel-inputs% :gdl-acc))))
                      legend)
              `(,@parts
                ,@(and chain `(("parent" ,(parent-of object))))
                ("built-in" ,(defer "the slots that every object has"
                                    (lambda () (built-ins object)))))))))

(defun sequence-parts (sequence)
  (multiple-value-bind (members known) (known-members sequence)
    (if known
        (listed (format nil "a Gendl sequence of ~:d member~:p" (length members))
                (loop for (index member) in members
                      for number from 0
                      collect (list (if (eql index number) "" (index-text index))
                                    (or member (unmade-member sequence index)))))
        (fields "a Gendl sequence, whose size is not computed"
                "members" (defer "not computed" (constantly sequence))))))

(defun unmade-member (sequence index)
  (defer "not made yet" (lambda () (send-message sequence :get-member index))))

(defmethod open-object :after ((object standard-object))
  (when (gendl-sequence-p object)
    (send-message object :list-elements)))

(defmethod object-parts :around ((object standard-object))
  (let ((answer (and (gendl-object-p object)
                     (ignore-errors (multiple-value-list (if (gendl-sequence-p object)
                                                             (sequence-parts object)
                                                             (gendl-parts object)))))))
    (if answer
        (values-list answer)
        (call-next-method))))

(defmethod object-parts ((slots built-ins))
  (multiple-value-bind (parts legend) (sorted-parts (built-ins-object slots) #'built-in-p)
    (listed legend parts)))

;;; Describing

(defun source-text-of (message source)
  "SOURCE as its author wrote it; of a function, only the lambda list."
  (brief-text source 300
              (lambda (out)
                (let ((*package* (symbol-package (class-name (message-class message))))
                      (*print-length* 30)
                      (*print-level* 8))
                  (if (string= "Functions" (message-group message))
                      (format out "~:s" (first source))
                      (write-safely source out))))))

(defun print-message (label message)
  (multiple-value-bind (source known) (message-note :message-source message)
    (format t "  ~a~@[ [~{~(~a~)~^, ~}]~]~@[ ~a~]~@[~%      ~a~]~%"
            label
            (loop for (word shown) in '((:required) (:settable) (:defaulted :defaulting) (:uncached)
                                        (:quantified :sequence) (:hidden))
                  when (category-has word message) collect (or shown word))
            (and known (source-text-of message source))
            (let ((remark (message-note :message-documentation message)))
              (and remark (brief-text remark 200 (lambda (out) (princ remark out))))))))

(defun describe-type (class)
  (let ((messages (remove-if #'built-in-p (type-messages class))))
    (format t "~a is a Gendl object type.~%~@[~a~%~]Mixins: ~{~a~^, ~}~%"
            (type-name class)
            (getf (funcall (gendl :gdl-documentation) class) :description)
            (mapcar #'type-name (class-direct-superclasses class)))
    (loop for (group) in *message-groups*
          when (in-group group messages)
            do (format t "~a:~%" group)
               (dolist (message (in-group group messages))
                 (print-message (format nil "~(~a~)~:[ (from ~a)~;~]" (message-name message)
                                        (eq class (message-class message))
                                        (type-name (message-class message)))
                                message)))))

(defun describe-messages (messages)
  (format t "~a is a Gendl message: send it with (theo object ~:*~(~a~)).~%"
          (message-name (first messages)))
  (loop for (group) in *message-groups*
        when (in-group group messages)
          do (format t "Among the ~(~a~) of:~%" group)
             (dolist (message (in-group group messages))
               (print-message (type-name (message-class message)) message))))

(defun gendl-description (text kind)
  "NIL, or a list: what Gendl has to say of the name TEXT, and whether that is all there is."
  (let ((class (and (member kind '(:describe :class)) (type-named text)))
        (messages (and (member kind '(:describe :methods)) (messages-named text))))
    (when (or class messages)
      (list (getf (text-record (lambda ()
                                 (when class (describe-type class))
                                 (when messages (describe-messages messages))))
                  :text)
            (or class (not (lisp-name-p text)) (eq kind :methods))))))

(extend-operation "describe/name" (next symbol kind)
  (if-gendl-knows (description (gendl-description symbol kind))
    (destructuring-bind (text whole) description
      (list :text (if whole text (format nil "~a~%~a" (getf (next) :text) text))))
    (next)))
