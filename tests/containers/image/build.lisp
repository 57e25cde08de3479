;;;; Saves the core of the test image: sbcl --script build.lisp SWANK-FOLDER CORE

(require :asdf)
(require :sb-bsd-sockets)

(load (format nil "~a/swank-loader.lisp" (second sb-ext:*posix-argv*)))
(swank-loader:init :load-contribs t)
(load (merge-pathnames "lisply.lisp" *load-truename*))

(push 'lisply:start sb-ext:*init-hooks*)
(sb-ext:enable-debugger)
(sb-ext:save-lisp-and-die (third sb-ext:*posix-argv*))
