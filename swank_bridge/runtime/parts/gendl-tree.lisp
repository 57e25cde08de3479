;;;; An assembly as a parts list. Nothing is computed: where a child is not made yet, its
;;;; declaration says what can be known.

(in-package #:swank-bridge-runtime)

(defparameter *deepest-assembly* 8)
(defparameter *most-rows* 120)

(defvar *objects-left*)
(defvar *children-by-class*)

;; A row is a plain list, so that EQUAL finds the members of a sequence that are alike.
(defstruct (row (:type list))
  name
  count                                 ; NIL if it is not known
  type                                  ; a name, or NIL if it is not known
  hidden
  children                              ; rows, or :CUT
  unmade)

(defun scaffolding-p (child)
  "True of Gendl's own hidden children, such as the bounding box that every object has."
  (and (category-has :hidden child) (gendls-own-p (class-name (message-class child)))))

(defun listed-children (class)
  (cdr (or (assoc class *children-by-class*)
           (first (push (cons class (remove-if #'scaffolding-p
                                               (in-group "Children" (type-messages class))))
                        *children-by-class*)))))

(defun rows-below (class object path)
  "The rows for the children of OBJECT, or of any object of CLASS. PATH has the classes above."
  (let ((children (and class (listed-children class))))
    (cond ((null children) '())
          ((or (>= (length path) *deepest-assembly*)
               (minusp (decf *objects-left*))
               (and (not object) (member class path)))
           :cut)
          (t (loop for child in children
                   for value = (and object (first (cached object (message-name child))))
                   append (child-rows child object value (cons class path)))))))

(defun declared-count (child parent)
  "How many objects CHILD stands for, if that is a constant or a slot that PARENT has computed."
  (destructuring-bind (&optional kind form &rest more)
      (getf (message-note :message-source child) :sequence)
    (let ((value (cond ((or more (atom form)) (and (not more) (integerp form) form))
                       ((eq (first form) 'quote) (second form))
                       ((and parent (eq (first form) (gendl :the))
                             (typep (rest form) '(cons symbol null)))
                        (first (cached parent (second form)))))))
      (cond ((not (category-has :quantified child)) 1)
            ((eq kind :indices) (and (consp value) (length value)))
            ((integerp value) value)))))

(defun merged-rows (rows)
  (let ((merged '()))
    (dolist (row rows (nreverse merged))
      (let ((like (find (cddr row) merged :key #'cddr :test #'equal)))
        (if like
            (incf (row-count like))
            (push row merged))))))

(defun child-rows (child parent value path)
  "VALUE is what PARENT has computed for CHILD, a message. Either may be NIL."
  (flet ((row (object &optional (count 1))
           (let ((class (if object (class-of object) (declared-type child))))
             (make-row :name (message-name child) :count count
                       :type (and class (class-name class))
                       :hidden (and (category-has :hidden child) t)
                       :children (rows-below class object path)
                       :unmade (not object)))))
    (multiple-value-bind (members known) (and (gendl-sequence-p value) (known-members value))
      (remove (gendl :null-object)
              (cond ((and known (null members)) (list (row nil 0)))
                    (known (merged-rows (loop for (nil member) in members collect (row member))))
                    ((and (gendl-object-p value) (not (gendl-sequence-p value))) (list (row value)))
                    (t (list (row nil (declared-count child parent)))))
              :key #'row-type))))

(defun print-rows (rows)
  (let ((left *most-rows*))
    (labels ((walk (rows depth)
               (dolist (row rows)
                 (when (>= (decf left) 0)
                   (format t "~v@t~(~a~): ~:[?~;~:*~:d~] x ~a~:[~;, hidden~]~:[~;, not made yet~]~
                              ~:[~;, with children that are left out~]~%"
                           (* 2 depth) (row-name row) (row-count row)
                           (if (row-type row) (brief (row-type row)) "a computed type")
                           (row-hidden row) (and (row-unmade row) (not (eql 0 (row-count row))))
                           (eq (row-children row) :cut)))
                 (when (listp (row-children row))
                   (walk (row-children row) (1+ depth))))))
      (walk rows 1))
    (when (minusp left)
      (format t "... ~:d more lines: give a child as part.~%" (- left)))))

(defun print-totals (rows)
  "Count the leaves by type. Hidden children are no part of the product."
  (let ((totals '()) (whole t) (unknown nil))
    (labels ((walk (rows factor)
               (dolist (row (remove-if #'row-hidden rows))
                 (let ((count (and (row-count row) (* factor (row-count row)))))
                   (cond ((eql count 0))
                         ((not (and count (row-type row))) (setf whole nil unknown t))
                         ((eq (row-children row) :cut) (setf whole nil))
                         ((notevery #'row-hidden (row-children row))
                          (walk (row-children row) count))
                         (t (incf (getf totals (row-type row) 0) count)))))))
      (walk rows 1))
    (when totals
      (format t "~:[Of what is known, the leaves~;The leaves~] are ~{~{~:d x ~a~}~^, ~}.~%"
              whole (reverse (loop for (type count) on totals by #'cddr
                                   collect (list count (brief type))))))
    (when unknown
      (format t "Looking computes nothing. Evaluate (theo object leaves) to make the rest.~%"))))

(defun assembly-rows (object)
  (let ((*objects-left* 50000) (*children-by-class* '()))
    (if (gendl-sequence-p object)
        (let ((parent (parent-of object)))
          (child-rows (find-message (class-of parent) (first (cached object :%name%)))
                      parent object '()))
        (rows-below (class-of object) object '()))))

(defmethod print-tree :around ((object standard-object))
  (let ((rows (and (gendl-object-p object) (ignore-errors (list (assembly-rows object))))))
    (cond ((null rows) (call-next-method))
          ((null (first rows)) (format t "It has no children. Leave view out for its slots.~%"))
          (t (print-rows (first rows))
             (print-totals (first rows))))))
