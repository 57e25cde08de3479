(defsystem "shop"
  :components ((:file "shop")))

(defsystem "shop/tests"
  :depends-on ("shop" (:require "sb-rt"))
  :components ((:file "tests")))
