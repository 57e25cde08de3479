;;;; Finding the dependencies that a system does not use.

(in-package #:swank-bridge-runtime)
