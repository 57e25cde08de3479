;;;; The threads that run jobs.
;;;;
;;;; Workers are kept for the whole session. A thread for each request would be slower, would
;;;; leak a mailbox in SWANK 2.27, and would kill SBCL 2.2 at the second stack exhaustion.

(in-package #:swank-bridge-runtime)

(defun find-job (session id)
  (find id (session-jobs session) :key #'job-id))

(defun add-job (job)
  (let ((session (job-session job)))
    (when (with-session (session)
            (push job (session-jobs session))
            (not (shiftf (session-ticking session) t)))
      (wake (session-ticker session)))))

(defun remove-job (job)
  (let ((session (job-session job)))
    (with-session (session)
      (setf (session-jobs session) (remove job (session-jobs session))))))

(defun call-as-job (job function &key before-reply (if-unwound :aborted))
  "Call FUNCTION as JOB. However that ends, the bridge gets exactly one :DONE."
  (let ((*job* job)
        (*stop* nil)
        (*agent-pid* (getpid))
        (*interruptible* nil)
        (outcome (list :ended if-unwound))
        (returned nil))
    (unwind-protect
         (setf outcome (catch job (guard-exits) (funcall function))
               returned t)
      (stop-stepping)
      (unless (shiftf (job-done job) t) ; a borrowed thread may have been given back
        (remove-job job)
        (show-features)
        (when (and returned before-reply)
          (funcall before-reply))
        (cond ((and (not returned) (exiting-p)) ; the bridge should report the exit, not an abort
               (flush job)
               (sleep 0.05))
              (t (apply #'tell job :done outcome)))))))

(defun perform (operation arguments package current-package)
  (progv (cons '*image-syntax* *private-variables*)
      (cons (list *readtable* *read-default-float-format*) (private-values *private-variables*))
    (let ((*foreign-restarts* (compute-restarts))
          (job *job*))
      (setf (job-package job) (find-package :common-lisp-user)
            (job-package-named job) package)
      (when (and package (not (package-named package))) ; a changed file may define it
        (call-as-agent (lambda ()
                         (call-following-files (constantly nil) arguments))))
      (or (catch 'refusal
            (setf (job-package job)
                  (cond (package (require-package package))
                        ((package-named current-package))
                        (t (tell job :package :name "COMMON-LISP-USER")
                           (job-package job))))
            nil)
          (restart-case
              (prog1 (call-surviving-overflow
                      (lambda () (call-as-agent (lambda () (attempt operation arguments))))
                      (lambda ()
                        '(:code :lisp-error
                          :message "The stack or heap was exhausted, so no debugger could open.")))
                (report-undefined-functions))
            (abort ()
              :report "Abort this job."
              '(:ended :aborted)))))))

(defun join-idle-workers (session thread)
  (with-session (session)
    (push thread (session-idle-workers session))))

(defun leave-idle-workers (session thread)
  "Return true if THREAD was among them."
  (with-session (session)
    (when (member thread (session-idle-workers session))
      (setf (session-idle-workers session) (remove thread (session-idle-workers session)))
      t)))

(defun assignment-p (message)
  (typep message '(cons job)))          ; SLDB may leave other events in a worker's mailbox

(defun work (session)
  (let ((self (current-thread)))
    (block working
      (unwind-protect
           (loop for message = (with-simple-restart (abort "Go back to waiting for a job.")
                                 (receive-if (constantly t)))
                 do (when (assignment-p message)
                      (call-as-job (car message) (cdr message)
                                   :before-reply (lambda () (join-idle-workers session self))))
                 while (session-open session))
        ;; A thread that is being killed runs this on top of its old stack. Leave that first.
        (unless (exiting-p)
          (return-from working))))
    (leave-idle-workers session self)
    (let ((unstarted (receive-if #'assignment-p t)))
      (when unstarted
        (assign (car unstarted) (cdr unstarted))))
    (restore-stack-guard)))

(defun assign (job task)
  (let ((session (job-session job)))
    (setf (job-thread job) (or (with-session (session) (pop (session-idle-workers session)))
                               (spawn (lambda () (work session)) :name "swank-bridge worker")))
    (send (job-thread job) (cons job task))))

(defun start-job (session id &key operation arguments package current-package abort-on-error)
  (let ((job (make-job :id id :session session :stop-on-error (not abort-on-error)))
        (pieces (reverse (shiftf (session-pieces session) '()))))
    (when (remf arguments :guard-exit)
      (setf *lasting-pid* (getpid)))
    (add-job job)
    (funcall (if *threads* #'assign #'enqueue)
             job
             (lambda ()
               (send-bulk (perform operation (add-bulk pieces arguments)
                                   package current-package))))))

;;; An argument or a result called :BULK is a string that may outgrow a frame. It goes in pieces.

(defun add-bulk (pieces arguments)
  (if pieces
      (list* :bulk (apply #'concatenate 'string pieces) arguments)
      arguments))

(defun send-bulk (outcome)
  (let ((bulk (getf (getf outcome :result) :bulk))
        (size 250000))
    (when (> (length bulk) size)
      (loop for start from 0 below (length bulk) by size
            do (post (session) (job-id *job*)
                     (list :piece (subseq bulk start (min (length bulk) (+ start size))))))
      (remf (getf outcome :result) :bulk))
    outcome))

(defun cancel-job (job &optional level)
  "End JOB, or if it is still stopped at LEVEL, only what it is doing there."
  (queue-action job (lambda ()
                      (when level
                        (return-to-level level))
                      (cond ((not (job-borrowed job)) (throw job '(:ended :cancelled)))
                            (*stop* (throw 'go-on nil))
                            (t (give-thread-back))))))

;;; The ticker

(defun tick (session)
  "Send waiting output, enforce deadlines and tell of waits for locks. After two seconds without a
job, sleep until there is one."
  (loop with idle = 0
        while (session-open session)
        do (sleep 0.05)
           (dolist (job (session-jobs session))
             (call-if-lock-is-free (job-lock job) (lambda () (flush job)))
             (enforce-deadline job)
             (report-waiting job))
           (keep-listening session)
           (setf idle (if (session-jobs session) 0 (1+ idle)))
           (when (and (> idle 40)
                      (with-session (session)
                        (not (setf (session-ticking session) (consp (session-jobs session))))))
             (await-wake)
             (setf idle 0))))
