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
    (one-line (subseq message 0 (min 1500 (or (search "Stream: #<" message) (length message)))))))

(defun write-note (place severity message &optional (source (getf place :source)))
  (write-warning (format nil "~@[~a: ~]~(~a~): ~a~@[~%    ~a~]"
                         (and place (place-label place)) severity message source)))

(defun missed-optimization-p (message)
  (or (text-at-p "unable to " message 0) (text-at-p "forced to " message 0)))

(defun write-missed-optimizations (missed)
  "MISSED lists (place . message). SBCL makes a note for each transform that it tried on a form,
and they have one cause. The one that says what it did instead stands for all."
  (let ((places (remove-duplicates (mapcar #'car missed) :test #'equal :from-end t)))
    (loop for (place next) on places
          for messages = (mapcar #'cdr (remove place missed :key #'car :test-not #'equal))
          for message = (or (find-if (lambda (one) (text-at-p "forced" one 0)) messages)
                            (first messages))
          for first-try = (search "unable to " message)
          for second-try = (and first-try (search " unable to " message :start2 first-try))
          do (write-note place :note
                         (format nil "~a~[~:; (and ~:*~d more here)~]"
                                 (subseq message 0 second-try) (length (rest messages)))
                         (and (not (equal (getf place :source) (getf next :source)))
                              (getf place :source))))))

(defun compiling-outside-p (folders)
  "True while a file that is in none of FOLDERS is being compiled."
  (and *compile-file-pathname*
       (loop for file in (list *compile-file-pathname* *compile-file-truename*)
             never (find-if (lambda (folder)
                              (uiop:string-prefix-p folder (uiop:native-namestring file)))
                            folders))))

(defun write-without-comments (text)
  (with-input-from-string (in text)
    (loop for line = (read-line in nil)
          while line
          unless (or (string= "" (string-trim " " line)) (char= #\; (char line 0)))
            do (write-line line *error-output*))))

(defun call-collecting-notes (function &key stand-in (efficiency-notes t) own-folders)
  "Call FUNCTION. Return its value, the number of notes of each severity and of files, and the
files that it compiled. With OWN-FOLDERS, style warnings from elsewhere are only counted."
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
                           (and (typep original 'error) (not *compile-file-pathname*)))
                 (if (and own-folders (eq severity :style-warning)
                          (compiling-outside-p own-folders))
                     (incf foreign)
                     (when (<= (incf (getf counts severity 0)) *most-notes*)
                       (let ((place (note-place condition stand-in))
                             (message (note-message condition)))
                         (if (and place (eq severity :note) (missed-optimization-p message))
                             (push (cons place message) missed)
                             (write-note place severity message))))))))
           (silence (warning)
             (unless *compile-file-pathname*
               (let ((muffle (find-restart 'muffle-warning warning)))
                 (when muffle (invoke-restart muffle)))))
           (watch-files (expander form environment)
             (let ((file *compile-file-truename*))
               (when (and file (not (member file files)))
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
                    (map 'string #'code-char (sb-impl::character-decoding-error-octets condition)))))

(defun call-with-note-hooks (silence function efficiency-notes)
  "SWANK passes each warning to outer handlers before it makes a note of it, and again after."
  (declare (ignorable efficiency-notes))
  (let ((noted nil))
    (handler-bind ((compiler-condition
                     (lambda (note) (setf noted (note-field note :original-condition))))
                   #+sbcl (sb-int:stream-decoding-error #'replace-undecodable-bytes)
                   (warning
                     (lambda (warning) (when (eq warning noted) (funcall silence warning)))))
      (call-with-compilation-hooks
       (lambda ()
         (handler-bind (#+sbcl (sb-ext:compiler-note
                                 (lambda (note) (unless efficiency-notes (muffle-warning note)))))
           (funcall function)))))))

(defun compile-and-load (file load &optional stand-in)
  "Leave no compiled file behind. As in SLIME, code with warnings is loaded; with errors, not."
  (uiop:with-temporary-file (:pathname fasl :type (pathname-type (compile-file-pathname "x")))
    (multiple-value-bind (output record)
        (call-collecting-notes
         (lambda ()
           (with-compilation-unit (:override t #+sbcl :source-namestring #+sbcl (cdr stand-in))
             (compile-file file :output-file fasl :external-format (file-encoding file))))
         :stand-in stand-in)
      (let ((broken (or (null output)
                        (find-if (lambda (severity) (member severity '(:error :read-error)))
                                 (getf record :notes) :key #'second))))
        (when (and load (not broken))
          (handler-bind (#+sbcl (sb-kernel:redefinition-warning #'muffle-warning))
            (load output :verbose nil)))
        (list* :loaded (and load (not broken)) :failed (and broken t) record)))))

(defun file-encoding (file)
  (let ((utf-8 (uiop:encoding-external-format :utf-8)))
    (if (ignore-errors (uiop:read-file-string file :external-format utf-8))
        utf-8
        (find-external-format "iso-latin-1-unix"))))

(defun file-text (file)
  (uiop:read-file-string file :external-format (file-encoding file)))

(defun require-file (name)
  (or (uiop:file-exists-p (merge-pathnames (uiop:parse-native-namestring name)))
      (refuse :bad-argument "The image sees no file ~a." name)))

(defun compile-text (text load name &optional date)
  "Compile TEXT as if it were the file NAME, written at DATE."
  (uiop:with-temporary-file (:stream out :pathname file :type "lisp"
                             :external-format (uiop:encoding-external-format :utf-8))
    (write-string text out)
    :close-stream
    (when date
      (set-write-date file date))
    (compile-and-load file load (cons (uiop:native-namestring (truename file)) name))))

(defun set-write-date (file date)
  (declare (ignorable file date))
  #+sbcl (let ((seconds (- date (encode-universal-time 0 0 0 1 1 1970 0))))
           (sb-posix:utime file seconds seconds)))

(defun read-without-evaluating (code)
  "The form in CODE, or NIL. Each #. in it is left for the compiler to run."
  (let ((*readtable* (copy-readtable)))
    (set-dispatch-macro-character #\# #\. (lambda (in char count)
                                            (declare (ignore char count))
                                            (read in t nil t)))
    (ignore-errors (read-from-string code))))

(defun next-form-start (in text)
  "Move IN, a stream of TEXT, past comments, feature expressions and the forms that they omit."
  (loop for start = (form-start text (file-position in))
        for wanted = (text-at-p "#+" text start)
        while (or wanted (text-at-p "#-" text start))
        do (file-position in (+ start 2))
           (unless (eq (not wanted)
                       (not (uiop:featurep (let ((*package* (find-package :keyword)))
                                             (read-preserving-whitespace in)))))
             (let ((*read-suppress* t))
               (read-preserving-whitespace in nil)))
        finally (return start)))

(defun map-form-texts (function text end)
  "Call FUNCTION on the start and end of each top-level form of TEXT that starts before END."
  (let ((in (make-string-input-stream text)))
    (loop for start = (next-form-start in text)
          while (and (< start end)
                     (not (eq in (let ((*read-suppress* t))
                                   (read-preserving-whitespace in nil in)))))
          do (funcall function start (file-position in)))))

(defun operator-at-p (name text start)
  "Whether the form at START is a call of NAME, in whatever package."
  (when (text-at-p "(" text start)
    (let* ((from (form-start text (1+ start)))
           (to (position-if-not (lambda (char) (or (alphanumericp char) (find char ":-")))
                                text :start from))
           (colon (position #\: text :start from :end to :from-end t)))
      (string-equal name text :start2 (if colon (1+ colon) from) :end2 to))))

(defun context-form-p (text start end)
  (or (operator-at-p "in-package" text start)
      (operator-at-p "in-readtable" text start)
      (and (operator-at-p "declaim" text start)
           (search "(optimize" text :start2 start :end2 end :test #'char-equal))))

(defun require-packages (text end)
  "Refuse if TEXT goes, before END, into a package that the image lacks."
  (map-form-texts
   (lambda (from to)
     (when (operator-at-p "in-package" text from)
       (let ((name (second (read-without-evaluating (subseq text from to)))))
         (when (and name (typep name '(or string symbol)) (not (find-package name)))
           (refuse :unknown-package "It has no package ~a. Load the file's system with ~
                                     lisp_system load." (string name))))))
   text end))

(defun isolate (text start end)
  "TEXT up to END, with the forms before START blanked out, except for context such as IN-PACKAGE.
What is left keeps its lines, its columns and its number among the forms, so the compiled code
has true source locations."
  (let ((copy (subseq text 0 end)))
    (map-form-texts (lambda (from to)
                      (unless (or (> to start) (context-form-p text from to))
                        (nsubstitute-if-not #\Space (lambda (char) (char= char #\Newline)) copy
                                            :start from :end to)
                        (replace copy (if (> (- to from) 1) "()" "0") :start1 from)))
                    text start)
    copy))

(defun journal-text (text start)
  "Journal the definitions in TEXT from START on, which have been compiled and loaded."
  (let ((*package* *package*))
    (map-form-texts
     (lambda (from to)
       (when (or (> to start) (context-form-p text from to))
         (let* ((code (subseq text from to))
                (form (read-without-evaluating code)))
           (cond ((typep form '(cons (eql in-package)))
                  (setf *package* (or (find-package (second form)) *package*)))
                 ((> to start)
                  (evaluate-and-journal form code *package* (constantly nil)))))))
     text (length text))))

(defun compile-and-journal (text start &rest arguments)
  (let ((result (apply #'compile-text text arguments)))
    (when (getf result :loaded)
      (journal-text text start))
    result))

(define-operation "compile/code" (code doubt load)
  "Compile the forms of CODE as one file. With LOAD, load the result."
  (check-syntax code doubt)
  (compile-and-journal code 0 load "<code>"))

(define-operation "compile/file" (file text load)
  "Compile FILE, leaving no compiled file behind. With LOAD, load the result."
  (let* ((path (require-file file))
         (result (compile-and-load path load)))
    (when (getf result :loaded)
      (let ((form `(load ,(namestring path) :external-format ,(file-encoding path))))
        (evaluate-and-journal form (with-standard-io-syntax
                                     (write-to-string form :readably nil :case :downcase))
                              *package* (constantly nil))))
    result))

(define-operation "compile/region" (file text start rest before project)
  "Compile and load the forms of TEXT from offset START on, as a part of FILE.
TEXT is the file's text up to the end of those forms."
  (let ((path (require-file file)))
    (require-packages text start)
    (compile-and-journal (isolate text start (length text)) start
                         t (namestring path) (file-write-date path))))

(define-operation "compile/system" (file)
  "Load the .asd FILE again. ASDF would miss a change made in the second in which it last did."
  (call-collecting-notes (lambda () (asdf:load-asd (require-file file))))
  (list :text "ASDF has read the file again. lisp_system load loads what is new."))
