;;;; RT, and SBCL's copy of it.
;;;;
;;;; RT prints the values of a failed test and forgets them, so the form is evaluated here and
;;;; only the comparison is RT's. That also leaves its list of pending tests alone.

(in-package #:swank-bridge-runtime)

(defun rt-symbol (framework name)
  (find-symbol (string name) (fourth (assoc framework *frameworks*))))

(defun rt-call (framework name &rest arguments)
  (apply (rt-symbol framework name) arguments))

(defun rt-tests (framework)
  (loop for entry in (rest (symbol-value (rt-symbol framework :*entries*)))
        collect (make-test :name (rt-call framework :name entry) :object entry)))

(defun rt-values (framework test form)
  (progv (list (rt-symbol framework :*test*) (rt-symbol framework :*in-test*))
      (list (test-name test) t)
    (handler-bind ((style-warning #'muffle-warning)
                   (error #'test-failing)
                   #+sbcl (sb-ext:compiler-note #'muffle-warning))
      (multiple-value-list (eval form)))))

(defun rt-failure (framework test)
  (destructuring-bind (form . expected) (rest (rt-call framework :get-test (test-name test)))
    (let ((failure (handler-case (let ((actual (rt-values framework test form)))
                                   (unless (rt-call framework :equalp-with-case actual expected)
                                     (list :actual (shown-values actual))))
                     (error (condition) (error-failure condition)))))
      (when failure
        (let ((whole (list* :form (shown form) :expected (shown-values expected) failure)))
          (unless (getf failure :condition)
            (test-failing (constantly whole)))
          whole)))))

(defun rt-verdict (framework test)
  (let ((disabled (rt-symbol framework :has-disabled-note))
        (excused (symbol-value (rt-symbol framework :*expected-failures*))))
    (if (and disabled (funcall disabled (test-object test)))
        (verdict :skipped "disabled by a note")
        (verdict :failures (remove nil (list (rt-failure framework test)))
                 :checks 1
                 :expected (member (test-name test) excused :test #'equal)))))

(defmethod framework-tests ((framework (eql :rt))) (rt-tests framework))
(defmethod framework-tests ((framework (eql :sb-rt))) (rt-tests framework))
(defmethod run-test ((framework (eql :rt)) test) (rt-verdict framework test))
(defmethod run-test ((framework (eql :sb-rt)) test) (rt-verdict framework test))
(defmethod remove-test ((framework (eql :rt)) test) (rt-call framework :rem-test (test-name test)))
(defmethod remove-test ((framework (eql :sb-rt)) test)
  (rt-call framework :rem-test (test-name test)))
