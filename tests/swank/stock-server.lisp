;;; A stock SWANK server for the client's tests. It prints its port, and ends with its input.

(load (merge-pathnames "swank-loader.lisp" (sb-posix:getenv "TEST_SWANK_FOLDER")))
(swank-loader:init)

;; Compiled files come from the real home; .slime-secret comes from the test's own.
(sb-posix:setenv "HOME" (sb-posix:getenv "TEST_HOME") 1)

(format t "~&port ~D~%" (swank:create-server :interface "127.0.0.1" :port 0 :dont-close t))
(finish-output)
(read-line *standard-input* nil)
(sb-ext:exit :abort t)
