;;;; Forking an SBCL that has threads. All that copies need of SBCL's internals is in this file.
;;;;
;;;; SB-POSIX:FORK refuses while other threads run, because the child would get their locks and
;;;; their half-done work without them. So we stop the world as the collector does, look at which
;;;; locks are held, and fork only at a moment when none of SBCL's own is. The child then forgets
;;;; the other threads, and gives up all that it shares with the original.
;;;;
;;;; Nothing here may put the original at risk. While the world is stopped it waits for no lock,
;;;; and whatever could hang is done by the child, which is watched and can be made again.

(in-package #:swank-bridge-runtime)

;;; What we need

(defun internal (package name)
  "A symbol that only some versions of SBCL define, or NIL."
  (let ((symbol (symbol-in package name)))
    (and symbol (or (fboundp symbol) (boundp symbol)) symbol)))

(defun empty-finalizer-store ()
  (let ((old (internal "SB-IMPL" "MAKE-FINALIZER-STORE"))
        (new (internal "SB-LOCKLESS" "MAKE-SO-MAP/ADDR")))
    (cond (old (funcall old 50))
          (new (funcall new)))))

(defun lock-taken-p (lock)
  "True from the first instruction that takes LOCK, which is before it has an owner."
  (/= 0 (sb-kernel:%raw-instance-ref/word lock sb-vm:instance-data-start)))

(defun finalizers-understood-p ()
  (let ((store (internal "SB-IMPL" "**FINALIZER-STORE**")))
    (and store (eq (class-of (symbol-value store)) (class-of (empty-finalizer-store))))))

(defun locks-understood-p ()
  (let ((lock (sb-thread:make-mutex)))
    (and (not (lock-taken-p lock))
         (sb-thread:with-mutex (lock) (lock-taken-p lock)))))

(defparameter *c-addresses*
  '("_Fork" "try_acquire_gc_lock" "release_gc_lock" "gc_stop_the_world" "gc_start_the_world"
    "gc_close_thread_regions" "all_threads" "finalizer_mutex" "finalizer_condvar"
    "close" "dup2" "fcntl" "malloc_trim" "open" "pipe2" "poll" "setsid" "waitpid" "kill"
    "memset" "chdir"))

