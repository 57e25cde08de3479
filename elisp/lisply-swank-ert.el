;;; lisply-swank-ert.el --- Listing and running ERT tests  -*- lexical-binding: t; -*-

;;; Commentary:

;; A copy of each test is run, without ERT's listeners, so the person's
;; results buffer and each test's most recent result stay as they were.
;; ERT itself is loaded on first use.

;;; Code:

(require 'lisply-swank-debug)
(require 'lisply-swank-sync)

(declare-function ert-get-test "ert")
(declare-function ert-run-test "ert")
(declare-function ert-test-body "ert" t t)
(declare-function ert-test-boundp "ert")
(declare-function ert-test-expected-result-type "ert" t t)
(declare-function ert-test-result-expected-p "ert")
(declare-function ert-test-result-should-forms "ert" t t)
(declare-function ert-test-result-with-condition-condition "ert" t t)
(declare-function ert-test-result-with-condition-infos "ert" t t)
(declare-function make-ert-test "ert" t t)
(defvar ert-debug-on-error)

(defconst lisply-swank--most-listed-tests 5000)
(defconst lisply-swank--most-detailed-tests 100)


;;;; Finding test files

(defun lisply-swank--lisp-files (folder)
  "Return the project's own Emacs Lisp files under FOLDER."
  (directory-files-recursively
   folder "\\`[^.].*\\.el\\'" nil
   (lambda (inner)
     (and (file-accessible-directory-p inner)
          (not (string-match-p lisply-swank--foreign-folders (file-name-nondirectory inner)))))))

(defun lisply-swank--test-files (folder)
  "Return each file under FOLDER that has a test and is named accordingly."
  (cl-loop for file in (lisply-swank--lisp-files folder)
           when (and (string-match-p "\\(?:\\`\\|[-/]\\)tests?[-/.]"
                                     (file-relative-name file (expand-file-name ".." folder)))
                     (file-readable-p file)
                     (string-match-p "^(ert-deftest\\_>" (lisply-swank--file-text file)))
           collect file))

(defun lisply-swank--system-files (system project)
  "Return the test files for SYSTEM, a file, a folder or a feature, in PROJECT."
  (let ((path (expand-file-name system project)))
    (or (and (file-regular-p path) (list (or (lisply-swank--source-file path) path)))
        (cl-loop with files = (and project (lisply-swank--lisp-files project))
                 for pattern in '("%s-tests" "%s-test" "test-%s" "%s")
                 thereis (cl-remove (format pattern system) files
                                    :key #'file-name-base :test-not #'equal))
        (and (file-directory-p path) (lisply-swank--test-files path))
        (cl-loop for pattern in '("%s-tests" "%s-test" "%s")
                 for file = (lisply-swank--source-file (locate-library (format pattern system)))
                 when file return (list file))
        (lisply-swank-refuse
         :not-found "No tests found: %s is no test file, folder of them or feature."
         system))))


;;;; Loading

(defun lisply-swank--refuse-old-code ()
  "Refuse to test if a file does not load, so that the image has its old code."
  (when-let* ((problems (lisply-swank--unreadable)))
    (lisply-swank-refuse :syntax "No test was run. %s" (string-join problems " ")))
  (when-let* ((problems (lisply-swank--failures)))
    (lisply-swank-refuse :compile-failed "No test was run. %s" (string-join problems " "))))

(defun lisply-swank--load-tests (files project)
  "Sync PROJECT, and load those of the test FILES that are not loaded."
  (lisply-swank--follow-project project)
  (mapc #'lisply-swank--follow-file files)
  (lisply-swank--tell-synced (lisply-swank--sync :effects t :whole files))
  (lisply-swank--refuse-old-code)
  (dolist (file files)
    (unless (lisply-swank--find-source file)
      (lisply-swank--tell :doing :text (concat "Loading " (file-name-nondirectory file)))
      (let ((text (lisply-swank--file-text file)))
        (lisply-swank--forget-old-tests (lisply-swank--file-forms file text))
        (lisply-swank-run `(load ,file) #'load file nil t t)
        (unless (lisply-swank--find-source file)
          (lisply-swank--note-load file text nil)))))
  ;; Those may have required a file that was only partly loaded, or loaded one again.
  (when lisply-swank--unsettled
    (lisply-swank--tell-synced (lisply-swank--sync :effects t))
    (lisply-swank--refuse-old-code)))


;;;; Choosing tests

(defun lisply-swank--tests-of (file)
  "Return the name of each test that FILE defined."
  (cl-remove-if-not
   #'ert-test-boundp
   (reverse (alist-get 'ert--test
                       (alist-get 'define-symbol-props (cdr (lisply-swank--history file)))))))

(defun lisply-swank--tests-named (name tests)
  "Return each match of NAME, which is a name, a prefix* or a regexp.
TESTS are the names to choose from."
  (let ((regexp (if (string-match-p "\\`[[:alnum:]/:_-]+\\*\\'" name)
                    (concat "\\`" (substring name 0 -1))
                  name))
        (case-fold-search nil))
    (or (cl-remove name tests :key #'symbol-name :test-not #'equal)
        (condition-case problem
            (cl-remove-if-not (lambda (test) (string-match-p regexp (symbol-name test))) tests)
          (invalid-regexp
           (lisply-swank-refuse :bad-argument "%s is neither a test nor a regexp: %s."
                                name (cadr problem)))))))

(defun lisply-swank--call-with-tests (system name project function)
  "Sync, and call FUNCTION on a list of test names.
SYSTEM, NAME and PROJECT choose them.  Add their origin to its result."
  (require 'ert)
  (let ((files (if system
                   (lisply-swank--system-files system project)
                 (and project (lisply-swank--test-files project)))))
    (lisply-swank--call-with-folders
     (delete-dups (append (mapcan #'lisply-swank--folders files)
                          (and files project (list project))))
     (lambda ()
       (lisply-swank--load-tests files project)
       (let* ((filed (delete-dups (mapcan #'lisply-swank--tests-of files)))
              (all (if (or system (and files (not name)))
                       filed
                     (append filed
                             (cl-set-difference (apropos-internal "" #'ert-test-boundp) filed)))))
         (append (funcall function (if name (lisply-swank--tests-named name all) all))
                 (list :systems (and system (list system)) :frameworks '("ERT"))))))))


;;;; Places

(defun lisply-swank--find-check (check count)
  "Move to where the form at point has CHECK for the COUNTth time, or else last."
  (let ((found (point))
        (end (ignore-errors (scan-sexps (point) 1)))
        (regexp (format "(%s\\_>" (regexp-quote (format "%s" (car check))))))
    (while (and (> count 0) (lisply-swank--search-code regexp end))
      (when (equal check (save-excursion (ignore-errors (read (current-buffer)))))
        (setq found (point) count (1- count)))
      (forward-char))
    (goto-char found)))

(defun lisply-swank--test-records (cases)
  "Return the name and place of each of CASES, which are (TEST CHECK COUNT).
CHECK and COUNT, if given, are as for `lisply-swank--find-check'."
  (with-temp-buffer
    (set-syntax-table emacs-lisp-mode-syntax-table)
    (cl-loop with inserted = nil
             for (test check count) in cases
             for file = (lisply-swank--source-file (symbol-file test 'ert--test))
             collect
             (list :name (symbol-name test)
                   :place (when file
                            (unless (equal file (cl-shiftf inserted file))
                              (erase-buffer)
                              (insert (lisply-swank--file-text file))
                              (syntax-ppss-flush-cache (point-min)))
                            (goto-char (point-min))
                            (let ((case-fold-search nil) (parse-sexp-ignore-comments t))
                              (if (not (lisply-swank--search-code
                                        (format "([^ \t\n()]*deftest[ \t\n]+%s[ \t\n(]"
                                                (regexp-quote (prin1-to-string test)))))
                                  (list :file file)
                                (when (consp check)
                                  (lisply-swank--find-check check count))
                                (lisply-swank--place-at-point file))))))))


;;;; Running

(defun lisply-swank--run-test (test)
  "Run a copy of the ERT test named TEST, and return its result."
  (let ((body (ert-test-body (ert-get-test test)))
        (ours debugger)
        (ert-debug-on-error nil))
    (prog1 (ert-run-test
            (make-ert-test
             :name test
             :expected-result-type (ert-test-expected-result-type (ert-get-test test))
             :body (lambda ()
                     ;; ERT would take the quit that an interrupt causes for the test's end.
                     (let* ((theirs debugger)
                            (debugger (lambda (&rest arguments)
                                        (apply (if (equal arguments '(error (quit))) ours theirs)
                                               arguments)))
                            (debug-on-quit nil)
                            (message-log-max nil))
                       (lisply-swank-run `(ert ',test) body)))))
      (setq internal-when-entered-debugger -1))))

(defun lisply-swank--test-text (object)
  "Return OBJECT printed, for a failure."
  (let ((print-escape-newlines t))
    (lisply-swank--cut (lisply-swank--print object 50 10) 1000)))

(defun lisply-swank--error-text (condition)
  "Return the type of CONDITION and what it has to say."
  (format "%s: %s" (car condition) (lisply-swank--condition-text condition)))

(defun lisply-swank--comparison (check call value)
  "Return what CHECK expected and what it got, having made CALL and got VALUE."
  (let ((negated (eq (car check) 'should-not))
        (written (cdr-safe (cadr check))))
    (pcase call
      (`(,(or 'eq 'eql 'equal '= 'string= 'string-equal 'cl-equalp 'equal-including-properties)
         ,actual ,expected)
       ;; ERT has no rule for the order.  What is written out is what was expected.
       (when (or (eq (car-safe written) 'expected)
                 (and (macroexp-const-p (car-safe written))
                      (not (macroexp-const-p (car-safe (cdr-safe written))))))
         (cl-rotatef actual expected))
       (list :expected (concat (and negated "not ") (lisply-swank--test-text expected))
             :actual (lisply-swank--test-text actual)))
      (_ (list :expected (if negated "nil" "non-nil")
               :actual (concat (lisply-swank--test-text value)
                               (and (consp call) (not (equal call (cadr check)))
                                    (concat ", from " (lisply-swank--test-text call)))))))))

(defun lisply-swank--failure (condition check infos)
  "Return the record of a test's failure with CONDITION, in CHECK if known.
INFOS are those of `ert-info'."
  (let* ((failed (eq (car condition) 'ert-test-failed))
         (details (and failed check (cdr (cadr condition))))
         (remarks (append (cl-loop for (prefix . text) in infos
                                   collect (format "%s%s" prefix
                                                   (if (functionp text) (funcall text) text)))
                          (and failed (not check) (list (lisply-swank--test-text (cadr condition))))
                          (pcase (plist-get details :explanation)
                            ;; These only repeat the two values.
                            ((or 'nil `(,(or 'different-atoms 'different-types) . ,_)) nil)
                            (why (list (lisply-swank--test-text why)))))))
    `( :form ,(and check (lisply-swank--test-text check))
       :message ,(lisply-swank--cut (string-join remarks "\n") 2000)
       ,@(cond ((not failed) (list :condition (lisply-swank--error-text condition)))
               ((not check) nil)
               ((eq (car check) 'should-error)
                (list :expected (if-let* ((type (plist-get (cddr check) :type)))
                                    (concat "an error of type " (lisply-swank--test-text type))
                                  "an error")
                      :actual (if-let* ((other (plist-get details :condition)))
                                  (lisply-swank--error-text other)
                                (lisply-swank--test-text (plist-get details :value)))))
               (t (lisply-swank--comparison check (plist-get details :form)
                                            (plist-get details :value)))))))

(defun lisply-swank--verdict (test result)
  "Return nil if TEST passed with RESULT, and else (CASE . FIELDS).
CASE is for `lisply-swank--test-records'."
  (let ((expected (ert-test-result-expected-p (ert-get-test test) result))
        (checks (ert-test-result-should-forms result)))
    (pcase (type-of result)
      ('ert-test-passed
       (unless expected
         `((,test) :status "failed" :failures ((:message "It passed, but is expected to fail.")))))
      ('ert-test-skipped
       (let ((why (cadr (ert-test-result-with-condition-condition result))))
         `((,test) :status "skipped"
           :reason ,(if (stringp why) why (lisply-swank-brief (or (car-safe why) why))))))
      ((and 'ert-test-failed (guard expected)) `((,test) :status "expected-failure"))
      ('ert-test-failed
       (let* ((condition (ert-test-result-with-condition-condition result))
              (failed (eq (car condition) 'ert-test-failed))
              (final (car (last checks)))
              (check (cond (failed (car (assq (car-safe (cadr condition)) checks)))
                           ((not (or (plist-member (cdr final) :value)
                                     (eq (car-safe (car final)) 'should-error)))
                            (car final)))))
         `((,test ,check ,(cl-count check checks :key #'car :test #'equal))
           :status ,(if failed "failed" "error")
           :failures (,(lisply-swank--failure
                        condition check (ert-test-result-with-condition-infos result))))))
      (_ `((,test) :status "error" :failures ((:message "It quit before it ended.")))))))

(defun lisply-swank--run-tests (tests)
  "Return the fields of the result of a run.
TESTS are the names of those to run."
  (let ((passed 0) (detailed 0) (total (length tests)) (unchecked nil) (verdicts nil))
    (cl-loop for test in tests
             for number from 1
             do (lisply-swank--tell :doing :text (format "Test %d of %d: %s" number total test))
             (let* ((result (lisply-swank--run-test test))
                    (verdict (lisply-swank--verdict test result)))
               (cond ((not verdict)
                      (cl-incf passed)
                      (unless (ert-test-result-should-forms result)
                        (push (symbol-name test) unchecked)))
                     ((and (plist-get (cdr verdict) :failures)
                           (> (cl-incf detailed) lisply-swank--most-detailed-tests))
                      (push (list (car verdict) :status (plist-get (cdr verdict) :status)
                                  :omitted 1)
                            verdicts))
                     (t (push verdict verdicts)))))
    (setq verdicts (nreverse verdicts))
    (list :passed passed
          :unchecked (nreverse unchecked)
          :verdicts (cl-mapcar #'append (lisply-swank--test-records (mapcar #'car verdicts))
                               (mapcar #'cdr verdicts)))))

(lisply-swank-define-operation "test/run" (system name project)
  "Load the ERT tests of SYSTEM, and run those that NAME selects."
  (lisply-swank--call-with-tests
   system name project
   (lambda (tests)
     (let ((drift (lisply-swank--drift)))
       (append (lisply-swank--run-tests tests) (and drift (list :drift drift)))))))

(lisply-swank-define-operation "test/list" (system name project)
  "Load the ERT tests of SYSTEM, and list those that NAME selects."
  (lisply-swank--call-with-tests
   system name project
   (lambda (tests)
     (let ((omitted (max 0 (- (length tests) lisply-swank--most-listed-tests))))
       (list :tests (lisply-swank--test-records (mapcar #'list (butlast tests omitted)))
             :omitted omitted)))))

(provide 'lisply-swank-ert)
;;; lisply-swank-ert.el ends here
