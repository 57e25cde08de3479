;;;; Laying out several views of a wireframe on one sheet, with their overall sizes.
;;;;
;;;; A point is a list of coordinates. A stroke is a list of points: one is a dot, two are a line,
;;;; and four are a cubic Bezier curve. The sheet's origin is its centre, and Y goes up.

(in-package #:swank-bridge-runtime)

(defun dot-product (one other)
  (reduce #'+ (mapcar #'* one other)))

(defun stroke-point (stroke fraction)
  (if (rest stroke)
      (stroke-point (mapcar (lambda (from to)
                              (mapcar (lambda (a b) (+ a (* fraction (- b a)))) from to))
                            stroke (rest stroke))
                    fraction)
      (first stroke)))

(defun stroke-points (stroke)
  "Points on STROKE, near enough to each other to stand for it."
  (if (cddr stroke)
      (loop for step to 32 collect (stroke-point stroke (/ step 32)))
      stroke))

(defun span-along (axis points)
  "How far POINTS reach along AXIS, and the middle of that."
  (loop for point in (or points '(()))
        for position = (dot-product axis point)
        minimize position into low
        maximize position into high
        finally (return (values (- high low) (/ (+ high low) 2)))))

;;; Sizes

(defun round-text (number digits)
  "NUMBER to DIGITS significant digits or to a whole number, with no exponent."
  (if (< number 1d-9)
      "0"
      (let ((places (max 1 (- digits 1 (floor (log number 10))))))
        (if (>= number (expt 10 (1- digits)))
            (format nil "~d" (round number))
            (string-right-trim "." (string-right-trim "0" (format nil "~,vf" places number)))))))

(defun size-along (axis strokes)
  "A size that ends in the middle of a curve is only as true as the curve, and gets a tilde."
  (let ((whole (span-along axis (loop for stroke in strokes append (stroke-points stroke))))
        (ends (span-along axis (loop for stroke in strokes
                                     collect (first stroke) append (last stroke)))))
    (if (> whole (* ends 1.000001d0))
        (format nil "~~~a" (round-text whole 3))
        (round-text (float ends 1d0) 6))))

(defun overall-size (strokes)
  (format nil "~{~a~^ x ~}"
          (mapcar (lambda (axis) (size-along axis strokes)) '((1 0 0) (0 1 0) (0 0 1)))))

;;; Panels

(defstruct (panel (:constructor make-panel (name across up)))
  "One view. ACROSS and UP are the model's unit vectors that point right and up in it."
  name across up
  spans middle                          ; of the model along those two, in its own units
  centre scale)                         ; on the sheet

(defun on-sheet (panel point)
  (loop for axis in (list (panel-across panel) (panel-up panel))
        for middle in (panel-middle panel)
        for centre in (panel-centre panel)
        collect (+ centre (* (panel-scale panel) (- (dot-product axis point) middle)))))

(defun fit-panel (panel points)
  (loop for axis in (list (panel-up panel) (panel-across panel))
        do (multiple-value-bind (span middle) (span-along axis points)
             (push span (panel-spans panel))
             (push middle (panel-middle panel)))))

(defun track-centres (spans scale room before after)
  "The centre of each column or row in ROOM, with its margins and an equal share of what is left."
  (loop with spare = (/ (- room (* scale (reduce #'+ spans))) (length spans))
        with slack = (/ (- spare before after) 2)
        for span in spans
        for start = (- (/ room 2)) then end
        for end = (+ start (* scale span) spare)
        collect (+ start slack before (* scale span 1/2))))

(defun arrange-panels (panels points width height annotated)
  "Put PANELS in rows, at the largest scale that all can share, so that neighbours line up."
  (dolist (panel panels)
    (fit-panel panel points))
  (let* ((count (ceiling (sqrt (length panels))))
         (columns (make-list count :initial-element 0))
         (rows (make-list (ceiling (length panels) count) :initial-element 0)))
    (loop for panel in panels
          for index from 0
          do (multiple-value-bind (row column) (floor index count)
               (destructuring-bind (across up) (panel-spans panel)
                 (setf (nth column columns) (max across (nth column columns))
                       (nth row rows) (max up (nth row rows))))))
    (destructuring-bind (left right top bottom)
        (if annotated '(16 76 14 56) (mapcar (lambda (side) (/ side 25))
                                             (list width width height height)))
      (flet ((largest (spans room margins)
               (let ((free (- room (* margins (length spans)))) (sum (reduce #'+ spans)))
                 (when (< free (* 10 (length spans)))
                   (refuse :bad-argument "~d x ~d leaves no room for ~d view~:p with ~
                                          captions. Give a larger width and height."
                           width height (length panels)))
                 (and (> sum 1d-9) (list (/ free sum))))))
        (loop with scale = (reduce #'min (or (append (largest columns width (+ left right))
                                                     (largest rows height (+ top bottom)))
                                             '(1)))
              with xs = (track-centres columns scale width left right)
              with ys = (track-centres rows scale height top bottom)
              for panel in panels
              for index from 0
              do (setf (panel-scale panel) scale
                       (panel-centre panel) (list (nth (mod index count) xs)
                                                  (- (nth (floor index count) ys)))))))
    panels))

;;; Captions and dimensions

(defstruct (legend (:constructor make-legend (text start &optional (height 11))))
  text start height)

(defun centred-legend (text x y)
  (make-legend text (list (- x (* 2.9d0 (length text))) y)))

(defun dimension-strokes (from to outward)
  "A line beside FROM and TO, with a tick and an extension line at each end."
  (flet ((out (point distance &optional (slant 0))
           (mapcar (lambda (at way) (+ at (* way distance) slant)) point outward)))
    (cons (list (out from 14) (out to 14))
          (loop for end in (list from to)
                collect (list (out end 4) (out end 18))
                collect (list (out end 14 -3) (out end 14 3))))))

(defun square-on-p (panel)
  (every (lambda (axis) (find-if (lambda (part) (> (abs part) 0.999999d0)) axis))
         (list (panel-across panel) (panel-up panel))))

(defun panel-annotations (panel strokes)
  "The strokes and the legends that name PANEL and, given the model's STROKES, show its sizes.
An oblique view foreshortens, so its caption has the sizes instead."
  (let* ((points (loop for stroke in strokes
                       append (mapcar (lambda (point) (on-sheet panel point))
                                      (stroke-points stroke))))
         (measured (and strokes (square-on-p panel)))
         (foot (- (second (panel-centre panel))
                  (* (panel-scale panel) (second (panel-spans panel)) 1/2)))
         (lines '())
         (legends (list (centred-legend (format nil "~a~@[, ~a~]" (panel-name panel)
                                                (and strokes (not measured) (overall-size strokes)))
                                        (first (panel-centre panel))
                                        (- foot (if measured 46 22))))))
    (when measured
      (multiple-value-bind (width x) (span-along '(1 0) points)
        (multiple-value-bind (height y) (span-along '(0 1) points)
          (let ((left (- x (/ width 2))) (right (+ x (/ width 2)))
                (bottom (- y (/ height 2))) (top (+ y (/ height 2))))
            (when (> width 1d-6)
              (setf lines (dimension-strokes (list left bottom) (list right bottom) '(0 -1)))
              (push (centred-legend (size-along (panel-across panel) strokes) x (- bottom 29))
                    legends))
            (when (> height 1d-6)
              (setf lines (append (dimension-strokes (list right bottom) (list right top) '(1 0))
                                  lines))
              (push (make-legend (size-along (panel-up panel) strokes) (list (+ right 20) (- y 4)))
                    legends))))))
    (values lines legends)))
