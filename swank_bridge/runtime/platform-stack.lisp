;;;; Where the stacks of Lisps differ, beyond what SWANK's backend hides.

(in-package #:swank-bridge-runtime)

(defparameter *most-frames* #+sbcl 200000 #+(or ecl abcl) 20000 #-(or sbcl ecl abcl) 400
  "How much of a stack is looked at. It is small where a frame must be printed to learn its name.")

;;; SWANK's frames on CLISP are raw stack elements, and have no locals. We make our own.

#+clisp
(defstruct (call (:constructor make-call (text scope &optional name)))
  text name
  scope)                                ; the innermost EVAL frame in it, if it is interpreted

#+clisp
(defun stack-element-lines (element)
  (let* ((*print-length* 8) (*print-level* 3) (*print-pretty* nil) (*print-readably* nil)
         (text (ignore-errors
                (bounded-text 400 (lambda (stream) (sys::describe-frame stream element))))))
    (with-input-from-string (in (or text ""))
      (loop for line = (read-line in nil) while line collect line))))

#+clisp
(defun clisp-calls ()
  (let ((calls '()) (scope nil) (form nil))
    (flet ((after (marker line)
             (let ((at (search marker line)))
               (and at (< at 16) (find (char line 0) "[<") (subseq line (+ at (length marker)))))))
      (loop for previous = nil then element
            for element = (sys::the-frame) then (sys::frame-up 1 element 1)
            repeat (* 10 *most-frames*)
            until (or (eq element previous) (sys::driver-frame-p element))
            do (dolist (line (stack-element-lines element))
                 (let ((compiled (after "> #<COMPILED-FUNCTION " line))
                       (interpreted (after "] APPLY frame for call " line))
                       (evaluated (after "] EVAL frame for form " line)))
                   (cond (compiled
                          (when scope   ; it called EVAL
                            (push (make-call form (shiftf scope nil) "top level form") calls))
                          (push (make-call (format nil "(~a ...)" (string-right-trim ">" compiled))
                                           nil)
                                calls))
                         (interpreted
                          (push (make-call interpreted (shiftf scope nil)
                                           (and (prefix-p "(:LAMBDA" interpreted) '(lambda)))
                                calls))
                         (evaluated (setf scope (or scope element) form evaluated)))))))
    (nreverse calls)))

(defun call-with-backtrace (function)
  #+clisp (funcall function)
  #+abcl (let ((sys::*saved-backtrace* (sys:backtrace)))
           (call-with-debugging-environment function))
  #-(or clisp abcl) (call-with-debugging-environment function))

(defun raw-frames ()
  #+clisp (clisp-calls)
  #+abcl (at-most *most-frames* sys::*saved-backtrace*)
  #-(or clisp abcl) (compute-backtrace 0 *most-frames*))

(defun top-frame ()
  #+sbcl (first (compute-backtrace 0 1)))

(defun write-frame (frame stream)
  #+clisp (write-string (call-text frame) stream)
  #-clisp (print-frame frame stream))

(defun raw-locals (frame index)
  "FRAME's locals, each as (:name SYMBOL :value VALUE)."
  (declare (ignorable frame index))
  #+clisp (loop with scope = (call-scope frame)
                for names = (and scope (svref (sys::eval-at scope '(sys::the-environment)) 0))
                  then (svref names (1- (length names)))
                while names
                nconc (loop for at from 0 below (1- (length names)) by 2
                            for name = (svref names at)
                            collect (list :name name :value (sys::eval-at scope name))))
  #-clisp (frame-locals index))

(defun evaluate-in-raw-frame (form frame index)
  (declare (ignorable frame index))
  #+clisp (sys::eval-at (call-scope frame) form)
  #+abcl (eval `(let ,(loop for local in (frame-locals index)
                            when (symbolp (getf local :name))
                              collect `(,(getf local :name) ',(getf local :value)))
                  ,form))
  #-(or clisp abcl) (eval-in-frame form index))

(defun frame-function-name (frame)
  "The name of FRAME's function, or NIL where only its printed call is to be had."
  (declare (ignorable frame))
  #+sbcl (sb-di:debug-fun-name (sb-di:frame-debug-fun frame))
  #+ecl (let ((name (if (functionp (first frame)) (function-name (first frame)) (first frame))))
          (if (eq name 'si:bytecodes) "top level form" (or name "anonymous")))
  #+clisp (call-name frame)
  #+abcl (let ((name (first (sys:frame-to-list frame))))
           (if (typep name '(and symbol
                                 (not (or keyword (member nil apply funcall sys:backtrace)))))
               name
               "anonymous")))

(defun frame-call-form (frame)
  "FRAME as a list of function name and arguments, or NIL."
  (declare (ignorable frame))
  #+sbcl (multiple-value-bind (name arguments) (sb-debug::frame-call frame)
           (cons name arguments))
  #+ecl (let ((locals (reverse (remove-if-not #'consp (si::decode-ihs-env (second frame))))))
          (cons (frame-function-name frame)
                (loop for parameter in (ignore-errors (ext:function-lambda-list (first frame)))
                      for local = (assoc parameter locals)
                      while local
                      collect (cdr local))))
  #+abcl (sys:frame-to-list frame))

(defun call-with-stack-top (frame function)
  "Have a debugger that FUNCTION opens start its backtrace at FRAME."
  (declare (ignorable frame))
  (let (#+sbcl (sb-debug:*stack-top-hint* frame))
    (funcall function)))

(defun call-with-only-restarts (restarts function)
  (declare (ignorable restarts))
  (let (#+sbcl (sb-kernel:*restart-clusters* (list restarts)))
    (funcall function)))

(defun frame-source-form (frame)
  "The form that FRAME is evaluating, for code that came from no file."
  (declare (ignorable frame))
  #+sbcl (ignore-errors (sb-debug::code-location-source-form (sb-di:frame-code-location frame) 0)))

(defun frame-location (frame)
  "Where in its code FRAME is, as an object that outlives the frame, or NIL."
  (declare (ignorable frame))
  #+sbcl (sb-di:frame-code-location frame))

(defun location-source (location)
  "(swank-location file date) of a FRAME-LOCATION. The first is a function, since it is slow."
  (declare (ignorable location))
  #+sbcl (let ((source (sb-di:code-location-debug-source location)))
           (list (lambda () (funcall (host-symbol :code-location-source-location) location))
                 (sb-c::debug-source-namestring source)
                 (sb-c::debug-source-created source))))

(defun steppable-p (function-or-frame)
  "False if the code is known to have no stepping points."
  (declare (ignorable function-or-frame))
  #-sbcl t
  #+sbcl (if (typep function-or-frame 'generic-function)
             (loop for method in (generic-function-methods function-or-frame)
                     thereis (steppable-p (or (sb-pcl::safe-method-fast-function method)
                                              (sb-mop:method-function method))))
             (handler-case
                 (sb-di:do-debug-fun-blocks (block (if (functionp function-or-frame)
                                                       (sb-di:fun-debug-fun function-or-frame)
                                                       (sb-di:frame-debug-fun function-or-frame)))
                   (sb-di:do-debug-block-locations (location block)
                     (when (plusp (length (sb-di::compiled-code-location-step-info location)))
                       (return-from steppable-p t))))
               (serious-condition () nil))))

(defun stepped-call-text (condition)
  "The printed form that CONDITION, of a stepping point, is about to evaluate."
  (declare (ignorable condition))
  #+sbcl (sb-ext:step-condition-form condition))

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

(defun specializer-name (specializer)
  (if (typep specializer 'eql-specializer)
      `(eql ,(eql-specializer-object specializer))
      (class-name specializer)))

(defun specializer-names (method) (mapcar #'specializer-name (method-specializers method)))

(defun frame-missing-p ()
  "True if an interrupt has landed in one of SBCL's assembly routines, which hides its caller."
  #-sbcl nil
  #+sbcl (loop for frame = (sb-di:top-frame) then (sb-di:frame-down frame)
               repeat 30
               while frame
                 thereis (let ((name (frame-function-name frame)))
                           (and (symbolp name)
                                (eq (symbol-package name) (find-package :sb-vm))
                                (not (fboundp name))))))
