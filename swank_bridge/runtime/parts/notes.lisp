;;;; Compiling, and the compiler's notes.
;;;;
;;;; Notes are written to the job's warnings as they come, so that an error later on does not
;;;; lose them. Only missed optimizations wait for the end. The compiler's other output is dropped.

(in-package #:swank-bridge-runtime)

(eval-when (:compile-toplevel :load-toplevel :execute)
  (require "asdf"))

(defparameter *most-notes* 200)

(defun note-field (condition name)
  (ignore-errors (funcall (host-symbol name) condition))) ; not every Lisp fills every slot

(defun note-place (condition stand-in)
  "STAND-IN is (temporary-file . name), if a temporary file is being compiled in place of NAME."
  (let ((place (first (places (lambda () (list (list (note-field condition :location))))))))
    (when (and stand-in (equal (getf place :file) (car stand-in)))
      (setf (getf place :file) (cdr stand-in)))
    place))

(defun note-message (condition)
  (let ((message (note-field condition :message)))
    (one-line (format nil "~a~@[ Hint: ~a~]"
                      (subseq message 0 (min 1500 (or (search "Stream: #<" message)
                                                      (length message))))
                      (convention :hint (note-field condition :original-condition))))))

(defun write-note (place severity message &optional (source (getf place :source)))
  (write-warning (format nil "~@[~a: ~]~(~a~): ~a~@[~%    ~a~]"
                         (and place (place-label place)) severity message source)))

(defun missed-optimization-p (message)
  (or (prefix-p "unable to " message) (prefix-p "forced to " message)))

(defun write-missed-optimizations (missed)
  "MISSED lists (place . message). SBCL makes a note for each transform that it tried on a form,
and they have one cause. The one that says what it did instead stands for all."
  (let ((places (remove-duplicates (mapcar #'car missed) :test #'equal :from-end t)))
    (loop for (place next) on places
          for messages = (mapcar #'cdr (remove place missed :key #'car :test-not #'equal))
          for message = (or (find-if (lambda (one) (prefix-p "forced" one)) messages)
                            (first messages))
          for first-try = (search "unable to " message)
          for second-try = (and first-try (search " unable to " message :start2 first-try))
          do (write-note place :note
                         (format nil "~a~[~:; (and ~:*~d more here)~]"
                                 (subseq message 0 second-try) (length (rest messages)))
                         (and (not (equal (getf place :source) (getf next :source)))
                              (getf place :source))))))

(defun write-without-comments (text)
  (with-input-from-string (in text)
    (loop for line = (read-line in nil)
          while line
          unless (or (string= "" (string-trim " " line)) (char= #\; (char line 0)))
            do (write-line line *error-output*))))

(defvar *caught-by-compiler* nil "The last error that the compiler turned into a note.")

(defun bound-for-debugger-p (condition)
  "SWANK makes a note of every error, also of one that is not the compiler's to handle."
  (and (typep condition 'error)
       #+sbcl (not (eq condition *caught-by-compiler*))
       #-sbcl (not *compile-file-pathname*)))

(defun call-collecting-notes (function &key stand-in (efficiency-notes t) own-file-p on-note)
  "Call FUNCTION. Return its value, the number of notes of each severity and of files, and the
files that it compiled. With OWN-FILE-P, style warnings of other files are only counted.
ON-NOTE is given the place, severity and message of each note."
  (let ((counts '())
        (missed '())
        (foreign 0)
        (files '())
        (noise (make-string-output-stream))
        (expand *macroexpand-hook*))
    (flet ((note (condition)
             (let ((severity (note-field condition :severity))
                   (original (note-field condition :original-condition)))
               (unless (or (eq severity :redefinition)
                           (muffled-by-default-p original)
                           (typep original 'uiop:compile-condition)
                           (bound-for-debugger-p original))
                 (if (and own-file-p (eq severity :style-warning) *compile-file-pathname*
                          (notany own-file-p
                                  (list *compile-file-pathname* *compile-file-truename*)))
                     (incf foreign)
                     (when (<= (incf (getf counts severity 0)) *most-notes*)
                       (let ((place (note-place condition stand-in))
                             (message (note-message condition)))
                         (when on-note
                           (funcall on-note place severity message))
                         (if (and place (eq severity :note) (missed-optimization-p message))
                             (push (cons place message) missed)
                             (write-note place severity message))))))))
           (silence (warning)
             (unless *compile-file-pathname* (muffle warning)))
           (watch-files (expander form environment)
             (let ((file *compile-file-truename*))
               (when (and file (not (member file files)))
                 (unless stand-in
                   (note-file-at-hand))
                 (push file files)
                 (tell *job* :doing :text (format nil "Compiling ~a" (file-namestring file)))))
             (funcall expand expander form environment)))
      (let ((value (unwind-protect
                        (let ((*error-output* noise)
                              #+ecl (*standard-output* noise)
                              (*compile-verbose* nil)
                              (*compile-print* nil)
                              (*load-verbose* nil)
                              (*macroexpand-hook* #'watch-files)
                              (*collecting-warnings* nil))
                          (handler-bind ((compiler-condition #'note))
                            (call-with-note-hooks #'silence function efficiency-notes)))
                     (write-missed-optimizations (reverse missed))
                     (write-without-comments (get-output-stream-string noise)))))
        (values value
                (list :files (length files)
                      :foreign foreign
                      :notes (loop for (severity count) on counts by #'cddr
                                   collect (list :severity severity :count count)))
                (reverse files))))))

#+sbcl
(defun replace-undecodable-bytes (condition)
  "To place a note, SWANK reads the file in the default encoding, which may not be its own."
  (when (loop for frame = (sb-di:top-frame) then (sb-di:frame-down frame)
              for name = (and frame (frame-function-name frame))
              repeat 40
                thereis (and (symbolp name) (string= name "SOURCE-PATH-FILE-POSITION")))
    (invoke-restart 'sb-impl::input-replacement
                    (map 'string #'code-char
                         (sb-impl::character-decoding-error-octets condition)))))

(defun call-with-note-hooks (silence function efficiency-notes)
  "SWANK passes each warning to outer handlers before it makes a note of it, and again after."
  (declare (ignorable efficiency-notes))
  (let ((noted nil) (*caught-by-compiler* nil))
    (handler-bind ((compiler-condition
                     (lambda (note) (setf noted (note-field note :original-condition))))
                   #+sbcl (sb-int:stream-decoding-error #'replace-undecodable-bytes)
                   (warning
                     (lambda (warning) (when (eq warning noted) (funcall silence warning)))))
      (call-with-compilation-hooks
       (lambda ()
         (handler-bind (#+sbcl ((or sb-c:compiler-error sb-c:fatal-compiler-error)
                                 (lambda (wrapper)
                                   (setf *caught-by-compiler*
                                         (sb-int:encapsulated-condition wrapper))))
                        #+sbcl (sb-ext:compiler-note
                                 (lambda (note) (unless efficiency-notes (muffle-warning note)))))
           (funcall function)))))))

(defun file-text (file &optional format)
  "FILE's text, and the first of FORMAT, UTF-8 and Latin-1 in which it can be read."
  (dolist (format (remove nil (list format (uiop:encoding-external-format :utf-8)))
                  (let ((latin-1 (find-external-format "iso-latin-1-unix")))
                    (values (decode-file file latin-1) latin-1)))
    (let ((text (ignore-errors (decode-file file format))))
      (when text
        (return (values text format))))))

(defun require-file (name)
  (or (uiop:file-exists-p (merge-pathnames (uiop:parse-native-namestring name)))
      (refuse :bad-argument "The image sees no file ~a. If its machine lacks the file, or has ~
                             another name for it, give the text to lisp_compile as code." name)))

(defparameter *unix-epoch* (encode-universal-time 0 0 0 1 1 1970 0))

(defun set-write-date (file date)
  (declare (ignorable file date))
  #+sbcl (let ((seconds (- date *unix-epoch*)))
           (sb-posix:utime file seconds seconds)))

(defun call-compiling-as (scratch path function)
  "Call FUNCTION, which compiles SCRATCH, so that code which asks for its file is told PATH."
  (let ((expand *macroexpand-hook*)
        (evaluate (get-dispatch-macro-character #\# #\.))
        (*readtable* (copy-readtable)))
    (flet ((enter ()
             (when (and path (equal *compile-file-truename* scratch))
               (setf *compile-file-pathname* path *compile-file-truename* path))))
      (set-dispatch-macro-character #\# #\.
                                    (lambda (&rest arguments) (enter) (apply evaluate arguments)))
      (let ((*macroexpand-hook* (lambda (&rest arguments) (enter) (apply expand arguments))))
        (funcall function)))))

(defun load-fasl-as (fasl path)
  "Load FASL so that, on SBCL, code which asks for its file is told PATH."
  (declare (ignorable path))
  (handler-bind (#+sbcl (sb-kernel:redefinition-warning #'muffle-warning))
    #-sbcl (load fasl :verbose nil)
    #+sbcl (with-open-file (in fasl :element-type '(unsigned-byte 8))
             (let ((*load-pathname* (or path fasl)) (*load-truename* (or path fasl))
                   (*package* *package*) (*readtable* *readtable*)
                   (sb-c::*policy* sb-c::*policy*)
                   (sb-c::*handled-conditions* sb-c::*handled-conditions*))
               (sb-fasl::load-as-fasl in nil nil)))))

(defun compile-text (text load name &key path on-note (around #'funcall))
  "Compile TEXT as if it were the file NAME, which is PATH if it exists. With LOAD, load the result:
as in SLIME, code with warnings is loaded, and code with errors is not. AROUND is given both steps."
  (uiop:with-temporary-file (:stream out :pathname scratch :type "lisp"
                             :external-format (uiop:encoding-external-format :utf-8))
    (write-string text out)
    :close-stream
    (when path
      (set-write-date scratch (file-write-date path)))
    (uiop:with-temporary-file (:pathname fasl :type (pathname-type (compile-file-pathname "x")))
      (flet ((compile-scratch ()
               (with-compilation-unit (:override t #+sbcl :source-namestring #+sbcl name)
                 (call-compiling-as
                  (truename scratch) path
                  (lambda ()
                    (compile-file scratch
                                  :output-file fasl
                                  :external-format (uiop:encoding-external-format :utf-8)))))))
        (multiple-value-bind (output record)
            (call-collecting-notes (lambda () (funcall around #'compile-scratch))
                                   :stand-in (cons (uiop:native-namestring (truename scratch)) name)
                                   :on-note on-note)
          (let ((broken (or (null output)
                            (find-if (lambda (severity) (member severity '(:error :read-error)))
                                     (getf record :notes) :key #'second))))
            (when (and load (not broken))
              (funcall around (lambda () (load-fasl-as output path))))
            (list* :loaded (and load (not broken)) :failed (and broken t) record)))))))

(defun add-tallies (a b)
  "The sum of two lists of (:severity S :count N)."
  (loop for severity in (remove-duplicates (mapcar #'second (append a b)) :from-end t)
        collect (list :severity severity
                      :count (loop for (nil other nil count) in (append a b)
                                   when (eq other severity) sum count))))
