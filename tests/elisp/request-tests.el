;;; request-tests.el --- What an agent may ask of Emacs  -*- lexical-binding: t; -*-

(defun test-refused-p (regexp reply)
  (and (equal (plist-get reply :code) "bad-argument")
       (string-match-p regexp (plist-get reply :message))))

(test-with-agent context-tells-only-of-the-projects-lisp
  (should (string-match-p "no Lisp file" (test-request "context")))
  (let ((file (test-file "a.lisp" "(in-package :app)\n\n(defun f (x)\n  (* x 2))\n"))
        (transient-mark-mode t))
    (find-file file)
    (search-forward "(* ")
    (insert "3 ")
    (push-mark (line-beginning-position) t t)
    (dolist (other '("notes.txt" "../outside.lisp"))
      (find-file (test-file other ""))
      (insert "private"))
    (should (equal (test-request "context") (format "point: %s:4:8
package: app
form at point (lines 3-4):
(defun f (x)
  (* 3 x 2))
region (lines 4-4):
  (* 3 \nunsaved: %s" file file)))
    (with-current-buffer "a.lisp" (insert (make-string 50000 ?\()))
    (should (< (length (test-request "context")) 7000))))

(test-with-agent history-has-only-what-the-person-entered
  (dotimes (number 12) (test-repl-enter (format "(list %d)" number)))
  (test-repl-enter "(progn (print :noise) (values :one \"two\"))")
  (let ((lisply-bridge-echo-in-repl t))
    (test-report '(:job :id 1 :kind "eval" :code "(echoed)")))
  (test-while-typing "(half"
    (let ((history (test-request "history")))
      (should (string-prefix-p "CL-USER> (list 3)\n(3)\nCL-USER> (list 4" history))
      (should (string-suffix-p
               "(11)\nCL-USER> (progn (print :noise) (values :one \"two\"))\n:ONE\n\"two\"" history)))))

(test-with-agent history-leaves-out-answers-to-the-program
  (test-repl-type "(list (length (read-line)))")
  (test-await-reading)
  (test-repl-enter "password")
  (should (string-suffix-p "(list (length (read-line)))\n(8)" (test-request "history"))))

(test-with-agent show-moves-neither-point-nor-the-selected-window
  (find-file (test-file "a.lisp" (make-string 300 ?\n)))
  (let ((window (selected-window)))
    (dolist (line '(200 100))
      (should (equal (test-request "show" :file "a.lisp" :line line :text "Here") "Shown."))
      (should (eq (selected-window) window))
      (should (= (window-point window) (point) 1))
      (should (equal (mapcar #'window-point (window-list)) (list 1 line))))))

(test-with-agent show-runs-no-file-local-code
  (test-file "a.lisp" ";; -*- eval: (setq test-ran t); test-unsafe: 1; fill-column: 33 -*-\n")
  (let ((enable-local-variables :all) (enable-local-eval t))
    (should (equal (test-request "show" :file "a.lisp") "Shown.")))
  (with-current-buffer "a.lisp"
    (should (= fill-column 33))
    (should-not (or (boundp 'test-ran) (boundp 'test-unsafe)))))

(test-with-agent other-files-are-refused
  (make-symbolic-link (test-file "../outside.lisp" "") (expand-file-name "link.lisp" test-project))
  (test-file "notes.txt" "")
  (dolist (operation '("show" "unsaved" "refresh"))
    (dolist (file (list "../outside.lisp" "link.lisp" (concat test-project "2/a.lisp")))
      (should (test-refused-p "outside" (test-request operation :file file))))
    (should (test-refused-p "not a Lisp file" (test-request operation :file "notes.txt")))
    (should (test-refused-p "needs `file`" (test-request operation))))
  (let ((file-name-handler-alist `(("\\`/mock:" . ,(lambda (&rest _) (error "Handled"))))))
    (should (test-refused-p "outside" (test-request "show" :file "/mock:host:/a.lisp"))))
  (should (test-refused-p "no file" (test-request "show" :file "missing.lisp")))
  (should (equal (plist-get (test-request "eval" :text "(ignore)") :code) "unsupported")))

(test-with-agent refresh-keeps-point-and-unsaved-edits
  (find-file (test-file "a.lisp" "(one)\n(two)\n(three)\n"))
  (search-forward "(t")
  (should (equal (test-request "unsaved" :file "a.lisp") '(:result (:unsaved nil))))
  (set-file-times (test-file "a.lisp" "(first form)\n(two)\n(3)\n") (time-add nil 5))
  (should (equal (test-request "refresh" :file "a.lisp") "Refreshed."))
  (should (looking-at-p "wo)\n(3)"))
  (should (verify-visited-file-modtime))
  (should-not (buffer-modified-p))
  (insert "mine")
  (should (equal (test-request "unsaved" :file buffer-file-name) '(:result (:unsaved t))))
  (should (string-match-p "left alone" (test-request "refresh" :file "a.lisp")))
  (should (string-match-p "mine" (buffer-string))))

(test-with-agent a-message-is-shown
  (should (equal (test-request "message" :text "100%s done") "Delivered."))
  (should (test-said-p "claude: 100%s done"))
  (should (test-refused-p "needs `text`" (test-request "message"))))

(test-with-agent a-question-waits-for-the-person
  (test-report '(:job :id 1 :kind "eval" :code "(one)")
               '(:request :id 1 :operation "ask" :text "Round up?")
               '(:request :id 2 :operation "ask" :text "Never mind?") '(:withdraw :id 2))
  (should (equal lisply-bridge--mode-line "Lisply[1 agent, 1 asking, 1 running] "))
  (should-not (test-heard))
  (lisply-bridge-answer "Ja, bitte ✓")
  (should (equal (test-heard) '((1 :reply :id 1 :result (:text "Ja, bitte ✓")))))
  (should (string-match-p "Round up\\?\nYou: Ja" (test-text lisply-bridge--activity-name)))
  (should-error (lisply-bridge-answer "Again") :type 'user-error))
