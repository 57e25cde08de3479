;;;; What a project's manager of dependencies has put in it: ocicl's pins, and qlot's Quicklisp.

(in-package #:swank-bridge-runtime)

(defvar *told* '() "The last job that was told something about a manager, and what.")

(defun tell-once (control &rest arguments)
  (let ((text (apply #'format nil control arguments)))
    (unless (eq *job* (first *told*))
      (setf *told* (list *job*)))
    (unless (member text (rest *told*) :test #'string=)
      (push text (rest *told*))
      (tell *job* :note :text text))))

(defun file-in (folder name)
  (uiop:file-exists-p (merge-pathnames name folder)))

(defun quietly (function)
  (let ((*collecting-warnings* nil) (*load-verbose* nil) (*error-output* (make-broadcast-stream)))
    (funcall function)))

(defun registered-system (name)
  "Unlike FIND-SYSTEM, this never reads an .asd file again. Older ASDFs have another name for it."
  (let ((newer (find-symbol "REGISTERED-SYSTEM" :asdf)))
    (if newer
        (funcall newer name)
        (cdr (uiop:symbol-call :asdf :system-registered-p name)))))

;;; ocicl

(defvar *pin-files* '() "The project's ocicl.csv files, nearest first.")
(defvar *pin-tables* (make-hash-table :test #'equal))

(defun read-pins (file)
  "(name . .asd file) for each line of FILE, which has a system, its digest and a relative path."
  (loop with store = (merge-pathnames (make-pathname :directory `(:relative ,(pathname-name file)))
                                      (uiop:pathname-directory-pathname file))
        for line in (ignore-errors (uiop:read-file-lines file))
        for path = (string-trim '(#\Space #\Return)
                                (or (third (uiop:split-string line :separator ",")) ""))
        when (uiop:string-suffix-p path ".asd")
          collect (let ((asd (merge-pathnames (uiop:parse-unix-namestring path) store)))
                    (cons (pathname-name asd) asd))))

(defun pins (file)
  (unless-changed *pin-tables* file #'read-pins))

(defun pin-file-in (folder)
  "Older versions of ocicl call it systems.csv, a name that other data may have too."
  (or (file-in folder "ocicl.csv")
      (let ((old (file-in folder "systems.csv")))
        (and old (pins old) old))))

(defun pin-file-above (folder)
  (let ((parent (uiop:pathname-parent-directory-pathname folder)))
    (or (pin-file-in folder)
        (and (not (equal parent folder)) (pin-file-above parent)))))

(defun pinned-file (name)
  "The .asd file that is pinned for the system NAME, even if it is not there, and what pins it."
  (dolist (file *pin-files*)
    (let ((pin (assoc (asdf:primary-system-name name) (pins file) :test #'string=)))
      (when pin
        (return (values (cdr pin) file))))))

(defun own-copy (name)
  "As with ocicl, the central registry overrides a pin. The project's own systems are in it."
  (let ((file (uiop:symbol-call :asdf :sysdef-central-registry-search name)))
    (and file (not (vendored-p "/" (uiop:native-namestring file))) file)))

(defun search-pins (name)
  "One of ASDF's search functions. Package-inferred systems are left to the one for them."
  (let ((file (and (not (find #\/ name)) (pinned-file name))))
    (and file (or (own-copy name) (uiop:file-exists-p file)))))

(defun require-pinned (name)
  "Refuse to let another copy of NAME stand in for a pinned one that has not been downloaded."
  (multiple-value-bind (file pin-file) (pinned-file name)
    (when (and file (not (uiop:file-exists-p file)) (not (own-copy name)))
      (refuse :not-found "~a pins a version of ~a that has not been downloaded. Run `ocicl ~
                          install` in ~a, and try again."
              (file-namestring pin-file) name
              (uiop:native-namestring (uiop:pathname-directory-pathname pin-file))))))

(defun use-pins (folder system-files)
  (setf *pin-files* (remove-duplicates
                     (remove nil (cons (pin-file-above folder)
                                       (loop for file in system-files
                                             collect (pin-file-in
                                                      (uiop:pathname-directory-pathname file)))))
                     :test #'equal :from-end t))
  (when *pin-files*
    (pushnew 'search-pins asdf:*system-definition-search-functions*)
    (dolist (name (asdf:already-loaded-systems))
      (let* ((pinned (search-pins name))
             (loaded (and pinned (asdf:system-source-file (registered-system name)))))
        (when (and loaded (not (equal (uiop:truename* pinned) (uiop:truename* loaded))))
          (tell-once "The image has ~a from ~a, but ~a is pinned. Loading that leaves what was ~
                      compiled against the other: restart the image to be rid of it."
                     name (uiop:native-namestring loaded) (uiop:native-namestring pinned)))))))

(defun call-without-downloads (function)
  "ocicl's own search function installs into the project whatever ASDF is asked for."
  (let ((switch (uiop:find-symbol* :*download* :ocicl-runtime nil)))
    (progv (and switch (list switch)) '(nil)
      (funcall function))))

;;; Code that is in the project's folder, and is not the project's

(defun vendored-p (root name)
  "True if a manager's folder lies between the folder ROOT and NAME. Both are native names."
  (flet ((among (part test)
           (loop for at = (search part name :start2 (1- (length root)))
                   then (search part name :start2 (1+ at))
                 while at
                 thereis (funcall test (native-folder (subseq name 0 (1+ at)))))))
    (or (among "/ocicl/" (lambda (folder) (file-in folder "ocicl.csv")))
        (among "/systems/" (lambda (folder) (pins (merge-pathnames "systems.csv" folder))))
        (among "/.qlot/" #'identity)
        (among "/.bundle-libs/" #'identity))))

(defun belongs-to-p (root name)
  (and (prefix-p root name) (not (vendored-p root name))))

;;; qlot and Quicklisp

(defvar *qlot-home* nil "The project's .qlot folder, if that is this image's Quicklisp.")

(defun quicklisp-home ()
  (uiop:truename* (value-in :ql-setup :*quicklisp-home*)))

(defun set-up-qlot (home)
  "An init file may have loaded the user's own Quicklisp, whose folders would stay as they are."
  (when (quicklisp-home)
    (setf (symbol-value (uiop:find-symbol* :*quicklisp-home* :ql-setup)) home
          (symbol-value (uiop:find-symbol* :*local-project-directories* :quicklisp-client))
          (list (merge-pathnames "local-projects/" home))))
  (let ((*standard-output* (make-broadcast-stream)))
    (quietly (lambda () (load (merge-pathnames "setup.lisp" home))))))

(defun use-qlot (folder)
  "qlot's set-up hides all other libraries, so it is loaded only into a Lisp that we launched."
  (setf *qlot-home* nil)
  (when (file-in folder "qlfile")
    (let ((home (uiop:truename* (merge-pathnames ".qlot/" folder))))
      ;; Without dists/, the set-up would download one.
      (cond ((not (and home (file-in home "setup.lisp")
                       (uiop:directory-exists-p (merge-pathnames "dists/" home))))
             (tell-once "The project has a qlfile, but qlot has installed nothing, so libraries ~
                         may be of other versions. Run `qlot install` in ~a."
                        (uiop:native-namestring folder)))
            ((equal home (quicklisp-home))
             (setf *qlot-home* home))
            ((find-package :swank-bridge-boot)
             (set-up-qlot home)
             (setf *qlot-home* home)
             (tell-once "Loaded .qlot/setup.lisp: libraries now come from the project's qlfile."))
            (t (tell-once "This Lisp was not started with the project's .qlot/setup.lisp, so ~
                           libraries may be of other versions. Start it with `qlot exec`."))))))

(defun how-to-install (name)
  "A sentence on getting the missing system NAME from the manager in use, or NIL without one."
  (let ((primary (asdf:primary-system-name name))
        (setup (loop for home in '("quicklisp/" ".quicklisp/" ".roswell/lisp/quicklisp/")
                     thereis (file-in (merge-pathnames home (user-homedir-pathname))
                                      "setup.lisp"))))
    (cond (*pin-files* (format nil "Run `ocicl install ~a` in the project's folder." primary))
          ((and (find-package :ql-dist)
                (ignore-errors (uiop:symbol-call :ql-dist :find-system primary)))
           (format nil "Quicklisp has not downloaded it yet: lisp_system quickload with ~
                        system=~a does." primary))
          (*qlot-home* (format nil "Run `qlot add ~a` in the project's folder, or `qlot install` ~
                                    if the qlfile has it." primary))
          ((find-package :ql) "Quicklisp does not list it: lisp_system search finds its names.")
          (setup (format nil "This image has not loaded Quicklisp: evaluate (load ~s), and try ~
                              again." (uiop:native-namestring setup))))))
