;;; activity-tests.el --- Watching the agents and staying in charge  -*- lexical-binding: t; -*-

(defun test-activity ()
  "Return the activity buffer's text, without the times."
  (replace-regexp-in-string "^[0-9:]\\{8\\} " "" (test-text lisply-bridge--activity-name)))

(defun test-press (key &optional at)
  "Press KEY in the activity buffer, at the text AT or else at the end."
  (with-current-buffer lisply-bridge--activity-name
    (goto-char (point-max))
    (when at (search-backward at))
    (call-interactively (key-binding (kbd key)))))

(defun test-job (id code &rest fields)
  `(:job :id ,id :kind "eval" :code ,code ,@fields))

(test-with-agent interleaved-jobs-keep-to-their-entries
  (test-report (test-job 1 "(defun one ())" :package "APP") (test-job 2 "(two)")
               '(:output :id 1 :text "a") '(:output :id 2 :text "λ\n") '(:output :id 1 :text "b"))
  (should (equal lisply-bridge--mode-line "Lisply[1 agent, 2 running] "))
  (test-report '(:state :id 2 :state :stopped :text "Oops")
               '(:state :id 1 :state :finished :text "=> ONE"))
  (should (equal lisply-bridge--mode-line "Lisply[1 agent, 1 stopped] "))
  (test-report '(:job :id 2 :kind "debug" :code "abort")
               '(:state :id 2 :state :finished :text "Aborted" :error t))
  (should (equal (test-activity) "claude joined

claude eval 1 in APP
(defun one ())
ab
=> ONE

claude eval 2 [continued below]
(two)
λ
Oops

claude debug 2 [failed]
abort
Aborted

"))
  (with-current-buffer lisply-bridge--activity-name
    (search-backward "defun")
    (should (eq (get-text-property (point) 'face) 'font-lock-keyword-face))))

(test-with-agent jobs-reported-again-appear-once
  (let ((job (list (test-job 1 "(slow)") '(:state :id 1 :state :stopped :text "Oops"))))
    (apply #'test-report job)
    (apply #'test-report '(:hello :name "codex") job))
  (should (string-match-p "\\`claude joined\n\n.*\n(slow)\nOops\n\n\\'" (test-activity)))
  (test-report-as 2 '(:hello :name "codex"))
  (lisply-bridge-status)
  (should (string-match-p "2 agents\n  codex#1\n +stopped .*(slow)\n  codex#2"
                          (test-text lisply-bridge--status-name)))
  (test-report '(:left))
  (should (string-match-p "abandoned" (test-activity)))
  (should (string-match-p "1 agent\n  codex\n" (test-text lisply-bridge--status-name))))

(test-with-agent whoever-never-joined-is-not-seen-to-leave
  (test-report-as 2 '(:left))
  (should (equal (test-activity) "claude joined\n\n"))
  (should (equal lisply-bridge--mode-line "Lisply[1 agent] ")))

(test-with-agent the-buffer-follows-only-from-its-end
  (lisply-bridge-activity)
  (test-report (test-job 1 "(one)"))
  (should (= (window-point) (point-max)))
  (search-backward "one")
  (test-report '(:state :id 1 :state :finished :text "=> 1") (test-job 2 "(two)"))
  (should (looking-at-p "one")))

(test-with-agent the-buffer-is-bounded-and-may-be-killed
  (let ((lisply-bridge--activity-limit 1000))
    (apply #'test-report (cl-loop for id to 99 collect (test-job id (format "(job %d)" id))))
    (should (<= 500 (length (test-text lisply-bridge--activity-name)) 1000)))
  (test-report '(:state :id 0 :state :finished :text "=> 0"))
  (should (string-suffix-p "(job 99)\n\nclaude eval 0\n(job 0)\n=> 0\n\n" (test-activity)))
  (kill-buffer lisply-bridge--activity-name)
  (test-report '(:output :id 99 :text "late\n"))
  (should (equal (test-activity) "claude eval 99 [running]\n(job 99)\nlate\n\n")))

(test-with-agent bad-messages-leave-slime-working
  (let ((debug-on-error t))
    (test-report '(:job :id 1 :kind 7) '(:output :id 1 :text 7) '(:output :id 5 :text "")
                 '(:hello) '(:later :what 1) '(:state :id) 7))
  (test-report (test-job 2 "(fine)"))
  (should (string-match-p "(fine)" (test-activity))))

(test-with-agent keys-reach-the-job-at-point
  (test-report (test-job 1 "(one)") (test-job 2 "(two)") (test-job 3 "(three)")
               '(:state :id 3 :state :approval))
  (should (test-said-p "awaits approval.*(three)"))
  (test-press "i" "(one)")
  (test-press "k" "(two)")
  (test-press "d" "(one)")
  (should-error (test-press "y" "(one)") :type 'user-error)
  (test-press "y")
  (lisply-bridge-decline (propertize "Not \"now\"" 'face 'bold))
  (should (equal (test-heard) '((1 :interrupt :id 1) (1 :cancel :id 2) (1 :debug :id 1)
                                (1 :approve :id 3) (1 :decline :id 3 :reason "Not \"now\"")))))

(test-with-agent resuming-returns-to-approval
  (cl-flet ((after (&rest commands)
              (mapc #'funcall commands)
              (test-settle)
              (list (test-lisp "swank-bridge-listener:*mode*") lisply-bridge--mode-line)))
    (should (equal (after #'lisply-bridge-toggle-approval #'lisply-bridge-pause)
                   '(:paused "Lisply[1 agent, paused] ")))
    (should (equal (after #'lisply-bridge-resume) '(:approval "Lisply[1 agent, approval] ")))
    (should (equal (after #'lisply-bridge-pause #'lisply-bridge-toggle-approval
                          #'lisply-bridge-resume)
                   '(:free "Lisply[1 agent] ")))))

(test-with-agent half-typed-input-survives-echo-and-copy
  (let ((lisply-bridge-echo-in-repl t))
    (test-while-typing "(list 1"
      (test-report (test-job 1 "(+ 1\n2)") '(:state :id 1 :state :finished :text "=> 3"))
      (test-press "r")))
  (should (equal (car kill-ring) "(+ 1\n2)"))
  (should (string-match-p "^;; claude> (\\+ 1\n;;   2)\n;; claude: => 3\n+CL-USER> \\'"
                          (test-text (test-repl))))
  (test-press "r")
  (with-current-buffer (test-repl)
    (should (equal (test-input) "(+ 1\n2)"))
    (test-delete-input)))

(test-with-agent the-source-can-be-visited
  (let ((file (test-file "a.lisp" ";;; One\n(defun visited ())\n")))
    (test-lisp (format "(load (compile-file %S))" file))
    (test-report '(:job :id 1 :kind "edit" :code "(edited)" :file "a.lisp" :line 2)
                 (test-job 2 "(defun visited ())" :package "CL-USER"))
    (dolist (at '("(edited)" "(defun"))
      (test-press "v" at)
      (with-current-buffer (window-buffer)
        (should (equal (list buffer-file-name (line-number-at-pos)) (list file 2)))
        (kill-buffer)))))

(test-with-agent a-debugger-can-be-offered
  (ide slime-eval-async '(cl:error "Mine"))
  (with-current-buffer (test-debugger)
    (call-interactively (key-binding "O"))
    (test-await (test-said-p "Offered"))
    (let ((thread (ide-value slime-current-thread)))
      (ide sldb-quit)
      (test-await (null (ide sldb-buffers)))
      (with-temp-buffer
        (should (equal (test-heard) `((nil :offer :thread ,thread :type "SIMPLE-ERROR"))))))))
