;;;; Passing a debugger between the agent and the person.
;;;;
;;;; A thread answers one side at a time: SLIME signals an error on a reply that it did not ask for.

(in-package #:swank-bridge-runtime)

(defun call-as-slime-request (connection function)
  "Call FUNCTION as if SLIME had asked for it on CONNECTION, but with no reply owed."
  (let ((host (host-of connection)))
    (eval `(,(host-symbol :with-connection host) (',connection)
            (funcall ,(lambda ()
                        (with-host-variables (host (:*pending-continuations* '())
                                                   (:*buffer-package* *package*))
                          (funcall function))))))))

(defun repl-stream (connection)
  "The two-way stream of CONNECTION's REPL, or NIL. Slynk binds its streams by itself."
  (let ((reader (host-symbol :connection.user-io (host-of connection))))
    (and reader (fboundp reader) (funcall reader connection))))

(defun call-with-persons-streams (person function)
  "Have a restart's questions, and what is evaluated in a frame, use PERSON's REPL if there is one."
  (let ((repl (repl-stream person))
        (variables '(*standard-input* *standard-output* *error-output* *trace-output*
                     *query-io* *debug-io* *terminal-io*)))
    (progv (and repl variables) (mapcar (constantly repl) variables)
      (funcall function))))

(defun debug-with-person (person stop)
  (let ((host (host-of person))
        (hand-back (find-restart 'abort)))
    ;; SLDB's a takes the first ABORT restart, which hands back. Its q takes the last.
    (with-host-variables (host (:*sldb-level* 0)
                               (:*sldb-quit-restart* (find 'abort (stop-restarts stop)
                                                           :key #'restart-name :from-end t)))
      (progv (remove nil (list (listener-symbol "*HAND-BACK*")))
          (list (lambda () (invoke-restart hand-back)))
        (call-with-persons-streams
         person
         (lambda ()
           (call-with-stack-top (stop-top stop)
                                (lambda ()
                                  (host-call host :debug-in-emacs (stop-condition stop))))))))))

(define-operation "sldb/hand-over" ()
  "Open this stop in the person's SLDB, and wait until they hand it back."
  (let ((person (or (car (first (listener-value "*PARTNERS*"))) (first (people))))
        (stop *stop*)
        (job *job*))
    (unless person
      (refuse :no-person "No person is attached to this image, so the job stays with you."))
    (setf (job-holder job) (cons person (stop-level stop)))
    (unwind-protect (call-as-slime-request person (lambda () (debug-with-person person stop)))
      (setf (job-holder job) nil))))

(defun require-stopped-thread (id)
  (let ((thread (find id (all-threads) :key #'thread-id)))
    (unless (and thread (debugging-host thread))
      (refuse :stale-job "The person has left that debugger."))
    thread))

(defun persons-value (name)
  "The value of a variable of the debugger that this thread is in."
  (host-value (or (debugging-host (current-thread)) *host*) name))

(defun call-on-thread (thread function)
  "Call FUNCTION on THREAD when it next waits for SLIME, and return the value that FUNCTION
passes to its argument. If that is not soon, FUNCTION is never called."
  (let ((claim (make-claim))
        (result nil))
    (host-call (or (debugging-host thread) *host*) :queue-thread-interrupt thread
               (lambda ()
                 (when (funcall claim)
                   (funcall function (lambda (value) (setf result (list value)))))))
    (unwind-protect
         (loop for waited from 0
               until result
               do (when (and (= waited 600) (funcall claim))
                    (refuse :busy "The person's debugger is evaluating something. Try again."))
                  (sleep 0.005))
      (funcall claim))
    (first result)))

(defun call-with-persons-stop (function)
  "Call FUNCTION on the stop that SLDB has on this thread, with our host seeing the same frames."
  (call-with-stack-top
   (top-frame-in (debugging-host (current-thread)))
   (lambda ()
     (call-with-backtrace
      (lambda ()
        (multiple-value-bind (frames callee) (stack-frames)
          (funcall function (make-stop :level 1 :frames frames :callee callee
                                       :condition (persons-value :*swank-debugger-condition*)
                                       :restarts (persons-value :*sldb-restarts*)))))))))

(defun job-on-this-thread (session package id)
  "A job for the current thread, which is the person's and not a worker."
  (make-job :id id :session session :thread (current-thread) :package package))

(define-operation "show" ()
  "Describe the innermost stop. sldb/peek runs this in a person's debugger."
  (list :stop (stop-record *stop* 5)))

(defvar *peek-lock* (make-lock :name "swank-bridge peek") "SWANK queues only one interrupt.")

(define-operation "sldb/peek" (thread operation arguments)
  "Run OPERATION, which must only read, in the person's debugger on THREAD."
  (let* ((thread (require-stopped-thread thread))
         (session (session))
         (package *package*)
         (outcome
           (call-with-lock-held
            *peek-lock*
            (lambda ()
              (call-on-thread thread (lambda (answer)
                              (peek (job-on-this-thread session package nil) operation arguments
                                    answer)))))))
    (if (eq (first outcome) :result)
        (second outcome)
        (refuse (getf outcome :code :internal) "~a" (getf outcome :message "It was cut short.")))))

(defun peek (job operation arguments answer)
  "Run OPERATION, which must only read, in this thread's SLDB. Nothing is sent to SLIME."
  (let ((outcome '()))
    (add-job job)                       ; so that the ticker can time out endless printing
    (unwind-protect
         (let ((*job* job)
               (*package* (job-package job)))
           (catch job
             (call-isolated
              (lambda ()
                (setf outcome
                      (handler-case
                          (if (debugging-host (current-thread))
                              (call-with-persons-stop (lambda (*stop*)
                                                        (attempt operation arguments)))
                              '(:code :stale-job :message "The person has left that debugger."))
                        (error (condition)
                          (list :code :internal :message (report condition 500)))))))))
      (remove-job job)
      (funcall answer outcome))))

(define-operation "sldb/take-over" (thread key)
  "Make the debugger that the person offered on THREAD a job, with KEY as its id."
  (let ((thread (require-stopped-thread thread))
        (session (session))
        (package *package*))
    (unless (call-on-thread thread
                            (lambda (answer)
                              (let ((offered (offered-p thread (persons-value
                                                                :*swank-debugger-condition*))))
                                (when offered
                                  (setf (cdr (assoc thread (listener-value "*OFFERS*"))) nil))
                                (funcall answer offered)
                                (when offered
                                  (take-over (job-on-this-thread session package key))))))
      (refuse :declined "The person has not offered this debugger. They can, from SLDB, with ~
                         M-x lisply-bridge-offer. Until then you may read it."))
    '()))

(defun take-over (job)
  "Close this thread's SLDB buffer and serve the agent. Cancelling the job reopens the buffer."
  (let ((thread (host-call (debugging-host (current-thread)) :thread-id (current-thread)))
        (reopen (find-restart 'abort)))   ; SLDB's own, which announces the level again
    (send-to-person (persons-value :*emacs-connection*)
                    (list :debug-return thread (persons-value :*sldb-level*) nil))
    (add-job job)
    (call-as-job job
                 (lambda ()
                   (call-isolated
                    (lambda () (call-as-agent (lambda () (call-with-persons-stop #'serve-stop))))))
                 :if-unwound :released)
    (invoke-restart reopen)))

(define-operation "sldb/quit" ()
  "Leave a debugger that was taken over, as SLDB's q would."
  (invoke-restart (or (persons-value :*sldb-quit-restart*) (first (last (stop-restarts *stop*))))))
