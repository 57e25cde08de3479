;;;; What the person is told of the agents' changes, without loading the part "review".

(in-package #:swank-bridge-runtime)

(defvar *reverted* '() "The ids of the latest changes that a person has taken back.")

(defun find-change (id) (find id *changes* :key #'change-id :test #'equal))

(defun note-edit (session &key id label file patch)
  "Record that the change ID has made PATCH in FILE, so that a person can take that back when the
bridge has gone. Without such a change, make one called LABEL."
  (unless (find-change id)
    (keep-change (make-change :id id :label label :session session)))
  (push (cons file patch) (change-patches (find-change id))))

(defun unfiled-p (change)
  (not (or (change-patches change) (eq (change-source change) :file))))

(defun awaits-review-p (change)
  "False once the person has kept CHANGE, or if it only set the agent's own printer variables."
  (flet ((private-p (saved)
           (and (eq (first (saved-key saved)) :variable)
                (member (second (saved-key saved)) *private-variables*))))
    (not (or (change-accepted change)
             (and (change-cells change) (every #'private-p (change-cells change)))))))

(defun change-title (change)
  (string-downcase (or (join-labels (mapcar #'definition-name (change-definitions change)))
                       (change-label change))))

(defun left-behind (&optional session)
  "A summary of the changes that await the person's review: all, or those made in SESSION."
  (let ((changes (remove-if-not (lambda (change)
                                  (and (awaits-review-p change)
                                       (member session (list nil (change-session change)))))
                                (reverse *changes*))))
    (list :changes (length changes) :unfiled (count-if #'unfiled-p changes)
          :text (join-labels (remove-duplicates (mapcar #'change-title changes)
                                                :test #'string=)))))

(defun agents-text (subject)
  "The text of the agents' newest definitions of SUBJECT, a name or a frame, or NIL."
  (let* ((name (if (symbolp subject) subject (ignore-errors (frame-function-name subject))))
         (name (if (consp name) (second name) name)) ; of a method or a SETF function
         (found (loop for change in *changes*
                      append (remove-if-not (lambda (definition)
                                              (let ((form (definition-form definition)))
                                                (and (typep form '(cons t cons))
                                                     (mentions-any-p (list name) (second form)))))
                                            (change-definitions change)))))
    (and name found
         (format nil "~{~a~%~%~};;; An agent evaluated this in package ~a.~%"
                 (mapcar #'definition-code (remove-duplicates found :key #'definition-name
                                                                    :test #'string= :from-end t))
                 (package-name (definition-package (first found)))))))

(defun review-for-person (command &rest arguments)
  "The listener calls this, by name, on a thread of the person's. The work runs as a job of a
session that no bridge has, so it needs no agent to be there."
  (cond ((eq command :summary) (list (left-behind)))
        ((if (eq command :list) *changes* (find-change (first arguments)))
         (let* ((*job* (make-job :id 0 :session (make-session :open nil :number 0)
                                 :thread (current-thread) :stop-on-error nil))
                (*stop* nil)
                (outcome (catch *job*
                           (perform (lambda ()
                                      (require-part "review")
                                      (funcall 'review command arguments))
                                    '() nil "COMMON-LISP-USER"))))
           (if (eq (first outcome) :result)
               (encodable (second outcome))
               (error "~a" (or (getf outcome :message)
                               (getf (getf outcome :unwound) :message "It was aborted."))))))))
