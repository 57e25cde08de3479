;;;; Finding every mention of a symbol in the project.

(in-package #:swank-bridge-runtime)
