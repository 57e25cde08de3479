;;;; Copies of this image: one that serves a bridge, and one that saves itself as a core.
;;;;
;;;; fork.lisp makes the child process. This file makes it forget the original's clients.

(in-package #:swank-bridge-runtime)

;;; Forgetting the original's clients

(defun forget-swank-clients ()
  (dolist (host (hosts))
    (dolist (name '(:*connections* :*servers* :*channels* :*mailboxes*))
      (when (host-value host name)
        (set (host-symbol name host) '())))
    (fill (host-value host :*event-history*) nil) ; secrets have passed through it
    (host-call host :register-thread (host-symbol :sentinel host) nil))
  (set-if-bound :slynk-mrepl "*TARGET-LISTENER-FOR-REDIRECTION*" nil)
  (set-if-bound :swank-repl "*GLOBAL-STDIO-CONNECTION*" nil)
  (setf *standard-input* (make-synonym-stream 'sb-sys:*stdin*)
        *standard-output* (make-synonym-stream 'sb-sys:*stdout*)
        *error-output* (make-synonym-stream 'sb-sys:*stderr*)
        *trace-output* *standard-output*
        *log-output* *error-output*
        *terminal-io* (make-synonym-stream 'sb-sys:*tty*)
        *debug-io* (make-synonym-stream '*terminal-io*)
        *query-io* *debug-io*))

(defun forget-clients (session)
  "Forget all who were connected to the original. The next session gets SESSION's variables."
  (forget-listener)
  (forget-swank-clients)
  (dolist (package (list-all-packages)) ; other versions of the runtime too
    (when (prefix-p "SWANK-BRIDGE-" (package-name package))
      (set-if-bound package "*SESSIONS*" '())
      (set-if-bound package "*IMAGE-ID*" (new-image-id))))
  (stop-watching-background-errors)
  (setf *inherited-bindings* (session-bindings session)))

;;; Making a child
;;;
;;; A new thread forks, so that the child has none of a job's bindings. In the child it is the
;;; main thread. In the original it waits for the child's end, so that no zombie is left.

(defparameter *lock-patience* 5 "Seconds to wait for a moment at which SBCL's locks are free.")
(defparameter *child-patience* '(3 6 12) "Seconds for each try to show that it works.")

(defun lock-name (lock)
  (or (sb-thread:mutex-name lock) "one without a name"))

(defun own-threads ()
  "The names of the threads that the image's own code has made."
  (loop for thread in (all-threads)
        for name = (or (sb-thread:thread-name thread) "one without a name")
        unless (or (sb-thread:main-thread-p thread)
                   (some (lambda (word) (eql 0 (search word name :test #'char-equal)))
                         '("swank" "slynk" "sly-"))
                   (member name '("reader-thread" "control-thread" "auto-flush-thread" "worker"
                                  "repl-thread" "new-repl-thread")
                           :test #'string=))
          collect name))

(defun live-as-child (session log lifeline pipe start)
  "Never return. START gives the answer for the original, and a function to go on with."
  (unwind-protect
       (handler-case
           (progn (settle-in-child log (list lifeline pipe))
                  (forget-clients session)
                  (multiple-value-bind (answer continuation) (funcall start)
                    (send-answer (shiftf pipe nil) (format nil "~d" answer))
                    (funcall continuation)))
         (serious-condition (condition)
           (if pipe
               (send-answer pipe (princ-to-string condition))
               (format *error-output* "~&~a~%" condition))))
    (unless (exiting-p)
      (sb-ext:exit :code 1 :abort t))))

(defun refuse-for-lock (lock)
  (let ((owner (sb-thread:mutex-owner lock)))
    (refuse :busy "No copy was made: for ~d s ~:[a thread~;thread ~:*~s~] held the lock ~s, ~
                   without which a copy would not work. Try again once it has finished compiling ~
                   or has left the debugger."
            *lock-patience* (and (typep owner 'sb-thread:thread) (sb-thread:thread-name owner))
            (lock-name lock))))

(defun try-child (session lifeline-name log start seconds)
  "Return a child's description, or NIL if it did not answer within SECONDS."
  (let ((lifeline (or (open-descriptor lifeline-name :no-wait)
                      (refuse :unsupported "This Lisp cannot open ~a, so it is on another machine ~
                                            or belongs to another user. It cannot be copied."
                              lifeline-name)))
        (descriptors '()))
    (unwind-protect
         (multiple-value-bind (from-child to-original) (make-pipe)
           (setf descriptors (list to-original from-child))
           (multiple-value-bind (pid locks pause) (fork-at-safe-moment lifeline *lock-patience*)
             (cond ((null pid) (refuse-for-lock (or (first locks) (make-lock :name "of the GC"))))
                   ((minusp pid) (error "The system has no memory or process to spare."))
                   ((zerop pid) (live-as-child session log lifeline to-original start)))
             (close-descriptor (pop descriptors))
             (let ((answer (await-answer from-child seconds)))
               (cond ((and answer (every #'digit-char-p answer))
                      (list :pid pid :port (parse-integer answer) :pause (round pause 1/1000000)
                            :locks (mapcar #'lock-name locks) :threads (own-threads)))
                     (t (kill-child pid)
                        (when answer
                          (error "~a" answer)))))))
      (mapc #'close-descriptor (cons lifeline descriptors)))))

(defun make-child (session lifeline log start)
  "Return (:result DESCRIPTION), or a refusal."
  (catch 'refusal
    (handler-case
        (list :result
              (or (some (lambda (seconds) (try-child session lifeline log start seconds))
                        *child-patience*)
                  (refuse :busy "~@(~r~) copies in a row hung or died as they began. The original ~
                                 is unharmed. Try again when its threads are less busy."
                          (length *child-patience*))))
      (error (condition)
        (refuse :start-failed "No copy was made, and the original is unharmed. ~a" condition)))))

(defun call-in-child (lifeline log start &key to-the-end)
  "Have a child call START. Return its description once it has answered or, with TO-THE-END, once
it has ended. It lives only while the bridge holds the pipe LIFELINE open, and it prints to LOG."
  (let ((missing (missing-internals))
        (session (session))
        (finished (sb-thread:make-semaphore))
        (outcome '(:code :cancelled :message "The thread that was making the copy was killed.")))
    (when missing
      (refuse :unsupported "~a cannot be copied. That needs ~{~a~^, ~}." (lisp-title) missing))
    (look-up-addresses)
    (spawn (lambda ()
             (unwind-protect
                  (let* ((made (make-child session lifeline log start))
                         (child (getf made :result)))
                    (unless (and child to-the-end)
                      (setf outcome made)
                      (sb-thread:signal-semaphore finished))
                    (when child
                      (let ((succeeded (reap-child (getf child :pid))))
                        (when to-the-end
                          (setf outcome `(:result (:succeeded ,succeeded ,@child)))))))
               (sb-thread:signal-semaphore finished)))
           :name "swank-bridge copy")
    (sb-thread:wait-on-semaphore finished)
    (or (getf outcome :result) (throw 'refusal outcome))))

;;; A copy that serves

(defun load-quietly (file)
  (with-standard-io-syntax
    (let ((*print-readably* nil))
      (load (sb-ext:parse-native-namestring file) :verbose nil :external-format :utf-8))))

(defun ensure-listener (file)
  (unless (listener-symbol "START")
    (load-quietly file)))

(defun watch-for-lost-locks ()
  (loop (sleep 0.2)
        (dolist (lock (free-awaited-locks))
          (format t "~&Freed the lock ~s, whose thread is not in this copy.~%" (lock-name lock)))))

(define-operation "copy/serve" (lifeline log listener secret)
  "Make a copy of this image that listens on loopback for SECRET, using the file LISTENER."
  (call-in-child lifeline log
                 (lambda ()
                   (setf sb-ext:*exit-hooks* '()) ; they would clean up after the original
                   (ensure-listener listener)
                   (values (first (funcall (listener-symbol "START") secret))
                           #'watch-for-lost-locks))))

;;; A copy that saves itself

(defun resume (boot)
  "Begin as a launched Lisp does, though with the listener that we have. BOOT names boot.lisp."
  (let ((function (symbol-in :swank-bridge-boot "BOOT")))
    (if function
        (apply function :listener nil (with-standard-io-syntax (read)))
        (load-quietly boot))))

(define-operation "copy/size" ()
  "Say how large a core would be at most, and by what command it would be started."
  (list :bytes (heap-in-use)
        :program (sb-ext:native-namestring (truename "/proc/self/exe"))
        :options (runtime-options)))

(define-operation "copy/save" (lifeline log file boot)
  "Have a copy of this image save itself in FILE. That core starts as the file BOOT would."
  (call-in-child lifeline log
                 (lambda ()
                   (values 0 (lambda () (save-core file (lambda () (resume boot))))))
                 :to-the-end t))
