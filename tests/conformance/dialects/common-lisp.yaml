length-of-text: '(length "λ\\あ\"")'
print-ab: (progn (princ "a") (finish-output) (princ "b") 1)
print-5000-lines: (dotimes (i 5000) (format t "line ~d~%" i))
looks-unbalanced: '(progn #\( "a)" #| ) |# 1)'
fail: (error "boom")
# N is 21 in frame 0, and the caller adds 1 to what that frame returns.
fail-in-function: |
  (defun fails (n) (declare (optimize (debug 3))) (when (plusp n) (error "boom ~a" n)) n)
  (+ 1 (fails 21))
stop-then-5: (progn (break) 5)
sleep-then-7: (progn (sleep 1) 7)
spin: (loop)
read-line: (values (read-line))
define: |
  (defun twice (n) "Doubles N." (* 2 n))
  (defmacro doubled (n) `(twice ,n))
file-suffix: .lisp
file: |
  ;; λ😀
  (defun in-file () (random 2))
  (defun calls-in-file () (list (in-file)))
load: (load (compile-file "FILE"))
