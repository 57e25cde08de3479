;;;; Sessions, jobs, and the means to stop a job safely.
;;;;
;;;; A session is one bridge's connection to the image. A job is one operation on one thread.
;;;; docs/internals/protocol.md lists the messages that pass between them and the bridge.

(in-package #:swank-bridge-runtime)

(defstruct session
  connection
  (agent "agent")                       ; its name, as the person sees it
  number                                ; chosen by the bridge, and part of each handle
  channel dispatcher ticker
  (open t)
  (lock (make-lock :name "swank-bridge session"))
  (jobs '())
  (idle-workers '())
  (adopted 0)                           ; the last id, below 0, given to a background thread
  (unacknowledged 0)                    ; output messages on their way to the bridge
  (ticking nil)
  (pieces '())                          ; the pieces of the next job's :BULK argument
  (bindings '())                        ; the private variables that the agent has set
  (cleanups '())                        ; functions to call when it closes
  (objects '())                         ; (handle . object), newest first
  (object-count 0))

(defstruct job
  id session thread package
  (lock (make-lock :name "swank-bridge job")) ; guards the sinks, and orders the job's messages
  (sinks '())
  (flushed-at 0)
  (inbox '())
  (typed '())                           ; characters of input that have not been read yet
  (actions '())                         ; functions that the job must call at its next safe point
  (deadline nil)
  (holder nil)                          ; (connection . level) while a person has its debugger
  (stop-on-error t)
  (progress nil)                        ; a function that says which form is being evaluated
  (unprintable '())                     ; classes whose printing did not end
  (undefined '())                       ; warnings about undefined functions, held back
  (files '())                           ; (path . :compiled or :loaded), until the ledger has them
  (package-named nil)                   ; whether the call chose its package
  (borrowed nil)                        ; whether its thread must go on when the job is cancelled
  (waiting-stop nil)                    ; the stop at which it waits for a command
  (doing "")                            ; its last line of progress
  last-wait told-wait                   ; what it waited for at the last tick, and what was told
  (done nil))

(defvar *sessions* '())
(defvar *lock* (make-lock :name "swank-bridge"))
(defvar *job* nil "The job that this thread is running.")

(defun session () (job-session *job*))

(defun post (session id message)
  "Send MESSAGE, which must hold only strings, integers, keywords and lists, as from job ID."
  (when (session-open session)
    (send-event (session-connection session) (list :channel-send id (encodable message)))))

;;; Actions
;;;
;;; Cancelling, interrupting and timing out all make a job call a function on its own thread. That
;;; must not happen while it holds one of our locks. So the function is queued as an action, and
;;; the thread is interrupted. If it holds a lock just then, it runs the action on releasing it.

(defvar *interruptible* nil)

(defmacro with-lock ((lock) &body body)
  `(multiple-value-prog1 (let ((*interruptible* nil))
                           (call-with-lock-held ,lock (lambda () ,@body)))
     (when *interruptible*
       (run-actions))))

(defmacro with-session ((session) &body body)
  `(with-lock ((session-lock ,session)) ,@body))

(defun run-actions ()
  (let ((job *job*))
    (loop while (and job (job-actions job))
          do (let ((action (let ((*interruptible* nil))
                            (with-session ((job-session job)) (pop (job-actions job))))))
               (when action
                 (call-allowing-interrupts action))))))

(defun queue-action (job action)
  (with-session ((job-session job))
    (setf (job-actions job) (append (job-actions job) (list action))))
  (when *threads*
    (ignore-errors                      ; the thread may have just ended
     (interrupt-thread (job-thread job) (lambda () (when *interruptible* (run-actions))))
     (wake (job-thread job)))))

(defun wake (thread)
  (when *threads*
    (send thread 'wake)))

(defun await-wake ()
  (if *threads*
      (receive-if (lambda (message) (eq message 'wake)))
      (serve-while-waiting (session))))

;;; The inbox

(defun deliver (job message)
  (with-session ((job-session job))
    (setf (job-inbox job) (append (job-inbox job) (list message))))
  (wake (job-thread job)))

(defun await (kind announce)
  "Wait for a message of KIND to this job, running actions meanwhile, and return its contents.
ANNOUNCE tells the bridge that we wait. It is called again after an action, which may have
opened a debugger and so changed what the bridge knows."
  (let ((job *job*)
        (*interruptible* nil))
    (funcall announce)
    (loop (when (job-actions job)
            (run-actions)
            (funcall announce))
          (let ((message (with-session ((job-session job))
                           (let ((found (assoc kind (job-inbox job))))
                             (setf (job-inbox job) (remove found (job-inbox job)))
                             found))))
            (if message
                (return (rest message))
                (await-wake))))))

;;; Deadlines

(defun now ()
  (/ (get-internal-real-time) internal-time-units-per-second))

(defun call-with-deadline (seconds function on-timeout)
  (let* ((job *job*)
         (outer (job-deadline job))
         (deadline (list (+ (now) seconds))))
    (catch deadline
      (unwind-protect
           (let ((*interruptible* t))
             (setf (job-deadline job) deadline)
             (return-from call-with-deadline (funcall function)))
        (setf (job-deadline job) outer)))
    (funcall on-timeout)))

(defun enforce-deadline (job)
  (let ((deadline (job-deadline job)))
    (when (and deadline (> (now) (first deadline)) (null (job-actions job)))
      (queue-action job (lambda ()
                          (when (eq deadline (job-deadline job))
                            (throw deadline nil)))))))

;;; Operations

(defvar *operations* (make-hash-table :test #'equal) "(function . argument-names), by name.")
(defvar *parts* '() "(name dependencies loader) of each part that is not loaded yet.")
(defvar *parts-lock* (make-lock :name "swank-bridge parts"))

(defmacro define-operation (name (&rest keys) documentation &body body)
  "Define what the bridge can ask for by NAME. BODY returns a property list.
In a part, NAME starts with the part's name and a slash, so that the part is loaded on first use."
  (unless (and (stringp documentation) body)
    (error "The operation ~a needs a docstring and a body." name))
  (let ((function (intern (string-upcase (format nil "~a-operation" name))))
        (names (loop for key in keys collect (string-downcase (if (consp key) (first key) key)))))
    `(progn (defun ,function (&key ,@keys) ,documentation ,@body)
            (setf (gethash ,name *operations*) (cons ',function ',names)))))

(defun offer-part (name dependencies loader)
  (push (list name dependencies loader) *parts*))

(defvar *short-of-stack* nil "True in the debugger of an exhausted stack.")

(defun require-part (name)
  (cond ((not (assoc name *parts* :test #'string=)))
        (*short-of-stack*
         (let ((loader (spawn (lambda () (catch 'refusal (require-part name)))
                              :name "swank-bridge loader")))
           (loop while (thread-alive-p loader) do (sleep 0.01))))
        (t (with-lock (*parts-lock*)
             (let ((part (assoc name *parts* :test #'string=)))
               (when part
                 (mapc #'require-part (second part))
                 ;; A debugger here would hold the lock against every other job.
                 (handler-case (funcall (third part))
                   (error (condition)
                     (refuse :unsupported "The bridge's ~a part does not load in this Lisp: ~a"
                             name condition)))
                 (setf *parts* (remove part *parts*))))))))

(defun require-library-parts ()
  "Load each part called for-NAME, which adds support for a library, if the package NAME exists."
  (loop for (part) in *parts*
        when (and (prefix-p "for-" part) (find-package (string-upcase (subseq part 4))))
          do (require-part part)))

(defun operation-signatures ()
  "(name . argument-names) of every operation, sorted. This loads all the parts that can be."
  (loop for (part) in *parts* do (catch 'refusal (require-part part)))
  (sort (loop for name being the hash-keys of *operations* using (hash-value entry)
              collect (cons name (rest entry)))
        #'string< :key #'first))

(defun refuse (code control &rest arguments)
  "End the current operation with one of the bridge's error codes."
  (throw 'refusal (list :code code :message (apply #'format nil control arguments))))

(defun attempt (name arguments)
  "Run the operation NAME, or a function. Return (:result PLIST) or (:code CODE :message TEXT).
Backtraces end at this function's frame."
  (catch 'refusal
    (let ((slash (and (stringp name) (position #\/ name)))
          (*interruptible* t))
      (run-actions)
      (when slash
        (require-part (subseq name 0 slash))
        (require-library-parts))
      (list :result (call-following-files
                     (or (if (stringp name) (first (gethash name *operations*)) name)
                         (refuse :unsupported "This image cannot do ~a." name))
                     arguments)))))
