;;; lisply-swank-server.el --- The listener and its sessions  -*- lexical-binding: t; -*-

;;; Commentary:

;; All of this runs in the main thread, and none of it runs an agent's
;; code.  A client's first frame is compared with the secret, never read.

;;; Code:

(require 'bytecomp)
(require 'lisply-swank-guard)
(require 'lisply-swank-watch)

(defconst lisply-swank--version "0.1.0")

(defvar lisply-swank--listener nil)
(defvar lisply-swank--clients nil "The connections, with those that have no session yet.")
(defvar lisply-swank--ticker nil)

(defun lisply-swank--random-text ()
  "Return 48 hex digits from the system's source of randomness."
  (substring (secure-hash 'sha256 'iv-auto 32) 0 48))

(defvar lisply-swank--image-id (lisply-swank--random-text)
  "A random id, by which a bridge notices a new Emacs at the same address.")

(defun lisply-swank--lisp ()
  "Return the name and version of this Lisp."
  (format "GNU Emacs %s" emacs-version))

(defun lisply-swank--slime-secret ()
  "Return the first line of ~/.slime-secret, or nil."
  (ignore-errors
    (with-temp-buffer
      (insert-file-contents "~/.slime-secret")
      (and (not (eolp)) (buffer-substring (point) (line-end-position))))))

(defun lisply-swank--admits-p (process text)
  "Return non-nil if TEXT, the first frame from PROCESS, is a secret of ours."
  ;; Comparing digests takes a time that tells nothing of the secret.
  (cl-flet ((digest (text) (secure-hash 'sha256 (encode-coding-string text 'utf-8))))
    (member (digest text)
            (mapcar #'digest (remq nil (list (concat "agent " (process-get process 'secret))
                                             (lisply-swank--slime-secret)))))))


;;;; Sessions

(defun lisply-swank--keep-ticking ()
  "Wake the main thread for as long as a job is running.
Only then does it redisplay what jobs change, and see the timers they leave."
  (unless lisply-swank--ticker
    (setq lisply-swank--ticker
          (run-at-time lisply-swank--tick nil
                       (lambda ()
                         (setq lisply-swank--ticker nil)
                         (unless (cl-loop for session in lisply-swank--sessions
                                          always (cl-every #'lisply-swank--job-waiting
                                                           (lisply-swank--session-jobs session)))
                           (lisply-swank--keep-ticking)))))))

