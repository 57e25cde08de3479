;;;; Small functions that many files need.

(in-package #:swank-bridge-runtime)

(defun at-most (count sequence)
  (subseq sequence 0 (min count (length sequence))))

(defun prefix-p (prefix text)
  (and (<= (length prefix) (length text)) (string= prefix text :end2 (length prefix))))

(defun symbol-in (package name)
  "NIL if the image lacks PACKAGE, or that lacks NAME."
  (and (find-package package) (values (find-symbol (string name) package))))

(defun value-in (package name)
  (let ((symbol (symbol-in package name)))
    (and symbol (boundp symbol) (symbol-value symbol))))

(defun set-if-bound (package name value)
  (let ((symbol (symbol-in package name)))
    (when (and symbol (boundp symbol))
      (set symbol value))))

(defun live-package (package)
  "PACKAGE, or the current one if that has been deleted."
  (if (package-name package) package *package*))

(defun muffle (warning)
  "As MUFFLE-WARNING, but a warning that was only signalled is let through."
  (let ((restart (find-restart 'muffle-warning warning)))
    (when restart
      (invoke-restart restart))))

(defun closure (function start)
  "The items of START and all that FUNCTION, which lists an item's neighbours, reaches from them."
  (let ((seen '()))
    (labels ((visit (item)
               (unless (member item seen)
                 (push item seen)
                 (mapc #'visit (funcall function item)))))
      (mapc #'visit start))
    (reverse seen)))

(defun list-shape (list)
  "How many conses LIST has, and :PROPER, :DOTTED or :CIRCULAR."
  (let ((seen list) (power 1) (lap 0))  ; Brent's cycle detection
    (loop for count from 0
          for rest = list then (cdr rest)
          do (cond ((atom rest) (return (values count (if rest :dotted :proper))))
                   ((and (plusp count) (eq rest seen))
                    (return (values (+ lap (loop for early on list
                                                 for late on (nthcdr lap list)
                                                 until (eq early late)
                                                 count t))
                                    :circular)))
                   ((= lap power) (setf seen rest power (* 2 power) lap 0)))
             (incf lap))))

(defun sequence-size (object)
  "OBJECT's length if it is a vector or a proper list."
  (typecase object
    (vector (length object))
    (cons (multiple-value-bind (count shape) (list-shape object)
            (and (eq shape :proper) count)))))

(defun map-tree (function tree &optional (enter-p (constantly t)))
  "Call FUNCTION on TREE and on all that is in it, within bounds, since a literal may be circular."
  (let ((budget 20000))
    (labels ((walk (item depth)
               (funcall function item)
               #+sbcl (when (sb-int:comma-p item) (walk (sb-int:comma-expr item) (1+ depth)))
               (when (and (consp item) (< depth 100) (funcall enter-p item))
                 (loop for rest on item
                       while (plusp (decf budget))
                       do (walk (car rest) (1+ depth))))))
      (walk tree 0))))

(defun mentions-any-p (symbols tree)
  (map-tree (lambda (item) (when (member item symbols) (return-from mentions-any-p t))) tree)
  nil)
