;;;; ASDF systems, and Quicklisp where the image has it.

(in-package #:swank-bridge-runtime)

(defun folder-path (name)
  "ENSURE-DIRECTORY-PATHNAME is not used, because it would escape [ and * twice."
  (uiop:parse-native-namestring (format nil "~a/" (string-right-trim "/" name))))

(defun project-systems (project)
  "The .asd files under PROJECT, nearest first. Skips hidden folders and node_modules."
  (let ((queue (and project (list (folder-path project)))))
    (loop for folder = (pop queue)
          repeat 3000
          while folder
          append (uiop:directory-files folder "*.asd")
          do (setf queue (append queue
                                 (remove-if (lambda (sub)
                                              (let ((name (first (last (pathname-directory sub)))))
                                                (or (not (stringp name))
                                                    (char= #\. (char name 0))
                                                    (string= name "node_modules"))))
                                            (ignore-errors (uiop:subdirectories folder))))))))

(defun register-project (project)
  "Have ASDF find the project's systems, also for the agent's own code. Return their files."
  (let ((files (project-systems project)))
    (dolist (file (reverse files) files)
      (pushnew (uiop:pathname-directory-pathname file) asdf:*central-registry* :test #'equal))))

(defun quietly (function)
  (let ((*collecting-warnings* nil) (*load-verbose* nil) (*error-output* (make-broadcast-stream)))
    (funcall function)))

(defun find-system (name)
  (quietly (lambda () (asdf:find-system name nil))))

(defun registered-system (name)
  "Unlike FIND-SYSTEM, this never reads an .asd file again. Older ASDFs have another name for it."
  (let ((newer (find-symbol "REGISTERED-SYSTEM" :asdf)))
    (if newer
        (funcall newer name)
        (cdr (uiop:symbol-call :asdf :system-registered-p name)))))

(defun findable-names ()
  "The primary systems in ASDF's source registry."
  (asdf:ensure-source-registry)
  (let ((registry (symbol-value (uiop:find-symbol* :*source-registry* :asdf/source-registry))))
    (loop for name being the hash-keys of registry collect name)))

(defun only-name (files)
  "The name of the one system file among FILES."
  (unless (= 1 (length files))
    (refuse :bad-argument "This needs the argument system.~@[ The project has ~{~a~^, ~}.~]"
            (loop for file in files repeat 30 collect (pathname-name file))))
  (pathname-name (first files)))

(defun require-system (name project)
  (let* ((files (register-project project))
         (name (string-downcase
                (string-trim "\"" (string-left-trim "#:" (or name (only-name files)))))))
    (or (find-system name)
        ;; A system may be defined in a file that is named after another.
        (loop for file in files
                thereis (progn (ignore-errors (find-system (pathname-name file)))
                               (registered-system name)))
        (refuse :not-found "ASDF finds no system ~a.~a~:[~; Try lisp_system quickload.~]" name
                (did-you-mean (near-names name (append (mapcar #'pathname-name files)
                                                       (asdf:registered-systems)
                                                       (findable-names))))
                (find-package :ql)))))

(defun dependency-name (specification)
  "The system that a :DEPENDS-ON entry names in this image, or NIL."
  (typecase specification
    (atom (asdf:coerce-name specification))
    ((cons (eql :feature)) (and (uiop:featurep (second specification))
                                (dependency-name (third specification))))
    (t (dependency-name (second specification)))))

(defun dependencies (system)
  (remove nil (mapcar #'dependency-name (append (asdf:system-defsystem-depends-on system)
                                                (asdf:system-depends-on system)))))

(defun dependency-graph (system)
  "(name system . dependencies) for SYSTEM and all that it needs. A missing system is NIL."
  (let ((graph '()))
    (labels ((visit (name)
               (unless (assoc name graph :test #'string=)
                 (let* ((system (ignore-errors (find-system name)))
                        (needs (and system (dependencies system))))
                   (push (list* name system needs) graph)
                   (mapc #'visit needs)))))
      (visit (asdf:component-name system)))
    (reverse graph)))

(defun source-files (component)
  (typecase component
    (asdf:parent-component (mapcan #'source-files (asdf:component-children component)))
    (asdf:cl-source-file (list component))))

(defvar *fresh-texts* (make-hash-table :test #'equal)
  "The texts of files that were loaded so soon after an edit that their dates may not tell.")

(defun invalidate-if-same-second (file)
  "Delete FILE's fasl if FILE was edited in the second of its compilation, which ASDF would miss."
  (let* ((source (asdf:component-pathname file))
         (date (uiop:safe-file-write-date source))
         (doubtful (remove date (asdf:output-files 'asdf:compile-op file)
                           :key #'uiop:safe-file-write-date :test-not #'eql)))
    (when (and date (or doubtful (>= date (1- (get-universal-time)))))
      (let ((text (file-text source)))
        (unless (equal text (shiftf (gethash source *fresh-texts*) text))
          (mapc #'uiop:delete-file-if-exists doubtful))))))

(defvar *source-dates* (make-hash-table :test #'equal))

(defun invalidate-if-backdated (file)
  "ASDF misses a change that leaves FILE older than its compilation, as restoring a backup does."
  (let* ((source (asdf:component-pathname file))
         (date (uiop:safe-file-write-date source))
         (known (shiftf (gethash source *source-dates*) date)))
    (when (and date known (/= date known))
      (dolist (output (asdf:output-files 'asdf:compile-op file))
        (when (< date (or (uiop:safe-file-write-date output) 0))
          (delete-file output))))))

(defun true-folder (project)
  "ASDF resolves links, and the name that the project has on another machine may go through one."
  (let ((true (and project (uiop:truename* (folder-path project)))))
    (if true (uiop:native-namestring true) project)))

(defun project-files (system project)
  "The source files of SYSTEM, and of all that it needs, that are in the folder PROJECT."
  (loop for (nil needed) in (and project (dependency-graph system))
        append (remove-if-not (lambda (file)
                                (uiop:string-prefix-p
                                 project (uiop:native-namestring (asdf:component-pathname file))))
                              (and needed (source-files needed)))))

(defun journal-load (label form)
  (tell *job* :defined :label label :package "COMMON-LISP-USER"
                       :code (with-standard-io-syntax
                               (let ((*print-readably* nil) (*print-case* :downcase))
                                 (format nil "(require \"asdf\")~%~{~s~^~%~}" form)))))

(defun file-truename (file)
  (probe-file (asdf:component-pathname file)))

(defun file-loaded-p (file)
  (asdf/action:component-operation-time (asdf:make-operation 'asdf:load-op) file))

(defun journal-reload (name files)
  "Loading FILES again replaced what had been defined since. A replay has to do the same."
  (when files
    (journal-load (format nil "RELOAD ~s" name)
                  (loop for file in files
                        collect `(asdf:perform 'asdf:load-op
                                               (asdf:find-component
                                                nil ',(asdf:component-find-path file)))))))

(defun load-system (system project)
  "Load SYSTEM, and whatever has changed in it. Return the counts of files and notes."
  (let* ((name (asdf:component-name system))
         (project (true-folder project))
         (files (project-files system project))
         (loaded (remove-if-not #'file-loaded-p files))
         (home (asdf:system-source-directory system))
         (own-folders (remove nil (list project (and home (uiop:native-namestring home))))))
    (mapc #'invalidate-if-backdated files)
    (mapc #'invalidate-if-same-second files)
    (multiple-value-bind (value record compiled)
        (call-collecting-notes (lambda () (asdf:load-system name))
                               :efficiency-notes nil :own-folders own-folders)
      (declare (ignore value))
      (show-indentation nil)
      (journal-load (format nil "LOAD-SYSTEM ~s" name)
                    `(,@(loop for (nil needed) in (reverse (dependency-graph system))
                              for file = (and needed (asdf:system-source-file needed))
                              when (and file project
                                        (eql 0 (search project (uiop:native-namestring file))))
                                collect `(asdf:load-asd ,file))
                      (asdf:load-system ,name)))
      (journal-reload name (loop with truenames = (and compiled (mapcar #'file-truename loaded))
                                 for truename in compiled
                                 for index = (position truename truenames :test #'equal)
                                 when index collect (nth index loaded)))
      record)))

(define-operation "system/load" (system project)
  "Load SYSTEM, which may be in the folder PROJECT, and count the compiler's notes."
  (let ((system (require-system system project)))
    (list* :name (asdf:component-name system) (load-system system project))))

(defun system-record (system)
  (let ((file (asdf:system-source-file system)))
    (flet ((text (value) (and value (one-line (princ-to-string value)))))
      (list :name (asdf:component-name system)
            :version (text (asdf:component-version system))
            :description (text (asdf:system-description system))
            :license (text (asdf:system-license system))
            :file (and file (uiop:native-namestring file))
            :loaded (and (asdf:component-loaded-p system) t)))))

(define-operation "system/list" (project)
  "List the systems in the folder PROJECT, the loaded ones, and others that ASDF can find."
  (let* ((files (register-project project))
         (broken (loop for file in files
                       for error = (nth-value 1 (ignore-errors (find-system (pathname-name file))))
                       when error collect (format nil "~a: ~a" (uiop:native-namestring file)
                                                  (one-line (report error 200)))))
         (truenames (remove nil (mapcar #'probe-file files)))
         (own (loop for name in (sort (asdf:registered-systems) #'string<)
                    for system = (registered-system name)
                    when (member (uiop:truename* (asdf:system-source-file system)) truenames
                                 :test #'equal)
                      collect system))
         (loaded (set-difference (asdf:already-loaded-systems) (mapcar #'asdf:component-name own)
                                 :test #'string=)))
    (list :systems (mapcar #'system-record own)
          :broken broken
          :loaded (sort (copy-list loaded) #'string<)
          :findable (sort (set-difference (findable-names) loaded :test #'string=) #'string<))))

(define-operation "system/describe" (system project)
  "Give the metadata, the dependencies and the files of SYSTEM."
  (let ((system (require-system system project)))
    (list* :needs (dependencies system)
           :files (loop for file in (source-files system)
                        collect (uiop:native-namestring
                                 (uiop:enough-pathname (asdf:component-pathname file)
                                                       (asdf:system-source-directory system))))
           (system-record system))))

(define-operation "system/graph" (system project)
  "List SYSTEM and all that it depends on, each with its direct dependencies."
  (list :nodes (loop for (name found . needs) in (dependency-graph (require-system system project))
                     collect (list :name name :missing (null found) :needs needs))))

;;; Quicklisp

(defun quicklisp (name &rest arguments)
  (unless (find-package :quicklisp-client)
    (refuse :unsupported "This image has no Quicklisp. If it is installed, evaluate (load ~
                          \"~~/quicklisp/setup.lisp\"); if not, see quicklisp.org. lisp_system ~
                          load takes the systems that are already on disk."))
  (let ((*standard-output* (make-broadcast-stream)) ; its progress bars
        (*trace-output* (make-broadcast-stream)))
    (apply #'uiop:symbol-call :quicklisp-client name arguments)))

(defun quicklisp-names (term)
  (loop for system in (quicklisp :system-apropos-list term)
        collect (uiop:symbol-call :ql-dist :name system)))

(defun quickload (name)
  "Unless it is verbose, Quicklisp hides the compiler's warnings."
  (handler-bind ((error (lambda (error)
                          (when (and (string= (class-name (class-of error)) :system-not-found)
                                     (equal name (quicklisp :system-not-found-name error)))
                            (refuse :not-found "Quicklisp has no system ~a.~a" name
                                    (did-you-mean (near-names name (quicklisp-names ""))))))))
    (quicklisp :quickload name :verbose t)))

(define-operation "system/search" (system)
  "List Quicklisp's systems whose names match the text SYSTEM."
  (text-record
   (lambda ()
     (let ((found (quicklisp-names system)))
       (format t "~d system~:p in Quicklisp~%~{~a~%~}" (length found) found)))))

(define-operation "system/quickload" (system project)
  "Have Quicklisp download and load SYSTEM, and count the compiler's notes."
  (register-project project)
  (let ((name (string-downcase (string-left-trim "#:" system))))
    (prog1 (list* :name name
                  (nth-value 1 (call-collecting-notes (lambda () (quickload name))
                                                      :efficiency-notes nil)))
      (journal-load (format nil "QUICKLOAD ~s" name) `((uiop:symbol-call :ql :quickload ,name))))))
