;;; support.el --- Real SLIME and real SBCL for the tests  -*- lexical-binding: t; -*-

;; test_elisp.py runs these tests, and provides the folders and the program.

(require 'ert)
(require 'lisply-bridge)

(setq inferior-lisp-program "sbcl --noinform --no-userinit"
      slime-contribs '(slime-fancy)
      slime-repl-history-file (expand-file-name "history" temporary-file-directory)
      slime-kill-without-query-p t
      create-lockfiles nil
      make-backup-files nil
      lisply-bridge-program (getenv "TEST_PROGRAM"))

(defconst test-folder (file-name-directory load-file-name))
(defvar test-project nil)

(defmacro test-await (form)
  "Handle events until FORM is true, and return its value."
  `(let ((deadline (+ (float-time) 120)) value)
     (while (not (setq value ,form))
       (when (> (float-time) deadline) (ert-fail '("It never came about" ,form)))
       (accept-process-output nil 0.05))
     value))

(defun test-text (buffer)
  (with-current-buffer buffer (buffer-substring-no-properties (point-min) (point-max))))

(defun test-said-p (regexp)
  (string-match-p regexp (test-text (messages-buffer))))

(defun test-forget-messages ()
  (with-current-buffer (messages-buffer)
    (let ((inhibit-read-only t)) (erase-buffer))))

(defun test-lisp (code)
  "Evaluate CODE in the Lisp and return its value."
  (prog1 (slime-eval `(cl:eval (cl:read-from-string ,code)) "CL-USER")
    (test-settle)))

(defun test-slime ()
  "Start a Lisp as a person would, and wait for its REPL."
  (test-forget-messages)
  (slime)
  (test-await (test-said-p "^Connected\\.")))

(defun test-share (&optional command)
  "Call COMMAND or `lisply-bridge-start' in the project, and wait for the share."
  (test-forget-messages)
  (with-temp-buffer
    (setq default-directory (file-name-as-directory test-project))
    (funcall (or command #'lisply-bridge-start)))
  (test-await (test-said-p "Sharing SBCL"))
  (test-settle))

(defun test-settle ()
  "Wait until the Lisp has answered all that was sent."
  (test-await (and (not (seq-some #'slime-rex-continuations slime-net-processes))
                   ;; `slime-eval' leaves this timer, which fails on a closed connection.
                   (not (memq 'slime-process-available-input
                              (mapcar #'timer--function timer-list))))))

(defun test-file (name text)
  "Write TEXT to the project's file NAME, and return its full name."
  (let ((file (expand-file-name name test-project)))
    (make-directory (file-name-directory file) t)
    (write-region text nil file nil 0)
    file))

(defun test-call-in-project (function)
  (let* ((root (file-truename (make-temp-file "pairing" t)))
         (test-project (expand-file-name "prøject" root))
         (process-environment
          (cons (format "SWANK_BRIDGE_HOME=%s/state" root) process-environment)))
    (make-directory test-project)
    (test-forget-messages)
    (unwind-protect
        (with-temp-buffer
          (setq default-directory (file-name-as-directory test-project))
          (funcall function))
      (dolist (link lisply-bridge--links) (lisply-bridge--withdraw link))
      (test-settle)
      (delete-other-windows)
      (dolist (buffer (buffer-list))
        (when (or (buffer-file-name buffer) (string-prefix-p "*lisply-bridge" (buffer-name buffer)))
          (with-current-buffer buffer (set-buffer-modified-p nil))
          (kill-buffer buffer))))))

(defun test-end-lisps ()
  "End every Lisp that SLIME has started or is connected to."
  (dolist (connection slime-net-processes)
    (signal-process (slime-pid connection) 'KILL))
  (test-await (null slime-net-processes))
  (when-let ((process (get-buffer-process "*inferior-lisp*")))
    (delete-process process)))

(defmacro test-with-own-lisp (name &rest body)
  "Define the test NAME, whose BODY begins with no Lisp."
  (declare (indent 1))
  `(ert-deftest ,name ()
     (unwind-protect (test-call-in-project (lambda () ,@body))
       (test-end-lisps))))

(defmacro test-with-agent (name &rest body)
  "Define the test NAME, whose BODY has a shared image with agent 1 in it."
  (declare (indent 1))
  `(ert-deftest ,name ()
     (test-call-in-project
      (lambda ()
        (unless (slime-connected-p) (save-current-buffer (test-slime)))
        (test-share)
        (test-lisp (format "(or (and (find-package :swank-bridge-stand-in) t) (load %S))"
                           (expand-file-name "agent.lisp" test-folder)))
        (test-heard)
        (test-report '(:hello :name "claude"))
        ,@body))))

(defun test-report-as (agent &rest messages)
  "Have AGENT send MESSAGES, and wait until Emacs has dealt with them."
  (slime-eval `(swank-bridge-stand-in::report ,agent ',messages) "CL-USER"))

(defun test-report (&rest messages)
  (apply #'test-report-as 1 messages))

(defun test-heard ()
  "Return what the agents have been told since the last call."
  (test-settle)
  (slime-eval '(swank-bridge-stand-in::heard) "CL-USER"))

(defun test-request (operation &rest fields)
  "Request OPERATION with FIELDS.  Return the reply's text, or else its fields."
  (test-report `(:request :id 9 :operation ,operation ,@fields))
  (pcase-exhaustive (test-heard)
    (`((1 :reply :id 9 :result (:text ,text))) text)
    (`((1 :reply :id 9 . ,fields)) fields)))

(defun test-repl-enter (input)
  (with-current-buffer (slime-output-buffer)
    (goto-char (point-max))
    (insert input)
    (slime-repl-return))
  (test-settle))

(defmacro test-while-typing (input &rest body)
  "Run BODY with INPUT half typed at the REPL, and check that it stays so."
  (declare (indent 1))
  `(let ((repl (slime-output-buffer)))
     (with-current-buffer repl (goto-char (point-max)) (insert ,input) (backward-char))
     (unwind-protect
         (progn ,@body
                (with-current-buffer repl
                  (should (equal (slime-repl-current-input) ,input))
                  (should (= (point) (1- (point-max))))))
       (with-current-buffer repl (slime-repl-delete-current-input)))))
