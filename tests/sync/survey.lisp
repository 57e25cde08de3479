;;;; What a program does, written down so that two images can be compared. It knows nothing of the
;;;; ledger: it goes through the program's symbols, and tries each in every way that it can be used.

(defpackage #:survey (:use #:cl) (:export #:survey #:build-and-survey))
(in-package #:survey)

(defmacro outcome (form)
  `(handler-case (handler-bind ((warning #'muffle-warning))
                   (let ((value ,form))
                     (if (typep value '(or standard-object condition)) (type-of value) value)))
     (error () :error)))

(defun slot-values (object)
  (loop for slot in (sb-mop:class-slots (class-of object))
        for name = (sb-mop:slot-definition-name slot)
        collect (list name (outcome (slot-value object name)))))

(defun accessor-values (class)
  "What the functions of a structure give when they are called, and not compiled in."
  (flet ((named (&rest parts)
           (find-symbol (format nil "~{~a~}" parts) (symbol-package (class-name class)))))
    (loop with object = (funcall (named :make- (class-name class)))
          for (slot) in (slot-values object)
          collect (outcome (funcall (named (class-name class) "-" slot) object)))))

(defun method-labels (generic)
  (sort (loop for method in (sb-mop:generic-function-methods generic)
              collect (format nil "~a ~a" (method-qualifiers method)
                              (sb-pcl::unparse-specializers
                               generic (sb-mop:method-specializers method))))
        #'string<))

(defun facts (symbol)
  "A property list, in which NIL stands for nothing to tell."
  (let* ((class (find-class symbol nil))
         (function (and (fboundp symbol) (not (macro-function symbol)) (fdefinition symbol)))
         (compiler-macro (compiler-macro-function symbol)))
    (list :external (eq :external (nth-value 1 (intern (string symbol) (symbol-package symbol))))
          :value (and (boundp symbol) (outcome (symbol-value symbol)))
          :symbol-macro (and (nth-value 1 (macroexpand-1 symbol)) (macroexpand-1 symbol))
          :macro (and (macro-function symbol) (outcome (macroexpand-1 `(,symbol 3))))
          :compiler-macro (and compiler-macro (outcome (funcall compiler-macro `(,symbol 3) nil)))
          :inline (sb-int:info :function :inlinep symbol)
          :results (and function (loop for arguments in '(() (3) (4) (3 4))
                                       collect (outcome (apply function arguments))))
          :setter (and (fboundp `(setf ,symbol))
                       (outcome (funcall (fdefinition `(setf ,symbol)) 3 (list 0))))
          :expander (and (sb-int:info :setf :expander symbol) t)
          :methods (and (typep function 'generic-function) (list (method-labels function)))
          :class (and class (type-of class))
          :slots (and (typep class 'standard-class) (outcome (slot-values (make-instance class))))
          :accessors (and (typep class 'structure-class) (outcome (accessor-values class)))
          :type (and (not class) (sb-ext:valid-type-specifier-p symbol)
                     (outcome (loop for number below 100 count (typep number symbol)))))))

(defun survey (packages file)
  "Write to FILE a line for each fact about the symbols of PACKAGES."
  (with-open-file (out file :direction :output :if-exists :supersede)
    (with-standard-io-syntax
      (let ((*print-readably* nil) (*error-output* (make-broadcast-stream)))
        (dolist (package (mapcar #'find-package packages))
          (do-symbols (symbol package)
            (when (eq package (symbol-package symbol))
              (loop for (what value) on (facts symbol) by #'cddr
                    when value do (format out "~s ~a ~s~%" symbol what value)))))))))

(defun build-and-survey (sources packages file)
  "Build SOURCES as ASDF would, where a full warning is a failure, and then survey."
  (with-compilation-unit ()
    (dolist (source sources)
      (multiple-value-bind (fasl warned failed)
          (compile-file source :output-file (make-pathname :type "fasl" :defaults file))
        (declare (ignore warned))
        (when failed
          (error "~a does not compile." source))
        (load fasl))))
  (survey packages file))
