;;;; Closing a connection that has broken.
;;;;
;;;; SWANK flushes a broken socket as it closes it. That fails, and opens a debugger before anything
;;;; is cleaned up: an agent's jobs run on, or a person cannot connect again. Our traffic makes that
;;;; likely on both kinds of connection. No hook runs early enough, so SWANK's function is wrapped:
;;;; once for all versions of the runtime. The wrapper stays, as it is needed after a session ends.

(in-package #:swank-bridge-runtime)

(defvar *closing-lock* (make-lock :name "swank-bridge closing"))

(defun await-threads-of (connection)
  "Give its reader and writer time to end. One that has met the broken socket is taking a
backtrace, which may compile, and if killed there it would say so in the person's REPL."
  (let ((writer (mconn.control-thread connection))
        (reader (mconn.reader-thread connection)))
    (send writer '(:emacs-channel-send)) ; any error ends it
    (loop repeat 400
          while (or (thread-alive-p writer) (thread-alive-p reader))
          do (sleep 0.005))))

(defun abandon (connection condition backtrace)
  "Drop what is unsent, then let SWANK close CONNECTION: once, though several threads may ask."
  (call-with-lock-held
   *closing-lock*
   (lambda ()
     (when (open-stream-p (connection.socket-io connection))
       (ignore-errors (await-threads-of connection))
       (close (connection.socket-io connection) :abort t)
       (close-connection connection (list :abandoned condition) backtrace)))))

(defun close-carefully (original connection condition backtrace)
  (cond ((not (eq (connection.communication-style connection) :spawn))
         (funcall original connection condition backtrace))
        ((atom condition)              ; it has not been through ABANDON
         (spawn (lambda () (abandon connection condition backtrace)) :name "swank-bridge closer"))
        ((member connection *connections*)
         (funcall original connection (second condition) backtrace))
        (t (let ((*log-output* (make-broadcast-stream))) ; do not log that an agent has left
             (funcall original connection nil nil)))))

(defun wrap-closing ()
  (let ((original (fdefinition 'close-connection%)))
    (unless (eq original (get 'close-connection% :swank-bridge-wrapper))
      (handler-bind ((warning #'muffle-warning)) ; of a redefinition
        (setf (fdefinition 'close-connection%)
              (lambda (&rest arguments) (apply #'close-carefully original arguments))))
      (setf (get 'close-connection% :swank-bridge-wrapper) (fdefinition 'close-connection%)))))
