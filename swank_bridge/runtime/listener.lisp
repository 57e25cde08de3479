;;;; A listener on loopback, for SWANK or Slynk, that requires a secret and survives bad clients.
;;;;
;;;; SWANK's own listener stops for good at a port probe or a wrong secret. This one reads each
;;;; greeting on a thread of its own, and hands SWANK only the clients that pass. It is also where
;;;; Emacs and the agents' runtimes, of whatever version, find each other.
;;;;
;;;; lisply-bridge.el carries a copy of this file, which scripts/generate keeps current. It loads
;;;; that over an older version, so variables and exported functions must keep their meaning.

(defpackage #:swank-bridge-listener
  (:use #:common-lisp)
  (:export #:start #:stop #:clients #:serve-alone #:prepare-host
           #:join #:leave #:set-mode #:set-paused #:toggle-trust #:trust #:tell #:offer
           #:send-request #:withdraw-request #:requests #:value #:review #:find-source
           #:*partners* #:*mode* #:*offers*))

(in-package #:swank-bridge-listener)

;;; Hosts
;;;
;;; A host is :SWANK or :SLYNK. Agents use the one that this file was loaded through. The other is
;;; loaded beside it when a person needs it. Functions are called by SWANK's names.

(defun host-symbol (host name)
  (let ((name (string name)))
    (when (eq host :slynk)
      (setf name (or (second (assoc name '(("*SWANK-DEBUGGER-CONDITION*"
                                            "*SLYNK-DEBUGGER-CONDITION*")
                                           ("SLIME-SECRET" "SLY-SECRET"))
                                    :test #'string=))
                     name)))
    (loop for package in (list host (if (eq host :slynk) :slynk-backend :swank/backend))
            thereis (and (find-package package) (find-symbol name package)))))

(defun host-value (host name)
  (let ((symbol (host-symbol host name)))
    (and symbol (boundp symbol) (symbol-value symbol))))

(defun host-call (host name &rest arguments)
  (apply (host-symbol host name) arguments))

(defun current-host () (if (host-value :slynk :*emacs-connection*) :slynk :swank))
(defun current-connection () (host-value (current-host) :*emacs-connection*))

(defun host-of (connection)
  (if (typep connection (host-symbol :slynk :connection)) :slynk :swank))

(defvar *home* (current-host))

(defun call (name &rest arguments)
  (apply #'host-call *home* name arguments))

(defmacro quietly (&body body)
  `(let* ((*standard-output* (make-broadcast-stream))
          (*error-output* *standard-output*))
     ,@body))

(defun prepare-host (name loader &aux (host (intern name :keyword)))
  "Load the host NAME from the file LOADER if need be. Return true if the caller is using it."
  (unless (find-package host)
    (quietly
      (load loader)
      (funcall (find-symbol "INIT" (format nil "~a-LOADER" name)))
      ;; Both then send the output of other threads to the REPL, or neither does.
      (when (eq t (host-value *home* :*globally-redirect-io*))
        (set (intern "*GLOBALLY-REDIRECT-IO*" host) t))))
  (eq host (current-host)))

(defvar *socket* nil)
(defvar *port* nil)
(defvar *secret* nil)
(defvar *thread* nil)
(defvar *agents* '() "The agents' connections. The hosts' lists hold only the people's.")
(defvar *lock* (call :make-lock :name "swank-bridge listener"))

(defmacro with-lock (&body body)
  `(call :call-with-lock-held *lock* (lambda () ,@body)))

(defun clients ()
  (append *agents* (host-value :swank :*connections*) (host-value :slynk :*connections*)))

(defun ask-runtimes (name &rest arguments)
  "The value of the function NAME in each version of the runtime that has it."
  (loop for package in (list-all-packages)
        for symbol = (and (eql 0 (search "SWANK-BRIDGE-" (package-name package)))
                          (find-symbol name package))
        when (and symbol (fboundp symbol))
          collect (apply symbol arguments)))

;;; Who is here, and what they allow

(defvar *partners* '() "(connection . channel) of each Emacs that has joined, newest first.")
(defvar *mode* :free "What the person allows: :PAUSED, or else the same as *TRUST*.")
(defvar *trust* (if (eq *mode* :approval) :approval :free) ":FREE, :CAREFUL or :APPROVAL.")
(defvar *chosen* (not (eq *mode* :free)) "Whether a person has chosen the mode.")
(defvar *offers* '() "(thread . condition) of each debugger that is offered to the agents.")
(defvar *requests* '() "What people have sent and no agent has taken, oldest first.")
(defvar *values* '() "(number . object) of the agents' latest results.")
(defvar *count* 0 "The last number that was given to a request or a value.")

(defun tell (agent message)
  "Give MESSAGE to the agent with this number or, if that is NIL, to all."
  (ask-runtimes "HEAR-PERSON" agent message)
  nil)

(defun tell-partners (message)
  (loop for (connection . channel) in *partners*
        for host = (host-of connection)
        do (progv (list (host-symbol host :*emacs-connection*) (host-symbol host :*send-counter*))
               (list connection 0)
             (host-call host :send-to-emacs `(:channel-send ,channel ,message)))))

(defun announce ()
  ;; A bridge that does not know of :CAREFUL then asks about everything.
  (tell nil (list :partners :count (length *partners*) :requests (length *requests*)
                            :mode (if (eq *mode* :careful) :approval *mode*)
                            :careful (eq *mode* :careful)))
  (tell-partners (list :mode *mode*)))

(defun join (channel &rest modes)
  "Have the agents report to this Emacs, on CHANNEL. If no mode is chosen, set MODES in turn."
  (let ((connection (current-connection)))
    (with-lock
      (watch-closing (current-host))
      (setf *partners* (acons connection channel (remove connection *partners* :key #'car)))
      (unless *chosen*
        (mapc #'set-mode (remove :free modes)))
      (announce)
      *mode*)))

(defun leave (&optional (connection (current-connection)))
  "The mode and the requests belong to the image, and stay."
  (with-lock
    (when (assoc connection *partners*)
      (unless (setf *partners* (remove connection *partners* :key #'car))
        (setf *offers* '() *values* '()))
      (announce))))

(defun set-mode (mode)
  (check-type mode (member :free :careful :approval :paused))
  (with-lock
    (setf *mode* mode *chosen* t)
    (unless (eq mode :paused)
      (setf *trust* mode))
    (announce)
    mode))

(defun set-paused (paused)
  "Return the mode, and the one that holds when there is no pause."
  (with-lock (list (set-mode (if paused :paused *trust*)) *trust*)))

(defun trust () *trust*)

(defun toggle-trust (trust)
  (with-lock
    (setf *trust* (if (eq trust *trust*) :free trust))
    (set-paused (eq *mode* :paused))))

(defun forget (connection)
  (with-lock (setf *agents* (remove connection *agents*)))
  (leave connection)
  (unless (eq (host-of connection) *home*)
    (ask-runtimes "NOTE-CLOSED-GUEST" connection)))

(defun watch-closing (host)
  (pushnew 'forget (symbol-value (host-symbol host :*connection-closed-hook*))))

;;; What the person gives the agents

(defvar *hand-back* nil "In a debugger that an agent has handed over, the way to give it back.")

(defun note-offer ()
  "Mark this thread's debugger as offered, and return its condition."
  (let ((thread (call :current-thread))
        (condition (host-value (current-host) :*swank-debugger-condition*)))
    (with-lock
      (setf *offers* (acons thread condition
                            (remove-if (lambda (other)
                                         (or (eq other thread) (not (call :thread-alive-p other))))
                                       *offers* :key #'car))))
    condition))

(defun offer ()
  "Offer the agents the debugger that this thread is in."
  (when *hand-back*
    (funcall *hand-back*))
  (tell nil (list :offer :thread (call :thread-id (call :current-thread))
                         :type (symbol-name (class-name (class-of (note-offer)))))))

(defun send-request (text context &key debugger (object nil object-p))
  "Keep the person's TEXT until an agent takes it, and return its number. CONTEXT says what they
were looking at. With DEBUGGER, this thread's goes with it."
  (with-lock
    (when (>= (length *requests*) 100)
      (error "No agent has taken the last 100 requests."))
    (let ((request (list :id (incf *count*) :text text :context context
                         :thread (and debugger (call :current-thread))
                         :objects (and object-p (list object)))))
      (setf *requests* (append *requests* (list request)))
      (tell-partners `(:agent 0 (:sent :id ,*count* :text ,text)))
      (announce)
      (tell nil (list :sent :text text)))
    (when (and debugger (not *hand-back*)) ; last, so that no agent sees the offer alone
      (note-offer)))
  (when (and debugger *hand-back*)
    (funcall *hand-back*)))

(defun requests ()
  (loop for request in *requests* collect (subseq request 0 4)))

(defun withdraw-request (id)
  "Return true if no agent had taken it."
  (with-lock
    (let ((request (find id *requests* :key #'second)))
      (setf *requests* (remove request *requests*))
      (announce)
      (and request t))))

(defun take-requests (agent)
  (with-lock
    (dolist (request *requests*)
      (tell-partners `(:agent ,agent (:taken :id ,(second request)))))
    (prog1 (shiftf *requests* '())
      (announce))))

;;; What the person may look at

(defun keep-value (object)
  "Keep OBJECT among the last 50, and return the number that VALUE takes."
  (with-lock
    (setf *values* (acons (incf *count*) object (subseq *values* 0 (min 49 (length *values*)))))
    *count*))

(defun value (number &optional (otherwise nil otherwise-p))
  (let ((found (assoc number *values*)))
    (cond (found (cdr found))
          (otherwise-p otherwise)
          (t (error "That value is no longer kept.")))))

(defun review (command &rest arguments)
  "Have each runtime carry out a COMMAND about its changes, and append the lists that they give."
  (reduce #'append (apply #'ask-runtimes "REVIEW-FOR-PERSON" command arguments)))

(defun find-source (finder subject)
  "As SLIME's FINDER, for a name or a frame's number, but with the text of an agent's definition."
  (let* ((host (current-host))
         (found (funcall finder subject)))
    (flet ((mend (location)
             (let ((text (and (or (eq (first location) :error)
                                  (equal (second location) '(:file "<code>")))
                              (find-if #'identity
                                       (ask-runtimes
                                        "AGENTS-TEXT"
                                        (if (stringp subject)
                                            (host-call host :parse-symbol subject
                                                       (host-value host :*buffer-package*))
                                            (first (host-call host :compute-backtrace
                                                              subject (1+ subject)))))))))
               (if text `(:location (:source-form ,text) (:position 1) nil) location))))
      (if (stringp subject)
          (loop for (what location) in found collect (list what (mend location)))
          (mend found)))))

;;; When SLIME leaves, SWANK points the global streams at the newest connection. If that has no
;;; REPL yet, they become NIL, and the next thread to print kills SBCL. Our hook runs before that.

(defun repl-symbol (name)
  (find-symbol (string name) :swank-repl))

(defun pass-on-global-streams (closed)
  (let ((holder (repl-symbol :*global-stdio-connection*))
        (successor (find-if (host-symbol :swank :connection.user-output)
                            (host-value :swank :*connections*))))
    (when (eq closed (symbol-value holder))
      (funcall (repl-symbol :revert-global-io-redirection))
      (set holder nil)
      (when successor
        (funcall (repl-symbol :maybe-redirect-global-io) successor)))))

(defun guard-global-streams ()
  (symbol-macrolet ((hook (symbol-value (host-symbol :swank :*connection-closed-hook*))))
    (with-lock
      (unless (member 'pass-on-global-streams hook)
        ;; The first REPL would add SWANK's own hook, in front of ours.
        (quietly (host-call :swank :swank-require :swank-repl))
        (pushnew (repl-symbol :update-redirection-after-close) hook)
        (push 'pass-on-global-streams hook)))))

;;; Listening

(defun threads-p ()
  (eq (call :preferred-communication-style) :spawn))

(defun read-greeting (stream)
  "The first packet, if it comes soon and is short."
  (flet ((text (length)
           (let ((octets (make-array length :element-type '(unsigned-byte 8))))
             #+clisp (assert (socket:socket-status (cons stream :input) 2)) ; others are waiting
             (assert (= length (read-sequence octets stream)))
             (call :utf8-to-string octets))))
    (handler-case
        ;; SWANK's time-out does nothing on SBCL.
        (#+sbcl sb-sys:with-deadline #+sbcl (:seconds 10) #-sbcl progn
          (call :set-stream-timeout stream 10)
          (let ((length (parse-integer (text 6) :radix 16)))
            (when (<= 1 length 1024)
              (prog1 (text length)
                (call :set-stream-timeout stream nil)))))
      (serious-condition () nil))))

(defun same-secret-p (given secret)
  "Compare in a time that does not tell how much was right."
  (and given secret
       (= (length given) (length secret))
       (zerop (reduce #'logior (map 'list (lambda (a b) (logxor (char-code a) (char-code b)))
                                    given secret)))))

(defun serve (host connection)
  ;; Without threads, SERVE-REQUESTS would run a REPL on our standard input too.
  (host-call host (if (threads-p) :serve-requests :handle-requests) connection))

(defun admit-agent (socket stream style)
  "Made by hand, so that the host neither lists the connection nor resets the debugger hook."
  (let ((connection (call (if style :make-multithreaded-connection :make-singlethreaded-connection)
                          :socket socket :socket-io stream :communication-style style
                          ;; An agent has no use for a search of them for macros.
                          :indentation-cache-packages (list-all-packages))))
    (with-lock (push connection *agents*))
    (serve *home* connection)))

(defun admit-person (host socket stream style)
  (when (and style (eq host :swank))
    (ignore-errors (guard-global-streams))) ; this SWANK may have no contribs
  (let ((connection (host-call host :make-connection socket stream style)))
    (unless (eq host *home*)
      (host-call host :init-log-output)
      (with-lock (watch-closing host))
      (ask-runtimes "NOTE-NEW-GUEST"))
    (serve host connection)))

(defun admit (socket stream)
  (let ((greeting (read-greeting stream))
        (style (and (threads-p) :spawn)))
    (flet ((secret-after-p (word)
             (same-secret-p greeting (and *secret* (concatenate 'string word *secret*)))))
      (cond ((secret-after-p "agent ") (admit-agent socket stream style))
            ((secret-after-p "swank ") (admit-person :swank socket stream style))
            ((secret-after-p "slynk ") (admit-person :slynk socket stream style))
            ((or (secret-after-p "")
                 (same-secret-p greeting (ignore-errors (call :slime-secret))))
             (admit-person *home* socket stream style))
            (t (close stream :abort t))))))

(defun accept (socket)
  (handler-case (call :accept-connection socket :external-format nil :buffering t)
    (error () (sleep 0.1))))            ; out of descriptors, perhaps

(defun accept-clients (socket)
  (loop while (eq socket *socket*)
        do (let ((stream (accept socket)))
             (when stream
               (ignore-errors
                (call :spawn (lambda () (ignore-errors (admit socket stream)))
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
      (let ((socket (call :create-socket "127.0.0.1" 0 :backlog 64)))
        (call :init-log-output)
        (watch-closing *home*)
        (setf *socket* socket
              *port* (call :local-port socket)
              *secret* secret
              *thread* (and (threads-p)
                            (call :spawn (lambda () (accept-clients socket))
                                  :name "swank-bridge listener")))))
    (list *port* *secret*)))

(defun stop (&optional keep-listening)
  "Send the agents away, and lift the mode. People stay connected.
An image that nobody could otherwise reach again should KEEP-LISTENING."
  (let ((socket (and (not keep-listening) (with-lock (shiftf *socket* nil))))
        (agents *agents*))
    (when socket
      (setf *secret* nil)
      (ignore-errors (call :kill-thread *thread*))
      (ignore-errors (call :close-socket socket)))
    (tell nil '(:withdrawn))
    (setf *mode* :free *trust* :free *chosen* nil)
    (leave)
    ;; They leave when they hear that. One that has not, a moment later, is cut off.
    (call :spawn (lambda ()
                   (sleep 0.5)
                   (dolist (connection (intersection agents *agents*))
                     (call :close-connection connection nil nil)))
          :name "swank-bridge disconnect"))
  nil)

(defparameter *version* 2 "Raise this with each change that Emacs relies on. It is set last.")
