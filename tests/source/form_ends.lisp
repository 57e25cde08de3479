;;;; For each file named on standard input, print where SBCL's reader ends its top-level forms.

(flet ((keep-form (in char count)
         (declare (ignore char count))
         (read-preserving-whitespace in t nil t)
         (read-preserving-whitespace in t nil t)))
  (let ((*readtable* (copy-readtable nil)))
    (set-dispatch-macro-character #\# #\+ #'keep-form)
    (set-dispatch-macro-character #\# #\- #'keep-form)
    (loop for name = (read-line *standard-input* nil)
          while name
          do (with-open-file (in (sb-ext:parse-native-namestring name) :external-format :latin-1)
               (format t "~{~d~^ ~}~%"
                       (handler-case (let ((*read-suppress* t))
                                       (loop until (eq in (read-preserving-whitespace in nil in))
                                             collect (file-position in)))
                         (error () '(-1))))))))
