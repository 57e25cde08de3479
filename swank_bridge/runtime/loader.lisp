;;;; The first thing that a bridge sends: a function that installs the runtime.
;;;;
;;;; It is read in a new package with a made-up name, and so are the files that it is given: the
;;;; bridge has removed their IN-PACKAGE lines. The package gets its real name, which holds a hash
;;;; of the source, only once it is complete. So bridges of different versions can share an image,
;;;; two that connect at once do not interfere, and a failed load leaves nothing behind.

(lambda (name core parts &rest session-options)
  (let* ((scratch *package*)
         (*package* (find-package :common-lisp-user)) ; SCRATCH may be deleted
         (slynk (and (find-package :slynk)
                     (symbol-value (find-symbol "*EMACS-CONNECTION*" :slynk))))
         (name (if slynk (concatenate 'string name "-SLYNK") name))) ; an image may have both
    (setf (get 'host :slynk) (and slynk t))
    ;; Until this is done, the image's background errors would come to us. See BEGIN-SESSION.
    (let* ((host (if slynk :slynk :swank))
           (listed (find-symbol "*CONNECTIONS*" host)))
      (setf (symbol-value listed)
            (remove (symbol-value (find-symbol "*EMACS-CONNECTION*" host)) (symbol-value listed))))
    (labels ((call-cleanly (function)
               (with-standard-io-syntax
                 (let ((*package* scratch)
                       (*print-readably* nil)
                       (*break-on-signals* nil)
                       (*macroexpand-hook* 'funcall)
                       #+sbcl (sb-ext:*evaluator-mode* :compile)
                       (*error-output* (make-broadcast-stream)))
                   (handler-bind ((warning #'muffle-warning))
                     ;; The image's own optimization policy is not ours to inherit.
                     (with-compilation-unit
                         (:override t
                          #+sbcl :policy
                          #+sbcl '(optimize (debug 1) (safety 1) (speed 1) (compilation-speed 2)))
                       (funcall function))))))
             (load-source (text)
               (call-cleanly
                (lambda ()
                  (with-input-from-string (in text)
                    ;; If an internal name has gone, only what uses it should fail.
                    (loop for form = (#+sbcl sb-ext:without-package-locks #-sbcl progn
                                      (read in nil in))
                          until (eq form in)
                          do (eval `(#+clisp locally #+clisp (declare (compile)) #-clisp progn
                                     ,(sublis (get 'host :renamings) form))))))))
             (cache (operation &rest arguments)
               "An image that we launched may keep compiled code between runs: see boot.lisp."
               (let ((boot (find-package :swank-bridge-boot)))
                 (and boot
                      (not slynk)
                      (find-symbol operation boot)
                      (call-cleanly (lambda () (apply (find-symbol operation boot) arguments))))))
             (offer (part text dependencies cacheable)
               (funcall 'offer-part part dependencies
                        (lambda ()
                          (or (and cacheable (cache "LOAD-CACHED-PART" name part text))
                              (load-source text)))))
             (install ()
               (mapc #'load-source (nthcdr (or (cache "LOAD-CACHED-CORE" name core) 0) core))
               (loop for part in parts do (apply #'offer part))
               (unless (find-package name)
                 (rename-package scratch name))
               scratch))
      (handler-case
          (let ((runtime (find-package name)))
            (unwind-protect (setf runtime (or runtime (install)))
              (unless (eq runtime scratch)
                (delete-package scratch)))
            (apply (find-symbol "OPEN-SESSION" runtime) session-options))
        (error (condition)
          (list :failure (princ-to-string condition)))))))
