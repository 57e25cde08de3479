;;; puppet.el --- An Emacs that does what a test says  -*- lexical-binding: t; -*-

;; Each line from the test is a JSON string that holds a form.  The answer is a line of JSON.

(require 'json)

(defvar puppet-input "")
(defvar puppet-faults nil "What SLIME's event loop has choked on.")

(advice-add (ide-symbol 'slime-dispatch-event) :around
            (lambda (dispatch &rest arguments)
              (condition-case error (apply dispatch arguments)
                (error (push (error-message-string error) puppet-faults)))))

(defun puppet-repl (input)
  "Type INPUT at the REPL, and return what the REPL then shows behind it."
  (let ((start (with-current-buffer (test-repl) (point-max))))
    (test-repl-enter input)
    (substring (test-text (test-repl)) (+ start (length input)))))

(defun puppet-restart (name)
  "Take the restart called NAME in the debugger."
  (with-current-buffer (test-debugger)
    (ide sldb-invoke-restart (cl-position name (ide-value sldb-restarts)
                                         :key #'car :test #'equal))))

(defun puppet-serve (port)
  (let ((test (make-network-process
               :name "test" :host "127.0.0.1" :service port :coding 'utf-8
               :filter (lambda (_ text) (setq puppet-input (concat puppet-input text))))))
    (while (process-live-p test)
      (if (not (string-suffix-p "\n" puppet-input))
          (accept-process-output nil 0.05)
        (let* ((code (json-parse-string (cl-shiftf puppet-input "")))
               (answer (condition-case error
                           (let ((value (save-current-buffer (eval (read code) t))))
                             (list :value (if (stringp value) value (format "%S" value))))
                         (error (list :error (format "%S" error))))))
          (process-send-string test (concat (json-encode answer) "\n")))))))
