;;; lisply-swank-wire.el --- SWANK's frames  -*- lexical-binding: t; -*-

;;; Commentary:

;; A frame is six hex digits that count the payload's UTF-8 bytes, then
;; the payload.  Nothing here does I/O.

;;; Code:

(defun lisply-swank--write (datum)
  "Return DATUM as Common Lisp text: strings, integers, symbols and lists.
This is called while a job prints, and `prin1' is not reentrant."
  (cond ((stringp datum)
         (concat "\"" (string-replace "\"" "\\\"" (string-replace "\\" "\\\\" datum)) "\""))
        ((integerp datum) (number-to-string datum))
        ((symbolp datum) (symbol-name datum))
        (t (concat "(" (mapconcat #'lisply-swank--write datum " ") ")"))))

(defun lisply-swank--frame (datum)
  "Return the bytes of the frame that carries DATUM."
  (let ((payload (encode-coding-string (lisply-swank--write datum) 'utf-8-unix t)))
    (when (> (length payload) #xffffff)
      (error "The reply does not fit in a SWANK frame"))
    (concat (format "%06x" (length payload)) payload)))

(defun lisply-swank--take-frame (limit)
  "Remove the first frame from this unibyte buffer, and return its text.
Return nil if it is not whole yet.  One of more than LIMIT bytes is an error."
  (when (>= (buffer-size) 6)
    (let* ((header (buffer-substring 1 7))
           (size (and (string-match-p "\\`[[:xdigit:]]+\\'" header)
                      (string-to-number header 16))))
      (unless (and size (<= size limit))
        (error "Not a SWANK frame"))
      (when (>= (buffer-size) (+ 6 size))
        (decode-coding-string (substring (delete-and-extract-region 1 (+ 7 size)) 6)
                              'utf-8-unix t)))))

(provide 'lisply-swank-wire)
;;; lisply-swank-wire.el ends here
