;;;; What a Lisp can tell of its threads and their locks. Only SBCL tells much.

(in-package #:swank-bridge-runtime)

(defstruct wait
  "What a thread waits for: a LOCK that the thread ON holds, or else for ON to end."
  lock
  on                                    ; :ENDED if the holder is no more, or NIL if there is none
  timed)                                ; whether it will give up by itself

(defvar *joining* nil "The WAIT of a thread that is joining another.")

(defparameter *thread-joiners* #+(and sbcl sb-thread) '(sb-thread:join-thread)
                               #-(and sbcl sb-thread) '())

(defun join-wait (thread &key timeout &allow-other-keys)
  (make-wait :on thread :timed (realp timeout)))

(defun note-joining (original &rest arguments)
  "The wrapper of *THREAD-JOINERS*. The Lisp itself keeps no record of who joins whom."
  (let ((*joining* (ignore-errors (apply #'join-wait arguments))))
    (apply original arguments)))

#+(and sbcl sb-thread)
(defun wait-for-lock (lock &optional timed)
  (when (typep lock 'sb-thread:mutex)
    (let ((owner (sb-thread:mutex-owner lock)))
      (make-wait :lock lock :timed timed
                 :on (and owner
                          (if (and (typep owner 'sb-thread:thread) (thread-alive-p owner))
                              owner
                              :ended))))))

(defun lock-wait (thread)
  "The WAIT of THREAD, if it is blocked on a lock."
  (declare (ignorable thread))
  #+(and sbcl sb-thread)
  (let ((mark (sb-thread::thread-waiting-for thread)))
    (if (consp mark) (wait-for-lock (cdr mark) t) (wait-for-lock mark))))

(defun refused-wait (thread)
  "The WAIT that THREAD was about to begin, if it is in a debugger because that was a deadlock."
  (declare (ignorable thread))
  #+(and sbcl sb-thread)
  (let ((condition (some (lambda (host)
                           (host-value-in-thread host :*swank-debugger-condition* thread))
                         (hosts))))
    (when (typep condition 'sb-thread:thread-deadlock)
      (let ((lock (cdr (assoc thread (sb-thread:thread-deadlock-cycle condition)))))
        (wait-for-lock (if (consp lock) (first lock) lock))))))

(defun lock-title (lock)
  (declare (ignorable lock))
  #+(and sbcl sb-thread) (sb-thread:mutex-name lock))

;;; The locks that reading and compiling take

(defun lisps-lock (name)
  "Not every version has each."
  (and (boundp name) (symbol-value name)))

(defun package-lock ()
  "The lock that is needed to make a symbol, or NIL."
  #+(and sbcl sb-thread) (lisps-lock 'sb-impl::*package-graph-lock*))

(defun reader-blocked-p ()
  "True if reading source text might have to wait for another thread."
  #+(and sbcl sb-thread)
  (some #'sb-thread:mutex-owner
        (remove nil (list (package-lock) (lisps-lock 'sb-kernel::**world-lock**)))))

(defun lend-lock (lock)
  "If this thread holds LOCK, let a thread that waits for it have it for a moment."
  (declare (ignorable lock))
  #+(and sbcl sb-thread)
  (when (sb-thread:holding-mutex-p lock)
    (sb-thread:release-mutex lock)
    (unwind-protect (sleep 0.005)
      (sb-thread:grab-mutex lock))))

;;; A glance at a running thread

(defstruct glance
  "What a thread was doing. It has none of the thread's data, which may be on its stack."
  state                                 ; in words
  name location                         ; of its innermost frame that is the user's
  wait)                                 ; if it was joining a thread

(defparameter *waiting-functions*
  '(("waiting on a semaphore" "%DECREMENT-SEMAPHORE" "WAIT-ON-SEMAPHORE")
    ("waiting on a condition variable" "%CONDITION-WAIT" "CONDITION-WAIT")
    ("waiting for input or output" "WAIT-UNTIL-FD-USABLE" "SUB-SUB-SERVE-EVENT" "UNIX-FAST-SELECT"
     "UNIX-SIMPLE-POLL" "UNIX-POLL" "UNIX-READ" "SOCKET-ACCEPT" "SOCKET-RECEIVE"
     "REFILL-INPUT-BUFFER")
    ("waiting for a process" "PROCESS-WAIT")
    ("sleeping" "NANOSLEEP" "NANOSLEEP-DOUBLE" "NANOSLEEP-FLOAT" "SLEEP"))
  "Each state, and the Lisp's own functions that show it. The first that fits counts.")

(defun interrupted-in-c-p ()
  #+(and sbcl sb-thread)
  (ignore-errors
   (let ((context (sb-di::nth-interrupt-context (1- sb-kernel:*free-interrupt-context-index*))))
     (not (sb-di::code-header-from-pc (sb-vm:context-pc context))))))

(defun waiting-state (names)
  "The state of a thread that is inside the Lisp's own functions with NAMES."
  (loop for (state . functions) in *waiting-functions*
        when (mentions-any-p (loop for package in '(:sb-thread :sb-impl :sb-unix :sb-bsd-sockets)
                                   when (find-package package)
                                     append (loop for name in functions
                                                  when (find-symbol name package) collect it))
                             names)
          return state
        finally (return (if (interrupted-in-c-p) "in a system call or foreign code" "running"))))

#+(and sbcl sb-thread)
(defun user-place-in (frame name)
  "The name and the location of the user's code that FRAME, which has NAME, stands for, or NIL.
A WITH-MUTEX in tail position has left no frame of its function, only its body as an argument."
  (cond ((eq (name-owner name) :user) (values name (frame-location frame)))
        ((member name '(sb-thread::call-with-mutex sb-thread::call-with-recursive-lock))
         (let ((body (second (frame-call-form frame))))
           (when (functionp body)
             (let ((debug (sb-di:fun-debug-fun body)))
               (when (eq (name-owner (sb-di:debug-fun-name debug)) :user)
                 (values (sb-di:debug-fun-name debug) (sb-di:debug-fun-start-location debug)))))))))

(defun glance-at-own-stack ()
  "Call this in an interrupt. It runs none of the user's code, and takes no lock of theirs."
  #+(and sbcl sb-thread)
  (let ((glance (make-glance)) (names '()))
    (loop for frame = (sb-di:top-frame) then (sb-di:frame-down frame)
          repeat 200
          while (and frame (not (glance-name glance)))
          do (let ((name (frame-function-name frame)))
               (push name names)
               (setf (values (glance-name glance) (glance-location glance))
                     (user-place-in frame name))
               (when (eq name 'sb-thread:join-thread)
                 (let ((arguments (rest (frame-call-form frame))))
                   (when (typep (first arguments) 'sb-thread:thread)
                     (setf (glance-wait glance) (ignore-errors (apply #'join-wait arguments))))))))
    (setf (glance-state glance) (waiting-state names))
    glance))

(defparameter *glances* #+(and sbcl sb-thread) t #-(and sbcl sb-thread) nil)

;;; Stepping in a thread that has no debugger of ours

(defun stepping-p ()
  #+sbcl (sb-impl::stepping-enabled-p))

(defun call-with-stepper (on-step on-leave function)
  "Call FUNCTION, and ON-STEP on the condition of each stepping point. If that takes no restart,
call ON-LEAVE."
  (declare (ignorable on-step on-leave))
  #-sbcl (funcall function)
  #+sbcl (let ((sb-ext:*stepper-hook*
                 (lambda (condition)
                   (call-with-stack-top (sb-di::find-stepped-frame)
                                        (lambda () (funcall on-step condition))))))
           (handler-bind ((sb-ext:step-form-condition (lambda (condition)
                                                        (sb-impl::invoke-stepper condition)
                                                        (funcall on-leave))))
             (funcall function))))
