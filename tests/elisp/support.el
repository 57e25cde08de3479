;;; support.el --- Real SLIME or SLY, and real SBCL, for the tests  -*- lexical-binding: t; -*-

;; test_elisp.py runs these tests, and provides the folders and the program.

(require 'ert)

(defconst test-sly (getenv "TEST_SLY") "The folder of SLY, if the tests are to use that.")

(when test-sly
  (add-to-list 'load-path test-sly)
  (require 'sly))

(require 'lisply-bridge)

(setq inferior-lisp-program "sbcl --noinform --no-userinit"
      slime-contribs '(slime-fancy)
      slime-repl-history-file (expand-file-name "history" temporary-file-directory)
      slime-kill-without-query-p t
      sly-kill-without-query-p t
      sly-mrepl-history-file-name (expand-file-name "sly-history" temporary-file-directory)
      sly-mrepl-pop-sylvester nil
      sly-db-focus-debugger t
      create-lockfiles nil
      make-backup-files nil
      lisply-bridge-program (getenv "TEST_PROGRAM"))

;; These do without the package's own adapter, which an older release lacks.

(defun ide-symbol (name)
  (let ((text (symbol-name name)))
    (if test-sly
        (intern (string-replace "sldb" "sly-db" (string-replace "slime" "sly" text)))
      name)))

(defmacro ide (name &rest arguments)
  "Call SLIME's function NAME, or SLY's, on ARGUMENTS."
  `(,(ide-symbol name) ,@arguments))

(defmacro ide-value (name) (ide-symbol name))

(defconst test-folder (file-name-directory load-file-name))
(defvar test-project nil)

(defmacro test-await (form)
  "Handle events until FORM is true, and return its value."
  `(let ((deadline (+ (float-time) (string-to-number (or (getenv "TEST_PATIENCE") "120"))))
         value)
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
  (prog1 (ide slime-eval `(cl:eval (cl:read-from-string ,code)) "CL-USER")
    (test-settle)))

(defun test-slime ()
  "Start a Lisp as a person would, and wait for its REPL."
  (test-forget-messages)
  (ide slime)
  (test-await (test-said-p "Connected\\."))
  (test-await-prompt))

(defun test-repl ()
  (if test-sly (sly-mrepl--find-buffer) (slime-output-buffer)))

(defun test-input-start ()
  (if test-sly (sly-mrepl--mark) slime-repl-input-start-mark))

(defun test-await-prompt ()
  "SLY's REPL has a channel of its own, so no pending request shows that it is busy."
  (when test-sly
    (test-await (and (test-repl) (string-suffix-p "> " (test-text (test-repl)))))))

(defun test-input ()
  (buffer-substring-no-properties (test-input-start) (point-max)))

(defun test-delete-input ()
  (delete-region (test-input-start) (point-max)))

(defun test-share (&optional command)
  "Call COMMAND or `lisply-bridge-start' in the project, and wait for the share."
  (test-forget-messages)
  (with-temp-buffer
    (setq default-directory (file-name-as-directory test-project))
    (funcall (or command #'lisply-bridge-start)))
  (test-await (test-said-p "Sharing SBCL"))
  (test-settle)
  (test-await (test-repl)))

(defun test-settle ()
  "Wait until the Lisp has answered all that was sent."
  (test-await (and (not (seq-some (ide-symbol 'slime-rex-continuations)
                                  (ide-value slime-net-processes)))
                   ;; `slime-eval' leaves this timer, which fails on a closed connection.
                   (not (memq (ide-symbol 'slime-process-available-input)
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
  (dolist (connection (ide-value slime-net-processes))
    (signal-process (ide slime-pid connection) 'KILL))
  (test-await (null (ide-value slime-net-processes)))
  (dolist (process (process-list))
    (when (string-prefix-p "inferior-lisp" (process-name process)) (delete-process process))))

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
        (unless (ide slime-connected-p) (save-current-buffer (test-slime)))
        (test-share)
        (test-lisp (format "(or (and (find-package :swank-bridge-stand-in) t) (load %S))"
                           (expand-file-name "agent.lisp" test-folder)))
        (test-heard)
        (test-report '(:hello :name "claude"))
        ,@body))))

(defun test-stand-in (name &rest arguments)
  (ide slime-eval `(cl:apply (cl:find-symbol ,name "SWANK-BRIDGE-STAND-IN") ',arguments) "CL-USER"))

(defun test-report-as (agent &rest messages)
  "Have AGENT send MESSAGES, and wait until Emacs has dealt with them."
  (test-stand-in "REPORT" agent messages))

(defun test-report (&rest messages)
  (apply #'test-report-as 1 messages))

(defun test-heard ()
  "Return what the agents have been told since the last call."
  (test-settle)
  (test-stand-in "HEARD"))

(defun test-request (operation &rest fields)
  "Request OPERATION with FIELDS.  Return the reply's text, or else its fields."
  (test-report `(:request :id 9 :operation ,operation ,@fields))
  (pcase-exhaustive (test-heard)
    (`((1 :reply :id 9 :result (:text ,text))) text)
    (`((1 :reply :id 9 . ,fields)) fields)))

(defun test-repl-type (input)
  "Enter INPUT at the REPL, without waiting for it to end."
  (with-current-buffer (test-repl)
    (goto-char (point-max))
    (insert input)
    (call-interactively (key-binding (kbd "RET")))))

(defun test-repl-enter (input)
  (test-repl-type input)
  (test-await-prompt)
  (test-settle))

(defun test-await-reading ()
  (with-current-buffer (test-repl)
    (test-await (or (bound-and-true-p slime-repl-read-mode)
                    (bound-and-true-p sly-mrepl--read-mark)))))

(defun test-debugger ()
  "Wait for a debugger, and return its buffer."
  (test-await (car (ide sldb-buffers))))

(defmacro test-while-typing (input &rest body)
  "Run BODY with INPUT half typed at the REPL, and check that it stays so."
  (declare (indent 1))
  `(let ((repl (test-repl)))
     (with-current-buffer repl (goto-char (point-max)) (insert ,input) (backward-char))
     (unwind-protect
         (progn ,@body
                (with-current-buffer repl
                  (should (equal (test-input) ,input))
                  (should (= (point) (1- (point-max))))))
       (with-current-buffer repl (test-delete-input)))))

(defun test-walk-away ()
  "Disconnect without leaving the debuggers."
  (dolist (buffer (ide sldb-buffers))
    (with-current-buffer buffer (setq kill-buffer-query-functions nil)))
  (ide slime-disconnect-all)
  (mapc #'kill-buffer (ide sldb-buffers)))
