;;;; Finding a project's ASDF systems, and what they depend on.

(in-package #:swank-bridge-runtime)

(defvar *folder-listings* (make-hash-table :test #'equal))

(defun list-folder (folder)
  "(.asd files . subfolders) of FOLDER. Skips hidden folders and node_modules."
  (cons (uiop:directory-files folder "*.asd")
        (remove-if (lambda (sub)
                     (let ((name (first (last (pathname-directory sub)))))
                       (or (not (stringp name))
                           (char= #\. (char name 0))
                           (string= name "node_modules"))))
                   (ignore-errors (uiop:subdirectories folder)))))

(defun project-systems (project)
  "The .asd files under PROJECT, nearest first."
  (let ((level (and project (list (native-folder project))))
        (room 3000))
    (loop while level
          append (loop for folder in (shiftf level '())
                       while (>= (decf room) 0)
                       for (files . subfolders)
                         = (unless-changed *folder-listings* folder #'list-folder)
                       append files into found
                       append subfolders into next
                       finally (setf level next)
                               (return found)))))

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

(defun dependency-graph (system &optional (find #'find-system))
  "(name system . dependencies) for SYSTEM and all that it needs. A missing system is NIL."
  (let ((graph '()))
    (labels ((visit (name)
               (unless (assoc name graph :test #'string=)
                 (let* ((system (ignore-errors (funcall find name)))
                        (needs (and system (dependencies system))))
                   (push (list* name system needs) graph)
                   (mapc #'visit needs)))))
      (visit (asdf:component-name system)))
    (reverse graph)))

(defun source-files (component)
  (typecase component
    (asdf:parent-component (mapcan #'source-files (asdf:component-children component)))
    (asdf:cl-source-file (list component))))

(defun true-folder (project)
  "ASDF resolves links, and the name that the project has on another machine may go through one."
  (let ((true (and project (uiop:truename* (native-folder project)))))
    (if true (uiop:native-namestring true) project)))

(defun loaded-at (component)
  "The stamp of what ASDF has loaded for COMPONENT, or NIL."
  (multiple-value-bind (time done)
      (asdf/action:component-operation-time (asdf:make-operation 'asdf:load-op) component)
    (and done (or time t))))
