;;; slime_indent.el --- Indent files as SLIME does  -*- lexical-binding: t -*-

;; Each file named on standard input is rewritten in place.

(package-initialize)
(require 'slime)
(slime-setup '(slime-indentation))

(let (name)
  (while (setq name (ignore-errors (read-from-minibuffer "")))
    (with-temp-buffer
      (let ((coding-system-for-read 'utf-8-unix)
            (coding-system-for-write 'utf-8-unix)
            (inhibit-message t))
        (insert-file-contents name)
        (lisp-mode)
        (setq indent-tabs-mode nil)
        (indent-region (point-min) (point-max))
        (write-region nil nil name)))))

;;; slime_indent.el ends here
