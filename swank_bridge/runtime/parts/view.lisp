;;;; Pictures. Files are read here, since the bridge may not see the image's disk.

(in-package #:swank-bridge-runtime)

;;; A larger or broken picture makes a model's API reject the whole conversation.
(defparameter *picture-bytes* 3750000)
(defparameter *picture-pixels* 8000)

(defparameter *export-bytes* 8000000 "With the picture, in base64, it must fit in one message.")

(defstruct viewing
  "What was asked for. VIEWS are names, SIZES is :YES or :NO, MARK is code, and FORMAT is that of
the file to be saved. Each is NIL if it was not given."
  views width height sizes mark format)

(defgeneric render (object request)
  (:documentation "The octets of a picture of OBJECT, a phrase that says what it shows, and the
octets of the file to be saved, if that is not the picture. With those, the picture may be NIL."))

(defun check-picture-size (bytes limit)
  (when (> bytes limit)
    (refuse :limit "The picture has ~:d bytes, and the limit is ~:d. Make a smaller one."
            bytes limit)))

(defun file-octets (file limit)
  (handler-case (with-open-file (in file :element-type '(unsigned-byte 8))
                  (check-picture-size (file-length in) limit)
                  (let ((octets (make-array (file-length in) :element-type '(unsigned-byte 8))))
                    (subseq octets 0 (read-sequence octets in))))
    (error (condition)
      (refuse :bad-argument "The image cannot read the file ~a: ~a"
              (brief file) (one-line (report condition 300))))))

(defun octets-p (object)
  (and (vectorp object) (every (lambda (item) (typep item '(unsigned-byte 8))) object)))

(defun drawing-arguments (request)
  "The names of the arguments in REQUEST that apply only to objects that we lay out."
  (loop for (name value) on (list "view" (viewing-views request) "width" (viewing-width request)
                                  "height" (viewing-height request) "sizes" (viewing-sizes request)
                                  "mark" (viewing-mark request))
          by #'cddr
        when value collect name))

(defmethod render (object request)
  (flet ((caption (source)
           (format nil "~a~@[, as it is (~{~a~^, ~}: only for objects that are drawn)~]"
                   source (drawing-arguments request))))
    (cond ((typep object '(or pathname string))
           (values (file-octets object *picture-bytes*) (caption (namestring object))))
          ((octets-p object) (values object (caption "The octets")))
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
                         (coerce (at-most 8 octets) 'list))))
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

(defun picture-record (octets caption wanted)
  "WANTED is the format that the picture must have, if it is to be saved."
  (check-picture-size (length octets) *picture-bytes*)
  (multiple-value-bind (format size) (identify-picture octets)
    (when (and wanted (string/= wanted format))
      (refuse :bad-argument "That is a ~a, and it is not converted to ~a. Nothing was written: ~
                             end the file's name in .~(~a~)."
              format wanted format))
    (list :media-type (format nil "image/~(~a~)" format)
          :base64 (base64 octets)
          :text (format nil "~a: ~a, ~{~d x ~d~}, ~:d bytes" caption format size (length octets)))))

(define-operation "view/picture" (code doubt views width height sizes mark flaw format)
  "Return the PNG or JPEG that CODE gives, or draw its value from VIEWS at WIDTH by HEIGHT, with or
without SIZES, and with the part that MARK gives in red. FLAW is to MARK as DOUBT is to CODE.
The bridge is to save the result in FORMAT."
  (when mark
    (check-syntax mark flaw))
  (let ((object (first (evaluate-in-frame code doubt nil))))
    (require-library-parts)             ; the code may have loaded the library
    (multiple-value-bind (octets caption export)
        (render object (make-viewing :views views :width width :height height :sizes sizes
                                     :mark mark :format format))
      (check-picture-size (length export) *export-bytes*)
      (list* :export (and export (base64 export))
             (if octets
                 (picture-record octets caption (and (not export) format))
                 (list :text caption))))))
