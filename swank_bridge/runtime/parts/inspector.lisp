;;;; The inspector. It keeps no state but handles, so SLIME's own inspector is left alone.

(in-package #:swank-bridge-runtime)

(defparameter *page-size* 50)

(defgeneric object-parts (object)
  (:documentation "A phrase that says what OBJECT is, how many parts it has, and a function of
START and END that lists those parts. A part is (label value), or (label) if it has no value."))

(defstruct (deferred (:constructor defer (state function)))
  "A part's value that is computed only when that part itself is inspected."
  state function)

(defun listed (summary parts)
  (values summary (length parts) (lambda (start end) (subseq parts start end))))

(defun fields (summary &rest labels-and-values)
  (listed summary (loop for (label value) on labels-and-values by #'cddr
                        when label collect (list label value))))

(defun type-phrase (object)
  (brief (class-name (class-of object))))

(defun slot-parts (object)
  (loop for slot in (ignore-errors (class-slots (class-of object)))
        for name = (slot-definition-name slot)
        collect (cons (symbol-name name)
                      (and (ignore-errors (slot-boundp object name))
                           (list (slot-value object name))))))

(defmethod object-parts (object)
  (listed (type-phrase object) (slot-parts object)))

(defmethod object-parts ((condition condition))
  (listed (format nil "~a: ~a" (type-phrase condition) (report condition 2000))
          (slot-parts condition)))

(defmethod object-parts ((list cons))
  (multiple-value-bind (count shape) (list-shape list)
    (values (format nil "a ~(~a~) list of ~:d element~:p" shape count)
            (if (eq shape :dotted) (1+ count) count)
            (lambda (start end)
              (loop for rest = (nthcdr start list) then (cdr rest)
                    repeat (- end start)
                    collect (if (consp rest) (list "" (car rest)) (list "tail" rest))
                    while (consp rest))))))

(defmethod object-parts ((array array))
  (values (format nil "an array of ~a, dimensions ~a~@[, fill pointer ~d~]"
                  (brief (array-element-type array)) (brief (array-dimensions array))
                  (and (array-has-fill-pointer-p array) (fill-pointer array)))
          (if (vectorp array) (length array) (array-total-size array))
          (lambda (start end)
            (loop for index from start below end
                  collect (list (if (vectorp array) "" (brief (subscripts array index)))
                                (row-major-aref array index))))))

(defun subscripts (array index)
  (let ((subscripts '()))
    (dolist (size (reverse (array-dimensions array)) subscripts)
      (multiple-value-bind (rest subscript) (floor index size)
        (push subscript subscripts)
        (setf index rest)))))

(defmethod object-parts ((string string))
  (if (<= (length string) 100)
      (fields (format nil "a string of ~d character~:p" (length string))
              "characters" (coerce string 'list))
      (values (format nil "a string of ~:d characters, in pieces of 100" (length string))
              (ceiling (length string) 100)
              (lambda (start end)
                (loop for from from (* 100 start) below (* 100 end) by 100
                      collect (list (format nil "from ~d" from)
                                    (subseq string from (min (length string) (+ from 100)))))))))

(defmethod object-parts ((table hash-table))
  (values (format nil "an ~a hash table of ~:d entr~:@p"
                  (brief (hash-table-test table)) (hash-table-count table))
          (hash-table-count table)
          (lambda (start end)
            (loop for key being the hash-keys of table using (hash-value value)
                  for index below end
                  when (>= index start) collect (list (brief key 60) value)))))

(defmethod object-parts ((symbol symbol))
  (fields "a symbol"
          "name" (symbol-name symbol)
          "package" (symbol-package symbol)
          (and (boundp symbol) "value") (and (boundp symbol) (symbol-value symbol))
          (and (fboundp symbol) "function") (and (fboundp symbol)
                                                 (or (macro-function symbol) (fdefinition symbol)))
          (and (find-class symbol nil) "class") (find-class symbol nil)
          (and (symbol-plist symbol) "plist") (symbol-plist symbol)))

(defmethod object-parts ((package package))
  (fields "a package"
          "name" (package-name package)
          "nicknames" (package-nicknames package)
          "uses" (package-use-list package)
          "used by" (package-used-by-list package)
          "exports" (sort (loop for symbol being the external-symbols of package collect symbol)
                          #'string<)))

(defun closed-over-values (function)
  (declare (ignorable function))
  #+sbcl (when (sb-kernel:closurep function)
           (loop for index below (1- (sb-kernel:get-closure-length function))
                 for value = (sb-kernel:%closure-index-ref function index)
                 collect (if (= (sb-kernel:widetag-of value) sb-vm:value-cell-widetag)
                             (sb-kernel:value-cell-ref value)
                             value))))

(defmethod object-parts ((function function))
  (listed (type-phrase function)
          `(("name" ,(function-name function))
            ("lambda list" ,(arglist function))
            ("documentation" ,(documentation function t))
            ,@(when (typep function 'generic-function)
                `(("methods" ,(generic-function-methods function))))
            ,@(loop for value in (closed-over-values function)
                    collect (list "closed over" value)))))

(defmethod object-parts ((number integer))
  (fields (if (< (integer-length number) 200)
              (format nil "an integer: #x~x, #o~o, #b~b" number number number)
              "an integer")
          "bits" (integer-length number)))

(defmethod object-parts ((number ratio))
  (fields "a ratio" "numerator" (numerator number) "denominator" (denominator number)))

(defmethod object-parts ((number complex))
  (fields "a complex number" "real" (realpart number) "imaginary" (imagpart number)))

(defmethod object-parts ((character character))
  (fields "a character" "code" (char-code character) "name" (char-name character)))

(defmethod object-parts ((path pathname))
  (fields "a pathname" "host" (pathname-host path) "device" (pathname-device path)
          "directory" (pathname-directory path) "name" (pathname-name path)
          "type" (pathname-type path)))

(defmethod object-parts ((frame frame))
  (unless (and *stop* (find frame (stop-frames *stop*)))
    (refuse :bad-argument "That handle is a frame: give its job too."))
  (listed "a frame and its locals"
          (loop for (name . value) in (frame-variables frame)
                collect (list (symbol-name name) value))))

(defun part-of (object part)
  "The value of OBJECT's part that has PART as its number or its label."
  (multiple-value-bind (summary count parts) (object-parts object)
    (declare (ignore summary))
    (let* ((index (and (plusp (length part)) (every #'digit-char-p part) (parse-integer part)))
           (found (if index
                      (and (< index count) (first (funcall parts index (1+ index))))
                      (find part (funcall parts 0 (min count 10000))
                            :key #'first :test #'string-equal))))
      (cond ((null found)
             (refuse :bad-argument "There is no part ~a: ~[this object has none~:;give a label, ~
                                    or a number from 0 to ~d~]." part count (1- count)))
            ((null (rest found))
             (refuse :bad-argument "Part ~a has no value." part))
            ((deferred-p (second found))
             (funcall (deferred-function (second found))))
            (t (second found))))))

(defun handle-of (object)
  (or (car (rassoc object (session-objects (session)))) (hold object)))

(defun heading (object)
  (list :handle (handle-of object)
        :printed (if (frame-p object) (frame-call-text object 300) (brief object 300))))

(defun inspection (object page)
  (multiple-value-bind (summary count parts) (object-parts object)
    (let ((pages (max 1 (ceiling count *page-size*)))
          (start (* (1- page) *page-size*)))
      (when (> page pages)
        (refuse :bad-argument "There is no page ~d: the last is ~d." page pages))
      (list* :summary summary :page page :pages pages
             :parts (loop for (label . value) in (funcall parts start
                                                          (min count (+ start *page-size*)))
                          for number from start
                          collect (list* :number number :label label
                                         (cond ((null value) '())
                                               ((deferred-p (first value))
                                                (list :state (deferred-state (first value))))
                                               (t (list :value (brief (first value) 160))))))
             (heading object)))))

;;; The other views

(defparameter *tree-depth* 3)
(defparameter *tree-width* 12 "How many parts of one object a tree shows.")
(defparameter *tree-lines* 100)

(defun branch-p (object)
  "True of data whose parts say more than its printed form. Classes and the like are not data."
  (typecase object
    ((or string bit-vector pathname package function stream readtable class) nil)
    ((or cons array)
     (let ((text (and (plain-p object) (brief object 70))))
       (or (not text) (search "..." text) (search " #)" text) (search "(#)" text)
           (search " # " text) (search "(# " text))))
    ((or hash-table structure-object standard-object condition) (not (titled-p object)))))

(defgeneric print-tree (object)
  (:documentation "Print what OBJECT holds, and what that holds, to a small depth."))

(defmethod print-tree (object)
  (let ((left *tree-lines*))
    (labels ((line (depth control &rest arguments)
               (when (minusp (decf left))
                 (format t "... The rest is left out: give part to see one branch.~%")
                 (return-from print-tree))
               (format t "~v@t~?~%" (* 2 depth) control arguments))
             (walk (object prefix path)
               (multiple-value-bind (summary count parts) (object-parts object)
                 (let* ((path (cons object path))
                        (depth (length path)))
                   (line (1- depth) "~a~a" prefix (one-line summary))
                   (loop for part in (funcall parts 0 (min count *tree-width*))
                         for number from 0
                         do (show part (format nil "~d: ~a~:[ = ~;~]" number (first part)
                                               (string= "" (first part)))
                                  path))
                   (when (> count *tree-width*)
                     (line depth "... ~:d more" (- count *tree-width*))))))
             (show (part prefix path)
               (let ((value (second part))
                     (depth (length path)))
                 (cond ((null (rest part)) (line depth "~a<unbound>" prefix))
                       ((deferred-p value) (line depth "~a<~a>" prefix (deferred-state value)))
                       ((and (branch-p value) (member value path))
                        (line depth "~a<cycle: ~d level~:p up>" prefix (1+ (position value path))))
                       ((and (< depth *tree-depth*) (branch-p value)) (walk value prefix path))
                       (t (line depth "~a~a" prefix (brief value 100)))))))
      (walk object "" '()))))

(defgeneric reasons (object part)
  (:documentation "Compute OBJECT's PART, a name or NIL. Return a function that prints why it has
that value."))

(defmethod reasons (object part)
  (declare (ignore part))
  (refuse :unsupported "view=why needs an object that records how its slots were computed, as ~
                        Gendl's do, and a slot's name as part. This is a ~a. To see where a value ~
                        comes from, try lisp_xref sets, or lisp_probe on the code that makes it."
          (type-phrase object)))

(defgeneric open-object (object)
  (:documentation "Make the parts of OBJECT, if it is a lazy collection that was asked for.")
  (:method (object) (declare (ignore object))))

(define-operation "inspector/inspect" (code doubt handle frame part (page 1) view)
  "Show a PAGE of an object's parts. The object is given by HANDLE, CODE or FRAME, and is
otherwise the stop's condition. With PART, show that part of it instead. VIEW may be :TREE, for
nested parts, or :WHY, for the reasons behind PART."
  (let* ((whole (cond (handle (held handle))
                      (code (first (evaluate-in-frame code doubt frame)))
                      (frame (require-frame frame))
                      (t (stop-condition *stop*))))
         (object (if (and part (not (eq view :why))) (part-of whole part) whole)))
    (flet ((printed (writer)
             (list* :summary (string-right-trim '(#\Newline) (getf (text-record writer) :text))
                    :view (string-downcase view) (heading object))))
      (ecase view
        (:tree (printed (lambda () (print-tree object))))
        (:why (printed (reasons object part)))
        ((nil) (when (or code part)
                 (open-object object))
         (inspection object page))))))
