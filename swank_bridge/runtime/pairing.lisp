;;;; Relaying messages between the bridge and the person's Emacs.
;;;;
;;;; The state is in the package of listener.lisp, which may be loaded before us, after us or
;;;; never. So its symbols are looked up on each use.

(in-package #:swank-bridge-runtime)

(defun listener-symbol (name) (symbol-in :swank-bridge-listener name))

(defun listener-value (name) (value-in :swank-bridge-listener name))

(defun forget-listener ()
  "In a new process that has this heap, drop the socket, secret and clients of the old one."
  (let ((secret (listener-value "*SECRET*")))
    (when secret                        ; other objects may refer to it, and get into a core
      (ignore-errors (fill secret #\0))))
  (dolist (name '("*SOCKET*" "*PORT*" "*SECRET*" "*THREAD*" "*AGENTS*" "*PARTNERS*" "*OFFERS*"
                  "*REQUESTS*" "*VALUES*" "*CHOSEN*"))
    (set-if-bound :swank-bridge-listener name nil))
  (dolist (name '("*MODE*" "*TRUST*"))
    (set-if-bound :swank-bridge-listener name :free)))

(defun hear-person (agent message)
  "The listener calls this, by name, with a message for one agent or for all."
  (dolist (session *sessions*)
    (when (member agent (list nil (session-channel session)))
      (post session 0 (cons :person message)))))

(defun listener-call (name &rest arguments)
  "NIL if the listener is absent, or too old to have the function NAME."
  (let ((symbol (listener-symbol name)))
    (and symbol (fboundp symbol) (apply symbol arguments))))

(defun listener-ports ()
  "The ports on which this image serves SWANK or Slynk."
  (remove-if-not #'integerp
                 (cons (listener-value "*PORT*")
                       (loop for host in (hosts)
                             append (mapcar #'second (host-value host :*servers*))))))

(defun tell-person (session message)
  (loop for (connection . channel) in (listener-value "*PARTNERS*")
        do (ignore-errors               ; they may be leaving just now
            (send-to-person connection `(:channel-send ,channel
                                         (:agent ,(session-channel session) ,message))))))

(defun announce-partners ()
  "Have a new session told who is here and what they allow, before it can start a job."
  (listener-call "ANNOUNCE"))

(defun keep-for-person (values)
  "The number by which the person can inspect VALUES, if one is watching."
  (and values (listener-value "*PARTNERS*")
       (not (some #'stack-allocated-p values))
       (listener-call "KEEP-VALUE" (if (rest values) values (first values)))))

(defun request-record (session &key text context thread objects &allow-other-keys)
  (let ((job (job-of-thread thread session))
        (debugger (and thread (ignore-errors (debugger-record thread)))))
    (list :text text :context context :handle (and objects (hold (first objects) session))
          :job (and job (job-id job)) :had-debugger (and thread t)
          :debugger (and (getf debugger :offered) debugger))))

(defun hear-bridge (session message)
  "Pass MESSAGE on to the people, unless it is one that the image acts on in their stead."
  (destructuring-bind (kind &rest fields) message
    (case kind
      (:name (setf (session-agent session) (getf fields :name)))
      (:consent (apply 'answer-consent session fields))
      (:edited (apply 'note-edit session fields))
      (:take (post session 0
                   (list :person :taken
                         :requests (loop for one in (listener-call "TAKE-REQUESTS"
                                                                   (session-channel session))
                                         collect (apply #'request-record session one)))))
      (t (tell-person session message)))))

;;; SWANK updates SLIME's features and indentation only behind SLIME's own requests.

(defvar *features-shown* nil)

(defun show-features ()
  (unless (eq (shiftf *features-shown* *features*) *features*)
    (dolist (connection (people))
      (ignore-errors (send-features connection)))))

(defun show-indentation (form)
  "Have SLIME learn to indent what FORM may have defined."
  (let ((name (and (consp form) (consp (rest form)) (second form))))
    (dolist (package (remove-duplicates
                      (list *package* (or (and (symbolp name) (symbol-package name)) *package*))))
      (dolist (connection (people))
        (ignore-errors (send-indentation connection package))))))

(defun unasked-p (host thread)
  "True if THREAD came into HOST's debugger by itself, and not by a request from Emacs."
  (not (or (host-value-in-thread host :*pending-continuations* thread)
           (search "mrepl" (princ-to-string (thread-name thread))))))

(defun debugger-record (thread)
  "NIL unless THREAD is in a person's debugger."
  (let* ((host (debugging-host thread))
         (condition (and host (host-value-in-thread host :*swank-debugger-condition* thread))))
    (and condition (not (value-in-thread '*job* thread))
         (list :thread (thread-id thread)
               :name (princ-to-string (thread-name thread))
               :type (let ((*package* (find-package :common-lisp-user)))
                       (prin1-to-string (class-name (class-of condition))))
               :unasked (unasked-p host thread)
               :offered (offered-p thread condition)))))

(define-operation "people-stopped" ()
  "List the threads that are in a person's debugger."
  (list :debuggers (and (people) (remove nil (mapcar #'debugger-record (all-threads))))))

(defun offered-p (thread condition)
  (eq condition (cdr (assoc thread (listener-value "*OFFERS*")))))
