;;;; The people in the image, whichever host they use.
;;;;
;;;; A person with SLY may join an image whose agents use SWANK, or the other way round. The
;;;; listener then loads the other host, the guest, beside ours. So what concerns a person's
;;;; connection or debugger is looked up in that person's host, as it is needed.

(in-package #:swank-bridge-runtime)

(defun host-value (host name)
  (let ((symbol (host-symbol name host)))
    (and symbol (boundp symbol) (symbol-value symbol))))

(defun host-call (host name &rest arguments)
  (apply (host-symbol name host) arguments))

(defmacro with-host-variables ((host &rest bindings) &body body)
  "Bind those of HOST's variables that BINDINGS name by keywords."
  `(progv (list ,@(loop for (name) in bindings collect `(host-symbol ,name ,host)))
       (list ,@(mapcar #'second bindings))
     ,@body))

(defun hosts ()
  (if (find-package *guest*) (list *host* *guest*) (list *host*)))

(defun host-of (connection)
  (if (typep connection 'connection) *host* *guest*))

(defun people ()
  "The connections of the people in the image, newest first within each host."
  (if (find-package *guest*)
      (append *connections* (host-value *guest* :*connections*))
      *connections*))

(defun persons-host ()
  (if (people) (host-of (first (people))) *host*))

(defun serving-host ()
  "The host for which this thread is serving a request, or NIL."
  (find-if (lambda (host) (host-value host :*emacs-connection*)) (hosts)))

(defun host-value-in-thread (host name thread)
  (let ((symbol (host-symbol name host)))
    (and symbol (value-in-thread symbol thread))))

(defun debugging-host (thread)
  "The host in whose debugger THREAD is, or NIL."
  (find-if (lambda (host) (typep (host-value-in-thread host :*sldb-level* thread) '(integer 1)))
           (hosts)))

(defun call-sending-to (connection function)
  "Call FUNCTION on CONNECTION's host, with that set to send there. Flow control is bypassed: it
would leave a thread that is not ours waiting for ever on a client that has gone."
  (let ((host (host-of connection)))
    (with-host-variables (host (:*emacs-connection* connection) (:*send-counter* 0))
      (funcall function host))))

(defun send-to-person (connection event)
  (call-sending-to connection (lambda (host) (host-call host :send-to-emacs event))))

(defun send-features (connection)
  (call-sending-to connection (lambda (host)
                                (with-host-variables (host (:*slime-features* nil))
                                  (host-call host :sync-features-to-emacs)))))

(defun send-indentation (connection package)
  (call-sending-to connection (lambda (host)
                                (with-host-variables (host (:*buffer-package* package))
                                  (host-call host :sync-indentation-to-emacs)))))
