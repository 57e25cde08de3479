(in-package #:shop)

(sb-rt:deftest total-has-postage
    (total (make-order :price 4 :quantity 3))
  17)
