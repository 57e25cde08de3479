;;;; The operations on probes. probe-calls.lisp has what a probe does when its function is called.

(in-package #:swank-bridge-runtime)

(defparameter *most-probes* 16 "Of one session.")

(defun own-probes ()
  (remove (session) *probes* :key #'probe-session :test-not #'eq))

(defun probe-labels ()
  (mapcar (lambda (probe) (written-name (probe-name probe))) (own-probes)))

(defun require-probe (text)
  "The probe on the function that TEXT names, or else the only probe."
  (let ((probes (own-probes)))
    (cond ((null probes) (refuse :not-found "There is no probe. lisp_probe add makes one."))
          (text (or (find (require-callable-name text) probes :key #'probe-name :test #'equal)
                    (refuse :not-found "There is no probe on ~a, only on ~{~a~^, ~}."
                            text (probe-labels))))
          ((rest probes)
           (refuse :bad-argument "Give symbol: there are probes on ~{~a~^, ~}." (probe-labels)))
          (t (first probes)))))

(defun require-hit (probe number)
  (let ((hits (kept-hits probe)))
    (cond ((null hits) (refuse :not-found "The probe on ~a has kept no call yet."
                               (written-name (probe-name probe))))
          ((null number) (first (last hits)))
          ((find number hits :key #'hit-number))
          (t (refuse :not-found "The probe has no call ~d. It keeps the last ~d: ~{~d~^, ~}."
                     number *most-hits* (mapcar #'hit-number hits))))))

;;; Adding

(defun probeable (text)
  (let* ((name (require-function (require-callable-name text)))
         (symbol (name-symbol name)))
    (cond ((and (symbolp name) (or (macro-function name) (special-operator-p name)))
           (refuse :bad-argument "~a is a macro or special operator, and is never called. Probe a ~
                                  function that its expansion calls." text))
          ((or (system-p symbol) (our-package-p (symbol-package symbol)))
           (refuse :bad-argument "~a is part of the Lisp, and the probe itself may need it. Probe ~
                                  your function that calls it." text))
          #-sbcl
          ((typep (fdefinition name) 'generic-function)
           (refuse :unsupported "Only SBCL can probe a generic function. Probe a function that ~
                                 its methods call."))
          #-sbcl
          ((find name (set-difference *probes* (own-probes)) :key #'probe-name :test #'equal)
           (refuse :busy "Another agent has a probe on ~a." text)))
    name))

(defun compile-filter (code doubt)
  "A function of a call's arguments and its first value, and whether CODE uses that value."
  (check-syntax code doubt)
  (let ((form (localize (read-only-form code) '((args) (result))))
        (complaint nil))
    (require-consent-for (list form))
    (let ((function (let ((*error-output* (make-broadcast-stream))
                          #+ecl (*standard-output* (make-broadcast-stream)))
                      (handler-bind (#+sbcl (sb-c:compiler-error
                                              (lambda (error) (setf complaint error)))
                                     (warning (lambda (warning)
                                                (when (or (not (typep warning 'style-warning))
                                                          (undefined-function-name warning))
                                                  (setf complaint (or complaint warning)))
                                                (muffle-warning warning))))
                        (with-compilation-unit (:override t)
                          (handler-case (eval `(lambda (args result)
                                                 (declare (ignorable args result))
                                                 ,form))
                            (error (error) (setf complaint error))))))))
      (when complaint
        (refuse :bad-argument "when does not compile: ~a. It sees args, the list of arguments, and ~
                               result, the first value. No probe was added."
                (report-clause complaint 300)))
      (values function (and (mentions-any-p '(result) form) (free-result-p form))))))

(defun free-result-p (form)
  "False if FORM binds RESULT for itself, where that can be told."
  (declare (ignorable form))
  #-sbcl t
  #+sbcl (mentions-any-p '(probed-result)
                         (or (ignore-errors
                              (cddr (macroexpand-all
                                     `(symbol-macrolet ((result probed-result)) ,form))))
                             'probed-result)))

(defun inlined-p (name)
  (declare (ignorable name))
  #+sbcl (and (or (eq (sb-int:info :function :inlinep name) 'inline)
                  (sb-int:info :function :source-transform name)
                  (compiler-macro-function name))
              t))

(defun probe-record (probe)
  (let ((fault (probe-fault probe)))
    (list :name (written-name (probe-name probe))
          :filter (probe-filter-text probe)
          :stop (probe-stop probe)
          :debuggable (and (debuggable-version probe) t)
          :debug-problem (getf (probe-debug-problem probe) :message)
          :undefined (not (definition-stamp (probe-name probe)))
          :inlined (inlined-p (probe-name probe))
          :calls (probe-calls probe)
          :matched (probe-kept probe)
          :faults (probe-faults probe)
          :fault (cond ((eq fault :endless)
                        (format nil "it ran for ~d s, and is no longer tried" *filter-seconds*))
                       (fault (one-line (report fault 200)))))))

(defun remove-probes-of (session)
  (mapc #'remove-probe (remove session *probes* :key #'probe-session :test-not #'eq)))

(define-operation "probe/add" (symbol code doubt stop debug)
  "Watch the calls of the function SYMBOL for which CODE is true, in place of any earlier probe.
With STOP, stop at them. With DEBUG, have them run a version that is compiled for debugging."
  (let* ((name (probeable symbol))
         (session (session))
         (old (find name (own-probes) :key #'probe-name :test #'equal))
         (probe (make-probe :name name :session session :filter-text code :stop stop :debug debug)))
    (when (and (not old) (>= (length (own-probes)) *most-probes*))
      (refuse :limit "There are ~d probes already. lisp_probe remove takes one off." *most-probes*))
    (when code
      (setf (values (probe-filter probe) (probe-late probe)) (compile-filter code doubt)))
    (when debug
      (require-part "probe-source"))
    (fit-probe probe)
    (destructuring-bind (&key code message) (probe-debug-problem probe)
      (when code
        (refuse code "~a No probe was added." message)))
    (when old
      (remove-probe old))
    (with-session (session)
      (unless (session-cleanups session)
        (push (lambda () (remove-probes-of session)) (session-cleanups session))))
    (install-probe probe)
    (list :probes (list (probe-record probe)))))

(define-operation "probe/remove" (symbol)
  "Take the probe off the function SYMBOL, or else all of this session's probes."
  (let ((probes (if symbol (list (require-probe symbol)) (own-probes))))
    (prog1 (list :probes (mapcar #'probe-record probes))
      (mapc #'remove-probe probes))))

(define-operation "probe/list" ()
  "List this session's probes."
  (list :probes (mapcar #'probe-record (reverse (own-probes)))))

;;; Calls

(defun hit-parts (hit)
  (let ((names (required-parameters (hit-name hit))))
    `(,@(loop for argument in (hit-arguments hit)
              for number from 0
              collect (list (if names
                                (let ((name (pop names)))
                                  (or (convention :name name) (symbol-name name)))
                                (format nil "argument ~d" number))
                            argument))
      ,@(loop for value in (hit-values hit)
              for number from 0
              collect (list (if (zerop number) "result" (format nil "value ~d" number)) value))
      ,@(and (hit-condition hit) `(("condition" ,(hit-condition hit))))
      ,@(loop for (variable . value) in (sort (copy-list (hit-bindings hit)) #'string< :key #'car)
              collect (list (symbol-name variable) value)))))

(defmethod object-parts ((hit hit))
  (listed (format nil "its arguments, its outcome~:[~;, and the special bindings of its thread~]"
                  (hit-bindings hit))
          (hit-parts hit)))

(defun hit-record (hit limit)
  (let ((condition (hit-condition hit))
        (thread (and (hit-thread hit) (thread-title (hit-thread hit)))))
    (list :number (hit-number hit)
          :handle (handle-of hit)
          :call (hit-call-text hit limit)
          :state (hit-state hit)
          :values (loop for value in (hit-values hit) repeat 10 collect (brief value (* 2 limit)))
          :condition (and condition (format nil "~a: ~a" (brief (type-of condition))
                                            (one-line (report condition (* 3 limit)))))
          :thread (and thread (not (prefix-p "swank-bridge" thread)) thread)
          :age (- (get-universal-time) (hit-time hit)))))

(define-operation "probe/show" (symbol hit)
  "Give the calls that the probe on SYMBOL has kept, or all about the one with the number HIT."
  (let* ((probe (require-probe symbol))
         (one (and hit (require-hit probe hit))))
    (setf (probe-told probe) (probe-kept probe))
    (list :probe (probe-record probe)
          :hits (if one
                    (list (hit-record one 400))
                    (mapcar (lambda (hit) (hit-record hit 60)) (kept-hits probe)))
          :parts (and one (getf (inspection one 1) :parts)))))

(defun probe-news ()
  "The newest call of each probe that has kept any since the agent last heard, or NIL.
A probe that stops has told of its calls already."
  (let ((texts
          (loop for probe in (reverse (own-probes))
                for kept = (probe-kept probe)
                for new = (- kept (shiftf (probe-told probe) kept))
                for hit = (and (plusp new) (not (probe-stop probe))
                               (first (last (kept-hits probe))))
                when hit
                  collect (format nil "hit=~d ~a~a~[~;~:;~:*, the last of ~:d new calls~]"
                                  (hit-number hit) (hit-call-text hit 40)
                                  (cond ((hit-condition hit)
                                         (format nil " signalled ~a"
                                                 (brief (type-of (hit-condition hit)))))
                                        (t (format nil "~@[ => ~{~a~^, ~}~]"
                                                   (loop for value in (hit-values hit)
                                                         repeat 3 collect (brief value 60)))))
                                  new))))
    (and texts (format nil "Probe: ~{~a~^; ~}" texts))))

(setf *probe-reporter* (lambda ()
                         (let ((news (probe-news)))
                           (when news
                             (tell *job* :note :text news)))))

(define-operation "probe/news" ()
  "Give the calls that this session's probes have kept and not yet told of, in a line."
  (list :text (probe-news)))

(define-operation "probe/call" (symbol hit)
  "Call the function SYMBOL, as it is now, with the arguments and the special bindings of HIT."
  (let* ((probe (require-probe symbol))
         (hit (require-hit probe hit))
         (lost (find-if #'gone-p (hit-arguments hit)))
         (bindings (remove-if #'gone-p (hit-bindings hit) :key #'cdr))
         (before (hit-record hit 60)))
    (when lost
      (refuse :bad-argument "Call ~d cannot be made again: it was given ~a. Probe its caller."
              (hit-number hit) (brief lost)))
    (require-function (probe-name probe))
    (list* :before before
           (values-record
            (multiple-value-list
             (let ((*unwatched* probe))
               (progv (mapcar #'car bindings) (mapcar #'cdr bindings)
                 (apply (current-function (probe-name probe)) (hit-arguments hit)))))))))
