length-of-text: '(count "λ\\あ\"")'
print-ab: (do (print "a") (flush) (print "b") 1)
print-5000-lines: (dotimes [i 5000] (println "line" i))
looks-unbalanced: '(do \( "a)" #_[2] 1)'
fail: (throw (ex-info "boom" {}))
sleep-then-7: (do (Thread/sleep 1000) 7)
spin: (loop [] (recur))
read-line: (read-line)
define: (defn twice [n] (* 2 n))
