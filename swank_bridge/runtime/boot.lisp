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

(defun hasten-swank-loader ()
  ;; SLIME asks for the contribs that it wants, and SWANK then loads their source.
  #-sbcl (setf (symbol-value (find-symbol "*CONTRIBS*" :swank-loader)) '())
  ;; ECL's compiler needs a C compiler and a minute. The source loads in a second.
  #+ecl (setf (fdefinition (find-symbol "COMPILE-FILES" :swank-loader))
              (lambda (files folder load quiet)
                (declare (ignore folder quiet))
                (when load (mapc #'load files)))))

(defun load-swank (folder)
  (say "loading SWANK, which is compiled the first time")
  (cond ((find-package :swank))
        (folder (load (concatenate 'string folder "/swank-loader.lisp"))
                (hasten-swank-loader)
                (call :swank-loader :init :quiet nil))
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
  ;; For its own debugging SWANK prints each message into a ring, several times over.
  (setf (symbol-value (intern "*ENABLE-EVENT-HISTORY*" :swank)) nil)
  ;; A person who joins gets the output of other threads, as after M-x slime.
  (setf (symbol-value (intern "*GLOBALLY-REDIRECT-IO*" :swank)) t))

(defun open-log (path)
  "Take hold of the log while it has a name. Later launches delete old ones."
  (declare (ignorable path))
  #+sbcl (ignore-errors
          (open (sb-ext:parse-native-namestring path) :direction :output :if-exists :append)))

(defun trim-log (log)
  "With no bridge to read the log, keep it from filling the disk."
  (declare (ignorable log))
  #+sbcl (ignore-errors
          (when (> (file-length log) (* 8 1024 1024))
            (call :sb-posix :ftruncate log 0))))

(defun leave (status)
  (finish-output)
  #+sbcl (sb-ext:exit :code status :timeout 2)
  #+(or ecl clisp) (ext:quit status)
  #+abcl (ext:quit :status status)
  #+ccl (ccl:quit status))

#+clisp
(defun serve-without-threads (keep)
  "A busy CLISP cannot watch standard input, so a shell does. It signals our process group where
we lead one, since no other process can take that number while the shell is in it."
  (unless keep
    (ext::launch "/bin/sh" :wait nil :input :terminal
                           :arguments (list "-c" "cat >/dev/null; kill -TERM -$0 || kill $0"
                                            (princ-to-string (os:process-id)))))
  ;; What the agent defines does not come from this file.
  (let ((*load-pathname* nil) (*load-truename* nil) (sys::*current-source-file* nil))
    ;; A signal may come just after the job that it was meant for has ended.
    (handler-bind ((sys::interrupt-condition #'continue))
      (call :swank-bridge-listener :serve-alone))))

;;; SBCL takes a second to compile the runtime's core, so the result is kept. The loader calls
;;; these by name, with *PACKAGE* the runtime's. Only the first bridge to connect uses them.

(defvar *cache* nil "The folder for compiled runtimes.")

#+sbcl
(defun cached-file (name type &optional (suffix ""))
  (sb-ext:parse-native-namestring
   (format nil "~a/~a-~36r~a.~a" *cache* name
           (sxhash (format nil "~a ~a ~a" (lisp-implementation-version) (machine-type)
                           (symbol-value (find-symbol "*SWANK-WIRE-PROTOCOL-VERSION*" :swank))))
           suffix type)))

#+sbcl
(defun load-cached (name)
  (let ((file (and *cache* (probe-file (cached-file name "fasl")))))
    (when file
      (setf *cache* nil)
      (rename-package *package* name)
      (handler-bind ((error (lambda (condition)
                              (delete-file file)
                              (error "~a was damaged, and has been removed. Try again. ~a"
                                     file condition))))
        (load file)))))

#+sbcl
(defun save-cached (name texts)
  (when *cache*
    (let* ((suffix (format nil "-~d" (call :swank/backend :getpid)))
           (source (cached-file name "lisp" suffix))
           (fasl (cached-file name "tmp" suffix))
           (target (cached-file name "fasl")))
      (setf *cache* nil)
      (ignore-errors
       (with-open-file (out source :direction :output :external-format :utf-8)
         (format out "~{~a~%~}" texts))
       (unless (nth-value 2 (compile-file source :output-file fasl :external-format :utf-8
                                                 :verbose nil :print nil))
         (rename-file fasl target)))
      (dolist (file (list source fasl))
        (ignore-errors (delete-file file))))))

(defun boot (&key swank listener secret keep log cache)
  (setf *cache* cache
        log (open-log log))
  (handler-case
      (let ((*package* (find-package :common-lisp-user)))
        (load-swank swank)
        (load listener)
        (prepare-for-background-work)
        (say "listening on port ~d" (first (call :swank-bridge-listener :start secret))))
    (error (condition)
      (say "~a" condition)
      (leave 1)))
  #+(and clisp (not mt)) (serve-without-threads keep)
  (loop while (ignore-errors (read-line *standard-input* nil)))
  (loop while (or keep (call :swank-bridge-listener :clients))
        do (sleep 0.2)
           (trim-log log))
  (leave 0))

(apply #'boot (read))
