;;;; Where this image finds libraries, so that another Lisp can find the same.
;;;;
;;;; Asking must not change the image, so nothing here loads ASDF or has it search.

(in-package #:swank-bridge-runtime)

(defun call-asdf (package name &rest arguments)
  (apply (find-symbol (string name) package) arguments))

(defun absolute-name (path)
  (and (typep path '(or string pathname))
       (ignore-errors (call-asdf :uiop :native-namestring (merge-pathnames path)))))

(defun system-files-in (table)
  "TABLE is one of ASDF's. By its version, it has a file, a system or (date . system) for a name."
  (loop for name being the hash-keys of (or table (make-hash-table)) using (hash-value value)
        for entry = (if (consp value) (cdr value) value)
        for file = (absolute-name (if (pathnamep entry)
                                      entry
                                      (ignore-errors (call-asdf :asdf :system-source-file entry))))
        when (and file (not (find #\/ name)))
          collect (list :name name :file file)))

(define-operation "libraries/find" ()
  "Say where ASDF and Quicklisp look for systems, and where those are that ASDF knows."
  (when (and (find-package :asdf) (find-package :uiop))
    (list :folders (loop for entry in (value-in :asdf :*central-registry*)
                         when (absolute-name (ignore-errors (eval entry))) ; as ASDF does
                           collect it)
          :registered (system-files-in (system-table))
          :installed (system-files-in (value-in :asdf/source-registry :*source-registry*))
          :quicklisp (absolute-name (value-in :ql-setup :*quicklisp-home*))
          :local (remove nil (mapcar #'absolute-name
                                     (value-in :quicklisp-client :*local-project-directories*))))))
