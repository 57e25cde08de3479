;;;; A stopped job, and what the agent can do with it.
;;;;
;;;; The job's thread waits on top of the live stack and runs the operations sent to it. An error
;;;; in one of those opens the next level.

(in-package #:swank-bridge-runtime)

(defstruct stop
  level condition restarts frames callee
  location                              ; the FRAME-LOCATION of frame 0
  deeper                                ; whether the present command has opened another level
  (top (top-frame)))

(defvar *stop* nil "This thread's innermost stop.")
(defvar *outer-stops* '())
(defvar *foreign-restarts* '() "Restarts from outside the job, which would end its worker.")

(defparameter *most-levels* 8)

(define-condition interrupt (condition) ()
  (:report "Interrupted."))

(define-condition probe-stop (condition)
  ((text :initarg :text :reader probe-stop-text)
   (next :initarg :next :initform nil :reader probe-stop-next)) ; the function about to be called
  (:report (lambda (condition stream) (write-string (probe-stop-text condition) stream))))

(defun debugger-hook (condition hook)
  (declare (ignore hook))
  (stop-job condition))

(defun call-as-agent (function &optional stopping)
  "Call FUNCTION with the job's streams, the job's debugger, and its warnings collected.
A thread that is STOPPING may hold any lock, so it loads nothing."
  (call-with-job-streams
   (lambda ()
     (let ((*package* (job-package *job*))
           (*read-suppress* nil)
           (*collecting-warnings* t))
       (unless stopping
         (learn-conventions))
       (handler-bind ((warning #'collect-warning))
         (call-with-debugger #'debugger-hook (lambda () (call-with-signals function))))))))

(defun standard-type (condition)
  "CONDITION's most specific standard type. SIMPLE- types are skipped, as Lisps differ in those."
  (let ((name (loop for class in (class-precedence-list (class-of condition))
                    for name = (class-name class)
                    when (and (eq (symbol-package name) (find-package :common-lisp))
                              (not (search "SIMPLE-" (symbol-name name))))
                      return name)))
    (symbol-name (if (and (eq name 'error) (typep condition 'simple-error)) 'simple-error name))))

(defun condition-message (condition &optional (limit 4000))
  "CONDITION's report. A short type error is put on one line, where SBCL would use four."
  (let* ((text (report condition limit))
         (line (and (typep condition 'type-error) (one-line text))))
    (if (and line (<= (length line) 100)) line text)))

(defun stop-record (stop count)
  "What the first reply shows of STOP."
  (let ((condition (stop-condition stop))
        (frames (stop-frames stop)))
    `(:level ,(stop-level stop)
      :type ,(let ((name (class-name (class-of condition))))
               (if (and (symbol-package name) (eq (symbol-package name) (symbol-package 'stop)))
                   (symbol-name name)
                   (brief name)))
      :standard-type ,(standard-type condition)
      :message ,(condition-message condition)
      :near ,(ignore-errors (near-matches condition))
      :progress ,(and (= (stop-level stop) 1) (job-progress *job*) (funcall (job-progress *job*)))
      :restarts ,(loop for restart in (stop-restarts stop)
                       repeat 100
                       collect (list :name (string (restart-name restart))
                                     :description (one-line (report restart 200))))
      :callee ,(and (stop-callee stop) (frame-call-text (stop-callee stop) 100))
      ,@(backtrace-record frames 0 count)
      ,@(and (plusp (length frames)) (locals-record (aref frames 0) 8 80)))))

(defun stop-job (condition)
  "Wait in the debugger for CONDITION. This never returns: some restart is taken."
  (when (bindings-exhausted-p condition)
    (throw *job* (list :code :lisp-error
                       :message (format nil "The stack of special bindings ran out, so no debugger ~
                                             could open.~@[~%Hint: ~a~]"
                                        (convention :hint condition)))))
  (let ((*interruptible* nil)
        (*break-on-signals* nil)
        (*joining* nil)
        (*short-of-stack* (or *short-of-stack* (stack-exhausted-p condition)))
        (restarts (remove-if (lambda (restart) (member restart *foreign-restarts*))
                             (compute-restarts condition))))
    (call-with-backtrace
     (lambda ()
       (call-isolated
        (lambda ()
          (call-as-agent
           (lambda ()
             (multiple-value-bind (frames callee) (stack-frames)
               (serve-stop (make-stop :level (if *stop* (1+ (stop-level *stop*)) 1)
                                      :condition condition :restarts restarts
                                      :frames frames :callee callee
                                      :location (and (plusp (length frames))
                                                     (frame-location
                                                      (frame-raw (aref frames 0))))))))
           :stopping)))))))

(defun await-command (stop announce)
  (setf (stop-deeper stop) nil)
  (unwind-protect (await :command (lambda ()
                                    (setf (job-waiting-stop *job*) stop)
                                    (funcall announce)))
    (setf (job-waiting-stop *job*) nil)))

(defun answer-to-abort (stop command)
  "Why the job is at STOP again, if the code of COMMAND itself took the restart that leads there."
  (and command (getf (second command) :code) (not (stop-deeper stop))
       (list :code :cancelled
             :message (format nil "The code called ABORT, which here ends only that evaluation. ~
                                   The job is still stopped: lisp_debug abort ends it, and ~
                                   lisp_debug restart takes one of its own restarts."))))

(defun serve-stop (stop)
  (when (> (stop-level stop) *most-levels*)
    (refuse :limit "That signalled an error too, and the debugger is ~d levels deep already: ~a"
            *most-levels* (report (stop-condition stop) 500)))
  (when *stop*
    (setf (stop-deeper *stop*) t))
  (let* ((job *job*)
         (*outer-stops* (cons *stop* *outer-stops*))
         (*stop* stop)
         (*swank-debugger-condition* (stop-condition stop))
         (record (stop-record stop 5))
         (answer nil))
    (report-undefined-functions)
    (unless (job-stop-on-error job)
      (throw job (list :unwound record)))
    (flet ((announce ()
             (if answer
                 (apply #'tell job :answer (shiftf answer nil))
                 (tell job :stopped :stop record)))
           (describe-return (stream)
             (if (eql (cdr (job-holder job)) (stop-level stop))
                 (format stream "Hand the debugger back to the agent.")
                 (format stream "Return to debugger level ~d." (stop-level stop)))))
      (unwind-protect
           (loop (catch stop
                   (let ((command nil))
                     (restart-case (setf command (await-command stop #'announce)
                                         answer (apply #'attempt command))
                       (abort ()
                         :report describe-return
                         (setf answer (answer-to-abort stop command)))))))
        (drop-handles-if (lambda (object)
                           (or (stack-allocated-p object) (find object (stop-frames stop)))))
        (tell job :resumed :level (stop-level stop))))))

(defun return-to-level (level)
  "Unwind to this thread's stop at LEVEL, if there still is one."
  (let ((stop (find level (remove nil (cons *stop* *outer-stops*)) :key #'stop-level)))
    (when stop
      (throw stop nil))))

(defun interrupt-job (job &optional (tries 50))
  (queue-action job (lambda ()
                      (if (and (plusp tries) (frame-missing-p))
                          (spawn (lambda () (sleep 0.001) (interrupt-job job (1- tries)))
                                 :name "swank-bridge interrupter")
                          (interrupt-here)))))

(defun interrupt-here ()
  (let ((stop-on-error (shiftf (job-stop-on-error *job*) t)))
    (with-simple-restart (continue "Go on from where it was interrupted.")
      (stop-job (make-condition 'interrupt)))
    (setf (job-stop-on-error *job*) stop-on-error)))

;;; Exits
;;;
;;; No Lisp has a hook that can call an exit off, so its functions are wrapped while a session is
;;; open. They act as before for all but the agent's code.

(defvar *agent-pid* nil
  "This process's id, in a job and in a thread that a job started. A forked child may exit.")
(defvar *lasting-pid* nil
  "This process's id, once a bridge has said that the image outlives it. A copy does not.")
(defvar *unwrappers* '())

(define-condition attempted-exit (condition) ()
  (:report "The code tried to end the Lisp, which is not yours alone. It is still running."))

(defun guard-exit (original &rest arguments)
  (when (and (eql *agent-pid* (getpid))
             (or (eql *lasting-pid* *agent-pid*)
                 (people)
                 (careful-p)
                 (> (count-if #'session-open *sessions*) 1))
             (or *job* (not (serving-host))) ; a job may have started a person's server
             (not (handling-signal-p)))
    (with-simple-restart (exit "End the Lisp, and with it the work of everybody in it.")
      (if *job*
          (stop-job (make-condition 'attempted-exit))
          (background-hook (make-condition 'attempted-exit) nil)))
    (when (careful-p)
      (require-consent '("end the Lisp"))))
  (let ((*agent-pid* nil))
    (apply original arguments)))

(defun thread-marker (position)
  "A wrapper by which a thread that the agent's code starts counts as the agent's."
  (lambda (original &rest arguments)
    (let ((pid *agent-pid*)
          (function (nth position arguments)))
      (apply original
             (if (and pid (typep function '(or function (and symbol (satisfies fboundp)))))
                 (append (subseq arguments 0 position)
                         (list (lambda (&rest arguments)
                                 (let ((*agent-pid* pid))
                                   (apply function arguments))))
                         (nthcdr (1+ position) arguments))
                 arguments)))))

(defun connection-threads ()
  "The threads that start another when a bridge disconnects, as it does just before a SIGTERM."
  (loop for connection in (mapcar #'session-connection *sessions*)
        collect (mconn.reader-thread connection)
        collect (mconn.control-thread connection)))

(defun guard-exits ()
  "*UNWRAPPERS* is set last, so that no other job begins while only some are wrapped."
  (unless *unwrappers*
    (with-lock (*lock*)
      (when (and *sessions* (not *unwrappers*))
        (setf *unwrappers*
              `(,@(loop for (name . position) in *thread-makers*
                        collect (wrap-function name (thread-marker position)))
                ,@(loop for name in *thread-joiners* collect (wrap-function name #'note-joining))
                ,@(loop for name in *exit-functions* collect (wrap-function name #'guard-exit))
                ,(end-threads-before-exit #'connection-threads)))))))

(defun unguard-exits ()
  (mapc #'funcall (shiftf *unwrappers* '())))

;;; Operations on the innermost stop

(defun require-frame (number)
  (let ((frames (stop-frames *stop*)))
    (unless (< -1 number (length frames))
      (refuse :bad-argument "There is no frame ~d: ~[this stop has no frames of yours~:;the ~
                             frames are 0 to ~d~]."
              number (length frames) (1- (length frames))))
    (aref frames number)))

(defun evaluate-with-locals (form frame)
  (let* ((variables (and frame (frame-variables frame)))
         (form (localize (resolve-names form (and frame (frame-package frame))) variables)))
    (cond ((assoc form variables)
           (cdr (assoc form variables)))
          ((and *short-of-stack* (not (typep form '(or atom (cons (eql quote))))))
           (refuse-for-lack-of-stack))
          ((and variables (not *short-of-stack*))
           (evaluate-in-raw-frame (bind-duplicates form variables)
                                  (frame-raw frame) (frame-index frame)))
          (t (eval (debuggable form))))))

(defun evaluate-in-frame (code doubt number)
  "The values of CODE's last form in frame NUMBER, which defaults to the top one if any."
  (check-syntax code doubt)
  (let ((frame (and (or number (and *stop* (plusp (length (stop-frames *stop*)))))
                    (require-frame (or number 0)))))
    (map-forms (lambda (form text)
                 (evaluate-top-level form text *package*
                                     (lambda (form) (evaluate-with-locals form frame))))
               code)))

(define-operation "backtrace" ((frame 0))
  "List the stopped job's frames, from number FRAME on."
  (unless (zerop frame)
    (require-frame frame))
  (backtrace-record (stop-frames *stop*) frame 30))

(define-operation "frame" ((frame 0))
  "Show the call, the source location and the locals of FRAME."
  (let ((locals (locals-record (require-frame frame) 100 400)))
    (list* :frame (frame-record (stop-frames *stop*) frame 600)
           locals)))

(define-operation "frame-eval" (code doubt frame package)
  "Evaluate CODE among the locals of FRAME."
  (let ((*package* (if package (require-package package) *package*)))
    (values-record (evaluate-in-frame code doubt frame))))

(define-operation "restart" (number code doubt frame)
  "Invoke the restart with NUMBER, on the values of CODE if it is given."
  (let ((restart (nth number (stop-restarts *stop*))))
    (if code
        (apply #'invoke-restart restart (evaluate-in-frame code doubt frame))
        (invoke-restart-interactively restart))
    (refuse :bad-argument "That restart ran and returned, so the job is still stopped.")))

(defun require-restartable-frame (number)
  (let ((frame (require-frame number)))
    (unless (frame-restartable-p (frame-raw frame))
      (refuse :unsupported "Frame ~d cannot be unwound to: its code was compiled without enough ~
                            debug information. Try an outer frame, or evaluate its definition ~
                            again." number))
    frame))

(define-operation "return" (code doubt (frame 0))
  "Make FRAME return the values of CODE."
  (let ((index (frame-index (require-restartable-frame frame))))
    (return-from-frame index `(values-list ',(evaluate-in-frame code doubt frame)))
    (refuse :unsupported "This Lisp cannot return from frame ~d." frame)))

(define-operation "retry-frame" ((frame 0) code doubt)
  "Call FRAME's function again, on its old arguments or on the list that CODE gives."
  (let* ((target (require-restartable-frame frame))
         (arguments (if code
                        (first (evaluate-in-frame code doubt frame))
                        (rest (frame-call-form (frame-raw target))))))
    (unless (and (listp arguments) (or (null arguments) (sequence-size arguments)))
      (refuse :bad-argument "For retry_frame, code must give the list of arguments."))
    (when (some #'lost-argument-p arguments)
      (refuse :bad-argument "The compiler did not keep all the arguments of ~a. Give them as ~
                             code, as in (list 1 2); or retry an outer frame; or take the RETRY ~
                             restart." (frame-call-text target 140)))
    (retry-frame (frame-raw target) (frame-index target) arguments)
    (refuse :unsupported "Frame ~d cannot be retried. Try an outer one." frame)))
