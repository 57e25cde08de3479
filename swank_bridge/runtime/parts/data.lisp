;;;; JSON-shaped data into and out of the image.
;;;;
;;;; The bridge reads and writes the JSON itself. What travels is the packed text that
;;;; protocol/packing.py describes, because printing and reading floats is slow in most Lisps.

(in-package #:swank-bridge-runtime)

(defparameter *most-packed* 48000000)
(defparameter *most-depth* 200)
(defparameter *digits* "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/")

;;; A 64-bit word and a zero byte are 12 digits of base 64. Two halves keep it in fixnums.

(declaim (inline put-word))
(defun put-word (high low buffer start)
  (declare (type (unsigned-byte 32) high low) (simple-base-string buffer) (fixnum start))
  (let ((digits (load-time-value (coerce *digits* 'simple-base-string)))
        (top (logior (ash high 4) (ash low -28)))
        (bottom (ash (ldb (byte 28 0) low) 2)))
    (declare (simple-base-string digits))
    (dotimes (i 6)
      (setf (schar buffer (+ start i)) (schar digits (ldb (byte 6 (- 30 (* 6 i))) top))))
    (dotimes (i 5)
      (setf (schar buffer (+ start 6 i)) (schar digits (ldb (byte 6 (- 24 (* 6 i))) bottom))))
    (setf (schar buffer (+ start 11)) #\A)))

(defun get-word (text start)
  (declare (simple-string text) (fixnum start))
  (let ((values (load-time-value
                 (let ((table (make-array 128 :element-type '(unsigned-byte 8))))
                   (dotimes (i 64 table)
                     (setf (aref table (char-code (char *digits* i))) i)))))
        (top 0) (bottom 0))
    (declare (type (simple-array (unsigned-byte 8) (*)) values)
             (type (unsigned-byte 42) top bottom))
    (dotimes (i 6)
      (setf top (logior (ash top 6) (aref values (char-code (schar text (+ start i)))))))
    (dotimes (i 5)
      (setf bottom (logior (ash bottom 6) (aref values (char-code (schar text (+ start 6 i)))))))
    (values (ash top -4) (logior (ash (ldb (byte 4 0) top) 28) (ash bottom -2)))))

(defun double-bits (double)
  #+sbcl (values (ldb (byte 32 0) (sb-kernel:double-float-high-bits double))
                 (sb-kernel:double-float-low-bits double))
  #-sbcl (multiple-value-bind (significand exponent sign) (integer-decode-float double)
           (let* ((shift (- 53 (integer-length significand)))
                  (biased (+ exponent 1075 (- shift)))
                  (bits (cond ((zerop significand) 0)
                              ((plusp biased) (dpb biased (byte 11 52)
                                                   (ldb (byte 52 0) (ash significand shift))))
                              (t (ash significand (+ exponent 1074))))))
             (floor (if (minusp sign) (logior bits (ash 1 63)) bits) (ash 1 32)))))

(defun bits-double (high low)
  #+sbcl (sb-kernel:make-double-float (if (logbitp 31 high) (- high (ash 1 32)) high) low)
  #-sbcl (let ((biased (ldb (byte 11 20) high))
               (fraction (logior (ash (ldb (byte 20 0) high) 32) low)))
           (* (if (logbitp 31 high) -1 1)
              (scale-float (coerce (if (zerop biased) fraction (dpb 1 (byte 1 52) fraction))
                                   'double-float)
                           (- (max biased 1) 1075)))))

(defun spare-heap (wanted)
  "How many bytes can safely be allocated, after a collection if that is under WANTED.
NIL where we cannot tell, or where the Lisp survives running out."
  (declare (ignorable wanted))
  ;; SBCL's collector copies what is live, and dies if there is no room for the copy.
  #+sbcl (let ((size (sb-ext:dynamic-space-size)))
           (flet ((spare ()
                    (max 0 (- size (sb-ext:bytes-consed-between-gcs)
                              (floor (* 3/2 (sb-kernel:dynamic-usage)))))))
             (when (< (spare) wanted size)
               (sb-ext:gc :full (< (* 2 (sb-kernel:dynamic-usage)) size)))
             (spare))))

(defun require-heap (bytes remedy)
  "Refuse unless BYTES can be allocated. Return how many can, or NIL if that is not known."
  (let ((spare (spare-heap bytes)))
    (when (and spare (> bytes spare))
      (refuse :limit "The data needs about ~:d MB of the Lisp's heap, which can spare ~:d MB. ~a, ~
                      or start the Lisp with a larger --dynamic-space-size."
              (ceiling bytes 1000000) (floor spare 1000000) remedy))
    spare))

;;; Out

(defun number-tag (object)
  (typecase object
    ((signed-byte 64) #\I)
    (double-float #\D)
    (single-float #\F)))

(defun pack-run (tag items start end out)
  (let ((buffer (make-string (* 12 (- end start)) :element-type 'base-char)))
    (loop for index from start below end
          for at of-type fixnum from 0 by 12
          for item = (row-major-aref items index)
          do (multiple-value-bind (high low)
                 (if (integerp item)
                     (values (ldb (byte 32 32) item) (ldb (byte 32 0) item))
                     (double-bits (coerce item 'double-float)))
               (put-word high low buffer at)))
    (format out "~c~d:" tag (- end start))
    (write-string buffer out)))

(defun name-text (symbol)
  (let ((name (symbol-name symbol)))
    (if (some #'lower-case-p name) name (string-downcase name))))

(defun key-text (key)
  (typecase key
    (string key)
    (symbol (name-text key))
    (integer (format nil "~d" key))
    (t (refuse :bad-argument "~a cannot be a key in JSON. Use strings or symbols." (brief key)))))

(defun alist-p (list)
  "True if LIST can only be meant as an association list: one of its pairs is dotted."
  (and (every (lambda (item) (typep item '(cons (or string symbol)))) list)
       (notevery (lambda (item) (listp (cdr item))) list)))

(defun pack (root)
  (let ((out (make-string-output-stream))
        (size 0)
        (checked 100000))               ; the size for which there is known to be room
    (labels ((grow (characters)
               (when (> (incf size characters) *most-packed*)
                 (refuse :limit "The data is too large: about four million numbers fit. Get a ~
                                 part of it, or write it to a file."))
               (when (> size checked)   ; it is copied three times, at four bytes a character
                 (setf checked (floor (or (require-heap (* 16 size) "Get a part of it")
                                          most-positive-fixnum)
                                      16))))
             (text (string)
               (grow (+ 4 (length string)))
               (format out "s~d:" (length string))
               (write-string string out))
             (elements (items count depth)
               (write-char #\[ out)
               (loop with start = 0
                     while (< start count)
                     do (let* ((tag (number-tag (row-major-aref items start)))
                               (end (loop for end from (1+ start)
                                          while (and tag (< end count)
                                                     (eql tag (number-tag
                                                               (row-major-aref items end))))
                                          finally (return end))))
                          (cond (tag (grow (* 12 (- end start)))
                                     (pack-run tag items start end out))
                                (t (walk (row-major-aref items start) (1+ depth))))
                          (setf start end)))
               (write-char #\] out))
             (entries (pairs depth)
               (write-char #\{ out)
               (loop for (key . value) in pairs
                     do (text (key-text key))
                        (walk value (1+ depth)))
               (write-char #\} out))
             (dense (array depth)
               (write-char #\{ out)
               (text "shape")
               (walk (coerce (if (vectorp array) (list (length array)) (array-dimensions array))
                             'vector)
                     depth)
               (text "element_type")
               (text (string-downcase (brief (array-element-type array))))
               (text "data")
               (elements array (if (vectorp array) (length array) (array-total-size array)) depth)
               (write-char #\} out))
             (walk (object depth)
               (grow 2)
               (when (> depth *most-depth*)
                 (refuse :bad-argument "The data nests more than ~d deep, or is circular."
                         *most-depth*))
               (typecase object
                 ((member t :true) (write-char #\t out))
                 ((member nil :false) (write-char #\f out))
                 ((eql :null) (write-char #\n out))
                 (symbol (text (name-text object)))
                 ((or string character) (text (string object)))
                 (pathname (text (namestring object)))
                 ((satisfies number-tag) (pack-run (number-tag object) (vector object) 0 1 out))
                 (integer (let ((digits (format nil "~x" object)))
                            (format out "x~d:~a" (length digits) digits)))
                 (cons (cond ((not (sequence-size object))
                              (refuse :bad-argument
                                      "JSON cannot hold the dotted or circular list ~a."
                                      (brief object)))
                             ((alist-p object) (entries object depth))
                             (t (elements (coerce object 'vector) (length object) depth))))
                 ((vector t) (elements object (length object) depth))
                 (array (dense object depth))
                 (hash-table (entries (loop for key being the hash-keys of object
                                              using (hash-value value)
                                            collect (cons key value))
                                      depth))
                 ((and (or structure-object standard-object) (not (or package stream function)))
                  (entries (loop for slot in (class-slots (class-of object))
                                 for name = (slot-definition-name slot)
                                 when (slot-boundp object name)
                                   collect (cons name (slot-value object name)))
                           depth))
                 (t (refuse :bad-argument "JSON cannot hold ~a exactly. Convert it first, as with ~
                                           FLOAT or PRINC-TO-STRING." (brief object))))))
      (walk root 0))
    (get-output-stream-string out)))

;;; In

(defun element-type (text)
  (or (find text '(t bit fixnum single-float double-float character
                   (unsigned-byte 8) (unsigned-byte 16) (unsigned-byte 32) (unsigned-byte 64)
                   (signed-byte 8) (signed-byte 16) (signed-byte 32) (signed-byte 64))
            :key (lambda (type) (with-standard-io-syntax (princ-to-string type)))
            :test #'equalp)
      (refuse :bad-argument "~a is not an element type that is known here. Give t, bit, fixnum, ~
                             single-float, double-float, character, or (signed-byte N) or ~
                             (unsigned-byte N) with N 8, 16, 32 or 64." (brief text))))

(defun dense-array (shape type data)
  (unless (and (typep shape '(vector t)) (every (lambda (size) (typep size '(integer 0))) shape)
               (typep data '(vector t)) (= (length data) (reduce #'* shape)))
    (refuse :bad-argument "A dense array's shape must be a list of sizes, and its data a flat ~
                           list of as many elements as their product."))
  (let* ((array (make-array (coerce shape 'list) :element-type type))
         (float (find type '(single-float double-float))))
    (dotimes (index (length data) array)
      (let ((item (aref data index)))
        (handler-case (setf (row-major-aref array index)
                            (case type
                              (double-float (coerce item 'double-float))
                              (single-float (coerce item 'single-float))
                              (character (character item))
                              (t item)))
          (error ()
            (refuse :bad-argument "Element ~d, ~a, does not fit the type ~a."
                    index (brief item) (brief (or float type)))))))))

(defun pairs-object (items)
  (let ((table (make-hash-table :test #'equal :size (floor (length items) 2))))
    (loop for (key value) on items by #'cddr
          do (setf (gethash key table) value))
    (let ((fields (mapcar (lambda (key) (gethash key table)) '("shape" "element_type" "data"))))
      (if (and (= (hash-table-count table) 3) (notany #'null fields))
          (dense-array (first fields) (element-type (second fields)) (third fields))
          table))))

(defun unpack (text)
  (let ((text (coerce text 'simple-string))
        (at 0))
    (labels ((counted (width)
               "The start of a field that has its count in front, and that count."
               (multiple-value-bind (count colon) (parse-integer text :start at :junk-allowed t)
                 (setf at (+ colon 1 (* width count)))
                 (values (1+ colon) count)))
             (items ()
               (loop for tag = (if (< at (length text)) (schar text (1- (incf at))) #\])
                     until (find tag "]}")
                     nconc (ecase tag
                             (#\t (list t))
                             (#\f (list nil))
                             (#\n (list :null))
                             (#\s (list (subseq text (counted 1) at)))
                             (#\x (list (parse-integer text :start (counted 1) :end at :radix 16)))
                             (#\[ (list (coerce (items) 'simple-vector)))
                             (#\{ (list (pairs-object (items))))
                             ((#\I #\D)
                              (loop for start from (counted 12) below at by 12
                                    collect (multiple-value-bind (high low) (get-word text start)
                                              (if (char= tag #\D)
                                                  (bits-double high low)
                                                  (+ (ash (if (logbitp 31 high)
                                                              (- high (ash 1 32))
                                                              high)
                                                          32)
                                                     low)))))))))
      (first (items)))))

(define-operation "data/get" (code doubt)
  "Evaluate CODE, and return its value as packed text."
  (list :bulk (pack (first (evaluate-in-frame code doubt nil)))))

(defun bytes-to-unpack (objects items characters)
  "The heap that data takes on its way in: its packed text twice, and the result twice, since a
collection copies it."
  (+ (* 1000 objects) (* 176 items) (* 16 characters)))

(defun set-data (name bulk)
  (multiple-value-bind (name package) (split-symbol name)
    (let ((found (find-symbol name package)))
      (when (or (string= name "") (eq package (find-package :keyword)) (system-package-p package)
                (and found (or (constantp found) (system-p found))) (string= name "NIL"))
        (refuse :bad-argument "~a cannot be set. Choose a name of your own, such as *data*." name)))
    (let ((value (unpack bulk))
          (symbol (intern name package)))
      (require-consent-for `((setq ,symbol nil)))
      ;; Making a plain name special would change the meaning of every variable called that.
      (with-change (:code)
        (watch-name symbol)
        (watch-variable symbol)
        (when (char= #\* (char name 0))
          (proclaim `(special ,symbol)))
        (setf (symbol-value symbol) value))
      (list :text (format nil "~a = ~a" (brief symbol) (brief value 300))))))

(define-operation "data/set" (name bulk)
  "Set the variable NAME to the data in the packed text BULK. With no NAME, only make sure of room
for some data: BULK then counts its objects, its items and the characters of its strings."
  (cond (name (set-data name bulk))
        (t (require-heap (apply #'bytes-to-unpack (coerce (unpack bulk) 'list))
                         "Nothing was set. Send a part of it, or arrays in place of objects")
           '())))
