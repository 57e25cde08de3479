;;;; FiveAM.

(in-package #:swank-bridge-runtime)

(defun fiveam-objects (type)
  (loop for name in (remove-duplicates (fiveam:test-names))
        for object = (fiveam:get-test name)
        when (and name (typep object type)) collect object))

(defun fiveam-members (suite)
  (let ((members (fiveam::tests suite)))
    (if (hash-table-p members)          ; until version 1.4.2
        (loop for name being the hash-keys of members collect name)
        (uiop:symbol-call :fiveam :%test-names members))))

(defmethod framework-tests ((framework (eql :fiveam)))
  (let ((parents (make-hash-table)))
    (dolist (suite (fiveam-objects 'fiveam::test-suite))
      (dolist (name (fiveam-members suite))
        (push (fiveam::name suite) (gethash name parents))))
    (loop for object in (fiveam-objects 'fiveam::test-case)
          for name = (fiveam::name object)
          collect (make-test :name name
                             :package (fiveam::runtime-package object)
                             :suites (closure (lambda (name) (gethash name parents))
                                              (gethash name parents))
                             :object object))))

(defun fiveam-arguments (reason)
  "The printed arguments of a failed call. FiveAM keeps them only in the words of its REASON."
  (flet ((after (words &optional (start 0))
           (let ((marker (format nil "~2% ~a" words)))
             (let ((found (and start (search marker reason :start2 start))))
               (values (and found (+ found (length marker))) found)))))
    (let* ((value (after "evaluated to"))
           (other (after "to " (after "which is not" value)))
           (end (nth-value 1 (after (if other "which is not" "which does not satisfy") value))))
      (and end (mapcar #'clipped `(,@(and other (list (subseq reason other)))
                                   ,(subseq reason value end)))))))

(defun join-lines (text)
  (format nil "~{~a~^ ~}" (loop for line in (uiop:split-string text :separator '(#\Newline))
                                for words = (string-trim " " line)
                                unless (string= words "") collect words)))

(defun fiveam-check-failure (form reason)
  (let* ((reason (or reason "No reason was given."))
         (arguments (and (consp form) (fiveam-arguments reason))))
    (list* :form (and form (not (typep form '(cons string))) (shown form)) ; as from FAIL
           (if arguments
               (call-failure form arguments)
               (list :message (clipped (join-lines reason)))))))

(defun fiveam-failure (result)
  (if (typep result 'fiveam::unexpected-test-failure)
      (error-failure (fiveam::actual-condition result))
      (fiveam-check-failure (fiveam::test-expr result) (fiveam::reason result))))

(defun fiveam-adding-result (type &key condition test-expr reason &allow-other-keys)
  (case type
    (fiveam::unexpected-test-failure (when (typep condition 'condition) (test-failing condition)))
    (fiveam::test-failure (test-failing (lambda () (fiveam-check-failure test-expr reason))))))

(defun fiveam-verdict (results)
  (let ((checks (count-if #'fiveam::test-passed-p results))
        (skip (find-if #'fiveam::test-skipped-p results)))
    (verdict :failures (mapcar #'fiveam-failure (remove-if-not #'fiveam::test-failure-p results))
             :checks checks
             :skipped (and skip (zerop checks) (or (fiveam::reason skip) t)))))

(defmethod run-tests ((framework (eql :fiveam)) tests)
  ;; A test runs once, and that may be as the dependency of another.
  (let ((fiveam:*test-dribble* (make-broadcast-stream))
        (fiveam:*on-error* nil)
        (fiveam:*on-failure* nil)
        (results (make-hash-table)))
    (dolist (object (fiveam-objects 'fiveam::test-case))
      (setf (fiveam::status object) :unknown))
    (flet ((run (object)
             (dolist (result (fiveam::return-result-list (lambda () (fiveam::%run object))))
               (push result (gethash (fiveam::test-case result) results)))
             (when (member (fiveam::status object) '(:resolving :circular))
               (error "The test's dependencies cannot be resolved."))
             (fiveam-verdict (gethash object results))))
      (call-observing 'fiveam::add-result #'fiveam-adding-result
                      (lambda ()
                        (loop for test in tests
                              collect (attempt-test test
                                                    (lambda () (run (test-object test))))))))))

(defun fiveam-remove-member (name suite)
  (let ((members (fiveam::tests suite)))
    (if (hash-table-p members)
        (remhash name members)
        (let ((fiveam::*test* members)) ; since 1.4.3 a suite has a table like that of all tests
          (fiveam:rem-test name)))))

(defmethod remove-test ((framework (eql :fiveam)) test)
  (dolist (suite (remove nil (cons (fiveam:get-test nil) (fiveam-objects 'fiveam::test-suite))))
    (fiveam-remove-member (test-name test) suite))
  (fiveam:rem-test (test-name test)))
