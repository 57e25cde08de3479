;;;; The mistakes that everybody makes in Gendl, and their remedies. Its other conventions are
;;;; in gendl-names.lisp.

(in-package #:swank-bridge-runtime)

(defun no-such-input-text (class key)
  (let ((inputs (in-group "Inputs" (type-messages class))))
    (format nil "~a has no input :~(~a~).~a" (type-name class) (symbol-name key)
            (let ((near (near-messages key inputs)))
              (if near
                  (did-you-mean (loop for name in near collect (format nil ":~a" name)))
                  " lisp_describe lists its inputs.")))))

(defun unanswered-hint (object name)
  "Why OBJECT could not answer the message NAME."
  (if (gendl-object-p object)
      (let* ((class (class-of object))
             (message (find-message class name))
             (parent (parent-of object)))
        (cond ((gendl-sequence-p object)
               (format nil "~a is a sequence. Ask one member, as in (the (~(~a 0) ~a~)), or all ~
                            with list-elements or sum-elements."
                       (path-text object) (string (first (cached object :%name%))) name))
              ((null message)
               (format nil "~a has no message ~(~a~).~a" (type-name class) name
                       (did-you-mean (near-messages name (type-messages class)))))
              ((category-has :required message)
               (format nil "~a requires the input :~(~a~). Pass it ~:[to make-object~;~:*where ~a ~
                            declares ~(~a~)~]."
                       (type-name class) name (and parent (type-name (class-of parent)))
                       (string (first (cached object :%name%)))))))
      (format nil "The message ~(~a~) was sent to ~a, which is not a Gendl object."
              name (brief object 40))))

(defun undefined-name-hint (condition)
  (let* ((symbol (cell-error-name condition))
         (name (symbol-name symbol)))
    (cond ((eq symbol (gendl :self))
           "(the ...) asks self, which only define-object binds. Elsewhere write (theo object ...).
Lisp's own THE is cl:the.")
          ((eq symbol (gendl :child))
           "(the-child ...) works only in the inputs of a child, under :objects.")
          ((homed-in-p symbol "GDL-SLOTS")
           (format nil "No type has a message ~(~a~).~a" name
                   (did-you-mean (mapcar #'string-downcase (convention :near name)))))
          ((fboundp (find-symbol name :gdl-slots))
           (format nil "~(~a~) is a message: write (the ~:*~(~a~)), or (theo object ~:*~(~a~))."
                   name)))))

(defun slot-cycle ()
  "If the innermost frames go round, their (object . message), in the order of asking."
  (let ((seen '()))
    (dolist (raw (call-with-backtrace (lambda () (compute-backtrace 0 400))))
      (let* ((name (frame-function-name raw))
             (message (gendl-method name))
             (object (and (homed-in-p message "GDL-SLOTS") (not (convention :owner name))
                          (second (ignore-errors (frame-call-form raw))))))
        (when (gendl-object-p object)
          (let ((again (position (cons object message) seen :test #'equal)))
            (when again
              (return (subseq seen 0 (1+ again))))
            (push (cons object message) seen)))))))

(defun cycle-hint ()
  (let ((paths (loop for (object . message) in (slot-cycle)
                     for declared = (find-message (class-of object) message)
                     ;; A function may call itself with other arguments.
                     unless (and declared (string= "Functions" (message-group declared)))
                       collect (path-text object (symbol-name message)))))
    (and paths
         (format nil "A cycle of slots: ~{~a needs ~}~a. Make one of them an input, or compute it ~
                      from something else." paths (first paths)))))

(defun condition-slot (condition name)
  (let ((slot (find name (class-slots (class-of condition))
                    :key #'slot-definition-name :test #'string=)))
    (and slot (slot-value condition (slot-definition-name slot)))))

(defun formatted-hint (control arguments)
  "Gendl and the compiler have no types for these conditions, so their words are all there is."
  (flet ((says (words) (search words control)))
    (cond ((and (says "handle the") (gendl-object-p (first arguments)))
           (unanswered-hint (first arguments) (symbol-name (second arguments))))
          ((says "pseudo-input")
           (format nil "~{~a~^ ~}"
                   (loop with class = (find-class (third arguments))
                         for key in (find-if #'consp arguments)
                         collect (no-such-input-text class key))))
          ((and (says "undefined") (member :variable arguments))
           (undefined-name-hint
            (make-condition 'unbound-variable :name (second (member :variable arguments))))))))

(define-convention :hint (condition)
  (let ((generic (condition-slot condition :generic-function)))
    (cond ((typep condition 'storage-condition) (cycle-hint))
          ((typep condition '(or unbound-variable undefined-function))
           (undefined-name-hint condition))
          ((and generic (homed-in-p (generic-function-name generic) "GDL-SLOTS"))
           (unanswered-hint (first (condition-slot condition :args))
                            (symbol-name (generic-function-name generic))))
          ((and (typep condition 'cell-error) (homed-in-p (cell-error-name condition) "GDL-ACC"))
           (let ((object (find-if #'gendl-object-p (simple-condition-format-arguments condition))))
             (and object (no-such-input-text (class-of object) (cell-error-name condition)))))
          ((typep condition 'simple-condition)
           (formatted-hint (princ-to-string (simple-condition-format-control condition))
                           (simple-condition-format-arguments condition))))))

;;; MAKE-OBJECT drops an unknown input in silence. So it is wrapped while a session is open, as the
;;; exits are, and warns the agent alone.

(defvar *input-warnings* '() "The number of the last job that was warned, and those warnings.")
(defvar *watching-inputs* nil)

(defun warn-of-ignored-inputs (object inputs)
  (dolist (key (ignored-inputs (class-of object) inputs))
    (let ((text (format nil "make-object ignored an input. ~a"
                        (no-such-input-text (class-of object) key)))
          (told (and (eql (first *input-warnings*) (job-id *job*)) (rest *input-warnings*))))
      (unless (member text told :test #'string=)
        (setf *input-warnings* (list* (job-id *job*) text told))
        (write-warning text)))))

(defun watch-inputs (original &rest arguments)
  (let ((object (apply original arguments)))
    (when (and *job* (rest arguments))
      (ignore-errors (warn-of-ignored-inputs object (rest arguments))))
    object))

(define-convention :job ()
  (with-lock (*lock*)
    (when (and *unwrappers* (not *watching-inputs*))
      (let ((unwrap (wrap-function (gendl :make-object) #'watch-inputs)))
        (setf *watching-inputs* t)
        (push (lambda () (funcall unwrap) (setf *watching-inputs* nil *input-warnings* '()))
              *unwrappers*))))
  nil)
