;;;; What an adapter for a test framework provides, and helpers for building its results.

(in-package #:swank-bridge-runtime)

(defparameter *frameworks*
  '((:fiveam "FiveAM" "test-fiveam" "IT.BESE.FIVEAM")
    (:rt "RT" "test-rt" "REGRESSION-TEST")
    (:sb-rt "sb-rt" "test-rt" "SB-RT")
    (:fiasco "Fiasco" "test-fiasco" "FIASCO")
    (:parachute "Parachute" "test-parachute" "ORG.SHIRAKUMO.PARACHUTE")
    (:rove "Rove" "test-rove" "ROVE"))
  "(framework title part package). The part is loaded once the image has the package.")

(defstruct test
  framework
  name                                  ; as the framework has it: mostly a symbol
  package                               ; in which it was defined, if that is known
  suites                                ; their names, innermost first
  object                                ; the framework's own
  place)

(defgeneric framework-tests (framework)
  (:documentation "Every TEST that FRAMEWORK has in the image."))

(defgeneric run-test (framework test)
  (:documentation "Run TEST and return its VERDICT."))

(defgeneric run-tests (framework tests)
  (:documentation "A VERDICT for each of TESTS. The framework's settings and its memory of the
last run are the person's: bind them, never set them.")
  (:method (framework tests)
    (loop for test in tests
          collect (attempt-test test (lambda () (run-test framework test))))))

(defgeneric remove-test (framework test)
  (:documentation "Make FRAMEWORK forget TEST."))

(defun image-tests ()
  (loop for (framework nil part package) in *frameworks*
        when (find-package package)
          append (progn (require-part part)
                        (let ((tests (framework-tests framework)))
                          (dolist (test tests tests)
                            (setf (test-framework test) framework))))))

(defun name-label (name)
  (if (symbolp name) (string-downcase name) (princ-to-string name)))

(defun test-label (test)
  (name-label (test-name test)))

(defun test-home (test)
  "TEST's package, or else its name's."
  (let ((name (test-name test)))
    (or (test-package test)
        (and (symbolp name) (not (keywordp name)) (symbol-package name)))))

(defun test-id (test)
  "A name for TEST that is the same in another image."
  (format nil "~@[~a~]::~a"
          (and (test-home test) (package-name (test-home test))) (test-label test)))

(defun framework-packages (framework)
  (let ((name (fourth (assoc framework *frameworks*))))
    (remove-if-not (lambda (package)
                     (or (eq package (find-package name))
                         (and (eq framework :rove)
                              (prefix-p "ROVE/" (package-name package))
                              (not (prefix-p "ROVE/TEST" (package-name package))))))
                   (list-all-packages))))

(defun announce-test (test)
  (setf *test-label* (test-label test))
  (tell *job* :doing :text (format nil "Testing ~a" (test-label test))))

(defun attempt-test (test function)
  "The verdict that FUNCTION returns, or one on the error that the framework let through."
  (announce-test test)
  (let ((*package* (or (test-home test) *package*)))
    (handler-case (handler-bind ((error #'test-failing))
                    (funcall function))
      (serious-condition (condition)
        (verdict :failures (list (error-failure condition)))))))

;;; Verdicts

(defun verdict (&key failures (checks 0) skipped expected)
  "CHECKS is how many were made. SKIPPED is a reason, or T. EXPECTED says the FAILURES are known."
  (cond ((and failures expected) (list :status :expected-failure))
        (failures (list :status (if (some (lambda (failure) (getf failure :condition)) failures)
                                    :error
                                    :failed)
                        :failures failures))
        (skipped (list :status :skipped :reason (and (stringp skipped) (clipped skipped))))
        (t (list :status :passed :checks checks))))

(defparameter *longest-test-text* 1000)

(defun clipped (text)
  (let ((text (string-trim '(#\Space #\Newline) text)))
    (if (> (length text) *longest-test-text*)
        (format nil "~a..." (subseq text 0 *longest-test-text*))
        text)))

(defun shown (object)
  "OBJECT printed in enough depth to see where two values differ."
  (guarded object
           (lambda ()
             (let ((*print-pretty* t) (*print-right-margin* 10000)
                   (*print-length* nil) (*print-level* nil))
               (let ((text (bounded-text (1+ *longest-test-text*)
                                         (lambda (stream) (write-safely object stream)))))
                 (clipped (if (stringp object) text (one-line text))))))))

(defun shown-values (values)
  (shown (if (= 1 (length values)) (first values) `(values ,@values))))

(defun error-failure (condition)
  (list* :condition (format nil "~a: ~a" (brief (type-of condition))
                            (condition-message condition *longest-test-text*))
         (site-fields condition)))

(defun call-failure (call texts)
  "The expected and the actual of CALL, which was false when its arguments printed as TEXTS.
People write the expected value on either side. A constant is taken for it, or else the first."
  (flet ((literal-p (form)
           (or (not (consp form)) (eq (first form) 'quote))))
    (destructuring-bind (predicate &optional left right &rest more) call
      (cond ((or more (/= 2 (length texts))
                 (not (member predicate '(= eq eql equal equalp string= string-equal char=))))
             (list :actual (clipped (format nil "(~a~{ ~a~})" (shown predicate) texts))))
            ((and (literal-p right) (constantp right) (not (and (literal-p left) (constantp left))))
             (list :expected (second texts) :actual (first texts)))
            (t (list :expected (first texts) :actual (second texts)))))))
