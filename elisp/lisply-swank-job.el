;;; lisply-swank-job.el --- Jobs and their operations  -*- lexical-binding: t; -*-

;;; Commentary:

;; Each job has a Lisp thread.  The main thread only reads the socket and
;; queues messages and actions for jobs, so the person keeps typing while
;; jobs are stopped, and stopped jobs can go on in any order.
;;
;; `lisply-swank-define-operation' adds an operation, from any file.

;;; Code:

(require 'cl-lib)
(require 'subr-x)
(require 'lisply-swank-wire)

(cl-defstruct (lisply-swank--session (:constructor lisply-swank--make-session) (:copier nil))
  process jobs
  buffer                                ; In which its jobs begin.
  history                               ; The values of *, ** and ***.
  objects (held 0))                     ; Handles, and how many there have been.

(cl-defstruct (lisply-swank--job (:constructor lisply-swank--make-job) (:copier nil))
  session id thread abort-on-error
  mailbox                               ; Commands that wait their turn.
  action                                ; `interrupt', `cancel' or a level to return to.
  cancelled
  settings                              ; The person's, as they were when it was woken.
  waiting                               ; Whether it waits for a command.
  (wakeup (make-condition-variable (make-mutex)))
  output (output-size 0) (flushed (float-time)))

(defconst lisply-swank--package "obarray"
  "What the bridge is told of the current package.  Emacs has only one.")

(defconst lisply-swank--tick 0.05
  "Seconds for which output and actions may wait.")

(defvar lisply-swank--sessions nil)
(defvar lisply-swank--job nil "This thread's job.")
(defvar lisply-swank--shielded nil "Non-nil where a job must not be interrupted.")


;;;; Operations

(defvar lisply-swank--operations (make-hash-table :test #'equal)
  "Each operation by its name, as (FUNCTION DOCSTRING . ARGUMENT-NAMES).")

(defmacro lisply-swank-define-operation (name keys docstring &rest body)
  "Have BODY answer the operation called NAME, a string.
KEYS are its arguments, as after `&key'.  DOCSTRING is required.  BODY runs
in a job and returns a property list of strings, integers, keywords and lists."
  (declare (indent 2) (doc-string 3) (debug (stringp sexp stringp def-body)))
  (unless (and (stringp docstring) body)
    (error "The operation %s needs a docstring and a body" name))
  `(puthash ,name
            (cons (cl-function (lambda (&key ,@keys &allow-other-keys) ,@body))
                  '(,docstring
                    ,@(mapcar (lambda (key) (symbol-name (or (car-safe key) key))) keys)))
            lisply-swank--operations))

