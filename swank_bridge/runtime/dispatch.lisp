;;;; Opening a session, routing the bridge's messages, and cleaning up when it closes.

(in-package #:swank-bridge-runtime)

(defun new-image-id ()
  (format nil "~36r" (+ (* (get-universal-time) (expt 2 32))
                        (random (expt 2 32) (make-random-state t)))))

(defvar *image-id* (new-image-id)
  "A random id, by which a bridge notices that a new image has the same address.")

(defun become-new-image ()
  "A Lisp that starts from a saved core is a new image, whoever was in the one that was saved."
  (setf *image-id* (new-image-id))
  (forget-listener)
  (when (shiftf *sessions* '())
    (stop-watching-background-errors)))

#+sbcl (pushnew 'become-new-image sb-ext:*init-hooks*)

(defvar *inherited-bindings* '()
  "In a copy, the private variables of the session that made it. The first session takes them.")

(defun dispatch (session message)
  "Act on one MESSAGE from the bridge. This runs none of the agent's code and never waits."
  (destructuring-bind (kind id &rest arguments) message
    (let ((job (find-job session id)))
      (case kind
        (:start (apply #'start-job session id arguments))
        (:piece (push (first arguments) (session-pieces session)))
        (:to-person (hear-bridge session arguments))
        (:acknowledge (with-session (session) (decf (session-unacknowledged session))))
        (t (when (and job (or *threads* (reachable-p job kind)))
             (ecase kind
               ((:command :input) (deliver job (cons kind arguments)))
               (:interrupt (interrupt-job job))
               (:cancel (apply #'cancel-job job arguments)))))))))

(defun serve-session (session)
  (unwind-protect
       (loop (watch-background-errors)
             (let ((event (receive-if (constantly t))))
               (cond ((eq event 'closed) (return))
                     ((consp event) (dispatch-safely session (third event))))))
    (cond ((not (session-open session)) (close-session session))
          ;; This thread was killed. That is also how ECL quits, and cancelling the jobs now
          ;; would cancel the one that is quitting.
          ((not (exiting-p))
           (spawn (lambda () (sleep 3) (close-session session)) :name "swank-bridge cleanup")))))

(defun dispatch-safely (session message)
  (handler-case (dispatch session message)
    (error (condition)                  ; such as having no room for another thread
      (let ((job (find-job session (second message))))
        (when job
          (remove-job job)))
      (post session (second message)
            (list :done :code :internal :message (princ-to-string condition))))))

;;; A bridge must not stop an image that others are using. A hung image could not answer a question
;;; about that, so the count is sent whenever it changes.

(defun send-client-count (&optional newcomer)
  "Tell each bridge how many others are here. SWANK's hook gives a NEWCOMER before listing it."
  (with-lock (*lock*)
    (let ((count (+ (length *sessions*) -1 (length (people)) (if newcomer 1 0))))
      (dolist (session *sessions*)
        (post session 0 (list :person :company :count count))))))

(defun note-closed-connection (connection)
  (dolist (session *sessions*)
    (cond ((eq connection (session-connection session))
           (setf (session-open session) nil)
           (if *threads* (send (session-dispatcher session) 'closed) (close-session session)))
          (t (wake (session-dispatcher session))
             (dolist (job (session-jobs session))
               (destructuring-bind (&optional holder . level) (job-holder job)
                 (when (eq holder connection)
                   (queue-action job (lambda () (return-to-level level)))))))))
  (send-client-count))

;;; The listener calls these two, by name, for the people who use the guest.

(defun note-new-guest ()
  (wrap-closing)
  (send-client-count))

(defun note-closed-guest (connection)
  (when *sessions*
    (note-closed-connection connection)
    (rescue-stranded-threads)))

(defun close-session (session)
  (let ((connected (shiftf (session-open session) nil)))
    (with-lock (*lock*)
      (setf *sessions* (remove session *sessions*))
      (close-channel (session-channel session))
      (unless *sessions*
        (setf *connection-closed-hook* (remove 'note-closed-connection *connection-closed-hook*)
              *new-connection-hook* (remove 'send-client-count *new-connection-hook*))
        (stop-watching-background-errors)))
    (send-client-count)
    (tell-person session (cons :left (left-behind session)))
    ;; SWANK would leave them running, or waiting in a debugger, for ever.
    (mapc #'cancel-job (session-jobs session))
    (mapc #'funcall (shiftf (session-cleanups session) '()))
    (mapc #'wake (cons (session-ticker session) (session-idle-workers session)))
    (setf (session-objects session) '()
          (session-bindings session) '())
    (when connected                     ; somebody killed the dispatcher
      (close-connection (session-connection session) nil nil))))

(defun reopen-listener (connection)
  "If CONNECTION came by a listener that closes after one client, open another on that port."
  (multiple-value-bind (interface port) (local-address (connection.socket-io connection))
    (when port
      (spawn (lambda ()
               ;; The old one is closed by another thread. If it stays, binding fails.
               (loop repeat 20
                     until (ignore-errors
                            (unless (find port *servers* :key #'second)
                              (create-server :port port :interface interface :dont-close nil)))
                     do (sleep 0.05)))
             :name "swank-bridge reopening the listener"))))

(defun enter-folder (folder)
  "Make FOLDER the current one, once in an image's life, since the person may have chosen another."
  (when (and folder (not (shiftf (get :swank-bridge :entered-folder) t)))
    (ignore-errors (host-call *host* :set-default-directory (native-folder folder)))))

(defun begin-session (&key number borrowed-listener folder)
  (enter-folder folder)
  (let* ((connection *emacs-connection*)
         (session (make-session :connection connection :number number
                                :bindings (shiftf *inherited-bindings* '()))))
    (when (and *threads* (not (eq (connection.communication-style connection) :spawn)))
      (error "Its SWANK server must use the :SPAWN communication style."))
    ;; SWANK gives background errors to the newest listed connection, and points the global
    ;; streams at it when SLIME leaves, which crashes the image. So we are not listed.
    (setf *connections* (remove connection *connections*))
    ;; Otherwise SWANK would notice our new package, and search every package for indentation.
    (setf (connection.indentation-cache-packages connection) (list-all-packages))
    (disable-nagle (connection.socket-io connection))
    (when (and borrowed-listener *threads*)
      (reopen-listener connection))
    (when *threads*
      (wrap-closing))
    (with-lock (*lock*)
      (when *threads*
        (setf (session-ticker session) (spawn (lambda () (tick session))
                                              :name "swank-bridge ticker")
              (session-dispatcher session) (spawn (lambda () (serve-session session))
                                                  :name "swank-bridge dispatcher")))
      (setf (session-channel session) (open-channel session (session-dispatcher session)))
      (push session *sessions*)
      (pushnew 'note-closed-connection *connection-closed-hook*)
      (pushnew 'send-client-count *new-connection-hook*))
    (send-client-count)
    (setf *features-shown* nil)         ; our first request may have swallowed an update
    (announce-partners)
    (when *reverted*
      (post session 0 (list :person :reverted :changes *reverted*)))
    (list :channel (session-channel session)
          :life *image-id*
          :pid (getpid)
          :lisp (lisp-title)
          :signal (and (not *threads*) *signal*)
          :server (host-title)
          :capabilities (capabilities))))

(defun open-session (&rest options)
  "The loader calls this, and so does a bridge that finds the runtime installed."
  (handler-case (apply #'begin-session options)
    (error (condition)
      (list :failure (princ-to-string condition)))))

(define-operation "status" ()
  "Give the current package, and count the people and agents in the image."
  (list :package (package-name *package*)
        :people (length (people))
        :listeners (listener-ports)
        :agents (length (union (mapcar #'session-connection *sessions*)
                               (listener-value "*AGENTS*"))))) ; of other versions too