(defun missing-internals ()
  "The names of what this file needs and this SBCL lacks."
  (append (remove-if #'sb-sys:find-dynamic-foreign-symbol-address *c-addresses*)
          (remove-if #'boundp
                     '(sb-kernel::**world-lock** sb-impl::*package-graph-lock*
                       sb-impl::**finalizer-store** sb-impl::*finalizer-thread*
                       sb-thread::*all-threads* sb-thread::*initial-thread* sb-thread::*session*
                       sb-thread::*joinable-threads* sb-thread::*starting-threads*
                       sb-sys::*sbcl-homedir-pathname* sb-vm::thread-next-slot
                       sb-vm::thread-prev-slot sb-vm::thread-control-stack-start-slot
                       sb-vm::thread-control-stack-end-slot))
          (remove-if #'fboundp
                     '(sb-thread::avl-insert sb-thread::new-session sb-thread::thread-waiting-for
                       (setf sb-thread::thread-primitive-thread) (setf sb-thread::thread-semaphore)
                       sb-impl::finalizer-thread-start sb-impl::set-closed-flame
                       sb-kernel:make-lisp-obj sb-vm:map-allocated-objects))
          (mapcar (lambda (feature) (format nil "a build without ~s" feature))
                  (intersection '(:sb-safepoint :mark-region-gc :address-sanitizer)
                                (append *features* sb-impl:+internal-features+)))
          (and (not (finalizers-understood-p)) '("a known table of finalizers"))
          (and (not (locks-understood-p)) '("a known layout of locks"))))

;;; Calling C

(defvar *addresses* '() "(name . address). Looking one up takes a lock, so that is done first.")

(defun look-up-addresses ()
  (setf *addresses* (loop for name in *c-addresses*
                          collect (cons name (sb-sys:find-dynamic-foreign-symbol-address name)))))

(defun c-address (name)
  (cdr (assoc name *addresses* :test #'string=)))

(defmacro system-call (name &rest arguments)
  "Call a C function that returns an int or nothing. An argument is an integer or (:TEXT string)."
  (flet ((text-p (argument) (typep argument '(cons (eql :text)))))
    `(sb-alien:alien-funcall
      (sb-alien:sap-alien (sb-sys:int-sap (c-address ,name))
                          (function sb-alien:int
                                    ,@(loop for argument in arguments
                                            collect (if (text-p argument)
                                                        'sb-alien:c-string
                                                        'sb-alien:long))))
      ,@(loop for argument in arguments
              collect (if (text-p argument) (second argument) argument)))))

(defmacro word-at (address &optional (slot 0))
  `(sb-sys:sap-ref-word (sb-sys:int-sap ,address) (* sb-vm:n-word-bytes ,slot)))

(defmacro with-ints ((name address count) &body body)
  `(let ((,name (make-array ,count :element-type '(signed-byte 32) :initial-element 0)))
     (sb-sys:with-pinned-objects (,name)
       (let ((,address (sb-sys:sap-int (sb-sys:vector-sap ,name))))
         ,@body))))

(defun open-descriptor (name &rest flags)
  "Open the file with the native NAME. Return its descriptor, or NIL."
  (let ((descriptor
          (system-call "open" (:text name)
                       (loop for flag in (cons :close-on-exec flags)
                             sum (ecase flag
                                   (:append #o2001) (:no-wait #o4000)
                                   (:close-on-exec #o2000000) (:no-access #o10000000))))))
    (and (>= descriptor 0) descriptor)))

;;; Looking at the stopped world

(defun own-thread-address ()
  (sb-thread::thread-primitive-thread sb-thread:*current-thread*))

(defun other-thread-addresses ()
  (loop for thread = (word-at (c-address "all_threads"))
          then (word-at thread sb-vm::thread-next-slot)
        until (zerop thread)
        unless (= thread (own-thread-address))
          collect thread))

(defun lock-at (word)
  "The mutex that WORD points to, or NIL. WORD may be anything that was ever on a stack."
  (declare (type sb-ext:word word))
  (and (= (logand word sb-vm:lowtag-mask) sb-vm:instance-pointer-lowtag)
       (< sb-vm:dynamic-space-start word (+ sb-vm:dynamic-space-start (sb-ext:dynamic-space-size)))
       (eq (sb-kernel:%instance-layout (sb-kernel:%make-lisp-obj word))
           (sb-kernel:%instance-layout sb-kernel::**world-lock**))
       (multiple-value-bind (object valid) (sb-kernel:make-lisp-obj word nil)
         (and valid object))))

(defun locks-on-stack (thread)
  "The mutexes that a stopped thread's frames refer to, which include all of its WITH-MUTEXes.
Searching the heap instead would take far longer than the fork."
  (loop with guard-pages = (* 128 1024)
        with lowest fixnum = (+ (word-at thread sb-vm::thread-control-stack-start-slot) guard-pages)
        with zeros fixnum = 0
        for address fixnum downfrom (- (word-at thread sb-vm::thread-control-stack-end-slot) 8)
          above lowest by 8
        for word of-type sb-ext:word = (word-at address)
        do (setf zeros (if (zerop word) (1+ zeros) 0))
        until (> zeros 8192)            ; the stack has never been this deep
        when (and (oddp word) (lock-at word))
          collect it))

(defun held-locks (threads)
  (remove-if (lambda (lock) (or (not (lock-taken-p lock)) (sb-thread:holding-mutex-p lock)))
             (remove-duplicates (cons sb-impl::*package-graph-lock*
                                      (mapcan #'locks-on-stack threads)))))

(defun vital-lock-p (lock)
  "True if LOCK guards SBCL's own tables. SBCL holds all but one of those with interrupts off."
  (let ((owner (sb-thread:mutex-owner lock)))
    (or (eq lock sb-impl::*package-graph-lock*)
        (null owner)                    ; it is changing hands
        (and (typep owner 'sb-thread:thread)
             (let ((thread (sb-thread::thread-primitive-thread owner)))
               (or (zerop thread)
                   (= (word-at (+ thread (sb-kernel:symbol-tls-index 'sb-sys:*interrupts-enabled*)))
                      (sb-kernel:get-lisp-obj-address nil))))))))

;;; Forking

(defun forget-other-threads ()
  (let* ((self sb-thread:*current-thread*)
         (address (own-thread-address)))
    (dolist (thread (remove self (sb-thread:list-all-threads)))
      (setf (sb-thread::thread-primitive-thread thread) 0 ; so it is not alive
            (sb-thread::thread-semaphore thread) nil))    ; and joining it does not wait
    (setf (word-at address sb-vm::thread-next-slot) 0
          (word-at address sb-vm::thread-prev-slot) 0
          (word-at (c-address "all_threads")) address
          sb-thread::*all-threads* (sb-thread::avl-insert nil address self)
          sb-thread::*initial-thread* self
          sb-thread::*session* (sb-thread::new-session self)
          sb-thread::*joinable-threads* '()
          sb-thread::*starting-threads* '()
          sb-impl::*finalizer-thread* nil)))

(defun unlink-finalizers ()
  "A newer SBCL's table holds bare addresses, which the collector keeps right only in the table that
is in use. The old table may stay reachable, and a save would then find the heap inconsistent."
  (let ((map-nodes (internal "SB-LOCKLESS" "SO-MAPLIST"))
        (node-object (internal "SB-IMPL" "FINALIZER-OBJECT"))
        (objects '()))
    (when (and map-nodes node-object)
      (funcall map-nodes (lambda (node) (push (funcall node-object node) objects))
               (symbol-value 'sb-impl::**finalizer-store**))
      (mapc #'sb-ext:cancel-finalization objects))))

(defun forget-finalizers ()
  "They are the original's to run: one may delete a file that the original still uses."
  (unlink-finalizers)
  (setf sb-impl::**finalizer-store** (empty-finalizer-store))
  (dolist (name '("*FINALIZERS-TRIGGERED*" "*FINALIZER-REHASHLIST*"))
    (let ((symbol (internal "SB-IMPL" name)))
      (when symbol
        (set symbol '()))))
  ;; The old finalizer thread is waiting on these, and a signal to it would never be taken.
  (system-call "memset" (c-address "finalizer_mutex") 0 40)
  (system-call "memset" (c-address "finalizer_condvar") 0 48))

(defun hang-on (lifeline)
  "Have the kernel kill this process and its children when the pipe LIFELINE loses its writer or
is written to. That needs nothing of us, so it also ends a child that hangs."
  (system-call "setsid")
  (system-call "fcntl" lifeline 8 (- (sb-unix:unix-getpid))) ; F_SETOWN
  (system-call "fcntl" lifeline 10 9)                        ; F_SETSIG, SIGKILL
  (system-call "fcntl" lifeline 4 #o24000)                   ; F_SETFL, O_ASYNC | O_NONBLOCK
  (with-ints (buffer address 1)
    (when (sb-unix:unix-read lifeline (sb-sys:int-sap address) 1) ; it has happened already
      (sb-ext:exit :code 1 :abort t))))

(defun fork-stopped-world (lifeline fussy)
  "Fork, unless a vital lock is held or, if FUSSY, any lock. Return the pid or NIL, and the locks."
  (let* ((threads (other-thread-addresses))
         (locks (progn (dolist (thread threads) ; the collector does this too
                         (system-call "gc_close_thread_regions" thread 0))
                       (held-locks threads)))
         (obstacles (if fussy locks (remove-if-not #'vital-lock-p locks))))
    (if obstacles
        (values nil obstacles)
        ;; Plain fork would first wait for malloc's locks, which a stopped thread may hold.
        (let ((pid (system-call "_Fork")))
          (when (zerop pid)
            (hang-on lifeline)
            (forget-other-threads)
            (mapc #'free-lock locks)
            (forget-finalizers))
          (values pid locks)))))

(defun free-lock (lock)
  (sb-thread:release-mutex lock :if-not-owner :force))

(defun call-with-world-stopped (function)
  "Return FUNCTION's values, or NIL if a collection is beginning."
  (sb-sys:without-gcing
    (when (= 1 (system-call "try_acquire_gc_lock"))
      (system-call "gc_stop_the_world")
      (unwind-protect (funcall function)
        (system-call "gc_start_the_world")
        (system-call "release_gc_lock")))))

(defun fork-at-safe-moment (lifeline seconds)
  "Return the pid, or NIL if no moment came within SECONDS; the locks that were held; and the
longest time for which the other threads were stopped."
  (loop with deadline = (+ (now) seconds)
        with pause = 0
        for tries from 0
        do (multiple-value-bind (pid locks)
               ;; A thread that compiles holds this nearly all the time, so we queue for it.
               (block attempt
                 (sb-thread:with-recursive-lock (sb-kernel::**world-lock** :timeout 0.5)
                   (let ((start (now)))
                     (return-from attempt
                       (multiple-value-prog1
                           (call-with-world-stopped
                            (lambda () (fork-stopped-world lifeline (< tries 5))))
                         (setf pause (max pause (- (now) start)))))))
                 (values nil (list sb-kernel::**world-lock**)))
             (when (or pid (> (now) deadline))
               (return (values pid locks pause)))
             (sleep (min 0.05 (* tries 0.0002))))))

;;; In the child

(defun descriptor-open-p (descriptor)
  (>= (system-call "fcntl" descriptor 1) 0)) ; F_GETFD

(defun open-descriptors ()
  (loop with limit = (with-open-file (in "/proc/self/status" :external-format :latin-1)
                       (loop for line = (read-line in)
                             when (prefix-p "FDSize:" line)
                               return (parse-integer line :start 7)))
        for descriptor below limit
        when (descriptor-open-p descriptor)
          collect descriptor))

(defun block-descriptors (descriptors)
  "Make every use of DESCRIPTORS fail. If they were closed instead, new files would get their
numbers, and the streams that still have those numbers would write there."
  (let ((useless (open-descriptor "/dev/null" :no-access)))
    (dolist (descriptor descriptors)
      (system-call "dup2" useless descriptor)
      (system-call "fcntl" descriptor 2 1)) ; F_SETFD, FD_CLOEXEC
    (unless (member useless descriptors)
      (system-call "close" useless))))

(defun redirect-standard-streams (log)
  (loop for (name . flags) in `(("/dev/null") (,log :append) (,log :append))
        for standard from 0
        for descriptor = (or (apply #'open-descriptor name flags) (error "Cannot open ~a." name))
        do (system-call "dup2" descriptor standard)
           (system-call "close" descriptor))
  (setf sb-sys:*stdin* (sb-sys:make-fd-stream 0 :input t)
        sb-sys:*stdout* (sb-sys:make-fd-stream 1 :output t :buffering :none
                                                 :external-format '(:utf-8 :replacement #\?))
        sb-sys:*stderr* sb-sys:*stdout*
        sb-sys:*tty* (make-two-way-stream sb-sys:*stdin* sb-sys:*stdout*)))

(defvar *blocked-descriptors* '() "In a child, those that were the original's.")

(defun settle-in-child (log own-descriptors)
  ;; If a lost thread was inside malloc or the dynamic linker, hang now, while we are watched.
  (system-call "malloc_trim" (ash 1 40))
  (look-up-addresses)
  (setf *blocked-descriptors* (set-difference (open-descriptors) (list* 0 1 2 own-descriptors)))
  (block-descriptors *blocked-descriptors*)
  (redirect-standard-streams log)
  (ignore-errors                        ; if memory runs out, the kernel should pick us
   (with-open-file (out "/proc/self/oom_score_adj" :direction :output :if-exists :append)
     (write-string "1000" out)))
  (mapc #'sb-ext:unschedule-timer (sb-ext:list-all-timers))
  (sb-impl::finalizer-thread-start))

(defun free-awaited-locks ()
  "Free each lock that a thread waits for and whose owner is gone, and return them.
These were taken without WITH-MUTEX, so the fork did not see them."
  (loop for thread in (sb-thread:list-all-threads)
        for awaited = (sb-thread::thread-waiting-for thread)
        for lock = (if (consp awaited) (cdr awaited) awaited) ; with a timeout
        when (and (typep lock 'sb-thread:mutex) (eq (sb-thread:mutex-owner lock) :thread-dead))
          do (free-lock lock)
          and collect lock))

;;; Watching the child

(defun await-answer (descriptor seconds)
  "The text that the child writes to DESCRIPTOR in one piece. NIL if it dies or takes too long."
  (let ((deadline (+ (now) seconds))
        (octets (make-array 2000 :element-type '(unsigned-byte 8))))
    (with-ints (request address 2)
      (loop do (setf (aref request 0) descriptor (aref request 1) 1) ; POLLIN
            until (plusp (system-call "poll" address 1 100))
            when (> (now) deadline)
              do (return-from await-answer nil)))
    (let ((count (sb-sys:with-pinned-objects (octets)
                   (sb-unix:unix-read descriptor (sb-sys:vector-sap octets) (length octets)))))
      (and count (plusp count)
           (sb-ext:octets-to-string octets :end count
                                           :external-format '(:utf-8 :replacement #\?))))))

(defun send-answer (descriptor text)
  (let ((octets (sb-ext:string-to-octets text :external-format '(:utf-8 :replacement #\?))))
    (sb-unix:unix-write descriptor octets 0 (min 2000 (length octets)))
    (system-call "close" descriptor)))

(defun make-pipe ()
  (with-ints (ends address 2)
    (unless (zerop (system-call "pipe2" address #o2000000))
      (error "It has no file descriptor to spare."))
    (values (aref ends 0) (aref ends 1))))

(defun close-descriptor (descriptor)
  (system-call "close" descriptor))

(defun kill-child (pid)
  (system-call "kill" pid 9)
  (reap-child pid))

(defun reap-child (pid)
  "Wait for the child to end. Return true if its status is 0."
  (with-ints (status address 1)
    (loop (cond ((= pid (system-call "waitpid" pid address 0)) (return (zerop (aref status 0))))
                ((/= (sb-alien:get-errno) sb-unix:eintr) (return nil))))))

;;; Saving the child

(defun disarm-heap ()
  "Free every lock, and close every stream whose buffers will not be in the core."
  (let ((found '()))
    (sb-vm:map-allocated-objects
     (lambda (object widetag size)
       (declare (ignore size))
       (when (and (eql widetag sb-vm:instance-widetag)
                  (typecase object
                    (sb-thread:mutex (eq (sb-thread:mutex-owner object) :thread-dead))
                    (sb-sys:fd-stream (not (or (eq object sb-sys:*stdin*)
                                               (eq object sb-sys:*stdout*))))))
         (push object found)))
     :dynamic)
    (dolist (object found)
      (if (streamp object)
          (sb-impl::set-closed-flame object)
          (free-lock object)))))

(defun save-core (file toplevel)
  "Save this child and end it. A Lisp that starts from FILE calls TOPLEVEL."
  (let ((home sb-sys::*sbcl-homedir-pathname*)
        (defaults *default-pathname-defaults*)
        (folder (sb-unix:posix-getcwd))
        (hooks sb-ext:*init-hooks*))
    (disarm-heap)
    (push (lambda ()
            (setf sb-ext:*init-hooks* hooks
                  sb-sys::*sbcl-homedir-pathname* home
                  *default-pathname-defaults* defaults)
            (look-up-addresses)
            (system-call "chdir" (:text folder))
            (block-descriptors (remove-if #'descriptor-open-p *blocked-descriptors*)))
          sb-ext:*init-hooks*)
    (sb-ext:save-lisp-and-die (sb-ext:parse-native-namestring file) :toplevel toplevel)))

(defun runtime-options ()
  "The options with which a core gets as much heap and stack as this Lisp has."
  (list "--dynamic-space-size" (format nil "~dKB" (floor (sb-ext:dynamic-space-size) 1024))
        "--control-stack-size"
        (format nil "~dKB" (floor (sb-alien:extern-alien "thread_control_stack_size"
                                                         sb-alien:unsigned-long)
                                  1024))))

(defun heap-in-use ()
  (sb-kernel:dynamic-usage))
