;;;; Which tests are a system's, and where they are.
;;;;
;;;; Frameworks keep one table for the whole image, and hardly any records a source location.
;;;; So the system's files are searched, without the reader, for lines that name a test.

(in-package #:swank-bridge-runtime)

;;; From a system to the systems that hold its tests

(defun test-op-needs (system)
  (loop for (operation . needs) in (asdf/component:component-in-order-to system)
        when (string= operation :test-op)
          append (loop for (nil . names) in needs
                       append (remove nil (mapcar #'dependency-name names)))))

(defun conventional-test-systems (system)
  (loop for suffix in '("/test" "/tests" "-test" "-tests" ".test" ".tests")
        for name = (concatenate 'string (asdf:component-name system) suffix)
        ;; Asking ASDF 3.3.1 for a part that is not there makes it forget what it has loaded.
        for found = (if (and (find #\/ suffix) (not (typep system 'asdf:package-inferred-system)))
                        (registered-system name)
                        (ignore-errors (find-system name)))
        when found return (list found)))

(defun test-system-p (system)
  (some (lambda (word) (word-of-p word (asdf:component-name system))) '("test" "tests")))

(defun test-systems-beside (system)
  "The other systems of SYSTEM's .asd file that are named like tests."
  (loop with file = (asdf:system-source-file system)
        for name in (and file (asdf:registered-systems))
        for other = (registered-system name)
        when (and (not (eq other system))
                  (equal file (asdf:system-source-file other))
                  (test-system-p other))
          collect other))

(defun test-systems (system project)
  "SYSTEM, and the systems that test it."
  (let ((declared (closure (lambda (system)
                             (loop for name in (test-op-needs system)
                                   collect (require-system name project)))
                           (list system))))
    (if (rest declared)
        declared
        (cons system (or (conventional-test-systems system)
                         (and (not (test-system-p system)) (test-systems-beside system)))))))

(defun with-subsystems (systems)
  "SYSTEMS, and those of their dependencies that are parts of them or tests of the first."
  (flet ((parts (system)
           (loop for name in (dependencies system)
                 for found = (registered-system name)
                 when (and found
                           (or (find (asdf:primary-system-name name) (cons system systems)
                                     :key #'asdf:primary-system-name :test #'string=)
                               (and (test-system-p found)
                                    (prefix-p (asdf:primary-system-name (first systems)) name))))
                   collect found)))
    (closure #'parts systems)))

(defun other-test-systems (systems)
  "The names of the test systems beside the first of SYSTEMS that running those does not reach."
  (and (rest systems)
       (sort (mapcar #'asdf:component-name
                     (remove-if-not #'source-files
                                    (set-difference (test-systems-beside (first systems))
                                                    (with-subsystems systems))))
             #'string<)))

(defun only-system (project)
  "The project's one system, not counting those that test it. NIL if it has none."
  (let* ((systems (remove-duplicates
                   (loop for file in (register-project project)
                         when (find-system (pathname-name file)) collect it)))
         (main (or (set-difference systems
                                   (loop for system in systems
                                         append (rest (test-systems system project))))
                   systems)))
    (when (rest main)
      (refuse :bad-argument "The project has several systems. Give one as system: ~{~a~^, ~}."
              (sort (mapcar #'asdf:component-name main) #'string<)))
    (first main)))

;;; What files define

(defstruct mention package place order penalty)

(defun leading-tokens (text start)
  "Up to three tokens from the line that starts a form at START. A string keeps its first quote."
  (let ((end (or (position #\Newline text :start start) (length text))))
    (flet ((gap-p (char) (or (char<= char #\Space) (find char "()"))))
      (loop repeat 3
            for from = (position-if-not #'gap-p text :start start :end end)
            while from
            do (setf start (or (if (char= #\" (char text from))
                                   (position #\" text :start (1+ from) :end end)
                                   (position-if #'gap-p text :start from :end end))
                               end))
            collect (subseq text from start)
            do (setf start (min end (1+ start)))))))

(defun token-name (token)
  (if (char= #\" (char token 0))
      (subseq token 1)
      (let ((name (subseq token (1+ (or (position #\: token :from-end t) -1)))))
        (if (find #\| name) (remove #\| name) (string-upcase name)))))

(defun operator-penalty (operator)
  "How unlikely it is that OPERATOR defines a test or a suite. NIL if it surely does not."
  (cond ((search "TEST" operator) 0)
        ((string= operator "IN-SUITE") nil)
        ((search "SUITE" operator) 100)
        ((and (prefix-p "DEF" operator) (not (find-symbol operator :common-lisp))) 200)))

(defun map-line-forms (function text)
  "Call FUNCTION on the offset, line and column of each form that starts a line of TEXT."
  (loop with line = 1
        for previous = 0 then start
        for start = (form-start text 0) then (form-start text end)
        for end = (and (< start (length text))
                       (or (position #\Newline text :start start) (length text)))
        while end
        do (incf line (count #\Newline text :start previous :end start))
           (when (char= #\( (char text start))
             (funcall function start line
                      (- start (or (position #\Newline text :end start :from-end t) -1))))))

(defun scan-text (text)
  "(name penalty line column) for each line of TEXT that may define a test or a suite, and (name)
for each that enters a package."
  (let ((found '()))
    (map-line-forms
     (lambda (start line column)
       (destructuring-bind (&optional (operator "") name other)
           (mapcar #'token-name (leading-tokens text start))
         (let ((penalty (operator-penalty operator)))
           (cond ((null name))
                 ((string= operator "IN-PACKAGE") (push (list name) found))
                 (penalty
                  (push (list name penalty line column) found)
                  (when (and other (string= operator "DEFINE-TEST")) ; (parent name)
                    (push (list other (+ penalty 50) line column) found)))))))
     text)
    (reverse found)))

(defvar *scanned-files* (make-hash-table :test #'equal))

(defun scan-file (file)
  (unless-changed *scanned-files* file
                  (lambda (file) (and (probe-file file) (scan-text (file-text file))))))

(defun index-file (file index)
  "Add to INDEX, under each name, its MENTIONs in FILE, and under :PACKAGES those that it is in."
  (loop with package = (find-package :common-lisp-user)
        with native = (uiop:native-namestring file)
        for (name penalty line column) in (scan-file file)
        do (cond (penalty
                  (pushnew package (gethash :defining index))
                  (push (make-mention :package package :penalty (+ penalty column)
                                      :order (incf (gethash :count index 0))
                                      :place (list :file native :line line :column column))
                        (gethash name index)))
                 (t (setf package (or (find-package name) package))
                    (pushnew package (gethash :packages index))))))

(defun index-systems (systems)
  (let ((index (make-hash-table :test #'equal)))
    (dolist (file (mapcan #'source-files systems) index)
      (index-file (asdf:component-pathname file) index))))

(defun find-mention (name package index)
  "The likeliest definition in INDEX of NAME, which was defined in PACKAGE if that is known."
  (flet ((fits-p (mention)
           (let ((there (mention-package mention)))
             (cond (package (eq package there))
                   ((and (symbolp name) (symbol-package name) (not (keywordp name)))
                    (eq name (find-symbol (symbol-name name) there)))
                   (t t)))))
    (and (typep name '(or symbol string))
         (first (stable-sort (loop for mention in (gethash (string name) index)
                                   when (fits-p mention) collect mention)
                             #'< :key #'mention-penalty)))))

(defun test-mention (test index)
  (find-mention (test-name test) (test-package test) index))

;;; A system's tests

(defvar *tests-seen-in-files* (make-hash-table :test #'equal)
  "Tests once found in a file. If one is no longer there, it has been renamed or deleted.
A test that was never in a file was made by a macro or at the REPL.")

(defun test-key (test)
  (list (test-framework test) (test-name test) (test-package test)))

(defun neighbour-p (test index)
  "True if TEST is in a package or a suite of the indexed files."
  (or (and (member (test-home test) (gethash :packages index))
           (not (eq (test-home test) (find-package :common-lisp-user))))
      (let ((suite (first (test-suites test))))
        (and suite (symbolp suite) (find-mention suite (test-package test) index)))))

(defun unowned-p (test)
  "True if TEST's package says nothing of its system. Leaving it out could hide a failure."
  (let ((home (test-home test)))
    (or (null home) (eq home (find-package :common-lisp-user)) (eq home (find-package :keyword)))))

(defun sibling-systems (systems anywhere)
  "The other loaded systems: all, or those that are defined in the same folders as SYSTEMS."
  (loop with folders = (remove nil (mapcar #'asdf:system-source-directory systems))
        for name in (asdf:already-loaded-systems)
        for other = (registered-system name)
        when (and other
                  (not (member other systems))
                  (or anywhere
                      (member (asdf:system-source-directory other) folders :test #'equal)))
          collect other))

(defun system-tests (systems)
  "The tests of SYSTEMS in the order of their files, and those that have left their files."
  (let* ((systems (with-subsystems systems))
         (index (index-systems systems))
         (unowned-wanted (find (find-package :common-lisp-user) (gethash :defining index)))
         (located '())
         (unmatched '()))
    (dolist (test (image-tests))
      (let ((mention (test-mention test index)))
        (cond (mention (setf (gethash (test-key test) *tests-seen-in-files*) t
                             (test-place test) (mention-place mention)
                             (test-package test) (mention-package mention))
                       (push (cons (mention-order mention) test) located))
              ((or (neighbour-p test index) (and unowned-wanted (unowned-p test)))
               (push test unmatched)))))
    (loop with elsewhere = (and unmatched (index-systems
                                           (sibling-systems systems (some #'unowned-p unmatched))))
          for test in (reverse unmatched)
          unless (test-mention test elsewhere)
            if (gethash (test-key test) *tests-seen-in-files*)
              collect test into removed
            else
              collect test into unlocated
          finally (return (values (append (mapcar #'cdr (sort located #'< :key #'car)) unlocated)
                                  removed)))))

(defun test-op-words (system)
  "The words of SYSTEM's .asd file from each PERFORM to the end of its top-level form."
  (let* ((file (asdf:system-source-file system))
         (text (if file (file-text file) "")))
    (loop for start = (search "perform" text :test #'char-equal)
            then (search "perform" text :test #'char-equal :start2 end)
          for end = (and start (or (search (format nil "~%(") text :start2 start) (length text)))
          while start
          append (uiop:split-string (subseq text start end)
                                    :separator (format nil " ~%~c()'\"#:" #\Return)))))

(defun tests-of-test-op (tests systems)
  "If the SYSTEMS hand suites to FiveAM's RUN!, the TESTS in those, and the others.
The others may be examples that are meant to fail."
  (let ((words (mapcan #'test-op-words systems)))
    (flet ((named-p (name) (member (name-label name) words :test #'string-equal)))
      (loop for test in tests
            if (or (not (eq :fiveam (test-framework test))) (some #'named-p (test-suites test)))
              collect test into named
            else
              collect test into others
            finally (return (if (and (named-p :run!) (find :fiveam named :key #'test-framework))
                                (values named others)
                                tests))))))

;;; By name

(defun test-aliases (test)
  "The names that select TEST: its own, its suites' and its package's."
  (let ((package (and (test-home test) (package-name (test-home test)))))
    (append (mapcar #'name-label (cons (test-name test) (test-suites test)))
            (and package (list (string-downcase package))))))

(defun tests-named (text tests)
  "TEXT may have a package prefix, and may end in a * that stands for anything."
  (let* ((colon (position #\: text))
         (package (and colon (plusp colon) (package-named (subseq text 0 colon))))
         (name (string-left-trim "#':" (if package (subseq text colon) text)))
         (prefix (and (uiop:string-suffix-p name "*") (subseq name 0 (1- (length name))))))
    (flet ((fits-p (alias)
             (or (string-equal name alias)
                 (and prefix (eql 0 (search prefix alias :test #'char-equal))))))
      (or (remove-if-not (lambda (test)
                           (and (or (null package) (eq package (test-home test)))
                                (some #'fits-p (if prefix
                                                   (list (test-label test))
                                                   (test-aliases test)))))
                         tests)
          (refuse :not-found "No test or suite is called ~a.~a Nothing was run." text
                  (did-you-mean (near-names name (mapcan #'test-aliases tests))))))))
