;;;; Jobs in a Lisp without threads.
;;;;
;;;; SWANK's loop hands us a message, and the job runs inside that call. A job that waits reads
;;;; the messages itself, so the next job runs on top of its stack, and must end before it goes on.
;;;; A job that computes reads nothing until the bridge sends a signal.

(in-package #:swank-bridge-runtime)

(defvar *waiting* '() "(job . task) of each job that has not begun, oldest first.")
(defvar *running* '() "The jobs on the stack, innermost first.")

(defun enqueue (job task)
  (setf *waiting* (append *waiting* (list (cons job task)))))

(defun run-waiting-job ()
  (destructuring-bind (job . task) (pop *waiting*)
    (let ((*running* (cons job *running*))
          (*outer-stops* '()))
      (when (session-open (job-session job))
        (call-as-job job task)))))

(defmethod channel-send ((channel session-channel) kind arguments)
  (let ((session (channel-session channel)))
    (catch session
      (call-with-signals (lambda ()
                          (dispatch-safely session (cons kind arguments))
                          (loop while *waiting* do (run-waiting-job)))))))

(defun take-message (session &key (wait t))
  "Dispatch the next message. Return false if there is none and we are not to WAIT."
  (let* ((*interruptible* nil)
         (event (handler-case (wait-for-event '(:emacs-channel-send . _) (not wait))
                  (error ()             ; SWANK's loop will meet it too, and close the connection
                    (setf (session-open session) nil)
                    (throw session nil)))))
    (when event
      (dispatch-safely session (third event))
      t)))

(defun serve-while-waiting (session)
  "While this job waits, run one queued job or dispatch one message."
  (if *waiting*
      (call-isolated (lambda () (call-with-signals #'run-waiting-job)))
      (take-message session)))

(defun handle-signal ()
  (when *interruptible*
    (flush *job*)
    (loop while (take-message (session) :wait nil))
    (run-actions)))

(defun call-with-signals (function)
  (if *threads*
      (funcall function)
      (call-handling-signal #'handle-signal function)))

(defun reachable-p (job kind)
  "True if a message of KIND can go to JOB in the usual way. If not, it is dealt with here."
  (cond ((eq job (first *running*)))
        ((eq kind :command)
         (tell job :answer
               :code :busy
               :message (format nil "This Lisp has no threads, and job ~d is on top of this ~
                                     one's stack. Finish or abort that job first."
                                (job-id (first *running*))))
         nil)
        ((not (eq kind :cancel)))       ; it is queued until the job runs again
        ((assoc job *waiting*)
         (setf *waiting* (remove job *waiting* :key #'car))
         (remove-job job)
         (tell job :done :ended :cancelled)
         nil)
        (t (mapc #'cancel-job (ldiff *running* (member job *running*)))
           t)))

(defvar *line-time* 0)

(defun may-flush-line-p ()
  "True if a line may be sent now. With no ticker, lines are sent as they are written, but at a
limited rate: a burst of 50, then 100 a second."
  (when (< *line-time* (now))
    (setf *line-time* (+ (max *line-time* (- (now) 1/2)) 1/100))))
