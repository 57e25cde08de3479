;;;; Threads that are not ours: their errors, and stopping them on purpose.
;;;;
;;;; Their errors belong to the person, if there is one. If not, nobody would ever see them, so
;;;; the thread becomes a stopped job of the newest session.

(in-package #:swank-bridge-runtime)

(defun background-hook (condition hook)
  "The global debugger hook. It may have replaced the hook of another version of the runtime,
and never calls that one, which could call it back."
  (let ((session (find-if #'session-open *sessions*)))
    (if (and session (not (serving-host)) (null (people)) (not (main-thread-p)))
        (adopt-thread session condition)
        (host-call (or (serving-host) (persons-host)) :swank-debugger-hook condition hook))))

(defun await-client ()
  "Wait until an agent or a person is connected. A connecting agent is in SWANK's list for a
moment, so an entry there counts as a person only once it has stayed for five seconds."
  (loop for listed = 0 then (if (people) (1+ listed) 0)
        until (or (> listed 25) (and (null (people)) (some #'session-open *sessions*)))
        do (sleep 0.2)))

(defun make-thread-job (session)
  (let ((self (current-thread)))
    (make-job :id (with-session (session) (decf (session-adopted session)))
              :session session :thread self :package *package*
              :progress (lambda () (format nil "thread ~a" (thread-title self))))))

(defun adopt-thread (session condition)
  (let* ((self (current-thread))
         (job (make-thread-job session))
         ;; A timer that the agent set goes off in the worker that set it.
         (owner (find-if (lambda (session) (leave-idle-workers session self)) *sessions*))
         (*foreign-restarts* '()))
    (add-job job)
    (tell job :adopted :thread (thread-name self))
    ;; A restart leaves through CALL-AS-JOB. Only a cancellation returns from it.
    (unwind-protect (call-as-job job (lambda () (stop-job condition)) :if-unwound :released)
      (when owner
        (join-idle-workers owner self)))
    (when (session-open session)
      (abort))
    ;; The agent has left. The thread is not ours to end, so it waits for whoever comes next.
    (await-client)
    (background-hook condition nil)))

(defun stranded-p (thread)
  "True if THREAD came into SLDB by itself, not by a request of SLIME's, and that SLIME has gone."
  (ignore-errors                        ; it may end meanwhile
   (let ((host (debugging-host thread)))
     (and host
          (eql 1 (host-value-in-thread host :*sldb-level* thread))
          (not (member (host-value-in-thread host :*emacs-connection* thread) (people)))
          (unasked-p host thread)
          (not (value-in-thread '*job* thread))))))

(defun debug-again (host)
  "Open a new debugger for what this thread has stopped at in HOST's."
  (with-host-variables (host (:*emacs-connection* nil) (:*sldb-level* 0))
    (call-with-only-restarts
     (host-value host :*sldb-restarts*)
     (lambda ()
       (call-with-stack-top
        (top-frame-in host)
        (lambda () (background-hook (host-value host :*swank-debugger-condition*) nil)))))))

(defun top-frame-in (host)
  (first (host-call host :compute-backtrace 0 1)))

(defun rescue-stranded-threads (&optional closed)
  "Open a new debugger in each thread whose SLIME has disconnected. SWANK would leave it waiting
for ever, holding its locks and its sockets."
  (declare (ignore closed))
  (dolist (thread (and *threads* (remove-if-not #'stranded-p (all-threads))))
    (ignore-errors
     (let ((host (debugging-host thread)))
       (host-call host :queue-thread-interrupt thread
                  (lambda ()
                    (when (and (stranded-p (current-thread)) (not (main-thread-p)))
                      (debug-again host))))))))

(defun swank-hook-p (hook)
  (or (null hook)
      (some (lambda (host) (ignore-errors
                            (eq hook (fdefinition (host-symbol :swank-debugger-hook host)))))
            (hosts))))

(defun watch-background-errors ()
  "SWANK puts its own hook back whenever SLIME connects, so this is called when SLIME leaves.
It must run where *DEBUGGER-HOOK* is not bound. A hook of the image's own is left alone."
  (let* ((hook *debugger-hook*)
         (name (and (functionp hook) (function-name hook))))
    (when (and *global-debugger*
               (not (eq hook #'background-hook))
               (or (swank-hook-p hook)
                   (and (symbolp name) (string= name 'background-hook)))) ; another version's
      (install-debugger-globally #'background-hook)
      (with-lock (*lock*)
        (pushnew 'rescue-stranded-threads *connection-closed-hook*))
      (rescue-stranded-threads))))

(defun stop-watching-background-errors ()
  "Leave the image's errors and exits to the image again, now that the last session has closed."
  (unguard-exits)
  (setf *connection-closed-hook* (remove 'rescue-stranded-threads *connection-closed-hook*))
  (when (eq *debugger-hook* #'background-hook)
    (install-debugger-globally (fdefinition (host-symbol :swank-debugger-hook (persons-host))))))

;;; Threads that are stopped on purpose
;;;
;;; Such a thread has met no error, so it is only borrowed: however its job ends, it goes on.

(defun call-borrowing-thread (session function)
  "Call FUNCTION, which calls PAUSE, with this thread as a job of SESSION until it goes on."
  (let ((job (make-thread-job session))
        (*foreign-restarts* '())
        (values '()))
    (setf (job-borrowed job) t)
    (add-job job)
    (tell job :adopted :thread (thread-title (current-thread)))
    (call-as-job job
                 (lambda ()
                   (let ((*interruptible* t))
                     (setf values (multiple-value-list
                                   (call-with-stepper (lambda (condition)
                                                        (when *job*
                                                          (catch 'go-on (stop-job condition))))
                                                      #'give-thread-back
                                                      function))))
                   '(:ended :released))
                 :if-unwound :released)
    (values-list values)))

(defun give-thread-back ()
  "End this thread's job, if it is borrowed, without unwinding it."
  (let ((job *job*))
    (when (and job (job-borrowed job))
      (let ((*interruptible* nil))
        (stop-stepping)
        (setf (job-done job) t)
        (remove-job job)
        (tell job :done :ended :released))
      (setf *job* nil))))

(defun pause (condition)
  "Wait in the debugger for CONDITION, and return when the agent lets the thread go on."
  (catch 'go-on
    (with-simple-restart (continue "Go on from where it was stopped.")
      (stop-job condition)))
  (unless (stepping-p)
    (give-thread-back)))
