(declaim (optimize (debug 3)))

(defstruct item name price quantity)

(defparameter *order*
  (list (make-item :name "tea" :price 4 :quantity 3)
        (make-item :name "teapot" :price 25)
        (make-item :name "cup" :price 5 :quantity 2)))

(defun line-total (item)
  (* (item-price item) (item-quantity item)))

(defun total (items)
  (loop for item in items sum (line-total item)))
