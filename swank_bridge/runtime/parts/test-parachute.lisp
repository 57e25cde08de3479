;;;; Parachute. Any test may have children, and one with nothing else counts only as a suite.

(in-package #:swank-bridge-runtime)

(defun parachute-ancestors (object)
  (loop for parent = (parachute:parent object) then (parachute:parent parent)
        while parent collect parent))

(defun parachute-suite-p (object)
  (and (parachute:children object) (null (parachute:tests object))))

(defmethod framework-tests ((framework (eql :parachute)))
  (loop for object in (mapcan #'parachute:package-tests (parachute:test-packages))
        unless (parachute-suite-p object)
          collect (make-test :name (parachute:name object)
                             :package (parachute:home object)
                             :suites (mapcar #'parachute:name (parachute-ancestors object))
                             :object object)))

(defclass silent-report (parachute:report)
  ((errors :initform (make-hash-table) :reader report-errors))
  (:documentation "Prints nothing, and keeps the error that ended each result."))

(defmethod parachute:eval-in-context :around ((report silent-report) (result parachute:result))
  (when (eq :unknown (parachute:status result))
    (when (typep result 'parachute:test-result)
      (announce-test (make-test :name (parachute:name (parachute:expression result)))))
    (handler-case (multiple-value-prog1 (handler-bind ((error #'test-failing))
                                          (call-next-method))
                    (when (and (eq :failed (parachute:status result))
                               (not (typep result 'parachute:parent-result)))
                      (test-failing (lambda () (parachute-failure result report)))))
      ((or error storage-condition) (condition)
        (setf (gethash result (report-errors report)) condition
              (parachute:status result) :failed)
        nil))))

(defun parachute-checks (result)
  "The results of the checks within RESULT, but not those of other tests."
  (loop for child across (parachute:results result)
        append (typecase child
                 (parachute:test-result '())
                 (parachute:controlling-result (list child))
                 (parachute:parent-result (cons child (parachute-checks child)))
                 (t (list child)))))

(defun parachute-forced-p (result status)
  (and (typep result 'parachute:controlling-result) (eq status (parachute:child-status result))))

(defun parachute-description (result)
  (let ((description (parachute:description result)))
    (and description (report description *longest-test-text*))))

(defun parachute-failure (result report)
  "NIL if RESULT passed, or failed only because something within it did."
  (let ((condition (gethash result (report-errors report)))
        (check (not (typep result 'parachute:parent-result))))
    (when (or condition
              (and check (eq :failed (parachute:status result)))
              (parachute-forced-p result :failed))
      (append (and (or check (not condition))
                   (list :form (shown (parachute:expression result))
                         :message (parachute-description result)))
              (cond (condition (error-failure condition))
                    ((and (typep result 'parachute:comparison-result)
                          (slot-boundp result 'parachute:value))
                     (parachute-comparison result)))))))

(defun parachute-comparison (result)
  (let ((show (if (typep result 'parachute:multiple-value-result) #'shown-values #'shown)))
    (list :expected (format nil "~:[not ~;~]~a" (parachute:comparison-geq result)
                            (funcall show (parachute:expected result)))
          :actual (funcall show (parachute:value result)))))

(defun parachute-overrun (result)
  (let ((limit (parachute:time-limit (parachute:expression result))))
    (and limit (> (or (parachute:duration result) 0) limit)
         (list :message (format nil "It took more than its limit of ~a s." limit)))))

(defun parachute-suite-failures (object report)
  "What went wrong in the suites around OBJECT, which have no verdict of their own."
  (loop for suite in (remove-if-not #'parachute-suite-p (parachute-ancestors object))
        for result = (parachute:find-child-result suite report)
        when (and result (or (parachute-failure result report) (parachute-overrun result)))
          collect it))

(defun parachute-verdict (object report)
  (let* ((result (parachute:find-child-result object report))
         (all (and result (remove-duplicates (parachute-checks result))))
         (made (count-if-not (lambda (check) (typep check 'parachute:parent-result)) all))
         (skip (find-if (lambda (check) (parachute-forced-p check :skipped)) all)))
    (verdict :failures (remove nil (append (loop for each in (and result `(,@all ,result))
                                                 collect (parachute-failure each report))
                                           (list (and result (parachute-overrun result)))
                                           (parachute-suite-failures object report)))
             :checks made
             :skipped (or (null result)
                          (eq :skipped (parachute:status result))
                          (and skip (zerop made) (or (parachute-description skip) t))))))

(defun parachute-roots (objects)
  "The outermost tests that hold only OBJECTS. Running those brings in the suites' fixtures."
  (let ((whole (make-hash-table)))
    (labels ((whole-p (object)
               (multiple-value-bind (answer known) (gethash object whole)
                 (if known
                     answer
                     (setf (gethash object whole)
                           (and (or (parachute-suite-p object) (member object objects))
                                (every #'whole-p (parachute:children object))))))))
      (remove-duplicates (loop for object in objects
                               collect (or (find-if #'whole-p (parachute-ancestors object)
                                                    :from-end t)
                                           object))
                         :from-end t))))

(defmethod run-tests ((framework (eql :parachute)) tests)
  (let* ((parachute:*parent* nil)
         (parachute:*context* nil)
         (report (make-instance 'silent-report :expression nil)))
    (dolist (root (parachute-roots (mapcar #'test-object tests)))
      (let ((parachute:*context* report))
        (parachute:eval-in-context report (parachute:result-for-testable root report))))
    (loop for test in tests
          collect (let ((*package* (test-package test)))
                    (parachute-verdict (test-object test) report)))))

(defmethod remove-test ((framework (eql :parachute)) test)
  (parachute:remove-test (test-name test) (test-package test)))
