;;;; Gendl's objects, types and messages, for the inspector, describe and xref.

(in-package #:swank-bridge-runtime)

;;; Inspecting. Sending a message would compute it, so the object's caches are read instead.

(defun cached (object name)
  "A list that starts with the value of OBJECT's slot NAME, or NIL if that is not computed."
  (let ((cell (slot-value object (gendl name :gdl-acc))))
    (and (consp cell) (not (eq (first cell) (gendl :%unbound% :gdl-rule))) cell)))

(defun reference-chain (object)
  "The messages that lead from the root to OBJECT, and that root."
  (loop with chain = '()
        repeat 1000
        for (parent) = (cached object :%parent%)
        while parent
        do (let ((name (first (cached object :%name%)))
                 (index (first (cached object :%index%))))
             (push (format nil "~(~:[~a~;(~a~{ ~a~})~]~)"
                           index name (if (listp index) index (list index)))
                   chain)
             (setf object parent))
        finally (return (values chain object))))

(defun message-part (object message)
  (let* ((name (message-name message))
         (cell (cached object name)))
    (flet ((value () (send-message object name)))
      (list (string-downcase name)
            (cond ((category-has :quantified message)
                   (defer (if cell "sequence" "sequence, not computed")
                          (lambda () (send-message (value) :list-elements))))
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
      (listed (format nil "a Gendl ~a, ~:[the root of its tree~*~;~:*at (the~{ ~a~}) in a ~a~]~%~a"
                      (type-phrase object) chain (type-phrase root) legend)
              `(,@parts
                ,@(and chain `(("parent" ,(first (cached object :%parent%)))))
                ("built-in" ,(defer "the slots that every object has"
                                    (lambda () (built-ins object)))))))))

(defmethod object-parts :around ((object standard-object))
  (let ((answer (and (gendl-object-p object)
                     (ignore-errors (multiple-value-list (gendl-parts object))))))
    (if answer
        (values-list answer)
        (call-next-method))))

(defmethod object-parts ((slots built-ins))
  (multiple-value-bind (parts legend) (sorted-parts (built-ins-object slots) #'built-in-p)
    (listed legend parts)))

;;; Names

(defun type-named (text)
  (let* ((symbol (multiple-value-call #'find-symbol (split-symbol text)))
         (class (and symbol (find-class symbol nil))))
    (and (gendl-type-p class) class)))

(defun all-types ()
  (let ((classes (closure #'class-direct-subclasses
                          (list (find-class (gendl :gdl-basis))
                                (find-class (gendl :vanilla-mixin*))))))
    (stable-sort (sort (remove-if-not #'gendl-type-p (reverse classes)) #'string< :key #'class-name)
                 #'< :key (lambda (class) (if (users-type-p class) 0 1)))))

(defun users-type-p (class)
  (eq *package* (symbol-package (class-name class))))

(defun messages-named (text)
  "Each type's declaration of the message TEXT, if that is a bare name or a keyword."
  (unless (find #\: text :start 1)
    (let ((name (split-symbol text)))
      (when (fboundp (find-symbol name :gdl-slots))
        (remove name (mapcan #'declared-messages (all-types))
                :key #'message-name :test-not #'string=)))))

(defun lisp-name-p (text)
  "True if TEXT means something to Lisp as well, as LENGTH does."
  (let ((symbol (multiple-value-call #'find-symbol (split-symbol text))))
    (and symbol (not (keywordp symbol)) (defined-p symbol))))

(defmacro if-gendl-knows ((variable form) then else)
  "Evaluate THEN with VARIABLE bound to FORM's value. If FORM fails, refuses or is NIL, ELSE."
  `(let ((,variable nil))
     (catch 'refusal (ignore-errors (setf ,variable ,form)))
     (if ,variable ,then ,else)))

;;; Describing

(defun type-name (class)
  (brief (class-name class)))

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

;;; Cross-references

(defun type-references (labels-and-classes)
  "References that point at the DEFINE-OBJECT of each class."
  (loop for (label) in labels-and-classes
        for place in (source-places (mapcar #'second labels-and-classes))
        collect (list :name label :place place)))

(defun message-label (message)
  (format nil "~(~a~), among the ~(~a~) of ~a" (message-name message) (message-group message)
          (type-name (message-class message))))

(defun type-users (class)
  "(label class) for each type that mixes CLASS in, or declares a child of that type."
  (loop for user in (all-types)
        for children = (loop for child in (in-group "Children" (declared-messages user))
                             for source = (message-note :message-source child)
                             when (equal `',(class-name class) (ignore-errors (getf source :type)))
                               collect (message-name child))
        for mixin = (member class (class-direct-superclasses user))
        when (or mixin children)
          collect (list (format nil "~a~:[~;, as a mixin~]~@[, for ~(~{~a~^, ~}~)~]"
                                (type-name user) mixin children)
                        user)))

(defun gendl-references (text kind)
  "A result like that of xref/find, or NIL if TEXT is nothing to Gendl."
  (let ((class (type-named text))
        (messages (messages-named text)))
    (cond ((and class (member kind '(:callers :references)))
           (list :name (type-name class) :references (type-references (type-users class))))
          ((null messages) nil)
          ((eq kind :definitions)
           (list :name (message-name (first messages))
                 :references (type-references
                              (loop for message in messages
                                    collect (list (message-label message)
                                                  (message-class message))))))
          ((member kind '(:callers :references))
           (xref/find-operation
            :symbol (format nil "gdl-slots::|~a|" (message-name (first messages)))
            :kind :callers)))))

(extend-operation "xref/find" (next symbol kind)
  (if-gendl-knows (ours (gendl-references symbol kind))
    (let ((lisps (and (lisp-name-p symbol) (next))))
      (list :name (getf ours :name)
            :references (append (getf ours :references) (getf lisps :references))
            :omitted (+ (getf ours :omitted 0) (getf lisps :omitted 0))))
    (next)))
