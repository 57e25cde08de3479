;;;; Writing a sheet's strokes and legends as DXF, in release 12, which needs no handles or tables.

(in-package #:swank-bridge-runtime)

(defun write-dxf-groups (out &rest codes-and-values)
  (loop for (code value) on codes-and-values by #'cddr
        do (format out "~3d~%" code)
           (etypecase value
             (string (loop for character across value
                           for number = (char-code character)
                           do (cond ((or (<= 32 number 126) (<= 160 number 255))
                                     (write-char character out))
                                    ((<= 256 number #xFFFF) (format out "\\U+~4,'0x" number))
                                    (t (write-char (if (< number 160) #\Space #\?) out)))))
             (real (if (<= 60 code 79)
                       (format out "~d" value)
                       (format out "~,8f" (/ (fround (* value 1d8)) 1d8)))))
           (terpri out)))

(defun circular-arc (curve)
  "If CURVE keeps to a circle, its centre and radius, and the two angles of it, anticlockwise."
  (flet ((at (fraction) (apply #'complex (stroke-point curve fraction)))
         (degrees (way) (mod (/ (* 180 (phase way)) pi) 360)))
    (let* ((start (at 0d0)) (end (at 1d0))
           (bend (and (/= start (at 0.5d0)) (/ (- end start) (- (at 0.5d0) start)))))
      (when (and bend (> (abs (imagpart bend)) 1d-4))
        (let* ((centre (+ start (/ (* (- (at 0.5d0) start) (- bend (expt (abs bend) 2)))
                                   (complex 0 (* 2 (imagpart bend))))))
               (radius (abs (- start centre))))
          (when (loop for fraction in '(0.125d0 0.25d0 0.75d0 0.875d0)
                      always (< (abs (- (abs (- (at fraction) centre)) radius))
                                (/ (min radius (abs (- end start))) 2000)))
            (when (minusp (imagpart bend))
              (rotatef start end))
            (list (realpart centre) (imagpart centre) radius
                  (degrees (- start centre)) (degrees (- end centre)))))))))

(defun write-dxf-stroke (out stroke layer colour)
  (flet ((entity (kind &rest groups)
           (apply #'write-dxf-groups out 0 kind 8 layer 62 colour groups)))
    (let ((arc (and (cddr stroke) (circular-arc stroke))))
      (cond (arc (apply #'entity "ARC" (mapcan #'list '(10 20 40 50 51) arc)))
            ((cddr stroke)
             (entity "POLYLINE" 66 1 10 0 20 0)
             (loop for (x y) in (stroke-points stroke) do (entity "VERTEX" 10 x 20 y))
             (entity "SEQEND"))
            (t (apply #'entity "LINE" (mapcan #'list '(10 20 11 21) (reduce #'append stroke))))))))

(defun distinct-strokes (strokes)
  "STROKES, less those that are seen end on or lie on another: a cutter would follow each."
  (loop with seen = (make-hash-table :test 'equal)
        for stroke in strokes
        for points = (loop for (x y) in stroke collect (complex (round x 1d-7) (round y 1d-7)))
        unless (or (apply #'= points) (gethash points seen) (gethash (reverse points) seen))
          collect (setf (gethash points seen) stroke)))

(defun dxf-octets (layers panel)
  "Each of LAYERS is a name, a colour's number, strokes and legends, as they are on the sheet.
The file is in the model's units, and its origin is where PANEL shows the model's."
  (let ((origin (on-sheet panel '(0 0 0))) (scale (float (panel-scale panel) 1d0)))
    (flet ((full-size (point)
             (mapcar (lambda (at zero) (/ (- at zero) scale)) point origin)))
      (map '(vector (unsigned-byte 8)) #'char-code
           (with-output-to-string (out)
             (write-dxf-groups out 0 "SECTION" 2 "HEADER" 9 "$ACADVER" 1 "AC1009"
                               9 "$DWGCODEPAGE" 3 "ANSI_1252" 0 "ENDSEC" 0 "SECTION" 2 "ENTITIES")
             (loop for (layer colour strokes legends) in layers
                   do (dolist (stroke (distinct-strokes strokes))
                        (write-dxf-stroke out (mapcar #'full-size stroke) layer colour))
                      (dolist (legend legends)
                        (destructuring-bind (x y) (full-size (legend-start legend))
                          ;; DXF gives the height of a capital, not that of the font.
                          (write-dxf-groups out 0 "TEXT" 8 layer 62 colour 10 x 20 y
                                            40 (/ (* 0.72d0 (legend-height legend)) scale)
                                            1 (legend-text legend)))))
             (write-dxf-groups out 0 "ENDSEC" 0 "EOF"))))))
