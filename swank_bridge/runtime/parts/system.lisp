;;;; Loading and describing ASDF systems, and Quicklisp where the image has it.

(in-package #:swank-bridge-runtime)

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

(defun journal-load (label form)
  (tell *job* :defined :label label :package "COMMON-LISP-USER"
                       :code (with-standard-io-syntax
                               (let ((*print-readably* nil) (*print-case* :downcase))
                                 (format nil "(require \"asdf\")~%~{~s~^~%~}" form)))))

(defun system-loaded-p (system)
  (or (followed-name-p (asdf:component-name system)) (loaded-at system)))

(defun follow-changed-libraries (graph)
  "Follow each loaded library in GRAPH that has changed, since ASDF would load all of it again."
  (loop for (name system) in graph
        when (and system (not (followed-name-p name))
                  (asdf:system-source-directory system)
                  (some (lambda (file)
                          (let ((time (loaded-at file))
                                (date (uiop:safe-file-write-date (asdf:component-pathname file))))
                            (and (realp time) date (> date time))))
                        (source-files system)))
          do (follow-folder (uiop:native-namestring (asdf:system-source-directory system)))
             (look)))

(defun call-explaining-failure (function files)
  "Call FUNCTION, which has ASDF load FILES. Where a debugger would be no help, say why it failed."
  (handler-bind ((asdf:missing-component
                   (lambda (condition)
                     (unless (or *load-truename* *compile-file-truename*) ; a file may handle it
                       (refuse-missing condition))))
                 (file-error
                   (lambda (condition)
                     (let ((file (find (file-error-pathname condition) files
                                       :key #'asdf:component-pathname :test #'uiop:pathname-equal)))
                       (when (and file (not (probe-file (asdf:component-pathname file))))
                         (refuse :not-found "~a lists ~a, which does not exist. Create it, or take ~
                                             it out of the .asd."
                                 (asdf:component-name (asdf:component-system file))
                                 (uiop:native-namestring (asdf:component-pathname file)))))))
                 (uiop:compile-condition
                   (lambda (condition)
                     (when (typep condition 'error)
                       (refuse :compile-failed "~a did not compile: the warnings above say why. ~
                                                Mend it and load again. The files before it are ~
                                                loaded."
                               (failed-file condition))))))
    (funcall function)))

(defun failed-file (condition)
  "UIOP's CONDITION has the component only among the arguments of its message."
  (let* ((action (first (uiop:symbol-call :uiop/lisp-build :compile-condition-context-arguments
                                          condition)))
         (file (and (consp action) (cdr action))))
    (if (typep file 'asdf:component)
        (uiop:native-namestring (asdf:component-pathname file))
        "A file")))

(defun load-with-asdf (names graph)
  "Have ASDF load the systems NAMES, and nothing that is loaded already. Return its record."
  (let* ((own (loop for (nil system) in graph
                    when (and system (not (system-loaded-p system))
                              (followed-path-p (system-folder-path system)))
                      collect system))
         (loaded (loop for (name system) in graph
                       when (and system (system-loaded-p system)) collect name))
         ;; A cached fasl may be older than the code that the image has synced.
         (forced (and *has-synced* (mapcar #'asdf:component-name own)))
         (files (mapcan #'source-files own)))
    (say :note (marked-files-text files))
    (mapc #'invalidate-if-backdated files)
    (mapc #'invalidate-if-same-second files)
    (unwind-protect
         (nth-value 1 (call-collecting-notes
                       (lambda ()
                         (dolist (name names)
                           (call-explaining-failure
                            (lambda () (asdf:load-system name :force-not loaded :force forced))
                            files)))
                       :efficiency-notes nil :own-file-p #'followed-path-p))
      (show-indentation nil)
      (call-with-ledger 20 #'take-note-of-job (constantly nil)))))

(defun journal-system (name graph)
  "ASDF searches even for a system that it has read, and must not find an installed copy instead."
  (journal-load (format nil "LOAD-SYSTEM ~s" name)
                `(,@(loop for (nil needed) in (reverse graph)
                          for file = (and needed (asdf:system-source-file needed))
                          when (and file (or (followed-path-p file) *qlot-home*
                                             (pinned-file (asdf:component-name needed))))
                            collect `(pushnew ,(uiop:pathname-directory-pathname file)
                                              asdf:*central-registry* :test 'equal)
                            and collect `(asdf:load-asd ,file))
                  (asdf:load-system ,name))))

(defun current-system (name)
  "Searching for a system is slow, and the ledger keeps those that it follows up to date."
  (or (and (followed-name-p name) (registered-system name))
      (find-system name)))

(defun load-system (system project)
  "Load what the image lacks of SYSTEM and its dependencies, and sync what it has.
Return the counts of files and notes, and what was synced."
  (let ((name (asdf:component-name system))
        (home (asdf:system-source-directory system))
        (record '()) (outcomes '()) graph)
    (flet ((missing ()
             "The unloaded systems that SYSTEM or a loaded system needs, or else SYSTEM itself."
             (flet ((loaded-p (name)
                      (let ((found (second (assoc name graph :test #'string=))))
                        (and found (system-loaded-p found)))))
               (remove-if #'loaded-p (append (loop for (other nil . needs) in (reverse graph)
                                                   when (followed-name-p other)
                                                     append needs)
                                             (list name))))))
      (with-ledger (project)
        (when (and home (not (followed-path-p home)))
          (follow-folder (uiop:native-namestring home))
          (look))
        (load-changed-system-files)
        (setf graph (dependency-graph (or (registered-system name) system) #'current-system))
        (mapc #'require-pinned (mapcar #'first graph))
        (follow-changed-libraries graph)
        ;; Changed code may need a dependency that is still to be loaded, and fail for now.
        (push (if (remove name (missing) :test #'string=) (sync) (sync-now)) outcomes))
      (when (missing)
        (setf record (load-with-asdf (missing) graph))
        (with-ledger (project)
          (push (sync-now) outcomes))))
    (let ((done (remove nil (mapcar #'outcome-text (reverse outcomes)))))
      (require-loadable (remove-if-not (lambda (file) (in-graph-p file graph)) (troubled-files))
                        (first done))
      (journal-system name graph)
      (list :files (getf record :files 0) :foreign (getf record :foreign 0)
            :notes (reduce #'add-tallies (mapcar #'outcome-notes outcomes)
                           :initial-value (getf record :notes))
            :synced (apply #'join-texts done)))))

(defun in-graph-p (file graph)
  (if (tracked-component file)
      (find (asdf:component-system (tracked-component file)) graph :key #'second)
      (member file *system-files*)))

(define-operation "system/load" (system project)
  "Load SYSTEM, which may be in the folder PROJECT, and count the compiler's notes."
  (let* ((system (require-system system project))
         (record (load-system system project)))
    (say :drift (with-ledger (project) (build-drift-text)))
    (list* :name (asdf:component-name system) record)))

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
    (multiple-value-bind (parts needs) (system-parts system)
      (list* :needs needs
             :files (loop for file in (mapcan #'source-files parts)
                          collect (uiop:native-namestring
                                   (uiop:enough-pathname (asdf:component-pathname file)
                                                         (asdf:system-source-directory system))))
             (system-record system)))))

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
  (let ((name (system-name system)))
    (prog1 (list* :name name
                  (nth-value 1 (call-collecting-notes (lambda () (quickload name))
                                                      :efficiency-notes nil)))
      (journal-load (format nil "QUICKLOAD ~s" name) `((uiop:symbol-call :ql :quickload ,name))))))
