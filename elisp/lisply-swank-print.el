;;; lisply-swank-print.el --- Printing in bounded space  -*- lexical-binding: t; -*-

;;; Commentary:

;; Any object, however long or circular, as text that fits in a reply.

;;; Code:

(require 'lisply-swank-job)

(defconst lisply-swank--text-limit 1000000 "The most characters in one result.")
(defconst lisply-swank--most-elements 20000 "How many elements of one sequence are printed.")

(defun lisply-swank--plain-p (object)
  "Return non-nil if OBJECT is a small tree, where #1= labels are only noise."
  (let ((budget 5000) (pending (list object)))
    (while (and pending (> (cl-decf budget) 0))
      (let ((next (pop pending)))
        (cond ((consp next) (push (cdr next) pending) (push (car next) pending))
              ((hash-table-p next) (setq budget 0))
              ((not (or (vectorp next) (recordp next))))
              ((> (length next) budget) (setq budget 0))
              (t (dotimes (index (length next)) (push (aref next index) pending))))))
    (> budget 0)))

(defun lisply-swank--print (object length level)
  "Return OBJECT printed, with LENGTH elements a list and LEVEL levels."
  (let ((print-circle (not (lisply-swank--plain-p object)))
        (print-length length)
        (print-level level)
        (print-quoted t))
    (condition-case problem
        (prin1-to-string object)
      (error (format "#<%s: printing it signalled %s>" (type-of object) (car problem))))))

(defun lisply-swank--cut (text limit)
  "Return TEXT, cut to LIMIT characters."
  (if (> (length text) limit) (concat (substring text 0 limit) "...") text))

(defun lisply-swank-brief (object &optional limit)
  "Return OBJECT on one line of at most LIMIT characters, by default 120."
  (let ((print-escape-newlines t)
        (print-escape-control-characters t)
        (limit (or limit 120)))
    (lisply-swank--cut
     (lisply-swank--print (if (stringp object) (lisply-swank--cut object limit) object) 12 4)
     limit)))

(defun lisply-swank--value-record (object)
  "Return OBJECT printed.  If only its start is, add its size and a handle."
  (let* ((size (if (arrayp object) (length object) (proper-list-p object)))
         (text (lisply-swank--print
                (if (stringp object) (lisply-swank--cut object lisply-swank--text-limit) object)
                lisply-swank--most-elements 100))
         (long (and size (not (stringp object)) (> size lisply-swank--most-elements))))
    `(:text ,(lisply-swank--cut text lisply-swank--text-limit)
            ,@(when (or long (> (length text) lisply-swank--text-limit))
                (list :handle (lisply-swank--hold object)
                      :size (cond ((stringp object) (format "a string of %d characters" size))
                                  (size (format "a %s of %d elements"
                                                (if (consp object) 'list (type-of object)) size))
                                  (t (format "a large %s" (type-of object))))
                      :ending (and size (> size 200) (not (char-table-p object))
                                   (substring (lisply-swank--print
                                               (cl-subseq object (if (stringp object) -200 -10))
                                               12 4)
                                              1)))))))

(defun lisply-swank-value-result (value)
  "Return the result of an operation that gives VALUE."
  (list :values (list (lisply-swank--value-record value))))

(defun lisply-swank-text-result (text)
  "Return the result of an operation that gives TEXT."
  (list :text (lisply-swank--cut text lisply-swank--text-limit)))

(provide 'lisply-swank-print)
;;; lisply-swank-print.el ends here
