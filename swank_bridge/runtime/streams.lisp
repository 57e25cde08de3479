;;;; A job's standard streams.
;;;;
;;;; Output is buffered in the job and is sent with its next message, so a short evaluation costs
;;;; one frame whether it prints or not. The ticker sends what has waited, and a writer that
;;;; outruns the bridge is made to wait. Any thread may write, also after the job has ended.

(in-package #:swank-bridge-runtime)

(defparameter *chunk-size* 32768)
(defparameter *window* 4 "How many chunks may be unacknowledged.")

(defstruct sink
  name
  (buffer (make-string-output-stream))
  (size 0)
  (column 0))

(defun take-output (job)
  "JOB's waiting output, as a property list. Call with its lock held."
  (loop for sink in (job-sinks job)
        when (plusp (shiftf (sink-size sink) 0))
          append (list (sink-name sink) (get-output-stream-string (sink-buffer sink)))))

(defun tell (job kind &rest fields)
  "Send the bridge a message about JOB, behind all of the job's output so far."
  (when (eq kind :doing)
    (setf (job-doing job) (getf fields :text)))
  (with-lock ((job-lock job))
    (post (job-session job) (job-id job) `(,kind ,@(take-output job) ,@fields))))

(defun flush (job)
  (when (some (lambda (sink) (plusp (sink-size sink))) (job-sinks job))
    (let ((session (job-session job)))
      (setf (job-flushed-at job) (now))
      (with-lock ((job-lock job))
        (with-session (session) (incf (session-unacknowledged session)))
        (tell job :output)))))

(defun flush-and-wait (job)
  (flush job)
  (loop with session = (job-session job)
        while (and (session-open session) (> (session-unacknowledged session) *window*))
        do (if *threads* (sleep 0.0005) (take-message session)))
  (when *interruptible*
    (run-actions)))

(defun column-after (column string start end)
  (declare (fixnum start end))
  (let ((newline (if (typep string '(simple-array character (*))) ; a known type is ten times faster
                     (locally (declare (optimize speed))
                       (position #\Newline string :start start :end end :from-end t))
                     (position #\Newline string :start start :end end :from-end t))))
    (if newline (- end newline 1) (+ column (- end start)))))

;;; One class for both directions: not every Lisp lets Gray streams into a two-way stream.
(defclass job-stream (text-stream fundamental-character-input-stream)
  ((job :initarg :job)
   (sink :initarg :sink)))

(defun make-job-stream (job name)
  (let ((sink (or (find name (job-sinks job) :key #'sink-name)
                  (first (push (make-sink :name name) (job-sinks job))))))
    (make-instance 'job-stream :job job :sink sink)))

(defun call-with-job-streams (function)
  (let* ((terminal (make-job-stream *job* :stdout))
         (*standard-output* terminal)
         (*trace-output* terminal)
         (*standard-input* terminal)
         (*query-io* terminal)
         (*debug-io* terminal)
         (*terminal-io* terminal)
         (*error-output* (make-job-stream *job* :stderr)))
    (funcall function)))

;;; Output

(defmethod stream-write-string ((stream job-stream) string &optional start end)
  (with-slots (job sink) stream
    (loop with end = (or end (length string))
          for from from (or start 0) below end by *chunk-size*
          for to = (min end (+ from *chunk-size*))
          do (with-lock ((job-lock job))
               (write-string string (sink-buffer sink) :start from :end to)
               (incf (sink-size sink) (- to from))
               (setf (sink-column sink) (column-after (sink-column sink) string from to)))
             ;; The ticker does not visit a finished job.
             (when (or (>= (sink-size sink) *chunk-size*)
                       (job-done job)
                       (and (not *threads*) (zerop (sink-column sink)) (may-flush-line-p)))
               (flush-and-wait job))))
  string)

(defmethod stream-write-char ((stream job-stream) character)
  (stream-write-string stream (string character) 0 1)
  character)

(defmethod stream-line-column ((stream job-stream))
  (sink-column (slot-value stream 'sink)))

(defmethod stream-finish-output ((stream job-stream))
  (with-slots (job) stream
    (when (if *threads* (> (- (now) (job-flushed-at job)) 1/100) (may-flush-line-p))
      (flush-and-wait job)))
  nil)

(defmethod stream-force-output ((stream job-stream))
  (stream-finish-output stream))

;;; Input

(defmethod stream-read-char-no-hang ((stream job-stream))
  (pop (job-typed (slot-value stream 'job))))

(defmethod stream-read-char ((stream job-stream))
  (with-slots (job) stream
    (when (and (eq job *job*) (null (job-typed job)))
      (setf (job-typed job) (coerce (first (await :input (lambda () (tell job :input)))) 'list)))
    (or (pop (job-typed job)) :eof)))

(defmethod stream-unread-char ((stream job-stream) character)
  (push character (job-typed (slot-value stream 'job)))
  nil)

(defmethod stream-listen ((stream job-stream))
  (consp (job-typed (slot-value stream 'job))))

(defmethod stream-clear-input ((stream job-stream))
  (setf (job-typed (slot-value stream 'job)) '())
  nil)
