;;;; The demo's program. It has two bugs, which the demo fixes in a copy of this file.

(defpackage #:shop
  (:use #:cl))

(in-package #:shop)

(declaim (optimize (debug 3)))

(defstruct order price quantity)

(defparameter *orders* '())

(defvar *postage* 5)

(defun goods (order)
  (* (order-price order) (order-quantity order)))

(defun total (order)
  (- (goods order) *postage*))

(defun revenue ()
  (loop for order in *orders* sum (goods order)))

(defun take-orders (count)
  "Stand in for a day's trade, in which one customer gives no quantity."
  (dotimes (n count (length *orders*))
    (push (make-order :price 4 :quantity (and (/= n 7) 3)) *orders*)))
