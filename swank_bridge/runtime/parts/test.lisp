;;;; Listing and running tests. protocol/records.py describes the results.

(in-package #:swank-bridge-runtime)

(defparameter *most-listed-tests* 5000)
(defparameter *most-detailed-tests* 100)
(defparameter *most-grouped-errors* 2000 "Beyond the detailed tests, those that give one error.")
(defparameter *most-failures* 10 "Of one test.")

(defun load-tests (systems project)
  (handler-bind ((simple-warning
                   (lambda (warning)    ; RT's, for each test of a file that is loaded again
                     (when (prefix-p "Redefining test" (report warning 20))
                       (muffle-warning warning)))))
    (let ((done (if systems
                    (loop with needed = (mapcan #'dependencies systems)
                          for system in systems
                          unless (member (asdf:component-name system) needed :test #'string=)
                            collect (getf (load-system system project) :synced))
                    (with-ledger (project)
                      (prog1 (list (outcome-text (sync-now)))
                        (require-loadable (troubled-files)))))))
      (keep-probes)
      (when (some #'identity done)
        (say :note (format nil "Synced with the files.~{~@[ ~a~]~}" done))))))

(defun test-op-defined-p (system)
  "True if SYSTEM has a PERFORM method for TEST-OP besides ASDF's default, which does nothing."
  (flet ((custom-p (specializer)
           (or (typep specializer 'eql-specializer)
               (not (prefix-p "ASDF/" (package-name (symbol-package (class-name specializer))))))))
    (loop for method in (compute-applicable-methods
                         #'asdf:perform (list (asdf:make-operation 'asdf:test-op) system))
          for (operation component) = (method-specializers method)
            thereis (and (eq operation (find-class 'asdf:test-op))
                         (not (eq component (find-class t)))
                         (custom-p component)))))

(defun opaque-system (systems)
  "The system to run TEST-OP on, or NIL. SYSTEMS is a system followed by its test systems."
  (let ((defined (find-if #'test-op-defined-p systems)))
    (if (and defined (test-op-needs (first systems))) (first systems) defined)))

(defun frameworks-of (tests)
  (remove-duplicates (mapcar #'test-framework tests) :from-end t))

(defun tests-among (ids tests)
  (or (remove-if-not (lambda (test) (member (test-id test) ids :test #'string=)) tests)
      (refuse :not-found "The tests that failed are no longer there. Nothing was run.")))

(defun choose-tests (system name project &optional only)
  "Load what has changed. Return the tests, a record of where they are from and, if there are
no tests but TEST-OP does something, the system to ask for that. ONLY lists tests by TEST-ID."
  (let* ((system (if system (require-system system project) (only-system project)))
         (systems (and system (test-systems system project))))
    (unless (or system name only)
      (refuse :bad-argument "The project has no ASDF system. Give system, or the name of a ~
                             test or suite that is in the image."))
    (load-tests systems project)
    (multiple-value-bind (all removed) (if system (system-tests systems) (image-tests))
      (let ((opaque (and (null all) (opaque-system systems))))
        (when (and opaque name)
          (refuse :unsupported "~a has no tests of a known framework, so they can only be run ~
                                as a whole. Leave out name." (asdf:component-name system)))
        (multiple-value-bind (tests outside)
            (cond ((and only (not opaque))
                   (tests-among only (if name (tests-named name all) all)))
                  (name (tests-named name all))
                  (t (tests-of-test-op all systems)))
          (values tests
                  (list :systems (mapcar #'asdf:component-name (or (rest systems) systems))
                        :frameworks (if opaque
                                        '("asdf:test-op")
                                        (loop for framework in (frameworks-of tests)
                                              collect (second (assoc framework *frameworks*))))
                        :removed (and (not (or name only)) (mapcar #'test-label removed))
                        :outside (mapcar #'test-label outside)
                        :unreached (and (not (or name only opaque)) (other-test-systems systems))
                        :opaque (and opaque t))
                  opaque))))))

(defun test-record (test)
  (list :name (test-label test)
        :suite (format nil "~{~a~^ > ~}" (mapcar #'name-label (reverse (test-suites test))))
        :place (test-place test)))

(define-operation "test/list" (system name project)
  "Load SYSTEM's tests and list them, or only those that NAME selects."
  (multiple-value-bind (tests record) (choose-tests system name project)
    (list* :tests (loop for test in tests repeat *most-listed-tests* collect (test-record test))
           :omitted (max 0 (- (length tests) *most-listed-tests*))
           record)))

(defun verdict-record (test verdict room)
  "The record of TEST's VERDICT, with at most ROOM of its failures."
  (destructuring-bind (&key status failures reason) verdict
    (list* :status (string-downcase status)
           :id (test-id test)
           :reason reason
           :failures (loop for failure in failures repeat room collect failure)
           :omitted (max 0 (- (length failures) room))
           (test-record test))))

(defun run-record (tests verdicts)
  (loop with detailed = 0 and grouped = 0 and sites = '()
        for test in tests
        for verdict in verdicts
        for failures = (getf verdict :failures)
        for site = (and (null (rest failures)) (getf (first failures) :site))
        if (eq :passed (getf verdict :status))
          count t into passed
          and when (zerop (getf verdict :checks)) collect (test-label test) into unchecked end
        else
          collect (verdict-record test verdict
                                  (cond ((null failures) 0)
                                        ((member site sites)
                                         (if (<= (incf grouped) *most-grouped-errors*) 1 0))
                                        ((<= (incf detailed) *most-detailed-tests*)
                                         (when site (push site sites))
                                         *most-failures*)
                                        (t 0)))
            into others
        finally (return (list :passed passed :verdicts others :unchecked unchecked))))

(defun run-by-framework (tests)
  (loop for framework in (frameworks-of tests)
        for own = (remove framework tests :key #'test-framework :test-not #'eq)
        append own into ordered
        append (let ((*hidden-packages* (framework-packages framework)))
                 (run-tests framework own))
          into verdicts
        finally (return (run-record ordered verdicts))))

(defun perform-test-op (system)
  (let ((*error-output* *error-output*))
    ;; On the way out, the compiler would say that ASDF's compilation unit was aborted.
    (handler-bind ((error (lambda (error)
                            (declare (ignore error))
                            (setf *error-output* (make-broadcast-stream)))))
      (test-synced-system system))))

(defvar *on-test-op* nil "During our run, a function of each tested system and PERFORM's value.")

(defun call-watching-test-op (function)
  "ASDF drops what PERFORM returns, and that is where many test runners put their verdict."
  (let* ((generic #'asdf/action:perform-with-restarts)
         (classes (mapcar #'find-class '(asdf:test-op asdf:system)))
         (method (unless (find-method generic '(:around) classes nil) ; it is not ours to replace
                   (eval '(defmethod asdf/action:perform-with-restarts :around
                              ((operation asdf:test-op) (system asdf:system))
                            (let ((values (multiple-value-list (call-next-method))))
                              (when *on-test-op*
                                (funcall *on-test-op* system (first values)))
                              (values-list values)))))))
    (unwind-protect (funcall function)
      (when method
        (remove-method generic method)))))

(defun run-test-op (system)
  "TEST-OP has no result. An error is a failure; what it returned is only a hint."
  (let* ((test (make-test :name (asdf:component-name system)))
         (returned '())
         (*on-test-op* (lambda (system value)
                         (when (test-op-defined-p system)
                           (push (list :system (asdf:component-name system) :value (brief value))
                                 returned))))
         (verdict (call-watching-test-op
                   (lambda () (attempt-test test (lambda () (perform-test-op system) nil))))))
    (if verdict
        (run-record (list test) (list verdict))
        (list :returned (reverse returned)))))

(defun project-file-test ()
  "A function that tells whether the file of a name is in one of the followed folders."
  (let ((known (make-hash-table :test #'equal)))
    (lambda (name)
      (uiop:ensure-gethash name known
                           (lambda () (followed-path-p (ignore-errors (probe-file name))))))))

(defun run-chosen-tests (tests opaque debug)
  (let ((*debug-tests* debug)
        (*debugged-tests* '())
        (*test-label* nil)
        (*error-sites* (make-hash-table :test #'equal))
        (*project-file-p* (project-file-test)))
    (append (if opaque (run-test-op opaque) (run-by-framework tests))
            (list :debugged (reverse *debugged-tests*)))))

(define-operation "test/run" (system name only debug project)
  "Load SYSTEM's tests and run them, or those that NAME selects and whose ids are among ONLY.
With DEBUG, stop in a test when it fails."
  (multiple-value-bind (tests record opaque) (choose-tests system name project only)
    (multiple-value-bind (drift unfiled)
        (with-ledger (project) (values (build-drift-text) (mapcar #'cdr (unfiled-functions))))
      (let ((run (run-chosen-tests tests opaque debug)))
        ;; A fresh build has whatever its tests define too. But what was defined in a debugger is
        ;; the agent's, and may be why the tests passed.
        (if (getf run :debugged)
            (setf drift (with-ledger (project) (build-drift-text)))
            (call-with-ledger 0 (lambda () (accept-evaluated-functions unfiled)) (constantly nil)))
        (append run
                (list* :drift drift :ran (and (or name only) (mapcar #'test-id tests)) record))))))
