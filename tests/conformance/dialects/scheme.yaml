length-of-text: '(string-length "λ\\あ\"")'
print-ab: (begin (display "a") (force-output) (display "b") 1)
print-ab@mit-scheme: (begin (display "a") (flush-output) (display "b") 1)
print-ab@chez: (begin (display "a") (flush-output-port) (display "b") 1)
print-5000-lines: (do ((i 0 (+ i 1))) ((= i 5000)) (display "line ") (display i) (newline))
looks-unbalanced: '(begin #\( "a)" #| ) |# #;(2) 1) #;(3)'
fail: (error "boom")
fail@chez: (error 'fail "boom")
# N is 21 in frame 0, and the caller adds 1 to what that frame returns.
fail-in-function: |
  (define (fails n) (if (> n 0) (raise-it n)) n)
  (define (raise-it n) (error "fails" "boom" n))
  (+ 1 (fails 21))
sleep-then-7: (begin (sleep 1) 7)
sleep-then-7@mit-scheme: (begin (sleep-current-thread 1000) 7)
sleep-then-7@chez: (begin (sleep (make-time 'time-duration 0 1)) 7)
spin: (let loop () (loop))
read-line: (read-line)
read-line@guile: ((@ (ice-9 rdelim) read-line))
read-line@chez: (get-line (current-input-port))
define: (define (twice n) (* 2 n))
