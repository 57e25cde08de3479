;;; lisply-swank-debug.el --- Running a job, and stopping it  -*- lexical-binding: t; -*-

;;; Commentary:

;; A stopped job's thread waits on top of its live stack, and runs the
;; commands sent to it.  An error in one of those opens the next level.
;;
;; A job hears of an interrupt in one of two ways.  If it waits, its own
;; timer finds the action.  If it computes, nothing else in Emacs runs, so
;; the bridge sends SIGUSR2, which `debug-on-event' turns into a call of
;; our debugger; that lets the main thread read the action.

;;; Code:

(require 'lisply-swank-frames)

(cl-defstruct (lisply-swank--stop (:constructor lisply-swank--make-stop) (:copier nil))
  level condition restarts frames callee)

(defvar lisply-swank--stops nil "This thread's stops, innermost first.")

(defconst lisply-swank--most-levels 8)


;;;; Running the agent's code

(defun lisply-swank--poll ()
  "Send output and run any action, from the timer of a job that waits."
  (unless lisply-swank--shielded
    (when (lisply-swank--job-output lisply-swank--job)
      (lisply-swank--tell :output))
    (lisply-swank--run-action 'timer-event-handler)))

(defun lisply-swank--outside-job (function &rest arguments)
  "Apply FUNCTION to ARGUMENTS, with the main thread's timers in effect."
  (let ((timer-list (default-toplevel-value 'timer-list))
        (timer-idle-list (default-toplevel-value 'timer-idle-list)))
    (apply function arguments)
    (set-default-toplevel-value 'timer-list timer-list)
    (set-default-toplevel-value 'timer-idle-list timer-idle-list)))

(defun lisply-swank--call-with-own-timers (function)
  "Call FUNCTION apart from the person's timers, and hand on any new ones.
Any thread that waits runs whichever timers are due: the person's would
run with a job's bindings, and `with-timeout' would throw in the wrong thread."
  (let* ((timer-list nil)
         (timer-idle-list nil)
         (poll (run-at-time lisply-swank--tick lisply-swank--tick #'lisply-swank--poll)))
    (unwind-protect
        (funcall function)
      (dolist (timer (append (remq poll timer-list) timer-idle-list))
        (lisply-swank--outside-job #'timer--activate timer (timer--triggered timer) nil
                                   (timer--idle-delay timer))))))

(defun lisply-swank--capture-message (text)
  "Make TEXT, on its way to the echo area, this job's output instead."
  (lisply-swank-output :stderr (concat text "\n"))
  t)

(defun lisply-swank--admit-quit (symbol _data)
  "If SYMBOL is the quit that SIGUSR2 causes, let it enter the debugger.
A signal during garbage collection calls the debugger first and quits
second, when Emacs has shut the debugger off.  That would end the job."
  (when (and (eq symbol 'quit) debug-on-quit)
    (setq inhibit-debugger nil internal-when-entered-debugger -1)))

(defun lisply-swank--attempt (name arguments)
  "Run the operation NAME on ARGUMENTS, and return the fields of its reply."
  (catch 'lisply-swank--outcome
    (lisply-swank--call-with-own-timers
     (lambda ()
       ;; Without a clause that says `debug', a thread never enters the debugger.
       (condition-case problem
           (let ((standard-output #'lisply-swank--put-character)
                 (set-message-function #'lisply-swank--capture-message)
                 (message-log-max nil)
                 (inhibit-interaction t)
                 (use-dialog-box nil)
                 (deactivate-mark nil)
                 (debugger #'lisply-swank--debugger)
                 (signal-hook-function #'lisply-swank--admit-quit)
                 (debug-on-error t)
                 (debug-on-signal nil)
                 (debug-ignored-errors nil)
                 (inhibit-debugger nil)
                 (internal-when-entered-debugger -1)
                 (lisply-swank--shielded nil)
                 ;; The signal sets these four.  Bound, they are this thread's alone.
                 (debug-on-quit nil)
                 (debug-on-next-call nil)
                 (quit-flag nil)
                 (inhibit-quit nil)
                 (debug-on-event 'sigusr2))
             (list :result (lisply-swank--perform name arguments)))
         ((debug quit)                  ; The person's, or a signal right after another.
          (lisply-swank--run-action nil)
          (list :ended (if (lisply-swank--job-cancelled lisply-swank--job) :cancelled :aborted)))
         ((debug t)
          (list :unwound (lisply-swank--stop-record
                          (lisply-swank--make-stop :level 1 :condition problem)))))))))

(defun lisply-swank--work (job name arguments)
  "In the thread of JOB, run the operation NAME on ARGUMENTS."
  (let ((lisply-swank--job job)
        (outcome '(:ended :aborted)))
    (lisply-swank--shield
      (condition-case problem
          (progn
            (lisply-swank--with-restart "ABORT" "End this job."
              (setq outcome (catch job
                              (when (eq (lisply-swank--job-action job) 'cancel)
                                (throw job '(:ended :cancelled)))
                              (lisply-swank--attempt name arguments))))
            (apply #'lisply-swank--tell :done outcome))
        (t (lisply-swank--tell :done :code :internal :message (lisply-swank-brief problem 500))))
      (cl-callf2 delq job (lisply-swank--session-jobs (lisply-swank--job-session job))))))

(cl-defun lisply-swank--start-job (session id &key operation arguments abort-on-error
                                           &allow-other-keys)
  "Begin the job of SESSION with this ID, to run OPERATION on ARGUMENTS.
With ABORT-ON-ERROR, an error ends it."
  (let ((job (lisply-swank--make-job :session session :id id :abort-on-error abort-on-error)))
    (unless (buffer-live-p (lisply-swank--session-buffer session))
      (with-current-buffer (setf (lisply-swank--session-buffer session)
                                 (generate-new-buffer " *lisply-swank agent*" t))
        (setq default-directory (process-get (lisply-swank--session-process session) 'folder)
              lexical-binding t)))
    (with-current-buffer (lisply-swank--session-buffer session)
      (setf (lisply-swank--job-thread job)
            (make-thread (lambda () (lisply-swank--work job operation arguments))
                         (format "lisply-swank job %d" id))))
    (push job (lisply-swank--session-jobs session))))


;;;; Stopping

(defun lisply-swank--run-action (entry)
  "Carry out this job's action, if it has one.
ENTRY is the function that broke into the agent's code, if any did."
  (let ((job lisply-swank--job))
    (pcase (cl-shiftf (lisply-swank--job-action job) nil)
      ('cancel (setf (lisply-swank--job-cancelled job) t)
               (throw job '(:ended :cancelled)))
      ('interrupt (when entry (lisply-swank--break entry '(interrupt))))
      (level (when-let* ((stop (cl-find level lisply-swank--stops
                                        :key #'lisply-swank--stop-level)))
               (throw stop nil))))))

(defun lisply-swank--break (entry condition)
  "Stop for CONDITION, below the call of ENTRY, with a way to go on."
  (lisply-swank--with-restart "CONTINUE" "Go on from where it stopped."
    (lisply-swank--stop entry condition)))

(defun lisply-swank--handle-signal ()
  "Let the main thread read why the bridge has signalled, and act on it."
  (let ((timer-list nil) (timer-idle-list nil))
    (cl-loop repeat 10
             until (lisply-swank--job-action lisply-swank--job)
             do (sleep-for 0.01)))
  (lisply-swank--run-action 'lisply-swank--debugger))

(defun lisply-swank--debugger (&optional why datum &rest _)
  "Serve as `debugger' in a job.  WHY and DATUM are as for `debug'."
  (with-suppressed-warnings ((obsolete max-specpdl-size))
    ;; The error may be that these have run out.
    (let ((max-lisp-eval-depth (+ max-lisp-eval-depth 800))
          (max-specpdl-size (+ max-specpdl-size 2500))
          (debug-on-event nil))
      (setq quit-flag nil internal-when-entered-debugger -1)
      ;; The signal causes a call and a quit, in either order.  Both must come here.
      (when (equal datum '(quit))
        (setq debug-on-quit nil))
      (unwind-protect
          (save-match-data
            (cond ((or lisply-swank--shielded (eq why 'exit)))
                  ((or (memq why '(t lambda)) (equal datum '(quit)))
                   (lisply-swank--shield (lisply-swank--handle-signal)))
                  ((not (eq why 'error))
                   (lisply-swank--break 'lisply-swank--debugger '(debug)))
                  (t (let ((lisply-swank--restarts
                            `(,@lisply-swank--restarts
                              ("PROPAGATE"
                               "Let the error go on, to any handler that allows debugging."
                               ,(lambda () (throw 'lisply-swank--propagate nil))))))
                       (catch 'lisply-swank--propagate
                         (lisply-swank--stop 'lisply-swank--debugger datum))))))
        (setq internal-when-entered-debugger -1))
      datum)))

(defun lisply-swank--condition-text (condition)
  "Return what CONDITION, an error object or one of ours, has to say."
  (pcase condition
    ('(interrupt) "Interrupted.")
    ('(attempted-exit)
     "The code tried to end Emacs, which is not yours alone. It is still running.")
    (`(debug . ,arguments)
     (string-join (cons "The code called debug." (mapcar #'lisply-swank-brief arguments)) " "))
    (`(inhibited-interaction . ,_)
     "The code asked for keyboard input, which a job cannot have. Pass the answer as an argument.")
    (_ (let ((print-circle (not (lisply-swank--plain-p condition)))
             (print-length 20)
             (print-level 6)
             (text-quoting-style 'grave))
         (lisply-swank--cut (or (ignore-errors (error-message-string condition))
                                (lisply-swank-brief condition 4000))
                            4000)))))

(defun lisply-swank--stop-record (stop)
  "Return the record of STOP for the first reply."
  (let ((condition (lisply-swank--stop-condition stop))
        (frames (lisply-swank--stop-frames stop))
        (callee (lisply-swank--stop-callee stop)))
    `( :level ,(lisply-swank--stop-level stop)
       :type ,(if (equal condition '(interrupt)) "INTERRUPT" (lisply-swank-brief (car condition)))
       :message ,(lisply-swank--condition-text condition)
       :near ,(pcase condition
                (`(void-function ,(and (pred symbolp) name))
                 (lisply-swank--near (symbol-name name) #'fboundp))
                (`(void-variable ,(and (pred symbolp) name))
                 (lisply-swank--near (symbol-name name) #'special-variable-p)))
       :progress ,(and (= (lisply-swank--stop-level stop) 1) lisply-swank--progress)
       :restarts ,(cl-loop for (name description) in (lisply-swank--stop-restarts stop)
                           collect (list :name name :description description))
       :callee ,(and callee (lisply-swank--call-text callee 100))
       ,@(lisply-swank--backtrace-record frames 0 5)
       ,@(and frames (lisply-swank--locals-record (car frames) 8 80)))))

(defun lisply-swank--next-command ()
  "Wait for a command to this job, and return it."
  (cl-loop do (lisply-swank--await) (lisply-swank--run-action nil)
           thereis (pop (lisply-swank--job-mailbox lisply-swank--job))))

(defun lisply-swank--serve-stop (stop record)
  "Announce STOP by its RECORD, and run commands while it lasts."
  (let ((level (lisply-swank--stop-level stop))
        (answer nil))
    (unwind-protect
        (while t
          (if answer
              (apply #'lisply-swank--tell :answer answer)
            (lisply-swank--tell :stopped :stop record))
          (setq answer
                (catch stop
                  (let ((lisply-swank--restarts (cl-remove "PROPAGATE" lisply-swank--restarts
                                                           :key #'car :test #'equal)))
                    (lisply-swank--with-restart "ABORT"
                        (format "Return to debugger level %d." level)
                      (let ((command (lisply-swank--next-command)))
                        (save-current-buffer (apply #'lisply-swank--attempt command))))))))
      (lisply-swank--tell :resumed :level level))))

(defun lisply-swank--stop (entry condition)
  "Wait in the debugger for CONDITION, below the call of ENTRY.
This never returns: some restart is taken."
  (lisply-swank--shield
    (let* ((job lisply-swank--job)
           (stack (lisply-swank--stack entry))
           (stop (lisply-swank--make-stop :level (1+ (length lisply-swank--stops))
                                          :condition condition :restarts lisply-swank--restarts
                                          :callee (car stack) :frames (cdr stack)))
           (record (lisply-swank--stop-record stop))
           (lisply-swank--stops (cons stop lisply-swank--stops)))
      (cond ((not (memq (lisply-swank--job-session job) lisply-swank--sessions))
             (throw job '(:ended :cancelled)))
            ((> (lisply-swank--stop-level stop) lisply-swank--most-levels)
             (lisply-swank-refuse
              :limit "That signalled an error too, and the debugger is %d levels deep already: %s"
              lisply-swank--most-levels (plist-get record :message)))
            ((and (lisply-swank--job-abort-on-error job)
                  (not (cdr lisply-swank--stops))
                  (not (equal condition '(interrupt))))
             (throw job (list :unwound record))))
      (lisply-swank--serve-stop stop record))))


;;;; Operations on the innermost stop

(defun lisply-swank--frames ()
  "Return the frames of the innermost stop, if there is one."
  (and lisply-swank--stops (lisply-swank--stop-frames (car lisply-swank--stops))))

(defun lisply-swank--require-frame (number)
  "Return the frame with NUMBER."
  (or (nth number (lisply-swank--frames))
      (lisply-swank-refuse :bad-argument "There is no frame %d: this stop has %d, counted from 0."
                           number (length (lisply-swank--frames)))))

(defun lisply-swank--evaluate-code (code doubt number)
  "Return the last value of CODE, in a frame if there is one.
DOUBT is as for `lisply-swank-read-forms'.  NUMBER picks the frame."
  (let* ((frame (if number (lisply-swank--require-frame number) (car (lisply-swank--frames))))
         (evaluator (if frame
                        (apply-partially #'lisply-swank--evaluate-in-frame frame)
                      #'lisply-swank--evaluate)))
    (lisply-swank--with-history
      (cl-loop for (form . text) in (lisply-swank-read-forms code doubt)
               for value = (lisply-swank--evaluate-top-level form text evaluator)
               finally return value))))

(lisply-swank-define-operation "backtrace" ((frame 0))
  "List the stopped job's frames, from number FRAME on."
  (unless (zerop frame)
    (lisply-swank--require-frame frame))
  (lisply-swank--backtrace-record (lisply-swank--frames) frame 30))

(lisply-swank-define-operation "frame" ((frame 0))
  "Show the call, the source location and the locals of FRAME."
  (append (lisply-swank--locals-record (lisply-swank--require-frame frame) 100 400)
          (list :frame (lisply-swank--frame-record (lisply-swank--frames) frame 600))))

(lisply-swank-define-operation "frame-eval" (code doubt frame)
  "Evaluate CODE among the locals of FRAME."
  (lisply-swank-value-result (lisply-swank--evaluate-code code doubt frame)))

(lisply-swank-define-operation "restart" (number code)
  "Invoke the restart with NUMBER.  CODE is refused, as none takes a value."
  (when code
    (lisply-swank-refuse :bad-argument "No restart in Emacs Lisp takes a value. Leave code out."))
  (funcall (nth 2 (nth number (lisply-swank--stop-restarts (car lisply-swank--stops))))))

(provide 'lisply-swank-debug)
;;; lisply-swank-debug.el ends here
