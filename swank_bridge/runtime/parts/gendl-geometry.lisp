;;;; Finding the Gendl objects to draw, and reading their wireframes.

(in-package #:swank-bridge-runtime)

(defun geometric-p (object type)
  (ignore-errors (typep object (gendl type :geom-base))))

(defun make-geometry (type &rest inputs)
  (apply (gendl :make-object) (gendl type :geom-base) inputs))

(defun gendl-point (coordinates)
  (funcall (gendl :apply-make-point :geom-base) (subseq (append coordinates '(0)) 0 3)))

;;; Which objects

(defun nested-objects (tree)
  "The Gendl objects in TREE, which is lists, arrays and Gendl's sequences, nested in any way and
even in a circle. The second value lists anything else that it holds."
  (let ((seen (make-hash-table :test 'eq)) (pending (list tree)) (objects '()) (others '()))
    (loop while pending
          do (let ((item (pop pending)))
               (cond ((or (null item) (gethash item seen)))
                     ((consp item) (setf pending (list* (car item) (cdr item) pending)))
                     ((typep item '(array t))
                      (loop for index from (1- (if (vectorp item)
                                                   (length item)
                                                   (array-total-size item)))
                              downto 0
                            do (push (row-major-aref item index) pending)))
                     ((gendl-sequence-p item)
                      (push (send-message item :list-elements) pending))
                     ((ignore-errors (typep item (gendl :null-part))))
                     ((gendl-object-p item) (push item objects))
                     (t (push item others)))
               (setf (gethash item seen) t)))
    (values (nreverse objects) (nreverse others))))

(defun self-and-ancestors (object)
  (loop for one = object then (send-message one :parent)
        while one
        collect one))

(defun child-names (object)
  (mapcar #'message-name
          (remove-if #'built-in-p (in-group "Children" (type-messages (class-of object))))))

(defun mark-form (forms object)
  "FORMS are a reference chain, with or without THE, or else code for OBJECT as SELF.
A chain starts from the nearest of OBJECT and its ancestors that has the first message."
  (flet ((word (form)
           (let ((head (if (consp form) (first form) form)))
             (and (symbolp head) (symbol-name head)))))
    (let* ((explicit (and (consp (first forms)) (equal (word (first forms)) "THE")))
           (chain (if explicit (rest (first forms)) forms))
           (name (word (first chain)))
           (family (self-and-ancestors object))
           (start (find-if (lambda (one)
                             (member name (if explicit
                                              (mapcar #'message-name (type-messages (class-of one)))
                                              (child-names one))
                                     :test #'equal))
                           family)))
      (cond ((and start (not (and explicit (rest forms))))
             `(,(gendl :the-object) ',start ,@chain))
            ((and (not start) chain
                  (or explicit (and (symbolp (first forms)) (not (boundp (first forms))))))
             (refuse :bad-argument "mark: a ~a has no part ~(~a~).~
                                    ~@[ Choose from: ~(~{~a~^, ~}~).~]"
                     (type-phrase object) (or name (brief (first chain)))
                     (remove-duplicates (mapcan #'child-names family) :test #'string=)))
            (t `(let ((,(gendl :self) ',object))
                  (declare (ignorable ,(gendl :self)))
                  (list ,@forms)))))))

(defun marked-objects (mark object)
  (let ((forms '()))
    (map-forms (lambda (form text) (declare (ignore text)) (push form forms)) mark)
    (multiple-value-bind (objects others)
        (nested-objects (evaluate-top-level (mark-form (reverse forms) object) mark *package*
                                            #'evaluate))
      (when (or others (null objects))
        (refuse :bad-argument "mark yields ~a, which is no part. Name one: (the (legs 0))."
                (brief (first others))))
      objects)))

(defun drawn-leaves (objects)
  (dolist (object objects)
    (unless (geometric-p object :base-object)
      (refuse :bad-argument "A ~a has no geometry to draw: its type must mix in base-object."
              (type-phrase object))))
  (coerce (send-message (make-geometry :base-view :object-roots objects) :object-array) 'list))

;;; Their wireframes

(defun point-list (point)
  (subseq (concatenate 'list point '(0)) 0 3))

(defun leaf-vertices (leaf)
  (map 'vector #'point-list
       (or (send-message leaf :%vertex-array%) (send-message leaf :%corners%))))

(defun path-strokes (path)
  "PATH is a list such as (:move A :line B :curve C D E)."
  (loop with here = nil
        for (item . more) on path
        for points = (and (keywordp item)
                          (mapcar #'point-list (ldiff more (member-if #'keywordp more))))
        when (and here points (not (eq item :move)))
          collect (cons here (subseq points 0 (if (eq item :curve) 3 1)))
        when points
          do (setf here (first (last points)))))

(defun leaf-strokes (leaf)
  (or (path-strokes (send-message leaf :path-info))
      (loop with vertices = (leaf-vertices leaf)
            for indices in (append (send-message leaf :%line-vertex-indices%)
                                   (send-message leaf :%curve-vertex-indices%))
            collect (mapcar (lambda (index) (aref vertices index)) indices))))

(defun own-drawing-p (leaf)
  "True of a leaf, such as a point, that is neither lines nor text nor made of other leaves."
  (not (or (leaf-strokes leaf)
           (geometric-p leaf :text-line)
           (geometric-p leaf :outline-specialization-mixin))))

(defun leaves-strokes (leaves)
  (mapcan #'leaf-strokes leaves))

(defun leaves-reach (leaves)
  "The points that a view must take in. A leaf with no lines, such as text, has only corners."
  (loop for leaf in leaves
        append (or (loop for stroke in (leaf-strokes leaf) append (stroke-points stroke))
                   (coerce (leaf-vertices leaf) 'list))))
