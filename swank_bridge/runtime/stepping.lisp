;;;; Stepping from a stop, and saying why when the code cannot be stepped.

(in-package #:swank-bridge-runtime)

(defvar *debuggable-version* (constantly nil)
  "Set by the part \"probe-upkeep\": of a name, the function that a probe calls in its place.")

(defun unsteppable-text (name)
  (format nil "~a has no stepping points: it was not compiled for debugging, or it calls nothing. ~
               lisp_probe add with debug=true recompiles it" (brief name)))

(defun stepped-function (stop)
  "The name of the user's function that STOP, a stepping point, is about to call, or NIL."
  (let* ((text (stepped-call-text (stop-condition stop)))
         (frames (stop-frames stop))
         (*package* (or (and (plusp (length frames)) (frame-package (aref frames 0))) *package*))
         (name (and (stringp text) (prefix-p "(" text)
                    (catch 'refusal
                      (require-symbol (subseq text 1 (position-if (lambda (character)
                                                                    (or (char<= character #\Space)
                                                                        (char= character #\))))
                                                                  text)))))))
    (and (symbolp name) (fboundp name) (not (macro-function name))
         (eq (symbol-owner name) :user) name)))

(defun require-stepping-points (stop)
  "Refuse if stepping from STOP would only let the job run to its end."
  (let ((next (and (typep (stop-condition stop) 'probe-stop)
                   (probe-stop-next (stop-condition stop))))
        (frames (stop-frames stop)))
    (cond ((and next (steppable-p next)))
          ((and (job-borrowed *job*) (not next))
           (refuse :unsupported "Another thread can be stepped only from the start of a call. ~
                                 lisp_probe add with stop=true and debug=true stops it there."))
          ((and (or next (plusp (length frames)))
                (or next (notany (lambda (frame) (steppable-p (frame-raw frame))) frames)))
           (refuse :unsupported "~a~:[ for its next call~;~]. The job is still stopped; the ~
                                 CONTINUE restart goes on."
                   (unsteppable-text (if next (function-name next) (frame-name (aref frames 0))))
                   next)))))

(define-operation "step" (how)
  "Run to the next stepping point. HOW is :STEP, :NEXT or :OUT."
  (let ((continue (find 'continue (stop-restarts *stop*) :key #'restart-name)))
    (cond ((sldb-stepper-condition-p (stop-condition *stop*))
           (ecase how
             (:step (let ((name (stepped-function *stop*)))
                      (when (and name (not (steppable-p (or (funcall *debuggable-version* name)
                                                            (fdefinition name)))))
                        (tell *job* :note :text (format nil "The call was stepped over. ~a."
                                                        (unsteppable-text name)))))
              (sldb-step-into))
             (:next (sldb-step-next))
             (:out (unless (find "STEP-OUT" (stop-restarts *stop*)
                                 :key #'restart-name :test #'string=)
                     (refuse :bad-argument "No call has been stepped into, so there is none to ~
                                            step out of. Take the STEP-CONTINUE restart."))
              (sldb-step-out))))
          (continue
           (require-stepping-points *stop*)
           (activate-stepping 0)
           (invoke-restart continue))
          (t (refuse :bad-argument "Stepping goes on through a CONTINUE restart, and this stop ~
                                    has none. Put (break) before the code, or use (step FORM).")))))
