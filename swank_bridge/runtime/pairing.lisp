;;;; Relaying messages between the bridge and the person's Emacs.
;;;;
;;;; The state is in the package of listener.lisp, which may be loaded before us, after us or
;;;; never. So its symbols are looked up on each use.

(in-package #:swank-bridge-runtime)

(defun listener-symbol (name)
  (let ((package (find-package :swank-bridge-listener)))
    (and package (find-symbol name package))))

(defun listener-value (name)
  (let ((symbol (listener-symbol name)))
    (and symbol (boundp symbol) (symbol-value symbol))))

(defun hear-person (agent message)
  "The listener calls this, by name, with a message for one agent or for all."
  (dolist (session *sessions*)
    (when (member agent (list nil (session-channel session)))
      (post session 0 (cons :person message)))))

(defun tell-person (session message)
  (loop for (connection . channel) in (listener-value "*PARTNERS*")
        do (ignore-errors               ; they may be leaving just now
            (send-event connection
                        `(:channel-send ,channel (:agent ,(session-channel session) ,message))))))

(defun announce-partners ()
  "Have a new session told who is here and what they allow, before it can start a job."
  (when (listener-value "*PARTNERS*")
    (funcall (listener-symbol "ANNOUNCE"))))

;;; SWANK updates SLIME's features and indentation only behind SLIME's own requests.

(defvar *features-shown* nil)

(defun show-features ()
  (unless (eq (shiftf *features-shown* *features*) *features*)
    (dolist (connection *connections*)
      (ignore-errors (send-features connection)))))

(defun show-indentation (form)
  "Have SLIME learn to indent what FORM may have defined."
  (let ((name (and (consp form) (consp (rest form)) (second form))))
    (dolist (package (remove-duplicates
                      (list *package* (or (and (symbolp name) (symbol-package name)) *package*))))
      (dolist (connection *connections*)
        (ignore-errors (send-indentation connection package))))))

(define-operation "people-stopped" ()
  "List the threads that are in a person's debugger."
  (list :debuggers
        (loop for thread in (and *connections* (all-threads))
              for condition = (value-in-thread '*swank-debugger-condition* thread)
              when (and condition
                        (typep (value-in-thread '*sldb-level* thread) '(integer 1))
                        (not (value-in-thread '*job* thread)))
                collect (list :thread (thread-id thread)
                              :name (princ-to-string (thread-name thread))
                              :type (brief (class-name (class-of condition)))
                              :offered (offered-p thread condition)))))

(defun offered-p (thread condition)
  (eq condition (cdr (assoc thread (listener-value "*OFFERS*")))))
