;;;; Redefinitions that the Lisp asks about, and that the files leave no doubt about.

(in-package #:swank-bridge-runtime)

(defun condition-says-p (condition &rest phrases)
  (let ((text (one-line (report condition 400))))
    (some (lambda (phrase) (search phrase text)) phrases)))

(defun take-restart (name condition &rest arguments)
  (let ((restart (find name (compute-restarts condition) :key #'restart-name :test #'string=)))
    (when restart
      (apply #'invoke-restart restart arguments))))

(defun gives-way-p (own exported)
  "True if nothing is lost when a package takes EXPORTED in place of its OWN symbol of that name.
What the files define under OWN is then read again, and defined under EXPORTED."
  (and (not (external-p own)) (not (boundp own)) (not (find-class own nil))
       (or (not (fboundp own))
           (and (definers own)
                (or (not (fboundp exported))
                    (every (lambda (entry) (defines-p entry :method)) (definers own)))))))

(defun accept-redefinition (condition)
  (typecase condition
    #+sbcl (sb-ext:defconstant-uneql
            ;; Loading gives another object than compiling did, as it will in a fresh build.
            (dolist (entry (and (not *compile-file-pathname*)
                                (entries-defining
                                 `(:constant ,(sb-ext:defconstant-uneql-name condition)))))
              (setf (entry-warned entry) t)
              (pushnew entry *doubtful*))
            (continue condition))
    #+sbcl (sb-int:package-at-variance-error
            ;; Exports are the ledger's to remove, and other forms may have made the shadows.
            (take-restart (if (condition-says-p condition "also uses") :drop-them :keep-them)
                          condition))
    #+sbcl (sb-ext:name-conflict
            (let* ((package (package-error-package condition))
                   (own (find package (sb-ext:name-conflict-symbols condition)
                              :key #'symbol-package))
                   (others (remove own (sb-ext:name-conflict-symbols condition))))
              (when (and own (null (rest others)) (gives-way-p own (first others)))
                (take-restart :resolve-conflict condition (first others)))))
    (t (when (and *compile-file-pathname* ; Alexandria's. As it loads, a build would signal it too
                  (condition-says-p condition "is an already defined constant"))
         (continue condition))
       (when (condition-says-p condition "attempt to redefine the STRUCTURE-OBJECT class"
                               "Redefining STRUCTURE-OBJECT" "redefining the constant")
         (push :structure (outcome-obsolete *outcome*))
         (continue condition)))))

(defun muffle-redefinition (warning)
  "A fresh build would not give this warning."
  (when (or #+sbcl (typep warning '(or sb-kernel:redefinition-warning sb-int:package-at-variance
                                    sb-c:inlining-dependency-failure))
            (condition-says-p warning "change in instance length" "ncompatibly redefin"
                              "Redefining " "changing slots" "redefining " "Invalidating"
                              "previously compiled" "Clobbering the compiler's idea"
                              "old subclasses" "definition of superclass" "change in superclasses"
                              "change in placement"))
    (muffle warning)))

(defun blame-old-instances (condition)
  (when (and (outcome-obsolete *outcome*) (typep condition 'type-error))
    (tell *job* :drift :text (format nil "A structure has changed, and its old instances may be ~
                                          the cause. lisp_image restart makes them anew."))))

(defun call-accepting-redefinitions (function)
  (handler-bind ((error #'accept-redefinition) (error #'blame-old-instances)
                 (warning #'muffle-redefinition))
    (funcall function)))

(defun call-remaking-packages (function)
  "A build locks a package once it is made. Here it has the lock of its earlier version."
  (with-packages-unlocked (call-accepting-redefinitions function)))
