;;;; What the runtime borrows from the server that hosts it.
;;;;
;;;; No other file names a SWANK package, so differences between versions stay here.

(defparameter *host-packages*
  (remove nil (mapcar #'find-package '(:swank :swank/backend :swank-mop))))

(defun host-symbol (name)
  "The host's symbol called NAME, or NIL."
  (some (lambda (package) (find-symbol (string name) package)) *host-packages*))

(defun borrow (find &rest names)
  (dolist (name names)
    (shadowing-import (list (or (funcall find (string name))
                                (error "This SWANK has no ~a. Version 2.27 or later is needed."
                                       name))))))

(borrow #'host-symbol
        ;; Connections
        :*emacs-connection* :*connections* :*connection-closed-hook* :*send-counter*
        :send-to-emacs :close-connection :connection.socket-io :connection.communication-style
        :*servers* :create-server
        ;; Threads
        :spawn :current-thread :all-threads :thread-name :thread-alive-p :thread-id
        :interrupt-thread :queue-thread-interrupt :send :receive-if :make-lock :call-with-lock-held
        ;; The debugger
        :*global-debugger* :*swank-debugger-condition* :swank-debugger-hook
        :install-debugger-globally :call-with-debugger-hook :call-with-debugging-environment
        :compute-backtrace :print-frame :frame-source-location :frame-locals :eval-in-frame
        :frame-restartable-p :return-from-frame :restart-frame :activate-stepping
        :sldb-stepper-condition-p :sldb-step-into :sldb-step-next :sldb-step-out
        :debug-in-emacs :*sldb-level* :*sldb-restarts* :*sldb-quit-restart*
        ;; Definitions
        :find-definitions :find-source-location :who-calls :calls-who :who-references :who-binds
        :who-sets :who-macroexpands :who-specializes :list-callers :list-callees
        :arglist :function-name :macroexpand-all :tokenize-symbol-thoroughly
        ;; The metaobject protocol
        :class-slots :class-direct-superclasses :class-direct-subclasses :class-precedence-list
        :class-finalized-p :finalize-inheritance :slot-definition-name :slot-definition-initargs
        :slot-definition-type :slot-definition-initform :slot-definition-initfunction
        :slot-definition-allocation :generic-function-methods :generic-function-name
        :method-generic-function :method-specializers :specializer-direct-methods
        :eql-specializer :eql-specializer-object
        ;; The rest
        :getpid :utf8-to-string :find-external-format)

(borrow (lambda (name) (find-symbol name (funcall (host-symbol :gray-package-name))))
        :fundamental-character-output-stream :fundamental-character-input-stream
        :stream-write-char :stream-write-string :stream-line-column :stream-finish-output
        :stream-force-output :stream-read-char :stream-read-char-no-hang :stream-unread-char
        :stream-listen :stream-clear-input)

(defun host-version ()
  (princ-to-string (symbol-value (host-symbol :*swank-wire-protocol-version*))))

(defun send-event (connection event)
  "Send EVENT from any thread. SWANK's flow control is bypassed: it would leave a thread that
is not ours waiting for ever on a client that has gone."
  (let ((*emacs-connection* connection)
        (*send-counter* 0))
    (send-to-emacs event)))

(defun call-as-slime-request (connection function)
  "Call FUNCTION as if SLIME had asked for it on CONNECTION, but with no reply owed."
  (macrolet ((with-connection (&body body)
               `(,(host-symbol :with-connection) (connection) ,@body)))
    (with-connection
      (progv (list (host-symbol :*pending-continuations*) (host-symbol :*buffer-package*))
          (list '() *package*)
        (funcall function)))))

(defun send-features (connection)
  (let ((*emacs-connection* connection)
        (*send-counter* 0))
    (progv (list (host-symbol :*slime-features*)) '(nil)
      (funcall (host-symbol :sync-features-to-emacs)))))

(defun send-indentation (connection package)
  (let ((*emacs-connection* connection))
    (progv (list (host-symbol :*buffer-package*)) (list package)
      (funcall (host-symbol :sync-indentation-to-emacs)))))

(defun open-channel (thread)
  "Have SWANK deliver a new channel's messages to THREAD. Return the channel's number."
  (funcall (host-symbol :channel-id) (make-instance (host-symbol :channel) :thread thread)))

(defun close-channel (number)
  (let ((channels (host-symbol :*channels*)))
    (set channels (remove number (symbol-value channels) :key #'car))))

(defun call-reading-source-as (external-format function)
  "Call FUNCTION while SWANK decodes source files as EXTERNAL-FORMAT.
On SBCL it would take them for Latin-1, count bytes for characters, and lose its way at a
non-ASCII character literal. Its cache of files belongs to SLIME, so we bring our own."
  (declare (ignorable external-format))
  #-sbcl (funcall function)
  #+sbcl (progv (list (find-symbol "*EXTERNAL-FORMAT-TO-CODING-SYSTEM*" :swank/sbcl)
                      (find-symbol "*SOURCE-FILE-CACHE*" :swank/source-file-cache))
             (list `((,external-format "latin-1")
                     (:latin-1 "latin-1-unix")) ; in which it looks for a coding cookie
                   (make-hash-table :test #'equal))
           (funcall function)))
