(defun line-total (item) (* (item-price item) (or (item-quantity item) 1)))
