length-of-text: '(length "λ\\あ\"")'
print-ab: (progn (princ "a") (princ "b") 1)
print-5000-lines: (dotimes (i 5000) (princ (format "line %d\n" i)))
looks-unbalanced: '(progn ?\( ?( "a)" 1)'
fail: (error "boom")
# N is 21 in frame 0, and the caller adds 1 to what that frame returns.
fail-in-function: |
  (defun fails (n) (when (> n 0) (error "boom %s" n)) n)
  (+ 1 (fails 21))
stop-then-5: (progn (debug) 5)
sleep-then-7: (progn (sleep-for 1) 7)
spin: (while t)
define: |
  (defun twice (n) "Doubles N." (* 2 n))
  (defmacro doubled (n) `(twice ,n))
file-suffix: .el
file: |
  ;; λ😀 -*- lexical-binding: t -*-
  (defun in-file () (random 2))
  (defun calls-in-file () (list (in-file)))
load: (load "FILE" nil t)
