;;;; What keeping live objects in step with their code needs to know: which objects there are, which
;;;; variables hold them, what that code uses, and whether any of that has been defined again.

(in-package #:swank-bridge-runtime)

;;; Finding objects

(defun map-held (function value)
  "Call FUNCTION on VALUE and on what its lists, vectors and tables hold, within bounds."
  (let ((budget 10000))
    (labels ((walk (item depth)
               (funcall function item)
               (when (< depth 3)
                 (flet ((enter (inner)
                          (if (plusp (decf budget))
                              (walk inner (1+ depth))
                              (return-from map-held))))
                   (typecase item
                     (cons (loop for rest on item
                                 do (enter (car rest))
                                    (unless (listp (cdr rest)) (enter (cdr rest)))))
                     ((vector t) (map nil #'enter item))
                     (hash-table (ignore-errors ; another thread may be changing it
                                  (loop for one being the hash-values of item do (enter one)))))))))
      (walk value 0))))

(defun global-holdings (test package-test)
  "(variable . object) for each object that passes TEST, and is in a variable of a package that
passes PACKAGE-TEST. They are sorted by variable."
  (let ((found '()))
    (dolist (package (remove-if-not package-test (list-all-packages)))
      (loop for symbol being the present-symbols of package
            when (and (eq (symbol-package symbol) package) (boundp symbol))
              do (map-held (lambda (item)
                             (when (funcall test item)
                               (push (cons symbol item) found)))
                           (symbol-value symbol))))
    (stable-sort found #'string< :key #'car)))

(defun live-instances (classes)
  "The instances whose class is one of CLASSES, garbage included, and true. A Lisp that cannot list
its heap gives those that variables and the inspector's handles hold, and false."
  (let ((wanted (make-hash-table :test #'eq)))
    (dolist (class classes)
      (setf (gethash class wanted) t))
    (flet ((wanted-p (object)
             (and (typep object 'standard-object) (gethash (class-of object) wanted))))
      #+sbcl (values (sb-vm:list-allocated-objects :all :type sb-vm:instance-widetag
                                                        :test #'wanted-p)
                     t)
      #-sbcl (values (remove-duplicates
                      (remove-if-not #'wanted-p
                                     (mapcar #'cdr (append (global-holdings #'wanted-p #'identity)
                                                           (session-objects (session))))))
                     nil))))

;;; What code uses

(defun symbols-in-source (form test &optional (depth 0))
  "The symbols that pass TEST in FORM, and in the expansions of those that are macros."
  (let ((found '()))
    (map-tree (lambda (item)
                (cond ((symbolp item) (when (funcall test item) (pushnew item found)))
                      ((and (typep item '(cons symbol)) (< depth 5) (funcall test (first item))
                            (macro-function (first item)))
                       (handler-bind ((warning #'muffle-warning))
                         (setf found (union (symbols-in-source (ignore-errors (macroexpand-1 item))
                                                               test (1+ depth))
                                            found))))))
              form)
    found))

(defun compiled-constants (function)
  "The constants of FUNCTION's code, with the name of each function that it calls. Only SBCL tells."
  (declare (ignorable function))
  #+sbcl (ignore-errors
          (if (typep function 'generic-function)
              (loop for method in (generic-function-methods function)
                    append (compiled-constants (or (sb-pcl::safe-method-fast-function method)
                                                   (sb-mop:method-function method))))
              (loop with code = (sb-kernel:fun-code-header (sb-kernel:%fun-fun function))
                    for index from sb-vm:code-constants-offset
                      below (sb-kernel:code-header-words code)
                    collect (sb-kernel:code-header-ref code index) into constants
                    finally (return (append (mapcar #'function-name
                                                    (sb-introspect:find-function-callees function))
                                            constants))))))

(defun symbols-in-function (name test)
  (and (fboundp name) (not (macro-p name))
       (symbols-in-source (compiled-constants (unprobed-definition name)) test 5)))

(defun users-of (symbols uses)
  "SYMBOLS, and all that lead to one in USES, a table of the symbols that each symbol uses."
  (let ((users (make-hash-table :test #'eq)))
    (maphash (lambda (user used) (dolist (one used) (push user (gethash one users)))) uses)
    (closure (lambda (symbol) (gethash symbol users)) symbols)))

;;; Whether a name has been defined again

(defun compiler-busy-p ()
  "True while a thread compiles, or defines a class. It may have stopped there, with its lock."
  #+sbcl (let ((lock (value-in :sb-kernel :**world-lock**)))
           (and lock (sb-thread:mutex-owner lock) t)))

(defstruct meaning code value setting)

(defun setting-of-name (name)
  "What differs once the variable NAME has been defined again, or set by the agent's own form."
  (let ((key (list :variable name)))
    (cons (some (lambda (change) (find-saved key change)) *changes*)
          (mapcar #'second (ask-cell #'cell-extra key)))))

(defun meaning-now (name)
  (make-meaning :code (definition-stamp name) :value (global-value name)
                :setting (and (boundp name) (setting-of-name name))))

(defun meaning-changed-p (name old)
  "True if NAME no longer has the meaning OLD. What running code assigns to a variable, as to a
counter, is no change of meaning."
  (or (not (same-state-p (meaning-code old) (definition-stamp name)))
      (and (not (same-state-p (meaning-value old) (global-value name)))
           (not (same-state-p (meaning-setting old) (setting-of-name name))))))
