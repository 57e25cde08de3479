;;;; Which of the project's forms a run of its tests does not reach.
;;;;
;;;; This runs only in a throwaway Lisp, whose compiled files are private and go with it. So no
;;;; instrumented code gets into the working image or into ASDF's cache.

(in-package #:swank-bridge-runtime)

#+sbcl
(eval-when (:compile-toplevel :load-toplevel :execute)
  (require :sb-cover))

(defparameter *most-gaps* 500)

(defun measured-file-p (component)
  "True for the project's files, other than those that are named as tests."
  (let ((path (asdf:component-pathname component))
        (system (asdf:component-system component)))
    (and (built-path-p path)
         (not (test-system-p system))
         (let ((inner (uiop:enough-pathname path (asdf:system-source-directory system))))
           (or (null (rest (source-files system)))
               (not (intersection (cons (pathname-name inner)
                                        (and (uiop:relative-pathname-p inner)
                                             (rest (pathname-directory inner))))
                                  '("t" "test" "tests") :test #'equalp)))))))

#+sbcl
(defun hook-without-inlining ()
  "A macroexpand hook. An inlined copy of a function would leave the function itself unmarked."
  (let ((expand *macroexpand-hook*))
    (lambda (expander form environment)
      (funcall expand expander
               (if (typep form '(cons (eql declaim)))
                   (loop for part in form
                         collect (if (typep part '(cons (eql inline)))
                                     `(sb-ext:maybe-inline ,@(rest part))
                                     part))
                   form)
               environment))))

#+sbcl
(defun coverage-records ()
  "(file . records) of each measured file. Newer SBCLs give a vector of paths and one of bits."
  (loop for (file . marks) in (sb-cover:save-coverage)
        collect (cons file (if (typep marks '(cons vector bit-vector))
                               (map 'list (lambda (path bit) (cons path (= bit 1)))
                                    (car marks) (cdr marks))
                               (loop for (path . mark) in marks collect (cons path (eq mark t)))))))

#+sbcl
(defun load-collecting-marks (original &rest arguments)
  "The marks are in the code, and that of a top-level form is garbage once its file has loaded."
  (multiple-value-prog1 (apply original arguments)
    (sb-cover:save-coverage)))

#+sbcl
(defun instrument-project ()
  (wrap-function 'sb-fasl::load-fasl-group #'load-collecting-marks)
  (eval '(defmethod asdf:perform :around ((operation asdf:compile-op) (file asdf:cl-source-file))
          (if (measured-file-p file)
              (let ((sb-c::*policy* sb-c::*policy*)
                    (*macroexpand-hook* (hook-without-inlining)))
                (proclaim '(optimize (sb-cover:store-coverage-data 3)))
                (call-next-method))
              (call-next-method)))))

;;; From source paths to the text

(defun top-level-spans (text)
  (let ((in (make-string-input-stream text)) (spans '()))
    (ignore-errors
     (loop for start = (next-form-start in text)
           while (< start (length text))
           do (push (cons start (skip-form in)) spans)))
    (coerce (reverse spans) 'vector)))

(defun subform-span (text span indices)
  "The (start . end) of the form that INDICES lead to within SPAN, or of the nearest around it."
  (let ((in (make-string-input-stream text)))
    (dolist (index indices span)
      (setf span (or (cond ((text-at-p "(" text (car span))
                            (file-position in (1+ (car span)))
                            (ignore-errors
                             (loop repeat index do (next-form-start in text) (skip-form in))
                             (cons (next-form-start in text) (skip-form in))))
                           ((and (text-at-p "#'" text (car span)) (= index 1))
                            (cons (+ 2 (car span)) (cdr span))))
                     (return span))))))

;;; Gaps
;;;
;;; A record is (path . ran). A path lists indices from the form outwards, and ends with the
;;; number of the top-level form. One that starts with :THEN or :ELSE is for a branch of that test.

(defun branch-record-p (record) (keywordp (caar record)))

(defun file-gaps (records)
  "(path . why) of each outermost form that did not run, and of each test with only one outcome."
  (let ((ran (make-hash-table :test #'equal))
        (entered (make-hash-table :test #'equal)) ; true if something inside the form ran
        (around-gap (make-hash-table :test #'equal))
        (forms (remove-if #'branch-record-p records)))
    (loop for (path . done) in forms
          do (setf (gethash path ran) (if done :yes :no))
             (when done
               (loop for outer on (rest path) do (setf (gethash outer entered) t))))
    (let ((gaps (loop for (path . done) in forms
                      for top = (last path)
                      unless (or done (gethash path entered)
                                 (loop for outer on (rest path)
                                         thereis (and (eq (gethash outer ran) :no)
                                                      (not (gethash outer entered)))))
                        collect (if (gethash top entered) (cons path nil) (cons top :never-called))
                        and do (setf (gethash (rest path) around-gap) t))))
      (append gaps
              (loop for ((branch . test) . done) in (remove-if-not #'branch-record-p records)
                    for other = (assoc (cons (if (eq branch :then) :else :then) test) records
                                       :test #'equal)
                    when (and (not done) (cdr other) (not (gethash (rest test) around-gap)))
                      collect (cons test (if (eq branch :then) :never-true :never-false)))))))

(defun for-compiler-p (text start)
  (some (lambda (opening)
          (string-equal opening text :start2 start
                                     :end2 (min (length text) (+ start (length opening)))))
        '("(defmacro " "(deftype " "(define-compiler-macro " "(define-setf-expander " "(defsetf "
          "(eval-when " "(macrolet ")))

(defun file-coverage (name records)
  (let* ((path (probe-file name))
         (file (and path (tracked-file path)))
         (text (or (if file (tracked-read-text file) (and path (read-source path nil))) ""))
         (last (and file (first (last (tracked-entries file)))))
         (*readtable* (or (and last (second (assoc (entry-package last) *package-syntax*)))
                          *readtable*))
         (spans (top-level-spans text))
         (forms (remove-if (lambda (record) (or (branch-record-p record) (null (cdar record))))
                           records)))
    (list :file (uiop:native-namestring (or path name))
          :forms (length forms)
          :ran (count-if #'cdr forms)
          :gaps (loop with located = (loop for (path . why) in (file-gaps records)
                                           for (top . indices) = (reverse path)
                                           when (< top (length spans))
                                             collect (cons (subform-span text (aref spans top)
                                                                         indices)
                                                           why))
                      for ((start . end) . why)
                        in (sort (remove-duplicates located :test #'equal) #'< :key #'caar)
                      repeat *most-gaps*
                      collect (list :line (line-at text start)
                                    :why (if (and (eq why :never-called)
                                                  (for-compiler-p text start))
                                             :at-compile-time
                                             why)
                                    :source (one-line (subseq text start
                                                              (min end (+ start 200)))))))))

(define-operation "coverage/run" (system name only project)
  "As test/run, in a throwaway Lisp, and say which of the project's forms did not run."
  (declare (ignorable system name only project))
  #-sbcl (refuse :unsupported "Only SBCL can measure coverage.")
  #+sbcl
  (progn
    (unless *private-folder*
      (refuse :internal "Coverage is measured only in a clean build."))
    (sb-cover:clear-coverage)
    (instrument-project)
    (let ((run (test/run-operation :system system :name name :only only :project project)))
      (list* :coverage (loop for (file . records) in (sort (coverage-records) #'string< :key #'car)
                             collect (file-coverage file records))
             run))))
