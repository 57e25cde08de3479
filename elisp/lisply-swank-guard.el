;;; lisply-swank-guard.el --- Keeping jobs away from the person  -*- lexical-binding: t; -*-

;;; Commentary:

;; What serving changes in Emacs as a whole, and how that is undone.  The
;; advice acts only in a job's thread.

;;; Code:

(require 'lisply-swank-debug)

(defvar comp-enable-subr-trampolines)
(defvar native-comp-enable-subr-trampolines)

(defvar lisply-swank--undo nil "Functions that undo `lisply-swank--guard'.")


;;;; Advice

(defun lisply-swank--message (original control &rest arguments)
  "In a job, make output of CONTROL and ARGUMENTS.  Elsewhere call ORIGINAL."
  (cond ((not lisply-swank--job) (apply original control arguments))
        (control (let ((text (apply #'format-message control arguments)))
                   (unless (or inhibit-message (string-empty-p text))
                     (lisply-swank--capture-message text))
                   text))))

(defun lisply-swank--warn (original type text &rest more)
  "In a job, report the warning of TYPE with TEXT.  Else call ORIGINAL, with MORE."
  (if lisply-swank--job
      (lisply-swank-output :warnings (format "%s: %s\n" type text))
    (apply original type text more)))

(defun lisply-swank--debug (original &rest arguments)
  "In a job, stop it and show ARGUMENTS.  Elsewhere call ORIGINAL with them."
  (if lisply-swank--job
      (save-match-data (lisply-swank--break 'debug (cons 'debug (remq nil arguments))))
    (apply original arguments)))

(defun lisply-swank--sit-for (original seconds &rest more)
  "In a job, wait SECONDS without reading keys.  Else call ORIGINAL, with MORE."
  (if lisply-swank--job
      (progn (sleep-for seconds) t)
    (apply original seconds more)))

(defun lisply-swank--forbid-keys (&rest _)
  "In a job, refuse to read keys in a way that `inhibit-interaction' overlooks."
  (when lisply-swank--job
    (signal 'inhibited-interaction nil)))

(defun lisply-swank--cancel-outside (original &rest arguments)
  "Apply ORIGINAL to ARGUMENTS.  In a job, do so for the main thread's timers too."
  (when lisply-swank--job
    (apply #'lisply-swank--outside-job original arguments))
  (apply original arguments))

(defvar lisply-swank--outlives-bridge nil
  "Non-nil once a bridge has said that this Emacs is not its own.")

(defun lisply-swank--note-ownership (arguments)
  "Learn from the ARGUMENTS of an operation whether Emacs outlives its bridge."
  (when (plist-get arguments :guard-exit)
    (setq lisply-swank--outlives-bridge t)))

(add-hook 'lisply-swank--before-operation-functions #'lisply-swank--note-ownership)

(defun lisply-swank--guard-exit (original &rest arguments)
  "Apply ORIGINAL, which ends Emacs, to ARGUMENTS.
A job stops first, unless this Emacs is its agent's alone."
  (when (and lisply-swank--job
             (or (not noninteractive) lisply-swank--outlives-bridge (cdr lisply-swank--sessions)))
    (lisply-swank--with-restart "EXIT" "End Emacs, and with it the work of everybody in it."
      (lisply-swank--stop 'lisply-swank--guard-exit '(attempted-exit))))
  (let ((lisply-swank--job nil))
    (apply original arguments)))

(defun lisply-swank--in-job-p (&rest _)
  "Return non-nil in a job."
  lisply-swank--job)

(defconst lisply-swank--advice
  '((message :around lisply-swank--message)
    (display-warning :around lisply-swank--warn)
    (debug :around lisply-swank--debug)
    (sit-for :around lisply-swank--sit-for)
    (read-key :before lisply-swank--forbid-keys)
    (read-key-sequence :before lisply-swank--forbid-keys)
    (read-key-sequence-vector :before lisply-swank--forbid-keys)
    (recursive-edit :before lisply-swank--forbid-keys)
    ;; The native compiler's sentinel may run in a job, which cannot read its process.
    (comp-accept-and-process-async-output :before-until lisply-swank--in-job-p)
    (kill-emacs :around lisply-swank--guard-exit)
    ;; Natively compiled, these two would reach `kill-emacs' without its advice.
    (save-buffers-kill-emacs :around lisply-swank--guard-exit)
    (restart-emacs :around lisply-swank--guard-exit)
    (cancel-timer :around lisply-swank--cancel-outside)
    (cancel-function-timers :around lisply-swank--cancel-outside)))

(defun lisply-swank--advise ()
  "Add `lisply-swank--advice'."
  ;; A trampoline takes a C compiler, and seconds.
  (with-no-warnings
    (let ((comp-enable-subr-trampolines nil)
          (native-comp-enable-subr-trampolines nil))
      (pcase-dolist (`(,symbol ,how ,advice) lisply-swank--advice)
        (advice-add symbol how advice)
        (push (lambda () (advice-remove symbol advice)) lisply-swank--undo)))))


;;;; Timers

(defun lisply-swank--anchor-timers ()
  "Put a timer that does nothing at the head of each list of timers.
Jobs bind those variables, so Emacs 28 would undo a change of their
values, as `lisply-swank--settings' explains.  Behind a head that stays,
the lists change in place."
  (let ((anchor (timer-create)))
    (timer-set-time anchor -1)
    (timer-set-function anchor #'ignore)
    (timer-activate anchor t)           ; Marked as running, it is never due.
    (dolist (timer (list anchor (run-with-idle-timer -1 t #'ignore)))
      (push (lambda () (cancel-timer timer)) lisply-swank--undo))))


;;;; Signals

(defun lisply-swank--claim-signal ()
  "Make SIGUSR2 harmless outside jobs.  SIGUSR1 takes over its use, if free."
  (when (eq debug-on-event 'sigusr2)
    (setq debug-on-event (and (not (lookup-key special-event-map [sigusr1])) 'sigusr1))
    (push (lambda () (setq debug-on-event 'sigusr2)) lisply-swank--undo))
  (unless (lookup-key special-event-map [sigusr2])
    (define-key special-event-map [sigusr2] #'ignore)
    (push (lambda () (define-key special-event-map [sigusr2] nil)) lisply-swank--undo)))

(defun lisply-swank--set-quit-key (&optional key)
  "Have the terminal in which Emacs was started turn KEY, or no key, into SIGINT.
Emacs's handler for that signal takes the main thread to be the current
one, and corrupts a job that runs.  Read as a key, the quit key quits
just the same, as it does in every other kind of frame."
  (when-let* (((member "/dev/tty" (mapcar #'terminal-name (terminal-list))))
              (default-directory "/")
              (device (or (file-symlink-p "/proc/self/fd/0") ; On Linux, `ttname' is misspelt.
                          (alist-get 'ttname (process-attributes (emacs-pid)))))
              (setting (if key (string key) "undef")))
    (ignore-errors (call-process "stty" device nil nil "intr" setting "quit" setting))))

(defun lisply-swank--guard ()
  "Prepare Emacs for running jobs."
  (lisply-swank--advise)
  (lisply-swank--anchor-timers)
  (lisply-swank--claim-signal)
  (lisply-swank--set-quit-key)
  (add-hook 'suspend-resume-hook #'lisply-swank--set-quit-key)
  (push (lambda ()
          (remove-hook 'suspend-resume-hook #'lisply-swank--set-quit-key)
          (lisply-swank--set-quit-key (nth 3 (current-input-mode))))
        lisply-swank--undo))

(defun lisply-swank--unguard ()
  "Undo `lisply-swank--guard'."
  (while lisply-swank--undo
    (funcall (pop lisply-swank--undo))))

(provide 'lisply-swank-guard)
;;; lisply-swank-guard.el ends here
