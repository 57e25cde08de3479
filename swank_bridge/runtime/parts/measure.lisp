;;;; Timing, profiling and tracing one piece of code. Nothing is left switched on.

(in-package #:swank-bridge-runtime)

#+sbcl
(eval-when (:compile-toplevel :load-toplevel :execute)
  (require :sb-sprof))

(defun code-function (code doubt)
  "CODE compiled, so that the compiler is not what gets measured."
  (check-syntax code doubt)
  (let ((forms '()))
    (map-forms (lambda (form text) (declare (ignore text)) (push form forms)) code)
    (require-consent-for (reverse forms))
    (eval `(lambda () ,@(reverse forms)))))

(defun clocks ()
  "Seconds of real time, of run time and in the collector, and bytes allocated."
  (flet ((seconds (units) (/ units 1d0 internal-time-units-per-second)))
    (list #+sbcl (multiple-value-bind (seconds microseconds) (sb-ext:get-time-of-day)
                   (+ seconds (/ microseconds 1d6)))
          #-sbcl (seconds (get-internal-real-time))
          (seconds (get-internal-run-time))
          #+sbcl (seconds sb-ext:*gc-run-time*) #-sbcl nil
          #+sbcl (sb-ext:get-bytes-consed) #-sbcl nil)))

(defun measure-time (function)
  (let* ((before (clocks))
         (values (multiple-value-list (funcall function))))
    (destructuring-bind (real run gc bytes)
        (mapcar (lambda (end start) (and end (- end start))) (clocks) before)
      (values values
              (format nil "real ~,4f s, run ~,4f s~@[, GC ~,4f s~]~@[, ~:d bytes allocated~]"
                      real run gc bytes)))))

(defparameter *fewest-samples* 10 "Percentages of fewer would mislead.")

#+sbcl
(defun allocator-p (name)
  (and (typep name '(or string symbol)) (search "ALLOC-TRAMP" (string name))))

#+sbcl
(defun map-sampled-stacks (function)
  "Call FUNCTION on the names of the functions in each sample, innermost first."
  (let ((names (make-hash-table :test #'eq)))
    (flet ((name (info)
             (and info (or (gethash info names)
                           (setf (gethash info names)
                                 (sb-sprof::node-name (sb-sprof::make-node info)))))))
      (sb-sprof:map-traces
       (lambda (thread trace)
         (declare (ignore thread))
         (let ((stack '()))
           (sb-sprof::map-trace-pc-locs (lambda (info offset)
                                          (declare (ignore offset))
                                          (push (name info) stack))
                                        trace)
           (funcall function stack)))
       sb-sprof::*samples*))))

#+sbcl
(defun allocator-samples ()
  "Every allocation is sampled inside SBCL's allocator. Count those by the name of the function
that asked. The call graph cannot tell: its edges leave out the calls of a recursive function."
  (let ((counts (make-hash-table :test #'equal)))
    (map-sampled-stacks (lambda (stack)
                          (when (allocator-p (first stack))
                            (incf (gethash (second stack) counts 0)))))
    counts))

(defun profiled-label (name)
  (if (stringp name) name (written-name name 100)))

#+sbcl
(defun callers-text (name)
  "Who called NAME in the samples that are its own: the nearest other function of the user's."
  (let ((counts '()) (total 0))
    (map-sampled-stacks
     (lambda (stack)
       (let ((stack (if (allocator-p (first stack)) (rest stack) stack)))
         (when (equal (first stack) name)
           (let ((caller (find-if (lambda (other)
                                    (and other (not (equal other name))
                                         (eq (name-owner other) :user)))
                                  stack)))
             (incf total)
             (when caller
               (incf (cdr (or (assoc caller counts :test #'equal)
                              (first (push (cons caller 0) counts)))))))))))
    (and counts
         (format nil "~a is called from ~{~a~^, ~}" (profiled-label name)
                 (loop for (caller . count) in (sort counts #'> :key #'cdr)
                       repeat 3
                       collect (format nil "~a ~d%"
                                       (if (and (consp caller) (eq (first caller) 'lambda)
                                                (not (member :in caller)))
                                           "the measured code"
                                           (profiled-label caller))
                                       (round (* 100 count) total)))))))

#+sbcl
(defun profile-rows (graph)
  "The busiest functions. Of those that only call others, just the user's are of interest."
  (let ((samples (max 1 (sb-sprof::call-graph-nsamples graph)))
        (nodes (remove-if #'allocator-p (sb-sprof::call-graph-flat-nodes graph)
                          :key #'sb-sprof::node-name))
        (allocations (allocator-samples)))
    (flet ((percent (count) (min 100 (/ (* 100.0 count) samples)))
           (own-samples (node)
             (+ (sb-sprof::node-count node) (gethash (sb-sprof::node-name node) allocations 0))))
      (loop for node in (stable-sort (copy-list nodes) #'> :key #'own-samples)
            for name = (sb-sprof::node-name node)
            for self = (percent (own-samples node))
            when (or (>= self 1) (eq (name-owner name) :user))
              collect (format nil "~6,1f ~6,1f  ~a"
                              self (percent (sb-sprof::node-accrued-count node))
                              (profiled-label name))
                into rows
            when (and (>= self 10) (< (length hot) 3))
              collect name into hot
            until (= (length rows) 15)
            finally (return (values (append rows (remove nil (mapcar #'callers-text hot)))
                                    samples))))))

(defun measure-profile (function mode)
  (declare (ignorable function mode))
  #-sbcl (refuse :unsupported "This Lisp has no profiler that the bridge can use. Try time.")
  #+sbcl
  (let ((values '()))
    (when sb-sprof::*profiling*
      (refuse :busy "The profiler is in use already, and there is only one. Try again later."))
    (unwind-protect
         (handler-bind ((warning (lambda (warning)
                                   (when (search "ampl" (princ-to-string warning))
                                     (muffle-warning warning)))))
           (sb-sprof:with-profiling (:mode mode :max-samples 100000 :sample-interval 0.002
                                     :threads (list (current-thread)) :reset t :report nil)
             (setf values (multiple-value-list (funcall function))))
           (multiple-value-bind (rows samples)
               (let ((graph (let ((*standard-output* (make-broadcast-stream)))
                              (sb-sprof:report :type :flat))))
                 (and graph (profile-rows graph)))
             (values values
                     (if (and rows (>= samples *fewest-samples*))
                         (format nil "~:d samples of ~:[CPU time~;allocation~]~%~
                                      ~6@a ~6@a  function~{~%~a~}"
                                 samples (eq mode :alloc) "self%" "total%" rows)
                         "Too little work to sample. Run the code in a loop."))))
      (sb-sprof:reset))))

(defparameter *most-traced-calls* 300)

(defun call-intercepting (names interceptor function)
  "Call FUNCTION while each call to one of NAMES goes through (INTERCEPTOR name inner arguments).
Unlike TRACE and UNTRACE, this leaves the person's own traces alone."
  (if (null names)
      (funcall function)
      (let ((unwrap (wrap-function (first names)
                                   (lambda (inner &rest arguments)
                                     (funcall interceptor (first names) inner arguments))
                                   (gensym))))
        (unwind-protect (call-intercepting (rest names) interceptor function)
          (funcall unwrap)))))

(defun traceable (text)
  (let* ((name (require-function (require-callable-name text)))
         (symbol (name-symbol name)))
    (cond ((or (macro-function symbol) (special-operator-p symbol))
           (refuse :bad-argument "~a is a macro or special operator, and is never called." text))
          ((or (system-p symbol) (our-package-p (symbol-package symbol)))
           (refuse :bad-argument "~a is part of the Lisp, and the tracer itself may need it. ~
                                  Trace your function that calls it." text)))
    name))

(defun measure-trace (function names)
  (let ((job *job*) (out *standard-output*) (depth 0) (calls 0) (printing nil))
    (labels ((show (control name objects)
               (setf printing t)
               (unwind-protect
                    (format out "~&~v@t~?~%" (* 2 (min depth 20)) control
                            (list (written-name name)
                                  (mapcar (lambda (item) (brief item 80)) objects)))
                 (setf printing nil)))
             (intercept (name inner arguments)
               (if (or printing (not (eq *job* job)) (> (incf calls) *most-traced-calls*))
                   (apply inner arguments)
                   (let ((values :unwound))
                     (show "(~a~{ ~a~})" name arguments)
                     (incf depth)
                     (unwind-protect
                          (values-list (setf values (multiple-value-list (apply inner arguments))))
                       (decf depth)
                       (if (listp values)
                           (show "~a returned~{ ~a~}" name values)
                           (show "~a was unwound" name '())))))))
      (values (multiple-value-list (call-intercepting names #'intercept function))
              (format nil "~:d call~:p traced~:[~*~;, and the first ~d shown~]~
                           ~:[~;. Inlined calls cannot be seen~]"
                      calls (> calls *most-traced-calls*) *most-traced-calls* (zerop calls))))))

(defun measure-memory (function)
  (declare (ignorable function))
  #-sbcl (if function
             (refuse :unsupported "This Lisp cannot tell what code retains. Leave code out.")
             (values '() (with-output-to-string (*standard-output*) (room nil))))
  #+sbcl
  (flet ((settled () (sb-ext:gc :full t) (sb-kernel:dynamic-usage))
         (megabytes (bytes) (/ bytes 1048576d0)))
    (let* ((before (if function (settled) 0))
           (values (and function (multiple-value-list (funcall function))))
           (retained (and function (- (settled) before))))
      (values values
              (format nil "heap ~,1f of ~,1f MiB in use; ~,1f MiB allocated and ~,2f s in GC ~
                           since the start; ~d threads~@[~%the code and its values retain ~:d ~
                           bytes, between two full collections~]"
                      (megabytes (sb-kernel:dynamic-usage)) (megabytes (sb-ext:dynamic-space-size))
                      (megabytes (sb-ext:get-bytes-consed)) (third (clocks))
                      (length (all-threads)) retained)))))

(define-operation "measure/code" (kind code doubt functions)
  "Run CODE and report its time, profile or memory, or its calls to FUNCTIONS, as KIND says."
  (let ((names (remove-duplicates (mapcar #'traceable functions) :test #'equal))
        (function (and code (code-function code doubt))))
    (multiple-value-bind (values text)
        (ecase kind
          (:time (measure-time function))
          ((:cpu :alloc) (measure-profile function kind))
          (:trace (measure-trace function names))
          (:memory (measure-memory function)))
      (list :text (format nil "~a~{~%=> ~a~}" text
                          (loop for value in values repeat 10 collect (brief value 300)))))))
