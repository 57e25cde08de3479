;;;; Fiasco.

(in-package #:swank-bridge-runtime)

(defun fiasco-suite-p (object)
  "A suite is a test like any other, but for the body that DEFSUITE gives it."
  (labels ((within-p (tree)
             (or (eq tree 'fiasco::children-of)
                 (and (consp tree) (or (within-p (car tree)) (within-p (cdr tree)))))))
    (or (eq object fiasco::*root-suite*)
        (let ((body (fiasco::body-of object)))
          (and (typep body '(cons (cons (eql let*)) (cons (cons (eql values) null) null)))
               (within-p body))))))

(defun fiasco-runnable-p (object)
  "False for a helper, which its suite would not call."
  (and (fiasco::auto-call? object)
       (not (fiasco-suite-p object))
       (member (first (fiasco::lambda-list-of object)) '(nil &optional &rest &key))
       (let ((parent (fiasco::parent-of object)))
         (or (null parent) (fiasco-suite-p parent)))))

(defmethod framework-tests ((framework (eql :fiasco)))
  (loop for object being the hash-values of fiasco::*tests*
        when (fiasco-runnable-p object)
          collect (make-test :name (fiasco::name-of object)
                             :package (fiasco::package-of object)
                             :suites (loop for suite = (fiasco::parent-of object)
                                             then (fiasco::parent-of suite)
                                           for name = (and suite (fiasco::name-of suite))
                                           until (member name '(nil fiasco::root-suite
                                                                fiasco-suites::all-tests))
                                           collect name)
                             :object object)))

(defun fiasco-failure (failure)
  (if (typep failure 'fiasco::unexpected-error)
      (error-failure (fiasco::error-of failure))
      (let* ((form (fiasco::form-of failure))
             (call (and (typep failure 'fiasco::failed-assertion) (second form))))
        (list* :form (shown (or call `(progn ,@form)))
               (if (and (consp call)
                        (not (eq (first call) 'not))
                        (prefix-p "Binary predicate" (simple-condition-format-control failure)))
                   (let ((arguments (simple-condition-format-arguments failure)))
                     (call-failure call (list (shown (third arguments)) (shown (fifth arguments)))))
                   (list :message (brief-text failure *longest-test-text*
                                              (lambda (out) (describe-object failure out)))))))))

(defun fiasco-recording-failure (type &rest options)
  (let ((failure (apply #'make-condition type options)))
    (cond ((fiasco::expected-p failure))
          ((typep failure 'fiasco::unexpected-error) (test-failing (fiasco::error-of failure)))
          (t (test-failing (lambda () (fiasco-failure failure)))))))

(defmethod run-tests :around ((framework (eql :fiasco)) tests)
  (declare (ignorable tests))
  (call-observing 'fiasco::record-failure #'fiasco-recording-failure
                  (lambda () (call-next-method))))

(defmethod run-test ((framework (eql :fiasco)) test)
  (let ((fiasco::*context* nil)
        (fiasco::*debug-on-unexpected-error* nil)
        (fiasco::*debug-on-assertion-failure* nil)
        (fiasco::*print-test-run-progress* nil)
        (fiasco::*test-run-standard-output* '*standard-output*)
        (fiasco::*test-result-history* '())
        (fiasco::*last-test-result* nil))
    (funcall (test-name test))
    (let* ((context fiasco::*last-test-result*)
           (failures (reverse (fiasco::failures-of context)))
           (unexpected (remove-if #'fiasco::expected-p failures)))
      (verdict :failures (mapcar #'fiasco-failure (or unexpected failures))
               :expected (null unexpected)
               :checks (length (fiasco::assertions-of context))
               :skipped (and (fiasco::skipped-p context) t)))))

(defmethod remove-test ((framework (eql :fiasco)) test)
  (fiasco::delete-test (test-name test))
  (fmakunbound (test-name test)))
