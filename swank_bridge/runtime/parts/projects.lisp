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

(defun own-subfolders (folder subfolders)
  (let ((root (uiop:native-namestring folder)))
    (remove-if (lambda (sub)
                 (let ((name (uiop:native-namestring sub)))
                   (and (prefix-p root name) (vendored-p root name))))
               subfolders)))

(defparameter *most-folders* 20000)

(defun project-systems (project)
  "The .asd files under PROJECT, nearest first, and a sentence if the search stopped short."
  (let ((level (and project (list (native-folder project))))
        (room *most-folders*))
    (values (loop while level
                  append (loop for folder in (shiftf level '())
                               while (>= (decf room) 0)
                               for (files . subfolders)
                                 = (unless-changed *folder-listings* folder #'list-folder)
                               append files into found
                               append (own-subfolders folder subfolders) into next
                               finally (setf level next)
                                       (return found)))
            (and (minusp room)
                 (format nil "The search for .asd files stopped after ~:d folders. Evaluate ~
                              (asdf:load-asd FILE) for one that it missed." *most-folders*)))))

(defvar *project-system-files* '() "The .asd files of the project that was last registered.")

(defun register-project (project)
  "Have ASDF find the project's systems, also for the agent's own code. Return their files."
  (multiple-value-bind (files cut-short) (project-systems project)
    (when cut-short
      (tell *job* :note :text cut-short))
    (dolist (file (reverse files))
      (pushnew (uiop:pathname-directory-pathname file) asdf:*central-registry* :test #'equal))
    (when project
      (use-qlot (native-folder project))
      (use-pins (native-folder project) files))
    (setf *project-system-files* files)))

(defun find-system (name)
  (quietly (lambda () (call-without-downloads (lambda () (asdf:find-system name nil))))))

(defun findable-names ()
  "The primary systems in ASDF's source registry."
  (asdf:ensure-source-registry)
  (loop for name being the hash-keys of (value-in :asdf/source-registry :*source-registry*)
        collect name))

(defun similar-systems (name)
  "Suggest what NAME may be a misspelling of. ASDF may not have read the project's .asd files yet."
  (did-you-mean (near-names name (append (mapcar #'pathname-name *project-system-files*)
                                         (asdf:registered-systems)
                                         (findable-names)))))

(defun only-name (files)
  "The name of the one system file among FILES."
  (unless (= 1 (length files))
    (refuse :bad-argument "This needs the argument system.~@[ The project has ~{~a~^, ~}.~]"
            (loop for file in files repeat 30 collect (pathname-name file))))
  (pathname-name (first files)))

(defun refuse-missing (condition)
  "CONDITION is ASDF's, about a system or a component that it cannot find."
  (let* ((needed (uiop:symbol-call :asdf :missing-requires condition))
         (name (if (typep needed '(or string symbol)) (asdf:coerce-name needed) (brief needed)))
         (user (and (typep condition 'asdf:missing-dependency)
                    (uiop:symbol-call :asdf :missing-required-by condition))))
    (when (typep condition 'asdf:missing-component-of-version)
      (refuse :not-found "~@[~a needs ~]~a in version ~a or later, and ASDF finds an older one. ~
                          Install a newer one, or change the :version that is asked for."
              (and user (asdf:component-name user)) name
              (uiop:symbol-call :asdf :missing-version condition)))
    (when (and user (not (typep user 'asdf:system)))
      (refuse :not-found "In system ~a, ~a depends on ~a, which is not listed beside it. Mend ~
                          its :depends-on."
              (asdf:component-name (asdf:component-system user)) (asdf:component-name user) name))
    (require-pinned name)
    (refuse :not-found "System ~a~@[, which ~a depends on,~] was not found.~a ~a"
            name (and user (asdf:component-name user))
            (similar-systems name)
            (or (how-to-install name) "Install it, or put its folder in the project."))))

(defun system-name (text)
  "The name in TEXT, which may have the quotes of a string or the #: of a symbol."
  (string-downcase (string-trim "\"" (string-left-trim "#:" text))))

(defun require-system (name project)
  (let* ((files (register-project project))
         (name (system-name (or name (only-name files)))))
    (require-pinned name)
    (or (handler-bind ((asdf:missing-component #'refuse-missing)) (find-system name))
        ;; A system may be defined in a file that is named after another.
        (loop for file in files
                thereis (progn (ignore-errors (find-system (pathname-name file)))
                               (registered-system name)))
        (refuse :not-found "ASDF finds no system ~a.~a~@[ ~a~]"
                name (similar-systems name) (how-to-install name)))))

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

(defun system-parts (system)
  "SYSTEM and, if it is package-inferred, the systems that stand for its files, in the order of a
build. The second value is the names of the other systems that they depend on."
  (let ((primary (asdf:primary-system-name (asdf:component-name system)))
        (seen (list (asdf:component-name system)))
        (parts '()) (needs '()))
    (labels ((visit (system)
               (dolist (name (dependencies system))
                 (unless (member name seen :test #'string=)
                   (push name seen)
                   (let ((other (and (typep system 'asdf:package-inferred-system)
                                     (string= primary (asdf:primary-system-name name))
                                     (ignore-errors (find-system name)))))
                     (if (typep other 'asdf:package-inferred-system)
                         (visit other)
                         (push name needs)))))
               (push system parts)))
      (visit system))
    (values (reverse parts) (reverse needs))))

(defun true-folder (project)
  "ASDF resolves links, and the name that the project has on another machine may go through one."
  (let ((true (and project (uiop:truename* (native-folder project)))))
    (if true (uiop:native-namestring true) project)))

(defun loaded-at (component)
  "The stamp of what ASDF has loaded for COMPONENT, or NIL."
  (multiple-value-bind (time done)
      (asdf/action:component-operation-time (asdf:make-operation 'asdf:load-op) component)
    (and done (or time t))))
