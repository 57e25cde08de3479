;;;; A SWANK listener on loopback that requires a secret and survives bad clients.
;;;;
;;;; SWANK's own listener stops for good at a port probe or a wrong secret. This one reads each
;;;; greeting on a thread of its own, and hands SWANK only the clients that pass. It is also where
;;;; Emacs and the agents' runtimes, of whatever version, find each other.
;;;;
;;;; lisply-bridge.el carries a copy of this file, which scripts/generate keeps current.

(defpackage #:swank-bridge-listener
  (:use #:common-lisp)
  (:export #:start #:stop #:clients #:serve-alone
           #:join #:leave #:set-mode #:tell #:offer
           #:*partners* #:*mode* #:*offers*))

(in-package #:swank-bridge-listener)

(defvar *socket* nil)
(defvar *port* nil)
(defvar *secret* nil)
(defvar *thread* nil)
(defvar *agents* '() "The agents' connections. SWANK's list holds only the people's.")
(defvar *lock* (swank/backend:make-lock :name "swank-bridge listener"))

(defmacro with-lock (&body body)
  `(swank/backend:call-with-lock-held *lock* (lambda () ,@body)))

(defun clients ()
  (append *agents* swank::*connections*))

;;; Pairing

(defvar *partners* '() "(connection . channel) of each Emacs that has joined, newest first.")
(defvar *mode* :free "What the person allows: :FREE, :PAUSED or :APPROVAL.")
(defvar *offers* '() "(thread . condition) of each debugger that is offered to the agents.")

(defun tell (agent message)
  "Give MESSAGE to the agent with this number or, if that is NIL, to all."
  (dolist (package (list-all-packages))
    (let ((hear (and (eql 0 (search "SWANK-BRIDGE-" (package-name package)))
                     (find-symbol "HEAR-PERSON" package))))
      (when (and hear (fboundp hear))
        (funcall hear agent message)))))

(defun announce ()
  (tell nil (list :partners :count (length *partners*) :mode *mode*))
  (loop for (connection . channel) in *partners*
        do (let ((swank::*emacs-connection* connection)
                 (swank::*send-counter* 0))
             (swank::send-to-emacs `(:channel-send ,channel (:mode ,*mode*))))))

(defun join (channel)
  "Have the agents report to this Emacs, on CHANNEL."
  (with-lock
    (pushnew 'forget swank::*connection-closed-hook*)
    (setf *partners* (acons swank::*emacs-connection* channel
                            (remove swank::*emacs-connection* *partners* :key #'car)))
    (announce)
    *mode*))

(defun leave (&optional (connection swank::*emacs-connection*))
  (with-lock
    (when (assoc connection *partners*)
      (unless (setf *partners* (remove connection *partners* :key #'car))
        (setf *mode* :free
              *offers* '()))
      (announce))))

(defun set-mode (mode)
  (check-type mode (member :free :paused :approval))
  (with-lock
    (setf *mode* mode)
    (announce)
    mode))

(defun offer ()
  "Offer the agents the debugger that this thread is in."
  (let ((thread (swank/backend:current-thread)))
    (with-lock
      (setf *offers* (acons thread swank::*swank-debugger-condition*
                            (remove-if (lambda (other)
                                         (or (eq other thread)
                                             (not (swank/backend:thread-alive-p other))))
                                       *offers* :key #'car))))
    (tell nil (list :offer :thread (swank/backend:thread-id thread)
                           :type (symbol-name (class-name
                                               (class-of swank::*swank-debugger-condition*)))))))

(defun forget (connection)
  (with-lock (setf *agents* (remove connection *agents*)))
  (leave connection))

;;; When SLIME leaves, SWANK points the global streams at the newest connection. If that has no
;;; REPL yet, they become NIL, and the next thread to print kills SBCL. Our hook runs before that.

(defun repl-symbol (name)
  (find-symbol (string name) :swank-repl))

(defun pass-on-global-streams (closed)
  (let ((holder (repl-symbol :*global-stdio-connection*))
        (successor (find-if #'swank::connection.user-output swank::*connections*)))
    (when (eq closed (symbol-value holder))
      (funcall (repl-symbol :revert-global-io-redirection))
      (set holder nil)
      (when successor
        (funcall (repl-symbol :maybe-redirect-global-io) successor)))))

(defun guard-global-streams ()
  (with-lock
    (unless (member 'pass-on-global-streams swank::*connection-closed-hook*)
      ;; The first REPL would add SWANK's own hook, in front of ours.
      (swank:swank-require :swank-repl)
      (pushnew (repl-symbol :update-redirection-after-close) swank::*connection-closed-hook*)
      (push 'pass-on-global-streams swank::*connection-closed-hook*))))

;;; Listening

(defun threads-p ()
  (eq (swank/backend:preferred-communication-style) :spawn))

(defun read-greeting (stream)
  "The first packet, if it comes soon and is short."
  (flet ((text (length)
           (let ((octets (make-array length :element-type '(unsigned-byte 8))))
             #+clisp (assert (socket:socket-status (cons stream :input) 2)) ; others are waiting
             (assert (= length (read-sequence octets stream)))
             (swank/backend:utf8-to-string octets))))
    (handler-case
        (progn (swank/backend:set-stream-timeout stream 10)
               (let ((length (parse-integer (text 6) :radix 16)))
                 (when (<= 1 length 1024)
                   (prog1 (text length)
                     (swank/backend:set-stream-timeout stream nil)))))
      (serious-condition () nil))))

(defun same-secret-p (given secret)
  "Compare in a time that does not tell how much was right."
  (and given secret
       (= (length given) (length secret))
       (zerop (reduce #'logior (map 'list (lambda (a b) (logxor (char-code a) (char-code b)))
                                    given secret)))))

(defun serve (connection)
  (if (threads-p)
      (swank::serve-requests connection)
      (swank::handle-requests connection))) ; SWANK would run a REPL on our standard input too

(defun admit (socket stream)
  (let ((greeting (read-greeting stream))
        (style (and (threads-p) :spawn)))
    (cond ((same-secret-p greeting (and *secret* (concatenate 'string "agent " *secret*)))
           ;; Made by hand, so that SWANK neither lists it nor resets the debugger hook.
           (let ((connection (funcall (if style
                                          'swank::make-multithreaded-connection
                                          'swank::make-singlethreaded-connection)
                                      :socket socket :socket-io stream :communication-style style
                                      ;; An agent has no use for a search of them for macros.
                                      :indentation-cache-packages (list-all-packages))))
             (with-lock (push connection *agents*))
             (serve connection)))
          ((or (same-secret-p greeting *secret*)
               (same-secret-p greeting (ignore-errors (swank::slime-secret))))
           (when style
             (ignore-errors (guard-global-streams))) ; this SWANK may have no contribs
           (serve (swank::make-connection socket stream style)))
          (t (close stream :abort t)))))

(defun accept (socket)
  (handler-case (swank/backend:accept-connection socket :external-format nil :buffering t)
    (error () (sleep 0.1))))            ; out of descriptors, perhaps

(defun accept-clients (socket)
  (loop while (eq socket *socket*)
        do (let ((stream (accept socket)))
             (when stream
               (ignore-errors
                (swank/backend:spawn (lambda () (ignore-errors (admit socket stream)))
                                     :name "swank-bridge greeter"))))))

(defun serve-alone ()
  "In a Lisp without threads, serve one client after another, for ever."
  (loop (let ((stream (accept *socket*)))
          (when stream
            (admit *socket* stream)))))

(defun start (secret)
  "Listen, unless we do already. Return the port and the secret that is in force."
  (with-lock
    (unless *socket*
      (let ((socket (swank/backend:create-socket "127.0.0.1" 0 :backlog 64)))
        (swank::init-log-output)
        (pushnew 'forget swank::*connection-closed-hook*)
        (setf *socket* socket
              *port* (swank/backend:local-port socket)
              *secret* secret
              *thread* (and (threads-p)
                            (swank/backend:spawn (lambda () (accept-clients socket))
                                                 :name "swank-bridge listener")))))
    (list *port* *secret*)))

(defun stop ()
  "Stop listening and send the agents away. People stay connected."
  (let ((socket (with-lock (shiftf *socket* nil))))
    (when socket
      (setf *secret* nil)
      (ignore-errors (swank/backend:kill-thread *thread*))
      (ignore-errors (swank/backend:close-socket socket))))
  (tell nil '(:withdrawn))
  (leave)
  ;; They leave when they hear that. One that has not, a moment later, is cut off.
  (let ((agents *agents*))
    (swank/backend:spawn (lambda ()
                           (sleep 0.5)
                           (dolist (connection (intersection agents *agents*))
                             (swank::close-connection connection nil nil)))
                         :name "swank-bridge disconnect"))
  nil)
