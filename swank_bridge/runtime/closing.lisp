;;;; Closing a connection that has broken.
;;;;
;;;; SWANK flushes a broken socket as it closes it. That fails, and opens a debugger before anything
;;;; is cleaned up: an agent's jobs run on, or a person cannot connect again. Our traffic makes that
;;;; likely on both kinds of connection. No hook runs early enough, so SWANK's function is wrapped:
;;;; once for all versions of the runtime. The wrapper stays, as it is needed after a session ends.

(in-package #:swank-bridge-runtime)

(defvar *closing-lock* (make-lock :name "swank-bridge closing"))

(defun await-threads-of (host connection)
  "Give its reader and writer time to end. One that has met the broken socket is taking a
backtrace, which may compile, and if killed there it would say so in the person's REPL."
  (let ((writer (host-call host :mconn.control-thread connection))
        (reader (host-call host :mconn.reader-thread connection)))
    (host-call host :send writer '(:emacs-channel-send)) ; any error ends it
    (loop repeat 400
          while (or (thread-alive-p writer) (thread-alive-p reader))
          do (sleep 0.005))))

(defun abandon (host connection condition backtrace)
  "Drop what is unsent, then let HOST close CONNECTION: once, though several threads may ask."
  (call-with-lock-held
   *closing-lock*
   (lambda ()
     (let ((stream (host-call host :connection.socket-io connection)))
       (when (open-stream-p stream)
         (ignore-errors (await-threads-of host connection))
         (close stream :abort t)
         (host-call host :close-connection connection (list :abandoned condition) backtrace))))))

(defun close-carefully (host original connection condition backtrace)
  (cond ((not (eq (host-call host :connection.communication-style connection) :spawn))
         (funcall original connection condition backtrace))
        ((atom condition)              ; it has not been through ABANDON
         (spawn (lambda () (abandon host connection condition backtrace))
                :name "swank-bridge closer"))
        ((member connection (people))
         (funcall original connection (second condition) backtrace))
        ;; Do not log that an agent has left.
        (t (with-host-variables (host (:*log-output* (make-broadcast-stream)))
             (funcall original connection nil nil)))))

(defun close-channels-once ()
  "When SLY leaves, its REPL's thread and Slynk's own race to close the REPL's channel. The loser
signals an error, which in Slynk's thread kills the Lisp."
  (let ((lock (make-lock :name "swank-bridge channels")))
    (eval `(defmethod ,(host-symbol :close-channel :slynk) :around (channel &key &allow-other-keys)
             (call-with-lock-held
              ,lock (lambda ()
                      (when (member channel (,(host-symbol :channels :slynk)))
                        (call-next-method))))))))

(defun wrap-closing ()
  (call-with-lock-held *closing-lock* (lambda () (mapc #'wrap-closing-in (hosts)))))

(defun wrap-closing-in (host)
  (let* ((name (host-symbol :close-connection% host))
         (original (and name (fboundp name) (fdefinition name)))) ; a guest may be half loaded
    (when (and original (not (eq original (get name :swank-bridge-wrapper))))
      (handler-bind ((warning #'muffle-warning)) ; of a redefinition
        (when (eq host :slynk)
          (close-channels-once))
        (setf (fdefinition name)
              (lambda (&rest arguments) (apply #'close-carefully host original arguments))))
      (setf (get name :swank-bridge-wrapper) (fdefinition name)))))
