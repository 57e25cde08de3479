;;;; Where Lisps differ, beyond what SWANK's backend hides. Each has a portable default.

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

(defun exiting-p ()
  #+sbcl sb-sys:*exit-in-progress*)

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

;;; Evaluation

(defun debuggable (form)
  "FORM, made to keep its frames and locals, unless the image has declaimed a policy."
  #+sbcl (if (sb-c::policy sb-c::*policy* (and (= debug 1) (= speed 1)))
             `(locally (declare (optimize (debug 3))) ,form)
             form)
  #-sbcl form)

(defun stop-stepping ()
  "Stepping is a state of the thread, and would outlive the job that turned it on."
  #+sbcl (sb-impl::disable-stepping))

(defun call-afresh (function)
  "Call FUNCTION clear of the handlers and half-done printing of the code that stopped.
Otherwise an error in a frame evaluation could be caught further down, and unwind the job."
  #+sbcl (let ((sb-kernel:*handler-clusters* sb-kernel::**initial-handler-clusters**)
               (sb-kernel::*current-error-depth* 0)
               (sb-kernel:*current-level-in-print* 0)
               (sb-impl::*circularity-hash-table* nil)
               (sb-impl::*circularity-counter* nil))
           (funcall function))
  #-sbcl (funcall function))

(defun stack-exhausted-p (condition)
  "True if CONDITION's debugger runs on what little stack is left, with no guard behind it."
  (declare (ignorable condition))
  #+sbcl (typep condition 'sb-kernel::control-stack-exhausted))

(defun under-compile-p ()
  #+sbcl (loop for frame = (sb-di:top-frame) then (sb-di:frame-down frame)
               repeat 300
               while frame
                 thereis (eq 'compile (frame-function-name frame))))

(defun compiler-context ()
  "NIL outside the compiler. In it, the definition at hand, as in (DEFUN FOO), or else T."
  #+sbcl (ignore-errors
          (let ((context (sb-c::compiler-error-context-context (sb-c::find-error-context nil))))
            (or (find-if (lambda (form) (eql 0 (search "DEF" (string (first form))))) context)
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
        #+sbcl (eql 0 (search "SB-" name))
        #-sbcl (member name '("SI" "SYSTEM" "EXT" "EXTENSIONS" "CLOS" "MOP" "MP" "CCL" "C" "JVM")
                       :test #'string=))))

(defun reader-error-text (condition)
  "The message of a reader error, less any description of our string stream."
  (if (typep condition 'simple-condition)
      (apply #'format nil (simple-condition-format-control condition)
             (simple-condition-format-arguments condition))
      (princ-to-string condition)))

;;; Frames

(defparameter *most-frames* #+sbcl 200000 #-sbcl 400
  "How much of a stack is looked at. Where frames are told apart by printing them, it is less.")

(defun frame-function-name (frame)
  "The name of FRAME's function, or NIL where only its printed call is to be had."
  (declare (ignorable frame))
  #+sbcl (sb-di:debug-fun-name (sb-di:frame-debug-fun frame)))

(defun frame-call-form (frame)
  "FRAME as a list of function name and arguments, or NIL."
  (declare (ignorable frame))
  #+sbcl (multiple-value-bind (name arguments) (sb-debug::frame-call frame)
           (cons name arguments)))

(defun call-with-stack-top (frame function)
  "Have a debugger that FUNCTION opens start its backtrace at FRAME."
  (declare (ignorable frame))
  (let (#+sbcl (sb-debug:*stack-top-hint* frame))
    (funcall function)))

(defun frame-source-form (frame)
  "The form that FRAME is evaluating, for code that came from no file."
  (declare (ignorable frame))
  #+sbcl (ignore-errors (sb-debug::code-location-source-form (sb-di:frame-code-location frame) 0)))

(defun lost-argument-p (argument)
  "True for what stands in a frame for an argument that the compiler did not keep."
  (declare (ignorable argument))
  #+sbcl (typep argument 'sb-debug::unprintable-object))

(defun retry-frame (frame index arguments)
  "Call FRAME's function again, in its newest definition, on ARGUMENTS where the Lisp allows.
Returns only if that cannot be done."
  (declare (ignorable frame arguments))
  #+sbcl (let* ((name (first (frame-call-form frame)))
                (function (cond ((typep name '(cons (eql :method))) (method-retrier name arguments))
                                ((and (sb-int:legal-fun-name-p name) (fboundp name))
                                 (fdefinition name)))))
           (when function
             (sb-debug:unwind-to-frame-and-call frame (lambda () (apply function arguments))))
           (when (typep name '(cons (eql :method)))
             (return-from retry-frame)))
  (restart-frame index))

#+sbcl
(defun method-retrier (name arguments)
  "A function that runs the method now called NAME, and no method that has run before it."
  (let* ((generic (fdefinition (second name)))
         (qualifiers (butlast (cddr name)))
         (peers (remove qualifiers (compute-applicable-methods generic arguments)
                        :key #'method-qualifiers :test-not #'equal))
         (chain (or (member (first (last name)) peers :test #'equal :key #'specializer-names)
                    peers)))
    (cond ((equal qualifiers '(:around))
           (and (eq chain peers) generic))
          (chain
           (lambda (&rest arguments)
             (funcall (sb-mop:method-function (first chain))
                      arguments (and (null qualifiers) (rest chain))))))))

(defun specializer-names (method)
  (loop for specializer in (method-specializers method)
        collect (if (typep specializer 'eql-specializer)
                    `(eql ,(eql-specializer-object specializer))
                    (class-name specializer))))

;;; Functions

(defun closed-over-values (function)
  (declare (ignorable function))
  #+sbcl (when (sb-kernel:closurep function)
           (loop for index below (1- (sb-kernel:get-closure-length function))
                 for value = (sb-kernel:%closure-index-ref function index)
                 collect (if (= (sb-kernel:widetag-of value) sb-vm:value-cell-widetag)
                             (sb-kernel:value-cell-ref value)
                             value))))

;;; Source files

(defparameter *source-formats*
  #+sbcl '(:utf-8 :latin-1)
  #-sbcl (list (or (find-external-format "iso-latin-1-unix") :default))
  "The encodings to try, in which this Lisp's source positions count characters.")

(defun native-file-name (file)
  #+sbcl (or (ignore-errors (sb-ext:native-namestring file)) file)
  #-sbcl file)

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
  "TEXT, read in one of *SOURCE-FORMATS*, as its author meant it."
  #+sbcl text
  #-sbcl (or (ignore-errors (utf8-to-string (map '(vector (unsigned-byte 8)) #'char-code text)))
             text))

;;; Foreign code

(defun foreign-name-report (name)
  "NAME's address or NIL, and the loaded libraries. A third value says that we can tell."
  (declare (ignorable name))
  #+sbcl (values (sb-sys:find-dynamic-foreign-symbol-address name)
                 (mapcar #'sb-alien::shared-object-namestring sb-alien::*shared-objects*)
                 t))
