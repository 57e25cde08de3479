;;;; What the image's threads are doing, who waits for whom, and stopping one of them.
;;;;
;;;; This is in the core because it is needed when a lock is held that loading a part would need.

(in-package #:swank-bridge-runtime)

(defparameter *most-threads* 1000)
(defparameter *most-placed-threads* 50 "Finding a frame's line means reading its file.")

(defun thread-title (thread)
  (let ((name (princ-to-string (thread-name thread))))
    (if (string= name "NIL") "unnamed" name)))

(defun job-of-thread (thread session)
  (find thread (session-jobs session) :key #'job-thread))

(defun stopped-job (thread)
  "The job, of any session, that waits in its debugger on THREAD."
  (loop for session in *sessions*
        for job = (job-of-thread thread session)
          thereis (and job (job-waiting-stop job) job)))

(defun in-sldb-p (thread)
  (ignore-errors (debugging-host thread)))

(defun service-thread-p (thread)
  "True for a thread that carries messages or is idle, of the bridge's, SWANK's or the Lisp's."
  (and (notany (lambda (session) (job-of-thread thread session)) *sessions*)
       (or (some (lambda (prefix) (eql 0 (search prefix (thread-title thread) :test #'char-equal)))
                 '("swank" "slynk" "auto-flush-thread" #+ecl "signal-servicing"))
           (and (string= (thread-title thread) "finalizer") (ephemeral-p thread))
           (loop for connection in (append (mapcar #'session-connection *sessions*)
                                           (listener-value "*AGENTS*") (people))
                 for host = (host-of connection)
                   thereis (ignore-errors
                            (member thread
                                    (list (host-call host :mconn.reader-thread connection)
                                          (host-call host :mconn.control-thread connection))))))))

;;; Who waits for whom

(defun thread-wait (thread)
  "The WAIT of THREAD, or NIL."
  (ignore-errors                        ; it may end meanwhile
   (or (lock-wait thread) (value-in-thread '*joining* thread))))

(defun wait-chain (thread finder)
  "The WAIT that FINDER gives for THREAD, that of the thread it waits on, and so on. The second
value is true if that comes back to a thread on the way."
  (loop with seen = (list thread)
        for wait = (funcall finder (first seen))
        while wait
        collect wait into chain
        do (let ((next (wait-on wait)))
             (when (or (symbolp next) (member next seen))
               (return (values chain (not (symbolp next)))))
             (push next seen))
        finally (return chain)))

(defun deadlocks (threads finder)
  "Each circle among THREADS in which all wait for ever for the next, as a list of threads."
  (let ((circles '()))
    (dolist (thread threads (reverse circles))
      (let ((chain (wait-chain thread finder)))
        (when (and chain (eq thread (wait-on (first (last chain))))
                   (notany #'wait-timed chain)
                   (notany (lambda (circle) (member thread circle)) circles))
          (push (cons thread (butlast (mapcar #'wait-on chain))) circles))))))

;;; Jobs that wait

(defun thread-phrase (thread session)
  (let ((job (job-of-thread thread session)))
    (cond ((and job (job-holder job)) (format nil "job ~d (in the person's debugger)" (job-id job)))
          (job (format nil "~:[~;stopped ~]job ~d" (job-waiting-stop job) (job-id job)))
          (t (format nil "thread ~a ~s~@[ (~a)~]" (thread-id thread) (thread-title thread)
                     (cond ((stopped-job thread) "in another agent's debugger")
                           ((in-sldb-p thread) "in the person's debugger")))))))

(defun wait-phrase (wait session)
  (let ((on (wait-on wait)))
    (if (wait-lock wait)
        (format nil "~:[a lock with no name~;~:*the lock ~s~], held by ~a"
                (lock-title (wait-lock wait))
                (if (symbolp on) "a thread that has ended" (thread-phrase on session)))
        (format nil "the end of ~a" (thread-phrase on session)))))

(defun waiting-text (job)
  "What JOB waits for, or NIL. It starts with \"Blocked\" if only the agent can end the wait."
  (multiple-value-bind (chain circle) (wait-chain (job-thread job) #'thread-wait)
    (when (and chain (every #'wait-on chain))
      (let* ((session (job-session job))
             (last (wait-on (first (last chain))))
             (holder (job-of-thread last session))
             (blocked (and (notany #'wait-timed chain)
                           (or circle (eq last :ended) (and holder (job-waiting-stop holder))))))
        (format nil "~:[Waiting for~;Blocked~:[~; in a deadlock~]: it waits for~:*~]~* ~
                     ~{~a~^, which waits for ~}"
                blocked circle
                (loop for wait in chain repeat 6 collect (wait-phrase wait session)))))))

(defun report-waiting (job)
  "The ticker calls this. A wait is told once it has lasted from one tick to the next."
  (let* ((text (and (job-id job) (job-thread job) (ignore-errors (waiting-text job))))
         (steady (and (equal text (shiftf (job-last-wait job) text)) text)))
    (unless (equal steady (shiftf (job-told-wait job) steady))
      (post (job-session job) (job-id job) (list :doing :text (or steady (job-doing job)))))))

(defun keep-listening (session)
  "A message with a new keyword cannot be read while a stopped job holds the lock on packages, and
the message that would end that job is behind it. So the job lends the lock."
  (let ((wait (ignore-errors (lock-wait (mconn.reader-thread (session-connection session))))))
    (when (and wait (eq (wait-lock wait) (package-lock)) (stopped-job (wait-on wait)))
      (ignore-errors (interrupt-thread (wait-on wait) (lambda () (lend-lock (package-lock))))))))

;;; The list

(defun glance-at (threads)
  "(thread . glance) for each of THREADS. One that has interrupts off gives no glance."
  (let ((found (mapcar #'list threads)))
    (dolist (entry found)
      (let ((entry entry))
        (unless (ignore-errors
                 (interrupt-thread (car entry)
                                   (lambda ()
                                     (setf (cdr entry) (handler-case (glance-at-own-stack)
                                                         (serious-condition () (make-glance))))))
                 t)
          (setf (cdr entry) (make-glance :state "ended")))))
    (loop repeat 100 until (every #'cdr found) do (sleep 0.005))
    found))

(defun debugger-glance (thread)
  (let* ((job (stopped-job thread))
         (frames (and job (ignore-errors (stop-frames (job-waiting-stop job))))))
    (when job
      (make-glance :state "stopped in the debugger"
                   :name (and (plusp (length frames)) (frame-name (aref frames 0)))
                   :location (ignore-errors (stop-location (job-waiting-stop job)))))))

(defun thread-record (thread glance wait placed)
  (let ((job (job-of-thread thread (session)))
        (on (and wait (wait-on wait)))
        (name (and glance (plain-frame-name (glance-name glance)))))
    `(:id ,(thread-id thread)
      :name ,(thread-title thread)
      :job ,(and job (not (eq job *job*)) (job-id job))
      :service ,(and (or (eq job *job*) (service-thread-p thread)) t)
      :state ,(cond ((in-sldb-p thread) "in the person's debugger")
                    ((and wait (not (stopped-job thread))) nil)
                    (glance (glance-state glance))
                    (*glances* "not answering: it has interrupts off"))
      ,@(and wait
             `(:wait (:lock ,(and (wait-lock wait)
                                  (princ-to-string (or (lock-title (wait-lock wait)) "")))
                      :thread ,(and (not (symbolp on)) (thread-id on))
                      :abandoned ,(eq on :ended)
                      :timed ,(and (wait-timed wait) t))))
      ,@(and name
             `(:frame ,(brief name 100)
               :place ,(and placed (location-place (glance-location glance) name)))))))

(define-operation "threads" ()
  "List the threads: the job that each runs, its state, what it waits for and where it is."
  (unless *threads*
    (refuse :unsupported "This Lisp has no threads."))
  (let* ((all (all-threads))
         (threads (at-most *most-threads* all))
         (waits (make-hash-table :test #'eq)))
    (flet ((current-wait (thread) (or (thread-wait thread) (ignore-errors (refused-wait thread))))
           (known-wait (thread) (gethash thread waits)))
      ;; An interrupt hides a wait, so these come first. A circle may be a trick of timing.
      (loop repeat 2
            do (dolist (thread threads) (setf (gethash thread waits) (current-wait thread)))
            while (deadlocks threads #'known-wait)
            do (sleep 0.02))
      (let ((glances (glance-at (remove-if (lambda (thread)
                                             (or (not *glances*) (eq thread (current-thread))
                                                 (service-thread-p thread) (stopped-job thread)))
                                           threads))))
        (loop for (thread . glance) in glances
              when (and glance (not (known-wait thread)) (not (in-sldb-p thread)))
                do (setf (gethash thread waits) (glance-wait glance)))
        (list :threads (loop with room = (if (reader-blocked-p) 0 *most-placed-threads*)
                             for thread in threads
                             for glance = (or (debugger-glance thread) (cdr (assoc thread glances)))
                             collect (thread-record thread glance (known-wait thread)
                                                    (and glance (>= (decf room) 0))))
              :omitted (- (length all) (length threads))
              :deadlocks (loop for circle in (deadlocks threads #'known-wait)
                               collect (mapcar #'thread-id circle)))))))

;;; Stopping one

(defun require-thread (text)
  "The thread that has TEXT as its number or its name."
  (let* ((threads (all-threads))
         (found (or (remove text threads :key (lambda (one) (princ-to-string (thread-id one)))
                                         :test-not #'string=)
                    (remove text threads :key #'thread-title :test-not #'string=)
                    (remove text threads :key #'thread-title :test-not #'string-equal))))
    (cond ((null found)
           (refuse :not-found "There is no thread ~a.~a lisp_image threads lists them." text
                   (did-you-mean (near-names text (mapcar #'thread-title threads)))))
          ((rest found)
           (refuse :bad-argument "Several threads are called ~a. Give one's number: ~{~a~^, ~}."
                   text (loop for thread in found repeat 20 collect (thread-id thread)))))
    (first found)))

(defun make-claim ()
  "A function that is true only for its first caller: the thread that was asked to do something, or
the one that has given up waiting for that."
  (let ((lock (make-lock :name "swank-bridge handshake")) (free t))
    (lambda () (call-with-lock-held lock (lambda () (shiftf free nil))))))

(defun stop-thread (thread session)
  "Make THREAD a stopped job of SESSION. Return the job, or NIL if THREAD does not answer."
  (let ((claim (make-claim))
        (job nil)
        (tries 50))
    (flet ((stop ()
             (cond ((and (frame-missing-p) (plusp (decf tries))) (setf job :again))
                   ((funcall claim)
                    (call-allowing-interrupts
                     (lambda ()
                       (call-borrowing-thread session
                                              (lambda ()
                                                (setf job *job*)
                                                (pause (make-condition 'interrupt))))))))))
      (setf job :again)
      (unwind-protect
           (loop for waited from 0
                 until (job-p job)
                 do (when (eq job :again)
                      (setf job nil)
                      (ignore-errors (interrupt-thread thread #'stop)))
                    (when (and (>= waited 400) (funcall claim))
                      (return))
                    (sleep 0.005)
                 finally (return job))
        (funcall claim)))))

(define-operation "stop-thread" (thread)
  "Make THREAD, a number or a name, a stopped job. If it runs a job already, only name that."
  (let* ((thread (require-thread thread))
         (job (job-of-thread thread (session))))
    (cond ((or (eq job *job*) (service-thread-p thread))
           (refuse :bad-argument "Thread ~a serves the connections to this image, which would hang ~
                                  if it were stopped." (thread-title thread)))
          (job (list :job (job-id job) :existing t))
          ((some (lambda (other) (job-of-thread thread other)) *sessions*)
           (refuse :busy "That thread is running a job of another agent."))
          ((in-sldb-p thread)
           (refuse :busy "That thread is in the person's debugger. lisp_job list shows it."))
          (t (list :job (job-id (or (stop-thread thread (session))
                                    (refuse :busy "Thread ~a ~:[has ended~;has interrupts off, and ~
                                                   was left as it is~]."
                                            (thread-title thread) (thread-alive-p thread)))))))))
