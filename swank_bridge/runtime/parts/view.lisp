;;;; Pictures. Files are read here, since the bridge may not see the image's disk.

(in-package #:swank-bridge-runtime)

;;; A larger or broken picture makes a model's API reject the whole conversation.
(defparameter *picture-bytes* 3750000)
(defparameter *picture-pixels* 8000)

(defgeneric render (object view width height)
  (:documentation "The octets of a picture of OBJECT, and a phrase that says what it shows.
VIEW, WIDTH and HEIGHT are NIL unless they were asked for."))

(defun check-picture-size (bytes)
  (when (> bytes *picture-bytes*)
    (refuse :limit "The picture has ~:d bytes, and the limit is ~:d. Make a smaller one."
            bytes *picture-bytes*)))

(defun file-octets (file)
  (handler-case (with-open-file (in file :element-type '(unsigned-byte 8))
                  (check-picture-size (file-length in))
                  (let ((octets (make-array (file-length in) :element-type '(unsigned-byte 8))))
                    (subseq octets 0 (read-sequence octets in))))
    (error (condition)
      (refuse :bad-argument "The image cannot read the file ~a: ~a"
              (brief file) (one-line (report condition 300))))))

(defmethod render (object view width height)
  (flet ((caption (source)
           (format nil "~a~:[~;, as it is (view, width and height are for objects that are drawn)~]"
                   source (or view width height))))
    (cond ((typep object '(or pathname string))
           (values (file-octets object) (caption (namestring object))))
          ((and (vectorp object) (every (lambda (item) (typep item '(unsigned-byte 8))) object))
           (values object (caption "The octets")))
          (t (refuse :bad-argument "~a is not a picture. The code must yield the pathname or the ~
                                    octets of a PNG or JPEG, or a Gendl object."
                     (brief object))))))

;;; Formats

(defun big-endian (octets start count)
  (reduce (lambda (number octet) (+ (* 256 number) octet)) octets
          :start start :end (+ start count)))

(defun png-size (octets)
  (when (and (> (length octets) 24) (search (map 'vector #'char-code "IEND") octets :from-end t))
    (list (big-endian octets 16 4) (big-endian octets 20 4))))

(defun jpeg-size (octets)
  "Pass from segment to segment, up to the start of a frame."
  (loop with at = 2
        while (and (< (+ at 9) (length octets)) (= #xFF (aref octets at)))
        do (let ((marker (aref octets (1+ at))))
             (cond ((= marker #xFF) (incf at))
                   ((and (<= #xC0 marker #xCF) (not (member marker '(#xC4 #xC8 #xCC))))
                    (return (and (search #(#xFF #xD9) octets :start2 at :from-end t)
                                 (list (big-endian octets (+ at 7) 2)
                                       (big-endian octets (+ at 5) 2)))))
                   (t (incf at (+ 2 (big-endian octets (+ at 2) 2))))))))

(defun identify-picture (octets)
  "The name of the format of OCTETS, and a list of the width and the height."
  (flet ((starts-with (&rest magic)
           (member (mismatch magic octets) (list nil (length magic)))))
    (multiple-value-bind (format size)
        (cond ((starts-with #x89 #x50 #x4E #x47 13 10 26 10) (values "PNG" (png-size octets)))
              ((starts-with #xFF #xD8 #xFF) (values "JPEG" (jpeg-size octets)))
              (t (refuse :bad-argument "That is neither a PNG nor a JPEG: ~
                                        ~:[it is empty~;its first bytes are~:*~{ ~2,'0x~}~]."
                         (coerce (subseq octets 0 (min 8 (length octets))) 'list))))
      (cond ((or (null size) (member 0 size))
             (refuse :bad-argument "The ~a is cut short or damaged. Was its stream closed?" format))
            ((> (apply #'max size) *picture-pixels*)
             (refuse :limit "The picture is ~{~d x ~d~}, and the limit is ~:d pixels a side."
                     size *picture-pixels*)))
      (values format size))))

(defun base64 (octets)
  (let ((digits "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/")
        (text (make-string (* 4 (ceiling (length octets) 3)) :initial-element #\=)))
    (loop for start from 0 below (length octets) by 3
          for at from 0 by 4
          for count = (min 3 (- (length octets) start))
          for bits = (ash (big-endian octets start count) (* 8 (- 3 count)))
          do (dotimes (digit (1+ count))
               (setf (char text (+ at digit))
                     (char digits (ldb (byte 6 (- 18 (* 6 digit))) bits)))))
    text))

(define-operation "view/picture" (code doubt view width height)
  "Return the PNG or JPEG that CODE gives, or draw its value from VIEW at WIDTH by HEIGHT."
  (let ((object (first (evaluate-in-frame code doubt nil))))
    (require-library-parts)             ; the code may have loaded the library
    (multiple-value-bind (octets caption) (render object view width height)
      (check-picture-size (length octets))
      (multiple-value-bind (format size) (identify-picture octets)
        (list :media-type (format nil "image/~(~a~)" format)
              :base64 (base64 octets)
              :text (format nil "~a: ~a, ~{~d x ~d~}, ~:d bytes"
                            caption format size (length octets)))))))
