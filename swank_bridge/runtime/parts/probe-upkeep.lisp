;;;; Putting a probe on its function, keeping it there through redefinitions, and taking it off.

(in-package #:swank-bridge-runtime)

(defun attach-probe (probe)
  "Do nothing if it is there already."
  (let ((name (probe-name probe)))
    #+sbcl (unless (sb-int:encapsulated-p name (probe-key probe))
             (sb-int:encapsulate name (probe-key probe)
                                 (lambda (inner &rest arguments)
                                   (watch-call probe inner arguments))))
    #-sbcl (let ((inner (fdefinition name)))
             (unless (or (eq inner (probe-wrapper probe)) (typep inner 'generic-function))
               (detach-probe probe)
               (push (cons (setf (probe-wrapper probe)
                                 (lambda (&rest arguments) (watch-call probe inner arguments)))
                           inner)
                     *probe-wrappers*)
               (handler-bind ((warning #'muffle-warning))
                 (setf (fdefinition name) (probe-wrapper probe)))))))

(defun detach-probe (probe)
  (let ((name (probe-name probe)))
    (when (definition-stamp name)
      #+sbcl (when (sb-int:encapsulated-p name (probe-key probe))
               (sb-int:unencapsulate name (probe-key probe)))
      #-sbcl (when (eq (fdefinition name) (probe-wrapper probe))
               (handler-bind ((warning #'muffle-warning))
                 (setf (fdefinition name) (unprobed-definition name)))))
    (setf *probe-wrappers* (remove (probe-wrapper probe) *probe-wrappers* :key #'car))))

(defvar *recompiler* nil "Set by the part \"probe-source\": from a name to its debuggable version.")

(defun fit-probe (probe)
  "Make what PROBE needs for the present definition of its function."
  (setf (probe-stamp probe) (definition-stamp (probe-name probe))
        (probe-variables probe) (special-variables)
        (probe-frame probe) (and (probe-stop probe) (make-probe-frame probe))
        (probe-debug-problem probe)
        (and (probe-debug probe)
             (catch 'refusal
               (setf (probe-debuggable probe) (funcall *recompiler* (probe-name probe)))
               nil))))

(defun remove-probe (probe)
  "Code that has taken the function as an object may still call the probe, which then does nothing."
  (with-lock (*probes-lock*)
    (setf (probe-active probe) nil
          *probes* (remove probe *probes*))
    (unless *probes*
      (setf *probe-keeper* nil))
    (detach-probe probe))
  (fill (probe-hits probe) nil)
  (setf (probe-debuggable probe) nil))

(defun keep-probes-attached ()
  "A plain redefinition leaves a probe on SBCL. Removing the function first does not."
  (dolist (probe *probes*)
    (let ((stamp (definition-stamp (probe-name probe))))
      (cond ((not (probe-live-p probe)) (remove-probe probe))
            (stamp
             (when (with-lock (*probes-lock*)
                     (when (probe-active probe)
                       (attach-probe probe)
                       (and (not (equal stamp (probe-stamp probe))) (not (reader-blocked-p))
                            (setf (probe-debuggable probe) nil
                                  (probe-stamp probe) stamp))))
               (fit-probe probe)))))))

(defun move-probes (from to)
  "The function FROM is called TO now. Its probes are put on that when they are next kept."
  (with-lock (*probes-lock*)
    (dolist (probe (remove from *probes* :key #'probe-name :test-not #'equal))
      (detach-probe probe)
      (setf (probe-name probe) to))))

(defun install-probe (probe)
  (with-lock (*probes-lock*)
    (attach-probe probe)
    (push probe *probes*)
    (setf *probe-keeper* 'keep-probes-attached)))

#+sbcl (pushnew 'keep-probes sb-ext:*save-hooks*) ; a checkpoint has no sessions, so they all go

(setf *debuggable-version*
      (lambda (name)
        (loop for probe in *probes*
                thereis (and (equal name (probe-name probe)) (debuggable-version probe)))))
