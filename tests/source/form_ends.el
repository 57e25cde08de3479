;;; form_ends.el --- Where Emacs's reader ends top-level forms  -*- lexical-binding: t -*-

;; It prints a line for each file named on standard input.

(let (name)
  (while (setq name (ignore-errors (read-from-minibuffer "")))
    (with-temp-buffer
      (let ((coding-system-for-read 'utf-8-emacs-unix))
        (insert-file-contents name))
      (let ((size 0) ends)
        (condition-case nil
            (while t
              (let ((start (point)))
                (read (current-buffer))
                (setq size (+ size (length (encode-coding-region start (point)
                                                                 'utf-8-emacs-unix t))))
                (push size ends)))
          (end-of-file nil)
          (error (setq ends '(-1))))
        (princ (concat (mapconcat #'number-to-string (nreverse ends) " ") "\n"))))))

;;; form_ends.el ends here
