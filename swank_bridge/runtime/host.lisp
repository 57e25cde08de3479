;;;; What the runtime uses of its host, and the differences between versions of SWANK and Slynk.

(in-package #:swank-bridge-runtime)

(import-from-host
 #'host-symbol
 ;; Connections
 :connection :*emacs-connection* :*connections* :*new-connection-hook* :*connection-closed-hook*
 :*send-counter* :send-to-emacs :close-connection
 :connection.socket-io :connection.communication-style
 :mconn.control-thread :mconn.reader-thread
 :connection.indentation-cache-packages :*log-output* :*servers* :create-server
 :channel-send :wait-for-event
 ;; Threads
 :spawn :current-thread :all-threads :thread-name :thread-alive-p :thread-id
 :interrupt-thread :send :receive-if :make-lock :call-with-lock-held
 ;; The debugger
 :*global-debugger* :*swank-debugger-condition*
 :install-debugger-globally :call-with-debugger-hook :call-with-debugging-environment
 :compute-backtrace :print-frame :frame-source-location :frame-locals :eval-in-frame
 :frame-restartable-p :return-from-frame :restart-frame :activate-stepping
 :sldb-stepper-condition-p :sldb-step-into :sldb-step-next :sldb-step-out
 ;; Definitions
 :find-definitions :find-source-location :who-calls :calls-who :who-references :who-binds
 :who-sets :who-macroexpands :list-callers :list-callees
 :arglist :function-name :macroexpand-all :tokenize-symbol-thoroughly
 ;; The metaobject protocol
 :class-slots :class-direct-superclasses :class-direct-subclasses :class-precedence-list
 :class-finalized-p :finalize-inheritance :slot-definition-name :slot-definition-initargs
 :slot-definition-type :slot-definition-initform :slot-definition-initfunction
 :slot-definition-allocation :generic-function-methods :generic-function-name
 :method-generic-function :method-specializers :specializer-direct-methods
 :eql-specializer :eql-specializer-object
 ;; The rest
 :getpid :utf8-to-string :find-external-format :call-with-compilation-hooks :compiler-condition)

(import-from-host
 (lambda (name) (find-symbol name (funcall (host-symbol :gray-package-name))))
 :fundamental-character-output-stream :fundamental-character-input-stream
 :stream-write-char :stream-write-string :stream-line-column :stream-finish-output
 :stream-force-output :stream-read-char :stream-read-char-no-hang :stream-unread-char
 :stream-listen :stream-clear-input)

(defparameter *threads* (eq :spawn (funcall (host-symbol :preferred-communication-style)))
  "False in a Lisp that has none. Then single-thread.lisp does the work of ours.")

(defun host-title ()
  (format nil "~:[SWANK~;Slynk~]~@[ ~a~]"
          *slynk* (symbol-value (host-symbol :*swank-wire-protocol-version*))))

(defun send-event (connection event)
  "Send EVENT from any thread. SWANK's flow control is bypassed: it would leave a thread that
is not ours waiting for ever on a client that has gone."
  (let ((*emacs-connection* connection)
        (*send-counter* 0))
    (if *threads*
        (send-to-emacs event)
        (ignore-errors (send-to-emacs event))))) ; the next read finds the connection closed

(macrolet ((define ()
             `(defclass session-channel (,(host-symbol :channel))
                ((session :accessor channel-session)))))
  (define))

;; Slynk closes a connection's channels with a keyword that only its REPL's method accepts. The
;; error would stop the thread that admits and dismisses every client.
(when *slynk*
  (eval `(defmethod ,(host-symbol :close-channel) ((channel session-channel) &key force)
           (declare (ignore force))
           (call-next-method))))

(defun open-channel (session thread)
  "Have the host deliver a new channel's messages to THREAD. Return the channel's number."
  (let ((channel (if *slynk*
                     (make-slynk-channel thread)
                     (make-instance 'session-channel :thread thread))))
    (setf (channel-session channel) session)
    (funcall (host-symbol :channel-id) channel)))

(defun make-slynk-channel (thread)
  "MAKE-INSTANCE would give it a thread of Slynk's."
  (let ((channel (shared-initialize (allocate-instance (find-class 'session-channel)) t
                                    :thread thread)))
    ;; Slynk numbers each connection's channels from 1, and Emacs tells agents apart by number.
    (setf (slot-value channel (host-symbol :id)) (incf (get :swank-bridge :channels 0)))
    (eval `(push ,channel (,(host-symbol :channels))))
    channel))

(defun close-channel (number)
  (unless *slynk*                       ; whose channels go with their connection
    (let ((channels (host-symbol :*channels*)))
      (setf (symbol-value channels) (remove number (symbol-value channels) :key #'car)))))

(defun call-reading-source-as (external-format function)
  "Call FUNCTION while SWANK decodes source files as EXTERNAL-FORMAT.
On SBCL it would take them for Latin-1, count bytes for characters, and lose its way at a
non-ASCII character literal. Its cache of files belongs to SLIME, so we bring our own."
  (declare (ignorable external-format))
  #-sbcl (funcall function)
  #+sbcl (progv (list (host-symbol :*external-format-to-coding-system*)
                      (host-symbol :*source-file-cache*))
             (list `((,external-format "latin-1")
                     (:latin-1 "latin-1-unix")) ; in which it looks for a coding cookie
                   (make-hash-table :test #'equal))
           (funcall function)))
