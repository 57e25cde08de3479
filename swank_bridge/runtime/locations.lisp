;;;; From SWANK's source locations to file, line and column.
;;;;
;;;; This is done in the image, since the bridge may not see the image's files.

(defvar *source-texts*)

(defmacro with-source-files (&body body)
  "Ask SWANK for locations, and resolve them, inside this."
  `(let ((*source-texts* (make-hash-table :test #'equal)))
     (call-reading-source-as *source-format*
                             (lambda ()
                               (handler-bind ((warning #'muffle-warning))
                                 ,@body)))))

(defun source-text (file)
  (or (gethash file *source-texts*)
      (setf (gethash file *source-texts*)
            (ignore-errors
             (with-open-file (in file :external-format *source-format*)
               (let ((text (make-string (file-length in))))
                 (subseq text 0 (read-sequence text in))))))))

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
  (destructuring-bind (kind &optional start more &rest rest) position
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

(defun file-place (file position snippet)
  (let* ((text (source-text file))
         (offset (and text position (position-offset position snippet text))))
    (list* :file file
           (when offset
             (let* ((offset (form-start text offset))
                    (start (1+ (or (position #\Newline text :end offset :from-end t) -1)))
                    (end (or (position #\Newline text :start offset) (length text)))
                    (line (decode-source (subseq text start (min end (+ start 300))))))
               (list :line (1+ (count #\Newline text :end offset))
                     :column (1+ (length (decode-source (subseq text start offset))))
                     :source (string-trim '(#\Space #\Tab #\Return) line)))))))

(defun place (location)
  "SWANK's LOCATION as (:file :line :column :source), with as much as is known."
  (when (and (consp location) (eq (first location) :location))
    (destructuring-bind ((kind &optional name file &rest more) position hints) (rest location)
      (declare (ignore more))
      (case kind
        (:file (file-place name position (getf hints :snippet)))
        (:buffer-and-file (file-place file position nil))
        (:buffer (list :file (format nil "<Emacs buffer ~a>" name)))))))

(defun place-label (place)
  (format nil "~@[~a~]~@[:~d~]~@[:~d~]"
          (getf place :file) (getf place :line) (getf place :column)))
