;;;; What a Lisp that we launch loads first.
;;;;
;;;; The settings come on standard input, where other processes cannot read the secret. The
;;;; bridge then holds that pipe open, so end of file tells us that it has exited or was killed.

(cl:setf cl:*readtable* (cl:copy-readtable cl:nil)) ; LOAD puts the init file's back

(cl:defpackage #:swank-bridge-boot
  (:use #:common-lisp))

(cl:in-package #:swank-bridge-boot)

(defun call (package name &rest arguments)
  (apply (find-symbol (string name) package) arguments))

(defun say (control &rest arguments)
  (format t "~&swank-bridge: ~?~%" control arguments)
  (finish-output))

(defun speed-up-swank-loader ()
  "The loader also compiles all contribs, which takes as long as SWANK, and does not load them.
Have it only renew those that are compiled already. SWANK loads the source of any other on demand."
  (let* ((name (find-symbol "COMPILE-FILES" :swank-loader))
         (original (fdefinition name)))
    (declare (ignorable original))
    (setf (fdefinition name)
          (lambda (files folder load quiet)
            (declare (ignorable folder quiet))
            ;; ECL's compiler needs a C compiler and a minute. The source loads in a second.
            #+ecl (when load (mapc #'load files))
            #-ecl (flet ((wanted-p (file)
                           (or load (probe-file (call :swank-loader :binary-pathname file folder)))))
                    (funcall original (remove-if-not #'wanted-p files) folder load quiet))))))

(defun find-installed-system (name)
  "ocicl, if an init file has loaded it, would install a missing system into the project."
  (let ((switch (and (find-package :ocicl-runtime) (find-symbol "*DOWNLOAD*" :ocicl-runtime))))
    (progv (and switch (list switch)) '(nil)
      (call :asdf :find-system name nil))))

#+sbcl
(defun compile-runtime-in-child (request)
  "Fork a child that caches the runtime while we compile SWANK, and return its PID. The child has
no time to compile SWANK too, so it interprets that, and then loads the file REQUEST. If anything
fails, as a fork does among threads, the runtime is compiled when the bridge sends it."
  (let ((pid (ignore-errors (require :sb-posix) (call :sb-posix :fork))))
    (unless (eql pid 0)
      (return-from compile-runtime-in-child pid)))
  (unwind-protect
       (let* ((*standard-output* (make-broadcast-stream))
              (*error-output* *standard-output*)
              (file (sb-ext:parse-native-namestring request)))
         (setf (fdefinition (find-symbol "COMPILE-FILES" :swank-loader))
               (lambda (files &rest options)
                 (declare (ignore options))
                 (let ((sb-ext:*evaluator-mode* :interpret))
                   (mapc #'load files))))
         (ignore-errors
          (call :swank-loader :init :setup nil)
          (load file :external-format :utf-8)
          (delete-file file)))
    (sb-ext:exit :abort t)))

(defun load-swank-by-its-loader (folder request)
  (declare (ignorable request))
  (load (concatenate 'string folder "/swank-loader.lisp"))
  (let ((child #+sbcl (and request (compile-runtime-in-child request)) #-sbcl nil))
    (speed-up-swank-loader)
    (call :swank-loader :init :quiet nil)
    (when child
      (ignore-errors (call :sb-posix :waitpid child 0)))))

(defun load-swank (folder request)
  (say "loading SWANK, which is compiled the first time")
  (cond ((or (find-package :swank) (find-package :swank-bridge-listener))) ; a checkpoint of SLY's
        (folder (load-swank-by-its-loader folder request))
        ((ignore-errors (require "asdf") (find-installed-system "swank"))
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
  (when (find-package :swank)
    (setf (symbol-value (intern "*ENABLE-EVENT-HISTORY*" :swank)) nil)
    ;; A person who joins gets the output of other threads, as after M-x slime.
    (setf (symbol-value (intern "*GLOBALLY-REDIRECT-IO*" :swank)) t)))

(defun open-log (path)
  "Open the log now, since a later launch may delete its file."
  (declare (ignorable path))
  #+sbcl (ignore-errors
          (open (sb-ext:parse-native-namestring path) :direction :output :if-exists :append)))

(defun trim-log (log)
  "With no bridge to read the log, keep it from filling the disk."
  (declare (ignorable log))
  #+sbcl (ignore-errors
          (when (> (file-length log) (* 8 1024 1024))
            (call :sb-posix :ftruncate log 0))))

(defun quit-lisp (status)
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

;;; SBCL takes a second to compile the runtime's core, and as long for some parts, so the fasls
;;; are kept. The loader of any version calls these by name, with *PACKAGE* the runtime's.

(defvar *cache* nil "The folder for compiled runtimes.")
(defvar *first-bridge* t
  "True until the first bridge has connected. Loading a fasl names the package before it is
complete, which is safe only while no other bridge can look for it.")

#+sbcl
(defun cached-file (name control &rest arguments)
  "The path for the runtime NAME in this Lisp and SWANK, with a formatted ending."
  (sb-ext:parse-native-namestring
   (format nil "~a/~a-~36r~?" *cache* name
           (sxhash (format nil "~a ~a ~a" (lisp-implementation-version) (machine-type)
                           (symbol-value (find-symbol "*SWANK-WIRE-PROTOCOL-VERSION*" :swank))))
           control arguments)))

#+sbcl
(defun compile-and-load (texts target)
  "Compile and load TEXTS in turn, and return how many were loaded. If all were, their fasls are
joined in TARGET. Other processes see all of that file or none of it."
  (let* ((name (format nil "~a-~d" (pathname-name target) (call :swank/backend :getpid)))
         (source (make-pathname :name name :type "lisp" :defaults target))
         (fasl (make-pathname :type "tmp" :defaults source))
         (joined (make-pathname :type "all" :defaults source))
         (loaded 0))
    (ignore-errors
     (with-open-file (all (ensure-directories-exist joined) :direction :output
                                                            :element-type '(unsigned-byte 8))
       (dolist (text texts)
         (with-open-file (out source :direction :output :if-exists :supersede
                                     :external-format :utf-8)
           (write-string text out))
         (assert (not (nth-value 2 (compile-file source :output-file fasl :external-format :utf-8
                                                        :verbose nil :print nil))))
         (load fasl)
         (incf loaded)
         (with-open-file (in fasl :element-type '(unsigned-byte 8))
           (let ((bytes (make-array (file-length in) :element-type '(unsigned-byte 8))))
             (write-sequence bytes all :end (read-sequence bytes in))))))
     (rename-file joined target))
    (dolist (file (list source fasl joined) loaded)
      (ignore-errors (delete-file file)))))

#+sbcl
(defun delete-orphaned-parts (name)
  "The bridge deletes old cores. The folders of their parts go here."
  (dolist (folder (directory (merge-pathnames "SWANK-BRIDGE-*/" (sb-ext:parse-native-namestring
                                                                (format nil "~a/" *cache*)))
                             :resolve-symlinks nil))
    (unless (probe-file (make-pathname :name (first (last (pathname-directory folder)))
                                       :defaults (cached-file name ".fasl")))
      (ignore-errors (sb-ext:delete-directory folder :recursive t)))))

#+sbcl
(defun load-cached-core (name texts)
  "Load the core's fasl, compiling TEXTS if there is none. Return how many of them were loaded."
  (when (and *cache* (shiftf *first-bridge* nil))
    (rename-package *package* name)
    (let ((file (cached-file name ".fasl")))
      (cond ((probe-file file)
             (handler-bind ((error (lambda (condition)
                                     (delete-file file)
                                     (error "~a was damaged, and has been removed. Try again. ~a"
                                            file condition))))
               (load file))
             (length texts))
            (t (prog1 (compile-and-load texts file)
                 (delete-orphaned-parts name)))))))

#+sbcl
(defun load-cached-part (name part text)
  "Load PART's fasl, compiling TEXT if there is none. Return NIL if that fails."
  (when *cache*
    ;; Parts expand ASDF's macros, and an image may have loaded another ASDF than SBCL's.
    (let* ((asdf (ignore-errors (call :asdf :asdf-version)))
           (file (cached-file name "/~a~@[-~a~].fasl" part asdf)))
      (if (probe-file file)
          (handler-case (load file)
            (error () (ignore-errors (delete-file file)) nil))
          (plusp (compile-and-load (list text) file))))))

(defun load-start-up-file (file)
  "The user's own file. It may load a SWANK of its own, and must not read our standard input."
  (say "loading ~a" file)
  (let ((*standard-input* (make-concatenated-stream)))
    (load #+sbcl (sb-ext:parse-native-namestring file) #-sbcl file)))

(defun boot (&key swank listener secret keep log cache request load &allow-other-keys)
  "A checkpoint keeps this function, and a later bridge may give it more settings."
  (setf *cache* cache
        log (open-log log))
  (handler-case
      (let ((*package* (find-package :common-lisp-user)))
        (when load
          (load-start-up-file load))
        (load-swank swank request)
        (when listener                  ; a checkpoint has it already
          (load listener))
        (prepare-for-background-work)
        (say "listening on port ~d" (first (call :swank-bridge-listener :start secret))))
    (error (condition)
      (say "~a" condition)
      (quit-lisp 1)))
  #+(and clisp (not mt)) (serve-without-threads keep)
  (loop while (ignore-errors (read-line *standard-input* nil)))
  (loop while (or keep (call :swank-bridge-listener :clients))
        do (sleep 0.2)
           (trim-log log))
  (quit-lisp 0))

(apply #'boot (read))
