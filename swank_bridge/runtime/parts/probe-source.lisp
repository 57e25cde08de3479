;;;; Compiling a function again from its source, for debugging.
;;;;
;;;; The result is a second function, which a probe calls in place of the first. Nothing is
;;;; redefined, and nothing else in the source is run, so removing the probe leaves no trace.

(in-package #:swank-bridge-runtime)

;;; Finding the source

(defun component-of (path)
  "The component of a registered system that has the truename PATH, or NIL."
  (loop for name in (asdf:registered-systems)
          thereis (find-if (lambda (file)
                             (let ((other (asdf:component-pathname file)))
                               (and (equal (pathname-name other) (pathname-name path))
                                    (equal (probe-file other) path))))
                           (source-files (registered-system name)))))

(defun read-library-file (path)
  "A record of the file PATH that is not the ledger's."
  (let* ((component (component-of path))
         (file (make-tracked :path path :name (uiop:native-namestring path) :component component))
         (*package-syntax* *package-syntax*))
    (setf (tracked-read-text file) (or (read-source path component) ""))
    (multiple-value-bind (entries fault) (read-file-entries file (tracked-read-text file))
      (when fault
        (refuse :unsupported "~a:~d cannot be read: ~a." (tracked-name file)
                (first fault) (second fault)))
      (dolist (entry (setf (tracked-entries file) entries) file)
        (setf (entry-state entry) :loaded)))))

(defun code-of (definition)
  (declare (ignorable definition))
  #+sbcl (if (typep definition 'method)
             (sb-pcl::safe-method-fast-function definition)
             definition))

