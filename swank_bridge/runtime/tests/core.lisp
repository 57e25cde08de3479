;;;; Tests of the core.

(in-package #:swank-bridge-runtime)

;;; Operations

(define-test an-operation-needs-a-docstring
  (fiveam:signals error (macroexpand-1 '(define-operation "x" () (list :a 1))))
  (fiveam:signals error (macroexpand-1 '(define-operation "x" () "Only a docstring."))))

(define-test signatures-name-the-arguments-without-their-defaults
  (check (assoc "return" (operation-signatures) :test #'string=)
         '("return" "code" "doubt" "frame")))

(define-test an-unknown-operation-is-unsupported
  (check (getf (attempt "no-such-operation" '()) :code) :unsupported))

(define-test a-part-loads-once-and-after-its-dependencies
  (let ((*parts* '()) (loaded '()))
    (offer-part "a" '("b") (lambda () (push "a" loaded)))
    (offer-part "b" '() (lambda () (push "b" loaded)))
    (offer-part "broken" '("a") (lambda () (error "It is broken.")))
    (require-part "a")
    (check (refusal-of (require-part "broken")) :unsupported)
    (check (reverse loaded) '("b" "a"))))

(define-test a-default-in-the-backend-is-not-an-implementation
  (fiveam:is-true (implemented-p 'find-definitions))
  #+sbcl (fiveam:is-false (implemented-p 'calls-who)))

;;; Printing

(defstruct unprintable)

(defmethod print-object ((object unprintable) stream)
  (error "This cannot be printed."))

(define-test bounded-text-stops-a-writer-that-never-ends
  (check (multiple-value-list (bounded-text 5 (lambda (out) (loop (write-string "ab" out)))))
         '("ababa" t))
  (check (multiple-value-list (bounded-text 2 (lambda (out) (write-string "ab" out))))
         '("ab" nil)))

(define-test brief-is-one-short-line
  (check (brief (lines "a" "   b")) "\"a b\"")
  (check (brief "abcdefgh" 4) "\"abc...")
  (check (brief (let ((list (list 1))) (setf (cdr list) list))) "#1=(1 . #1#)"))

(define-test only-the-element-that-fails-to-print-is-replaced
  (check (brief (list 1 (make-unprintable)))
         "(1 #<UNPRINTABLE: printing it signalled SIMPLE-ERROR>)"))

(define-test list-shape-counts-each-cons-once
  (flet ((shape (list) (multiple-value-list (list-shape list))))
    (check (shape '(1 2 3)) '(3 :proper))
    (check (shape '(1 2 . 3)) '(2 :dotted))
    (loop for size from 1 to 9
          do (dotimes (start size)
               (let ((list (make-list size)))
                 (setf (cdr (last list)) (nthcdr start list))
                 (check (shape list) (list size :circular)))))))

(define-test a-value-that-is-cut-gets-a-handle
  (let* ((value (make-string 50 :initial-element #\x))
         (record (value-record value 10)))
    (check (getf record :size) "a string of 50 characters")
    (fiveam:is (eq value (held (getf record :handle))))
    (check (refusal-of (held "i9.9")) :stale-handle)))

;;; Names

(define-test edit-distance-counts-a-swap-as-one
  (check (edit-distance "mapcar" "MAPCAR" 2) 0)
  (check (edit-distance "mapcar" "mapacr" 2) 1)
  (check (edit-distance "mapcar" "macr" 2) 2)
  (check (edit-distance "mapcar" "reduce" 2) nil))

(define-test names-are-found-without-interning
  (check (require-name "cl:car") 'car)
  (check (require-name " (SETF car) ") '(setf car))
  (check (refusal-of (require-name "no-such-package:x")) :unknown-package)
  (check (refusal-of (require-name "never-interned-here")) :not-found)
  (check (find-symbol "NEVER-INTERNED-HERE") nil))

(define-test a-misspelt-name-gets-a-suggestion
  (fiveam:is (search "Did you mean MAPCAR" (nth-value 1 (refusal-of (require-name "mapacr")))))
  (check (near-packages "comon-lisp") '("COMMON-LISP")))

;;; Locations and reading

(define-test form-start-skips-nested-comments
  (let ((text (lines "; one" "#| a #| b |# c |# (form)")))
    (check (subseq text (form-start text 0)) "(form)"))
  (check (form-start "#| never closed" 0) 15))

(define-test positions-become-offsets
  (let ((text (lines "(a)" "(b)")))
    (check (position-offset '(:position 5) "(b)" text) 4)
    (check (position-offset '(:position 4) "(b)" text) 4)
    (check (position-offset '(:offset 1 4) nil text) 4)
    (check (position-offset '(:line 2) nil text) 4)))

(define-test a-definition-is-found-by-its-whole-name
  (let ((text (lines "(defun foo-bar ())" "(my:defthing (foo :option))")))
    (check (definition-offset 'foo text) 19)
    (check (definition-offset 'bar text) nil)))

(define-test a-syntax-error-has-a-line-and-a-column
  (check (nth-value 1 (refusal-of (read-form (lines "1" "  (list") 1 1)))
         "line 2, column 3: this form is never closed. The form before it was evaluated."))

;;; Definitions

(define-test definitions-have-labels
  (check (definition-label '(defun foo ())) "DEFUN FOO")
  (check (definition-label '(defstruct (foo (:copier nil)))) "DEFSTRUCT FOO")
  (check (definition-label '(defmethod foo :after ((a string) b &key c)))
         "DEFMETHOD FOO :AFTER (STRING T)")
  (check (definition-label '(let () (defvar a) (print 1) (defvar b))) "DEFVAR A, DEFVAR B")
  (check (definition-label '(setf a 1)) nil))

(define-test a-progn-is-split-into-its-forms
  (let ((text (lines "(progn (a) ; first" "  \"b\")")))
    (check (progn-texts (read-from-string text) text) '("(a)" "\"b\""))))

(define-test a-journalled-float-keeps-its-type
  (let ((text (literal-text '(0.1d0 0.1f0))))
    (dolist (*read-default-float-format* '(single-float double-float))
      (check (read-from-string text) ''(0.1d0 0.1f0)))))

(defvar *assigned* 0)

(define-test a-change-outlasts-the-undoing-of-the-one-before-it
  (let ((*changes* '()))
    (flet ((assign (meanwhile)
             (call-recording-change (lambda ()
                                      (watch-variable '*assigned*)
                                      (incf *assigned*)
                                      (funcall meanwhile))
                                    #'keep-change)))
      (assign #'values)
      (assign #'values)
      (assign (lambda () (pop *changes*)))
      (check (mapcar #'saved-key (change-cells (first *changes*))) '((:variable *assigned*))))))

(define-test a-progn-whose-forms-share-a-label-stays-whole
  (let ((text "(progn (a #0=(b)) (c #0#))"))
    (check (progn-texts (read-from-string text) text) nil)))
