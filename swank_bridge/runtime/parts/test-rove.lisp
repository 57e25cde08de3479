;;;; Rove. A suite is a package, with a setup, a teardown and hooks.

(in-package #:swank-bridge-runtime)

(defmethod framework-tests ((framework (eql :rove)))
  (loop for suite in (rove/core/suite/package:all-suites)
        append (loop for name in (rove/core/suite/package::suite-tests suite)
                     collect (make-test :name name
                                        :package (rove/core/suite/package::suite-package suite)
                                        :object suite))))

(defun rove-assertions (result)
  "The assertions in RESULT, and any group that failed although none of its own did."
  (if (typep result 'rove/core/result::assertion)
      (list result)
      (append (mapcan #'rove-assertions (append (rove:passed-tests result)
                                                (rove:failed-tests result)
                                                (rove:pending-tests result)))
              (and (typep result 'rove:failed) (null (rove:failed-tests result)) (list result)))))

(defun rove-arguments (assertion)
  "The printed arguments of the call that ASSERTION found false, if Rove kept them."
  (let ((form (rove:assertion-form assertion))
        (values (mapcar #'cons (rove:assertion-args assertion) (rove:assertion-values assertion))))
    (and values
         (not (slot-value assertion 'rove/core/result::negative))
         (loop for argument in (rest form)
               collect (shown (cdr (assoc argument values :test #'equal)))))))

(defun rove-failure (assertion)
  (if (typep assertion 'rove/core/result::assertion)
      (let ((form (rove:assertion-form assertion))
            (condition (rove:assertion-reason assertion))
            (arguments (rove-arguments assertion)))
        (append (and (not (eq form t)) (list :form (shown form)))
                (cond (condition (error-failure condition))
                      (arguments (call-failure form arguments)))
                (and (not condition)
                     (or (not arguments) (slot-value assertion 'rove/core/result::desc))
                     (list :message (report (rove:assertion-description assertion)
                                            *longest-test-text*)))))
      (list :message "It did not make the number of checks in its plan.")))

(defclass observed-stats (rove/core/stats:stats) ())

(defmethod rove/core/stats:record :before ((stats observed-stats) (result rove:failed-assertion))
  (test-failing (or (rove:assertion-reason result) (lambda () (rove-failure result)))))

(defun call-with-rove-results (function)
  "Call FUNCTION, and return the assertions that it made."
  (let ((stats (make-instance 'observed-stats))
        (rove:*debug-on-error* nil))
    (rove/reporter::invoke-reporter stats function)
    (rove-assertions stats)))

(defun rove-verdict (assertions)
  (flet ((those (type) (remove-if-not (lambda (each) (typep each type)) assertions)))
    (verdict :failures (mapcar #'rove-failure (those 'rove:failed))
             :checks (length (those 'rove:passed))
             :skipped (and (those 'rove:pending)
                           (not (those 'rove:passed))
                           (rove:assertion-description (first (those 'rove:pending)))))))

(defmethod run-test ((framework (eql :rove)) test)
  (let ((suite (test-object test)))
    (flet ((run-hooks (hooks)
             (loop for (nil . hook) in (reverse hooks) do (funcall hook))))
      (rove-verdict
       (call-with-rove-results
        (lambda ()
          (unwind-protect
               (progn (run-hooks (rove/core/suite/package::suite-before-hooks suite))
                      (funcall (rove/core/suite/package::get-test (test-name test))))
            (run-hooks (rove/core/suite/package::suite-after-hooks suite)))))))))

(defun rove-fixture (function test)
  "Call a setup or teardown FUNCTION, if there is one. Return a verdict if it went wrong."
  (let ((verdict (and function
                      (attempt-test test
                                    (lambda () (rove-verdict (call-with-rove-results function)))))))
    (and (getf verdict :failures) verdict)))

(defun run-rove-suite (suite tests runner)
  "A failed setup is the verdict on each of TESTS, and a failed teardown joins that on the last."
  (let (verdicts teardown)
    (unwind-protect
         (let ((setup (rove-fixture (rove/core/suite/package::suite-setup suite) (first tests))))
           (setf verdicts (if setup (mapcar (constantly setup) tests) (funcall runner tests))))
      (setf teardown (rove-fixture (rove/core/suite/package::suite-teardown suite)
                                   (first (last tests)))))
    (if teardown
        `(,@(butlast verdicts)
          ,(verdict :failures (append (getf (first (last verdicts)) :failures)
                                      (getf teardown :failures))))
        verdicts)))

(defmethod run-tests ((framework (eql :rove)) tests)
  (let ((verdicts (make-hash-table)))
    (dolist (suite (remove-duplicates (mapcar #'test-object tests) :from-end t))
      (let ((own (remove suite tests :key #'test-object :test-not #'eq)))
        (loop for test in own
              for verdict in (run-rove-suite suite own
                                             (lambda (own) (call-next-method framework own)))
              do (setf (gethash test verdicts) verdict))))
    (loop for test in tests collect (gethash test verdicts))))

(defmethod remove-test ((framework (eql :rove)) test)
  (let ((*package* (test-package test)))
    (rove:remove-test (test-name test))))