(defun lisply-swank--send-client-count ()
  "Tell each bridge how many others are here.
A bridge must not stop an Emacs that others use, and a busy one cannot be asked."
  (dolist (session lisply-swank--sessions)
    (lisply-swank--send
     (lisply-swank--session-process session)
     `(:channel-send 0 (:person :company :count ,(1- (length lisply-swank--sessions)))))))

(defun lisply-swank--open-session (process)
  "Give PROCESS a session, and return what the bridge must know of it."
  (unless (process-get process 'session)
    (push (lisply-swank--make-session :process process) lisply-swank--sessions)
    (process-put process 'session (car lisply-swank--sessions))
    (lisply-swank--send-client-count))
  (list :channel 1 :life lisply-swank--image-id :pid (emacs-pid) :lisp (lisply-swank--lisp)
        :server (concat "lisply-swank " lisply-swank--version)
        :capabilities '("debugger" "frame-locals" "frame-eval" "interrupt" "inspector" "describe"
                        "macroexpand" "definitions" "callers" "threads" "compile" "tests"
                        "undo")
        :signal (and (not (eq system-type 'windows-nt)) "SIGUSR2")))

(defun lisply-swank--dispatch (session kind id arguments)
  "Act on the message of KIND with ARGUMENTS, for the job of SESSION with this ID."
  (let ((job (cl-find id (lisply-swank--session-jobs session) :key #'lisply-swank--job-id)))
    (pcase kind
      (:start (apply #'lisply-swank--start-job session id arguments))
      ((guard (not job)))
      (:command (cl-callf append (lisply-swank--job-mailbox job) (list arguments))
                (lisply-swank--wake job))
      (:interrupt (lisply-swank--queue-action job 'interrupt))
      (:cancel (lisply-swank--queue-action job (or (car arguments) 'cancel))))
    (lisply-swank--keep-ticking)))

(defun lisply-swank--handle-event (process event)
  "Act on EVENT from PROCESS.  No form in it is evaluated."
  (pcase event
    (`(:emacs-rex ,form ,_ ,_ ,id)
     (lisply-swank--send
      process
      (list :return
            (pcase (car-safe form)
              ('swank:ping '(:ok :swank-bridge))
              ('swank-bridge:open-session (list :ok (lisply-swank--open-session process)))
              (_ '(:abort "This is Emacs Lisp, which serves only swank-bridge.")))
            id)))
    (`(:emacs-channel-send ,_ (,kind ,id . ,arguments))
     (lisply-swank--dispatch (process-get process 'session) kind id arguments))))


;;;; Connections

(defun lisply-swank--next-frame (process)
  "Return the text of the next whole frame from PROCESS, or nil."
  (when (memq process lisply-swank--clients)
    (with-current-buffer (process-get process 'input)
      (lisply-swank--take-frame (if (process-get process 'admitted) #xffffff 1024)))))

(defun lisply-swank--filter (process bytes)
  "Take BYTES from PROCESS.  Hang up if they break the protocol."
  (condition-case nil
      (let ((text nil) (read-circle nil))
        (with-current-buffer (process-get process 'input)
          (goto-char (point-max))
          (insert bytes))
        (while (setq text (lisply-swank--next-frame process))
          (cond ((process-get process 'admitted) (lisply-swank--handle-event process (read text)))
                ((lisply-swank--admits-p process text) (process-put process 'admitted t))
                (t (lisply-swank--hang-up process)))))
    (error (lisply-swank--hang-up process))))

(defun lisply-swank--hang-up (process)
  "Close the connection PROCESS, and cancel its jobs."
  (when (memq process lisply-swank--clients)
    (cl-callf2 delq process lisply-swank--clients)
    (delete-process process)
    (kill-buffer (process-get process 'input))
    (when-let* ((session (process-get process 'session)))
      (cl-callf2 delq session lisply-swank--sessions)
      (lisply-swank--send-client-count)
      (dolist (job (lisply-swank--session-jobs session))
        (lisply-swank--queue-action job 'cancel))
      (lisply-swank--kill-session-buffer session))))

(defun lisply-swank--kill-session-buffer (session)
  "Kill the buffer of SESSION, once no job of it is left to have it current."
  (let ((buffer (lisply-swank--session-buffer session)))
    (when (and (buffer-live-p buffer) (not (kill-buffer buffer)))
      (run-at-time 0.2 nil #'lisply-swank--kill-session-buffer session))))

(defun lisply-swank--accept (_listener process _message)
  "Take on the new connection PROCESS."
  (set-process-thread process main-thread)
  (set-process-query-on-exit-flag process nil)
  (with-current-buffer (generate-new-buffer " *lisply-swank input*" t)
    (set-buffer-multibyte nil)
    (process-put process 'input (current-buffer)))
  (push process lisply-swank--clients))

(defun lisply-swank--compile-hot-spots ()
  "Compile what is called for every character or cons, if loaded from source."
  (let ((byte-compile-warnings nil))
    (dolist (name '( lisply-swank--put-character lisply-swank-output
                     lisply-swank--plain-p lisply-swank--mentions-p
                     lisply-swank--symbols lisply-swank--used))
      (when (lisply-swank--interpreted-p (symbol-function name))
        (byte-compile name)))))

(defun lisply-swank--listen (port secret)
  "Serve those who know SECRET on loopback at PORT, or any if 0.  Return the port."
  (unless (featurep 'threads)
    (user-error "This Emacs was built without threads, which lisply-swank needs"))
  (setq lisply-swank--listener
        (make-network-process
         :name "lisply-swank" :server t :host "127.0.0.1" :family 'ipv4
         :service (if (zerop port) t port) :coding 'binary :noquery t
         :plist (list 'secret secret
                      'folder (if (file-remote-p default-directory) "~/" default-directory))
         :log #'lisply-swank--accept
         :filter #'lisply-swank--filter
         :sentinel (lambda (process _event)
                     (unless (process-live-p process)
                       (lisply-swank--hang-up process)))))
  (set-process-thread lisply-swank--listener main-thread)
  (lisply-swank--guard)
  (lisply-swank--watch-loads)
  (lisply-swank--compile-hot-spots)
  (process-contact lisply-swank--listener :service))

(defun lisply-swank--close ()
  "Stop listening, and hang up on every client."
  (when lisply-swank--listener
    (delete-process (cl-shiftf lisply-swank--listener nil)))
  (let ((sessions (copy-sequence lisply-swank--sessions)))
    (mapc #'lisply-swank--hang-up (copy-sequence lisply-swank--clients))
    (cl-loop repeat 100                 ; Jobs unwind while they are still guarded.
             while (cl-some #'lisply-swank--session-jobs sessions)
             do (sleep-for 0.02)))
  (setq lisply-swank--changes nil)
  (lisply-swank--unwatch-loads)
  (lisply-swank--unguard))

(provide 'lisply-swank-server)
;;; lisply-swank-server.el ends here
