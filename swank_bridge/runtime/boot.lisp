;;;; What a Lisp that we launch loads first.
;;;;
;;;; The settings come on standard input, where other processes cannot read the secret. The
;;;; bridge then holds that pipe open, so its end tells us that the bridge is gone, however it went.

(cl:setf cl:*readtable* (cl:copy-readtable cl:nil)) ; LOAD puts the init file's back

(cl:defpackage #:swank-bridge-boot
  (:use #:common-lisp))

(cl:in-package #:swank-bridge-boot)

(defun call (package name &rest arguments)
  (apply (find-symbol (string name) package) arguments))

(defun say (control &rest arguments)
  (format t "~&swank-bridge: ~?~%" control arguments)
  (finish-output))

(defun load-swank (folder)
  (cond ((find-package :swank))
        (folder (load (concatenate 'string folder "/swank-loader.lisp"))
                (call :swank-loader :init))
        ((ignore-errors (require "asdf") (call :asdf :find-system "swank" nil))
         (call :asdf :load-system "swank"))
        (t (error "SWANK was not found."))))

(defun prepare-for-background-work ()
  ;; --disable-debugger made errors in init files fatal rather than a silent wait. From here on
  ;; an error that nobody is connected to see must only stop its own thread.
  #+sbcl (setf sb-ext:*invoke-debugger-hook* nil)
  ;; What threads print should reach the log without waiting for a newline.
  #+sbcl (setf sb-sys:*stdout* (sb-sys:make-fd-stream 1 :output t :buffering :none
                                                        :external-format '(:utf-8 :replacement #\?))
               sb-sys:*stderr* sb-sys:*stdout*)
  ;; A person who joins gets the output of other threads, as after M-x slime.
  (set (intern "*GLOBALLY-REDIRECT-IO*" :swank) t))

(defun trim-log (log)
  "With no bridge to read the log, keep it from filling the disk."
  (declare (ignorable log))
  #+sbcl (ignore-errors
          (when (> (with-open-file (in log) (file-length in)) (* 8 1024 1024))
            (call :sb-posix :truncate log 0))))

(defun leave (status)
  (finish-output)
  #+sbcl (sb-ext:exit :code status :timeout 2)
  #+(or ecl clisp) (ext:quit status)
  #+abcl (ext:quit :status status)
  #+ccl (ccl:quit status))

(defun boot (&key swank listener secret keep log)
  (handler-case
      (let ((*package* (find-package :common-lisp-user)))
        (load-swank swank)
        (load listener)
        (prepare-for-background-work)
        (say "listening on port ~d" (first (call :swank-bridge-listener :start secret))))
    (error (condition)
      (say "~a" condition)
      (leave 1)))
  (loop while (ignore-errors (read-line *standard-input* nil)))
  (loop while (or keep (call :swank-bridge-listener :clients))
        do (sleep 0.2)
           (trim-log log))
  (leave 0))

(apply #'boot (read))
