;;;; From SWANK's source locations to file, line and column.
;;;;
;;;; This is done in the image, since the bridge may not see the image's files.

(in-package #:swank-bridge-runtime)

(defvar *source-texts*)
(defvar *source-format*)

(defun decode-file (file format)
  (with-open-file (in file :external-format format)
    (let ((text (make-string (file-length in))))
      (subseq text 0 (read-sequence text in)))))

(defun source-text (file)
  (or (gethash file *source-texts*)
      (setf (gethash file *source-texts*) (ignore-errors (decode-file file *source-format*)))))

(defun text-at-p (prefix text offset)
  (and (<= 0 offset (- (length text) (length prefix)))
       (string= prefix text :start2 offset :end2 (+ offset (length prefix)))))

(defun form-start (text offset)
  "The first offset in TEXT, from OFFSET on, that is not white space or a comment."
  (loop (cond ((>= offset (length text))
               (return (length text)))
              ((find (char text offset) '(#\Space #\Tab #\Newline #\Return #\Page))
               (incf offset))
              ((text-at-p ";" text offset)
               (setf offset (or (position #\Newline text :start offset) (length text))))
              ((text-at-p "#|" text offset)
               (setf offset (loop with depth = 0
                                  for at = offset then (+ at (if (or opens closes) 2 1))
                                  for opens = (text-at-p "#|" text at)
                                  for closes = (text-at-p "|#" text at)
                                  do (cond (opens (incf depth)) (closes (decf depth)))
                                  when (or (zerop depth) (>= at (length text)))
                                    return (+ at 2))))
              (t (return offset)))))

(defun position-offset (position snippet text)
  "Where in TEXT a SWANK position is. They count from 1, but in some frames from 0."
  (destructuring-bind (kind &optional (start 0) (more 0) &rest rest) position
    (declare (ignore rest))
    (case kind
      (:position (if (and snippet
                          (text-at-p snippet text start)
                          (not (text-at-p snippet text (1- start))))
                     start
                     (max 0 (1- start))))
      (:offset (max 0 (+ start more -1)))
      (:line (let ((offset 0))
               (loop repeat (1- start)
                     do (setf offset (1+ (or (position #\Newline text :start offset) -1))))
               offset)))))

(defun defined-word (text start)
  "The name in (def... NAME or (package:def... (NAME, if one of those is at START in TEXT."
  (flet ((word-end (from)
           (or (position-if (lambda (char) (or (char<= char #\Space) (find char "()")))
                            text :start from)
               (length text))))
    (when (text-at-p "(" text start)
      (let* ((end (word-end (1+ start)))
             (colon (position #\: text :start start :end end :from-end t)))
        (when (and (text-at-p "def" text (1+ (or colon start))) (text-at-p " " text end))
          (let ((from (+ end (if (text-at-p " (" text end) 2 1))))
            (subseq text from (word-end from))))))))

(defun definition-offset (name text)
  "Where a line of TEXT starts to define NAME, a symbol."
  (loop for start = 0 then (1+ end)
        for end = (position #\Newline text :start start)
        for word = (defined-word text start)
        when (and word (string-equal name word))
          return start
        while end))

(defun file-place (file position snippet name date)
  "If FILE was not written at DATE its positions mean nothing, and NAME is looked for instead."
  (let* ((text (source-text file))
         (stale (and text date (/= date (file-write-date file))))
         (offset (cond ((null text) nil)
                       (stale (and (symbolp name) (definition-offset name text)))
                       ((and position (position-offset position snippet text)))
                       ((and name (symbolp name)) (definition-offset name text)))))
    (list* :file (native-file-name file)
           :stale stale
           (when offset
             (let* ((offset (form-start text offset))
                    (start (1+ (or (position #\Newline text :end offset :from-end t) -1)))
                    (end (or (position #\Newline text :start offset) (length text)))
                    (line (decode-source (subseq text start (min end (+ start 300))))))
               (list :line (1+ (count #\Newline text :end offset))
                     :column (1+ (length (decode-source (subseq text start offset))))
                     :source (string-trim '(#\Space #\Tab #\Return) line)))))))

(defun place (location &optional name date)
  (when (and (consp location) (eq (first location) :location))
    (destructuring-bind ((kind &optional where file &rest more) position hints) (rest location)
      (declare (ignore more))
      (case kind
        (:file (unless #+ecl (equal (pathname-type where) "fas") #-ecl nil ; which is no source
                 (file-place where position (getf hints :snippet) name date)))
        (:buffer-and-file (file-place file position nil name nil))
        (:buffer (unless (equal where "*slime-repl*") ; ABCL's name for any code without a file
                   (list :file (format nil "<Emacs buffer ~a>" where))))))))

(defun places (finder)
  "FINDER lists (location name date), the last two optional. Return a place for each: a property
list of :FILE, :LINE, :COLUMN and :SOURCE, with as much as is known. FINDER may be called twice."
  (let ((places '()))
    (dolist (*source-format* *source-formats* places)
      (let* ((*source-texts* (make-hash-table :test #'equal))
             (found (call-reading-source-as *source-format*
                                            (lambda ()
                                              (handler-bind ((warning #'muffle-warning))
                                                (funcall finder))))))
        (setf places (loop for entry in found
                           for earlier = (pop places)
                           collect (if (getf earlier :line) earlier (apply #'place entry))))
        (when (every (lambda (place) (getf place :line)) places)
          (return places))))))

(defun place-label (place)
  (format nil "~@[~a~]~@[:~d~]~@[:~d~]"
          (getf place :file) (getf place :line) (getf place :column)))

;;; Where a definition came from

(defun origin-of (object)
  "(file emacs-text date) for a function, a method, a class or one of SBCL's source locations.
FILE is NIL if it was evaluated. EMACS-TEXT is set if SLIME compiled it from a buffer.
The result is NIL if this Lisp cannot tell."
  (declare (ignorable object))
  #+sbcl
  (typecase object
    (sb-c:definition-source-location
     (list (sb-c:definition-source-location-namestring object)
           (getf (sb-c:definition-source-location-plist object) :emacs-string)))
    ((or generic-function method class)
     (let ((location (sb-pcl::definition-source object)))
       (and location (origin-of location))))
    (function
     (let ((source (sb-c::debug-info-source
                    (sb-kernel:%code-debug-info
                     (sb-kernel:fun-code-header (sb-kernel:%fun-fun object))))))
       (list (sb-c::debug-source-namestring source)
             (getf (sb-c::debug-source-plist source) :emacs-string)
             (sb-c::debug-source-created source))))))
