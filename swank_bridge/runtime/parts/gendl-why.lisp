;;;; Why a slot has its value.
;;;;
;;;; Gendl keeps, beside each computed value, the slots that have asked for it. What a slot used is
;;;; found by reading those lists backwards. Only the slot in question is ever computed.

(in-package #:swank-bridge-runtime)

(defparameter *most-searched-objects* 20000)

(defun made-objects (root)
  "The objects and sequences that ROOT's tree has now, and whether those are all."
  (let ((seen (make-hash-table :test #'eq))
        (found '()))
    (labels ((visit (object parent)
               (when (and (typep object 'standard-object) (not (gethash object seen))
                          (gendl-object-p object) (eq parent (parent-of object)))
                 (when (>= (hash-table-count seen) *most-searched-objects*)
                   (return-from made-objects (nreverse found)))
                 (setf (gethash object seen) t)
                 (push object found)
                 (loop for (nil value) in (computed-cells object) do (visit value object))
                 (when (gendl-sequence-p object)
                   (loop for (nil member) in (known-members object) do (visit member parent))))))
      (visit root nil))
    (values (nreverse found) t)))

(defun computed-cells (object)
  "(slot value askers ...) for each slot of OBJECT that has a value, less Gendl's %internals%."
  (loop with unbound = (gendl :%unbound% :gdl-rule)
        for slot in (class-slots (class-of object))
        for name = (slot-definition-name slot)
        for cell = (and (char/= #\% (char (symbol-name name) 0)) (slot-boundp object name)
                        (slot-value object name))
        when (and (typep cell '(cons t cons)) (not (eq (first cell) unbound)))
          collect (cons name cell)))

(defun askers (cell)
  "(object . slots) for those that have asked for CELL's value."
  (let ((askers (second cell)))
    (if (hash-table-p askers)
        (loop for object being the hash-keys of askers using (hash-value slots)
              collect (cons object slots))
        (reverse askers))))

(defun used-slots (object name formula objects)
  "(object slot) for each value among OBJECTS that OBJECT's slot NAME has asked for."
  (loop with slot = (find-symbol name :gdl-acc)
        for other in objects
        nconc (loop for (used value askers) in (computed-cells other)
                    when (and (member slot (if (hash-table-p askers)
                                               (gethash object askers)
                                               (rest (assoc object askers))))
                              (not (gendl-object-p value)) ; a step on the way
                              ;; Gendl ties a sequence's size to all that its members ask for.
                              (or (not (gendl-sequence-p other)) (mentions-name-p used formula)))
                      collect (list other (symbol-name used)))))

(defun mentions-name-p (name form)
  (if (consp form)
      (or (mentions-name-p name (car form)) (mentions-name-p name (cdr form)))
      (and (symbolp form) (string= name form))))

(defun formula-mentions-p (object slot name)
  (mentions-name-p name (origin-formula object (symbol-name slot))))

(defvar *present-p* (constantly t) "False of an object that its tree has since replaced.")

(defun presence-test (objects)
  "OBJECTS are all of one tree, from its root on."
  (let ((table (make-hash-table :test #'eq)))
    (dolist (object objects) (setf (gethash object table) t))
    (lambda (object) (or (gethash object table) (not (member (first objects) (lineage object)))))))

(defun dependent-slots (object name)
  "(object slot) for each computed slot that has asked for OBJECT's slot NAME."
  (loop for (other . slots) in (askers (cached object name))
        nconc (loop for slot in (reverse slots)
                    when (and (gendl-object-p other) (cached other slot)
                              (funcall *present-p* other)
                              (or (not (gendl-sequence-p object)) (eq other object)
                                  (string/= name :number-of-elements)
                                  (formula-mentions-p other slot name)))
                      collect (list other (symbol-name slot)))))

(defun further-slots (direct)
  "The slots that depend on those of DIRECT, at any remove."
  (let ((seen (make-hash-table :test #'eq))
        (found '()))
    (flet ((new-p (entry)
             (destructuring-bind (object name) entry
               (and (not (member name (gethash object seen) :test #'string=))
                    (push name (gethash object seen))))))
      (loop for level = (remove-if-not #'new-p direct) then next
            for next = (loop for (object name) in level
                             nconc (remove-if-not #'new-p (dependent-slots object name)))
            while next
            do (setf found (revappend next found))))
    (remove-if #'gendl-sequence-p (nreverse found) :key #'first)))

;;; Where a value comes from

(defun passing-child (object name)
  "The declaration of OBJECT in its parent's type, if that passes it the input NAME."
  (let* ((parent (parent-of object))
         (generic (find-symbol name :gdl-inputs))
         (child (first (cached object :%name%)))
         (method (and parent generic (fboundp generic)
                      (first (compute-applicable-methods (fdefinition generic)
                                                         (list parent child object))))))
    (and method
         (not (typep (second (method-specializers method)) 'class))
         (find-message (first (method-specializers method)) child))))

(defun trickling-ancestor (object name)
  (find-if (lambda (ancestor)
             (loop for class in (class-precedence-list (class-of ancestor))
                     thereis (and (gendl-type-p class)
                                  (member name (funcall (gendl :trickle-down-slots) class)
                                          :test #'string=))))
           (rest (lineage object))))

(defun passed-input (name inputs)
  "A list of the value that the property list INPUTS has for NAME, or NIL."
  (loop for (key value) on inputs by #'cddr when (string= key name) return (list value)))

(defun value-origin (object name)
  "How OBJECT comes by NAME, as a keyword, and the declaration or the ancestor that gives it.
This asks in the order that Gendl does. NIL if OBJECT does not answer NAME."
  (let* ((message (find-message (class-of object) name))
         (cell (cached object name))
         (given (and (not (parent-of object))
                     (passed-input name (slot-value object (gendl :%toplevel-inputs% :gdl-acc)))))
         (child (passing-child object name))
         (ancestor (trickling-ancestor object name)))
    (cond ((third cell) (if (and given (eql (first given) (first cell))) :given :set))
          ((and message (string/= "Inputs" (message-group message))) (values :computed message))
          (child (values :passed child))
          ((passed-input name (first (cached object :%parameters%)))
           (values :parameter (passing-child object "%PARAMETERS%")))
          ((and ancestor (not (and message (category-has :optional message))))
           (values :inherited ancestor))
          ((null message) nil)
          ((category-has :required message) (values :missing message))
          (t (values :default message)))))

(defun origin-phrase (object name)
  (multiple-value-bind (origin source) (value-origin object name)
    (ecase origin
      (:given "passed to make-object")
      (:set "set by set-slot!")
      (:passed "passed by its parent")
      (:parameter "passed by its parent, in :parameters")
      (:inherited (format nil "inherited from ~a~@[, where it is ~a~]"
                          (brief source) (origin-phrase source name)))
      (:default "the default")
      (:missing "required, and not given")
      ((:computed nil) nil))))

(defun origin-formula (object name)
  "The code that gives OBJECT its NAME: the form, its message, and the input if that is a child.
The form is in a list, which is empty if Gendl was told to keep no source."
  (multiple-value-bind (origin source) (value-origin object name)
    (multiple-value-bind (form known)
        (and (message-p source) (message-note :message-source source))
      (case origin
        ((:computed :default :missing) (values (and known (list form)) source))
        (:passed (let ((key (cond ((passed-input name form) name)
                                  ((gendl-sequence-p object) :sequence)
                                  (t :pass-down))))
                   (values (if (and known (eq key :pass-down))
                               `((,(gendl :the) ,(find-symbol name :keyword)))
                               (passed-input key form))
                           source key)))
        (:parameter (values (passed-input :parameters form) source :parameters))
        (:inherited (origin-formula source name))))))

;;; The answer

(defun write-formula (form message stream)
  (cond ((and (string= "Children" (message-group message)) (typep form '(cons keyword))
              (eq form (message-note :message-source message)))
         (format stream "~{  ~s ~s~^~%~}" form))
        ((and (category-has :uncached message) (consp form)) ; kept as a function of no arguments
         (format stream "~{  ~s~^~%~}" (rest form)))
        (t (format stream "  ~s" form))))

(defun formula-text (form message)
  (guarded form
           (lambda ()
             (let ((*package* (symbol-package (class-name (message-class message))))
                   (*print-case* :downcase) (*print-pretty* t) (*print-right-margin* 90))
               (multiple-value-bind (text more)
                   (bounded-text 2000 (lambda (out) (write-formula form message out)))
                 (format nil "~a~:[~;...~]" text more))))))

(defun print-formula (object name)
  (multiple-value-bind (formula message input) (origin-formula object name)
    (when message
      (let ((place (message-place message input)))
        (format t "~:[Declared~;Formula,~] in ~a~:[, which came from no file~*~; at ~a~]~
                   ~@[:~%~a~]~%"
                formula (type-name (message-class message)) (getf place :file) (place-label place)
                (and formula (formula-text (first formula) message))))
      (first formula))))

(defun slot-line (object name with-origin &optional any-index)
  (let ((message (find-message (class-of object) name))
        (path (path-text object name any-index)))
    (if (and message (string= "Functions" (message-group message)))
        (format nil "~a, a cached function" path)
        (format nil "~a = ~a~@[, ~a~]" path (brief (first (cached object name)) 80)
                (and with-origin (not (gendl-sequence-p object)) (origin-phrase object name))))))

(defun grouped-slots (slots)
  "SLOTS, each (object name), in lists of those that differ only in their indices."
  (let ((table (make-hash-table :test #'equal)) (keys '()))
    (dolist (slot slots)
      (let ((key (path-text (first slot) (second slot) t)))
        (unless (gethash key table) (push key keys))
        (push slot (gethash key table))))
    (loop for key in (nreverse keys) collect (reverse (gethash key table)))))

(defun print-slots (heading slots &optional with-origin)
  (format t "~a~%" heading)
  (let ((groups (grouped-slots slots)))
    (loop for group in groups
          for (object name) = (first group)
          for values = (loop for (member) in group collect (first (cached member name)))
          repeat 25
          do (if (and (rest group)
                      (loop with origin = (and with-origin (value-origin object name))
                            for (member) in group
                            for value in values
                            always (and (eql value (first values))
                                        (or (not origin) (eq origin (value-origin member name))))))
                 (format t "  ~a, in ~:d members~%"
                         (slot-line object name with-origin t) (length group))
                 (loop for (member) in group
                       repeat 5
                       do (format t "  ~a~%" (slot-line member name with-origin))
                       finally (when (nthcdr 5 group)
                                 (format t "  ... ~:d more of ~a~@[, all from ~{~a to ~a~}~]~%"
                                         (- (length group) 5) (path-text object name t)
                                         (and (every #'realp values)
                                              (list (brief (reduce #'min values))
                                                    (brief (reduce #'max values)))))))))
    (when (nthcdr 25 groups)
      (format t "  ... and ~:d other slots~%" (- (length groups) 25)))))

(defun print-used (object name formula objects all)
  (let ((used (used-slots object name formula objects)))
    (when used
      ;; Gendl does not forget what a branch asked for when another branch is taken.
      (print-slots (if (some (lambda (word) (mentions-name-p word formula))
                             '(if when unless cond case ecase typecase etypecase and or))
                       "It used, this time or an earlier one:"
                       "It used:")
                   used t))
    (unless all
      (format t "Only ~:d objects were searched for what it used.~%" (length objects)))))

(defun print-dependants (object name)
  (let* ((direct (dependent-slots object name))
         (further (grouped-slots (further-slots direct))))
    (if direct
        (print-slots "Used by, of what is computed so far:" direct)
        (format t "Nothing that is computed so far has used it. lisp_xref callers has the ~
                   formulas that may.~%"))
    (when further
      (format t "And through those: ~{~a~^, ~}~@[, and ~:d more~]~%"
              (loop for group in further
                    repeat 12
                    collect (path-text (first (first group)) (second (first group)) (rest group)))
              (and (nthcdr 12 further) (- (length further) 12))))))

(defun try-message (object name)
  "The text of the value. Or else NIL, the condition that computing it signals, and any hint."
  (block nil
    (let ((value (handler-bind (((or error storage-condition)
                                  (lambda (condition)
                                    (let ((hint (convention :hint condition)))
                                      (return (values nil condition hint))))))
                   (send-message object name))))
      (brief value 300))))

(defun slot-outcome (object name)
  (let ((was-cached (cached object name)))
    (multiple-value-bind (value condition hint) (try-message object name)
      (format nil "~a ~:[has no value~;= ~:*~a~]~@[, ~a~]~:[~; (computed just now)~]~%~@[~a~%~]"
              (path-text object name) value (origin-phrase object name)
              (and value (not was-cached) (cached object name))
              (or hint
                  (and condition
                       (format nil "It signals ~a: ~a~%Without view, the debugger opens on that."
                               (type-phrase condition) (one-line (report condition 400)))))))))

(defun explain-slot (object name message)
  (let ((formula (print-formula object name))
        (origin (value-origin object name))
        (ancestor (trickling-ancestor object name)))
    (when (and (eq origin :default) ancestor)
      (format t "~a trickles it down, but only a :defaulting or required input takes that.~%"
              (brief ancestor)))
    (when (and message (member origin '(:set :given)))
      (multiple-value-bind (form known) (message-note :message-source message)
        (format t "Declared in ~a at ~a~:[~*~;, where it would be:~%~a~]~%"
                (type-name (message-class message)) (place-label (message-place message))
                known (formula-text form message))))
    (cond ((or (null message) (category-has :uncached message))
           (format t "It is not cached, so Gendl has no record of what it used or what used it.~%"))
          (t (multiple-value-bind (objects all) (made-objects (first (last (lineage object))))
               (unless (member origin '(:set :given :inherited :missing))
                 (print-used object name formula objects all))
               (when (cached object name)
                 (let ((*present-p* (if all (presence-test objects) *present-p*)))
                   (print-dependants object name))))))))

(defun message-of-part (object part)
  "PART is a message's name, or its number in the inspector."
  (let ((number (and (plusp (length part)) (every #'digit-char-p part) (parse-integer part))))
    (multiple-value-bind (summary count parts) (object-parts object)
      (declare (ignore summary))
      (string-upcase (if (and number (< number count))
                         (first (first (funcall parts number (1+ number))))
                         (string-left-trim ":" part))))))

(defmethod reasons :around ((object standard-object) part)
  (cond ((not (ignore-errors (and (gendl-object-p object) (cached object :%name%))))
         (call-next-method))
        ((null part)
         (refuse :bad-argument "view=why needs part, the name of a slot. Without view, ~
                                lisp_inspect lists them."))
        (t (let* ((name (message-of-part object part))
                  (class (class-of object))
                  (message (find-message class name)))
             (cond ((and (not message) (gendl-sequence-p object))
                    (refuse :bad-argument "That is a sequence. Give one member as code, and the ~
                                           name of its slot as part."))
                   ((and (not message) (not (value-origin object name)))
                    (refuse :bad-argument "~a To ask about a child's slot, give the child as code."
                            (unanswered-hint object name)))
                   ((and message (string= "Functions" (message-group message)))
                    (refuse :bad-argument "~(~a~) is a function, and has no value to explain. ~
                                           lisp_measure trace shows its calls." name)))
             (let ((outcome (slot-outcome object name)))
               (lambda ()
                 (write-string outcome)
                 (explain-slot object name message)))))))
