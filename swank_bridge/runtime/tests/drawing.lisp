;;;; Tests of laying out a sheet, and of writing it as DXF.

(in-package #:swank-bridge-runtime)

(defun quarter-circle ()
  "Of radius 10 about (5 0), clockwise from the top."
  '((5 10 0) (10.5228475d0 10 0) (15 5.5228475d0 0) (15 0 0)))

(defun arranged-panels (strokes width height)
  (arrange-panels (list (make-panel "top" '(1 0 0) '(0 1 0))
                        (make-panel "slant" '(3/5 4/5 0) '(0 0 1))
                        (make-panel "front" '(1 0 0) '(0 0 1)))
                  (reduce #'append (mapcar #'stroke-points strokes)) width height t))

(define-test sizes-are-rounded-and-those-of-curves-are-marked
  (check (overall-size '(((0 0 0) (1200 0.00050000001d0 12345678.9d0)))) "1200 x 0.0005 x 12345679")
  (check (overall-size (list (quarter-circle))) "10 x 10 x 0")
  (check (overall-size '(((0 0 0) (0 4 0) (1 4 0) (1 0 0)))) "1 x ~3 x 0"))

(define-test views-fit-their-sheet-and-line-up
  (dolist (corner '((900 2000 1300) (1/1000 0 0) (0 0 0)))
    (let* ((stroke (list '(0 0 0) corner))
           (panels (arranged-panels (list stroke) 600 400)))
      (check (first (on-sheet (first panels) corner)) (first (on-sheet (third panels) corner)))
      (dolist (panel panels)
        (dolist (point (reduce #'append (panel-annotations panel (list stroke))
                               :initial-value (list (on-sheet panel corner))))
          (fiveam:is (every #'< (mapcar #'abs point) '(300 200)))))))
  (check (refusal-of (arranged-panels '() 100 100)) :bad-argument))

(define-test only-a-square-view-gets-dimension-lines
  (let ((strokes '(((0 0 0) (3 4 5)))))
    (check (loop for panel in (arranged-panels strokes 600 400)
                 collect (mapcar #'legend-text (nth-value 1 (panel-annotations panel strokes))))
           '(("4" "3" "top") ("slant, 3 x 4 x 5") ("5" "3" "front")))))

(define-test a-circular-curve-is-an-arc-either-way-round
  (let ((curve (mapcar #'butlast (quarter-circle))))
    (dolist (one (list curve (reverse curve)))
      (check (mapcar (lambda (number) (mod (round number) 360)) (circular-arc one))
             '(5 0 10 0 90)))
    (check (circular-arc (loop for (x y) in curve collect (list x (/ y 2)))) nil)
    (check (circular-arc '((0 0) (1 0) (2 0) (3 0))) nil)))

(define-test a-dxf-is-full-size-and-has-each-line-once
  (let* ((line '((1 2 0) (31 42 0)))
         (panel (first (arranged-panels (list line) 600 400)))
         (strokes (loop for stroke in (list line (reverse line) '((1 2 0) (1 2 9)))
                        collect (mapcar (lambda (point) (on-sheet panel point)) stroke)))
         (legend (make-legend (format nil "a~%~c" (code-char 955)) '(0 0)))
         (text (map 'string #'code-char (dxf-octets `(("L" 7 ,strokes (,legend))) panel)))
         (words (mapcar (lambda (word) (string-trim " " word))
                        (uiop:split-string text :separator '(#\Newline)))))
    (check (count "LINE" words :test #'string=) 1)
    (check (subseq (member "LINE" words :test #'string=) 5 13)
           '("10" "1.00000000" "20" "2.00000000" "11" "31.00000000" "21" "42.00000000"))
    (fiveam:is (member "a \\U+03BB" words :test #'string=))))
