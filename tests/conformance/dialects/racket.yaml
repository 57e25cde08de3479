length-of-text: '(string-length "λ\\あ\"")'
print-ab: (begin (display "a") (flush-output) (display "b") 1)
print-5000-lines: (for ([i 5000]) (printf "line ~a\n" i))
looks-unbalanced: '{begin #\( "a)" #| ) |# #;[2] 1}'
fail: (error "boom")
sleep-then-7: (begin (sleep 1) 7)
spin: (let loop () (loop))
read-line: (read-line)
define: (define (twice n) (* 2 n))
