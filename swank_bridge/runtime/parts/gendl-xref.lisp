;;;; Cross-references to Gendl's types and messages, by their bare names.

(in-package #:swank-bridge-runtime)

;;; Names

(defun type-named (text)
  (let* ((symbol (multiple-value-call #'find-symbol (split-symbol text)))
         (class (and symbol (find-class symbol nil))))
    (and (gendl-type-p class) class)))

(defun all-types ()
  "Those that have their names still: a removed type stays among its mixins' subclasses."
  (let ((classes (remove-if-not (lambda (class) (eq class (find-class (class-name class) nil)))
                                (closure #'class-direct-subclasses
                                         (list (find-class (gendl :gdl-basis))
                                               (find-class (gendl :vanilla-mixin*)))))))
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

(defmacro extend-operation (name (next &rest keys) &body body)
  "Wrap an operation in BODY, which may run the original by calling NEXT with no arguments."
  `(let ((inner (first (gethash ,name *operations*))))
     (flet ((extension (&rest arguments &key ,@keys &allow-other-keys)
              (flet ((,next () (apply inner arguments)))
                ,@body)))
       (setf (first (gethash ,name *operations*)) #'extension))))

(defmacro if-gendl-knows ((variable form) then else)
  "Evaluate THEN with VARIABLE bound to FORM's value. If FORM fails, refuses or is NIL, ELSE."
  `(let ((,variable nil))
     (catch 'refusal (ignore-errors (setf ,variable ,form)))
     (if ,variable ,then ,else)))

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
                             when (eq class (ignore-errors (declared-type child)))
                               collect (message-name child))
        for mixin = (member class (class-direct-superclasses user))
        when (or mixin children)
          collect (list (format nil "~a~:[~;, as a mixin~]~@[, for ~(~{~a~^, ~}~)~]"
                                (type-name user) mixin children)
                        user)))

(defun declarations-of (messages)
  (loop for message in messages
        collect (list (message-label message) (message-location message))))

(defun passings-of (name)
  "(label location) for each child that is passed the input NAME, outright or by :PASS-DOWN."
  (loop for class in (all-types)
        nconc (loop for child in (in-group "Children" (declared-messages class))
                    for source = (message-note :message-source child)
                    for key = (cond ((loop for key in source by #'cddr thereis (string= key name))
                                     name)
                                    ((member name (getf source :pass-down) :test #'string=)
                                     :pass-down))
                    when key
                      collect (list (format nil ":~(~a for ~a~), in ~a"
                                            name (message-name child) (type-name class))
                                    (message-location child key)))))

(defun settings-of (name)
  "(label location) for each call of SET-SLOT! and its kin that has NAME as a keyword."
  (flet ((names-it-p (location)
           (ignore-errors
            (let* ((text (source-text (second (assoc :file (rest location)))))
                   (start (form-start text (position-offset (third location) nil text)))
                   (form (subseq text start (skipped-form-end text start))))
              (and (not (defined-word text start))
                   (search (format nil " :~a " name)
                           (substitute-if #\Space (lambda (char) (char<= char #\Space)) form)
                           :test #'char-equal))))))
    (loop for setter in '("SET-SLOT!" "SET-SLOTS!" "SET-SLOT-IF-NEEDED!" "MODIFY-ATTRIBUTE!")
          for found = (and (message-function setter)
                           (references (message-function setter) :callers))
          when (listp found)
            append (remove-if-not #'names-it-p found :key #'second))))

(defun chain-messages (chain class)
  "The declarations that CHAIN reaches from CLASS. Past an unknown type, all of each name."
  (loop for link in chain
        for name = (if (consp link) (first link) link)
        for message = (and class (symbolp name) (find-message class name))
        do (setf class (and message (string= "Children" (message-group message))
                            (declared-type message)))
        append (cond (message (list message))
                     ((symbolp name) (messages-named (format nil "|~a|" (symbol-name name)))))))

(defun formula-callees (message)
  "The messages that MESSAGE's source sends, and the functions of the user's that it calls."
  (let ((found '())
        (class (message-class message))
        (child (and (string= "Children" (message-group message)) (declared-type message))))
    (labels ((send (chain class)
               (setf found (revappend (chain-messages chain class) found))
               (dolist (link chain)
                 (when (consp link) (walk-all (rest link)))))
             (walk-all (forms)
               (loop for rest on forms do (walk (car rest))))
             (walk (form)
               (let ((head (and (consp form) (sequence-size form) (first form))))
                 (flet ((is (&rest names)
                          (and (gendls-own-p head) (member head names :test #'string=))))
                   (cond ((or (atom form) (eq head 'quote)))
                         ((is :the) (send (rest form) class))
                         ((is :the-child :thech) (send (rest form) child))
                         ((is :the-element) (send (rest form) nil))
                         ((is :theo :the-object) (walk (second form)) (send (cddr form) nil))
                         (t (when (and head (symbolp head) (fboundp head) (not (system-p head))
                                       (not (macro-function head)))
                              (push head found))
                            (walk-all form)))))))
      (walk (message-note :message-source message)))
    (nreverse found)))

(defun callees-of (messages)
  (remove-duplicates (loop for callee in (mapcan #'formula-callees messages)
                           append (if (message-p callee)
                                      (declarations-of (list callee))
                                      (ignore-errors (copy-list (definitions callee)))))
                     :key #'first :test #'equal :from-end t))

(defun senders-of (function)
  (let ((found (references function :callers)))
    (and (listp found)
         (remove-if (lambda (from) (convention :owner (tidy-label from))) found :key #'first))))

(defun message-references (messages kind)
  (let* ((name (message-name (first messages)))
         (function (gendl name :gdl-slots)))
    (references-record function
                       (lambda ()
                         (ecase kind
                           ((:definitions :specializes) (declarations-of messages))
                           ((:callers :references) (senders-of function))
                           (:callees (callees-of messages))
                           (:binds (passings-of name))
                           (:sets (append (passings-of name) (settings-of name)))
                           (:macroexpands '()))))))

(defun gendl-references (text kind)
  "A result like that of xref/find, or NIL if TEXT is nothing to Gendl."
  (let ((class (type-named text))
        (messages (messages-named text)))
    (cond ((and class (member kind '(:callers :references)))
           (list :name (type-name class) :references (type-references (type-users class))))
          (messages (list* :message t (message-references messages kind))))))

(defun joined-references (ours lisps)
  (list :name (getf ours :name) :message (getf ours :message)
        :references (append (getf ours :references) (getf lisps :references))
        :omitted (+ (getf ours :omitted 0) (getf lisps :omitted 0))))

(extend-operation "xref/find" (next symbol kind)
  (if-gendl-knows (ours (gendl-references symbol kind))
    ;; A refusal has no references: LENGTH is no class, say, but types do specialize the message.
    (joined-references ours (and (lisp-name-p symbol) (catch 'refusal (next))))
    (next)))

(extend-operation "xref/all" (next name)
  (if-gendl-knows (messages (messages-named (format nil "|~a|" name)))
    (let ((lisps (next)))
      (joined-references (list* :name (getf lisps :name) :message t
                                (message-references messages :callers))
                         lisps))
    (next)))
