;;;; Printing anything, in bounded space and time, without ever entering the debugger.

(in-package #:swank-bridge-runtime)

(defparameter *print-seconds* 2)
(defparameter *value-limit* 1000000 "The most characters of text that one reply may carry.")

(defclass bounded-stream (text-stream)
  ((buffer :initform (make-string-output-stream))
   (room :initarg :room)
   (column :initform 0)))

(defmethod stream-write-string ((stream bounded-stream) string &optional start end)
  (with-slots (buffer room column) stream
    (let* ((start (or start 0))
           (end (or end (length string)))
           (fit (min end (+ start (max room 0)))))
      (write-string string buffer :start start :end fit)
      (setf column (column-after column string start fit))
      (when (and (>= room 0) (minusp (decf room (- end start))))
        (throw stream nil))))
  string)

(defmethod stream-write-char ((stream bounded-stream) character)
  (stream-write-string stream (string character) 0 1)
  character)

(defmethod stream-line-column ((stream bounded-stream))
  (slot-value stream 'column))

(defun bounded-text (limit writer)
  "What WRITER writes to its stream, up to LIMIT characters, and whether there was more."
  (let ((stream (make-instance 'bounded-stream :room limit)))
    (catch stream (funcall writer stream))
    (with-slots (buffer room) stream
      (values (get-output-stream-string buffer) (minusp room)))))

(defvar *unprintable-depth* 0 "How many lists we have entered to find an unprintable element.")

(defun guarded (object printer)
  "Call PRINTER, which runs OBJECT's own code. If that fails, return a placeholder."
  (let* ((class (class-of object))
         (failure (catch 'unprintable
                    (return-from guarded (print-or-give-up object class printer)))))
    (if (and (typep object '(or cons (and vector (not string)))) (< *unprintable-depth* 2))
        (let ((*unprintable-depth* (1+ *unprintable-depth*))
              (size (or (sequence-size object) 1)))
          (format nil "~:[#~;~](~{~a~^ ~}~:[~; ...~])" (listp object)
                  (map 'list #'brief (subseq object 0 (min size 12)))
                  (or (> size 12) (not (sequence-size object)))))
        (format nil "#<~s: printing it ~a>" (class-name class) failure))))

(defun print-or-give-up (object class printer)
  (flet ((give-up (control &rest arguments)
           (throw 'unprintable (apply #'format nil control arguments))))
    (when (member class (job-unprintable *job*))
      (give-up "did not end"))
    (progv (cons '*break-on-signals* (mapcar #'car *printer-defaults*))
        (cons nil (private-values (mapcar #'car *printer-defaults*)))
      (call-with-deadline
       *print-seconds*
       (lambda ()
         (handler-case
             (call-with-debugger (lambda (condition hook)
                                   (declare (ignore condition hook))
                                   (give-up "entered the debugger"))
                                 printer)
           (serious-condition (condition)
             (give-up "signalled ~s" (type-of condition)))))
       (lambda ()
         ;; A backtrace may hold many objects of this class. Do not wait for each.
         (unless (typep object 'sequence)
           (push class (job-unprintable *job*)))
         (give-up "did not end"))))))

(defun plain-p (object)
  "True if OBJECT is a small tree of plain data."
  (let ((budget 5000))
    (labels ((walk (object depth)
               (and (plusp (decf budget))
                    (< depth 50)
                    (typecase object
                      ((or number character symbol string pathname package function) t)
                      (cons (loop for rest = object then (cdr rest)
                                  while (consp rest)
                                  always (walk (car rest) (1+ depth))
                                  finally (return (walk rest depth))))
                      (vector (every (lambda (item) (walk item (1+ depth))) object))))))
      (walk object 0))))

(defun printing-ends-p (writer)
  "True if WRITER soon comes to an end with nothing to stop it, and so has met no cycle."
  (let ((*print-circle* nil) (*print-pretty* nil) (*print-readably* nil)
        (*print-length* nil) (*print-level* nil))
    (not (nth-value 1 (bounded-text 2000 writer)))))

(defun cyclic-p (object)
  "False if what is printed of OBJECT is known to have no cycle. Mere sharing needs no labels."
  (let ((states (make-hash-table :test #'eq)) ; :OPEN while we are inside it
        (budget 100000)
        (width (or *print-length* most-positive-fixnum))
        (deepest (min 200 (or *print-level* 200))))
    (labels ((enter (item)
               (when (or (eq (gethash item states) :open) (minusp (decf budget)))
                 (return-from cyclic-p t))
               (and (not (gethash item states)) (setf (gethash item states) :open)))
             (walk-list (list depth)
               (let ((entered (loop for rest = list then (cdr rest)
                                    for index from 0 to width
                                    while (if (consp rest) (enter rest) (walk rest depth))
                                    collect rest
                                    do (walk (car rest) (1+ depth)))))
                 (dolist (rest entered) (setf (gethash rest states) :closed))))
             (walk-parts (item depth)
               (cond ((arrayp item)
                      (dotimes (index (if (vectorp item)
                                          (min width (length item))
                                          (array-total-size item)))
                        (walk (row-major-aref item index) (1+ depth))))
                     ((printing-ends-p (lambda (stream) (prin1 item stream))))
                     ((typep item 'structure-object)
                      (dolist (slot (class-slots (class-of item)))
                        (walk (slot-value item (slot-definition-name slot)) (1+ depth))))
                     (t (return-from cyclic-p t))))
             (walk (item depth)
               (cond ((typep item '(or number character symbol pathname package
                                    (and array (not (array t))))))
                     ((> depth deepest) (when (= deepest 200) (return-from cyclic-p t)))
                     ((consp item) (walk-list item depth))
                     ((enter item)
                      (walk-parts item depth)
                      (setf (gethash item states) :closed)))
               nil))
      (walk object 0))))

(defun write-safely (object stream)
  (let ((*print-circle* (or *print-circle* (and (not (plain-p object)) (cyclic-p object))))
        (*print-readably* nil)
        (*print-level* (or *print-level* 200)))
    (cond ((titled-p object) (write-title stream object))
          ((typep object '(or number symbol string)) (prin1 object stream))
          (t (call-with-titles (lambda () (prin1 object stream)))))))

(defun one-line (text)
  "TEXT with each run of white space that holds a line break made one space."
  (with-output-to-string (out)
    (loop for start = 0 then (1+ end)
          for end = (position #\Newline text :start start)
          for line = (subseq text start end)
          do (write-string (if (zerop start) line (string-left-trim '(#\Space #\Tab) line)) out)
          while end
          do (write-char #\Space out))))

(defun brief-text (object limit writer)
  (guarded object
           (lambda ()
             (let ((*print-length* 12)
                   (*print-level* 4)
                   (*print-right-margin* 10000))
               (multiple-value-bind (text more) (bounded-text limit writer)
                 (format nil "~a~:[~;...~]" (one-line text) more))))))

(defun brief (object &optional (limit 120))
  "OBJECT on one short line."
  (brief-text object limit (lambda (stream) (write-safely object stream))))

(defun written-name (name &optional (limit 120))
  "NAME, a function's or a variable's, as its user writes it."
  (or (convention :name name) (brief name limit)))

(defun report (object limit)
  "The report of OBJECT, a condition or a restart, in at most LIMIT characters, and any hint."
  (guarded object
           (lambda ()
             (let ((*print-circle* (not (printing-ends-p (lambda (stream) (princ object stream)))))
                   (*print-length* 20)
                   (*print-level* 6)
                   (*print-right-margin* 200))
               (multiple-value-bind (text more)
                   (call-with-titles
                    (lambda () (bounded-text limit (lambda (stream) (princ object stream)))))
                 (format nil "~a~:[~;...~]~@[~%Hint: ~a~]"
                         (string-trim '(#\Space #\Newline) text) more
                         (and (typep object 'condition) (convention :hint object))))))))

(defun report-clause (condition limit)
  "CONDITION's report on one line with no full stop, to be a part of a sentence."
  (string-right-trim "." (one-line (report condition limit))))

(defparameter *most-elements* 20000 "How many elements of one sequence are printed.")

(defun sequence-ending (sequence size)
  "The last characters of SEQUENCE's printed form."
  (if (stringp sequence)
      (subseq (prin1-to-string (subseq sequence (max 0 (- size 200)))) 1)
      (format nil "~{~a~^ ~})"
              (map 'list (lambda (item) (brief item 60)) (subseq sequence (max 0 (- size 10)))))))

(defun value-record (object limit)
  "OBJECT printed. If only its start is, add its size, its ending and a handle to the object."
  (let* ((size (sequence-size object))
         (long (and size (not (stringp object)) (> size *most-elements*))))
    (multiple-value-bind (text more)
        (guarded object
                 (lambda ()
                   (let ((*print-length* (or *print-length* *most-elements*))
                         (*print-pretty* (and *print-pretty* (not long) (not (stringp object)))))
                     (bounded-text limit (lambda (stream) (write-safely object stream))))))
      (list* :text text
             (when (or more long)
               (list :handle (hold object)
                     :size (if size
                               (format nil "a ~:[~:[vector~;list~] of ~:d elements~;~
                                            ~*string of ~:d characters~]"
                                       (stringp object) (listp object) size)
                               (format nil "a ~a of more than ~:d characters"
                                       (brief (type-of object)) limit))
                     :ending (and size (sequence-ending object size))))))))

(defun values-record (values)
  (let* ((shown (at-most 1000 values))
         (limit (floor *value-limit* (max 1 (length shown)))))
    (list* :values (loop for value in shown collect (value-record value limit))
           :kept (keep-for-person shown)
           (and (> (length values) 1000) (list :omitted (- (length values) 1000))))))

(defun text-record (writer)
  "An operation's result that is what WRITER prints on standard output."
  (multiple-value-bind (text more)
      (bounded-text *value-limit* (lambda (*standard-output*) (funcall writer)))
    (list :text (format nil "~a~:[~;~%[cut: the rest was not printed]~]" text more))))
