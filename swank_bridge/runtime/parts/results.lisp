;;;; What SBCL makes of a call to a function that comes earlier in the same file.
;;;;
;;;; It relies on the type that it has derived for the result. So a wrong call is a full warning,
;;;; and a caller of (DEFUN RATE () 10) signals a type error once that gives 20. A sync must do the
;;;; same to give a build's warnings, and must recompile such callers when the type changes.

(in-package #:swank-bridge-runtime)

(defstruct result
  type                                  ; the one that callers may rely on
  homes                                 ; the files that have had the function
  changed)                              ; whether it has ever had another type

(defvar *results* (make-hash-table :test #'equal) "By the name of a function.")

(defun derived-type (name)
  "The type of what the function NAME returns, or NIL if the image has none or does not derive it."
  (declare (ignorable name))
  #+sbcl (and (fboundp name) (not (macro-p name))
              (let* ((function (fdefinition name))
                     (type (and (not (typep function 'generic-function))
                                (sb-kernel:%simple-fun-type (sb-kernel:%fun-fun function)))))
                (if (and (consp type) (not (eq (third type) '*)))
                    (third type)
                    '(values &rest t)))))  ; SBCL would parse a bare * as T, with a warning

(defun still-returns-p (name type)
  "True if code that relies on TYPE for the result of NAME is right."
  (declare (ignorable name type))
  #+sbcl (let ((now (derived-type name)))
           (or (null now) (equal now type)
               (ignore-errors (sb-kernel:values-subtypep (sb-kernel:values-specifier-type now)
                                                         (sb-kernel:values-specifier-type type))))))

(defun function-names (entry)
  (loop for (kind name) in (entry-keys entry) when (eq kind :function) collect name))

(defun result-of (name file)
  (let ((result (or (gethash name *results*)
                    (setf (gethash name *results*) (make-result :type (derived-type name))))))
    (pushnew file (result-homes result))
    result))

(defun note-built-results (file)
  "All of FILE has been compiled and loaded. Of a function that has been replaced since, the type
that its callers rely on is not known."
  (dolist (entry (and (member :sbcl *features*) (tracked-entries file)))
    (when (typep (entry-form entry) '(cons (eql defun)))
      (dolist (name (function-names entry))
        (destructuring-bind (&optional source emacs-text &rest more)
            (ask-kind #'kind-origin `(:function ,name))
          (declare (ignore more))
          (setf (result-type (result-of name file))
                (and (not emacs-text) (eq file (origin-file source)) (derived-type name))))))))

;;; Which code has the call

(defun passes-calls-on-p (entry) (and (compiled-in-p entry) (not (defines-p entry :proclamation))))

(defun holders-of-call (name)
  "(entry . use) for each that mentions NAME, or a macro or the like that does."
  (mapcan (lambda (symbol) (copy-list (mentioners symbol)))
          (closure (lambda (symbol)
                     (loop for (entry) in (mentioners symbol)
                           when (passes-calls-on-p entry)
                             append (entry-symbols entry)))
                   (list (name-symbol name)))))

(defun called-entries (entry)
  "The definitions that ENTRY mentions, itself or through a macro or the like."
  (closure (lambda (one)
             (and (or (eq one entry) (passes-calls-on-p one))
                  (mapcan #'definers (mentioned-symbols one))))
           (list entry)))

;;; Compiling as a build does

(defun compiler-knows-result-p (name)
  "False if the compiler has last seen a version of NAME that was never loaded."
  (declare (ignorable name))
  #+sbcl (ignore-errors
          (sb-kernel:type= (sb-kernel:fun-type-returns (sb-int:global-ftype name))
                           (sb-kernel:values-specifier-type (derived-type name)))))

(defun earlier-functions (chosen)
  "The names of the functions that a build has met in their file before the calls in CHOSEN."
  (loop with calls = (and (member :sbcl *features*)
                          (loop for user in chosen
                                append (loop for entry in (called-entries user)
                                             when (eq (entry-file entry) (entry-file user))
                                               collect (cons entry user))))
        with own = (mapcan #'function-names chosen)
        for entry in (remove-duplicates (mapcar #'car calls))
        when (and (eq (entry-state entry) :loaded) (recompilable-p entry)
                  (loop for (callee . user) in calls
                        always (or (not (eq callee entry)) (entry< entry user))))
          append (loop for name in (function-names entry)
                       when (and (not (member name own :test #'equal))
                                 (not (redefined-p `(:function ,name) entry))
                                 (equal (derived-type name)
                                        (result-type (result-of name (entry-file entry))))
                                 (compiler-knows-result-p name))
                         collect name)))

(defun add-to-compilation (names)
  "SBCL keeps the file's functions in a list, or in later versions in a set."
  (declare (ignorable names))
  #+sbcl (let* ((slot (find-symbol "FUN-NAMES-IN-THIS-FILE" :sb-c))
                (compilation (symbol-value (find-symbol "*COMPILATION*" :sb-c)))
                (known (funcall slot compilation)))
           (if (listp known)
               (funcall (fdefinition `(setf ,slot)) (append known names) compilation)
               (dolist (name names)
                 (funcall (find-symbol "HASHSET-INSERT" :sb-int) known name)))))

(defun meeting-hook (names)
  "A macroexpand hook under which COMPILE-FILE takes its file to have defined the functions NAMES."
  (let ((expand *macroexpand-hook*))
    (lambda (&rest arguments)
      (when (and names *compile-file-pathname*)
        (ignore-errors (add-to-compilation (shiftf names '()))))
      (apply expand arguments))))

;;; When a type changes

(defun mark-relying-callers (name &key fresh anyway)
  "The image has a new version of NAME. If its type is new, or ANYWAY, mark the callers that may
rely on the old one. The entries FRESH have been compiled along with it."
  (let* ((result (gethash name *results*))
         (old (shiftf (result-type result) (derived-type name))))
    (when (or anyway (not (equal old (result-type result))))
      (setf (result-changed result) t)
      (loop for (caller . use) in (holders-of-call name)
            when (and (member (entry-file caller) (result-homes result))
                      (not (member caller fresh))
                      (not (member name (function-names caller) :test #'equal))
                      (not (eq use :quoted)) (not (defines-p caller :proclamation)))
              do (cond ((recompilable-p caller)
                        (unless (overridden-p caller)
                          (mark-dirty caller)))
                       ((and old (or (defines-p caller :function) (eq use :later)))
                        (mark-outdated caller `((:result ,name) . ,old))))))))

(defun outgrown-p (name)
  "True if NAME has been replaced by a function that its callers in the files may refuse."
  (let ((result (gethash name *results*)))
    (and result (result-type result) (not (still-returns-p name (result-type result))))))

(defun mark-callers-of-replacements ()
  "An experiment, or a generic function, may return what the files' callers are not ready for."
  (loop for name being the hash-keys of *results*
        when (outgrown-p name) do (mark-relying-callers name)))

(defun calls-changed-result-p (entry)
  "True if an older compilation of ENTRY may rely on a type that no longer holds."
  (loop for callee in (rest (called-entries entry))
          thereis (loop for name in (function-names callee)
                        for result = (gethash name *results*)
                          thereis (and result (result-changed result)
                                       (member (entry-file entry) (result-homes result))))))
