;;;; A probe on a function, and what it does when that function is called, in any thread.
;;;;
;;;; The function's definition stays what it was, so the ledger and undo see no change. Nothing
;;;; here prints, or calls the user's code other than the filter.

(in-package #:swank-bridge-runtime)

(defparameter *most-hits* 20 "How many calls a probe keeps.")
(defparameter *deepest-probe* 50
  "Below so many watched calls, a call's outcome is not awaited. A tail call then stays one.")
(defparameter *filter-seconds* 2)

(defstruct (probe (:print-object (lambda (probe stream)
                                   (print-unreadable-object (probe stream :type t :identity t)))))
  name session
  filter filter-text                    ; a function of the arguments and the first value
  late                                  ; whether the filter needs that value
  stop debug
  (key (gensym "PROBE"))                ; of its encapsulation
  (active t)
  (lock (make-lock :name "swank-bridge probe"))
  (stopping nil)                        ; whether a thread is stopped at it
  (calls 0 :type #+sbcl sb-ext:word #-sbcl t)
  (kept 0 :type #+sbcl sb-ext:word #-sbcl t)
  (stored 0 :type #+sbcl sb-ext:word #-sbcl t)
  (faults 0 :type #+sbcl sb-ext:word #-sbcl t)
  (told 0)                              ; how many of the kept calls the agent has heard of
  fault                                 ; the filter's last condition, or :ENDLESS
  (hits (make-array *most-hits* :initial-element nil))
  variables                             ; those whose bindings are kept with a call
  wrapper                               ; where it must take the function's place
  stamp                                 ; the definition that the next three were made for
  frame                                 ; (function . required arguments) for a stop to happen in
  debuggable debug-problem)

(defstruct (hit (:print-object (lambda (hit stream)
                                 (print-unreadable-object (hit stream)
                                   (format stream "call ~d of ~s"
                                           (hit-number hit) (hit-name hit))))))
  name number arguments
  bindings                              ; (variable . value) of the thread's special bindings
  (thread (and *threads* (current-thread)))
  (time (get-universal-time))
  (state :running)                      ; then :RETURNED or :UNWOUND; or :DEEP, if it is not awaited
  values condition)

(defvar *probes* '() "Those of all sessions, newest first.")
(defvar *probes-lock* (make-lock :name "swank-bridge probes"))

(defmacro count-up (place)
  "Add one to PLACE, a counter that threads share, and return the sum."
  #+sbcl `(1+ (sb-ext:atomic-incf ,place))
  #-sbcl `(incf ,place))

(defun probe-live-p (probe)
  "False also in a copy of the image, which has none of the sessions."
  (and (probe-active probe) (member (probe-session probe) *sessions*)))

;;; Keeping objects

(defstruct (gone (:print-object (lambda (gone stream)
                                  (format stream "#<a ~a that was on the stack>"
                                          (gone-type gone)))))
  type)

(defun keepable (object &optional (depth 0))
  "OBJECT, unless it is on a stack and will soon be garbage. Then a copy, or a placeholder."
  (flet ((inner (item) (keepable item (1+ depth))))
    (cond (#+sbcl (not (sb-ext:stack-allocated-p object t)) #-sbcl t object)
          ((and (< depth 10) (<= (or (sequence-size object) 10001) 10000))
           (if (listp object)
               (mapcar #'inner object)
               (map-into (copy-seq object) #'inner object)))
          (t (make-gone :type (class-name (class-of object)))))))

#+(and sbcl sb-thread) (declaim (inline thread-slot))
#+(and sbcl sb-thread)
(defun thread-slot (symbol)
  "The word that this thread has for the special variable SYMBOL."
  (sb-sys:sap-ref-word (sb-thread::current-thread-sap) (sb-kernel:symbol-tls-index symbol)))

(defun special-variables ()
  "Those of the user and of libraries."
  #+(and sbcl sb-thread)
  (let ((found '()))
    (do-all-symbols (symbol (remove-duplicates found))
      (when (and (eq (sb-int:info :variable :kind symbol) :special)
                 (eq (symbol-owner symbol) :user)
                 (not (convention :owner symbol)))
        (push symbol found)))))

(defvar *unbound-slot* #+(and sbcl sb-thread) (let ((symbol (gensym)))
                                                (progv (list symbol) '(nil))
                                                (thread-slot symbol))
                       #-(and sbcl sb-thread) nil
  "What THREAD-SLOT gives for a variable that the thread has not bound.")

(defun thread-bindings (variables)
  "A web handler, for one, takes its request from such a binding and not from an argument."
  (declare (ignorable variables))
  #+(and sbcl sb-thread)
  (loop for variable in variables
        when (and (plusp (sb-kernel:symbol-tls-index variable)) ; or no code binds it
                  (/= (thread-slot variable) (the sb-ext:word *unbound-slot*))
                  (boundp variable))
          collect (cons variable (keepable (symbol-value variable)))))

(defun new-hit (probe arguments)
  (make-hit :name (probe-name probe) :arguments (mapcar #'keepable arguments)
            :bindings (thread-bindings (probe-variables probe))))

(defun keep-hit (probe hit)
  "A call that has outlasted those that it made is stored again, as the newest."
  (unless (hit-number hit)
    (setf (hit-number hit) (count-up (probe-kept probe))))
  (let ((hits (probe-hits probe)))
    (unless (find hit hits)
      (setf (svref hits (mod (count-up (probe-stored probe)) (length hits))) hit))))

(defun kept-hits (probe)
  (sort (remove-duplicates (remove nil (coerce (probe-hits probe) 'list))) #'< :key #'hit-number))

;;; A call

(defvar *unwatched* nil "T while no probe is to watch this thread, or else one probe that is not.")
(defvar *passing* nil "The probe that is to let the next call through.")
(defvar *probe-depth* 0)

(defun run-filter (probe arguments result)
  "The filter's value, or else NIL and the condition that it met."
  (flet ((fail (condition &optional hook)
           (declare (ignore hook))
           (return-from run-filter (values nil condition))))
    (let ((*unwatched* t) (*break-on-signals* nil))
      (call-isolated
       (lambda ()
         (handler-bind ((serious-condition #'fail)
                        (warning #'muffle))
           (call-with-debugger
            #'fail
            (lambda ()
              (#+sbcl sb-ext:with-timeout #+sbcl *filter-seconds* #-sbcl progn
               (values (funcall (probe-filter probe) (mapcar #'keepable arguments) result)))))))))))

(defun wanted-hit-p (probe arguments &optional result)
  "Whatever goes wrong in the filter means no, and the watched code hears nothing of it."
  (cond ((null (probe-filter probe)))
        ((eq (probe-fault probe) :endless) nil)
        (t (let ((start (get-internal-real-time)))
             (multiple-value-bind (wanted fault) (run-filter probe arguments result)
               (when (typep fault '(or #+sbcl sb-ext:timeout))
                 (when (< (- (get-internal-real-time) start)
                          (* 9/10 *filter-seconds* internal-time-units-per-second))
                   (error fault))       ; the time limit was the watched code's own
                 (setf fault :endless))
               (when fault
                 (count-up (probe-faults probe))
                 (setf (probe-fault probe) fault))
               wanted)))))

(defun call-recording (hit function arguments)
  (let ((*probe-depth* (1+ *probe-depth*)))
    (unwind-protect
         (let ((values (multiple-value-list
                        (handler-bind ((serious-condition
                                         (lambda (condition) (setf (hit-condition hit) condition))))
                          (apply function arguments)))))
           (setf (hit-values hit) (mapcar #'keepable values)
                 (hit-condition hit) nil
                 (hit-state hit) :returned)
           (values-list values))
      (when (eq (hit-state hit) :running)
        (setf (hit-state hit) :unwound)))))

(defun watch-before (probe function arguments)
  (let ((hit (new-hit probe arguments)))
    (keep-hit probe hit)
    (unwind-protect
         (call-recording hit
                         (if (probe-stop probe)
                             (lambda (&rest arguments) (stop-before probe hit function arguments))
                             function)
                         arguments)
      (keep-hit probe hit))))

(defun watch-after (probe function arguments)
  (let ((hit (new-hit probe arguments)))
    (multiple-value-prog1 (call-recording hit function arguments)
      (when (wanted-hit-p probe arguments (first (hit-values hit)))
        (keep-hit probe hit)
        (when (probe-stop probe)
          (stop-after probe hit))))))

(defun debuggable-version (probe)
  (and (probe-debuggable probe)
       (equal (probe-stamp probe) (definition-stamp (probe-name probe)))
       (probe-debuggable probe)))

(defun watch-call (probe inner arguments)
  "Apply INNER, the probed function, to ARGUMENTS. Each APPLY here is a tail call."
  (let ((function (or (debuggable-version probe) inner)))
    (cond ((eq *passing* probe)
           (setf *passing* nil)
           (apply function arguments))
          ((or (not (probe-live-p probe)) (eq *unwatched* t) (eq *unwatched* probe)
               (and *job* (job-deadline *job*))) ; the bridge is printing something
           (apply function arguments))
          (t (count-up (probe-calls probe))
             (cond ((>= *probe-depth* *deepest-probe*)
                    (when (and (not (probe-late probe)) (wanted-hit-p probe arguments))
                      (let ((hit (new-hit probe arguments)))
                        (setf (hit-state hit) :deep)
                        (keep-hit probe hit)))
                    (apply function arguments))
                   ((probe-late probe) (watch-after probe function arguments))
                   ((wanted-hit-p probe arguments) (watch-before probe function arguments))
                   (t (apply function arguments)))))))

(defun current-function (name)
  "What a call of NAME reaches, probes and traces included."
  #+sbcl (sb-kernel:%coerce-name-to-fun name)
  #-sbcl (fdefinition name))

;;; Stopping

(defun may-stop-p (probe)
  "Not in the person's own evaluation, in another agent's, or where no debugger could work."
  (and #+sbcl sb-sys:*interrupts-enabled*
       (not *short-of-stack*)
       (if *job*
           (and (eq (session) (probe-session probe)) (job-stop-on-error *job*))
           (and *threads* (not (serving-host)) (not (service-thread-p (current-thread)))))))

(defvar *on-pause* nil "What a probe's frame calls to stop.")

(defun call-stopping (probe condition function otherwise)
  "Call FUNCTION with *ON-PAUSE* set to stop for CONDITION. One thread at a time is stopped at a
probe, so that a busy server goes on: any other calls OTHERWISE."
  (let ((claimed nil))
    (labels ((release () (when (shiftf claimed nil) (setf (probe-stopping probe) nil)))
             (run ()
               (let ((*on-pause* (lambda ()
                                   (pause (funcall condition))
                                   (unless (stepping-p) (release)))))
                 (funcall function))))
      (unwind-protect
           (cond ((not (and (may-stop-p probe)
                            (call-with-lock-held
                             (probe-lock probe)
                             (lambda () (setf claimed (not (shiftf (probe-stopping probe) t)))))))
                  (funcall otherwise))
                 (*job* (run))
                 (t (call-borrowing-thread (probe-session probe) #'run)))
        (release)))))

(defvar *stopped-probe* nil "The probe in whose frame this thread is.")

(defun go-on-calling (arguments)
  "The function may have been redefined during the stop, so it is called by its name."
  (let ((*passing* *stopped-probe*))
    (apply (current-function (probe-name *stopped-probe*)) arguments)))

(defun stop-before (probe hit function arguments)
  (destructuring-bind (&optional frame . required) (probe-frame probe)
    (call-stopping probe
                   (lambda ()
                     (make-condition 'probe-stop
                                     :next (or (debuggable-version probe)
                                               (unprobed-definition (probe-name probe)))
                                     :text (format nil "Call ~d is about to begin: ~a"
                                                   (hit-number hit) (hit-call-text hit))))
                   (lambda ()
                     (let ((*stopped-probe* probe))
                       (cond ((and frame (>= (length arguments) required)) (apply frame arguments))
                             (t (funcall *on-pause*) (go-on-calling arguments)))))
                   (lambda () (apply function arguments)))))

(defun stop-after (probe hit)
  (let ((frame (car (probe-frame probe))))
    (call-stopping probe
                   (lambda ()
                     (make-condition 'probe-stop
                                     :text (format nil "Call ~d has returned: ~a =>~{ ~a~}"
                                                   (hit-number hit) (hit-call-text hit)
                                                   (mapcar #'brief (hit-values hit)))))
                   (lambda ()
                     (if frame
                         (funcall frame (hit-arguments hit) (first (hit-values hit)))
                         (funcall *on-pause*)))
                   (constantly nil))))

(defun hit-call-text (hit &optional (limit 60))
  (format nil "(~a~{ ~a~}~:[~; ...~])" (written-name (hit-name hit))
          (loop for argument in (hit-arguments hit) repeat 12 collect (brief argument limit))
          (nthcdr 12 (hit-arguments hit))))

(defun required-parameters (name)
  (let ((parameters (ignore-errors (arglist (unprobed-definition name)))))
    (and (listp parameters)
         (loop for parameter in parameters
               while (and (symbolp parameter) (not (member parameter lambda-list-keywords)))
               collect parameter))))

(defun make-probe-frame (probe)
  "A function to stop in, so that frame 0 has the call's arguments as its locals."
  (declare (ignorable probe))
  #+sbcl
  (let* ((name (probe-name probe))
         (required (required-parameters name))
         (more (make-symbol "MORE"))
         (policy '(declare (optimize (debug 3) (sb-c:insert-step-conditions 0))))
         (form (if (probe-late probe)
                   `(sb-int:named-lambda (:probe ,name) (args result)
                      ,policy
                      (funcall *on-pause*)
                      (list args result))
                   `(sb-int:named-lambda (:probe ,name) (,@required &rest ,more)
                      ,policy
                      (let ((args (list* ,@required ,more)))
                        (funcall *on-pause*)
                        (multiple-value-prog1 (go-on-calling (list* ,@required ,more))
                          (sb-vm::touch-object args)))))))
    (multiple-value-bind (function warned failed)
        (let ((*error-output* (make-broadcast-stream))) (compile nil form))
      (declare (ignore warned))
      (and (not failed) (cons function (length required))))))
