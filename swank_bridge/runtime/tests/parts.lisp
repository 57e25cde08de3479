;;;; Tests of the parts.

(in-package #:swank-bridge-runtime)

(define-test data-survives-packing
  (dolist (value (list t nil :null "" "a:]}" 0 -1 (- (ash 1 63)) (ash 1 63) (- (ash 1 99))
                       -0.1d0 most-positive-double-float least-positive-normalized-double-float))
    (check (unpack (pack value)) value))
  (fiveam:is (equalp #(1 2 2.5d0 #("a" t)) (unpack (pack '(1 2 2.5d0 (:a t))))))
  (check (gethash "b" (unpack (pack '((:a . 1) (:b . 2))))) 2))

(define-test a-dense-array-keeps-its-shape-and-type
  (let* ((array (make-array '(2 3) :element-type '(unsigned-byte 8) :initial-element 7))
         (copy (unpack (pack array))))
    (fiveam:is (equalp array copy))
    (check (array-element-type copy) (array-element-type array))))

(define-test what-json-cannot-hold-is-refused
  (dolist (value (list 1/3 '(1 . 2) #'car (let ((v (vector 0))) (setf (aref v 0) v))))
    (check (refusal-of (pack value)) :bad-argument)))

(define-test base64-pads
  (check (loop for text in '("" "f" "fo" "foo" "foob")
               collect (base64 (map 'vector #'char-code text)))
         '("" "Zg==" "Zm8=" "Zm9v" "Zm9vYg==")))

(define-test isolating-a-form-keeps-its-position
  (let ((*package* (symbol-package 'f))
        (text (lines "(quote :a)" "(defun f" "  ())" "(defun g ())")))
    (check (isolate text (read-entries text)
                    (lambda (entry) (not (eq (second (entry-form entry)) 'f))))
           (lines "(quote :a)" "()      " "     " "(defun g ())"))))

(define-test the-inspector-finds-a-part-by-number-or-label
  (check (part-of '(a b . c) "1") 'b)
  (check (part-of '(a b . c) "tail") 'c)
  (check (part-of 3/4 "Denominator") 4)
  (check (refusal-of (part-of #(1) "1")) :bad-argument))

(define-test completion-matches-word-by-word
  (fiveam:is-true (completes-p "m-v-b" "MULTIPLE-VALUE-BIND"))
  (fiveam:is-false (completes-p "m-b" "MULTIPLE-VALUE-BIND")))

(define-test a-constant-is-taken-for-the-expected-value
  (check (call-failure '(= (f) 3) '("2" "3")) '(:expected "3" :actual "2"))
  (check (call-failure '(= 3 (f)) '("3" "2")) '(:expected "3" :actual "2"))
  (check (call-failure '(evenp (f)) '("3")) '(:actual "(EVENP 3)")))

(defclass live-sample () ())
(defvar *live-samples* nil)
(defvar *live-rate* 1)
(declaim (notinline live-helper))
(defun live-helper () *live-rate*)
(defun live-formula () (live-helper))

(define-test live-objects-are-found-and-named
  (let ((held (make-instance 'live-sample))
        (loose (make-instance 'live-sample))
        (table (make-hash-table)))
    (setf (gethash 1 table) (vector held)
          *live-samples* (list table))
    (fiveam:is (subsetp (list held loose) (live-instances (list (find-class 'live-sample)))))
    (check (global-holdings (lambda (item) (typep item 'live-sample))
                            (lambda (package) (eq package *package*)))
           `((*live-samples* . ,held)))))

(define-test a-change-reaches-the-code-that-uses-it
  (let ((uses (make-hash-table)))
    (dolist (name '(live-formula live-helper))
      (setf (gethash name uses) (symbols-in-function name (complement #'system-p))))
    (check (users-of '(*live-rate*) uses) '(*live-rate* live-helper live-formula))))

(define-test assigning-a-variable-does-not-change-its-meaning
  (let ((variable (meaning-now '*live-rate*))
        (function (meaning-now 'live-helper)))
    (incf *live-rate*)
    (check (meaning-changed-p '*live-rate* variable) nil)
    (check (meaning-changed-p 'live-helper function) nil)
    (setf (fdefinition 'live-helper) (compile nil '(lambda () *live-rate*)))
    (check (meaning-changed-p 'live-helper function) t)))

(defstruct literal-sample value)

(define-test literal-structures-differ-in-case-and-in-the-type-of-a-number
  (check (loop for (a b) in '(("a" "a") ("a" "A") (1 1.0))
               collect (similar-p (make-literal-sample :value a) (make-literal-sample :value b)))
         '(t nil nil)))

(define-test a-closure-is-not-made-anew-when-its-old-text-is-unknown
  (dolist (operator '(let let*))
    (let ((entry (make-entry :form `(,operator ((count 0)) (defun lines () (incf count)))
                             :package *package* :unverifiable t))
          (*entries-by-key* (make-hash-table :test #'equal))
          (*pending* '()))
      (note-unknown (make-tracked :entries (list entry)))
      (check (entry-state entry) :loaded))))
