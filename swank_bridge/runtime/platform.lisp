;;;; Where Lisps differ, beyond what SWANK's backend hides. Each has a portable default.
;;;; The differences between their stacks are in platform-stack.lisp.

(in-package #:swank-bridge-runtime)

;;; Sockets

#+sbcl
(defun borrowed-socket (stream)
  "A socket object for STREAM's descriptor that will not close it when collected."
  (let ((socket (make-instance 'sb-bsd-sockets:inet-socket
                               :type :stream :protocol :tcp
                               :descriptor (sb-sys:fd-stream-fd stream))))
    (sb-ext:cancel-finalization socket)
    socket))

(defun disable-nagle (stream)
  "Without this, a reply of several frames waits 40 ms for the client's delayed ACK."
  (declare (ignorable stream))
  #+sbcl (ignore-errors (setf (sb-bsd-sockets:sockopt-tcp-nodelay (borrowed-socket stream)) t)))

(defun local-address (stream)
  "The IPv4 interface and the port on which STREAM was accepted, or NIL if unknown."
  (declare (ignorable stream))
  #+sbcl (multiple-value-bind (address port)
             (ignore-errors (sb-bsd-sockets:socket-name (borrowed-socket stream)))
           (when (and address (notevery #'zerop address))
             (values (format nil "~{~d~^.~}" (coerce address 'list)) port))))

(defun encodable (message)
  "MESSAGE without surrogates, if SWANK's encoder would drop all of it for one."
  #-ecl message
  #+ecl (cond ((consp message) (mapcar #'encodable message))
              ((and (stringp message) (find (code-char #xD7FF) message :test #'char<))
               (substitute-if (code-char #xFFFD)
                              (lambda (character) (<= #xD800 (char-code character) #xDFFF))
                              message))
              (t message)))

;;; Streams

(defclass text-stream (fundamental-character-output-stream) ())

#+clisp
(defmethod gray:stream-write-char-sequence ((stream text-stream) text &optional start end)
  (stream-write-string stream (coerce text 'string) start end))

#+ecl
(defmethod gray:stream-interactive-p ((stream text-stream))
  nil)

;;; Threads

(defun call-if-lock-is-free (lock function)
  #+sbcl (sb-thread:with-recursive-lock (lock :wait-p nil) (funcall function))
  #-sbcl (call-with-lock-held lock function))

(defun call-allowing-interrupts (function)
  "An interrupt's handler runs with interrupts off. A debugger opened there needs them on."
  #+sbcl (sb-sys:with-interrupts (funcall function))
  #+ecl (let ((ext:*interrupts-enabled* t)) (funcall function))
  #-(or sbcl ecl) (funcall function))

(defun value-in-thread (symbol thread)
  "SYMBOL's binding in THREAD, or NIL if it has none there or we cannot tell."
  (declare (ignorable symbol thread))
  #+sbcl (values (sb-thread:symbol-value-in-thread symbol thread nil)))

(defun main-thread-p ()
  #+sbcl (sb-thread:main-thread-p))

(defun ephemeral-p (thread)
  "True for a thread that the Lisp has started for itself."
  (declare (ignorable thread))
  #+sbcl (sb-thread:thread-ephemeral-p thread))

(defun exiting-p ()
  "True once any thread has begun to exit. It stays so if a cleanup form calls the exit off."
  #+sbcl (sb-thread:mutex-owner sb-impl::*exit-lock*) ; *EXIT-IN-PROGRESS* is one thread's
  #-sbcl nil)

(defun restore-stack-guard ()
  "SBCL 2.2 dies if a thread inherits the stack of one that ended with its guard page off.
It puts the guard back when the page next to it is touched."
  #+(and sbcl x86-64)
  (when (string< (lisp-implementation-version) "2.6")
    (let ((start (sb-vm::current-thread-offset-sap sb-vm::thread-control-stack-start-slot))
          (page (sb-alien:extern-alien "os_vm_page_size" sb-alien:unsigned-long)))
      (setf (sb-sys:sap-ref-8 start (* 2 page)) 0))))

(defun stack-allocated-p (object)
  (declare (ignorable object))
  #+sbcl (sb-ext:stack-allocated-p object))

;;; Exits

(defparameter *exit-functions*
  #+sbcl '(sb-ext:exit sb-sys:os-exit)
  #+ecl '(ext:quit ext:exit)
  #+clisp '(ext:quit ext:exit ext:bye)
  #+abcl '(ext:quit ext:exit)
  #+ccl '(ccl:quit)
  #-(or sbcl ecl clisp abcl ccl) '())

(defparameter *thread-makers*
  #+(and sbcl sb-thread) '((sb-thread:make-thread . 0))
  #+(and ecl threads) '((mp:process-run-function . 1))
  #-(or (and sbcl sb-thread) (and ecl threads)) '()
  "Each function that starts a thread, and the position of the thread's function in its call.")

(defmacro with-packages-unlocked (&body body)
  `(#+sbcl sb-ext:without-package-locks #-sbcl progn ,@body))

#+sbcl
(defun call-between-compilations (function)
  "To wrap a function of its own, SBCL 2.2 takes its linker's lock and then perhaps the compiler's.
A thread that compiles takes them in the other order. One that is stopped there is not waited for."
  (let ((lock (value-in :sb-kernel :**world-lock**)))
    (or (and lock (sb-thread:with-recursive-lock (lock :timeout 0.5) (funcall function) t))
        (funcall function))))

(defun wrap-function (name wrapper &optional (key 'wrap-function))
  "Have calls of NAME go to WRAPPER, with the original first. Return a function that undoes that.
KEY tells two wrappers of one function apart."
  (declare (ignorable key))
  #+sbcl (progn (call-between-compilations (lambda () (sb-int:encapsulate name key wrapper)))
                (lambda () (sb-int:unencapsulate name key)))
  #-sbcl (let* ((original (fdefinition name))
                (wrapped (lambda (&rest arguments) (apply wrapper original arguments))))
           (flet ((install (function)
                    (let (#+ecl (si:*ignore-package-locks* t)
                          #+clisp (custom:*suppress-check-redefinition* t)
                          #+ccl (ccl:*warn-if-redefine-kernel* nil))
                      (handler-bind ((warning #'muffle-warning))
                        (#+clisp ext:without-package-lock #+clisp ("EXT") #-clisp progn
                         (setf (fdefinition name) function))))))
             (install wrapped)
             (lambda ()
               (when (eq (fdefinition name) wrapped)
                 (install original))))))

(defun end-threads-before-exit (lister)
  "Have an exit first end the threads that LISTER gives. Return a function that undoes that.
SBCL's exit locks out new threads and then waits for the old ones, so it would wait in vain for one
that is just starting another."
  (declare (ignorable lister))
  #-(and sbcl sb-thread) (constantly nil)
  #+(and sbcl sb-thread)
  (flet ((hook ()
           (dolist (thread (remove sb-thread:*current-thread* (funcall lister)))
             (loop repeat 50
                   while (ignore-errors (sb-thread:thread-alive-p thread))
                   do (ignore-errors (sb-thread:terminate-thread thread))
                      (sb-thread:join-thread thread :default nil :timeout 0.01)))))
    (push #'hook sb-ext:*exit-hooks*)
    (lambda () (setf sb-ext:*exit-hooks* (remove #'hook sb-ext:*exit-hooks*)))))

(defun handling-signal-p ()
  "True in the handler of a signal such as SIGTERM, which may run on any thread."
  #-sbcl nil
  #+sbcl (and (plusp sb-kernel:*free-interrupt-context-index*)
              (not sb-sys:*interrupts-enabled*)))

;;; Evaluation

(defun debuggable (form)
  "FORM, made to keep its frames and locals, unless the image has declaimed a policy."
  #+sbcl (if (sb-c::policy sb-c::*policy* (and (= debug 1) (= speed 1)))
             `(locally (declare (optimize (debug 3))) (progn ,form)) ; or a DECLAIM is warned of
             form)
  #-sbcl form)

(defun stop-stepping ()
  "Stepping is a state of the thread, and would outlive the job that turned it on."
  #+sbcl (sb-impl::disable-stepping))

(defun call-isolated (function)
  "Call FUNCTION clear of the handlers and half-done printing of the code that stopped.
Otherwise an error in a frame evaluation could be caught further down, and unwind the job."
  #+sbcl (let ((sb-kernel:*handler-clusters* sb-kernel::**initial-handler-clusters**)
               (sb-kernel::*current-error-depth* 0)
               (sb-kernel:*current-level-in-print* 0)
               (sb-impl::*circularity-hash-table* nil)
               (sb-impl::*circularity-counter* nil))
           (funcall function))
  #-sbcl (let (#+ecl (si:*handler-clusters* '())
               #+abcl (sys::*handler-clusters* '())
               #+ccl (ccl::%handlers% '())
               #+clisp (sys::*recursive-error-count* 0))
           ;; CLISP's handlers cannot be put aside, but this one goes before them.
           (handler-bind (#+clisp (error #'invoke-debugger))
             (funcall function))))

(defun call-with-debugger (hook function)
  "Call FUNCTION with HOOK as the debugger, for BREAK too."
  (let (#+clisp (ext:*break-driver* (lambda (continuable &optional condition print)
                                      (declare (ignore continuable print))
                                      (funcall hook condition hook))))
    (call-with-debugger-hook hook function)))

(defun call-handling-signal (handler function)
  "Call FUNCTION. When *SIGNAL* comes, call HANDLER and go on."
  (declare (ignorable handler))
  (handler-bind (#+clisp (sys::interrupt-condition (lambda (condition)
                                                     (funcall handler)
                                                     (continue condition))))
    (funcall function)))

(defparameter *signal* #+clisp "SIGINT" #-clisp nil
  "The signal that makes a busy Lisp without threads read its messages.")

(defun call-surviving-overflow (function on-overflow)
  "When its stack runs out, CLISP signals nothing and unwinds to the nearest driver.
ABCL opens a debugger with no stack left for it."
  (declare (ignorable on-overflow))
  #+clisp (let ((entered nil))
            (sys::driver (lambda ()
                           (return-from call-surviving-overflow
                             (funcall (if (shiftf entered t) on-overflow function))))))
  #+abcl (handler-case (funcall function) (storage-condition () (funcall on-overflow)))
  #-(or clisp abcl) (funcall function))

(defun call-reader (function)
  "Call FUNCTION, which reads. Only SBCL has room for a debugger on top of a reader that has
exhausted the stack. Elsewhere the debugger opens once that is unwound."
  #+sbcl (funcall function)
  #-sbcl (flet ((overflowed ()
                  (error "The reader exhausted the stack: the code nests too deep, or a reader ~
                          macro recurses without end.")))
           (handler-case (call-surviving-overflow function #'overflowed)
             (storage-condition () (overflowed)))))

(defun stack-exhausted-p (condition)
  "True if CONDITION's debugger runs on what little stack is left, with no guard behind it."
  (declare (ignorable condition))
  #+sbcl (typep condition 'sb-kernel::control-stack-exhausted))

(defun bindings-exhausted-p (condition)
  "True if CONDITION can have no debugger: a backtrace would exhaust the binding stack again."
  (declare (ignorable condition))
  #+sbcl (typep condition 'sb-kernel::binding-stack-exhausted))

(defun under-compile-p ()
  #+sbcl (loop for frame = (sb-di:top-frame) then (sb-di:frame-down frame)
               repeat 300
               while frame
                 thereis (eq 'compile (frame-function-name frame))))

(defun compiler-context ()
  "NIL outside the compiler. In it, the definition at hand, as in (DEFUN FOO), or else T."
  #-sbcl nil
  #+sbcl (ignore-errors
          (let ((context (sb-c::compiler-error-context-context (sb-c::find-error-context nil))))
            (or (find-if (lambda (form) (prefix-p "DEF" (string (first form)))) context)
                t))))

(defun muffled-by-default-p (warning)
  (declare (ignorable warning))
  #+sbcl (typep warning sb-ext:*muffled-warnings*))

(defun undefined-function-name (warning)
  "The name, if WARNING is the compiler's about a call to a function that is not defined."
  (declare (ignorable warning))
  #+sbcl (when (typep warning '(and style-warning simple-condition))
           (let ((arguments (simple-condition-format-arguments warning)))
             (and (eq (first arguments) :function)
                  (sb-int:legal-fun-name-p (second arguments))
                  (second arguments)))))

(defun system-package-p (package)
  "True if PACKAGE is part of the Lisp itself."
  (let ((name (package-name package)))
    (or (eq package (find-package :common-lisp))
        #+sbcl (prefix-p "SB-" name)
        #-sbcl (member name '("SI" "SYSTEM" "EXT" "EXTENSIONS" "CLOS" "MOP" "MP" "CCL" "C" "JVM"
                              "GRAY" "FFI" "POSIX" "JAVA" "THREADS" "PRECOMPILER" "XP" "FORMAT")
                       :test #'string=))))

(defun lisp-title ()
  (let ((version (lisp-implementation-version)))
    (format nil "~a ~a" (lisp-implementation-type)
            (subseq version 0 #+clisp (position #\Space version)))))

(defun reading-error-p (condition)
  "True if CONDITION, signalled under READ, is about the text."
  (or (typep condition '(or reader-error package-error))
      #+ecl (and (typep condition 'simple-error)
                 (search "no package with the name" (princ-to-string condition)))))

(defun reader-error-text (condition)
  "The message of a reader error, less any description of our string stream."
  (let* ((text (if (typep condition 'simple-condition)
                   (apply #'format nil (simple-condition-format-control condition)
                          (simple-condition-format-arguments condition))
                   (princ-to-string condition)))
         (start (or #+clisp (let ((at (search ">: " text))) (and at (+ at 3))) 0)))
    (string-right-trim '(#\Space #\Newline) (subseq text start))))

;;; Source files

(defparameter *source-formats*
  #+sbcl '(:utf-8 :latin-1)
  #-sbcl (list (or (find-external-format "iso-latin-1-unix") :default))
  "The encodings to try, in which this Lisp's source positions count characters.")

(defun native-file-name (file)
  #+sbcl (or (ignore-errors (sb-ext:native-namestring (pathname file))) file)
  #-sbcl file)

(defun native-folder (name)
  (let ((name (format nil "~a/" (string-right-trim "/" name))))
    #+sbcl (sb-ext:parse-native-namestring name)
    #-sbcl (pathname name)))

(defun source-date (function-or-frame)
  "The write date that its source file had when it was compiled, or NIL."
  (declare (ignorable function-or-frame))
  #+sbcl (ignore-errors
          (if (functionp function-or-frame)
              (sb-introspect:definition-source-file-write-date
               (sb-introspect:find-definition-source function-or-frame))
              (sb-c::debug-source-created
               (sb-di:code-location-debug-source (sb-di:frame-code-location function-or-frame))))))

(defun decode-source (text)
  "TEXT, read in one of *SOURCE-FORMATS*, decoded as UTF-8 if it is valid as that."
  #+sbcl text
  #-sbcl (or (ignore-errors (utf8-to-string (map '(vector (unsigned-byte 8)) #'char-code text)))
             text))