(defun source-file-of (definition label files)
  "The record of the file that DEFINITION, a function or a method, was compiled from.
FILES, a table, has those that were read already."
  (destructuring-bind (&optional name emacs-text date)
      (and (code-of definition) (origin-of (code-of definition)))
    (let ((path (and name (not emacs-text) (ignore-errors (probe-file name)))))
      (cond ((null path)
             (refuse :unsupported "~a is an accessor, or is from no file that the image can see. ~
                                   What lisp_eval defines is compiled for debugging." label))
            #+sbcl
            ((sb-kernel:closurep (code-of definition))
             (refuse :unsupported "~a is a closure, and a new version would not share its ~
                                   variables." label))
            ((let ((known (tracked-file path))) (and known (tracked-read-text known) known)))
            ((not (eql date (file-write-date path)))
             (refuse :unsupported "~a has changed since ~a was compiled from it. Load it again."
                     (uiop:native-namestring path) label))
            (t (or (gethash path files) (setf (gethash path files) (read-library-file path))))))))

(defun defining-forms (form name)
  "The DEFUN and DEFMETHOD forms for NAME that FORM has or expands to. The ledger takes a
Gendl type as one definition, so its methods are found only by expanding it here."
  (loop for (key . form) in (form-definitions (if (and (typep form '(cons symbol cons))
                                                       (object-definer-keys form))
                                                  (macroexpand-1 form)
                                                  form))
        when (equal (second key) name)
          append (case (first form)
                   ((defun defmethod) (list form))
                   (defgeneric (loop for option in (cdddr form)
                                     when (typep option '(cons (eql :method)))
                                       collect `(defmethod ,name ,@(rest option)))))))

(defun form-defines-p (form definition)
  (if (typep definition 'method)
      (and (eq (first form) 'defmethod)
           (destructuring-bind (name qualifiers specializers) (rest (first (direct-keys form)))
             (and (plain-specializers-p specializers)
                  (eq definition (ignore-errors (named-method name qualifiers specializers))))))
      (eq (first form) 'defun)))

(defun source-entry-of (definition name file)
  "The entry of FILE that made DEFINITION, and the position of that among its DEFINING-FORMS."
  (loop for entry in (reverse (tracked-entries file))
        for position = (let ((*package* (entry-package entry)))
                         (position definition (defining-forms (entry-form entry) name)
                                   :test (lambda (one form) (form-defines-p form one))
                                   :from-end t))
        when position
          do (cond ((not (eq (entry-state entry) :loaded))
                    (refuse :unsupported "~a is newer in its file. lisp_system sync applies that."
                            (brief name)))
                   ((not (macro-p (first (entry-form entry))))
                    (refuse :unsupported "~a is defined inside a ~a, which would have to be run ~
                                          again." (brief name) (first (entry-form entry)))))
             (return (values entry position))
        finally (refuse :unsupported "No form of ~a is seen to define ~a. A local macro may."
                        (tracked-name file) (brief name))))

;;; Compiling

(defvar *copied* nil "The new function, or the generic function that is to get the new methods.")

#+sbcl
(defun copy-method-in (class name &rest more)
  (let* ((method (apply #'sb-pcl::load-defmethod class (generic-function-name *copied*) more))
         (code (code-of method))
         (given (and code (sb-kernel:%fun-name code))))
    ;; It has been named after the copy, but its stepping points are found by its compiled name.
    (when (and (typep given '(cons t cons)) (not (sb-kernel:closurep code)))
      (setf (sb-kernel:%fun-name code) (list* (first given) name (cddr given))))
    method))

(defun copying-form (form)
  "What is compiled in place of FORM, a DEFUN or a DEFMETHOD. It shares FORM's conses, by which the
compiler knows where each part is in the file."
  (declare (ignorable form))
  #+sbcl
  (if (eq (first form) 'defmethod)
      `(locally (declare (sb-ext:disable-package-locks sb-pcl::load-defmethod))
         (flet ((sb-pcl::load-defmethod (&rest arguments) (apply #'copy-method-in arguments)))
           ,form))
      (destructuring-bind (name parameters &rest body) (rest form)
        (multiple-value-bind (forms declarations) (uiop:parse-body body :documentation t)
          `(setf *copied* (sb-int:named-lambda ,name ,parameters
                            ,@declarations
                            (block ,(name-symbol name) ,@forms)))))))

(defun call-compiling-for-debugging (function)
  "The source's own declarations give way."
  #-sbcl (funcall function)
  #+sbcl (let ((sb-c::*policy-min* sb-c::*policy-min*) (sb-c::*policy-max* sb-c::*policy-max*))
           (sb-ext:restrict-compiler-policy 'debug 3)
           (dolist (quality '(speed space compilation-speed))
             (sb-ext:restrict-compiler-policy quality 0 1))
           (handler-bind ((sb-ext:compiler-note #'muffle-warning))
             (funcall function))))

(defun compile-copy (name file entry position)
  "Compile and load, in place of ENTRY of FILE, a copy of its defining form at POSITION."
  (let ((expand *macroexpand-hook*) (replaced nil) (complaint nil) (compiled nil))
    (flet ((hook (expander form environment)
             (if (and (not replaced) (consp form) (eq (first form) (first (entry-form entry))))
                 (progn (setf replaced t)
                        (copying-form (nth position (defining-forms form name))))
                 (funcall expand expander form environment)))
           (around (step)
             ;; The second step is the load, which must never be that of the form itself.
             (when (or (not (shiftf compiled t)) (and replaced (not complaint)))
               (handler-bind ((warning (lambda (warning)
                                         (when (or (not (typep warning 'style-warning))
                                                   (let ((name (undefined-function-name warning)))
                                                     (and name (not (fboundp name)))))
                                           (setf complaint (or complaint (report warning 200))))
                                         (muffle-warning warning))))
                 (call-compiling-for-debugging step)))))
      (let ((record (call-as-file
                     file
                     (lambda ()
                       (let ((*macroexpand-hook* #'hook) (*change* nil))
                         (compile-text (isolate (tracked-read-text file) (tracked-entries file)
                                                (lambda (one)
                                                  (or (eq one entry)
                                                      (and (eq (entry-role one) :syntax)
                                                           (< (entry-start one)
                                                              (entry-start entry))))))
                                       t (namestring (tracked-path file))
                                       :path (tracked-path file) :around #'around))))))
        (when (or complaint (not replaced) (getf record :failed))
          (refuse :compile-failed "~a does not compile by itself~@[: ~a~]."
                  (brief name) (and complaint (string-right-trim "." (one-line complaint)))))))))

(defun copy-from-source (definition name files)
  (let ((file (source-file-of definition (brief name) files)))
    (multiple-value-call #'compile-copy name file (source-entry-of definition name file))))

#+sbcl
(defun copy-generic (generic name files)
  "A generic function like GENERIC. A method that cannot be compiled again is shared with it."
  (unless (eq (class-of generic) (find-class 'standard-generic-function))
    (refuse :unsupported "~a is a ~a, which cannot be copied." (brief name)
            (brief (type-of generic))))
  (let* ((symbol (make-symbol (symbol-name (name-symbol name))))
         (*copied* (ensure-generic-function
                    (if (consp name) `(setf ,symbol) symbol)
                    :lambda-list (sb-mop:generic-function-lambda-list generic)
                    :argument-precedence-order
                    (sb-mop:generic-function-argument-precedence-order generic)
                    :method-combination (sb-mop:generic-function-method-combination generic)))
         (problems (loop for method in (generic-function-methods generic)
                         for problem = (catch 'refusal (copy-from-source method name files) nil)
                         collect (and problem (cons method problem)))))
    (when (every #'identity problems)
      (throw 'refusal (or (cdr (first problems))
                          (refuse :unsupported "~a has no methods." (brief name)))))
    (loop for (method) in (remove nil problems)
          do (add-method *copied* (make-instance 'standard-method
                                                 :qualifiers (method-qualifiers method)
                                                 :specializers (method-specializers method)
                                                 :lambda-list (sb-mop:method-lambda-list method)
                                                 :function (sb-mop:method-function method))))
    ;; Or each class would list the copies among its methods, and keep them alive.
    (dolist (method (generic-function-methods *copied*) *copied*)
      (dolist (specializer (method-specializers method))
        (sb-mop:remove-direct-method specializer method)))))

(defun make-debuggable (name)
  "A version of the function NAME that has locals and stepping points, or NIL if NAME has them."
  (declare (ignorable name))
  #-sbcl (refuse :unsupported "Only SBCL can compile a function again for debugging.")
  #+sbcl
  (let ((function (fdefinition name))
        (files (make-hash-table :test #'equal)))
    (handler-case (cond ((typep function 'generic-function)
                         (and (notevery (lambda (method) (evaluated-p (code-of method)))
                                        (generic-function-methods function))
                              (copy-generic function name files)))
                        ((evaluated-p function) nil)
                        ((alias-of-another-p name function)
                         (refuse :unsupported "~a is another name for ~a. Probe that." (brief name)
                                 (brief (function-name function))))
                        (t (let ((*copied* nil))
                             (copy-from-source function name files)
                             *copied*)))
      (error (condition)
        (refuse :compile-failed "~a could not be compiled again: ~a" (brief name)
                (one-line (report condition 300)))))))

(defun evaluated-p (function)
  "True if FUNCTION came from no file, and is compiled for debugging as it is."
  (and function (null (first (origin-of function))) (steppable-p function)))

(defun alias-of-another-p (name function)
  (let ((own (function-name function)))
    (and own (symbolp own) (not (equal own name)))))

(setf *recompiler* 'make-debuggable)
