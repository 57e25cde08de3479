;;;; Having the image follow the project's files, around each operation that runs code.
;;;;
;;;; The work is done by the part "sync". This file only loads that part once there is something to
;;;; follow, so that a session without a project never pays for it.

(in-package #:swank-bridge-runtime)

(defvar *follower* nil "Set by the part \"sync\": a function of a mode, a folder and an operation.")
(defvar *probe-keeper* nil
  "While there are probes, a function that puts each back if a redefinition has taken it off.")
(defvar *probe-reporter* nil "Set by the part \"probe\": a function that tells of new calls.")
(defvar *model-keeper* nil "In an image with Gendl, a function that has its live models follow.")
(defvar *change* nil "The change that this thread is making: see changes.lisp.")
(defvar *evaluated* '()
  "(label form package) of the agent's definitions, until the ledger has them.")
(defvar *package-syntax* '() "(package readtable float-format), where its files have their own.")
(defvar *systems-seen* nil "The folder and the number of systems at the last look.")

(defun note-evaluated (label form package)
  (with-lock (*lock*)
    (let ((others (remove-if (lambda (old)
                               (and (string= label (first old)) (eq package (third old))))
                             *evaluated*)))
      (setf *evaluated* (cons (list label form package) (at-most 2000 others))))))

(defun note-file-at-hand ()
  "Remember the file that this job is compiling, or loading as source. Call it as macros expand."
  (let ((file (or *compile-file-truename* *load-truename*)))
    (when (and file (not (eq file (car (first (job-files *job*))))))
      (push (cons file (if *compile-file-truename* :compiled :loaded)) (job-files *job*)))))

(defun system-table ()
  "ASDF's registered systems by name, or NIL without ASDF. Before 3.2 each is (time . system)."
  (or (value-in :asdf/system-registry :*registered-systems*)
      (value-in :asdf/find-system :*defined-systems*)))

(defun anything-to-follow-p (root)
  "True if a file in the folder ROOT has been loaded by this job, or defines a system."
  (let* ((systems (system-table))
         (seen (cons root (and systems (hash-table-count systems))))
         (files (mapcar #'car (job-files *job*))))
    (unless (or (equal seen (shiftf *systems-seen* seen)) (null systems))
      (loop with source-file = (find-symbol "SYSTEM-SOURCE-FILE" :asdf)
            for value being the hash-values of systems
            for file = (ignore-errors (funcall source-file (if (consp value) (cdr value) value)))
            when file do (push file files)))
    (when files
      (let ((folder (ignore-errors
                     (native-file-name (namestring (truename (native-folder root)))))))
        (and folder
             (some (lambda (file) (prefix-p folder (native-file-name (namestring file))))
                   files))))))

(defun call-with-package-syntax (function)
  "A call that names a package reads code as the files of that package do."
  (let ((syntax (and (job-package-named *job*) (rest (assoc *package* *package-syntax*)))))
    (progv (and syntax '(*readtable* *read-default-float-format*)) syntax
      (funcall function))))

(defmacro unwind-protect-user-code (form &body cleanup)
  "When its stack runs out, CLISP unwinds to its own prompt if a cleanup comes before any driver."
  `(unwind-protect
        #+clisp (call-surviving-overflow
                 (lambda () ,form)
                 (lambda ()
                   (refuse :lisp-error "The stack was exhausted, so no debugger could open.")))
        #-clisp ,form
     ,@cleanup))

(defun keep-probes ()
  (when (and *probe-keeper* (not *short-of-stack*))
    (funcall *probe-keeper*)))

(defun model-news (occasion)
  "Have live models follow their definitions, and return (kind sentence) for what is to be said.
OCCASION is :BEFORE or :AFTER the agent's code runs, or :SYNC. :LOOKING only notes the changes."
  (let ((refusal (and (not *model-keeper*) (find-package :gdl-slots) (not *short-of-stack*)
                      (catch 'refusal (require-part "gendl-follow") nil))))
    (cond (refusal (setf *model-keeper* (constantly nil))
                   `((:drift ,(format nil "Live models will not follow their definitions. ~a"
                                      (string-right-trim "." (getf refusal :message))))))
          ((and *model-keeper* (not *short-of-stack*)) (funcall *model-keeper* occasion)))))

(defun keep-models (occasion)
  (loop for (kind sentence) in (model-news occasion)
        do (tell *job* kind :text (format nil "~a." sentence))))

(defun call-following-files (operation arguments)
  "Apply OPERATION to ARGUMENTS, less :SYNC and :ROOT, which say whether to follow files and whose."
  (destructuring-bind (&key sync root &allow-other-keys) arguments
    (let ((*change* nil)                ; in the debugger, that of the form that stopped
          (own (loop for (key value) on arguments by #'cddr
                     unless (member key '(:sync :root)) append (list key value))))
      (flet ((run ()
               (keep-probes)
               (when sync (keep-models :before))
               (multiple-value-prog1 (call-with-package-syntax (lambda () (apply operation own)))
                 (keep-probes)
                 (when sync (keep-models :after))
                 (when (and sync *probe-keeper* (not *short-of-stack*))
                   (funcall *probe-reporter*))))
             (wanted-p ()
               (or *follower*
                   (and root (anything-to-follow-p root)
                        (progn (catch 'refusal (require-part "sync")) *follower*)))))
        (cond ((or (not sync) *short-of-stack*) (run))
              (t (when (wanted-p)
                   (funcall *follower* :before sync root))
                 (unwind-protect-user-code (run)
                   (when (and (not (exiting-p)) (wanted-p))
                     (funcall *follower* :after sync root)))))))))
