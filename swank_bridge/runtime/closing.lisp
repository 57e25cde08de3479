;;;; Closing an agent's connection without troubling the person.
;;;;
;;;; SWANK flushes a broken socket as it closes it. That fails, and opens a debugger in the
;;;; person's Emacs before anything is cleaned up. It also logs pages of text. No hook runs early
;;;; enough, so its function is wrapped: once for all versions of us, and for good, since it may be
;;;; called again after a session has gone.

(defvar *closing-lock* (make-lock :name "swank-bridge closing"))

(defun end-threads-of (connection)
  "They get time to end by themselves. One that has met the broken socket is taking a backtrace,
which may compile, and if killed there it would say so in the person's REPL."
  (let ((writer (mconn.control-thread connection))
        (reader (mconn.reader-thread connection)))
    (send writer '(:emacs-channel-send)) ; any error ends it
    (loop repeat 400
          while (or (thread-alive-p writer) (thread-alive-p reader))
          do (sleep 0.005)))
  (stop-serving-requests connection))

(defun abandon (connection)
  "Close CONNECTION without writing what is unsent. Its reader and writer may both ask for that."
  (call-with-lock-held *closing-lock*
                       (lambda ()
                         (when (open-stream-p (connection.socket-io connection))
                           (ignore-errors (end-threads-of connection))
                           (close (connection.socket-io connection) :abort t)
                           (close-connection connection nil nil)))))

(defun close-agents-quietly ()
  (let ((original (fdefinition 'close-connection%)))
    (flet ((wrapper (connection &rest reason)
             (cond ((or (member connection *connections*)
                        (not (eq (connection.communication-style connection) :spawn)))
                    (apply original connection reason))
                   ((open-stream-p (connection.socket-io connection))
                    (spawn (lambda () (abandon connection)) :name "swank-bridge closer"))
                   (t (let ((*log-output* (make-broadcast-stream)))
                        (funcall original connection nil nil))))))
      (unless (eq original (get 'close-connection% :swank-bridge-wrapper))
        (setf (fdefinition 'close-connection%) #'wrapper
              (get 'close-connection% :swank-bridge-wrapper) (fdefinition 'close-connection%))))))
