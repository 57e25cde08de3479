;;;; What happens when a test fails, while its stack is still there.
;;;;
;;;; Each adapter calls TEST-FAILING at the moment at which its framework records a failure.

(in-package #:swank-bridge-runtime)

(defvar *debug-tests* nil "True if a failing test is to stop in the debugger.")
(defvar *project-file-p* (constantly t) "Of a file's name: whether its frames are to be shown.")
(defvar *test-label* nil "That of the test that is running.")
(defvar *debugged-tests* '() "The labels of the tests that have stopped in this run.")
(defvar *error-sites* nil "During a run, an ERROR-SITE by condition, and by its key.")

(defparameter *most-error-frames* 3)

(defstruct error-site
  "A place in the project's code at which tests have met errors of one type."
  number frames)

(define-condition failed-check (condition)
  ((text :initarg :text :reader failed-check-text))
  (:report (lambda (condition stream) (write-string (failed-check-text condition) stream))))

(defun project-frame-p (frame)
  "True for a frame of the user's that is from one of the project's files, or of a function that
is in no file."
  (and (eq (frame-owner frame) :user)
       (let* ((location (frame-location (frame-raw frame)))
              (file (and location (second (ignore-errors (location-source location))))))
         (if (member file '(nil "<code>") :test #'equal)
             (frame-function-symbol frame) ; or it is the body of a test, which has no place
             (funcall *project-file-p* file)))))

(defun frame-function-symbol (frame)
  "The name of the global function or the method that FRAME belongs to, or NIL."
  (let* ((name (frame-name frame))
         (outer (or (and (consp name) (second (member :in name))) name))
         (symbol (if (and (consp outer) (not (eq (first outer) 'lambda)))
                     (let ((inner (second outer))) (if (consp inner) (second inner) inner))
                     outer)))
    (and symbol (symbolp symbol) (fboundp symbol) symbol)))

(defun test-frame-p (frame)
  (let ((symbol (frame-function-symbol frame)))
    (and symbol (equalp (symbol-name symbol) *test-label*))))

(defun project-frames ()
  "Those on the stack, down to the test's innermost."
  (let* ((frames (remove-if-not #'project-frame-p (stack-frames)))
         (test (position-if #'test-frame-p frames)))
    (if test (subseq frames 0 (1+ test)) frames)))

(defun site-key (condition frame)
  "Errors with EQUAL keys are taken to have one cause. In a test's own body only the words tell."
  (if (and frame (frame-function-symbol frame) (not (test-frame-p frame)))
      (list (class-of condition) (frame-name frame)
            #+sbcl (ignore-errors
                    (sb-di:code-location-form-number (frame-location (frame-raw frame)))))
      (list (class-of condition) (report condition 300))))

(defun note-error-site (condition)
  (let ((*most-frames* (min *most-frames* 400)))
    (call-with-backtrace
     (lambda ()
       (let* ((frames (project-frames))
              (key (site-key condition (and (plusp (length frames)) (aref frames 0)))))
         (setf (gethash condition *error-sites*)
               (or (gethash key *error-sites*)
                   (setf (gethash key *error-sites*)
                         (make-error-site
                          :number (1+ (hash-table-count *error-sites*))
                          :frames (getf (backtrace-record frames 0 *most-error-frames*)
                                        :frames))))))))))

(defun stop-in-test (condition)
  (let ((label *test-label*))
    (pushnew label *debugged-tests* :test #'equal)
    (setf (job-progress *job*) (lambda () (format nil "test ~a" label)))
    (restart-case (stop-job condition)
      (continue ()
        :report "Count this as a failure, and go on with the tests.")
      (finish-run ()
        :report "Count this as a failure, and run the other tests without stopping."
        (setf *debug-tests* nil)))))

(defun test-failing (cause)
  "CAUSE is the error, or a function that gives the failure of a check. If this returns, the
failure stands."
  (when (and *error-sites* (not *stop*) (not (typep cause 'storage-condition))
             (not (and (typep cause 'condition) (gethash cause *error-sites*))))
    (when (typep cause 'condition)
      (call-isolated (lambda () (ignore-errors (note-error-site cause)))))
    (when *debug-tests*
      (stop-in-test (if (typep cause 'condition)
                        cause
                        (make-condition 'failed-check
                                        :text (format nil "~{~(~a~): ~a~^~%~}"
                                                      (loop for (key text) on (funcall cause)
                                                              by #'cddr
                                                            when text append (list key text)))))))))

(defun site-fields (condition)
  "The fields of a failure that say where CONDITION was signalled."
  (let ((site (and *error-sites* (gethash condition *error-sites*))))
    (and site (list :site (error-site-number site) :frames (error-site-frames site)))))

(defun call-observing (name observer function)
  "Call FUNCTION while OBSERVER is given the arguments of each call of NAME in this job."
  (let* ((job *job*)
         (unwrap (wrap-function name
                                (lambda (original &rest arguments)
                                  (when (eq *job* job)
                                    (apply observer arguments))
                                  (apply original arguments))
                                (gensym))))
    (unwind-protect (funcall function)
      (funcall unwrap))))
