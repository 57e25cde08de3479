;;;; Reading and evaluating the agent's code, one form at a time.

(in-package #:swank-bridge-runtime)

(defun refuse-syntax (code offset control &rest arguments)
  (let* ((offset (min offset (length code)))
         (line-start (1+ (or (position #\Newline code :end offset :from-end t) -1))))
    (refuse :syntax "line ~d, column ~d: ~?"
            (1+ (count #\Newline code :end offset)) (1+ (- offset line-start))
            control arguments)))

(defun token-before (code end)
  "The offset and text of the token that the reader has just passed."
  (flet ((boundary-p (character) (find character '(#\Space #\Tab #\Newline #\Return #\( #\) #\'))))
    (let* ((end (1+ (or (position-if-not #'boundary-p code :end end :from-end t) -1)))
           (start (1+ (or (position-if #'boundary-p code :end end :from-end t) -1))))
      (values start (subseq code start end)))))

(defun near-token (token)
  "What a token with a package prefix that cannot be read may have been meant to be."
  (multiple-value-bind (name prefix) (ignore-errors (tokenize-symbol-thoroughly token))
    (when (plusp (length prefix))
      (if (find-package (copy-seq prefix))
          (near-symbols (copy-seq name) #'defined-p)
          (near-packages (copy-seq prefix))))))

(defun forms-done-text (count)
  (format nil "~[Nothing was~;The form before it was~:;The ~:*~d forms before it were~] evaluated."
          count))

(defun without-reader-macros (readtable)
  (let ((standard (copy-readtable nil)))
    (setf (readtable-case standard) (readtable-case readtable))
    standard))

(defun refuse-for-lack-of-stack ()
  (refuse :unsupported "There is no stack left here to run code on, and trying would corrupt the ~
                        image. A local's name or a constant works; so do lisp_debug frame, and ~
                        lisp_inspect with frame and part."))

(defun read-form (code start &optional (forms-done 0))
  "The form at START in CODE and the offset after it, which is NIL if no form is left."
  (when (and *short-of-stack* (> (count-if (lambda (character) (find character "('`,#")) code) 20))
    (refuse-for-lack-of-stack))
  (let ((in (make-string-input-stream code))
        ;; A reader macro is code too, and may be what exhausted the stack.
        (*readtable* (if *short-of-stack* (without-reader-macros *readtable*) *readtable*)))
    (file-position in start)
    (handler-bind
        ((end-of-file
           (lambda (condition)
             (when (eq (stream-error-stream condition) in)
               (refuse-syntax code (form-start code start) "this form is never closed. ~a"
                              (forms-done-text forms-done)))))
         ((satisfies reading-error-p)
           (lambda (condition)
             (multiple-value-bind (offset token) (token-before code (file-position in))
               (refuse-syntax code offset "~a.~a ~a"
                              (string-right-trim "." (one-line (reader-error-text condition)))
                              (did-you-mean (near-token token))
                              (forms-done-text forms-done))))))
      (let ((form (call-reader (lambda () (read-preserving-whitespace in nil in)))))
        (values form (and (not (eq form in)) (file-position in)))))))

(defun map-forms (function code)
  "Call FUNCTION on each form of CODE and its text, before the next is read. Return the last value."
  (loop with start = 0 and value = nil
        for done from 0
        for (form end) = (multiple-value-list (read-form code start done))
        while end
        do (setf value (funcall function form (subseq code (form-start code start) end))
                 start end)
        finally (return value)))

(defun count-forms (code start)
  "How many forms CODE has from START on, or NIL if this image's reader cannot get through it."
  (let ((*read-suppress* t)
        (in (make-string-input-stream code start)))
    (unless *short-of-stack*
      (handler-case (call-reader (lambda ()
                                   (loop until (eq in (read in nil in))
                                         count t)))
        (serious-condition () nil)))))

(defun check-syntax (code doubt)
  "Refuse with DOUBT, the bridge's complaint about CODE, unless custom reader macros can read it."
  (when (and doubt (or (not (count-forms code 0)) (not (custom-syntax-p))))
    (refuse :syntax "~a" doubt)))

(defun custom-syntax-p ()
  "True if the current readtable has a macro character that the standard one lacks.
Asking the reader is not enough: some only warn about a stray parenthesis."
  (let ((standard (copy-readtable nil)))
    (flet ((differs-p (getter &rest arguments)
             (not (eq (ignore-errors (apply getter (append arguments (list *readtable*))))
                      (apply getter (append arguments (list standard)))))))
      (loop for code below 1024
            for character = (code-char code)
              thereis (or (and (char/= character #\#) (differs-p #'get-macro-character character))
                          (differs-p #'get-dispatch-macro-character #\# character))))))

(defun read-only-form (code)
  (multiple-value-bind (form end) (read-form code 0)
    (unless end
      (refuse :bad-argument "The code holds no form."))
    (when (nth-value 1 (read-form code end))
      (refuse :bad-argument "The code must be one form. Wrap several in PROGN."))
    form))

;;; Warnings

(defun warning-text (warning)
  (format nil "~@[in ~a: ~]~a"
          (let ((context (compiler-context)))
            (and context (definition-label (if (consp context) context -))))
          (one-line (report warning 1000))))

(defun write-warning (text)
  (write-line text (make-job-stream *job* :warnings)))

(defvar *collecting-warnings* t "NIL while other code is collecting the compiler's notes.")

(defun collect-warning (warning)
  ;; Muffled under COMPILE or COMPILE-FILE, it would turn a failed compilation into a good one.
  (let ((muffle (find-restart 'muffle-warning warning))
        (name (undefined-function-name warning)))
    (when (and muffle
               *collecting-warnings*
               (not (or *compile-file-pathname* (under-compile-p) (muffled-by-default-p warning))))
      (if name                          ; a later form may yet define it
          (pushnew (cons name (warning-text warning)) (job-undefined *job*) :test #'equal)
          (write-warning (warning-text warning)))
      (invoke-restart muffle))))

(defun report-undefined-functions ()
  (loop for (name . text) in (reverse (shiftf (job-undefined *job*) '()))
        unless (fboundp name) do (write-warning text)))

;;; The operation

(defun evaluate (form)
  (loop (with-simple-restart (retry "Evaluate this form again.")
          (return (eval (debuggable form))))))

(defun evaluate-as-repl (form text)
  (let ((package *package*))
    (setf - form)
    (let ((values (evaluate-top-level form text package #'evaluate)))
      (setf *** ** ** * * (first values)
            /// // // / / values
            +++ ++ ++ + + form)
      (when (or (not (eq package *package*)) (typep form '(cons (eql in-package))))
        (setf (job-package *job*) *package*)
        (tell *job* :package :name (package-name *package*)))
      values)))

(define-operation "eval" (code doubt)
  "Read and evaluate the forms of CODE one by one, and print the last one's values."
  (check-syntax code doubt)
  (let ((start 0) (done 0) (values '()))
    (setf (job-progress *job*)
          (lambda ()
            (let ((left (count-forms code start)))
              (cond ((and left (> (+ done left) 1))
                     (format nil "form ~d of ~d" (+ done (min left 1)) (+ done left)))
                    ((plusp done) (format nil "form ~d" (1+ done)))))))
    (loop (let ((before (mapcar #'symbol-value *private-variables*)))
            (multiple-value-bind (form end) (read-form code start done)
              (unless end
                (return (values-record values)))
              (setf values (evaluate-as-repl form (subseq code (form-start code start) end)))
              (keep-private-changes before)
              (keep-probes)
              (setf start end)
              (incf done))))))