(defun lisply-swank-operation-signatures ()
  "Return (NAME . ARGUMENT-NAMES) for every operation, sorted by name."
  (cl-loop for name in (sort (hash-table-keys lisply-swank--operations) #'string<)
           collect (cons name (cddr (gethash name lisply-swank--operations)))))

(defun lisply-swank-refuse (code control &rest arguments)
  "End the operation with the error CODE, a keyword.
CONTROL and ARGUMENTS make its message, as in `format'."
  (throw 'lisply-swank--outcome (list :code code :message (apply #'format control arguments))))

(defvar lisply-swank--before-operation-functions nil
  "Functions to call on the arguments of each operation, before it runs.")

(defun lisply-swank--perform (name arguments)
  "Return the result of the operation NAME on ARGUMENTS."
  (run-hook-with-args 'lisply-swank--before-operation-functions arguments)
  (apply (or (car (gethash name lisply-swank--operations))
             (lisply-swank-refuse :unsupported "Emacs Lisp has no operation %s." name))
         arguments))


;;;; To the bridge

(defmacro lisply-swank--shield (&rest body)
  "Evaluate BODY out of reach of interrupts."
  (declare (indent 0) (debug t))
  `(let ((debug-on-event nil) (inhibit-quit t) (lisply-swank--shielded t))
     ,@body))

(defun lisply-swank--send (process datum)
  "Send DATUM to PROCESS, unless that has closed."
  (let ((frame (lisply-swank--frame datum)))
    (ignore-errors (process-send-string process frame))))

(defun lisply-swank--take-output (job)
  "Return the output that JOB has not sent, as a property list."
  (setf (lisply-swank--job-output-size job) 0
        (lisply-swank--job-flushed job) (float-time))
  (cl-loop for (stream . pieces) in (cl-shiftf (lisply-swank--job-output job) nil)
           append (list stream (apply #'concat (nreverse pieces)))))

(defun lisply-swank--tell (kind &rest fields)
  "Send this job's message of KIND with FIELDS, and any buffered output."
  (lisply-swank--shield
    (let ((job lisply-swank--job))
      (lisply-swank--send (lisply-swank--session-process (lisply-swank--job-session job))
                          `(:channel-send ,(lisply-swank--job-id job)
                                          (,kind ,@fields ,@(lisply-swank--take-output job)))))))

(defun lisply-swank-output (stream text)
  "Add TEXT to this job's STREAM: `:stdout', `:stderr' or `:warnings'.
This does not wait for acknowledgements, since it must not let
another thread print.  A full socket holds a writer back."
  (let ((job lisply-swank--job))
    (if (> (length text) 100000)
        (cl-loop for start from 0 below (length text) by 100000
                 do (lisply-swank-output
                     stream (substring text start (min (length text) (+ start 100000)))))
      (push text (alist-get stream (lisply-swank--job-output job)))
      (when (or (> (cl-incf (lisply-swank--job-output-size job) (length text)) 16000)
                (> (- (float-time) (lisply-swank--job-flushed job)) lisply-swank--tick))
        (lisply-swank--tell :output)))))

(defun lisply-swank--put-character (character)
  "Add CHARACTER to this job's standard output."
  (when lisply-swank--job
    (lisply-swank-output :stdout (string character))))


;;;; From the main thread to a job

(defconst lisply-swank--settings
  '( debugger debug-on-error debug-on-quit debug-on-signal debug-on-event debug-ignored-errors
     message-log-max set-message-function use-dialog-box max-lisp-eval-depth gc-cons-threshold)
  "What jobs bind, and the person may set while a job is stopped.
When Emacs 28 leaves a thread, it gives each variable that is bound
there the value from before the binding, however old that is.")

(defun lisply-swank--wake (job)
  "Have JOB look at its mailbox and its action."
  (let ((wakeup (lisply-swank--job-wakeup job)))
    (setf (lisply-swank--job-waiting job) nil
          (lisply-swank--job-settings job) (mapcar #'default-toplevel-value lisply-swank--settings))
    (with-mutex (condition-mutex wakeup)
      (condition-notify wakeup))))

(defun lisply-swank--queue-action (job action)
  "Queue ACTION for JOB, in place of any earlier one but `cancel'."
  (unless (eq (lisply-swank--job-action job) 'cancel)
    (setf (lisply-swank--job-action job) action))
  (lisply-swank--wake job))

(defun lisply-swank--await ()
  "Let other threads run until this job has a command or an action."
  (let* ((job lisply-swank--job)
         (wakeup (lisply-swank--job-wakeup job)))
    (with-mutex (condition-mutex wakeup)
      (while (not (or (lisply-swank--job-mailbox job) (lisply-swank--job-action job)))
        (setf (lisply-swank--job-waiting job) t)
        (condition-wait wakeup)
        (cl-mapc #'set-default-toplevel-value
                 lisply-swank--settings (lisply-swank--job-settings job))))))


;;;; Handles

(defun lisply-swank--this-session ()
  "Return this job's session."
  (lisply-swank--job-session lisply-swank--job))

(defun lisply-swank--hold (object)
  "Return a handle to OBJECT.  The newest 200 are kept."
  (let* ((session (lisply-swank--this-session))
         (objects (lisply-swank--session-objects session)))
    (or (car (rassq object objects))
        (let ((handle (format "i%d" (cl-incf (lisply-swank--session-held session)))))
          (setf (lisply-swank--session-objects session)
                (cons (cons handle object) (butlast objects (max 0 (- (length objects) 199)))))
          handle))))

(defun lisply-swank--held (handle)
  "Return the object that has HANDLE."
  (cdr (or (assoc handle (lisply-swank--session-objects (lisply-swank--this-session)))
           (lisply-swank-refuse :stale-handle "There is no object %s now.  Inspect it afresh."
                                handle))))


;;;; About the image

(lisply-swank-define-operation "status" ()
  "Give the current package, and count the people and agents in the image."
  (list :package lisply-swank--package
        :people (if noninteractive 0 1)
        :agents (length lisply-swank--sessions)))

(lisply-swank-define-operation "threads" ()
  "List the threads, each with the job of this session that it runs."
  (let ((jobs (remq lisply-swank--job (lisply-swank--session-jobs (lisply-swank--this-session)))))
    (list :threads
          (cl-loop for thread in (reverse (all-threads))
                   for id from 1
                   for job = (cl-find thread jobs :key #'lisply-swank--job-thread)
                   collect (list :id id
                                 :name (or (thread-name thread)
                                           (if (eq thread main-thread) "main" "unnamed"))
                                 :job (and job (lisply-swank--job-id job)))))))

(provide 'lisply-swank-job)
;;; lisply-swank-job.el ends here
