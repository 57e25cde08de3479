;;;; Preparing a throwaway Lisp for a clean build. These changes are never taken back.

(in-package #:swank-bridge-runtime)

;;; Finding what the working image finds

(defvar *registered-elsewhere* '() "(name file) of each system that the working image has read.")
(defvar *installed-elsewhere* '() "(name file) of each system in its source registry.")

(defun search-like-working-image (name)
  "This takes the place of ASDF's search of the central registry."
  (let ((primary (asdf:primary-system-name name)))
    (flet ((among (entries)
             (let ((file (second (assoc primary entries :test #'string=))))
               (and file (uiop:file-exists-p (uiop:parse-native-namestring file))))))
      (or (find primary *project-system-files* :key #'pathname-name :test #'equal)
          (and (not *qlot-home*) (among *registered-elsewhere*))
          (uiop:symbol-call :asdf :sysdef-central-registry-search name)
          (and (not *qlot-home*) (among *installed-elsewhere*))))))

(defun take-over-quicklisp (home local-folders)
  (let ((setup (uiop:file-exists-p (merge-pathnames "setup.lisp" (native-folder home)))))
    (when (and setup (not (find-package :quicklisp-client)))
      (quietly (lambda () (load setup))))
    (let ((variable (uiop:find-symbol* :*local-project-directories* :quicklisp-client nil)))
      (when variable
        (setf (symbol-value variable) (mapcar #'native-folder local-folders))))))

(defun take-over-libraries (project folders registered installed)
  (register-project project)
  (setf *registered-elsewhere* registered
        *installed-elsewhere* installed
        asdf:*central-registry* (append asdf:*central-registry* (mapcar #'native-folder folders))
        asdf:*system-definition-search-functions*
        (substitute 'search-like-working-image
                    (uiop:find-symbol* :sysdef-central-registry-search :asdf)
                    asdf:*system-definition-search-functions*)))

;;; Private compiled files

(defvar *private-folder* nil)
(defvar *built-project* nil "The project's folder, with links resolved.")
(defvar *built-system* nil "The name of the primary system that was asked for.")

(defun built-folders ()
  "The system's folder is known only once ASDF has begun to read its file."
  (let ((system (and *built-system* (registered-system *built-system*))))
    (remove nil (list *built-project* (and system (asdf:system-source-directory system))))))

(defun built-path-p (path)
  (and path (some (lambda (folder)
                    (and (uiop:subpathp path folder)
                         (not (vendored-p (uiop:native-namestring folder)
                                          (uiop:native-namestring path)))))
                  (built-folders))))

(defun rests-on-project-p (system)
  "True for a system of the project, and for a library that is compiled against one."
  (let ((seen (make-hash-table :test #'eq)))
    (labels ((visit (system)
               (and system
                    (not (shiftf (gethash system seen) t))
                    (or (built-path-p (asdf:system-source-file system))
                        (some (lambda (name) (visit (registered-system name)))
                              (ignore-errors (dependencies system))))))) ; it may be half defined
      (visit system))))

(defun private-path (path)
  (if (uiop:subpathp path *private-folder*)
      path
      (make-pathname :directory (append (pathname-directory *private-folder*)
                                        (substitute-if ".up" #'keywordp
                                                       (rest (pathname-directory path))))
                     :defaults path)))

(defun private-output-files (operation component usual)
  "Other outputs than compiled Lisp stay where they are if the system has fixed their place."
  (if (or (built-path-p (asdf:component-pathname component))
          (rests-on-project-p (asdf:component-system component)))
      (let* ((uiop:*output-translation-function* #'private-path)
             (files (funcall usual)))
        (values (if (and (typep operation 'asdf:compile-op) (typep component 'asdf:cl-source-file))
                    (mapcar #'private-path files)
                    files)
                t))
      (funcall usual)))

(defun compile-privately (system project scratch)
  "A method holds where output translations would not: a link or a :PATHNAME may lead out of the
project, and a system may configure the translations anew."
  (setf *private-folder* (merge-pathnames "fasls/" (native-folder scratch))
        *built-project* (and project (native-folder (true-folder project)))
        *built-system* (and system (asdf:primary-system-name (system-name system))))
  (eval '(defmethod asdf:output-files :around
             ((operation asdf:operation) (component asdf:component))
           (private-output-files operation component (lambda () (call-next-method))))))

;;; Warnings that a live image has no use for

#+sbcl
(defun call-noting-redefinitions (file function)
  "In a live image things are redefined all the time. In a fresh one, they are defined twice."
  (handler-bind ((sb-kernel:redefinition-warning
                   (lambda (warning)
                     (when (and (built-path-p file) (not (muffled-by-default-p warning)))
                       (let ((*package* (find-package :common-lisp-user)))
                         (sb-int:style-warn "~a, in ~a" (princ-to-string warning)
                                            (uiop:native-namestring file)))
                       (muffle-warning warning)))))
    (funcall function)))

(defun note-all-warnings ()
  (setf *most-notes* 10000)
  #+sbcl (eval '(defmethod asdf:perform :around ((operation asdf:operation) (file asdf:source-file))
                  (call-noting-redefinitions (asdf:component-pathname file)
                                             (lambda () (call-next-method))))))

(defun read-system-files (system project)
  "Reading a system may compile others. Later searches would drop their warnings."
  (nth-value 1 (call-collecting-notes
                (lambda ()
                  (handler-bind ((warning (lambda (warning)
                                            (when (string= (class-name (class-of warning))
                                                           :bad-system-name)
                                              (muffle-warning warning)))))
                    (if system
                        (require-system system project)
                        (dolist (file *project-system-files*)
                          (find-system (pathname-name file))))))
                :efficiency-notes nil
                :own-file-p #'built-path-p)))

;;; The operation

(define-operation "clean/prepare"
    (system project scratch folders registered installed quicklisp local)
  "Have PROJECT and SYSTEM compiled into SCRATCH. The rest is what libraries/find gave."
  (when quicklisp
    (take-over-quicklisp quicklisp local))
  (quietly #'asdf:upgrade-asdf)         ; later, it would undo some of what follows
  (take-over-libraries project folders registered installed)
  (compile-privately system project scratch)
  (note-all-warnings)
  (setf (get 'clean-build :prepared) t) ; for the part "drift", which is loaded later
  (let ((present (remove-if-not (lambda (name)
                                  (built-path-p (asdf:system-source-file (registered-system name))))
                                (asdf:already-loaded-systems))))
    (dolist (name present)              ; or they would count as loaded, and not be built
      (let ((file (asdf:system-source-file (registered-system name))))
        (pushnew (uiop:pathname-directory-pathname file) asdf:*central-registry* :test #'equal)
        (asdf:clear-system name)))
    (list :present present :compiled (read-system-files system project))))
