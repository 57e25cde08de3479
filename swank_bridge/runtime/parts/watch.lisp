;;;; Telling, cheaply, whether files have changed.

(in-package #:swank-bridge-runtime)

(defun file-stamp (name)
  "What changes when the file with the native NAME does, or NIL if there is no such file.
It is :RECENT while a second change could still come within the same tick of the file's clock."
  (multiple-value-bind (stamp changed)
      #+(and sbcl unix)
      (multiple-value-bind (found device inode mode links user group kind size read written changed)
          (sb-unix:unix-stat (coerce name 'simple-string))
        (declare (ignore device mode links user group kind read))
        (and found (values (list inode size written changed)
                           (+ (max written changed) *unix-epoch*))))
      #-(and sbcl unix)
      (let ((date (uiop:safe-file-write-date (uiop:parse-native-namestring name))))
        (values date date))
    (if (and stamp (> changed (- (get-universal-time) 2))) :recent stamp)))

(defun unless-changed (table path function)
  "What FUNCTION returned for the file or folder PATH, if that has not changed since, or else what
it returns now. TABLE keeps the results."
  (let* ((name (uiop:native-namestring path))
         (stamp (file-stamp name))
         (known (with-lock (*lock*) (gethash name table))))
    (if (and stamp (not (eq stamp :recent)) (equal stamp (car known)))
        (cdr known)
        (let ((value (funcall function path)))
          (with-lock (*lock*) (setf (gethash name table) (cons stamp value)))
          value))))

#+(and sbcl linux)
(defmacro call-c (name &rest arguments)
  "Call a C function that returns an int. Each of ARGUMENTS is (type form). Return -1 if the C
library has no such function."
  `(let ((address (sb-sys:find-dynamic-foreign-symbol-address ,name)))
     (if address
         (sb-alien:alien-funcall
          (sb-alien:sap-alien (sb-sys:int-sap address)
                              (function sb-alien:int ,@(mapcar #'first arguments)))
          ,@(mapcar #'second arguments))
         -1)))

(defun exact-write-time (path)
  "When PATH was written, in nanoseconds, or NIL if this Lisp cannot tell."
  (declare (ignorable path))
  #+(and sbcl linux)
  (sb-alien:with-alien ((facts (array (sb-alien:unsigned 8) 256)))
    (let ((sap (sb-alien:alien-sap facts)))
      (when (zerop (call-c "statx" (sb-alien:int -100) ; AT_FDCWD
                           (sb-alien:c-string (uiop:native-namestring path))
                           (sb-alien:int 0) (sb-alien:unsigned #x40) ; STATX_MTIME
                           (sb-sys:system-area-pointer sap)))
        (+ (* (sb-sys:signed-sap-ref-64 sap 112) 1000000000) (sb-sys:sap-ref-32 sap 120))))))

;;; Looking at a thousand files takes longer than a short evaluation. On Linux the kernel queues an
;;; event as a file is written, so one read tells that none was. Some file systems send no events,
;;; so silence is believed only for a second, and never by a load or a test.

(defvar *watcher* nil "(pid . descriptor). A saved core or a fork must not use another's.")
(defvar *watched-until* 0)

(defun drain-watcher ()
  "Discard the queued events. Return true if there were none."
  #+(and sbcl linux)
  (and (eql (car *watcher*) (getpid))
       (sb-alien:with-alien ((events (array (sb-alien:unsigned 8) 4096)))
         (loop for count from 0
               while (sb-unix:unix-read (cdr *watcher*) (sb-alien:alien-sap events) 4096)
               finally (return (zerop count))))))

(defun surely-unchanged-p ()
  "True if no file in the watched folders has changed since WATCH-FOLDERS."
  (or (and (< (now) *watched-until*) (drain-watcher))
      (progn (setf *watched-until* 0) nil)))

(defun watch-folders (folders)
  "Call this before looking at the files of FOLDERS, so that no change falls between."
  (declare (ignorable folders))
  #+(and sbcl linux)
  (progn
    (unless (eql (car *watcher*) (getpid))
      (let ((descriptor (call-c "inotify_init1" (sb-alien:int #o2004000)))) ; NONBLOCK, CLOEXEC
        (setf *watcher* (and (>= descriptor 0) (cons (getpid) descriptor)))))
    (drain-watcher)
    (setf *watched-until*
          (if (and *watcher*
                   (loop for folder in folders ; all events but those of reading
                         always (>= (call-c "inotify_add_watch" (sb-alien:int (cdr *watcher*))
                                            (sb-alien:c-string folder) (sb-alien:unsigned #xFCE))
                                    0)))
              (+ (now) 1)
              0))))
